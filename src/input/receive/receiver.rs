//! All senders: sorts each request's pieces to them, closes their scrapes, and gives each to its server.
//!
//! There is no I/O and no clock here.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use indexmap::IndexSet;

use super::agenda::Agenda;
use super::first_scrape::{HeldScrapeUse, is_retry_from_before, is_safe_beginning, use_of_held};
use super::matching::{Match, ServerIndex};
use super::refusal::Refusal;
use super::request;
use super::resource::{Overlap, is_loopback};
use super::scrape::{ClosedScrape, has_counts};
use super::sender::{LastMatch, Sender, SenderKind};
use super::server_state::{Entered, ServerState, Surroundings};
use super::translator::{ReceiverTime, ReceiverTranslation, Translator};
use super::updates::{ReceiverOutput, SenderHealth, SenderUpdate};
use crate::pipeline::ledger::Doubt;
use crate::pipeline::{Export, Notice, TargetIdentity};
use crate::state::records::SenderRecord;
use crate::support::otlp::{Attributes, Nature, Temporality, Value, decode_points, names};
use crate::support::time::{Nanos, SECOND, nanos};

/// Past either, senders are asked to come back later.
const MAX_OPEN_BYTES: usize = 128 << 20;
const MAX_SENDERS: usize = 100_000;
/// After a refusal, a Collector waits up to 45 s before it tries again.
const LONGEST_BACKOFF: Nanos = 60 * SECOND;
const REMEMBERED_FORGOTTEN_SENDERS: usize = 10_000;

pub struct Receiver {
    translator: Translator,
    has_store: bool,
    /// By the wall clock.
    run_start: Nanos,
    /// By the key of their resource.
    senders: HashMap<u64, Box<Sender>>,
    index: ServerIndex,
    agenda: Agenda,
    open_bytes: usize,
    /// How many engines are exported under each instance id.
    engines_by_id: HashMap<String, usize>,
    /// The key and the last timestamp of engines that were forgotten, so that a late repeat is not counted again.
    forgotten: VecDeque<(u64, Nanos)>,
    /// The senders whose records have changed since the last output.
    changed: IndexSet<u64>,
    output: ReceiverOutput,
    is_closed: bool,
}

impl Receiver {
    /// A sender that is silent for `idle` is forgotten. `stored` is `None` without a store.
    pub fn new(
        translation: ReceiverTranslation,
        idle: Duration,
        stored: Option<Vec<SenderRecord>>,
        now: ReceiverTime,
    ) -> Self {
        let mut receiver = Self {
            translator: Translator::new(translation),
            has_store: stored.is_some(),
            run_start: now.wall,
            senders: HashMap::default(),
            index: ServerIndex::default(),
            agenda: Agenda::new(nanos(idle)),
            open_bytes: 0,
            engines_by_id: HashMap::default(),
            forgotten: VecDeque::new(),
            changed: IndexSet::new(),
            output: ReceiverOutput::default(),
            is_closed: false,
        };
        for record in stored.into_iter().flatten() {
            let Some(sender) = Sender::from_record(record, &receiver.translator, now) else { continue };
            let key = sender.resource.key;
            if sender.kind == SenderKind::Engine && sender.server.has_counts() {
                receiver.index.insert(&sender.resource);
            }
            receiver.open_bytes += sender.assembler.open_bytes();
            receiver.agenda.set_closing(&sender);
            receiver.agenda.note_heard(key, now.monotonic);
            receiver.senders.insert(key, sender.into());
        }
        if !receiver.senders.is_empty() {
            // The senders were refused while the bridge was down.
            receiver.note_refusal(now.monotonic);
        }
        receiver
    }

    /// Every ledger carries on.
    pub fn reconfigure(&mut self, translation: ReceiverTranslation) {
        self.translator = Translator::new(translation);
        for sender in self.senders.values_mut() {
            sender.reconfigure(&self.translator);
        }
    }

