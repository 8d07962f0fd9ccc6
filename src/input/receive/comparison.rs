//! Sets two scrapes against each other, to tell whether one can have come after the other.
//!
//! This only puts scrapes in order. What a change of the counts is worth is for the ledger to judge.

use crate::state::records::ReadingRecord;
use crate::support::time::{Nanos, SECOND};

/// A process's start is derived from the boot time, which wavers by a second as the clock is adjusted.
const START_WAVER: Nanos = SECOND;
/// A rise is ordinary up to the largest of: this many times the usual rise, this part of the count, and this number.
const TIMES_THE_USUAL: f64 = 20.0;
const PART_OF_THE_COUNT: f64 = 0.1;
const SMALL_RISE: f64 = 10_000.0;

/// What one series says of its process. A gauge that gives a start time has the count 0, and so has a count that no
/// mapping reads.
#[derive(Clone, Copy)]
pub(super) struct SeriesReading {
    pub count: f64,
    pub start: Option<Nanos>,
}

impl SeriesReading {
    pub fn to_record(self) -> ReadingRecord {
        ReadingRecord { count: self.count, start: self.start }
    }

    pub fn from_record(record: ReadingRecord) -> Self {
        Self { count: record.count, start: record.start }
    }
}

/// From an earlier scrape to a later one, over the series that both have.
#[derive(Clone, Copy, Default)]
pub(super) struct Progress {
    pub shared_series: usize,
    /// The earlier counts, added.
    pub level: f64,
    pub rise: f64,
    fall: f64,
    same_starts: usize,
    later_starts: usize,
    earlier_starts: usize,
}

impl Progress {
    pub fn of(pairs: impl Iterator<Item = (SeriesReading, SeriesReading)>) -> Self {
        let mut progress = Self::default();
        for (earlier, later) in pairs {
            progress.shared_series += 1;
            progress.level += earlier.count;
            progress.rise += (later.count - earlier.count).max(0.0);
            progress.fall += (earlier.count - later.count).max(0.0);
            match earlier.start.zip(later.start) {
                Some((earlier, later)) if earlier == later => progress.same_starts += 1,
                Some((earlier, later)) if earlier.abs_diff(later) <= START_WAVER => {}
                Some((earlier, later)) if earlier < later => progress.later_starts += 1,
                Some(_) => progress.earlier_starts += 1,
                None => {}
            }
        }
        progress
    }

    pub fn is_same_process(&self) -> bool {
        self.same_starts > 0
    }

    pub fn is_other_process(&self) -> bool {
        !self.is_same_process() && self.later_starts + self.earlier_starts > 0
    }

    pub fn is_newer_process(&self) -> bool {
        self.is_other_process() && self.earlier_starts == 0
    }

    pub fn seems_restarted(&self) -> bool {
        self.is_other_process() || (!self.is_same_process() && self.fall > self.rise)
    }

    /// Nothing speaks against one process having shown both, in this order.
    pub fn is_possible(&self) -> bool {
        !self.is_other_process() && self.fall == 0.0
    }

    /// There is evidence that one process showed both, in this order. `usual_rise` is 0 if it is not known.
    pub fn goes_on(&self, usual_rise: f64) -> bool {
        let is_ordinary = self.rise <= SMALL_RISE.max(usual_rise * TIMES_THE_USUAL) || self.is_slight();
        self.shared_series > 0 && self.is_possible() && (self.is_same_process() || is_ordinary)
    }

    /// How far the counts are apart.
    pub fn distance(&self) -> f64 {
        self.rise + self.fall
    }

    /// The rise is small beside what was counted before.
    pub fn is_slight(&self) -> bool {
        self.rise <= self.level * PART_OF_THE_COUNT
    }
}
