//! One target's time: the timestamps of its points, the time between its scrapes, and its engine's own clock.

use super::context::ScrapeContext;
use crate::state::records::{ClockRecord, ScrapeTimeRecord};
use crate::support::time::{LONGEST_CATCH_UP, MILLISECOND, Nanos, SECOND};

/// A `Date` header has whole seconds, and servers renew it once a second.
const DATE_PRECISION: Nanos = 2 * SECOND;
/// How far off the clock of an engine may be that does not tell its time.
const PLAUSIBLE_SKEW: Nanos = 600 * SECOND;

/// When a page was scraped.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ScrapeTime {
    /// On a line that is never stepped. Only differences between a target's scrapes mean anything.
    pub at: Nanos,
    /// By the engine's clock, or by the bridge's if the engine does not tell.
    engine_time: Nanos,
    pub engine_told_time: bool,
}

/// Whether something started after an earlier scrape.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Started {
    After,
    Before,
    /// The clocks are too far apart, or the two times too close, to tell.
    Unclear,
}

impl ScrapeTime {
    /// Places `start`, which is by the engine's clock, against the scrape that was made at `earlier`.
    pub fn started(&self, start: Nanos, earlier: Nanos) -> Started {
        let tolerance = if self.engine_told_time { DATE_PRECISION } else { 0 };
        if start > self.engine_time.saturating_add(tolerance) {
            return Started::Unclear;
        }
        let age = self.engine_time.saturating_sub(start);
        let elapsed = self.at.saturating_sub(earlier);
        let doubt = if self.engine_told_time { DATE_PRECISION } else { PLAUSIBLE_SKEW };
        if age < elapsed {
            Started::After
        } else if age <= elapsed.saturating_add(doubt) {
            Started::Unclear
        } else {
            Started::Before
        }
    }

    /// Whether nobody can have counted the container before.
    pub fn owns_container(&self, context: &ScrapeContext) -> bool {
        let Some((start, since)) = context.container_start.zip(context.uncounted_after) else {
            return context.owned_since_start;
        };
        // A container's start is by its node's clock, which is the engine's.
        let age = self.engine_time.saturating_sub(start);
        context.owned_since_start || age < context.time.saturating_sub(since)
    }

    pub fn seconds_since(&self, earlier: Nanos) -> f64 {
        self.at.saturating_sub(earlier) as f64 / SECOND as f64
    }

    pub fn to_record(self) -> ScrapeTimeRecord {
        ScrapeTimeRecord { at: self.at, engine_time: self.engine_time, engine_told_time: self.engine_told_time }
    }

    pub fn from_record(record: ScrapeTimeRecord) -> Self {
        Self { at: record.at, engine_time: record.engine_time, engine_told_time: record.engine_told_time }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Clock {
    /// The timestamp of the last scrape, good or failed.
    pub last_stamp: Nanos,
    last: ScrapeTime,
    last_wall: Nanos,
    last_monotonic: Option<Nanos>,
}

/// The times of one scrape.
pub(super) struct Tick {
    pub time: ScrapeTime,
    /// The timestamp of its points.
    pub stamp: Nanos,
    /// No point of the target may be written at or before this. 0 before the first scrape.
    pub previous_stamp: Nanos,
    /// No delta may begin before this.
    pub not_before: Nanos,
    /// The wall clock was set back so far that timestamps follow it, to before those of earlier points.
    pub went_back: bool,
}

impl Clock {
    pub fn tick(&mut self, context: &ScrapeContext) -> Tick {
        // Within its precision the header adds nothing to the bridge's clock, which is finer.
        let differs = |engine_time: &Nanos| engine_time.abs_diff(context.time) > DATE_PRECISION;
        let engine_time = context.engine_time.filter(differs).unwrap_or(context.time);
        let elapsed = self.elapsed(context, engine_time);
        let at = self.last.at.saturating_add(elapsed);
        self.last = ScrapeTime { at, engine_time, engine_told_time: context.engine_time.is_some() };
        self.last_wall = context.time;
        self.last_monotonic = context.monotonic;

        let latest_allowed = context.time.saturating_add(LONGEST_CATCH_UP);
        let not_before = if context.not_before > latest_allowed { 0 } else { context.not_before };
        let went_back = self.last_stamp > latest_allowed;
        if went_back {
            self.last_stamp = context.time.saturating_sub(elapsed.clamp(MILLISECOND, LONGEST_CATCH_UP));
        }
        let previous_stamp = self.last_stamp.max(not_before);
        // While the wall clock catches up, timestamps advance at half speed: some backends keep one point a second.
        let is_catching_up = context.time <= self.last_stamp;
        let least_step = if is_catching_up { (elapsed / 2).max(MILLISECOND) } else { MILLISECOND };
        self.last_stamp = context.time.max(previous_stamp.saturating_add(least_step));
        Tick { time: self.last, stamp: self.last_stamp, previous_stamp, not_before, went_back }
    }

    /// Moves the scrape's timestamp on, if need be, so that this many points of one stream fit in before it.
    pub fn make_room(&mut self, tick: &mut Tick, points: usize) {
        tick.stamp = tick.stamp.max(tick.previous_stamp.saturating_add(points as Nanos * MILLISECOND));
        self.last_stamp = tick.stamp;
    }

    /// Across a restart of the bridge the engine's clock is the best measure, since its starts are read against it.
    fn elapsed(&self, context: &ScrapeContext, engine_time: Nanos) -> Nanos {
        match (self.last_monotonic, context.monotonic) {
            (Some(last), Some(now)) => now.saturating_sub(last),
            _ if self.last.engine_told_time && context.engine_time.is_some() => {
                engine_time.saturating_sub(self.last.engine_time)
            }
            _ => context.time.saturating_sub(self.last_wall),
        }
    }

    pub fn to_record(&self) -> ClockRecord {
        ClockRecord { last_stamp: self.last_stamp, last: self.last.to_record(), last_wall: self.last_wall }
    }

    pub fn from_record(record: ClockRecord) -> Self {
        Self {
            last_stamp: record.last_stamp,
            last: ScrapeTime::from_record(record.last),
            last_wall: record.last_wall,
            last_monotonic: None,
        }
    }
}
