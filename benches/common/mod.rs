//! Full-size pages whose numbers move.

use std::io::Write;

/// The fixtures lack their `# HELP` lines; with this one they have the size of the real pages.
const HELP: &str = "A sentence of about the length that the engines give their families.";

pub fn fixture(name: &str) -> String {
    let page =
        std::fs::read_to_string(format!("{}/tests/fixtures/pages/{name}.prom", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let with_help = |line: &str| match line.strip_prefix("# TYPE ").and_then(|rest| rest.split(' ').next()) {
        Some(family) => format!("# HELP {family} {HELP}\n{line}"),
        None => line.to_owned(),
    };
    page.split_inclusive('\n').map(with_help).collect()
}

enum Number {
    Count(f64),
    Level(f64),
}

/// A page as the text between its numbers.
pub struct Template {
    pieces: Vec<(String, Number)>,
    end: String,
}

impl Template {
    pub fn new(page: &str) -> Self {
        let (mut pieces, mut text, mut is_gauge) = (Vec::new(), String::new(), false);
        for line in page.lines() {
            if line.starts_with("# TYPE") {
                is_gauge = line.ends_with("gauge");
            }
            let is_constant = line.starts_with('#')
                || ["_created", "start_time", "startup_time", "_info"].iter().any(|part| line.contains(part));
            match line.rsplit_once(' ').filter(|_| !is_constant).map(|(head, value)| (head, value.parse().unwrap())) {
                Some((head, value)) => {
                    let before = [&std::mem::take(&mut text), head, " "].concat();
                    pieces.push((before, if is_gauge { Number::Level(value) } else { Number::Count(value) }));
                }
                None => text.push_str(line),
            }
            text.push('\n');
        }
        Self { pieces, end: text }
    }

    /// The page of a server that has done `work` times what the fixture shows.
    pub fn render(&self, work: u64, page: &mut Vec<u8>) {
        for (text, number) in &self.pieces {
            page.extend_from_slice(text.as_bytes());
            let value = match number {
                Number::Count(count) => count * work as f64,
                Number::Level(level) if level.fract() == 0.0 => level * (1 + work % 3) as f64,
                Number::Level(level) => level / (1 + work % 7) as f64,
            };
            if value.fract() == 0.0 { write!(page, "{}.0", value as i64) } else { write!(page, "{value}") }.unwrap();
        }
        page.extend_from_slice(self.end.as_bytes());
    }
}
