//! The bridge's own metrics, through the OpenTelemetry SDK. They leave through the same queue as all other points.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use opentelemetry::metrics::{Meter, MeterProvider};
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_prometheus_text_exporter::PrometheusExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::metrics::data::ResourceMetrics;
use opentelemetry_sdk::metrics::reader::MetricReader;
use opentelemetry_sdk::metrics::{self as sdk, InstrumentKind, ManualReader, SdkMeterProvider, Stream};

use super::board::{Board, TargetHealth};
use crate::discovery::Survey;
use crate::export::{Delivery, Health};
use crate::otlp::{Request, Temporality, flatten, names};
use crate::pipeline::Export;
use crate::sync::locked;

/// The SDK's default of 2,000 series for an instrument is too few for a large fleet. It reserves room for
/// this many in every instrument, until the first collection.
const MAX_SERIES: usize = 100_000;

pub(super) struct Telemetry {
    pub instance: String,
    for_otlp: SharedReader,
    for_page: PrometheusExporter,
    _providers: [SdkMeterProvider; 2],
}

impl Telemetry {
    pub fn new(
        instance: String,
        attributes: &BTreeMap<String, String>,
        temporality: Temporality,
        board: Arc<Board>,
        delivery: Arc<Delivery>,
    ) -> Self {
        let own = [
            (names::SERVICE_NAME, names::PRODUCT),
            (names::SERVICE_VERSION, names::VERSION),
            (names::SERVICE_INSTANCE, &instance),
        ];
        let all = attributes.iter().map(|(key, value)| (key.as_str(), value.as_str())).chain(own);
        let resource = Resource::builder_empty()
            .with_attributes(all.map(|(key, value)| KeyValue::new(key.to_owned(), value.to_owned())));
        let temporality = match temporality {
            Temporality::Cumulative => sdk::Temporality::Cumulative,
            Temporality::Delta => sdk::Temporality::Delta,
        };
        let for_otlp = SharedReader(ManualReader::builder().with_temporality(temporality).build().into());
        let for_page = PrometheusExporter::builder().without_scope_info().build();
        // With one provider, each reader would also get what is observed for the other, and keep it until its own
        // next collection: gone targets would pile up, and counters be added twice.
        let builders = [
            SdkMeterProvider::builder().with_reader(for_otlp.clone()),
            SdkMeterProvider::builder().with_reader(for_page.clone()),
        ];
        let resource = resource.build();
        let providers = builders.map(|builder| {
            let provider = builder
                .with_resource(resource.clone())
                .with_view(|_: &sdk::Instrument| Stream::builder().with_cardinality_limit(MAX_SERIES).build().ok())
                .build();
            let meter = provider
                .meter_with_scope(InstrumentationScope::builder(names::PRODUCT).with_version(names::VERSION).build());
            observe_targets(&meter, &board);
            observe_discovery(&meter, &board);
            observe_delivery(&meter, &delivery);
            provider
        });
        let telemetry = Self { instance, for_otlp, for_page, _providers: providers };
        // Frees what the SDK reserved. Nothing has been counted yet.
        drop((telemetry.export(), telemetry.page()));
        telemetry
    }

    pub fn export(&self) -> Option<Export> {
        let mut collected = ResourceMetrics::default();
        self.for_otlp.collect(&mut collected).ok()?;
        let points = flatten(Request::from(&collected));
        drop(collected);
        Export::of(points)
    }

    pub fn page(&self) -> std::io::Result<Vec<u8>> {
        let mut page = Vec::new();
        self.for_page.export(&mut page).map(|()| page)
    }
}

