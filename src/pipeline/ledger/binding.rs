//! Lines a ledger's entries up with a new plan, so that a scrape needs no lookups.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::baseline::Baseline;
use super::book::{ExportOptions, Ledger};
use super::total::Total;
use crate::pipeline::plan::{Input, Plan, Source};
use crate::support::otlp::Encoder;
use crate::support::time::Nanos;

/// How many series that left the page are remembered for one target.
const MAX_ABSENT: usize = 50_000;

impl Ledger {
    pub(super) fn is_bound_to(&self, plan: &Arc<Plan>) -> bool {
        self.plan.as_ref().is_some_and(|bound| Arc::ptr_eq(bound, plan))
    }

    pub(super) fn bind(
        &mut self,
        plan: &Arc<Plan>,
        sees_births: bool,
        style: ExportOptions,
        now: Nanos,
        out: &mut Encoder,
    ) {
        let staying: HashSet<u64> = plan.streams.iter().map(|stream| stream.id).collect();
        self.end_gauges(|id| !staying.contains(&id), style, now, out);
        self.end_mirrors();
        self.bind_baselines(plan, sees_births && self.last_good != 0 && !self.forgot_series);
        self.bind_totals(plan);
        self.present = plan.present.clone();
        self.plan = Some(plan.clone());
    }

    fn end_mirrors(&mut self) {
        for (stream, total) in self.plan.iter().flat_map(|plan| &plan.streams).zip(&mut self.totals) {
            if let Input::Counts(feeds) = &stream.input {
                feeds.iter().for_each(|feed| total.keep_own_numbers(&self.baselines[feed.source]));
            }
        }
    }

    fn bind_baselines(&mut self, plan: &Plan, sees_births: bool) {
        let old = std::mem::take(&mut self.baselines).into_iter().enumerate();
        let mut known: HashMap<_, _> =
            old.map(|(index, baseline)| (baseline.id, (index < self.in_use, baseline))).collect();
        let was_on_page = |source: &Source| {
            let mut ids = source.replicas.iter().map(|replica| replica.series).chain([source.family]);
            ids.any(|id| self.present.binary_search(&id).is_ok())
        };
        let baseline = |source: &Source| match known.remove(&source.id) {
            Some((true, baseline)) => baseline,
            // It counted while no rule used it: a changed mapping or setting must not export that as one spike.
            _ if was_on_page(source) => Baseline::new(source.id, false),
            Some((false, baseline)) => baseline,
            None => Baseline::new(source.id, sees_births),
        };
        let mut baselines: Vec<_> = plan.sources.iter().map(baseline).collect();
        self.in_use = baselines.len();
        self.forgot_series |= known.len() > MAX_ABSENT;
        append_most_recent(&mut baselines, known.into_values().map(|(_, baseline)| baseline), |baseline| baseline.seen);
        self.baselines = baselines;
    }

    fn bind_totals(&mut self, plan: &Plan) {
        let exported: HashSet<u32> = self.totals.iter().map(|total| total.metric).collect();
        let mut known: HashMap<_, _> =
            std::mem::take(&mut self.totals).into_iter().map(|total| (total.id, total)).collect();
        for metric in &plan.metrics {
            for stream in &plan.streams[metric.streams.clone()] {
                let new = || Total::new(stream.id, metric.id, exported.contains(&metric.id));
                self.totals.push(known.remove(&stream.id).unwrap_or_else(new));
            }
        }
        append_most_recent(&mut self.totals, known.into_values().filter(Total::holds_counts), |total| total.time);
    }
}

fn append_most_recent<T>(entries: &mut Vec<T>, absent: impl Iterator<Item = T>, time: impl Fn(&T) -> Nanos) {
    let in_use = entries.len();
    entries.extend(absent);
    if entries.len() - in_use > MAX_ABSENT {
        entries[in_use..].sort_unstable_by_key(|entry| Reverse(time(entry)));
        entries.truncate(in_use + MAX_ABSENT);
    }
    entries.shrink_to_fit();
}