    /// Takes an export request in protobuf. If a part of it was taken before it was refused, that part is known when the
    /// request comes again.
    pub fn accept(&mut self, request: Bytes, now: ReceiverTime) -> Result<(), Refusal> {
        if self.is_closed {
            return Err(Refusal::Busy("the bridge is shutting down"));
        }
        if self.open_bytes > MAX_OPEN_BYTES {
            self.note_refusal(now.monotonic);
            return Err(Refusal::Busy("too many scrapes are waiting for their remaining pieces"));
        }
        let mut outcome = Ok(());
        let mut heard = IndexSet::new();
        for piece in request::decode(request, &self.translator.settings.catalog)? {
            let key = piece.resource.key;
            // This refusal must not keep idle senders from being forgotten. Those that are known are heard all the same.
            if self.senders.len() >= MAX_SENDERS && !self.senders.contains_key(&key) {
                outcome = Err(Refusal::Busy("there are too many senders"));
                continue;
            }
            let sender = self.senders.entry(key).or_insert_with(|| {
                let earlier = self.forgotten.iter().find(|(forgotten, _)| *forgotten == key);
                let server = ServerState::after(earlier.map(|(_, stamp)| *stamp));
                Sender::new(piece.resource.proto.clone(), server, &self.translator).into()
            });
            self.open_bytes -= sender.assembler.open_bytes();
            sender.take(&piece, &self.translator, now);
            self.open_bytes += sender.assembler.open_bytes();
            heard.insert(key);
        }
        for key in heard {
            self.agenda.note_heard(key, now.monotonic);
            self.close_scrapes(key, now, |sender| sender.due().is_some_and(|due| due <= now.monotonic));
        }
        outcome
    }

    /// To be called for each request that is told to try again by anything but [`Self::accept`]. Until its sender can be
    /// expected back, nobody counts as silent.
    pub fn note_refusal(&mut self, monotonic: Nanos) {
        self.agenda.note_deafness(monotonic, monotonic.saturating_add(LONGEST_BACKOFF));
    }

    /// The bridge did not run between these two monotonic times, so nobody counts as silent in them.
    pub fn note_suspension(&mut self, from: Nanos, until: Nanos) {
        self.agenda.note_deafness(from, until);
    }

    /// When [`Self::attend`] next has work, by the monotonic clock.
    pub fn next_due(&self) -> Option<Nanos> {
        self.agenda.next_due().filter(|_| !self.is_closed)
    }

    /// Closes the scrapes that have waited long enough, and forgets idle senders.
    pub fn attend(&mut self, now: ReceiverTime) {
        if self.is_closed {
            return;
        }
        while let Some(key) = self.agenda.pop_closing(now.monotonic) {
            self.close_scrapes(key, now, |sender| sender.due().is_some_and(|due| due <= now.monotonic));
        }
        let senders = self.senders.len();
        while let Some(key) = self.agenda.pop_expired(now.monotonic) {
            if self.senders.get(&key).is_some_and(|sender| sender.assembler.oldest().is_some()) {
                self.agenda.note_heard(key, now.monotonic);
            } else {
                self.forget(key, now);
            }
        }
        if self.senders.len() < senders {
            self.translator.sweep();
        }
    }

    /// Takes no more. With a store, scrapes that lack pieces stay open, for their senders to bring those to the next run.
    pub fn close(&mut self, now: ReceiverTime) {
        self.is_closed = true;
        let has_store = self.has_store;
        let mut waiting = Vec::new();
        while let Some(key) = self.agenda.pop_closing(Nanos::MAX) {
            waiting.push(key);
        }
        let is_due = |sender: &Sender| sender.pieces_due().is_some_and(|due| !has_store || due <= now.monotonic);
        for key in waiting {
            self.close_scrapes(key, now, is_due);
        }
    }

