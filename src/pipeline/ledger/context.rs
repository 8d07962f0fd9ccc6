//! What the ledger is told besides the page.

use crate::support::otlp::Temporality;
use crate::support::time::Nanos;

/// What the destination wants.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ExportOptions {
    pub temporality: Temporality,
    /// Whether it honours the no-recorded-value flag.
    pub stale_markers: bool,
}

/// When a scrape was made, and what is known about the target from elsewhere.
#[derive(Clone, Copy, Debug, Default)]
pub struct ScrapeContext {
    /// By the wall clock.
    pub time: Nanos,
    /// By the monotonic clock. Without it, elapsed time is measured by `time`.
    pub monotonic: Option<Nanos>,
    /// By the engine's own clock, from the `Date` header.
    pub engine_time: Option<Nanos>,
    /// A hash of the response header that identifies the engine's process.
    pub header_mark: Option<u64>,
    /// Queued points of this target may end as late as this.
    pub not_before: Nanos,
    pub container_start: Option<Nanos>,
    /// No other bridge, and no earlier run of this one, can have counted this container.
    pub owned_since_start: bool,
    /// By the wall clock: nobody can have counted this container if it started later.
    pub uncounted_after: Option<Nanos>,
    /// A hash of the server's address, if the instance id was chosen by hand and so may come to name another server.
    /// Cumulative streams carry it, so that two servers' totals are never in one.
    pub server_epoch: Option<u64>,
    /// Earlier pages may have lacked series that the engine had, so an unknown one is not surely new.
    pub may_have_missed: bool,
    /// It is not yet known whose counts these are, so they are held until a page comes without this.
    pub postpone_counts: bool,
}

impl ScrapeContext {
    pub fn at(time: Nanos) -> Self {
        Self { time, ..Self::default() }
    }
}
