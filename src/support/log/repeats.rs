//! Keeps trouble that lasts from filling the log.

use std::time::{Duration, Instant};

/// Trouble that lasts or keeps coming back is mentioned this often.
const REMINDER: Duration = Duration::from_secs(30 * 60);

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
        if is_news {
            self.0.push(Mention { kind, at: Instant::now(), settled: false });
        }
        is_news
    }

    /// Whether one of `kinds` was logged and its end not yet. With no kinds, any.
    pub fn settle(&mut self, kinds: &[&str]) -> bool {
        let mut was_open = false;
        for mention in &mut self.0 {
            if !mention.settled && (kinds.is_empty() || kinds.contains(&mention.kind)) {
                mention.settled = true;
                was_open = true;
            }
        }
        was_open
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
