//! An outbox, its store, two clocks and a backend.

use std::time::Duration;

use genai_bridge::output::{BridgeIdentity, Caps, NextStep, Now, Outbox, OutboxSettings, Reply};
use genai_bridge::pipeline::Export;
use genai_bridge::state::{MemoryStore, RunDescription};
use genai_bridge::support::otlp::{
    Attributes, Description, Encoder, Form, MetricBytes, Numbers, Point, Request, Scope, StreamBytes, Temporality,
    flatten, resource_bytes,
};
use genai_bridge::support::time::{Nanos, SECOND};
use http::{HeaderMap, StatusCode};
use prost::Message;

use crate::support::Books;

pub const TOKENS: &str = "tokens";
pub const INTERVAL: Nanos = 15 * SECOND;
pub const HOUR: Nanos = 3600 * SECOND;
pub const BOTH: [Temporality; 2] = [Temporality::Delta, Temporality::Cumulative];
/// The true wall time when the monotonic clock shows zero.
const ORIGIN: Nanos = 1_800_000_000 * SECOND;

/// One point of a counter.
#[derive(Clone)]
pub struct Sample {
    pub metric: &'static str,
    pub labels: Vec<(&'static str, String)>,
    pub start: Nanos,
    pub time: Nanos,
    pub value: f64,
}

impl Sample {
    pub fn new(start: Nanos, time: Nanos, value: f64) -> Self {
        Self { metric: TOKENS, labels: Vec::new(), start, time, value }
    }
}

pub fn export(instance: &str, temporality: Temporality, samples: &[Sample]) -> Export {
    let mut encoder = Encoder::new(temporality);
    for sample in samples {
        let attributes: Attributes =
            sample.labels.iter().map(|(key, value)| (key.to_string(), value.as_str().into())).collect();
        let numbers = Numbers::Value(sample.value);
        let point = Point { start: sample.start, time: sample.time, numbers, exemplars: &[] };
        encoder.point(&StreamBytes::new(Form::Counter, &attributes, &[]), point);
        let description = Description {
            name: sample.metric.into(),
            text: String::new(),
            unit: String::new(),
            form: Form::Counter,
            prometheus_type: None,
        };
        encoder.end_metric(&MetricBytes::new(description, Scope::default().bytes()));
    }
    let resource = [("service.name", "engine"), ("service.instance.id", instance), ("k8s.namespace.name", "shop")];
    let resource: Attributes = resource.into_iter().map(|(key, value)| (key.to_owned(), value.into())).collect();
    let (bytes, points) = encoder.finish(&resource_bytes(&resource)).unwrap();
    Export { bytes, points, oldest: samples.iter().map(|sample| sample.time).min().unwrap(), is_forwarded: false }
}

/// What the backend does with a request.
#[derive(Clone, Copy)]
pub struct Response {
    pub stores: bool,
    pub status: u16,
    pub body: &'static str,
}

pub const ACCEPT: Response = Response { stores: true, status: 200, body: "" };

pub const fn refuse(status: u16) -> Response {
    Response { stores: false, status, body: "" }
}

pub type Script = Box<dyn FnMut(&Books) -> Response>;

pub struct World {
    pub temporality: Temporality,
    pub settings: OutboxSettings,
    pub outbox: Outbox,
    store: Option<MemoryStore>,
    pub monotonic: Nanos,
    /// How far the bridge's wall clock is from the true time.
    pub clock_error: i64,
    /// The backend refuses points that are older than this, or more than ten minutes ahead.
    pub backend_max_age: Nanos,
    script: Script,
    pub books: Books,
    /// Of the deltas that the backend stored, repeats included.
    pub added: f64,
    pub requests: usize,
    pub most_bytes: usize,
    /// The bytes that were pushed, and those that were queued when merges began.
    pub pushed_bytes: usize,
    pub merged_bytes: usize,
    /// The engine that [`Self::scrape`] reads: its start, its total and its last scrape.
    engine_start: Nanos,
    engine_total: f64,
    last_scrape: Nanos,
}

impl World {
    pub fn new(temporality: Temporality) -> Self {
        Self::with_caps(temporality, Caps::default())
    }

    pub fn with_caps(temporality: Temporality, caps: Caps) -> Self {
        fastrand::seed(1);
        let bridge = BridgeIdentity { instance: "bridge".into(), ..BridgeIdentity::default() };
        let settings = OutboxSettings { caps, bridge, targets_are_shared: false };
        let mut world = Self {
            temporality,
            outbox: Outbox::new(settings.clone(), None, Now { wall: ORIGIN, monotonic: 0 }),
            settings,
            store: (temporality == Temporality::Delta).then(|| MemoryStore::new().unwrap()),
            monotonic: 0,
            clock_error: 0,
            backend_max_age: HOUR,
            script: Box::new(|_| ACCEPT),
            books: Books::default(),
            added: 0.0,
            requests: 0,
            most_bytes: 0,
            pushed_bytes: 0,
            merged_bytes: 0,
            engine_start: ORIGIN - HOUR,
            engine_total: 1_000_000.0,
            last_scrape: ORIGIN,
        };
        world.restart_bridge();
        world
    }

