//! Collects the points that rules and passthrough ask for, and makes the streams and sources of a plan from them.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use super::model::{Feed, Input, Metric, Plan, Reading, Replica, Source, Stream, stable_id};
use super::settings::Options;
use crate::pipeline::page::{Family, Kind, Labels, Series};
use crate::support::otlp::{Attributes, Description, Form, MetricBytes, Scope, StreamBytes, Value, names};

pub(super) struct MetricDraft<'a> {
    pub description: Description,
    pub scope: Scope,
    pub points: BTreeMap<Attributes, PointDraft<'a>>,
}

pub(super) struct PointDraft<'a> {
    pub terms: Vec<Term<'a>>,
    pub scale: f64,
    /// The attributes that stay if the point is past the series limit.
    pub essential: Rc<Attributes>,
}

/// A series and its replicas.
pub(super) struct Term<'a> {
    pub family: &'a Family,
    pub identity: Labels,
    pub replicas: Vec<&'a Series>,
    pub reading: Reading,
}

pub(super) fn family_id(family: &Family) -> u64 {
    stable_id([&family.key])
}

pub(super) fn series_id(family: &Family, labels: &Labels) -> u64 {
    stable_id(labels.iter().flat_map(|(name, value)| [name, value]).chain([family.key.as_str()]))
}

/// Fills in the metrics, streams and sources of `plan`.
pub(super) fn finish(mut drafts: Vec<MetricDraft>, options: &Options, plan: &mut Plan) {
    let allowance = allowance(&drafts, options.max_series);
    plan.overflowed = drafts.iter_mut().map(|draft| draft.limit(allowance)).sum();
    drafts.sort_by(|a, b| a.scope.cmp(&b.scope));

    let mut source_index = HashMap::default();
    let mut scopes: BTreeMap<Scope, Arc<[u8]>> = BTreeMap::new();
    for MetricDraft { description, scope, points } in drafts {
        let form = description.form;
        let verbatim = description.prometheus_type.is_some();
        let metric_id = stable_id([&description.name, &scope.name]);
        let first = plan.streams.len();
        for (attributes, point) in points {
            let input = match form {
                Form::Gauge | Form::Level => {
                    let slots = |term: &Term| term.replicas.iter().map(|series| series.slot).collect();
                    Input::Levels(point.terms.iter().map(slots).collect())
                }
                _ => {
                    let feed = |term| feed(term, verbatim, &mut plan.sources, &mut source_index);
                    Input::Counts(point.terms.iter().map(feed).collect())
                }
            };
            let bounds = match form {
                Form::Histogram => merged_bounds(&point, options.bounds.get(&description.name), options),
                _ => Arc::default(),
            };
            let scaled: Vec<f64> = bounds.iter().map(|bound| bound * point.scale).collect();
            let bytes = match form {
                Form::Histogram if options.zero_bound => StreamBytes::starting_at_zero(&attributes, &scaled),
                _ => StreamBytes::new(form, &attributes, &scaled),
            };
            let identity = attributes.iter().flat_map(|(name, value)| [name.clone(), value.to_string()]);
            plan.streams.push(Stream {
                id: stable_id(identity.chain([metric_id.to_string()])),
                bytes,
                members_id: members_id(&attributes, &input, &plan.sources),
                input,
                scale: point.scale,
                bounds_id: bounds_id(form, &bounds),
                bounds,
                verbatim,
            });
        }
        let scope = scopes.entry(scope).or_insert_with_key(Scope::bytes).clone();
        let bytes = MetricBytes::new(description, scope);
        plan.metrics.push(Metric { bytes, streams: first..plan.streams.len() });
    }
    plan.evidence = (0..plan.sources.len()).filter(|position| !plan.sources[*position].verbatim).collect();
    plan.evidence.sort_unstable_by_key(|position| plan.sources[*position].id);
}

fn members_id(attributes: &Attributes, input: &Input, sources: &[Source]) -> Option<u64> {
    let Input::Counts(feeds) = input else { return None };
    let ids = feeds.iter().map(|feed| sources[feed.source].id.to_le_bytes());
    attributes.contains_key(names::OVERFLOW).then(|| stable_id(ids))
}

