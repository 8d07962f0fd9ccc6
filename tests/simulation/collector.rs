//! A Collector that scrapes the server, and sends its scrapes to the bridge's receiver.

use bytes::Bytes;
use fastrand::Rng;
use genai_bridge::support::time::{Nanos, SECOND};
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::metrics::v1::{
    AggregationTemporality, Gauge, Histogram, HistogramDataPoint, Metric, NumberDataPoint, ResourceMetrics,
    ScopeMetrics, Sum, metric,
};
use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;

use crate::backend::POISON;
use crate::page::{Page, Series};
use crate::scenario::{Fault, Scenario};
use crate::trace;

const CUMULATIVE: i32 = AggregationTemporality::Cumulative as i32;

/// One scrape, and what happened to its requests.
pub struct SentScrape {
    pub page: Option<Page>,
    /// By the true time.
    pub time: Nanos,
    pub has_wrong_timestamp: bool,
    pub is_split: bool,
    /// Some piece of it was delayed, so that later requests could overtake it.
    pub is_late: bool,
    /// For each request that arrived, when the run of the bridge that took it had started.
    pub runs: Vec<Nanos>,
}

#[derive(Default)]
pub struct Collector {
    pub scrapes: Vec<SentScrape>,
    /// The requests that the bridge has not acknowledged, each with the time of its next try and the index of its scrape.
    queue: Vec<(Nanos, Option<usize>, Bytes)>,
    samples_before: usize,
    /// For how many more scrapes the resource lacks an attribute.
    lacks_attribute: u32,
}

impl Collector {
    /// `None` is a failed scrape.
    pub fn scrape(&mut self, page: Option<&Page>, scenario: &Scenario, now: Nanos, is_calm: bool, random: &mut Rng) {
        let mut strikes = |fault, scrapes| !is_calm && scenario.strikes(fault, scrapes, random);
        let has_wrong_timestamp = strikes(Fault::WrongTimestamp, 15);
        let loses_attribute = strikes(Fault::LostAttribute, 15);
        let is_split = strikes(Fault::SplitScrape, 2);
        let has_poison = strikes(Fault::PoisonedSender, 10);
        if loses_attribute {
            self.lacks_attribute = random.u32(1..8);
        }
        let time = if has_wrong_timestamp { now + 86_400 * SECOND } else { now };
        let mut metrics = self.metrics(page, time);
        let mut resource = vec![text("service.name", "job"), text("service.instance.id", "gpu-1:8000")];
        if self.lacks_attribute == 0 {
            resource.push(text("k8s.node.name", "node-1"));
        }
        let mut sent = SentScrape {
            page: page.cloned(),
            time: now,
            has_wrong_timestamp,
            is_split,
            is_late: false,
            runs: Vec::new(),
        };
        self.lacks_attribute = self.lacks_attribute.saturating_sub(1);

        random.shuffle(&mut metrics);
        let piece_size = if is_split { random.usize(2..6) } else { metrics.len() };
        for piece in metrics.chunks(piece_size) {
            let request = request(resource.clone(), piece.to_vec());
            let copies = if !is_calm && scenario.strikes(Fault::RepeatedRequest, 5, random) { 2 } else { 1 };
            for copy in 0..copies {
                let is_late = copy > 0 || (!is_calm && scenario.strikes(Fault::LateRequest, 8, random));
                let delay = if is_late { random.u64(1..90) } else { 0 };
                if is_late || has_wrong_timestamp {
                    trace!("  collector: a piece is {delay} s late; wrong timestamp: {has_wrong_timestamp}");
                }
                sent.is_late |= is_late && copy == 0;
                self.queue.push((now + delay * SECOND, Some(self.scrapes.len()), request.clone()));
            }
        }
        self.scrapes.push(sent);
        if has_poison {
            let point = NumberDataPoint { start_time_unix_nano: now - SECOND, ..number(now, 3.0) };
            let aggregation_temporality = AggregationTemporality::Delta as i32;
            let data = metric::Data::Sum(Sum { data_points: vec![point], aggregation_temporality, is_monotonic: true });
            self.queue.push((now, None, request(vec![text("service.name", "shop")], vec![named(POISON, data)])));
        }
    }

