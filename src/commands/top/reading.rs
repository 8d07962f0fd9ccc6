//! Picks what `top` shows out of one scrape's delta points.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::distribution::Distribution;
use crate::pipeline::mapping::{Catalog, Engine, LabelRules, Role};
use crate::support::otlp::{AnyPoint, FlatPoint, Value, names, string_attribute};
use crate::support::time::Nanos;

const FINISHED: &str = "inference.request.finished";
const FINISH_REASON: &str = "inference.finish_reason";
const STREAM: &str = "gen_ai.request.stream";
const TOKEN_TYPE: &str = "gen_ai.token.type";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Count {
    Input,
    Output,
    Cached,
    /// Requests that succeeded or failed, on an engine that tells which.
    Outcomes,
    Errors,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spread {
    FirstToken,
    InterToken,
    Queue,
    Duration,
    OutputLength,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Level {
    Running,
    Waiting,
    KvCache,
}

/// Each is indexed by its enum, and has `None` for what was not given.
pub type Counts = [Option<f64>; 5];
pub type Spreads = [Option<Distribution>; 5];
pub type Levels = [Option<f64>; 3];

impl Level {
    /// Caches differ in size, so their shares have no meaningful mean; the fullest is the one that preempts.
    pub fn combine(self, a: f64, b: f64) -> f64 {
        if self == Self::KvCache { a.max(b) } else { a + b }
    }
}

#[derive(Clone, Copy)]
enum Quantity {
    Count(Count),
    Spread(Spread),
    Level(Level),
}

const INSTRUMENTS: [(&str, Quantity); 12] = [
    ("inference.usage.input_tokens", Quantity::Count(Count::Input)),
    ("inference.usage.output_tokens", Quantity::Count(Count::Output)),
    ("inference.usage.cache_read.input_tokens", Quantity::Count(Count::Cached)),
    (FINISHED, Quantity::Count(Count::Outcomes)),
    ("gen_ai.server.time_to_first_token", Quantity::Spread(Spread::FirstToken)),
    ("inference.inter_token.duration", Quantity::Spread(Spread::InterToken)),
    ("inference.request.queue.duration", Quantity::Spread(Spread::Queue)),
    ("gen_ai.server.request.duration", Quantity::Spread(Spread::Duration)),
    ("gen_ai.client.token.usage", Quantity::Spread(Spread::OutputLength)),
    ("inference.request.running", Quantity::Level(Level::Running)),
    ("inference.request.waiting", Quantity::Level(Level::Waiting)),
    ("inference.kv_cache.utilization", Quantity::Level(Level::KvCache)),
];

/// What one scrape says of one model.
#[derive(Clone, Default)]
pub struct Reading {
    pub role: Option<Role>,
    /// The time in which the counts and spreads were gathered; `None` if there are none.
    pub period: Option<(Nanos, Nanos)>,
    pub counts: Counts,
    pub spreads: Spreads,
    pub levels: Levels,
}

/// By engine, the names that its instruments are exported under, which users can change.
pub struct Vocabulary(HashMap<String, HashMap<String, Quantity>>);

impl Vocabulary {
    pub fn new(catalog: &Catalog) -> Self {
        let of = |engine| {
            let useful = INSTRUMENTS.iter().filter(|(name, _)| *name != FINISHED || tells_finish_reasons(engine));
            useful
                .filter_map(|(name, quantity)| Some((catalog.exported_name(engine, name)?.into(), *quantity)))
                .collect()
        };
        Self(catalog.engines.iter().map(|(name, engine)| (name.clone(), of(engine))).collect())
    }

    /// By model, with an empty name where the page has none. Increases that began before `horizon` are left out.
    pub fn read(&self, points: &[FlatPoint], horizon: Nanos) -> BTreeMap<String, Reading> {
        let mut readings: BTreeMap<&str, Reading> = BTreeMap::new();
        for FlatPoint { metric, point, .. } in points.iter().filter(|flat| flat.point.has_value()) {
            let text = |key| string_attribute(point.attributes(), key);
            let quantity = text(names::PROVIDER).and_then(|engine| self.0.get(engine)?.get(&metric.name));
            let Some(&quantity) = quantity else { continue };
            let reading = readings.entry(text(names::MODEL).unwrap_or_default()).or_default();
            reading.role = reading.role.or_else(|| Role::named(text(names::ROLE)?));
            match quantity {
                Quantity::Level(level) => reading.enter_level(level, point.value()),
                _ if point.start() < horizon => continue,
                Quantity::Count(count) => reading.enter_count(count, point),
                Quantity::Spread(spread) => reading.enter_spread(spread, point),
            }
            if !matches!(quantity, Quantity::Level(_)) {
                // A series that missed some pages starts earlier, but that time has been counted.
                let (start, end) = reading.period.unwrap_or_default();
                reading.period = Some((start.max(point.start()), end.max(point.time())));
            }
        }
        readings.into_iter().map(|(model, reading)| (model.to_owned(), reading)).collect()
    }
}

/// Some engines show a reason only with their first error, so the page alone cannot tell.
fn tells_finish_reasons(engine: &Engine) -> bool {
    let renames = |labels: &LabelRules| labels.values().any(|rule| rule.rename.as_deref() == Some(FINISH_REASON));
    let mut sources = engine.rules.get(FINISHED).into_iter().flat_map(|rule| rule.sources());
    renames(&engine.labels) || sources.any(|from| renames(&from.labels) || from.attributes.contains_key(FINISH_REASON))
}

impl Reading {
    fn enter_level(&mut self, level: Level, value: f64) {
        let known = &mut self.levels[level as usize];
        *known = Some(known.map_or(value, |known| level.combine(known, value)));
    }

    fn enter_count(&mut self, count: Count, point: &AnyPoint) {
        let text = |key| string_attribute(point.attributes(), key);
        let mut add = |count: Count, applies: bool| {
            *self.counts[count as usize].get_or_insert(0.0) += if applies { point.value() } else { 0.0 };
        };
        // An abort is neither a success nor a failure, and only some engines count it as finished.
        add(count, text(FINISH_REASON) != Some("abort"));
        if count == Count::Outcomes {
            add(Count::Errors, text(names::ERROR_TYPE).is_some());
        }
    }

    fn enter_spread(&mut self, spread: Spread, point: &AnyPoint) {
        let AnyPoint::Histogram(point) = point else { return };
        let is_output = || string_attribute(&point.attributes, TOKEN_TYPE) == Some("output");
        let distribution = || Distribution::new(&point.explicit_bounds, &point.bucket_counts, point.sum);
        let is_not_streamed =
            || point.attributes.iter().any(|each| each.key == STREAM && Value::of(each) == Some(Value::Boolean(false)));
        let distribution = match spread {
            Spread::OutputLength if !is_output() => return,
            // Its empty buckets' bounds are possible caps too.
            Spread::OutputLength => distribution(),
            Spread::FirstToken if is_not_streamed() => Distribution::default(),
            _ => distribution().without_empty_buckets(),
        };
        self.spreads[spread as usize].get_or_insert_default().add(&distribution);
    }

    /// Takes in the reading that came next.
    pub fn extend(&mut self, next: &Self) {
        self.period = self.period.or(next.period).zip(next.period).map(|((start, _), (_, end))| (start, end));
        for (own, next) in self.counts.iter_mut().zip(next.counts) {
            *own = own.iter().copied().chain(next).reduce(|a, b| a + b);
        }
        for (own, next) in self.spreads.iter_mut().zip(&next.spreads) {
            next.iter().for_each(|next| own.get_or_insert_default().add(next));
        }
        self.levels = next.levels;
    }
}
