//! The outbox's view of the wall clock, which does not follow a large step until the step has lasted.

use crate::support::time::{self, LONGEST_CATCH_UP, Nanos, SECOND};

/// How long the wall clock must keep to a large step before it is believed. Nothing is sent meanwhile, because
/// backends drop points that are far from their own time, and some do not say so.
const STEP_SETTLES_AFTER: Nanos = 10 * SECOND;

/// One reading of both clocks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Now {
    /// For timestamps.
    pub wall: Nanos,
    /// For ages and waits.
    pub monotonic: Nanos,
}

impl Now {
    pub fn read() -> Self {
        Self { wall: time::now(), monotonic: time::monotonic() }
    }

    fn offset(self) -> i128 {
        i128::from(self.wall) - i128::from(self.monotonic)
    }

    fn at_offset(self, offset: i128) -> Nanos {
        clamp(i128::from(self.monotonic) + offset)
    }
}

/// A large step of the wall clock that is not believed. Times are monotonic.
#[derive(Clone, Copy)]
struct Step {
    offset: i128,
    began: Nanos,
    /// When the clock came back.
    ended: Option<Nanos>,
}

pub(super) struct Clock {
    /// The believed wall time, less the monotonic time.
    offset: i128,
    step: Option<Step>,
    went_back: bool,
}

impl Clock {
    /// `earlier_run` is the latest wall time in the store. A clock that is far behind it has been stepped.
    pub fn new(now: Now, earlier_run: Nanos) -> Self {
        let is_behind = earlier_run > now.wall.saturating_add(LONGEST_CATCH_UP);
        let believed = if is_behind { Now { wall: earlier_run, ..now } } else { now };
        Self { offset: believed.offset(), step: None, went_back: false }
    }

    /// Takes a reading, and gives it back with the believed wall time.
    pub fn observe(&mut self, now: Now) -> Now {
        let is_near = |offset: i128| offset.abs_diff(now.offset()) <= u128::from(LONGEST_CATCH_UP);
        if is_near(self.offset) {
            self.offset = now.offset();
            if let Some(step) = &mut self.step {
                // Points that were stamped during the step may still be on their way here.
                let ended = *step.ended.get_or_insert(now.monotonic);
                if now.monotonic > ended + LONGEST_CATCH_UP {
                    self.step = None;
                }
            }
            return now;
        }
        match self.step {
            Some(step) if step.ended.is_none() && is_near(step.offset) => {
                if now.monotonic >= step.began + STEP_SETTLES_AFTER {
                    self.went_back |= now.offset() < self.offset;
                    self.offset = now.offset();
                    self.step = None;
                }
            }
            _ => self.step = Some(Step { offset: now.offset(), began: now.monotonic, ended: None }),
        }
        Now { wall: now.at_offset(self.offset), ..now }
    }

    /// Whether the wall clock shows a time that is not believed yet.
    pub fn is_unsettled(&self) -> bool {
        self.step.is_some_and(|step| step.ended.is_none())
    }

    /// Whether a large step back came to be believed since the last call.
    pub fn take_went_back(&mut self) -> bool {
        std::mem::take(&mut self.went_back)
    }

    /// Whether [`Self::correct`] may change anything.
    pub fn has_recent_step(&self) -> bool {
        self.step.is_some()
    }

    /// The believed time for a timestamp that was read from the stepped clock; `None` for any other timestamp.
    pub fn correct(&self, timestamp: Nanos, now: Now) -> Option<Nanos> {
        let step = self.step?;
        let is_from_the_step = timestamp.abs_diff(now.at_offset(step.offset)) <= LONGEST_CATCH_UP / 2;
        is_from_the_step.then(|| clamp(i128::from(timestamp) - step.offset + self.offset))
    }
}

fn clamp(time: i128) -> Nanos {
    time.clamp(0, Nanos::MAX.into()) as Nanos
}
