//! All senders: sorts each request's resources to them, closes their scrapes, and hands the points on.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use prost::Message;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::station::{HealthObserver, ReceiverContext, SenderState};
use super::wire::Refusal;
use crate::config::Translation;
use crate::output::Delivery;
use crate::state::StoreStatus;
use crate::support::otlp::{Envelope, proto};
use crate::support::sync::locked;
use crate::support::time::{self, Nanos, nanos};

/// Past either, senders are asked to come back later.
const MAX_OPEN_BYTES: usize = 128 << 20;
const MAX_SENDERS: usize = 100_000;

struct State {
    workshop: ReceiverContext,
    /// By the hash of their resource attributes.
    stations: HashMap<u64, Box<SenderState>>,
    /// When each next needs a look: to close a scrape, or to expire.
    agenda: BTreeSet<(Nanos, u64)>,
    open_bytes: usize,
    closed: bool,
}

pub struct Intake {
    state: Mutex<State>,
    delivery: Arc<Delivery>,
    idle: Nanos,
    agenda_changed: Notify,
}

impl Intake {
    pub fn new(
        translation: &Translation,
        idle: Duration,
        stored: Vec<SenderState>,
        delivery: Arc<Delivery>,
        witness: Arc<dyn HealthObserver>,
    ) -> Self {
        let workshop = ReceiverContext::new(translation, delivery.clone(), witness);
        let mut state =
            State { workshop, stations: HashMap::default(), agenda: BTreeSet::new(), open_bytes: 0, closed: false };
        for mut station in stored {
            let key = station.key();
            station.resume(time::now(), &state.workshop);
            state.stations.insert(key, station.into());
            state.attend(key, nanos(idle), |_, _| {});
        }
        Self { state: state.into(), delivery, idle: nanos(idle), agenda_changed: Notify::new() }
    }

    /// Every ledger carries on.
    pub fn reconfigure(&self, translation: &Translation) {
        let State { workshop, stations, .. } = &mut *locked(&self.state);
        workshop.reconfigure(translation);
        stations.values_mut().for_each(|station| station.start_over(workshop));
    }

    /// Succeeds once the request's points are held, and stored if there is a store.
    pub(super) async fn accept(&self, request: Bytes) -> Result<(), Refusal> {
        if self.delivery.is_congested() {
            return Err(Refusal::Busy("the export queue is full"));
        }
        self.take(request)?;
        self.agenda_changed.notify_one();
        (self.delivery.commit().await == StoreStatus::Current)
            .then_some(())
            .ok_or(Refusal::Busy("the store cannot be written"))
    }

    /// Closes the scrapes that have waited long enough, and forgets idle senders.
    pub(super) async fn keep_time(&self) {
        loop {
            let next = self.attend_to_those_due();
            let wait = next.map_or(Duration::MAX, |next| Duration::from_nanos(next.saturating_sub(time::now())));
            let _ = timeout(wait, self.agenda_changed.notified()).await;
        }
    }

    /// Takes no more. Stored scrapes stay open, for the pieces that their senders will bring to the next run.
    pub fn close(&self) {
        let State { workshop, stations, closed, .. } = &mut *locked(&self.state);
        *closed = true;
        if !self.delivery.has_store() {
            stations.values_mut().for_each(|station| station.work(Nanos::MAX, workshop));
        }
    }

    /// A part that fails leaves the earlier ones taken; they are known when the request comes again.
    fn take(&self, request: Bytes) -> Result<(), Refusal> {
        let malformed = |error: prost::DecodeError| Refusal::Malformed(error.to_string());
        let (state, now) = (&mut *locked(&self.state), time::now());
        if state.closed {
            return Err(Refusal::Busy("the bridge is shutting down"));
        }
        if state.open_bytes > MAX_OPEN_BYTES {
            return Err(Refusal::Busy("too many scrapes are waiting for their remaining pieces"));
        }
        for piece in Envelope::decode(request).map_err(malformed)?.resources {
            let decoded = proto::ResourceMetrics::decode(piece.clone()).map_err(malformed)?;
            let resource = decoded.resource.clone().unwrap_or_default();
            let key = SenderState::key_of(&resource);
            if !state.stations.contains_key(&key) {
                if state.stations.len() >= MAX_SENDERS {
                    return Err(Refusal::Busy("there are too many senders"));
                }
                state.stations.insert(key, SenderState::new(&resource, &state.workshop).into());
            }
            state.attend(key, self.idle, |station, workshop| station.take(piece, decoded, now, workshop));
        }
        Ok(())
    }

    fn attend_to_those_due(&self) -> Option<Nanos> {
        let (state, now) = (&mut *locked(&self.state), time::now());
        let senders = state.stations.len();
        while let Some((_, key)) = state.agenda.first().copied().filter(|(due, _)| *due <= now) {
            if state.stations.get(&key).is_some_and(|station| station.sender.due().is_some()) {
                state.attend(key, self.idle, |station, workshop| station.work(now, workshop));
            } else {
                state.agenda.pop_first();
                state.stations.remove(&key).into_iter().for_each(|station| station.leave(now, &mut state.workshop));
            }
        }
        if state.stations.len() < senders {
            state.workshop.sweep();
        }
        state.agenda.first().map(|(due, _)| *due)
    }
}

impl State {
    /// Does `job`, and keeps the agenda and the count of bytes in step with the station.
    fn attend(&mut self, key: u64, idle: Nanos, job: impl FnOnce(&mut SenderState, &mut ReceiverContext)) {
        let Some(station) = self.stations.get_mut(&key) else { return };
        let due = |station: &SenderState| station.sender.due().unwrap_or(station.heard.saturating_add(idle));
        if self.agenda.remove(&(due(station), key)) {
            self.open_bytes -= station.sender.open_bytes().min(self.open_bytes);
        }
        job(station, &mut self.workshop);
        self.open_bytes += station.sender.open_bytes();
        self.agenda.insert((due(station), key));
    }
}
