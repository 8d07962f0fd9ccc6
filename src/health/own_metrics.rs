//! The bridge's own instruments.

use std::sync::Arc;

use opentelemetry::KeyValue;
use opentelemetry::metrics::{AsyncInstrument, Meter};

use super::registry::{HealthRegistry, TargetHealth};
use crate::output::Delivery;
use crate::support::sync::locked;

type Observer<'a> = &'a dyn AsyncInstrument<f64>;

#[derive(Clone, Copy)]
enum Kind {
    Gauge,
    Counter,
}

/// The kind, the name after `genai_bridge.`, the unit and the description.
type About = (Kind, &'static str, &'static str, &'static str);

type OfTarget = (About, fn(&TargetHealth) -> f64);
type OfBridge = (About, fn(&HealthRegistry, &Delivery, Observer));

const OF_EACH_TARGET: [OfTarget; 5] = [
    ((Kind::Gauge, "target.up", "", "1 if the last scrape was good, else 0"), |health| health.error.is_none().into()),
    ((Kind::Gauge, "scrape.duration", "s", "Time that the last scrape took"), |health| health.duration.as_secs_f64()),
    (
        (Kind::Gauge, "target.missing_instruments", "{instrument}", "Expected instruments that the page lacks"),
        |health| health.missing.len() as f64,
    ),
    ((Kind::Counter, "scrape.dropped_lines", "{line}", "Bad lines and series"), |health| health.dropped as f64),
    ((Kind::Counter, "target.resets", "{reset}", "Scrapes that found a series reset"), |health| health.resets as f64),
];

const OF_THE_BRIDGE: [OfBridge; 11] = [
    (
        (Kind::Gauge, "target.warning", "", "1 for each kind of trouble with the last good page"),
        |registry, _, gauge| {
            for (id, health) in locked(&registry.targets).iter() {
                for notice in &health.notices {
                    gauge.observe(1.0, &[KeyValue::new("reason", notice.kind()), KeyValue::new("target", id.clone())]);
                }
            }
        },
    ),
    ((Kind::Counter, "target.readings_left_out", "{reading}", "Readings left out in doubt"), |registry, _, counter| {
        // Most targets have none, and a series for each would be paid for at the backend.
        for (id, health) in locked(&registry.targets).iter().filter(|(_, health)| health.left_out > 0) {
            counter.observe(health.left_out as f64, &[KeyValue::new("target", id.clone())]);
        }
    }),
    ((Kind::Gauge, "targets", "{target}", "Targets being scraped"), |registry, _, gauge| {
        gauge.observe(locked(&registry.targets).len() as f64, &[])
    }),
    ((Kind::Gauge, "discovery.up", "", "1 if the source of targets answers, else 0"), |registry, _, gauge| {
        for source in &locked(&registry.survey).sources {
            gauge.observe(
                (source.answered && source.error.is_none()).into(),
                &[KeyValue::new("source", source.name.clone())],
            );
        }
    }),
    ((Kind::Gauge, "discovery.faults", "", "Pods and entries that are skipped for a mistake"), |registry, _, gauge| {
        let survey = locked(&registry.survey);
        if !survey.sources.is_empty() {
            gauge.observe(survey.skipped.iter().filter(|skipped| skipped.is_fault).count() as f64, &[]);
        }
    }),
    ((Kind::Gauge, "queue.size", "By", "Unsent data"), |_, delivery, gauge| {
        gauge.observe(delivery.health().queued_bytes as f64, &[])
    }),
    ((Kind::Gauge, "queue.points", "{point}", "Unsent points"), |_, delivery, gauge| {
        gauge.observe(delivery.health().queued_points as f64, &[])
    }),
    ((Kind::Gauge, "store.up", "", "1 if the last write to the store worked, else 0"), |_, delivery, gauge| {
        delivery.health().store_works.into_iter().for_each(|works| gauge.observe(works.into(), &[]));
    }),
    ((Kind::Counter, "log.dropped_lines", "{line}", "Log lines that standard error did not take"), |_, _, counter| {
        counter.observe(crate::support::log::dropped_lines() as f64, &[]);
    }),
    ((Kind::Counter, "export.failures", "{request}", "Export requests that failed"), |_, delivery, counter| {
        counter.observe(delivery.health().failed_requests as f64, &[]);
    }),
    ((Kind::Counter, "export.points", "{point}", "Points, by what became of them"), |_, delivery, counter| {
        let counts = delivery.health().points;
        for (outcome, count) in [
            ("sent", counts.sent),
            ("merged", counts.merged),
            ("rejected", counts.rejected),
            ("expired", counts.expired),
        ] {
            counter.observe(count as f64, &[KeyValue::new("outcome", outcome)]);
        }
    }),
];

/// Whether the instrument has a series for each target.
pub(super) fn is_per_target(name: &str) -> bool {
    name.starts_with("genai_bridge.target.") || name.starts_with("genai_bridge.scrape.")
}

pub(super) fn register(meter: &Meter, registry: &Arc<HealthRegistry>, delivery: &Arc<Delivery>) {
    for (about, read) in OF_EACH_TARGET {
        let registry = registry.clone();
        observe(meter, about, move |instrument| {
            for (id, health) in locked(&registry.targets).iter().filter(|(_, health)| health.last_scrape.is_some()) {
                instrument.observe(read(health), &[KeyValue::new("target", id.clone())]);
            }
        });
    }
    for (about, read) in OF_THE_BRIDGE {
        let (registry, delivery) = (registry.clone(), delivery.clone());
        observe(meter, about, move |instrument| read(&registry, &delivery, instrument));
    }
}

fn observe(meter: &Meter, (kind, name, unit, about): About, callback: impl Fn(Observer) + Send + Sync + 'static) {
    let name = format!("genai_bridge.{name}");
    match kind {
        Kind::Gauge => drop(
            meter.f64_observable_gauge(name).with_unit(unit).with_description(about).with_callback(callback).build(),
        ),
        Kind::Counter => drop(
            meter.f64_observable_counter(name).with_unit(unit).with_description(about).with_callback(callback).build(),
        ),
    }
}
