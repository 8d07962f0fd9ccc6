//! A backend that fails in the ways that real ones do, and adds up what it stored. It uses none of the bridge's code.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::metrics::v1::{AggregationTemporality, metric, number_data_point};
use prost::Message;

use crate::page::{INSTRUMENTS, Totals};
use crate::scenario::{Fault, Scenario};
use crate::trace;

const SECOND: u64 = 1_000_000_000;
/// A metric that the backend can never store.
pub const POISON: &str = "shop.orders";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Answer {
    pub stores: bool,
    pub status: u16,
    pub body: &'static str,
}

const fn refusal(status: u16, body: &'static str) -> Answer {
    Answer { stores: false, status, body }
}

const ACCEPT: Answer = Answer { stores: true, status: 200, body: "" };
const FAILURES: [Answer; 8] = [
    refusal(503, ""),
    refusal(429, ""),
    refusal(401, "the key has expired"),
    refusal(200, "<!DOCTYPE html><html><body>Sign in</body></html>"),
    refusal(504, ""),
    refusal(400, "bad request"),
    Answer { stores: true, status: 500, body: "" },
    Answer { stores: true, status: 504, body: "" },
];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Stream {
    instrument: usize,
    is_delta: bool,
    /// The instance id and the attributes.
    labels: String,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Point {
    stream: Stream,
    time: u64,
    value: u64,
}

#[derive(Default)]
pub struct Backend {
    adds_repeats: bool,
    max_age: u64,
    max_bytes: usize,
    /// The usual answer during the outage, and when it ends.
    outage: Option<(Answer, u64)>,
    /// By timestamp.
    streams: BTreeMap<Stream, BTreeMap<u64, u64>>,
    /// Deltas whose sender could not know whether they were stored.
    of_unknown_fate: BTreeSet<Point>,
    /// The points of the first request of each outage.
    first_in_outage: BTreeSet<Point>,
    is_first_in_outage: bool,
    pub has_refused_timestamps: bool,
    /// What it added a second time.
    pub repeated: Totals,
    pub faults: Vec<String>,
}

impl Backend {
    pub fn new(scenario: &Scenario) -> Self {
        Self {
            adds_repeats: scenario.backend_adds_repeats,
            max_age: scenario.max_age + 600 * SECOND,
            max_bytes: if scenario.has(Fault::SmallRequests) { 900 } else { usize::MAX },
            ..Self::default()
        }
    }

    pub fn is_up(&self, now: u64) -> bool {
        self.outage.is_none_or(|(_, end)| end <= now)
    }

    pub fn begin_outage(&mut self, end: u64, random: &mut Rng) {
        self.outage = random.choice(FAILURES).map(|answer| (answer, end));
        self.is_first_in_outage = true;
        trace!("outage: {:?}", self.outage);
    }

    pub fn end_outage(&mut self) {
        self.outage = None;
    }

    /// With `is_heard` false, the bridge dies before the answer reaches it.
    pub fn receive(&mut self, request: &[u8], now: u64, is_heard: bool, random: &mut Rng) -> Answer {
        let (points, times, is_poisoned) = read(request);
        let is_in_bounds = |time: &u64| (now - self.max_age..now + 600 * SECOND).contains(time);
        let mut answer = match self.outage.filter(|_| !self.is_up(now)) {
            Some(_) if random.u8(0..40) == 0 => random.choice(FAILURES).unwrap(),
            Some((usual, _)) => usual,
            None => ACCEPT,
        };
        if times.is_empty() {
            self.faults.push("a request has no points".into());
        }
        if answer.stores {
            if request.len() > self.max_bytes {
                answer = refusal(400, "http: request body too large");
            } else if is_poisoned {
                answer = refusal(500, "invalid temporality and type combination");
            } else if !times.iter().all(is_in_bounds) {
                answer = refusal(400, "out of bounds");
                self.has_refused_timestamps = true;
            } else if points.iter().any(|point| self.is_out_of_order(point)) {
                answer = refusal(400, "out of order sample");
            }
        }
        if !points.is_empty() {
            let values: Vec<_> = points.iter().map(|each| (each.value, each.time / 1_000_000 % 100_000_000)).collect();
            trace!("    backend: {} stores={} {:?}", answer.status, answer.stores, values);
        }
        if answer.stores {
            points.iter().for_each(|point| self.store(point));
        }
        if !self.is_up(now) && std::mem::take(&mut self.is_first_in_outage) {
            self.first_in_outage.extend(points.iter().cloned());
        }
        if !is_heard || matches!(answer.status, 400 | 500 | 504) {
            self.of_unknown_fate.extend(points.iter().cloned());
        }
        if !is_heard {
            self.first_in_outage.extend(points);
        }
        answer
    }

    /// Like Prometheus, it takes a cumulative stream's points only in order, and its last one again.
    fn is_out_of_order(&self, point: &Point) -> bool {
        let last = self.streams.get(&point.stream).and_then(BTreeMap::last_key_value);
        let is_earlier =
            |(time, value): (&u64, &u64)| point.time < *time || (point.time == *time && point.value != *value);
        !point.stream.is_delta && last.is_some_and(is_earlier)
    }

    fn store(&mut self, point: &Point) {
        let points = self.streams.entry(point.stream.clone()).or_default();
        let Some(known) = points.get(&point.time).filter(|_| point.stream.is_delta) else {
            points.insert(point.time, point.value);
            return;
        };
        if *known != point.value {
            self.faults.push(format!("two deltas of one stream have one time: {known} and {}", point.value));
        } else if self.adds_repeats && point.value > 0 {
            self.repeated[point.stream.instrument] += point.value;
            if !self.of_unknown_fate.contains(point) {
                self.faults.push(format!("a delta of {} was sent again though its fate was known", point.value));
            }
        }
    }

    /// Without the repeats. A cumulative stream is read as Prometheus reads it.
    pub fn billed(&self) -> Totals {
        let mut totals = [0; 2];
        for (stream, points) in &self.streams {
            let steps = points.values().zip(points.values().skip(1));
            totals[stream.instrument] += match stream.is_delta {
                true => points.values().sum::<u64>(),
                false => steps.map(|(before, after)| after.checked_sub(*before).unwrap_or(*after)).sum(),
            };
        }
        totals
    }

    /// The deltas that met the beginning of an outage, got an answer that left their fate unknown, and never came again.
    pub fn left_in_doubt(&self) -> Totals {
        let mut totals = [0; 2];
        for point in self.first_in_outage.intersection(&self.of_unknown_fate).filter(|point| point.stream.is_delta) {
            if !self.streams.get(&point.stream).is_some_and(|points| points.contains_key(&point.time)) {
                totals[point.stream.instrument] += point.value;
            }
        }
        totals
    }

    /// Whether some cumulative stream went on under a name that no later run can know.
    pub fn has_epoch_stream(&self) -> bool {
        self.streams.keys().any(|stream| stream.labels.contains("genai_bridge.epoch"))
    }
}

/// The points of the billed instruments, the times of all points, and whether one is the poison.
fn read(request: &[u8]) -> (Vec<Point>, Vec<u64>, bool) {
    let mut points = Vec::new();
    let mut times = Vec::new();
    let mut is_poisoned = false;
    for resource in ExportMetricsServiceRequest::decode(request).unwrap().resource_metrics {
        let attributes = resource.resource.unwrap_or_default().attributes;
        let instance = text(attributes.iter().filter(|attribute| attribute.key == "service.instance.id"));
        for metric in resource.scope_metrics.into_iter().flat_map(|scope| scope.metrics) {
            is_poisoned |= metric.name == POISON;
            let instrument = INSTRUMENTS.iter().position(|name| *name == metric.name);
            let mut add = |temporality: i32, attributes: &[KeyValue], time: u64, value: u64| {
                times.push(time);
                if let Some(instrument) = instrument {
                    let is_delta = temporality == AggregationTemporality::Delta as i32;
                    let labels = instance.clone() + text(attributes.iter()).as_str();
                    points.push(Point { stream: Stream { instrument, is_delta, labels }, time, value });
                }
            };
            match metric.data {
                Some(metric::Data::Sum(sum)) => {
                    for point in sum.data_points {
                        let value = match point.value {
                            Some(number_data_point::Value::AsDouble(value)) => value as u64,
                            Some(number_data_point::Value::AsInt(value)) => value as u64,
                            None => 0,
                        };
                        add(sum.aggregation_temporality, &point.attributes, point.time_unix_nano, value);
                    }
                }
                Some(metric::Data::Histogram(histogram)) => {
                    for point in histogram.data_points {
                        add(histogram.aggregation_temporality, &point.attributes, point.time_unix_nano, point.count);
                    }
                }
                Some(metric::Data::Gauge(gauge)) => {
                    times.extend(gauge.data_points.iter().map(|point| point.time_unix_nano))
                }
                _ => {}
            }
        }
    }
    (points, times, is_poisoned)
}

fn text<'a>(attributes: impl Iterator<Item = &'a KeyValue>) -> String {
    let pair = |attribute: &KeyValue| match attribute.value.as_ref().and_then(|value| value.value.as_ref()) {
        Some(any_value::Value::StringValue(value)) => [&attribute.key, "=", value, " "].concat(),
        other => format!("{}={other:?} ", attribute.key),
    };
    attributes.map(pair).collect::<BTreeSet<_>>().into_iter().collect()
}
