//! The addresses of targets that were given up.
//!
//! When news of pods comes late, as after an API outage, a new pod may have been scraped under the name of the one
//! whose IP it got. What it counted until then has been exported, so it must not count from zero.

use foldhash::HashMap;

use crate::input::discovery::Target;
use crate::support::time::{Nanos, SECOND};

/// Late news comes in one burst, so the old pod's end and the new one's start are seconds apart.
const KEPT_FOR: Nanos = 300 * SECOND;

#[derive(Default)]
pub(super) struct RecentAddresses(HashMap<(String, Option<u16>), LeftAddress>);

struct LeftAddress {
    /// By the monotonic clock.
    since: Nanos,
    last_good: Nanos,
}

impl RecentAddresses {
    pub fn add(&mut self, target: &Target, last_good: Nanos, now: Nanos) {
        let last_good = last_good.max(self.last_good_at(target));
        self.0.insert(address(target), LeftAddress { since: now, last_good });
    }

    /// The last good scrape of an earlier target at this one's address; 0 for none.
    pub fn last_good_at(&self, target: &Target) -> Nanos {
        self.0.get(&address(target)).map_or(0, |left| left.last_good)
    }

    pub fn sweep(&mut self, now: Nanos) {
        self.0.retain(|_, left| now < left.since + KEPT_FOR);
    }
}

fn address(target: &Target) -> (String, Option<u16>) {
    (target.url.host_str().unwrap_or_default().to_owned(), target.url.port_or_known_default())
}
