//! One run of the bridge: the real pipeline, receiver and outbox, joined as `run` joins them, and the disk under them.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use genai_bridge::input::receive::{Receiver, ReceiverTime, ReceiverTranslation, SenderHealth};
use genai_bridge::output::{BridgeIdentity, Caps, Now, Outbox, OutboxSettings};
use genai_bridge::pipeline::ledger::{ExportOptions, Ledger, ScrapeContext};
use genai_bridge::pipeline::mapping::Catalog;
use genai_bridge::pipeline::page::Format;
use genai_bridge::pipeline::plan::{Options, Passthrough, stable_id};
use genai_bridge::pipeline::{Export, Notice, Pipeline, Recorded, TargetIdentity, TargetState};
use genai_bridge::state::{Changes, Contents, Coverage, MemoryStore, RunDescription, Table, encode};
use genai_bridge::support::otlp::Temporality;
use genai_bridge::support::time::{MILLISECOND, Nanos};

use crate::page::Page;
use crate::scenario::{Fault, Identity, Scenario};
use crate::trace;

static CATALOG: LazyLock<Arc<Catalog>> = LazyLock::new(|| Catalog::load(&[]).unwrap().into());
pub const IDLE: Duration = Duration::from_secs(300);
const DESTINATION: &str = "http://backend";

/// The state folder. Commits are gathered, and written to the real tables when a run opens them.
#[derive(Default)]
pub struct Disk {
    store: Option<MemoryStore>,
    committed: Option<Changes>,
}

impl Disk {
    /// Whether the last run left the time of a scrape.
    pub fn has_commit(&self) -> bool {
        self.committed.as_ref().is_some_and(|committed| !committed.records.is_empty())
    }

    fn commit(&mut self, changes: Changes) {
        let committed = self.committed.get_or_insert_default();
        committed.records.extend(changes.records);
        committed.batches.extend(changes.batches);
        committed.not_before = changes.not_before;
        committed.time = changes.time;
    }

    fn open(&mut self, temporality: Temporality) -> Contents {
        let description = RunDescription { destination: DESTINATION.into(), pod_sources: Some(1), has_receiver: true };
        if let Some(committed) = self.committed.take() {
            let store = self.store.get_or_insert_with(|| {
                let mut store = MemoryStore::new().unwrap();
                store.open(&description).unwrap();
                store
            });
            store.commit(committed).unwrap();
        }
        match (&mut self.store, temporality) {
            (Some(store), Temporality::Delta) => store.open(&description).unwrap(),
            (Some(store), Temporality::Cumulative) => {
                store.mark_counted(&Coverage { destination: DESTINATION.into(), servers: None });
                Contents::default()
            }
            (None, _) => Contents::default(),
        }
    }
}

/// What a user can change, by a reload or between runs.
#[derive(Clone)]
pub struct Settings {
    pub temporality: Temporality,
    pub server: String,
    pub instance: String,
    pub has_chosen_id: bool,
    pub keeps_rank_label: bool,
    pub has_few_series: bool,
}

pub struct Bridge {
    pub outbox: Outbox,
    settings: Settings,
    pipeline: Pipeline,
    identity: TargetIdentity,
    state: TargetState,
    receiver: Option<Receiver>,
    /// No earlier run has counted a pod that started after this.
    uncounted_after: Option<Nanos>,
    /// Its counts are stopped, because it takes the address for a balancer.
    pub is_stopped: bool,
    /// For how many more scrapes the server will not tell its model.
    awaits_model: u32,
    /// Whether it has said that it left something out.
    pub has_reported: bool,
}

impl Bridge {
    pub fn start(scenario: &Scenario, settings: &Settings, disk: &mut Disk, now: Now) -> Self {
        let has_store = settings.temporality == Temporality::Delta;
        let mut stored = disk.open(settings.temporality);
        let record = stored.ledgers.remove(&settings.server);
        let uncounted_after = match &record {
            None => stored.last_run,
            Some(record) => (record.tracker.is_owned && record.tracker.current.is_none()).then_some(0),
        };
        let mut state = TargetState::default();
        state.ledger = record.map(Ledger::from_record).unwrap_or_default();

        let queue_bytes = if scenario.has(Fault::SmallQueue) { 3_000 } else { Caps::default().queue_bytes };
        let caps = Caps { queue_bytes, max_age: Duration::from_nanos(scenario.max_age), ..Caps::default() };
        let bridge = BridgeIdentity { instance: "bridge".into(), ..BridgeIdentity::default() };
        let outbox_settings = OutboxSettings { caps, bridge, targets_are_shared: false };
        let outbox = Outbox::new(outbox_settings, has_store.then_some(stored.outbox), now);
        let translation = translation(scenario, settings);
        let receiver = scenario.through_collector.then(|| {
            Receiver::new(translation.clone(), IDLE, has_store.then_some(stored.senders), receiver_time(&outbox, now))
        });
        Self {
            outbox,
            settings: settings.clone(),
            pipeline: Pipeline::new(translation.catalog, translation.options, translation.style),
            identity: identity(settings),
            state,
            receiver,
            uncounted_after,
            is_stopped: false,
            awaits_model: 0,
            has_reported: false,
        }
    }

