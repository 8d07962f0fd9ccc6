//! What one stream takes from its sources on one page, and how its points are written.

use super::baseline::{Baseline, Event};
use crate::pipeline::ledger::page_counts::{BUCKETS, COUNT, SUM, length_of};
use crate::pipeline::page::Page;
use crate::pipeline::plan::{Feed, Reading, Source, Stream};
use crate::support::otlp::{Encoder, Form, Numbers, Point};
use crate::support::time::Nanos;

/// What one page did to one source.
#[derive(Clone, Copy)]
pub(super) struct Change {
    pub event: Event,
    /// Where its increase stands among the page's.
    pub position: usize,
    /// When its reading before this one was scraped.
    pub previously_seen: Nanos,
    /// The timestamp on its line, for a series that is passed through.
    pub sample_time: Option<Nanos>,
}

/// One page as the streams see it. The first three are in the order of the plan's sources.
pub(super) struct PageChanges<'a> {
    pub sources: &'a [Source],
    pub baselines: &'a [Baseline],
    pub changes: &'a [Change],
    pub increases: &'a [f64],
    /// For exemplars and quantiles. `None` for a page that was held.
    pub page: Option<&'a Page>,
    /// When it was scraped.
    pub at: Nanos,
    /// The timestamp of its points.
    pub stamp: Nanos,
    /// Points of the target were written up to this time. 0 before the first.
    pub previous_stamp: Nanos,
    /// The timestamp of the last page whose counts were written. 0 before the first.
    pub last_written: Nanos,
    pub not_before: Nanos,
    /// The start of the process or its container, for series without `_created`.
    pub process_start: Option<Nanos>,
    /// The whole engine counts from zero.
    pub is_restart: bool,
    pub server_epoch: Option<u64>,
}

pub(super) struct Inflow<'a> {
    pub page: &'a PageChanges<'a>,
    pub stream: &'a Stream,
    pub form: Form,
    pub feeds: &'a [Feed],
}

impl<'a> Inflow<'a> {
    /// The positions of the sources that add to the stream, as opposed to counting its zeros.
    pub fn adding(&self) -> impl Iterator<Item = usize> {
        self.feeds.iter().filter(|feed| !matches!(feed.reading, Reading::Zeros(_))).map(|feed| feed.source)
    }

