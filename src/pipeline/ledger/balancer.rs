//! Notices an address that hides several servers: its counts keep falling with no sign of a restart.

use serde::{Deserialize, Serialize};

const STRIKES_FOR_A_VERDICT: u8 = 3;
/// Good scrapes in a row without such a fall, after which earlier ones are forgotten.
const CALM_SCRAPES: u8 = 40;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Balancer {
    strikes: u8,
    calm: u8,
}

impl Balancer {
    pub fn note_scrape(&mut self, unexplained_reset: bool) {
        if unexplained_reset {
            *self = Self { strikes: self.strikes.saturating_add(1), calm: 0 };
        } else if self.calm < CALM_SCRAPES {
            self.calm += 1;
        } else {
            self.strikes = 0;
        }
    }

    /// One strike short: a count that leaps back to where it fell from is then no longer believed.
    pub fn is_suspected(self) -> bool {
        self.strikes >= STRIKES_FOR_A_VERDICT - 1
    }

    pub fn is_certain(self) -> bool {
        self.strikes >= STRIKES_FOR_A_VERDICT
    }
}
