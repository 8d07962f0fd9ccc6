//! One scrape as the streams see it, and how a stream's sources add up in it.

use super::baseline::{BUCKETS, Baseline, COUNT, Change, SUM};
use super::book::ExportOptions;
use crate::pipeline::page::Page;
use crate::pipeline::plan::{Feed, Reading, Source, Stream};
use crate::support::otlp::{Encoder, Form, Numbers, Point};
use crate::support::time::Nanos;

pub(super) struct Round<'a> {
    pub page: &'a Page,
    pub sources: &'a [Source],
    pub baselines: &'a [Baseline],
    pub changes: &'a [Change],
    pub increases: &'a [f64],
    pub style: ExportOptions,
    pub now: Nanos,
    pub not_before: Nanos,
    pub last_good: Nanos,
    pub last_attempt: Nanos,
    /// The whole engine started anew.
    pub restarted: bool,
}

/// What a stream takes from one source in this round.
pub(super) enum Share {
    Nothing,
    Increase,
    /// All that it has counted.
    Whole,
}

/// A counting stream in one round.
pub(super) struct Inflow<'a> {
    pub round: &'a Round<'a>,
    pub stream: &'a Stream,
    pub form: Form,
    pub feeds: &'a [Feed],
}

impl<'a> Inflow<'a> {
    /// The sources on this page that add to the stream, by their position.
    fn adding(&self) -> impl Iterator<Item = usize> {
        let adding = self.feeds.iter().filter(|feed| !matches!(feed.reading, Reading::Zeros(_)));
        adding.map(|feed| feed.source).filter(|source| self.round.changes[*source].is_present())
    }

    pub fn changes(&self) -> impl Iterator<Item = &'a Change> {
        self.adding().map(|source| &self.round.changes[source])
    }

    /// The first of them, which gives the point its time.
    pub fn lead(&self) -> Option<(&'a Source, &'a Change)> {
        self.adding().next().map(|source| (&self.round.sources[source], &self.round.changes[source]))
    }

    /// The numbers of its source, if it has just one and takes that as it is.
    pub fn only_source(&self) -> Option<&'a [f64]> {
        match self.feeds {
            [Feed { source, reading: Reading::Whole }] => Some(&self.round.baselines[*source].numbers),
            _ => None,
        }
    }

    pub fn earliest_start(&self) -> Option<Nanos> {
        self.adding().map(|source| self.round.baselines[source].start).min()
    }

    /// Adds up each source's share in `sum`, and gives the number of zeros to subtract from it.
    pub fn gather(&self, share: impl Fn(&Change) -> Share, sum: &mut Vec<f64>) -> f64 {
        let Self { round, stream, form, feeds } = self;
        sum.clear();
        sum.resize(BUCKETS + if *form == Form::Histogram { stream.bounds.len() + 1 } else { 0 }, 0.0);
        let mut zeros = 0.0;
        for feed in feeds.iter().filter(|feed| round.changes[feed.source].is_present()) {
            let (change, baseline) = (&round.changes[feed.source], &round.baselines[feed.source]);
            let numbers = match share(change) {
                Share::Nothing => continue,
                Share::Increase => &round.increases[change.at..][..baseline.numbers.len()],
                Share::Whole => &baseline.numbers,
            };
            match feed.reading {
                Reading::Count => sum[COUNT] += numbers[COUNT],
                // `max` also turns the NaN of an absent sum into nothing.
                Reading::Sum => sum[COUNT] += numbers[SUM].max(0.0),
                Reading::Zeros(buckets) => zeros += numbers[BUCKETS..].iter().take(buckets as usize).sum::<f64>(),
                Reading::Whole => add_onto(sum, &stream.bounds, numbers, &round.sources[feed.source].bounds),
            }
        }
        zeros
    }

    pub fn write(&self, start: Nanos, time: Nanos, numbers: &[f64], out: &mut Encoder) {
        let Self { round: Round { page, .. }, stream, form, .. } = self;
        let Some((source, change)) = self.lead() else { return };
        let slot = source.replicas[0].slot;
        let sum = Some(numbers[SUM] * stream.scale).filter(|sum| !sum.is_nan());
        let sum = sum.map(|sum| if numbers[COUNT] == 0.0 { 0.0 } else { sum });
        let (numbers, buckets) = match form {
            Form::Histogram => (Numbers::Histogram { sum, buckets: &numbers[BUCKETS..] }, source.bounds.len() + 1),
            Form::Summary => {
                let (quantiles, values) = (&source.bounds, page.buckets(slot, source.bounds.len()));
                (Numbers::Summary { count: numbers[COUNT], sum: sum.unwrap_or(0.0), quantiles, values }, 0)
            }
            _ => (Numbers::Value(numbers[COUNT] * stream.scale), 0),
        };
        let has_exemplars = stream.verbatim && *form != Form::Summary && time == change.time;
        let exemplars: Vec<_> = if has_exemplars { page.exemplars(slot, buckets).collect() } else { Vec::new() };
        out.point(&stream.bytes, Point { start: start.min(time), time, numbers, exemplars: &exemplars });
    }
}

/// `into_bounds` are some of `bounds`, so each bucket falls whole into one.
fn add_onto(into: &mut [f64], into_bounds: &[f64], numbers: &[f64], bounds: &[f64]) {
    if into.len() == numbers.len() {
        return into.iter_mut().zip(numbers).for_each(|(total, number)| *total += number);
    }
    into[COUNT] += numbers[COUNT];
    into[SUM] += numbers[SUM];
    for (index, count) in numbers[BUCKETS..].iter().enumerate() {
        let upper = bounds.get(index).copied().unwrap_or(f64::INFINITY);
        into[BUCKETS + into_bounds.partition_point(|bound| *bound < upper)] += count;
    }
}