/// The most points that one metric may keep, so that one with runaway labels crowds out no other.
fn allowance(drafts: &[MetricDraft], mut limit: usize) -> usize {
    let mut sizes: Vec<usize> = drafts.iter().map(|draft| draft.points.len()).collect();
    sizes.sort_unstable();
    for (position, size) in sizes.iter().enumerate() {
        let share = limit / (sizes.len() - position);
        if *size > share {
            return share;
        }
        limit -= size;
    }
    usize::MAX
}

impl MetricDraft<'_> {
    /// Adds the counts past `allowance` into an overflow point, and drops such gauges. Gives how many were past it.
    fn limit(&mut self, allowance: usize) -> usize {
        let Some(first_past) = self.points.keys().nth(allowance).cloned() else { return 0 };
        let past = self.points.split_off(&first_past);
        let overflowed = past.len();
        if matches!(self.description.form, Form::Counter | Form::Histogram) {
            for PointDraft { terms, scale, essential } in past.into_values() {
                let mut attributes = (*essential).clone();
                attributes.insert(names::OVERFLOW.into(), Value::Boolean(true));
                self.points
                    .entry(attributes)
                    .or_insert(PointDraft { terms: Vec::new(), scale, essential })
                    .terms
                    .extend(terms);
            }
        }
        overflowed
    }
}

fn feed(term: &Term, verbatim: bool, sources: &mut Vec<Source>, index: &mut HashMap<u64, usize>) -> Feed {
    let form = match term.family.kind {
        Kind::Histogram => Form::Histogram,
        Kind::Summary => Form::Summary,
        _ => Form::Counter,
    };
    let mut id = series_id(term.family, &term.identity);
    if verbatim {
        // A sample with its own timestamp is on another clock than the mapped instruments, so it is watched apart.
        id ^= 1;
    }
    if index.get(&id).is_some_and(|known| sources[*known].form != form) {
        // A counter `x_total` and a histogram `x` have the same key.
        id = stable_id([id.to_le_bytes(), (form as u64).to_le_bytes()]);
    }
    let source = *index.entry(id).or_insert_with(|| {
        let bounds = term.replicas[0].bounds.clone();
        let alike = term.replicas.iter().filter(|series| series.bounds == bounds);
        let replica = |series: &&Series| Replica { slot: series.slot, series: series_id(term.family, &series.labels) };
        let replicas = alike.map(replica).collect();
        let bounds_id = bounds_id(form, if form == Form::Histogram { &bounds } else { &[] });
        let family = family_id(term.family);
        sources.push(Source { id, family, form, replicas, bounds, bounds_id, sum_is_counted: false, verbatim });
        sources.len() - 1
    });
    if term.reading == Reading::Sum {
        sources[source].sum_is_counted = true;
    }
    Feed { source, reading: term.reading }
}

fn bounds_id(form: Form, bounds: &[f64]) -> u32 {
    stable_id(bounds.iter().map(|bound| bound.to_le_bytes()).chain([(form as u64).to_le_bytes()])) as u32
}

/// Only bounds that every term has can be kept, or counts would have to be guessed.
fn merged_bounds(point: &PointDraft, chosen: Option<&Vec<f64>>, options: &Options) -> Arc<[f64]> {
    let mut all = point.terms.iter().filter(|term| term.reading == Reading::Whole).map(|term| &term.replicas[0].bounds);
    let Some(first) = all.next() else { return Arc::default() };
    let mut bounds = first.to_vec();
    for other in all.filter(|other| *other != first) {
        bounds.retain(|bound| other.binary_search_by(|each| each.total_cmp(bound)).is_ok());
    }
    if let Some(chosen) = chosen {
        // Some engines print bounds with rounding noise.
        bounds.retain(|bound| chosen.iter().any(|each| (each - bound * point.scale).abs() <= each.abs() * 1e-9));
    }
    // The bucket past the highest bound counts towards the limit, and so does the one that a bound of 0 adds.
    let other_buckets = if options.zero_bound { 2 } else { 1 };
    let max_bounds = options.max_buckets.map(|buckets| buckets.saturating_sub(other_buckets));
    if let Some(kept) = max_bounds.filter(|kept| *kept < bounds.len()) {
        bounds = (1..=kept).map(|step| bounds[step * bounds.len() / kept - 1]).collect();
    }
    if bounds.len() == first.len() { first.clone() } else { bounds.into() }
}