    pub fn reload(&mut self, scenario: &Scenario, settings: &Settings, context: ScrapeContext, now: Now) {
        if settings.server != self.settings.server {
            let context = ScrapeContext { not_before: self.outbox.not_before(), ..context };
            let export = self.pipeline.finish(&mut self.state, context);
            self.has_reported |= self.state.doubts.unreported().is_some();
            let record = ((Table::Ledgers, self.settings.server.clone()), None);
            self.outbox.push(&self.identity.id, export, Some(record), now);
            self.outbox.forget(&self.identity.id, now);
            self.state = TargetState::default();
        }
        let translation = translation(scenario, settings);
        self.pipeline = Pipeline::new(translation.catalog, translation.options, translation.style);
        self.identity = identity(settings);
        self.settings = settings.clone();
        self.state.start_over();
    }

    pub fn lose_model(&mut self, scrapes: u32) {
        self.state.learn(None, None);
        self.awaits_model = scrapes;
    }

    /// `None` is a failed scrape.
    pub fn scrape(&mut self, page: Option<&Page>, mut context: ScrapeContext, now: Now) {
        context.not_before = self.outbox.not_before();
        context.uncounted_after = self.uncounted_after;
        context.server_epoch = self.settings.has_chosen_id.then(|| stable_id([&self.settings.server]));
        let export = match page {
            None => self.pipeline.fail(&mut self.state, context),
            Some(page) => {
                context.header_mark = (page.identity == Identity::Header).then_some(page.process as u64);
                context.postpone_counts = self.awaits_model > 0;
                if self.awaits_model == 0 {
                    self.state.learn(None, Some("model".into()));
                }
                self.awaits_model = self.awaits_model.saturating_sub(1);
                let scrape = self.pipeline.read(&mut self.state, &self.identity, page.text().as_bytes(), Format::Text);
                let mut recorded =
                    self.pipeline.record(&mut self.state, &self.identity, &scrape.unwrap().page, context);
                self.note(&recorded);
                recorded.export.take()
            }
        };
        self.push_with_ledger(export, now);
    }

    fn push_with_ledger(&mut self, export: Option<Export>, now: Now) {
        let has_store = self.settings.temporality == Temporality::Delta;
        let key = (Table::Ledgers, self.settings.server.clone());
        let record = has_store.then(|| (key, Some(encode(&self.state.ledger.to_record()))));
        self.outbox.push(&self.identity.id, export, record, now);
    }

    fn note(&mut self, recorded: &Recorded) {
        let is_shown = |notice: &Notice| matches!(notice, Notice::ReadingsLeftOut(_) | Notice::LoadBalancer);
        self.is_stopped = recorded.notices.contains(&Notice::LoadBalancer);
        if recorded.left_out > 0 {
            trace!("  left out {}: {:?}", recorded.left_out, recorded.notices.iter().rfind(|notice| is_shown(notice)));
            self.has_reported |= recorded.notices.iter().any(is_shown);
        }
    }

    /// Gives the receiver a request, or only the time.
    pub fn receive(&mut self, request: Option<Bytes>, now: Now) {
        let time = receiver_time(&self.outbox, now);
        let Some(receiver) = &mut self.receiver else { return };
        if let Some(request) = request {
            receiver.accept(request, time).unwrap();
        }
        receiver.attend(time);
        self.take_receiver_output(now);
    }

    pub fn refuse_request(&mut self, now: Now) {
        if let Some(receiver) = &mut self.receiver {
            receiver.note_refusal(now.monotonic);
        }
    }

    pub fn receiver_due(&self) -> Option<Nanos> {
        self.receiver.as_ref()?.next_due()
    }

    /// As on SIGTERM.
    pub fn close(&mut self, now: Now) {
        let time = receiver_time(&self.outbox, now);
        if let Some(receiver) = &mut self.receiver {
            receiver.close(time);
            self.take_receiver_output(now);
        }
        self.outbox.close();
    }

    fn take_receiver_output(&mut self, now: Now) {
        let Some(output) = self.receiver.as_mut().map(Receiver::take_output) else { return };
        for (_, health) in output.health {
            match health {
                SenderHealth::Scraped(recorded, _) => self.note(&recorded),
                SenderHealth::LeftOut(count, doubt) => {
                    trace!("  left out {count}: {doubt:?}");
                    self.has_reported = true;
                }
                SenderHealth::Failed(_) | SenderHealth::Forgotten => {}
            }
        }
        for update in output.updates {
            let record = ((Table::Senders, update.key), update.record.as_ref().map(encode));
            self.outbox.push(&update.instance, update.exports, Some(record), now);
            if update.ends_instance {
                self.outbox.forget(&update.instance, now);
            }
        }
    }

    pub fn commit(&mut self, disk: &mut Disk, now: Now) {
        if self.settings.temporality == Temporality::Delta {
            disk.commit(self.outbox.take_changes(now));
        }
    }
}

fn translation(scenario: &Scenario, settings: &Settings) -> ReceiverTranslation {
    let passthrough = if scenario.has(Fault::PassedThroughWobble) { Passthrough::Unmapped } else { Passthrough::None };
    let max_series = if settings.has_few_series { 3 } else { Options::default().max_series };
    ReceiverTranslation {
        catalog: CATALOG.clone(),
        options: Options { passthrough, max_series, ..Options::default() },
        style: ExportOptions { temporality: settings.temporality, stale_markers: true },
        profile: Default::default(),
        resource: Vec::new(),
    }
}

fn identity(settings: &Settings) -> TargetIdentity {
    let mut identity = TargetIdentity { id: settings.instance.clone(), ..TargetIdentity::default() };
    if settings.keeps_rank_label {
        identity.profile.keep_labels.push("engine".into());
    }
    identity
}

fn receiver_time(outbox: &Outbox, now: Now) -> ReceiverTime {
    ReceiverTime { monotonic: now.monotonic, wall: now.wall, not_before: outbox.not_before(), resolution: MILLISECOND }
}
