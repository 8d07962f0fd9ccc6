//! The receiver's core on simulated time, a Collector's view of one engine, and a backend that bills.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use genai_bridge::input::receive::{Receiver, ReceiverTime, ReceiverTranslation, SenderHealth};
use genai_bridge::pipeline::ledger::ExportOptions;
use genai_bridge::state::encode;
use genai_bridge::support::otlp::common::KeyValue;
use genai_bridge::support::otlp::proto::metric::Data;
use genai_bridge::support::otlp::proto::number_data_point::Value::AsDouble;
use genai_bridge::support::otlp::proto::{Gauge, Metric, NumberDataPoint, ResourceMetrics, ScopeMetrics, Sum};
use genai_bridge::support::otlp::{FlatPoint, Request, Temporality, Value, decode_points};
use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;

use crate::rig::{CATALOG, SECOND};
use crate::support::names::INPUT;

pub const INTERVAL: u64 = 15 * SECOND;
pub const DAY: i64 = 86_400;
pub const IDLE: Duration = Duration::from_secs(900);
pub const MILLION: u64 = 1_000_000;
/// The wall time of turn 0.
const EPOCH: u64 = 1_700_000_000 * SECOND;

pub fn time_of(turn: u64) -> u64 {
    EPOCH + turn * INTERVAL
}

/// One scrape of a vLLM server whose two token counters are equal.
#[derive(Clone)]
pub struct Scraped {
    pub resource: Vec<(&'static str, &'static str)>,
    pub stamp: u64,
    pub count: u64,
    /// 0 for none.
    pub start: u64,
    pub has_report: bool,
    /// On every series, and on the engine's series only.
    pub target_labels: Vec<(&'static str, &'static str)>,
    pub own_labels: Vec<(&'static str, &'static str)>,
}

pub fn scrape(turn: u64, count: u64) -> Scraped {
    let resource = vec![("service.name", "job"), ("service.instance.id", "10.0.0.1:8000")];
    Scraped {
        resource,
        stamp: time_of(turn),
        count,
        start: 0,
        has_report: true,
        target_labels: Vec::new(),
        own_labels: Vec::new(),
    }
}

impl Scraped {
    pub fn off_by(self, seconds: i64) -> Self {
        Self { stamp: self.stamp.saturating_add_signed(seconds * SECOND as i64), ..self }
    }

    pub fn started(self, start: u64) -> Self {
        Self { start, ..self }
    }

    pub fn with(mut self, key: &'static str, value: &'static str) -> Self {
        self.resource.retain(|(known, _)| *known != key);
        self.resource.push((key, value));
        self
    }

    pub fn of_sidecar(self) -> Self {
        self.with("service.instance.id", "localhost:8000")
    }

    pub fn whole(&self) -> Vec<u8> {
        self.request(self.metrics())
    }

    /// The input tokens, the output tokens, and the rest.
    pub fn pieces(&self) -> [Vec<u8>; 3] {
        let metrics = self.metrics();
        [&metrics[..1], &metrics[1..2], &metrics[2..]].map(|piece| self.request(piece.to_vec()))
    }

    fn metrics(&self) -> Vec<Metric> {
        let point = |value: u64, start, own_labels: &[(&str, &str)]| NumberDataPoint {
            attributes: attributes(&[&self.target_labels, own_labels].concat()),
            start_time_unix_nano: start,
            time_unix_nano: self.stamp,
            value: Some(AsDouble(value as f64)),
            ..Default::default()
        };
        let metric = |name: &str, data| Metric { name: name.into(), data: Some(data), ..Default::default() };
        let gauge = |name, value| metric(name, Data::Gauge(Gauge { data_points: vec![point(value, 0, &[])] }));
        let sum = Sum {
            data_points: vec![point(self.count, self.start, &self.own_labels)],
            aggregation_temporality: 2,
            is_monotonic: true,
        };
        let mut metrics = vec![
            metric("vllm:prompt_tokens_total", Data::Sum(sum.clone())),
            metric("vllm:generation_tokens_total", Data::Sum(sum)),
            gauge("vllm:num_requests_running", 3),
        ];
        if self.has_report {
            metrics.extend([
                gauge("up", 1),
                gauge("scrape_duration_seconds", 0),
                gauge("scrape_samples_scraped", 3),
                gauge("scrape_samples_post_metric_relabeling", 3),
                gauge("scrape_series_added", 0),
            ]);
        }
        metrics
    }

    fn request(&self, metrics: Vec<Metric>) -> Vec<u8> {
        let attributes = attributes(&self.resource);
        let resource = ResourceMetrics {
            resource: Some(Resource { attributes, ..Default::default() }),
            scope_metrics: vec![ScopeMetrics { metrics, ..Default::default() }],
            ..Default::default()
        };
        Request { resource_metrics: vec![resource] }.encode_to_vec()
    }
}

fn attributes(pairs: &[(&str, &str)]) -> Vec<KeyValue> {
    pairs.iter().map(|(key, value)| Value::from(*value).under(key)).collect()
}

pub struct ReceiverRig {
    pub receiver: Receiver,
    pub now: ReceiverTime,
    pub temporality: Temporality,
    /// In the order of export.
    pub points: Vec<FlatPoint>,
    pub left_out: u64,
    pub notices: Vec<&'static str>,
    pub shown: BTreeSet<String>,
    pub records_written: usize,
    store: BTreeMap<String, Vec<u8>>,
}

impl ReceiverRig {
    pub fn new(temporality: Temporality) -> Self {
        let now = ReceiverTime { wall: EPOCH, ..ReceiverTime::default() };
        Self {
            receiver: start(temporality, &BTreeMap::new(), now),
            now,
            temporality,
            points: Vec::new(),
            left_out: 0,
            notices: Vec::new(),
            shown: BTreeSet::new(),
            records_written: 0,
            store: BTreeMap::new(),
        }
    }

