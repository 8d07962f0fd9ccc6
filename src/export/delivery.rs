//! Drives the outbox: stores what is to be sent, sends it, and waits between attempts.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tracing::{error, info, warn};

use super::destination::{Destination, Protocol};
use super::outbox::{Counts, Outbox, Snapshot};
use super::parcel::Parcel;
use super::sink::Sink;
use super::transport::{Reply, Transport};
use super::verdict::Verdict;
use crate::ledger::Ledger;
use crate::log::Repeats;
use crate::net::without_secrets;
use crate::pipeline::Export;
use crate::store::{Changes, RecordKey, Records, Shelf, Standing, Store};
use crate::sync::locked;
use crate::time::{self, Nanos};

/// How long a batch waits to grow.
const LINGER: Duration = Duration::from_millis(800);
/// How long a scrape may stay unstored while the destination keeps the sender busy.
const STORE_DELAY: Duration = Duration::from_secs(1);
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(15);
/// Long enough for every refused point to be replaced by a later one.
const AFTER_REFUSAL: Duration = Duration::from_millis(1100);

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

struct State {
    destination: Arc<Destination>,
    outbox: Outbox,
    /// Changed since the last commit. They are stored with the points that they led to, or not at all.
    records: Records,
    last_commit: Instant,
    closing: bool,
    health: Health,
}

pub struct Delivery {
    state: Mutex<State>,
    store: Option<Arc<tokio::sync::Mutex<Store>>>,
    has_work: Notify,
    has_changes: Notify,
}

impl Sink for Delivery {
    fn submit(&self, instance: &str, export: Option<Export>, ledger: Option<&Ledger>) {
        let state = ledger.filter(|_| self.has_store()).and_then(|ledger| ledger.store().ok());
        self.queue(instance, export, state.map(|state| ((Shelf::Ledgers, instance.to_owned()), Some(state))));
    }

