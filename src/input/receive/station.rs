//! One sender's way through the pipeline, or around it if it is no engine.

use std::sync::Arc;

use bytes::Bytes;
use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;

use super::sender::{Closed, Sender, fits_a_page};
use crate::config::{TargetDefaults, Translation};
use crate::output::{Delivery, Sink};
use crate::pipeline::ledger::{Ledger, ScrapeContext};
use crate::pipeline::mapping::Role;
use crate::pipeline::page::{Format, Wanted, canonical};
use crate::pipeline::plan::{Passthrough, stable_id};
use crate::pipeline::{Export, Pipeline, Recorded, TargetIdentity, TargetState};
use crate::state::Table;
use crate::support::otlp::{Envelope, FlatPoint, Request, Value, flatten, names, proto, string_attribute};
use crate::support::time::{self, Nanos, nanos};

/// The resource attribute that gives a sender's release. Its `service.version` may be a chart's or an image's.
const RELEASE: &str = "inference.release";

/// Is told how each engine behind the receiver fares.
pub trait HealthObserver: Send + Sync {
    /// With the engine's name, or with why the scrape failed.
    fn scraped(&self, instance: &str, outcome: Result<(Recorded, Option<String>), String>);
    fn left(&self, instance: &str);
}

/// What all stations share.
pub(super) struct ReceiverContext {
    pipeline: Pipeline,
    /// The families that mappings name.
    named: Wanted,
    passes_through: bool,
    defaults: TargetDefaults,
    delivery: Arc<Delivery>,
    witness: Arc<dyn HealthObserver>,
}

impl ReceiverContext {
    pub fn new(translation: &Translation, delivery: Arc<Delivery>, witness: Arc<dyn HealthObserver>) -> Self {
        let Translation { catalog, options, style, defaults, .. } = translation;
        let pipeline = Pipeline::new(catalog.clone(), options.clone(), *style);
        let (named, passes_through) = (Pipeline::families_named(catalog), options.passthrough != Passthrough::None);
        Self { pipeline, named, passes_through, defaults: defaults.clone(), delivery, witness }
    }

    pub fn reconfigure(&mut self, translation: &Translation) {
        *self = Self::new(translation, self.delivery.clone(), self.witness.clone());
    }

    pub fn sweep(&mut self) {
        self.pipeline.sweep();
    }
}

#[derive(Default)]
pub struct SenderState {
    pub(super) sender: Sender,
    /// When its latest piece came.
    pub(super) heard: Nanos,
    resource: Resource,
    identity: TargetIdentity,
    state: TargetState,
    /// Handed on together with the state that they leave behind.
    outgoing: Vec<Export>,
}

impl SenderState {
    pub(super) fn new(resource: &Resource, workshop: &ReceiverContext) -> Self {
        let mut station = Self { resource: resource.clone(), ..Self::default() };
        station.start_over(workshop);
        station
    }

    /// From the store: the encoded resource, the sender and the ledger, in postcard.
    pub fn restore(bytes: &[u8]) -> anyhow::Result<Self> {
        let ((resource, sender), ledger): ((&[u8], Sender), _) = postcard::take_from_bytes(bytes)?;
        let mut station = Self { resource: Resource::decode(resource)?, sender, ..Self::default() };
        station.state.ledger = Ledger::restore(ledger)?;
        Ok(station)
    }

    fn store(&self) -> Option<Vec<u8>> {
        postcard::to_extend(
            &(self.resource.encode_to_vec(), &self.sender, self.state.ledger.to_record()),
            Vec::with_capacity(16 << 10),
        )
        .ok()
    }

    pub(super) fn key(&self) -> u64 {
        Self::key_of(&self.resource)
    }

    /// A resource is all its attributes: sidecar Collectors give every pod the instance id `localhost:8000`.
    pub(super) fn key_of(resource: &Resource) -> u64 {
        let mut attributes: Vec<_> = resource.attributes.iter().map(Message::encode_to_vec).collect();
        attributes.sort_unstable();
        stable_id(attributes)
    }

    /// After a restart, senders need time to bring the pieces that were refused meanwhile.
    pub(super) fn resume(&mut self, now: Nanos, workshop: &ReceiverContext) {
        self.heard = now;
        self.sender.postpone(now);
        self.start_over(workshop);
    }

    pub(super) fn start_over(&mut self, workshop: &ReceiverContext) {
        let given = |key| string_attribute(&self.resource.attributes, key);
        let mut profile = workshop.defaults.profile.clone();
        profile.role = given(names::ROLE).and_then(Role::named).or(profile.role);
        profile.model = given(names::MODEL).map(str::to_owned).or(profile.model);
        profile.operation = given(names::OPERATION).map(str::to_owned).or(profile.operation);
        profile.release = given(RELEASE).and_then(|release| release.parse().ok()).or(profile.release);

        let incoming = self.resource.attributes.iter().filter_map(|each| Some((each.key.clone(), Value::of(each)?)));
        let id = given(names::SERVICE_INSTANCE).map_or_else(|| format!("{:016x}", self.key()), str::to_owned);
        self.identity =
            TargetIdentity { id, profile, resource: workshop.defaults.attributes().chain(incoming).collect() };
        self.state.start_over();
    }

