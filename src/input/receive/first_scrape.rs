//! Chooses the scrape with which a server's cumulative streams begin.
//!
//! They carry the engine's totals and may go on from an earlier run's last points. A first total that is too low looks
//! like a reset to the backend, which then counts the engine's whole past again. A scrape that lacks a piece gives such
//! a total, and so may one from before this run, which the earlier run may have got too. Either is held until the next
//! scrape bears it out.

use super::scrape::{ClosedScrape, SeriesClass};
use super::timeline::LONGEST_DELAY;
use crate::support::time::Nanos;

/// What to do with the held scrape when another has come.
pub(super) enum HeldScrapeUse {
    /// The other one follows it.
    Enter,
    /// The other one has more pieces of it.
    Merge,
    /// The other one is older, and is left out.
    Keep,
    LeaveOut,
}

/// Whether the streams can begin with the scrape at once.
pub(super) fn is_safe_beginning(closed: &ClosedScrape, run_start: Nanos) -> bool {
    closed.scrape.adds_up() && closed.scrape.stamp >= run_start
}

/// Whether it was made shortly before this run began. An older timestamp is rather that of a clock that is behind.
pub(super) fn is_retry_from_before(closed: &ClosedScrape, run_start: Nanos) -> bool {
    (run_start.saturating_sub(LONGEST_DELAY)..run_start).contains(&closed.scrape.stamp)
}

/// `can_add_up` if some scrape of the sender has had as many samples as it reported.
pub(super) fn use_of_held(
    held: &ClosedScrape,
    next: &ClosedScrape,
    can_add_up: bool,
    run_start: Nanos,
) -> HeldScrapeUse {
    if held.scrape.stamp == next.scrape.stamp && !held.scrape.contradicts(&next.scrape) {
        return HeldScrapeUse::Merge;
    }
    let is_whole = held.scrape.adds_up() || (!can_add_up && count_ids(held).eq(count_ids(next)));
    let is_of_this_run = held.scrape.stamp >= run_start;
    if is_whole && (is_of_this_run || (held.scrape.stamp < next.scrape.stamp && held.goes_on_with(next))) {
        HeldScrapeUse::Enter
    } else if held.scrape.adds_up() && next.scrape.stamp < held.scrape.stamp && next.goes_on_with(held) {
        HeldScrapeUse::Keep
    } else {
        HeldScrapeUse::LeaveOut
    }
}

fn count_ids(closed: &ClosedScrape) -> impl Iterator<Item = u64> {
    closed.scrape.series.iter().filter(|(_, series)| series.class == SeriesClass::Count).map(|(id, _)| *id)
}