    fn forget(&self, instance: &str) {
        locked(&self.state).outbox.forget(instance);
        self.queue(instance, None, Some(((Shelf::Ledgers, instance.to_owned()), None)));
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
    pub async fn commit(&self) -> Standing {
        let Some(store) = &self.store else { return Standing::Current };
        let mut store = store.clone().lock_owned().await;
        let changes = {
            let mut state = locked(&self.state);
            state.last_commit = Instant::now();
            Changes { records: std::mem::take(&mut state.records), outbox: state.outbox.snapshot() }
        };
        let standing = tokio::task::spawn_blocking(move || store.commit(changes)).await.unwrap_or(Standing::Stuck);
        locked(&self.state).health.store_works = Some(standing == Standing::Current);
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

    async fn keep_sending(&self) {
        let mut transport = Transport::new(locked(&self.state).destination.clone());
        let (mut failures, mut repeats) = (0, Repeats::default());
        while self.wait_for_batch(failures > 0).await {
            let (batch, destination, expired) = {
                let mut state = locked(&self.state);
                let before = state.outbox.counts().expired;
                (
                    state.outbox.begin_attempt(time::now()),
                    state.destination.clone(),
                    state.outbox.counts().expired - before,
                )
            };
            if expired > 0 {
                error!("dropped {expired} delta points whose request got no answer and is now too old to send again");
            }
            let Some(batch) = batch else { continue };
            if !Arc::ptr_eq(&destination, &transport.destination) {
                transport = Transport::new(destination);
            }
            let mut reply = match self.commit().await != Standing::Stuck {
                true => transport.send(&batch.bytes).await,
                false => {
                    Reply { verdict: Verdict::Busy { wait: None }, detail: "held back until the store works".into() }
                }
            };
            reply.verdict = locked(&self.state).outbox.settle(reply.verdict, time::now());
            // The sooner the store knows the fate, the less a crash can repeat.
            self.commit().await;

            let wait = match reply.verdict {
                Verdict::Accepted { .. } | Verdict::Invalid | Verdict::TooLarge => None,
                Verdict::Busy { wait } | Verdict::Unknown { wait } => Some(wait.unwrap_or_default()),
                Verdict::Refused => Some(AFTER_REFUSAL),
            };
            self.report(&transport.destination, &batch, &reply, &mut repeats);
            failures = wait.map_or(0, |_| failures + 1);
            if let Some(wait) = wait {
                self.back_off(wait, failures).await;
            }
        }
    }

    /// False once closed with nothing left.
    async fn wait_for_batch(&self, overdue: bool) -> bool {
        let look = || {
            let state = locked(&self.state);
            (state.outbox.is_empty(), state.closing, state.outbox.has_full_batch())
        };
        while let (true, closing, _) = look() {
            if closing {
                return false;
            }
            self.has_work.notified().await;
        }
        let fill = async {
            while let (_, false, false) = look() {
                self.has_work.notified().await;
            }
        };
        // Running out of time is the usual way on.
        let _ = timeout(if overdue { Duration::ZERO } else { LINGER }, fill).await;
        true
    }

    /// Waits as long as the destination asked, and then a growing time that a shutdown cuts short.
    async fn back_off(&self, asked: Duration, failures: u32) {
        let longest = FIRST_BACKOFF.saturating_mul(1 << (failures - 1).min(16)).min(LONGEST_BACKOFF);
        let jittered = longest.mul_f64(0.5 + fastrand::f64() / 2.0);
        let shortest = jittered.min(FIRST_BACKOFF);
        sleep(asked + shortest).await;
        let closed = async {
            while !locked(&self.state).closing {
                self.has_work.notified().await;
            }
        };
        let _ = timeout(jittered - shortest, closed).await;
    }

    fn report(&self, destination: &Destination, batch: &Parcel, reply: &Reply, repeats: &mut Repeats) {
        let Reply { verdict, detail } = reply;
        let place = || without_secrets(&destination.url);
        let protocol =
            if destination.protocol == Protocol::Grpc { "gRPC, usually port 4317" } else { "HTTP, usually port 4318" };
        let (kind, problem) = match verdict {
            Verdict::Accepted { rejected: 0 } if detail.is_empty() => ("", None),
            Verdict::Accepted { rejected: 0 } => ("warning", Some(format!("accepted with a warning: {detail}"))),
            Verdict::Accepted { rejected } => {
                ("rejected", Some(format!("{rejected} points were rejected as invalid and are dropped: {detail}")))
            }
            Verdict::Invalid => (
                "rejected",
                Some(format!(
                    "{} points were rejected as invalid and are dropped ({detail}); check --temporality and --vendor",
                    batch.points
                )),
            ),
            Verdict::TooLarge if detail.is_empty() => return,
            Verdict::TooLarge => (
                "size",
                Some(format!(
                    "a request was too large ({detail}); splitting it. Set export.max_batch_bytes lower to avoid this"
                )),
            ),
            Verdict::Busy { .. } | Verdict::Unknown { .. } => (
                "outage",
                Some(format!(
                    "{detail}; keeping the points and retrying. Check --endpoint, and that it speaks OTLP over {protocol}"
                )),
            ),
            Verdict::Refused => (
                "refused",
                Some(format!(
                    "refused ({detail}); keeping the totals until that is put right. Check the key, the endpoint's path, --protocol and --compression"
                )),
            ),
        };
        if let Some(problem) = problem.as_ref().filter(|_| repeats.is_news(kind)) {
            warn!("export to {}: {problem}", place());
        }
        let accepted = matches!(verdict, Verdict::Accepted { .. });
        if accepted && repeats.settle(&["outage", "refused"]) {
            info!("export to {} works again", place());
        }
        let health = &mut locked(&self.state).health;
        health.failed_requests += u64::from(!accepted);
        health.error = problem.filter(|_| !accepted);
    }
}