    /// `decoded` is `piece`.
    pub(super) fn take(
        &mut self,
        piece: Bytes,
        decoded: proto::ResourceMetrics,
        now: Nanos,
        workshop: &mut ReceiverContext,
    ) {
        self.heard = now;
        let points = flatten(Request { resource_metrics: vec![decoded] });
        let Some(oldest) = points.iter().map(|flat| flat.point.time()).min().filter(|_| self.sender.is_new(&piece))
        else {
            return;
        };
        let original = || Export {
            bytes: Envelope { resources: vec![piece.clone()] }.encode_to_vec(),
            points: points.len(),
            oldest,
            is_forwarded: true,
        };
        let catalog = workshop.pipeline.catalog();
        let might_be_engine = || points.iter().any(|flat| catalog.might_be_an_engines(&canonical(&flat.metric.name)));
        // A scraped page has no dots in its names, so such a resource is an application's own.
        let is_scraped = || points.iter().any(|flat| !flat.metric.name.contains('.'));

        match self.sender.is_engine {
            Some(true) if workshop.passes_through => {
                let others: Vec<FlatPoint> = points.iter().filter(|flat| !fits_a_page(flat)).cloned().collect();
                self.outgoing.extend(Export::of(others).map(Export::forwarded));
            }
            Some(true) => {}
            is_engine if might_be_engine() || (is_engine.is_none() && is_scraped()) => {
                self.sender.hold(original(), now)
            }
            _ => self.outgoing.push(original()),
        }
        if is_scraped() {
            self.sender.add(
                &points,
                &workshop.named,
                if workshop.passes_through { &Wanted::All } else { &workshop.named },
                now,
            );
        }
        self.work(now, workshop);
    }

    /// Closes the scrapes that are due, and hands on all that is ready.
    pub(super) fn work(&mut self, now: Nanos, workshop: &mut ReceiverContext) {
        while let Some(closed) = self.sender.due().filter(|due| *due <= now).and_then(|_| self.sender.close_oldest()) {
            self.enter(closed, workshop);
        }
        let state = workshop.delivery.has_store().then(|| self.store()).flatten();
        self.hand_on(state, workshop);
    }

    pub(super) fn leave(mut self, now: Nanos, workshop: &mut ReceiverContext) {
        if self.sender.is_engine == Some(true) {
            let context = ScrapeContext { not_before: workshop.delivery.not_before(), ..ScrapeContext::at(now) };
            self.outgoing.extend(workshop.pipeline.finish(&mut self.state, context));
            workshop.witness.left(&self.identity.id);
        }
        self.hand_on(None, workshop);
        workshop.delivery.forget(&self.identity.id);
    }

    fn hand_on(&mut self, state: Option<Vec<u8>>, workshop: &ReceiverContext) {
        let record = workshop.delivery.has_store().then(|| ((Table::Senders, format!("{:016x}", self.key())), state));
        workshop.delivery.queue(&self.identity.id, std::mem::take(&mut self.outgoing), record);
    }

    fn enter(&mut self, closed: Closed, workshop: &mut ReceiverContext) {
        let Closed { time, page, is_whole, has_samples, may_have_missed, originals } = closed;
        let ReceiverContext { pipeline, delivery, witness, .. } = workshop;
        let mut outcome = None;
        if let Some(time) = time {
            // A late piece comes after its scrape's points, far enough for the destination to tell the two apart.
            let time = time.max(
                self.state.ledger.last_attempt() + nanos(delivery.resolution()).min(time::now().saturating_sub(time)),
            );
            let context =
                ScrapeContext { not_before: delivery.not_before(), may_have_missed, ..ScrapeContext::at(time) };
            let read = page.map(|page| pipeline.read(&mut self.state, &self.identity, page.as_bytes(), Format::Text));
            let (export, is_engine, result) = match read {
                Some(Ok(scrape)) => {
                    let mut recorded = pipeline.record(&mut self.state, &self.identity, &scrape.page, context);
                    let is_engine = scrape.plan.engine.is_some();
                    (recorded.export.take(), is_engine, Ok((recorded, scrape.plan.engine.clone())))
                }
                Some(Err(unreadable)) => (pipeline.fail(&mut self.state, context), false, Err(unreadable.to_string())),
                None => (
                    pipeline.fail(&mut self.state, context),
                    false,
                    Err("the sender's scrape failed; see its log".into()),
                ),
            };
            // `None` is the least and `Some(true)` the greatest: what was once an engine stays one.
            self.sender.is_engine = self.sender.is_engine.max(has_samples.then_some(is_engine));
            outcome = Some((export, result));
        }
        match (self.sender.is_engine, outcome) {
            (Some(true), Some((export, result))) => {
                self.outgoing.extend(export);
                // A scrape that lacks a piece says nothing about what the engine lacks.
                if is_whole || result.is_err() {
                    witness.scraped(&self.identity.id, result);
                }
            }
            (Some(true), None) => {}
            _ => self.outgoing.extend(originals.into_iter().map(Export::forwarded)),
        }
    }
}
