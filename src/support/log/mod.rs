//! The log: standard error, one line for each piece of news.

mod background;
mod repeats;

use std::collections::VecDeque;
use std::io::Write;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use self::background::BackgroundWriter;
pub use self::repeats::Repeats;
use crate::support::sync::locked;

/// Enough for a line about each of 10,000 targets at once.
const MAX_BACKLOG_BYTES: usize = 4 << 20;
/// How long the exit waits for standard error to take the last lines.
const FLUSH_TIME: Duration = Duration::from_secs(1);

const MOST_HELD_LINES: usize = 100;
const FRESH: Duration = Duration::from_secs(30);

static BACKGROUND: OnceLock<Arc<BackgroundWriter>> = OnceLock::new();
/// The latest lines, while something else has the terminal.
static HELD: Mutex<Option<VecDeque<(Instant, String)>>> = Mutex::new(None);

pub fn init(level: Level) {
    // Libraries log addresses and headers, which may hold secrets.
    let only_ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let lines = tracing_subscriber::fmt::layer().with_writer(|| Output).with_target(false).log_internal_errors(false);
    tracing_subscriber::registry().with(lines).with(only_ours).init();
}

/// From now on nothing waits for standard error. The process must hold a [`FlushOnDrop`] until it ends.
pub fn write_in_background() -> std::io::Result<()> {
    let writer = BackgroundWriter::start(std::io::stderr(), MAX_BACKLOG_BYTES)?;
    BACKGROUND.get_or_init(|| writer);
    // The usual hook writes to standard error itself, and a task's panic would wait there.
    std::panic::set_hook(Box::new(|panic| {
        let backtrace = std::backtrace::Backtrace::capture();
        match backtrace.status() {
            std::backtrace::BacktraceStatus::Captured => tracing::error!("{panic}\n{backtrace}"),
            _ => tracing::error!("{panic}"),
        }
    }));
    Ok(())
}

/// Gives the last lines a moment to be written, also when the main thread panics.
pub struct FlushOnDrop;

impl Drop for FlushOnDrop {
    fn drop(&mut self) {
        if let Some(writer) = BACKGROUND.get() {
            writer.flush(FLUSH_TIME);
        }
    }
}

/// Lines that standard error did not take.
pub fn dropped_lines() -> u64 {
    BACKGROUND.get().map_or(0, |writer| writer.dropped())
}

/// Writes whole lines as they are, after those that were logged before.
pub fn write(lines: &[u8]) {
    match BACKGROUND.get() {
        Some(writer) => writer.push(lines),
        // There is nowhere else to report a failure.
        None => drop(std::io::stderr().write_all(lines)),
    }
}

/// Gets one whole line at each write.
struct Output;

impl Write for Output {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        match &mut *locked(&HELD) {
            Some(lines) => {
                if lines.len() == MOST_HELD_LINES {
                    lines.pop_front();
                }
                lines.push_back((Instant::now(), String::from_utf8_lossy(line).into_owned()));
            }
            None => write(line),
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
        write(lines.as_bytes());
    }
}