    /// The requests to send now, in order, to the run of the bridge that started at `run`.
    pub fn take_due(&mut self, now: Nanos, run: Nanos) -> Vec<Bytes> {
        self.queue.sort_by_key(|(due, ..)| *due);
        let mut requests = Vec::new();
        for (_, scrape, request) in self.queue.extract_if(.., |(due, ..)| *due <= now) {
            if let Some(scrape) = scrape {
                self.scrapes[scrape].runs.push(run);
            }
            requests.push(request);
        }
        requests
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    fn metrics(&mut self, page: Option<&Page>, time: Nanos) -> Vec<Metric> {
        let start = page.and_then(Page::created).unwrap_or(0);
        let mut metrics = Vec::new();
        let mut samples = 0;
        for series in page.map(Page::series).unwrap_or_default() {
            samples += if matches!(series, Series::Histogram { .. }) { 4 } else { 1 };
            metrics.push(match series {
                Series::Counter { name, rank, value } => {
                    let attributes = rank.map(|rank| text("engine", &rank.to_string())).into_iter().collect();
                    let point =
                        NumberDataPoint { attributes, start_time_unix_nano: start, ..number(time, value as f64) };
                    let sum = Sum { data_points: vec![point], aggregation_temporality: CUMULATIVE, is_monotonic: true };
                    named(&name, metric::Data::Sum(sum))
                }
                Series::Histogram { name, count } => {
                    let point = HistogramDataPoint {
                        start_time_unix_nano: start,
                        time_unix_nano: time,
                        count,
                        sum: Some(count as f64),
                        explicit_bounds: vec![1.0],
                        bucket_counts: vec![count / 2, count - count / 2],
                        ..Default::default()
                    };
                    let histogram = Histogram { data_points: vec![point], aggregation_temporality: CUMULATIVE };
                    named(&name, metric::Data::Histogram(histogram))
                }
                Series::Gauge { name, label, value } => {
                    let attributes = label.map(|(key, value)| text(key, value)).into_iter().collect();
                    gauge(&name, NumberDataPoint { attributes, ..number(time, value) })
                }
            });
        }
        let report = [
            ("up", usize::from(page.is_some())),
            ("scrape_duration_seconds", 0),
            ("scrape_samples_scraped", samples),
            ("scrape_samples_post_metric_relabeling", samples),
            ("scrape_series_added", samples.saturating_sub(self.samples_before)),
        ];
        self.samples_before = samples;
        metrics.extend(report.map(|(name, value)| gauge(name, number(time, value as f64))));
        metrics
    }
}

fn request(attributes: Vec<KeyValue>, metrics: Vec<Metric>) -> Bytes {
    let resource_metrics = vec![ResourceMetrics {
        resource: Some(Resource { attributes, ..Default::default() }),
        scope_metrics: vec![ScopeMetrics { metrics, ..Default::default() }],
        ..Default::default()
    }];
    ExportMetricsServiceRequest { resource_metrics }.encode_to_vec().into()
}

fn text(key: &str, value: &str) -> KeyValue {
    let value = Some(AnyValue { value: Some(any_value::Value::StringValue(value.into())) });
    KeyValue { key: key.into(), value, ..Default::default() }
}

fn number(time: Nanos, value: f64) -> NumberDataPoint {
    NumberDataPoint { time_unix_nano: time, value: Some(value.into()), ..Default::default() }
}

fn gauge(name: &str, point: NumberDataPoint) -> Metric {
    named(name, metric::Data::Gauge(Gauge { data_points: vec![point] }))
}

fn named(name: &str, data: metric::Data) -> Metric {
    Metric { name: name.into(), data: Some(data), ..Default::default() }
}
