//! The bridge's own metrics, through the OpenTelemetry SDK. They leave through the same queue as all other points.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::metrics::MeterProvider;
use opentelemetry_prometheus_text_exporter::PrometheusExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::metrics::data::{AggregatedMetrics, Metric, MetricData, ResourceMetrics};
use opentelemetry_sdk::metrics::reader::MetricReader;
use opentelemetry_sdk::metrics::{self as sdk, InstrumentKind, ManualReader, SdkMeterProvider, Stream};

use super::own_metrics::{is_per_target, register};
use super::registry::HealthRegistry;
use crate::output::{BridgeIdentity, Delivery, Sink};
use crate::pipeline::Export;
use crate::support::otlp::{
    Attributes, Description, Encoder, Form, MetricBytes, Numbers, Point, Scope, StreamBytes, Temporality, names,
    resource_bytes,
};
use crate::support::sync::locked;
use crate::support::time::{LONGEST_CATCH_UP, MILLISECOND, Nanos};

/// The SDK's default of 2,000 series for an instrument is too few for a large fleet. It reserves room for
/// this many until the first collection.
const MAX_SERIES: usize = 28_000;
/// Below every destination's cap, so that no request has to be decoded and split.
const POINTS_AT_ONCE: usize = 1_000;

/// The times of the points of one export. The SDK's own would follow every step of the wall clock.
#[derive(Clone, Copy)]
struct Span {
    start: Nanos,
    time: Nanos,
}

pub struct Telemetry {
    instance: String,
    resource: Box<[u8]>,
    temporality: Temporality,
    last_span: Mutex<Span>,
    delivery: Arc<Delivery>,
    for_otlp: SharedReader,
    for_page: PrometheusExporter,
    _providers: [SdkMeterProvider; 2],
}

impl Telemetry {
    pub fn new(
        bridge: BridgeIdentity,
        temporality: Temporality,
        registry: Arc<HealthRegistry>,
        delivery: Arc<Delivery>,
    ) -> Self {
        let BridgeIdentity { instance, attributes } = bridge;
        let own = [
            (names::SERVICE_NAME, names::PRODUCT),
            (names::SERVICE_VERSION, names::VERSION),
            (names::SERVICE_INSTANCE, &instance),
        ];
        let all = attributes.iter().map(|(key, value)| (key.as_str(), value.as_str())).chain(own);
        let attributes: Attributes = all.map(|(key, value)| (key.to_owned(), value.into())).collect();
        let resource = Resource::builder_empty()
            .with_attributes(attributes.iter().map(|(key, value)| KeyValue::new(key.clone(), value.to_string())))
            .build();
        let preference =
            if temporality == Temporality::Delta { sdk::Temporality::Delta } else { sdk::Temporality::Cumulative };
        let for_otlp = SharedReader(ManualReader::builder().with_temporality(preference).build().into());
        let for_page = PrometheusExporter::builder().without_scope_info().build();
        // With one provider, each reader would also get what is observed for the other, and keep it until its own
        // next collection: gone targets would pile up, and counters be added twice.
        let builders = [
            SdkMeterProvider::builder().with_reader(for_otlp.clone()),
            SdkMeterProvider::builder().with_reader(for_page.clone()),
        ];
        let providers = builders.map(|builder| {
            let view = |instrument: &sdk::Instrument| {
                Stream::builder()
                    .with_cardinality_limit(MAX_SERIES)
                    .build()
                    .ok()
                    .filter(|_| is_per_target(instrument.name()))
            };
            let provider = builder.with_resource(resource.clone()).with_view(view).build();
            register(&provider.meter(names::PRODUCT), &registry, &delivery);
            provider
        });
        let resource = resource_bytes(&attributes);
        let now = delivery.wall_time();
        let last_span = Mutex::new(Span { start: now, time: now });
        let telemetry =
            Self { instance, resource, temporality, last_span, delivery, for_otlp, for_page, _providers: providers };
        // Frees what the SDK reserved. Nothing has been counted yet.
        drop(telemetry.collect());
        drop(telemetry.page());
        telemetry
    }

