//! A bound on the bytes of all pages in flight.
//!
//! Past the bound the largest download is cancelled. Making everyone wait would let a flooding target starve the rest.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use tokio::sync::Notify;

use crate::support::sync::locked;

#[derive(Default)]
struct Holdings {
    by_lease: HashMap<u64, (usize, Arc<Notify>)>,
    total: usize,
    next_id: u64,
}

impl Holdings {
    fn remove(&mut self, id: u64) -> Option<Arc<Notify>> {
        let (bytes, revoked) = self.by_lease.remove(&id)?;
        self.total -= bytes;
        Some(revoked)
    }
}

#[derive(Clone)]
pub(super) struct Budget {
    limit: usize,
    holdings: Arc<Mutex<Holdings>>,
}

pub(super) struct Lease {
    id: u64,
    budget: Budget,
    revoked: Arc<Notify>,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { limit, holdings: Arc::default() }
    }

    pub fn lease(&self) -> Lease {
        let mut holdings = locked(&self.holdings);
        holdings.next_id += 1;
        let id = holdings.next_id;
        let revoked = Arc::new(Notify::new());
        holdings.by_lease.insert(id, (0, revoked.clone()));
        Lease { id, budget: self.clone(), revoked }
    }
}

impl Lease {
    /// False if this lease has been revoked, perhaps by this very call.
    pub fn grow(&self, bytes: usize) -> bool {
        let mut holdings = locked(&self.budget.holdings);
        let Some((held, _)) = holdings.by_lease.get_mut(&self.id) else { return false };
        *held += bytes;
        holdings.total += bytes;
        while holdings.total > self.budget.limit {
            let largest = holdings.by_lease.iter().max_by_key(|(_, (bytes, _))| *bytes).map(|(id, _)| *id);
            let Some(revoked) = largest.and_then(|id| holdings.remove(id)) else { break };
            revoked.notify_one();
        }
        holdings.by_lease.contains_key(&self.id)
    }

    pub async fn revoked(&self) {
        self.revoked.notified().await;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        locked(&self.budget.holdings).remove(self.id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_holder_pays_for_a_small_newcomer() {
        let budget = Budget::new(100);
        let (flood, modest) = (budget.lease(), budget.lease());
        assert!(flood.grow(95));
        assert!(modest.grow(10));
        assert!(!flood.grow(1));
        drop(modest);
        assert!(budget.lease().grow(100));
    }
}
