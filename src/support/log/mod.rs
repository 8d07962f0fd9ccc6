//! The log: standard error, one line for each piece of news.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::support::sync::locked;

/// Trouble that lasts or keeps coming back is mentioned this often.
const REMINDER: Duration = Duration::from_secs(30 * 60);

const MOST_HELD_LINES: usize = 100;
const FRESH: Duration = Duration::from_secs(30);

/// The latest lines, while something else has the terminal.
static HELD: Mutex<Option<VecDeque<(Instant, String)>>> = Mutex::new(None);

pub fn init(level: Level) {
    // Libraries log addresses and headers, which may hold secrets.
    let only_ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let lines = tracing_subscriber::fmt::layer().with_writer(|| Output).with_target(false).log_internal_errors(false);
    tracing_subscriber::registry().with(lines).with(only_ours).init();
}

/// Gets one whole line at each write.
struct Output;

impl Write for Output {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        match &mut *locked(&HELD) {
            Some(lines) => {
                lines.drain(..lines.len().saturating_sub(MOST_HELD_LINES - 1));
                lines.push_back((Instant::now(), String::from_utf8_lossy(line).into_owned()));
            }
            None => std::io::stderr().write_all(line)?,
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Keeps the log off the terminal until it is dropped, and then writes the latest lines.
pub struct Held(());

pub fn hold() -> Held {
    *locked(&HELD) = Some(VecDeque::new());
    Held(())
}

impl Held {
    /// The last line without its time, while it is fresh.
    pub fn news(&self) -> Option<String> {
        let held = locked(&HELD);
        let (_, line) = held.as_ref()?.back().filter(|(at, _)| at.elapsed() < FRESH)?;
        Some(line.split_once(' ')?.1.trim().to_owned())
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let lines: String = locked(&HELD).take().into_iter().flatten().map(|(_, line)| line).collect();
        let _ = std::io::stderr().write_all(lines.as_bytes());
    }
}

/// Remembers which kinds of trouble were logged lately.
#[derive(Clone, Debug, Default)]
pub struct Repeats(Vec<Mention>);

#[derive(Clone, Debug)]
struct Mention {
    kind: &'static str,
    at: Instant,
    settled: bool,
}

impl Repeats {
    /// Whether trouble of this kind should be logged now.
    pub fn is_news(&mut self, kind: &'static str) -> bool {
        self.0.retain(|mention| mention.kind != kind || mention.at.elapsed() < REMINDER);
        let is_news = self.0.iter().all(|mention| mention.kind != kind);
        self.0.extend(is_news.then(|| Mention { kind, at: Instant::now(), settled: false }));
        is_news
    }

    /// Whether one of `kinds` was logged and its end not yet. With no kinds, any.
    pub fn settle(&mut self, kinds: &[&str]) -> bool {
        let open =
            self.0.iter_mut().filter(|mention| !mention.settled && (kinds.is_empty() || kinds.contains(&mention.kind)));
        open.map(|mention| mention.settled = true).count() > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flapping_target_is_logged_once_each_way() {
        let mut repeats = Repeats::default();
        let lines: usize =
            (0..100).map(|_| usize::from(repeats.is_news("down")) + usize::from(repeats.settle(&[]))).sum();
        assert_eq!(lines, 2);
        assert!(repeats.is_news("timeout"));
    }
}
