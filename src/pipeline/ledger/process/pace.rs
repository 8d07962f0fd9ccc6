//! How much a server ordinarily counts in a given time.
//!
//! A count is ordinary if it is within ten times the server's recent pace, plus an allowance for a server that was idle.
//! The allowance is the larger, the better the page is known to come from the same process.

use super::comparison::{Comparison, Likeness};

const HEADROOM: f64 = 10.0;
/// The share of the pace that is kept at each page, so that a busy spell is forgotten within some forty.
const MEMORY: f64 = 0.95;
/// Pages that are closer than this, such as the pieces of one scrape, say nothing about the pace.
const SHORTEST_INTERVAL: f64 = 0.01;

/// For a page without any identity. Holding a rise costs only a delay, so this is small.
const SMALL_COUNT: f64 = 1_000.0;
/// About what a large server counts in one interval, from a standing start.
pub(super) const LARGE_COUNT: f64 = 500_000.0;

/// What a server on one GPU may count in this time, whatever it did before.
pub(in crate::pipeline::ledger) fn modest_count(seconds: f64) -> f64 {
    (5_000.0 * seconds).clamp(10_000.0, LARGE_COUNT)
}

/// The highest recent rate, in counts a second.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Pace(pub f64);

impl Pace {
    /// The typical rate over these steps from page to page. One burst among them does not raise it.
    pub fn typical(steps: impl Iterator<Item = Comparison>) -> Option<Self> {
        let mut rates: Vec<f64> = steps.filter_map(|step| rate(&step)).collect();
        rates.sort_by(f64::total_cmp);
        let lower_median = rates.len().checked_sub(1)? / 2;
        Some(Self(rates[lower_median]))
    }

    pub fn max(self, other: Option<Self>) -> Self {
        Self(other.map_or(self.0, |other| other.0.max(self.0)))
    }

    /// Takes note of an ordinary step. One burst raises the pace only a little, and lasting traffic within a few pages.
    pub fn note(&mut self, step: &Comparison) {
        if let Some(rate) = rate(step) {
            let most = 3.0 * self.0 + SMALL_COUNT / step.seconds;
            self.0 = rate.min(most).max(self.0 * MEMORY);
        }
    }

    pub fn allows(self, count: f64, seconds: f64, allowance: f64) -> bool {
        count <= HEADROOM * self.0 * seconds + allowance
    }

    /// Whether `count` is ordinary for the step between the two pages.
    pub fn allows_in(self, count: f64, step: &Comparison) -> bool {
        let allowance = match step.likeness {
            Likeness::SameStart => LARGE_COUNT,
            Likeness::SameMarks => modest_count(step.seconds),
            Likeness::Unknown | Likeness::OtherPids | Likeness::Other => SMALL_COUNT,
        };
        self.allows(count, step.seconds, allowance)
    }

    /// Whether a process that started within `seconds` could have counted this much.
    pub fn allows_from_zero(self, count: f64, seconds: f64) -> bool {
        self.allows(count, seconds, modest_count(seconds))
    }

    /// Whether the server, going on as it did, would have counted about this much. There is no allowance here.
    pub fn predicts(self, count: f64, seconds: f64) -> bool {
        count <= 3.0 * self.0 * seconds
    }
}

fn rate(step: &Comparison) -> Option<f64> {
    (step.shared > 0 && step.seconds >= SHORTEST_INTERVAL).then(|| step.rise / step.seconds)
}