    pub fn true_time(&self) -> Nanos {
        ORIGIN + self.monotonic
    }

    pub fn now(&self) -> Now {
        Now { wall: self.true_time().saturating_add_signed(self.clock_error), monotonic: self.monotonic }
    }

    /// As after `kill -9`: only what was committed is left.
    pub fn restart_bridge(&mut self) {
        let stored = self.store.as_mut().map(|store| store.open(&RunDescription::default()).unwrap().outbox);
        self.outbox = Outbox::new(self.settings.clone(), stored, self.now());
    }

    pub fn commit(&mut self) {
        let changes = self.outbox.take_changes(self.now());
        if let Some(store) = &mut self.store {
            store.commit(changes).unwrap();
        }
    }

    /// `script` gets each request by itself.
    pub fn answer_with(&mut self, script: impl FnMut(&Books) -> Response + 'static) {
        self.script = Box::new(script);
    }

    pub fn always(&mut self, response: Response) {
        self.answer_with(move |_| response);
    }

    /// Gives these answers in turn, and then `afterwards` for good.
    pub fn next(&mut self, answers: impl IntoIterator<Item = Response, IntoIter: 'static>, afterwards: Response) {
        let mut answers = answers.into_iter();
        self.answer_with(move |_| answers.next().unwrap_or(afterwards));
    }

    pub fn push(&mut self, instance: &str, export: Export) {
        self.pushed_bytes += export.bytes.len();
        self.outbox.push(instance, [export], None, self.now());
        self.most_bytes = self.most_bytes.max(self.outbox.bytes());
    }

    /// The engine has counted `increase` since its last scrape.
    pub fn scrape(&mut self, increase: f64) {
        let time = self.now().wall;
        self.engine_total += increase;
        let sample = match self.temporality {
            Temporality::Delta => Sample::new(self.last_scrape.max(self.outbox.not_before()).min(time), time, increase),
            Temporality::Cumulative => Sample::new(self.engine_start.min(time), time, self.engine_total),
        };
        self.last_scrape = time;
        self.push("engine", export("engine", self.temporality, &[sample]));
    }

    /// The new process is first seen with a count of zero.
    pub fn restart_engine(&mut self) {
        self.engine_start = self.now().wall;
        self.engine_total = 0.0;
        self.scrape(0.0);
        self.run_for(INTERVAL);
    }

    /// A scrape at each interval, each of which finds `increase`.
    pub fn serve(&mut self, scrapes: u64, increase: f64) {
        for _ in 0..scrapes {
            self.scrape(increase);
            self.run_for(INTERVAL);
        }
    }

    pub fn run_for(&mut self, duration: Nanos) {
        let end = self.monotonic + duration;
        while self.monotonic < end {
            let wait = self.step().unwrap_or(Duration::MAX);
            self.monotonic += wait.min(Duration::from_nanos(end.saturating_sub(self.monotonic))).as_nanos() as Nanos;
        }
    }

    /// Does one thing, and gives the time to wait; `None` if there is nothing to wait for.
    fn step(&mut self) -> Option<Duration> {
        match self.outbox.next_step(self.now()) {
            NextStep::Send(attempt) => {
                self.commit();
                let response = self.receive(&Request::decode(attempt.bytes).unwrap());
                self.monotonic += SECOND / 100;
                let status = StatusCode::from_u16(response.status).unwrap();
                let reply = Reply::from_http(status, &HeaderMap::new(), response.body.as_bytes(), self.now().wall);
                self.outbox.settle(reply.outcome, self.now());
                self.commit();
            }
            NextStep::Merge(job) => {
                self.merged_bytes += self.outbox.bytes();
                self.outbox.finish_merge(job.run());
            }
            NextStep::Wait(wait) => return Some(wait),
            NextStep::Idle => return None,
        }
        Some(Duration::ZERO)
    }

    fn receive(&mut self, request: &Request) -> Response {
        self.requests += 1;
        let mut alone = Books::default();
        alone.enter(request);
        assert!(!alone.streams.is_empty(), "a request is empty");
        let response = (self.script)(&alone);
        if !response.stores {
            return response;
        }
        let window = self.true_time() - self.backend_max_age..self.true_time() + 600 * SECOND;
        if flatten(request.clone()).iter().any(|flat| !window.contains(&flat.point.time())) {
            return Response { body: "out of bounds", ..refuse(400) };
        }
        self.books.enter(request);
        self.added += alone.billed(TOKENS);
        response
    }

    /// Lets the backend accept, and gives what it then bills.
    #[track_caller]
    pub fn recover(&mut self) -> f64 {
        self.always(ACCEPT);
        self.finish()
    }

    #[track_caller]
    pub fn finish(&mut self) -> f64 {
        self.run_for(120 * SECOND);
        assert!(self.outbox.is_empty(), "{} points are still queued", self.outbox.points());
        self.books.assert_sound();
        self.books.billed(TOKENS)
    }

    /// The points that were dropped.
    pub fn lost(&self) -> u64 {
        self.outbox.counts().rejected + self.outbox.counts().expired
    }
}
