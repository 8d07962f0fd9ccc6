//! The numbers of a page's counters and histograms, taken off the page so that they can be held and stored.

use std::sync::Arc;

use foldhash::HashMap;

use super::context::ScrapeContext;
use crate::pipeline::page::{Page, Slot};
use crate::pipeline::plan::{Plan, Source};
use crate::state::records::{PageCountsRecord, SeriesCountsRecord};
use crate::support::otlp::Form;
use crate::support::time::Nanos;

/// A series' numbers are its value or count, its sum (NaN for none), and then each bucket's own count.
pub(super) const COUNT: usize = 0;
pub(super) const SUM: usize = 1;
pub(super) const BUCKETS: usize = 2;

#[derive(Clone, Debug)]
pub(super) struct SeriesCounts {
    pub id: u64,
    pub bounds_id: u32,
    /// Its `_created` time.
    pub created: Option<Nanos>,
    /// The timestamp on its line, for a series that is passed through.
    pub sample_time: Option<Nanos>,
    /// How many replicated ranks showed it.
    pub replicas: u16,
    /// Where its numbers stand among the page's.
    numbers: std::ops::Range<usize>,
}

#[derive(Clone, Default)]
pub(super) struct PageCounts {
    /// `None` if the plan is not known yet, as for counts from the store.
    pub plan: Option<Arc<Plan>>,
    /// One for each of the plan's sources; `None` if the page does not show it, or shows impossible numbers.
    pub series: Vec<Option<SeriesCounts>>,
    numbers: Vec<f64>,
    pub invalid_series: u64,
    pub dropped_lines: u64,
    pub may_have_missed: bool,
    /// The ids of series that the page had and its adopted plan lacks.
    pub orphans: Vec<u64>,
}

impl PageCounts {
    pub fn read(plan: &Arc<Plan>, page: &Page, context: &ScrapeContext) -> Self {
        Self::read_some(plan, page, context, |_| true)
    }

    /// Leaves out the series that are passed through.
    pub fn read_evidence(plan: &Arc<Plan>, page: &Page, context: &ScrapeContext) -> Self {
        Self::read_some(plan, page, context, |source| !source.verbatim)
    }

    fn read_some(plan: &Arc<Plan>, page: &Page, context: &ScrapeContext, wanted: fn(&Source) -> bool) -> Self {
        let room =
            plan.sources.iter().filter(|source| wanted(source)).map(|source| BUCKETS + source.bounds.len() + 1).sum();
        let mut counts = Self {
            plan: Some(plan.clone()),
            series: Vec::with_capacity(plan.sources.len()),
            numbers: Vec::with_capacity(room),
            invalid_series: 0,
            dropped_lines: page.dropped.lines,
            may_have_missed: context.may_have_missed,
            orphans: Vec::new(),
        };
        for source in &plan.sources {
            let series = if wanted(source) { counts.read_series(source, page) } else { None };
            counts.series.push(series);
        }
        counts
    }

    pub fn numbers_of(&self, series: &SeriesCounts) -> &[f64] {
        &self.numbers[series.numbers.clone()]
    }

    /// Lines the series up with the sources of `plan`. False if some that had counted are not among those.
    pub fn adopt(&mut self, plan: &Arc<Plan>) -> bool {
        let mut by_id: HashMap<u64, SeriesCounts> =
            std::mem::take(&mut self.series).into_iter().flatten().map(|series| (series.id, series)).collect();
        let fitting = |source: &Source| by_id.remove(&source.id).filter(|series| fits(series, source));
        self.series = plan.sources.iter().map(fitting).collect();
        self.plan = Some(plan.clone());
        self.orphans = by_id.keys().copied().collect();
        by_id.values().all(|series| self.numbers_of(series)[COUNT] == 0.0)
    }

    fn read_series(&mut self, source: &Source, page: &Page) -> Option<SeriesCounts> {
        let shown = || source.replicas.iter().filter_map(|replica| Some((replica.slot, page.value(replica.slot)?)));
        // The replica that has counted most stands for all, because a silent rank shows zeros.
        let (slot, count) =
            shown().reduce(|best, next| if next.1 > best.1 || best.1.is_nan() { next } else { best })?;
        let first = self.numbers.len();
        if append_numbers(source, page, slot, count, &mut self.numbers).is_none() {
            self.numbers.truncate(first);
            self.invalid_series += 1;
            return None;
        }
        Some(SeriesCounts {
            id: source.id,
            bounds_id: source.bounds_id,
            created: source.replicas.iter().filter_map(|replica| page.created(replica.slot)).min(),
            sample_time: if source.verbatim { page.timestamp(slot) } else { None },
            replicas: shown().count() as u16,
            numbers: first..self.numbers.len(),
        })
    }

    pub fn to_record(&self) -> PageCountsRecord {
        let series = self.series.iter().flatten().map(|series| SeriesCountsRecord {
            id: series.id,
            bounds_id: series.bounds_id,
            created: series.created,
            sample_time: series.sample_time,
            replicas: series.replicas,
            numbers: self.numbers_of(series).to_vec(),
        });
        PageCountsRecord {
            series: series.collect(),
            dropped_lines: self.dropped_lines,
            may_have_missed: self.may_have_missed,
        }
    }

    pub fn from_record(record: PageCountsRecord) -> Self {
        let mut counts =
            Self { dropped_lines: record.dropped_lines, may_have_missed: record.may_have_missed, ..Self::default() };
        for series in record.series.into_iter().filter(|series| series.numbers.len() >= BUCKETS) {
            let first = counts.numbers.len();
            counts.numbers.extend(series.numbers);
            counts.series.push(Some(SeriesCounts {
                id: series.id,
                bounds_id: series.bounds_id,
                created: series.created,
                sample_time: series.sample_time,
                replicas: series.replicas,
                numbers: first..counts.numbers.len(),
            }));
        }
        counts
    }
}

fn fits(series: &SeriesCounts, source: &Source) -> bool {
    series.bounds_id == source.bounds_id && series.numbers.len() == length_of(source.form, &source.bounds)
}

/// How many numbers a series of this form has.
pub(super) fn length_of(form: Form, bounds: &[f64]) -> usize {
    if form == Form::Histogram { BUCKETS + bounds.len() + 1 } else { BUCKETS }
}

/// `None` for numbers that no counter or histogram can have.
fn append_numbers(source: &Source, page: &Page, slot: Slot, count: f64, out: &mut Vec<f64>) -> Option<()> {
    if !count.is_finite() || count < 0.0 {
        return None;
    }
    out.push(count);
    out.push(page.sum(slot).filter(|sum| sum.is_finite()).unwrap_or(f64::NAN));
    if source.form != Form::Histogram {
        return Some(());
    }
    let mut below = 0.0;
    for running in page.buckets(slot, source.bounds.len() + 1) {
        let running = running.filter(|running| *running >= below && *running == (*running as i64) as f64)?;
        out.push(running - below);
        below = running;
    }
    (below == count).then_some(())
}
