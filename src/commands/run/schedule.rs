//! When each target is next due.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use tokio::time::Instant;

/// Scrapes that are due within one tick start together: waking up costs a third as much as a scrape.
const LONGEST_TICK: Duration = Duration::from_millis(50);

pub(super) struct Schedule<K> {
    pub interval: Duration,
    due: BinaryHeap<Reverse<(Instant, K)>>,
}

impl<K: Ord> Schedule<K> {
    pub fn new(interval: Duration) -> Self {
        Self { interval, due: BinaryHeap::new() }
    }

    /// Spreads the newcomers evenly over one interval, the first at `start`.
    pub fn spread(&mut self, keys: Vec<K>, start: Instant) {
        let tick = LONGEST_TICK.min(self.interval / 20);
        let (ticks, count) = (self.interval.div_duration_f64(tick), keys.len() as f64);
        let offset = |position: usize| tick * (ticks * position as f64 / count) as u32;
        self.due.extend(keys.into_iter().enumerate().map(|(position, key)| Reverse((start + offset(position), key))));
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.due.peek().map(|Reverse((due, _))| *due)
    }

    pub fn pop_due(&mut self, now: Instant) -> Option<(Instant, K)> {
        self.next_due().filter(|due| *due <= now).and_then(|_| self.due.pop()).map(|Reverse(entry)| entry)
    }

    /// Keeps the target's place in the interval. Turns that were missed are skipped, not made up for.
    pub fn repeat(&mut self, key: K, was_due: Instant, now: Instant) {
        let missed = (now - was_due).div_duration_f64(self.interval) as u32;
        self.due.push(Reverse((was_due + self.interval * (missed + 1), key)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spreads_targets_evenly_and_skips_missed_turns() {
        let (start, second) = (Instant::now(), Duration::from_secs(1));
        let mut schedule = Schedule::new(10 * second);
        schedule.spread((0..1000).collect(), start);
        for elapsed in 1..=10 {
            let until = start + elapsed * second - Duration::from_millis(1);
            assert_eq!(std::iter::from_fn(|| schedule.pop_due(until)).count(), 100);
        }
        schedule.repeat(7, start, start + 25 * second);
        assert_eq!(schedule.next_due(), Some(start + 30 * second));
    }
}