    /// The changes of those that are on the page.
    pub fn changes(&self) -> impl Iterator<Item = &'a Change> {
        self.adding().map(|source| &self.page.changes[source]).filter(|change| change.event != Event::Missing)
    }

    /// The first of those sources.
    pub fn lead(&self) -> Option<(&'a Source, &'a Change)> {
        let source = self.adding().find(|source| self.page.changes[*source].event != Event::Missing)?;
        Some((&self.page.sources[source], &self.page.changes[source]))
    }

    /// The timestamp of the stream's point.
    pub fn time(&self) -> Nanos {
        self.lead().and_then(|(_, change)| change.sample_time).unwrap_or(self.page.stamp)
    }

    /// The earliest start that the page or the pod gives for its sources, unless that is in the future.
    pub fn stated_start(&self) -> Option<Nanos> {
        let created = self.adding().filter_map(|source| self.page.baselines[source].created).min();
        created.or(self.page.process_start).filter(|start| *start <= self.time())
    }

    /// What sets the engine's own total apart from others that could have the stream's name, in this run or a later one.
    pub fn usual_epoch(&self) -> Option<u64> {
        self.stream.members_id.into_iter().chain(self.page.server_epoch).reduce(|a, b| a ^ b)
    }

    pub fn length(&self) -> usize {
        length_of(self.form, &self.stream.bounds)
    }

    /// Adds up in `sum` the increases of the sources that `counts`. Gives the number of zeros to subtract from it.
    pub fn add_increases(&self, counts: impl Fn(&Change) -> bool, sum: &mut Vec<f64>) -> f64 {
        self.add_up(sum, |source| {
            let change = &self.page.changes[source];
            let length = self.page.baselines[source].numbers.len();
            let is_counted = change.event != Event::Missing && counts(change);
            is_counted.then(|| &self.page.increases[change.position..][..length])
        })
    }

    /// The same for the engine's own totals, as last read.
    pub fn add_totals(&self, sum: &mut Vec<f64>) -> f64 {
        self.add_up(sum, |source| {
            let numbers = &*self.page.baselines[source].numbers;
            let source = &self.page.sources[source];
            (numbers.len() == length_of(source.form, &source.bounds)).then_some(numbers)
        })
    }

    fn add_up(&self, sum: &mut Vec<f64>, numbers_of: impl Fn(usize) -> Option<&'a [f64]>) -> f64 {
        sum.clear();
        sum.resize(self.length(), 0.0);
        let mut zeros = 0.0;
        for feed in self.feeds {
            let Some(numbers) = numbers_of(feed.source) else { continue };
            match feed.reading {
                Reading::Count => sum[COUNT] += numbers[COUNT],
                // `max` also turns the NaN of an absent sum into nothing.
                Reading::Sum => sum[COUNT] += numbers[SUM].max(0.0),
                Reading::Zeros(buckets) => zeros += numbers[BUCKETS..].iter().take(buckets as usize).sum::<f64>(),
                Reading::Whole => add_onto(sum, &self.stream.bounds, numbers, &self.page.sources[feed.source].bounds),
            }
        }
        zeros
    }

    /// Takes as many samples of zero out of the histogram `numbers` as their bucket has. Gives how many are left.
    pub fn subtract_zeros(&self, zeros: f64, numbers: &mut [f64]) -> f64 {
        if zeros == 0.0 || self.form != Form::Histogram {
            return 0.0;
        }
        let bucket = BUCKETS + self.stream.bounds.partition_point(|bound| *bound < 0.0);
        let taken = zeros.min(numbers[bucket]);
        numbers[bucket] -= taken;
        numbers[COUNT] -= taken;
        zeros - taken
    }

    /// `epoch` makes the point part of another stream than the usual one.
    pub fn write(&self, start: Nanos, time: Nanos, numbers: &[f64], epoch: Option<u64>, out: &mut Encoder) {
        let Self { stream, form, .. } = self;
        let sum = Some(numbers[SUM] * stream.scale).filter(|sum| !sum.is_nan());
        let sum = sum.map(|sum| if numbers[COUNT] == 0.0 { 0.0 } else { sum });
        // Exemplars and quantiles belong to the page's own point, not to one that opens a stream.
        let origin = self.page.page.filter(|_| stream.verbatim && time == self.time()).zip(self.lead());
        let origin = origin.map(|(page, (source, _))| (page, source.replicas[0].slot, &*source.bounds));
        let mut exemplars = Vec::new();
        let numbers = match form {
            Form::Histogram => {
                exemplars
                    .extend(origin.into_iter().flat_map(|(page, slot, bounds)| page.exemplars(slot, bounds.len() + 1)));
                Numbers::Histogram { sum, buckets: &numbers[BUCKETS..] }
            }
            Form::Summary => {
                let (quantiles, values) = match origin {
                    Some((page, slot, quantiles)) => (quantiles, page.buckets(slot, quantiles.len())),
                    None => (&[][..], &[][..]),
                };
                Numbers::Summary { count: numbers[COUNT], sum: sum.unwrap_or(0.0), quantiles, values }
            }
            _ => {
                exemplars.extend(origin.into_iter().flat_map(|(page, slot, _)| page.exemplars(slot, 0)));
                Numbers::Value(numbers[COUNT] * stream.scale)
            }
        };
        let point = Point { start: start.min(time), time, numbers, exemplars: &exemplars };
        match epoch {
            None => out.point(&stream.bytes, point),
            Some(epoch) => out.point(&stream.bytes.with_epoch(*form, epoch), point),
        }
    }
}

pub(super) fn add_to(total: &mut [f64], increase: &[f64]) {
    for (total, increase) in total.iter_mut().zip(increase) {
        *total += increase;
    }
}

/// `into_bounds` are some of `bounds`, so each bucket falls whole into one.
fn add_onto(into: &mut [f64], into_bounds: &[f64], numbers: &[f64], bounds: &[f64]) {
    if into.len() == numbers.len() {
        return add_to(into, numbers);
    }
    into[COUNT] += numbers[COUNT];
    into[SUM] += numbers[SUM];
    for (index, count) in numbers[BUCKETS..].iter().enumerate() {
        let upper = bounds.get(index).copied().unwrap_or(f64::INFINITY);
        into[BUCKETS + into_bounds.partition_point(|bound| *bound < upper)] += count;
    }
}
