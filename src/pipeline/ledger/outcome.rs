//! What the ledger reports of a scrape, besides its points.

use std::fmt;

/// Why a reading was left out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Doubt {
    Contradicted,
    UnexplainedChange,
    LowerCount,
    UnknownPast,
    SeveralServers,
    SeriesGone,
    OutOfOrder,
    UnclearServer,
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Contradicted => "later pages contradicted a page",
            Self::UnexplainedChange => {
                "the counts moved to a level that neither traffic nor a restart explains, and are counted on from there"
            }
            Self::LowerCount => "a count was lower than before, though its process had not restarted",
            Self::UnknownPast => "a series appeared with counts that may be old, and is counted on from there",
            Self::SeveralServers => "the address hides several servers",
            Self::SeriesGone => "an earlier run held back a page whose series are now gone",
            Self::OutOfOrder => "a scrape came late or with a wrong timestamp, and cannot be set among the others",
            Self::UnclearServer => "a scrape lacks the resource attributes that say which server it is from",
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Outcome {
    /// The engine restarted, or some series was reset.
    pub reset: bool,
    pub invalid_series: u64,
    /// Counters and histograms are stopped, because the address hides several servers.
    pub load_balancer: bool,
    /// How many readings, of a whole page or of one series, were left out in doubt.
    pub left_out: u64,
    /// The reason for the last of them.
    pub doubt: Option<Doubt>,
}

impl Outcome {
    pub(super) fn leave_out(&mut self, doubt: Doubt) {
        self.left_out += 1;
        self.doubt = Some(doubt);
    }
}
