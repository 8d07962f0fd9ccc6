//! The outbox as the bridge's parts share it, and its way into the store.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::destination::Destination;
use super::outbox::{Counts, Outbox, Snapshot};
use super::sink::Sink;
use crate::pipeline::Export;
use crate::pipeline::ledger::Ledger;
use crate::state::{Changes, RecordKey, Records, Store, StoreStatus, Table};
use crate::support::sync::locked;
use crate::support::time::{self, Nanos};

/// How long a scrape may stay unstored while the destination keeps the sender busy.
const STORE_DELAY: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Health {
    pub points: Counts,
    pub queued_bytes: usize,
    pub queued_points: usize,
    pub failed_requests: u64,
    /// Of the last attempt, if it failed.
    pub error: Option<String>,
    /// `None` without a store.
    pub store_works: Option<bool>,
}

pub(super) struct State {
    pub destination: Arc<Destination>,
    pub outbox: Outbox,
    /// Changed since the last commit. They are stored with the points that they led to, or not at all.
    records: Records,
    last_commit: Instant,
    pub closing: bool,
    pub health: Health,
}

pub struct Delivery {
    pub(super) state: Mutex<State>,
    store: Option<Arc<tokio::sync::Mutex<Store>>>,
    pub(super) has_work: Notify,
    has_changes: Notify,
}

impl Sink for Delivery {
    fn submit(&self, instance: &str, export: Option<Export>, ledger: Option<&Ledger>) {
        let state = ledger.filter(|_| self.has_store()).and_then(|ledger| ledger.store().ok());
        self.queue(instance, export, state.map(|state| ((Table::Ledgers, instance.to_owned()), Some(state))));
    }

    fn forget(&self, instance: &str) {
        locked(&self.state).outbox.forget(instance);
        self.queue(instance, None, Some(((Table::Ledgers, instance.to_owned()), None)));
    }

    fn not_before(&self) -> Nanos {
        locked(&self.state).outbox.not_before()
    }
}

impl Delivery {
    pub fn new(destination: Destination, store: Option<Store>, stored: Snapshot) -> Self {
        let outbox = Outbox::new(destination.caps, stored);
        let (records, closing, health) = Default::default();
        let state =
            State { destination: destination.into(), outbox, records, last_commit: Instant::now(), closing, health };
        let store = store.map(|store| Arc::new(store.into()));
        Self { state: state.into(), store, has_work: Notify::new(), has_changes: Notify::new() }
    }

    pub fn has_store(&self) -> bool {
        self.store.is_some()
    }

    pub fn is_congested(&self) -> bool {
        locked(&self.state).outbox.is_congested()
    }

    pub fn resolution(&self) -> Duration {
        locked(&self.state).destination.resolution
    }

    /// Queues points, and in the same step sets or deletes the stored record that they leave behind.
    pub fn queue(
        &self,
        instance: &str,
        exports: impl IntoIterator<Item = Export>,
        record: Option<(RecordKey, Option<Vec<u8>>)>,
    ) {
        let mut state = locked(&self.state);
        for export in exports {
            let was_empty = state.outbox.is_empty();
            state.outbox.push(instance, export.into(), time::now());
            if was_empty || state.outbox.has_full_batch() {
                self.has_work.notify_one();
            }
        }
        if self.has_store() {
            state.records.extend(record);
            self.has_changes.notify_one();
        }
    }

    pub fn health(&self) -> Health {
        let State { outbox, health, .. } = &*locked(&self.state);
        Health {
            points: outbox.counts(),
            queued_bytes: outbox.bytes(),
            queued_points: outbox.points(),
            ..health.clone()
        }
    }

    pub fn set_destination(&self, destination: Destination) {
        let mut state = locked(&self.state);
        if *state.destination != destination {
            state.outbox.set_caps(destination.caps);
            state.destination = destination.into();
        }
    }

    /// Makes [`Self::run`] send without waiting for more, and return when the queue is empty.
    pub fn close(&self) {
        locked(&self.state).closing = true;
        self.has_work.notify_one();
    }

    pub async fn run(&self) {
        tokio::select! {
            () = self.keep_sending() => {}
            () = self.keep_storing() => {}
        }
    }

    /// Brings the store, if there is one, up to date.
    pub async fn commit(&self) -> StoreStatus {
        let Some(store) = &self.store else { return StoreStatus::Current };
        let mut store = store.clone().lock_owned().await;
        let changes = {
            let mut state = locked(&self.state);
            state.last_commit = Instant::now();
            Changes { records: std::mem::take(&mut state.records), outbox: state.outbox.snapshot() }
        };
        let standing = tokio::task::spawn_blocking(move || store.commit(changes)).await.unwrap_or(StoreStatus::Stuck);
        locked(&self.state).health.store_works = Some(standing == StoreStatus::Current);
        standing
    }

    async fn keep_storing(&self) {
        loop {
            self.has_changes.notified().await;
            let changed = Instant::now();
            sleep(STORE_DELAY).await;
            if locked(&self.state).last_commit < changed {
                self.commit().await;
            }
        }
    }
}
