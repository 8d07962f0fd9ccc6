//! Which of the Target Allocator's addresses this bridge may scrape now.
//!
//! Bridges hear of a move at different times, and the old owner may not hear of it at all. So a bridge holds an
//! address for `handover` after it last asked and was given it, and takes one up only when it has been given it for
//! longer than that. No clocks are compared between machines.

use std::net::IpAddr;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use tokio::time::Instant;

/// The time that the old owner has to notice that its lease has ended.
const SLACK: Duration = Duration::from_secs(2);

/// A container that declares no port is listed by its pod's IP alone.
pub(super) type Address = (IpAddr, Option<u16>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Lease {
    WaitingSince(Instant),
    HeldUntil(Instant),
}

pub(super) struct Leases {
    handover: Duration,
    leases: HashMap<Address, Lease>,
}

impl Leases {
    pub fn new(handover: Duration) -> Self {
        Self { handover, leases: HashMap::default() }
    }

    pub fn get(&self, address: &Address) -> Option<Lease> {
        self.leases.get(address).copied()
    }

    /// Takes the answer to a request made at `asked`. True if an address changed its standing.
    pub fn grant(&mut self, share: &HashSet<Address>, asked: Instant, now: Instant) -> bool {
        let mut changed = self.expire(now);
        changed |= self.keep(|address, lease| matches!(lease, Lease::HeldUntil(_)) || share.contains(address));
        for address in share {
            let old = self.get(address);
            let new = match old {
                None => Lease::WaitingSince(now),
                Some(waiting @ Lease::WaitingSince(since)) if asked < since + self.handover + SLACK => waiting,
                Some(_) => Lease::HeldUntil(asked + self.handover),
            };
            changed |= old.as_ref().map(std::mem::discriminant) != Some(std::mem::discriminant(&new));
            self.leases.insert(*address, new);
        }
        changed
    }

    /// Takes a failed request. An address may have been elsewhere meanwhile, so every wait begins anew.
    pub fn interrupt(&mut self) -> bool {
        self.keep(|_, lease| matches!(lease, Lease::HeldUntil(_)))
    }

    /// Renews what is held without the allocator's word.
    pub fn prolong(&mut self, now: Instant) {
        for lease in self.leases.values_mut() {
            if let Lease::HeldUntil(end) = lease {
                *end = now + self.handover;
            }
        }
    }

    pub fn expire(&mut self, now: Instant) -> bool {
        self.keep(|_, lease| !matches!(lease, Lease::HeldUntil(end) if *end <= now))
    }

    fn keep(&mut self, stays: impl Fn(&Address, &Lease) -> bool) -> bool {
        let before = self.leases.len();
        self.leases.retain(|address, lease| stays(address, lease));
        self.leases.len() != before
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const ADDRESS: Address = (IpAddr::V4(std::net::Ipv4Addr::LOCALHOST), Some(8000));
    const SECOND: Duration = Duration::from_secs(1);

    fn holds(leases: &Leases) -> bool {
        matches!(leases.get(&ADDRESS), Some(Lease::HeldUntil(_)))
    }

    #[test]
    fn an_address_is_taken_up_after_the_wait_and_outlasts_a_short_absence() {
        let (start, mut leases) = (Instant::now(), Leases::new(10 * SECOND));
        let mut holds_after = |second: u32, share: &[Address]| {
            leases.grant(&share.iter().copied().collect(), start + second * SECOND, start + second * SECOND);
            holds(&leases)
        };
        assert!(!holds_after(0, &[ADDRESS]) && !holds_after(11, &[ADDRESS]));
        assert!(holds_after(12, &[ADDRESS]) && holds_after(20, &[]) && holds_after(21, &[ADDRESS]));
        assert!(!holds_after(31, &[ADDRESS]), "it may have been elsewhere");
    }

    proptest! {
        /// Each spell has an owner, a length in seconds, and the bridges that cannot reach the allocator.
        #[test]
        fn two_bridges_never_hold_one_address(spells in prop::collection::vec((0..3usize, 1..20u32, any::<[bool; 3]>()), 1..40)) {
            let mut bridges = [(); 3].map(|()| Leases::new(5 * SECOND));
            let mut now = Instant::now();
            for (owner, length, cut_off) in spells {
                for _ in 0..length {
                    now += SECOND;
                    for (index, leases) in bridges.iter_mut().enumerate() {
                        let share = (index == owner).then_some(ADDRESS).into_iter().collect();
                        match cut_off[index] {
                            true => leases.interrupt() | leases.expire(now),
                            false => leases.grant(&share, now, now),
                        };
                    }
                    prop_assert!(bridges.iter().filter(|leases| holds(leases)).count() <= 1);
                }
            }
        }
    }
}
