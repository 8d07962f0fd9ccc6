//! The fewest points that give a stream's totals.

use super::sum::{absorb, increase};
use crate::support::otlp::{AnyPoint, Nature};

/// A point without its attributes.
pub(super) struct Sample {
    /// Which of its instance's queued resources it came in. That gives its order even where the clock was stepped.
    pub arrival: usize,
    pub point: AnyPoint,
}

pub(super) struct Stream {
    pub nature: Nature,
    pub samples: Vec<Sample>,
}

impl Stream {
    pub fn new(nature: Nature) -> Self {
        Self { nature, samples: Vec::new() }
    }

    pub fn last(&self) -> Option<&AnyPoint> {
        self.samples.last().map(|sample| &sample.point)
    }

    /// A cumulative stream keeps each of its lifetimes apart until it has `max_samples`.
    pub fn add(&mut self, mut sample: Sample, max_samples: usize) {
        if self.nature != Nature::Level && !sample.point.has_value() {
            return;
        }
        let replaces_last = match (self.nature, self.last()) {
            (_, None) => false,
            (Nature::Level, Some(_)) => true,
            (Nature::Delta, Some(last)) => absorb(&mut sample.point, last),
            (Nature::Cumulative, Some(_)) => self.makes_last_redundant(&sample.point, max_samples),
        };
        if replaces_last {
            self.samples.pop();
        } else if self.nature == Nature::Cumulative && self.samples.len() >= max_samples {
            self.join_last_two_lifetimes(&sample.point);
        }
        if self.samples.len() < 2 {
            // Most streams end with one or two samples, and a vector would make room for four.
            self.samples.reserve_exact(1);
        }
        self.samples.push(sample);
    }

    /// What the samples add to a total at a destination that does not know the stream yet.
    /// `None` if that cannot be worked out.
    pub fn increases(&self) -> Option<Vec<AnyPoint>> {
        match self.nature {
            Nature::Level => Some(Vec::new()),
            Nature::Delta => Some(self.samples.iter().map(|sample| sample.point.clone()).collect()),
            Nature::Cumulative => {
                self.samples.windows(2).map(|pair| increase(&pair[0].point, &pair[1].point)).collect()
            }
        }
    }

    /// The first point stays, because a destination that does not know the stream takes it only as a baseline.
    /// So do the points on both sides of each restart.
    fn makes_last_redundant(&self, next: &AnyPoint, max_samples: usize) -> bool {
        let [.., before, last] = &self.samples[..] else { return false };
        let are_all_zero = last.point.value() == 0.0 && next.value() == 0.0;
        if are_all_zero && self.samples.len() >= max_samples {
            return true;
        }
        continues(&before.point, &last.point) && continues(&last.point, next)
    }

    /// Makes one lifetime of the last two, if `next` begins another. This bounds the stream of an engine that keeps
    /// restarting: `0, 5, 0, 7, 0` has the same total as `0, 12, 0`.
    fn join_last_two_lifetimes(&mut self, next: &AnyPoint) {
        let [.., first_start, first_end, second_start, second_end] = &mut self.samples[..] else { return };
        let are_two_lifetimes = continues(&first_start.point, &first_end.point)
            && second_start.point.value() < first_end.point.value()
            && continues(&second_start.point, &second_end.point)
            && next.value() < second_end.point.value();
        if are_two_lifetimes && absorb(&mut second_end.point, &first_end.point) {
            let length = self.samples.len();
            self.samples.drain(length - 3..length - 1);
        }
    }
}

/// Whether two points of a cumulative stream belong to one lifetime.
pub(super) fn continues(earlier: &AnyPoint, later: &AnyPoint) -> bool {
    let starts_are_unknown = earlier.start() == earlier.time() && later.start() == later.time();
    later.value() >= earlier.value() && (earlier.start() == later.start() || starts_are_unknown)
}