    /// What has come of the calls since the last time. Each sender's record is built once, however many pieces it had.
    pub fn take_output(&mut self) -> ReceiverOutput {
        let mut changed = Vec::from_iter(std::mem::take(&mut self.changed));
        // A server that has moved leaves its old record first, so that no commit can hold it twice.
        changed.sort_by_key(|key| self.senders.get(key).is_some_and(|sender| sender.server.has_counts()));
        for key in changed {
            let Some(sender) = self.senders.get_mut(&key) else { continue };
            if self.has_store || !sender.outgoing.is_empty() {
                let record = self.has_store.then(|| sender.to_record());
                self.output.updates.push(update_of(sender, record, false));
            }
        }
        std::mem::take(&mut self.output)
    }

    fn close_scrapes(&mut self, key: u64, now: ReceiverTime, is_due: impl Fn(&Sender) -> bool) {
        // It is taken out, so that its scrapes can go to another sender's server.
        let Some(mut sender) = self.senders.remove(&key) else { return };
        self.open_bytes -= sender.assembler.open_bytes();
        while is_due(&sender)
            && let Some(closed) = sender.assembler.close_oldest(&sender.server.history)
        {
            self.route(&mut sender, closed, now);
        }
        self.open_bytes += sender.assembler.open_bytes();
        self.agenda.set_closing(&sender);
        self.changed.insert(key);
        self.senders.insert(key, sender);
    }

    fn route(&mut self, sender: &mut Sender, mut closed: ClosedScrape, now: ReceiverTime) {
        let originals = std::mem::take(&mut closed.scrape.originals);
        let stamp = closed.scrape.stamp;
        let needs_a_server = sender.has_engine_names && !sender.server.has_counts();
        let found = if needs_a_server { self.index.find(sender, &closed, &self.senders) } else { Match::NewServer };
        let first_scrape = sender.first_scrape.take();
        if sender.kind == SenderKind::Undecided && !matches!(found, Match::NewServer) {
            sender.first_scrape = Some(closed.readings_only().into());
        }
        match found {
            Match::NewServer => {
                if let Some(first) = first_scrape.filter(|first| first.goes_on_with(&closed)) {
                    self.enter_or_hold(sender, *first, now);
                }
                self.enter_or_hold(sender, closed, now);
            }
            Match::Found(key) => {
                let Some(mut owner) = self.senders.remove(&key) else { return };
                sender.kind = SenderKind::Engine;
                // By the second scrape it is known that the two do not send side by side.
                let is_second = sender.last_match.is_some_and(|last| last.owner == Some(key));
                sender.last_match = Some(LastMatch { owner: Some(key), stamp });
                let earlier_exports = owner.outgoing.len();
                self.enter(&mut owner, closed, now);
                if is_second && self.should_take_over(sender, &owner) {
                    self.hand_over(&mut owner, sender, earlier_exports);
                }
                self.agenda.note_heard(key, now.monotonic);
                self.changed.insert(key);
                self.senders.insert(key, owner);
            }
            Match::Unclear => {
                sender.kind = SenderKind::Engine;
                sender.last_match = Some(LastMatch { owner: None, stamp });
                self.report(sender, SenderHealth::LeftOut(1, Doubt::UnclearServer));
            }
        }
        if sender.kind != SenderKind::Engine {
            sender.outgoing.extend(originals);
        }
    }