fn observe_targets(meter: &Meter, board: &Arc<Board>) {
    type Observe<'a> = &'a dyn Fn(f64, Option<(&'static str, String)>);
    let each = |read: fn(&TargetHealth, Observe)| {
        let board = board.clone();
        move |instrument: &dyn opentelemetry::metrics::AsyncInstrument<f64>| {
            for (id, health) in locked(&board.targets).iter().filter(|(_, health)| health.last_scrape.is_some()) {
                let target = KeyValue::new("target", id.clone());
                read(health, &|value, more| match more {
                    Some((key, text)) => instrument.observe(value, &[target.clone(), KeyValue::new(key, text)]),
                    None => instrument.observe(value, std::slice::from_ref(&target)),
                });
            }
        }
    };
    let gauge = |name, unit, about, read| {
        meter.f64_observable_gauge(name).with_unit(unit).with_description(about).with_callback(each(read)).build();
    };
    let counter = |name, unit, about, read| {
        meter.f64_observable_counter(name).with_unit(unit).with_description(about).with_callback(each(read)).build();
    };
    gauge("genai_bridge.target.up", "", "1 if the last scrape was good, else 0", |health, observe| {
        observe(f64::from(health.error.is_none()), None);
    });
    gauge("genai_bridge.scrape.duration", "s", "Time that the last scrape took", |health, observe| {
        observe(health.duration.as_secs_f64(), None);
    });
    gauge(
        "genai_bridge.target.missing_instruments",
        "{instrument}",
        "Expected instruments that the page lacks",
        |health, observe| {
            observe(health.missing.len() as f64, None);
        },
    );
    gauge(
        "genai_bridge.target.warning",
        "",
        "1 for each kind of trouble with the last good page",
        |health, observe| {
            health.notices.iter().for_each(|notice| observe(1.0, Some(("reason", notice.kind().to_owned()))));
        },
    );
    counter("genai_bridge.scrape.dropped_lines", "{line}", "Bad lines and series", |health, observe| {
        observe(health.dropped as f64, None);
    });
    counter("genai_bridge.target.resets", "{reset}", "Scrapes that found a series reset", |health, observe| {
        observe(health.resets as f64, None);
    });

    let board = board.clone();
    let targets = meter
        .u64_observable_gauge("genai_bridge.targets")
        .with_unit("{target}")
        .with_description("Targets being scraped");
    targets.with_callback(move |gauge| gauge.observe(locked(&board.targets).len() as u64, &[])).build();
}

fn observe_discovery(meter: &Meter, board: &Arc<Board>) {
    let gauge = |name, about, read: fn(&Survey, &dyn opentelemetry::metrics::AsyncInstrument<u64>)| {
        let board = board.clone();
        let gauge = meter.u64_observable_gauge(name).with_description(about);
        gauge.with_callback(move |gauge| read(&locked(&board.survey), gauge)).build();
    };
    gauge("genai_bridge.discovery.up", "1 if the source of targets answers, else 0", |survey, gauge| {
        for source in &survey.sources {
            let is_up = source.answered && source.error.is_none();
            gauge.observe(is_up.into(), &[KeyValue::new("source", source.name.clone())]);
        }
    });
    gauge("genai_bridge.discovery.faults", "Pods and entries that are skipped for a mistake", |survey, gauge| {
        if !survey.sources.is_empty() {
            gauge.observe(survey.skipped.iter().filter(|skipped| skipped.is_fault).count() as u64, &[]);
        }
    });
}

fn observe_delivery(meter: &Meter, delivery: &Arc<Delivery>) {
    let one = |read: fn(Health) -> Option<u64>| {
        let delivery = delivery.clone();
        move |instrument: &dyn opentelemetry::metrics::AsyncInstrument<u64>| {
            read(delivery.health()).into_iter().for_each(|value| instrument.observe(value, &[]));
        }
    };
    let gauge = |name, unit, about, read| {
        meter.u64_observable_gauge(name).with_unit(unit).with_description(about).with_callback(one(read)).build();
    };
    gauge("genai_bridge.queue.size", "By", "Unsent data", |health| Some(health.queued_bytes as u64));
    gauge("genai_bridge.queue.points", "{point}", "Unsent points", |health| Some(health.queued_points as u64));
    gauge("genai_bridge.store.up", "", "1 if the last write to the store worked, else 0", |health| {
        health.store_works.map(u64::from)
    });

    let failures = meter.u64_observable_counter("genai_bridge.export.failures").with_unit("{request}");
    failures
        .with_description("Export requests that failed")
        .with_callback(one(|health| Some(health.failed_requests)))
        .build();
    let delivery = delivery.clone();
    let points = meter.u64_observable_counter("genai_bridge.export.points").with_unit("{point}");
    let points = points.with_description("Points, by what became of them").with_callback(move |counter| {
        let counts = delivery.health().points;
        let outcomes = [
            ("sent", counts.sent),
            ("merged", counts.merged),
            ("rejected", counts.rejected),
            ("expired", counts.expired),
        ];
        outcomes.into_iter().for_each(|(outcome, count)| counter.observe(count, &[KeyValue::new("outcome", outcome)]));
    });
    points.build();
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