    /// Sends each scrape when its turn has come, the first at `turn`.
    pub fn live(&mut self, turn: u64, scrapes: impl IntoIterator<Item = Scraped>) {
        for (turn, scrape) in (turn..).zip(scrapes) {
            self.wait_until(time_of(turn));
            self.send(scrape.whole());
        }
    }

    /// Sends them all at once.
    pub fn burst(&mut self, scrapes: impl IntoIterator<Item = Scraped>) {
        for scrape in scrapes {
            self.send(scrape.whole());
        }
    }

    pub fn send(&mut self, request: Vec<u8>) {
        self.receiver.accept(request.into(), self.now).unwrap();
        self.collect();
    }

    pub fn wait_until(&mut self, wall: u64) {
        self.wait(wall.saturating_sub(self.now.wall));
    }

    pub fn wait(&mut self, time: u64) {
        let end = self.now.monotonic + time;
        loop {
            let next = self.receiver.next_due().unwrap_or(end).clamp(self.now.monotonic, end);
            self.now.wall += next - self.now.monotonic;
            self.now.monotonic = next;
            self.receiver.attend(self.now);
            self.collect();
            if next == end {
                return;
            }
        }
    }

    /// Only a store outlives it.
    pub fn restart(&mut self) {
        self.receiver.close(self.now);
        self.collect();
        self.now.monotonic = 0;
        self.receiver = start(self.temporality, &self.store, self.now);
    }

    /// Input tokens, once all senders are forgotten.
    #[track_caller]
    pub fn billed(&mut self) -> u64 {
        self.billed_of(INPUT)
    }

    /// Prometheus knows a resource by its job and instance, and other backends by all its attributes. Both must agree.
    #[track_caller]
    pub fn billed_of(&mut self, name: &str) -> u64 {
        self.wait(3_600 * SECOND);
        let by_prometheus = self.read(name, |key| ["service.name", "service.instance.id"].contains(&key));
        assert_eq!(self.read(name, |_| true), by_prometheus, "{:?}", self.temporality);
        by_prometheus
    }

    /// As Prometheus reads it, a cumulative stream gives its rises, and its whole value after a fall. A point that is not
    /// later than the one before is refused.
    pub fn read(&self, name: &str, identifies: impl Fn(&str) -> bool) -> u64 {
        let mut streams: BTreeMap<String, BTreeMap<u64, u64>> = BTreeMap::new();
        for flat in self.points.iter().filter(|flat| flat.metric.name == name) {
            assert!(flat.point.time() <= self.now.wall, "a point is in the future");
            let resource: Vec<_> = flat.resource_attributes().iter().filter(|each| identifies(&each.key)).collect();
            let stream = streams.entry(format!("{resource:?}{:?}", flat.point.attributes())).or_default();
            let value = flat.point.value() as u64;
            if self.temporality == Temporality::Delta {
                *stream.entry(flat.point.time()).or_default() += value;
            } else if stream.last_key_value().is_none_or(|(last, _)| *last < flat.point.time()) {
                stream.insert(flat.point.time(), value);
            }
        }
        let total = |stream: BTreeMap<u64, u64>| -> u64 {
            let values: Vec<u64> = stream.into_values().collect();
            match self.temporality {
                Temporality::Delta => values.iter().sum(),
                _ => values.windows(2).map(|pair| pair[1].checked_sub(pair[0]).unwrap_or(pair[1])).sum(),
            }
        };
        streams.into_values().map(total).sum()
    }

    fn collect(&mut self) {
        let output = self.receiver.take_output();
        for update in output.updates {
            self.points.extend(update.exports.iter().flat_map(|export| decode_points(&export.bytes).unwrap()));
            if let Some(record) = update.record {
                self.records_written += 1;
                self.store.insert(update.key, encode(&record));
            } else {
                self.store.remove(&update.key);
            }
        }
        for (name, health) in output.health {
            self.shown.insert(name.clone());
            match health {
                SenderHealth::Scraped(recorded, _) => {
                    self.left_out += recorded.left_out;
                    self.notices.extend(recorded.notices.iter().map(|notice| notice.kind()));
                }
                SenderHealth::LeftOut(readings, _) => self.left_out += readings,
                SenderHealth::Failed(_) => {}
                SenderHealth::Forgotten => {
                    self.shown.remove(&name);
                }
            }
        }
    }
}

fn start(temporality: Temporality, store: &BTreeMap<String, Vec<u8>>, now: ReceiverTime) -> Receiver {
    let translation = ReceiverTranslation {
        catalog: CATALOG.clone(),
        options: Default::default(),
        style: ExportOptions { temporality, stale_markers: true },
        profile: Default::default(),
        resource: Vec::new(),
    };
    let records = store.values().map(|record| postcard::from_bytes(record).unwrap()).collect();
    Receiver::new(translation, IDLE, (temporality == Temporality::Delta).then_some(records), now)
}

/// Runs `history` under both temporalities, for an engine without and with a start time.
pub fn in_every_way(history: impl Fn(&mut ReceiverRig, &dyn Fn(u64) -> u64)) {
    for temporality in crate::rig::BOTH {
        for has_start in [false, true] {
            eprintln!("{temporality:?}, with a start time: {has_start}");
            // That of a process whose first scrape is in this turn. Turn 0 stands for one that is a week old.
            let start = |turn| match turn {
                _ if !has_start => 0,
                0 => EPOCH - 7 * DAY as u64 * SECOND,
                _ => time_of(turn) - 4 * SECOND,
            };
            history(&mut ReceiverRig::new(temporality), &start);
        }
    }
}
