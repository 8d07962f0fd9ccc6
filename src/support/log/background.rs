//! Writes the log from a thread of its own, so that a reader who has stopped reading holds up nothing.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::support::sync::locked;

#[derive(Default)]
struct Backlog {
    lines: VecDeque<Vec<u8>>,
    bytes: usize,
    /// Whether the thread has taken a line and not yet written it.
    is_writing: bool,
    dropped: u64,
}

pub(super) struct BackgroundWriter {
    max_bytes: usize,
    backlog: Mutex<Backlog>,
    changed: Condvar,
}

impl BackgroundWriter {
    pub fn start(output: impl Write + Send + 'static, max_bytes: usize) -> io::Result<Arc<Self>> {
        let writer = Arc::new(Self { max_bytes, backlog: Mutex::default(), changed: Condvar::new() });
        let for_thread = writer.clone();
        std::thread::Builder::new().name("log".into()).spawn(move || for_thread.write_for_ever(output))?;
        Ok(writer)
    }

    /// Never waits for the reader. The oldest lines give way, because the last ones say why a process ended.
    pub fn push(&self, line: &[u8]) {
        let mut backlog = locked(&self.backlog);
        while backlog.bytes + line.len() > self.max_bytes
            && let Some(oldest) = backlog.lines.pop_front()
        {
            backlog.bytes -= oldest.len();
            backlog.dropped += 1;
        }
        backlog.bytes += line.len();
        backlog.lines.push_back(line.to_vec());
        self.changed.notify_all();
    }

    pub fn dropped(&self) -> u64 {
        locked(&self.backlog).dropped
    }

    /// Waits until every line is written, but no longer than `patience`.
    pub fn flush(&self, patience: Duration) {
        let is_busy = |backlog: &mut Backlog| backlog.is_writing || !backlog.lines.is_empty();
        drop(self.changed.wait_timeout_while(locked(&self.backlog), patience, is_busy));
    }

    fn write_for_ever(&self, mut output: impl Write) {
        let mut reported = 0;
        loop {
            let (line, dropped) = self.take_line();
            if dropped > reported {
                let count = dropped - reported;
                let note = format!("warning: {count} log lines were dropped, because standard error was not read\n");
                if output.write_all(note.as_bytes()).is_ok() {
                    reported = dropped;
                }
            }
            let written = output.write_all(&line);
            let mut backlog = locked(&self.backlog);
            if written.is_err() {
                backlog.dropped += 1;
            }
            backlog.is_writing = false;
            self.changed.notify_all();
        }
    }

    /// Waits for the next line. It comes with the number of lines dropped so far.
    fn take_line(&self) -> (Vec<u8>, u64) {
        let mut backlog = locked(&self.backlog);
        loop {
            if let Some(line) = backlog.lines.pop_front() {
                backlog.bytes -= line.len();
                backlog.is_writing = true;
                return (line, backlog.dropped);
            }
            backlog = self.changed.wait(backlog).unwrap_or_else(PoisonError::into_inner);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use super::*;

    #[test]
    fn every_line_is_written_or_counted_and_the_last_survives() {
        const LINES: u64 = 100_000;
        let (reader, pipe) = io::pipe().unwrap();
        let writer = BackgroundWriter::start(pipe, 1000).unwrap();
        for number in 1..=LINES {
            writer.push(format!("line {number} of more than any pipe can hold\n").as_bytes());
        }
        writer.push(b"the end\n");
        writer.flush(Duration::from_millis(10));
        assert!(locked(&writer.backlog).bytes <= 1000);

        let mut written = 0;
        let mut reported = 0;
        for line in BufReader::new(reader).lines().map(Result::unwrap).take_while(|line| line != "the end") {
            match line.strip_prefix("warning: ") {
                Some(note) => reported += note.split(' ').next().unwrap().parse::<u64>().unwrap(),
                None => written += 1,
            }
        }
        assert!(reported > 0);
        assert_eq!(reported, writer.dropped());
        assert_eq!(written + reported, LINES);
    }
}
