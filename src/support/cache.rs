//! Shares equal values between targets, and lets go of those that no target holds any more.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use hashbrown::HashTable;

/// Unused entries may weigh this much more than the live ones, so a page that flips between two forms stays warm.
const SLACK_BYTES: usize = 256 * 1024;

struct Entry<V> {
    hash: u64,
    bytes: usize,
    value: Arc<V>,
}

pub struct Cache<V> {
    entries: HashTable<Entry<V>>,
    hasher: foldhash::fast::RandomState,
    live_bytes: usize,
    added_bytes: usize,
}

impl<V> Default for Cache<V> {
    fn default() -> Self {
        Self { entries: HashTable::new(), hasher: Default::default(), live_bytes: 0, added_bytes: 0 }
    }
}

impl<V> Cache<V> {
    /// The value for which `is_it` holds among those stored under `key`, else the one from `make`,
    /// which also gives its rough size in bytes.
    pub fn share(&mut self, key: impl Hash, is_it: impl Fn(&V) -> bool, make: impl FnOnce() -> (V, usize)) -> Arc<V> {
        let hash = self.hasher.hash_one(key);
        if let Some(entry) = self.entries.find(hash, |entry| entry.hash == hash && is_it(&entry.value)) {
            return entry.value.clone();
        }
        if self.added_bytes > self.live_bytes / 2 + SLACK_BYTES {
            self.sweep();
        }
        let (value, bytes) = make();
        let value = Arc::new(value);
        self.added_bytes += bytes;
        self.entries.insert_unique(hash, Entry { hash, bytes, value: value.clone() }, |entry| entry.hash);
        value
    }

    /// Drops every entry that only the cache holds.
    pub fn sweep(&mut self) {
        self.entries.retain(|entry| Arc::strong_count(&entry.value) > 1);
        self.entries.shrink_to(self.entries.len() * 2, |entry| entry.hash);
        self.live_bytes = self.entries.iter().map(|entry| entry.bytes).sum();
        self.added_bytes = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_what_is_held_and_stays_small_under_churn() {
        let mut cache = Cache::default();
        let mut share = |n: u32| cache.share(n, |v| *v == n, || (n, 1024));
        let held = share(0);
        (1..100_000).for_each(|n| drop(share(n)));
        assert!(Arc::ptr_eq(&held, &share(0)));
        assert!(cache.entries.len() < 300);
    }
}
