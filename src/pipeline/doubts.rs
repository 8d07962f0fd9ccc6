//! The readings of one target that were left out lately.

use super::ledger::{Doubt, Outcome};

/// A warning that lasted one scrape would fall between two exports of the bridge's own metrics.
const SCRAPES_SHOWN: u8 = 40;

#[derive(Clone, Default)]
pub struct RecentDoubts {
    unreported: u64,
    latest: Option<Doubt>,
    scrapes_left: u8,
}

impl RecentDoubts {
    pub(super) fn note(&mut self, outcome: &Outcome) {
        self.unreported += outcome.left_out;
        // A stop has a notice of its own.
        if let Some(doubt) = outcome.doubt.filter(|_| !outcome.load_balancer) {
            self.show(doubt);
        }
    }

    /// Gives the next scrapes a notice, without counting a reading.
    pub fn show(&mut self, doubt: Doubt) {
        self.latest = Some(doubt);
        self.scrapes_left = SCRAPES_SHOWN;
    }

    /// For a good scrape: how many were left out since the last, and the reason to show.
    pub(super) fn report(&mut self) -> (u64, Option<Doubt>) {
        let shown = self.latest.filter(|_| self.scrapes_left > 0);
        self.scrapes_left = self.scrapes_left.saturating_sub(1);
        (std::mem::take(&mut self.unreported), shown)
    }

    /// The reason for readings that were left out since the last good scrape, for a target that gets no other.
    pub fn unreported(&self) -> Option<Doubt> {
        self.latest.filter(|_| self.unreported > 0)
    }
}