    /// Gives the scrape to the sender's own server, unless cumulative streams would begin with it and it is in doubt.
    fn enter_or_hold(&mut self, sender: &mut Sender, mut closed: ClosedScrape, now: ReceiverTime) {
        let is_cumulative = self.translator.temporality() == Temporality::Cumulative;
        if !is_cumulative || sender.server.has_counts() || sender.kind == SenderKind::NoEngine {
            return self.enter(sender, closed, now);
        }
        if !sender.has_engine_names || !has_counts(&closed.scrape.series) {
            // After a failed scrape or a mere piece the ledger holds the next ones, and their totals get later timestamps than
            // they had. An earlier run may have exported higher totals in between.
            let is_whole_page = sender.has_engine_names && closed.scrape.adds_up() && !closed.scrape.has_failed();
            if is_whole_page || !is_retry_from_before(&closed, self.run_start) {
                self.enter(sender, closed, now);
            } else if sender.has_engine_names {
                sender.kind = SenderKind::Engine;
            }
            return;
        }
        if let Some(held) = sender.held_scrape.take() {
            match use_of_held(&held, &closed, sender.assembler.has_added_up(), self.run_start) {
                HeldScrapeUse::Enter => self.enter(sender, *held, now),
                HeldScrapeUse::Merge => {
                    closed.scrape.merge(held.scrape);
                    closed.is_whole = closed.scrape.adds_up();
                }
                HeldScrapeUse::Keep => {
                    sender.held_scrape = Some(held);
                    return self.report(sender, SenderHealth::LeftOut(1, Doubt::OutOfOrder));
                }
                HeldScrapeUse::LeaveOut => self.report(sender, SenderHealth::LeftOut(1, Doubt::OutOfOrder)),
            }
        }
        if sender.server.has_counts() || is_safe_beginning(&closed, self.run_start) {
            self.enter(sender, closed, now);
        } else {
            sender.kind = SenderKind::Engine;
            sender.held_scrape = Some(closed.into());
        }
    }

    fn enter(&mut self, sender: &mut Sender, closed: ClosedScrape, now: ReceiverTime) {
        let has_samples = closed.scrape.samples > 0;
        let was_indexed = sender.kind == SenderKind::Engine && sender.server.has_counts();
        let mut around = self.surroundings(&sender.identity, now);
        let Entered { exports, outcome, is_representative, is_left_out } = sender.server.enter(closed, &mut around);
        match &outcome {
            Some(Ok((_, Some(_)))) if has_samples => sender.kind = SenderKind::Engine,
            Some(_) if has_samples && sender.kind == SenderKind::Undecided => sender.kind = SenderKind::NoEngine,
            None if is_left_out && sender.has_engine_names && !sender.server.has_counts() => {
                // A repeat of what was counted before the sender was forgotten.
                sender.kind = SenderKind::Engine;
            }
            _ => {}
        }
        if sender.kind != SenderKind::Engine {
            return;
        }
        if !was_indexed && sender.server.has_counts() {
            self.index.insert(&sender.resource);
        }
        sender.outgoing.extend(exports);
        match outcome {
            Some(Ok((recorded, engine))) if is_representative => {
                self.report(sender, SenderHealth::Scraped(recorded, engine))
            }
            // A scrape that lacks a piece says nothing about what the engine lacks.
            Some(Ok((recorded, _))) => {
                for notice in recorded.notices {
                    if let Notice::ReadingsLeftOut(doubt) = notice
                        && recorded.left_out > 0
                    {
                        self.report(sender, SenderHealth::LeftOut(recorded.left_out, doubt));
                    }
                }
            }
            Some(Err(error)) => self.report(sender, SenderHealth::Failed(error)),
            None => {}
        }
        if is_left_out {
            self.report(sender, SenderHealth::LeftOut(1, Doubt::OutOfOrder));
        }
    }

    fn surroundings<'a>(&'a mut self, identity: &'a TargetIdentity, now: ReceiverTime) -> Surroundings<'a> {
        Surroundings { identity, translator: &mut self.translator, run_start: self.run_start, now }
    }

    /// A server is exported under the fullest and newest attributes that it has had.
    fn should_take_over(&self, sender: &Sender, owner: &Sender) -> bool {
        // A cumulative stream that resumed would rise by all that was exported under the other attributes meanwhile.
        let would_resume = sender.has_handed_over && self.translator.temporality() == Temporality::Cumulative;
        sender.resource.overlap_with(&owner.resource) != Overlap::Lacks && !would_resume
    }

