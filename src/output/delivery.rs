//! The outbox as the bridge's parts share it, and its way into the store.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::clock::Now;
use super::counts::Counts;
use super::destination::Destination;
use super::outbox::Outbox;
use super::sink::Sink;
use crate::pipeline::Export;
use crate::pipeline::ledger::Ledger;
use crate::state::{RecordKey, Store, StoreStatus, Table, encode};
use crate::support::sync::locked;
use crate::support::time::Nanos;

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

pub(super) struct DeliveryState {
    pub destination: Arc<Destination>,
    pub outbox: Outbox,
    last_commit: Instant,
    pub is_closing: bool,
    pub health: Health,
}

/// What the thread that merges shares with the rest.
pub(super) struct Shared {
    pub state: Mutex<DeliveryState>,
    /// Held while a merge runs.
    pub merging: Mutex<()>,
    pub has_work: Notify,
}

pub struct Delivery {
    pub(super) shared: Arc<Shared>,
    store: Option<Arc<tokio::sync::Mutex<Store>>>,
    has_changes: Notify,
}

impl Sink for Delivery {
    fn submit(&self, instance: &str, export: Option<Export>, ledger: Option<(&str, &Ledger)>) {
        let record = |(server, ledger): (&str, &Ledger)| {
            ((Table::Ledgers, server.to_owned()), Some(encode(&ledger.to_record())))
        };
        self.queue(instance, export, ledger.filter(|_| self.has_store()).map(record));
    }

    fn forget(&self, instance: &str) {
        locked(&self.shared.state).outbox.forget(instance, Now::read());
    }

    fn forget_ledger(&self, server: &str) {
        self.queue(server, None, Some(((Table::Ledgers, server.to_owned()), None)));
    }

    fn not_before(&self) -> Nanos {
        locked(&self.shared.state).outbox.not_before()
    }
}

impl Delivery {
    pub fn new(destination: Destination, outbox: Outbox, store: Option<Store>) -> Self {
        let state = DeliveryState {
            destination: destination.into(),
            outbox,
            last_commit: Instant::now(),
            is_closing: false,
            health: Health::default(),
        };
        let shared = Shared { state: state.into(), merging: Mutex::new(()), has_work: Notify::new() };
        Self { shared: shared.into(), store: store.map(|store| Arc::new(store.into())), has_changes: Notify::new() }
    }

    pub fn has_store(&self) -> bool {
        self.store.is_some()
    }

    pub fn is_congested(&self) -> bool {
        locked(&self.shared.state).outbox.is_congested()
    }

    pub fn resolution(&self) -> Duration {
        locked(&self.shared.state).destination.resolution
    }

    /// See [`Outbox::wall_time`].
    pub fn wall_time(&self) -> Nanos {
        locked(&self.shared.state).outbox.wall_time(Now::read())
    }

    /// Queues points, and in the same step sets or deletes the stored record that they leave behind.
    pub fn queue(
        &self,
        instance: &str,
        exports: impl IntoIterator<Item = Export>,
        record: Option<(RecordKey, Option<Vec<u8>>)>,
    ) {
        let mut state = locked(&self.shared.state);
        if state.outbox.push(instance, exports, record, Now::read()) {
            self.shared.has_work.notify_one();
        }
        let must_wait = state.outbox.is_outrunning_merge();
        drop(state);
        if self.has_store() {
            self.has_changes.notify_one();
        }
        if must_wait {
            drop(locked(&self.shared.merging));
        }
    }

    pub fn health(&self) -> Health {
        let DeliveryState { outbox, health, .. } = &*locked(&self.shared.state);
        Health {
            points: outbox.counts(),
            queued_bytes: outbox.bytes(),
            queued_points: outbox.points(),
            ..health.clone()
        }
    }

    pub fn set_destination(&self, destination: Destination) {
        let mut state = locked(&self.shared.state);
        if *state.destination != destination {
            state.outbox.set_caps(destination.caps);
            state.destination = destination.into();
        }
    }

    /// See [`Store::set_pod_sources`].
    pub async fn set_pod_sources(&self, pod_sources: Option<u64>) {
        if let Some(store) = &self.store {
            store.lock().await.set_pod_sources(pod_sources);
        }
    }

    /// Makes [`Self::run`] send without waiting for more, and return when the queue is empty.
    pub fn close(&self) {
        let mut state = locked(&self.shared.state);
        state.is_closing = true;
        state.outbox.close();
        self.shared.has_work.notify_one();
    }

    /// Brings the store, if there is one, up to date.
    pub async fn commit(&self) -> StoreStatus {
        let Some(store) = &self.store else { return StoreStatus::Current };
        let mut store = store.clone().lock_owned().await;
        let changes = {
            let mut state = locked(&self.shared.state);
            state.last_commit = Instant::now();
            state.outbox.take_changes(Now::read())
        };
        let status = tokio::task::spawn_blocking(move || store.commit(changes)).await.unwrap_or(StoreStatus::Stuck);
        locked(&self.shared.state).health.store_works = Some(status == StoreStatus::Current);
        status
    }

    pub(super) async fn keep_storing(&self) {
        loop {
            self.has_changes.notified().await;
            let changed = Instant::now();
            sleep(STORE_DELAY).await;
            if locked(&self.shared.state).last_commit < changed {
                self.commit().await;
            }
        }
    }
}
