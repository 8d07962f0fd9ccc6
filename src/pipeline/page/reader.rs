//! Finds or builds the layout of a page, sharing all it can with the pages seen before.

use std::sync::Arc;

use foldhash::HashSet;

use super::assemble::Assembly;
use super::declarations::{Declarations, Declared};
use super::layout::{Action, Layout, split_line};
use super::line::{LineRef, Lines, Meaning, Metadata, plain_name};
use super::numbers::Page;
use crate::support::cache::Cache;

/// Bounds the memory that one page's layout takes. An eight-rank page has some 4,000 lines.
const MAX_LINES: usize = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Text,
    OpenMetrics,
}

/// The families whose samples are read. Those of any other declared family are passed over unexamined.
pub enum Wanted {
    All,
    /// By canonical name, without `_total`.
    Only(HashSet<String>),
}

impl Wanted {
    pub fn only(names: impl IntoIterator<Item = String>) -> Self {
        Self::Only(names.into_iter().map(|name| name.strip_suffix("_total").unwrap_or(&name).to_owned()).collect())
    }

    pub fn includes(&self, key: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(keys) => keys.contains(key.strip_suffix("_total").unwrap_or(key)),
        }
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unreadable {
    #[error("the page is declared as OpenMetrics but lacks `# EOF`, so it was cut off; look for a proxy that cuts it")]
    CutOff,
    #[error("the answer is JSON, not a metrics page; give the path of the Prometheus metrics")]
    Json,
    #[error("the answer is not a metrics page: no line of it is a sample; check the port and the path")]
    NotMetrics,
    #[error("the page has more than {MAX_LINES} lines; expose fewer series")]
    TooManyLines,
}

pub struct Reader {
    wanted: Wanted,
    lines: Lines,
    assemblies: Cache<Assembly>,
    layouts: Cache<Layout>,
}

impl Reader {
    pub fn new(wanted: Wanted, max_label_length: usize) -> Self {
        Self { wanted, lines: Lines::new(max_label_length), assemblies: Cache::default(), layouts: Cache::default() }
    }

    /// Reads `body` through `layout`, the one of the target's previous page, and replaces that if it no longer fits.
    pub fn read(
        &mut self,
        layout: &mut Option<Arc<Layout>>,
        body: &[u8],
        declared: Format,
    ) -> Result<Page, Unreadable> {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        let format = match (body.trim_ascii_end().strip_suffix(b"# EOF"), declared) {
            (Some([] | [.., b'\n']), _) => Format::OpenMetrics,
            (_, Format::OpenMetrics) => return Err(Unreadable::CutOff),
            (_, Format::Text) => Format::Text,
        };
        let page = match layout.as_ref().and_then(|layout| layout.read(body, format)) {
            Some(page) => page,
            None => {
                if is_json(body) {
                    return Err(Unreadable::Json);
                }
                layout.insert(self.layout_of(body)?).read(body, format).ok_or(Unreadable::NotMetrics)?
            }
        };
        let has_content = || page.numbers.iter().any(Option::is_some) || page.shape.families.iter().any(is_declared);
        if page.dropped.lines > 0 && !has_content() { Err(Unreadable::NotMetrics) } else { Ok(page) }
    }

    /// Frees what no target uses any more.
    pub fn sweep(&mut self) {
        self.layouts.sweep();
        self.assemblies.sweep();
        self.lines.sweep();
    }