    /// The exports of `from` after the first `earlier_exports` are those of its last scrape.
    fn hand_over(&mut self, from: &mut Sender, to: &mut Sender, earlier_exports: usize) {
        if self.translator.temporality() == Temporality::Cumulative {
            // To a backend that takes the new attributes for new streams, their first points are only baselines.
            let last_exports = &from.outgoing[earlier_exports..];
            to.outgoing.extend(last_exports.last().and_then(|export| totals_under(export, &to.identity)));
        }
        self.stop_showing(from);
        self.index.remove(&from.resource);
        self.index.insert(&to.resource);
        to.server = std::mem::take(&mut from.server);
        to.server.start_over();
        to.last_match = None;
        from.has_handed_over = true;
    }

    fn report(&mut self, sender: &mut Sender, mut health: SenderHealth) {
        let id = &sender.identity.id;
        let name = sender.shown_as.get_or_insert_with(|| {
            let engines = self.engines_by_id.entry(id.clone()).or_default();
            *engines += 1;
            if *engines == 1 { id.clone() } else { format!("{id}#{:016x}", sender.resource.key) }
        });
        if let SenderHealth::Scraped(recorded, _) = &mut health
            && is_loopback(id)
            && self.engines_by_id.get(id).is_some_and(|engines| *engines > 1)
        {
            recorded.notices.push(Notice::SharedInstanceId);
        }
        self.output.health.push((name.clone(), health));
    }

    fn stop_showing(&mut self, sender: &mut Sender) {
        let Some(name) = sender.shown_as.take() else { return };
        self.output.health.push((name, SenderHealth::Forgotten));
        if let Some(engines) = self.engines_by_id.get_mut(&sender.identity.id) {
            *engines -= 1;
            if *engines == 0 {
                self.engines_by_id.remove(&sender.identity.id);
            }
        }
    }

    fn forget(&mut self, key: u64, now: ReceiverTime) {
        let Some(mut sender) = self.senders.remove(&key) else { return };
        if sender.kind == SenderKind::Engine {
            let idle = self.agenda.idle();
            let mut around = self.surroundings(&sender.identity, now);
            let (exports, doubt) = sender.server.finish(idle, &mut around);
            sender.outgoing.extend(exports);
            if let Some(doubt) = doubt {
                self.report(&mut sender, SenderHealth::LeftOut(1, doubt));
            }
            if let Some(stamp) = sender.server.last_stamp() {
                self.forgotten.truncate(REMEMBERED_FORGOTTEN_SENDERS - 1);
                self.forgotten.push_front((key, stamp));
            }
        }
        self.stop_showing(&mut sender);
        self.index.remove(&sender.resource);
        let ends_instance = !self.engines_by_id.contains_key(&sender.identity.id);
        self.output.updates.push(update_of(&mut sender, None, ends_instance));
    }
}

fn update_of(sender: &mut Sender, record: Option<SenderRecord>, ends_instance: bool) -> SenderUpdate {
    SenderUpdate {
        instance: sender.identity.id.clone(),
        exports: std::mem::take(&mut sender.outgoing),
        key: format!("{:016x}", sender.resource.key),
        record,
        ends_instance,
    }
}

/// The cumulative points of `export` once more, with the resource attributes of `identity`.
fn totals_under(export: &Export, identity: &TargetIdentity) -> Option<Export> {
    let mut points = decode_points(&export.bytes).ok()?;
    points.retain(|flat| flat.nature() == Nature::Cumulative);
    let mut container = (*points.first()?.resource).clone();
    let resource = container.resource.as_mut()?;
    let old = resource.attributes.iter().filter_map(|attribute| Some((attribute.key.clone(), Value::of(attribute)?)));
    let mut attributes: Attributes = old.collect();
    attributes.extend(identity.resource.iter().cloned());
    attributes.insert(names::SERVICE_INSTANCE.into(), identity.id.as_str().into());
    resource.attributes = attributes.iter().map(|(key, value)| value.under(key)).collect();
    let container = Arc::new(container);
    for flat in &mut points {
        flat.resource = container.clone();
    }
    Export::of(points)
}