    pub fn export(&self) {
        let span = self.next_span();
        for metric in self.collect().scope_metrics().flat_map(|scope| scope.metrics()) {
            let AggregatedMetrics::F64(data) = metric.data() else { continue };
            match data {
                MetricData::Gauge(gauge) => {
                    let points = gauge.data_points().map(|point| (attributes(point.attributes()), point.value()));
                    self.queue(metric, Form::Gauge, Span { start: 0, ..span }, points);
                }
                MetricData::Sum(sum) => {
                    let points = sum.data_points().map(|point| (attributes(point.attributes()), point.value()));
                    self.queue(metric, Form::Counter, span, points);
                }
                MetricData::Histogram(_) | MetricData::ExponentialHistogram(_) => {}
            }
        }
    }

    /// Times keep their order over a small step back of the clock, and follow a large one.
    fn next_span(&self) -> Span {
        let mut last = locked(&self.last_span);
        let now = self.delivery.wall_time();
        let mut taken_until = last.time.max(self.delivery.not_before());
        if taken_until > now + LONGEST_CATCH_UP {
            taken_until = now;
        }
        let start = match self.temporality {
            Temporality::Delta => taken_until,
            Temporality::Cumulative => last.start.min(taken_until),
        };
        *last = Span { start, time: now.max(taken_until + MILLISECOND) };
        *last
    }

    pub fn page(&self) -> std::io::Result<Vec<u8>> {
        let mut page = Vec::new();
        self.for_page.export(&mut page).map(|()| page)
    }

    /// Empty if the provider has shut down.
    fn collect(&self) -> ResourceMetrics {
        let mut collected = ResourceMetrics::default();
        let _ = self.for_otlp.collect(&mut collected);
        collected
    }

    /// Through the bridge's encoder: for a large fleet, the generated types would take more memory than all its ledgers.
    fn queue(
        &self,
        metric: &Metric,
        form: Form,
        Span { start, time }: Span,
        mut points: impl Iterator<Item = (Attributes, f64)>,
    ) {
        let (name, text, unit) = (metric.name().into(), metric.description().into(), metric.unit().into());
        let bytes =
            MetricBytes::new(Description { name, text, unit, form, prometheus_type: None }, Scope::default().bytes());
        let mut encoder = Encoder::new(self.temporality);
        let exports = std::iter::from_fn(|| {
            for (attributes, value) in points.by_ref().take(POINTS_AT_ONCE) {
                encoder.point(
                    &StreamBytes::new(form, &attributes, &[]),
                    Point { start, time, numbers: Numbers::Value(value), exemplars: &[] },
                );
            }
            encoder.end_metric(&bytes);
            encoder.finish(&self.resource).map(|(bytes, points)| Export {
                bytes,
                points,
                oldest: time,
                is_forwarded: false,
            })
        });
        self.delivery.queue(&self.instance, exports, None);
    }
}

fn attributes<'a>(pairs: impl Iterator<Item = &'a KeyValue>) -> Attributes {
    pairs.map(|pair| (pair.key.to_string(), (*pair.value.as_str()).into())).collect()
}

/// The provider takes its readers for good, and this one must be read from outside.
#[derive(Clone, Debug)]
struct SharedReader(Arc<ManualReader>);

impl MetricReader for SharedReader {
    fn register_pipeline(&self, pipeline: Weak<sdk::Pipeline>) {
        self.0.register_pipeline(pipeline);
    }

    fn collect(&self, metrics: &mut ResourceMetrics) -> OTelSdkResult {
        self.0.collect(metrics)
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.0.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.0.shutdown_with_timeout(timeout)
    }

    fn temporality(&self, kind: InstrumentKind) -> sdk::Temporality {
        self.0.temporality(kind)
    }
}
