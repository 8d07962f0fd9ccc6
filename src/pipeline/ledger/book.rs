//! The ledger, and the order in which a scrape is entered in it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::balancer::Balancer;
use super::baseline::{Baseline, Change, Circumstances, Event};
use super::round::{Inflow, Round};
use super::total::Total;
use crate::pipeline::page::Page;
use crate::pipeline::plan::{Input, Plan};
use crate::support::otlp::{Encoder, Temporality};
use crate::support::time::{MILLISECOND, Nanos};

/// What the destination wants.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ExportOptions {
    pub temporality: Temporality,
    /// Whether it honours the no-recorded-value flag.
    pub stale_markers: bool,
}

/// When a scrape was made, and what is known about the target from elsewhere.
#[derive(Clone, Copy, Debug, Default)]
pub struct ScrapeContext {
    pub time: Nanos,
    /// Queued points of this target may end as late as this.
    pub not_before: Nanos,
    pub container_start: Option<Nanos>,
    /// No other bridge, and no earlier run of this one, can have counted this container.
    pub owned_since_start: bool,
    /// Earlier pages may have lacked series that the engine had, so an unknown one is not surely new.
    pub may_have_missed: bool,
}

impl ScrapeContext {
    pub fn at(time: Nanos) -> Self {
        Self { time, ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Outcome {
    /// Some series was reset.
    pub reset: bool,
    pub invalid_series: u64,
    /// Counters and histograms are stopped, because the address hides several servers.
    pub load_balancer: bool,
}

/// Buffers that all ledgers use in turn.
#[derive(Default)]
pub struct Scratch {
    changes: Vec<Change>,
    increases: Vec<f64>,
    sum: Vec<f64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Ledger {
    /// Those of the plan's sources, in its order, and then those that left the page.
    pub(super) baselines: Vec<Baseline>,
    pub(super) in_use: usize,
    /// Likewise for streams.
    pub(super) totals: Vec<Total>,
    /// What the last good page held.
    pub(super) present: Arc<[u64]>,
    dropped_lines: u64,
    /// Some baselines were let go, so an unknown series is not surely new.
    pub(super) forgot_series: bool,
    pub(super) last_good: Nanos,
    first_failure: Nanos,
    last_failure: Nanos,
    balancer: Balancer,
    #[serde(skip)]
    pub(super) plan: Option<Arc<Plan>>,
}

impl Ledger {
    /// A stored ledger. The time without a bridge is like a failed scrape: the engine may have restarted in it.
    pub fn restore(bytes: &[u8]) -> Result<Self, postcard::Error> {
        let mut ledger: Self = postcard::from_bytes(bytes)?;
        ledger.last_failure = ledger.last_attempt() + 1;
        Ok(ledger)
    }

    pub fn store(&self) -> Result<Vec<u8>, postcard::Error> {
        postcard::to_extend(self, Vec::with_capacity(4096))
    }

    /// Enters a good scrape and writes its points to `out`.
    pub fn record(
        &mut self,
        plan: &Arc<Plan>,
        page: &Page,
        context: ScrapeContext,
        style: ExportOptions,
        scratch: &mut Scratch,
        out: &mut Encoder,
    ) -> Outcome {
        let now = self.next_time(context);
        if !self.is_bound_to(plan) {
            // A line that was too malformed to identify may be the series that now looks new.
            let sees_births = !context.may_have_missed && page.dropped.lines >= self.dropped_lines;
            self.bind(plan, sees_births, style, now, out);
        }
        let around = Circumstances {
            now,
            last_good: self.last_good,
            last_failure: self.last_failure,
            watched_since: self.watched_since(context),
            process_start: Circumstances::process_start_on(page, plan.process_start),
            container_start: context.container_start,
            balancer_suspected: self.balancer.is_suspected(),
        };
        let Scratch { changes, increases, sum } = scratch;
        changes.clear();
        increases.clear();
        for (baseline, source) in self.baselines.iter_mut().zip(&plan.sources) {
            changes.push(baseline.advance(source, page, &around, increases));
        }

        let any = |holds: &dyn Fn(&Change) -> bool| changes.iter().any(holds);
        // A series that was away and returns lower only shows the same restart again.
        let fresh_reset =
            |change: &Change| matches!(change.event, Event::Reset { .. }) && change.previously_seen >= self.last_good;
        let restarted = any(&|change| change.event == Event::Reset { from_zero: true } && fresh_reset(change))
            && !any(&|change| change.event == Event::Rose && change.had_counted);
        let unexplained = any(&|change| change.event == Event::Reset { from_zero: false } && fresh_reset(change));
        self.balancer.note_scrape(unexplained);
        let outcome = Outcome {
            reset: any(&|change| matches!(change.event, Event::Reset { .. })),
            invalid_series: changes.iter().filter(|change| change.event == Event::Invalid).count() as u64,
            load_balancer: self.balancer.is_certain(),
        };
        if restarted {
            self.forget_the_old_process(changes);
        }

        let round = Round {
            page,
            sources: &plan.sources,
            baselines: &self.baselines,
            changes,
            increases,
            style,
            now,
            not_before: context.not_before,
            last_good: self.last_good,
            last_attempt: self.last_attempt(),
            restarted,
        };
        for metric in &plan.metrics {
            let form = metric.bytes.form;
            for (stream, total) in
                plan.streams[metric.streams.clone()].iter().zip(&mut self.totals[metric.streams.clone()])
            {
                match &stream.input {
                    Input::Levels(groups) => total.write_level(stream, form, groups, &round, out),
                    Input::Counts(_) if outcome.load_balancer => total.suspend(now),
                    Input::Counts(feeds) => total.write_count(&Inflow { round: &round, stream, form, feeds }, sum, out),
                }
            }
            out.end_metric(&metric.bytes);
        }
        (self.last_good, self.dropped_lines) = (now, page.dropped.lines);
        outcome
    }

    /// Enters a failed scrape, or the end of the watch.
    pub fn fail(&mut self, context: ScrapeContext, style: ExportOptions, out: &mut Encoder) {
        self.last_failure = self.next_time(context);
        if self.first_failure == 0 {
            self.first_failure = self.last_failure;
        }
        self.end_gauges(|_| true, style, self.last_failure, out);
    }

    /// Whether the page shows that the engine started anew after `since`.
    pub fn shows_restart(&self, plan: &Arc<Plan>, page: &Page, since: Nanos) -> bool {
        let process_start = Circumstances::process_start_on(page, plan.process_start);
        let was_reset =
            |baseline: &Baseline, source| baseline.seen >= since && baseline.would_reset(source, page, process_start);
        if self.balancer.is_suspected() {
            return false;
        }
        if self.is_bound_to(plan) {
            return self.baselines.iter().zip(&plan.sources).any(|(baseline, source)| was_reset(baseline, source));
        }
        let known: foldhash::HashMap<u64, &Baseline> = self.baselines.iter().map(|each| (each.id, each)).collect();
        plan.sources.iter().any(|source| known.get(&source.id).is_some_and(|baseline| was_reset(baseline, source)))
    }

    pub(super) fn end_gauges(
        &mut self,
        ends: impl Fn(u64) -> bool,
        style: ExportOptions,
        now: Nanos,
        out: &mut Encoder,
    ) {
        let Some(plan) = &self.plan else { return };
        for metric in &plan.metrics {
            for index in metric.streams.clone().filter(|index| ends(plan.streams[*index].id)) {
                self.totals[index].end_level(&plan.streams[index], style, now, out);
            }
            out.end_metric(&metric.bytes);
        }
    }

    /// Series that the new process has yet to show will start from zero, even if they return higher than before.
    fn forget_the_old_process(&mut self, changes: &[Change]) {
        self.baselines.truncate(self.in_use);
        self.forgot_series = false;
        for (baseline, _) in self.baselines.iter_mut().zip(changes).filter(|(_, change)| !change.is_present()) {
            *baseline = Baseline::new(baseline.id, true);
        }
    }

    /// A series whose start is later than this counts from zero, whatever else is known of it.
    fn watched_since(&self, context: ScrapeContext) -> Nanos {
        match (self.last_good, self.first_failure) {
            (0, _) if context.owned_since_start => 0,
            (0, 0) => Nanos::MAX,
            (0, first_failure) => first_failure,
            (last_good, _) => last_good,
        }
    }

    /// The time of the last scrape, good or failed.
    pub fn last_attempt(&self) -> Nanos {
        self.last_good.max(self.last_failure)
    }

    /// The moment's time, or just after the last one if the clock was set back.
    fn next_time(&self, context: ScrapeContext) -> Nanos {
        context.time.max(self.last_attempt().max(context.not_before) + MILLISECOND)
    }
}