    fn layout_of(&mut self, body: &[u8]) -> Result<Arc<Layout>, Unreadable> {
        if memchr::memchr_iter(b'\n', body).count() > MAX_LINES {
            return Err(Unreadable::TooManyLines);
        }
        let is_type = |line: &&[u8]| {
            let comment = line.trim_ascii_start().strip_prefix(b"#");
            comment.is_some_and(|comment| comment.trim_ascii_start().starts_with(b"TYPE"))
        };
        let types: Vec<LineRef> = lines_of(body).filter(is_type).map(|line| self.lines.parsed(line)).collect();
        let mut declarations = Declarations::default();
        let mut contradictions = HashSet::default();
        for line in &types {
            if let Meaning::Metadata { name, key, says: Metadata::Type(kind) } = &line.0.meaning
                && !declarations.declare(Declared { name, canonical: key, kind: *kind })
            {
                contradictions.insert(line.address());
            }
        }

        let lines = self.expected_lines(body, &declarations);
        let Self { wanted, assemblies, layouts, .. } = self;
        let make = || {
            let is_unwanted =
                |name| declarations.resolve(name).is_some_and(|(family, _)| !wanted.includes(family.key()));
            let mut actions: Vec<Action> = (lines.iter())
                .map(|line| match &line.0.meaning {
                    Meaning::PassedOver => Action::PassOver,
                    Meaning::Sample(sample) if !is_unwanted(&sample.name) => Action::Read(0),
                    Meaning::Malformed(_) => Action::Drop,
                    _ if contradictions.contains(&line.address()) => Action::Drop,
                    _ => Action::Ignore,
                })
                .collect();
            let assembly = assemble(assemblies, &lines, &actions, &declarations, wanted);
            place_samples(&lines, &mut actions, &assembly);
            (Layout { lines: lines.as_slice().into(), actions: actions.into(), assembly }, lines.len() * 128)
        };
        Ok(layouts.share(&lines, |known| *known.lines == *lines, make))
    }

    fn expected_lines(&mut self, body: &[u8], declarations: &Declarations) -> Vec<LineRef> {
        let mut expected = Vec::new();
        let (mut previous_start, mut passing_over) = (&b""[..], false);
        for line in lines_of(body) {
            let start = if line.starts_with(b"# HELP ") { b"# HELP" } else { plain_name(line) };
            let start = if matches!(line.get(start.len()), Some(b' ' | b'{')) { start } else { b"" };
            if start != previous_start {
                previous_start = start;
                passing_over = match (&self.wanted, str::from_utf8(start)) {
                    (Wanted::All, _) | (_, Ok("") | Err(_)) => false,
                    (_, Ok("# HELP")) => true,
                    (wanted, Ok(name)) => declarations.resolve(name).is_some_and(|(f, _)| !wanted.includes(f.key())),
                };
                if passing_over {
                    expected.push(self.lines.passed_over(start));
                }
            }
            if !passing_over {
                expected.push(self.lines.parsed(line));
            }
        }
        expected
    }
}

fn assemble(
    assemblies: &mut Cache<Assembly>,
    lines: &[LineRef],
    actions: &[Action],
    declarations: &Declarations,
    wanted: &Wanted,
) -> Arc<Assembly> {
    let shapes_the_page = |(line, action): &(&LineRef, &Action)| {
        matches!((action, &line.0.meaning), (Action::Read(_), _) | (Action::Ignore, Meaning::Metadata { .. }))
    };
    let mut set: Vec<LineRef> =
        lines.iter().zip(actions).filter(shapes_the_page).map(|(line, _)| line.clone()).collect();
    set.sort_unstable_by_key(LineRef::address);
    set.dedup();
    let make = || (Assembly::new(set.as_slice().into(), declarations, wanted), set.len() * 128);
    assemblies.share(&set, |known| *known.lines == *set, make)
}

fn place_samples(lines: &[LineRef], actions: &mut [Action], assembly: &Assembly) {
    let mut filled = vec![false; assembly.shape.numbers];
    for (line, action) in lines.iter().zip(actions).filter(|(_, action)| matches!(action, Action::Read(_))) {
        *action = match assembly.place_of(line) {
            Some(place) if std::mem::replace(&mut filled[place as usize], true) => Action::ReadAgain(place),
            Some(place) => Action::Read(place),
            None => Action::Drop,
        };
    }
}

fn lines_of(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (line, next) = (!rest.is_empty()).then(|| split_line(rest))?;
        rest = next;
        Some(line)
    })
}

fn is_json(body: &[u8]) -> bool {
    matches!(body.trim_ascii_start().first(), Some(b'[' | b'{'))
        && serde_json::from_slice::<serde::de::IgnoredAny>(body).is_ok()
}

fn is_declared(family: &super::Family) -> bool {
    family.kind != super::Kind::Unknown
}
