//! One exported stream: adds up its sources' changes and writes its points.

use serde::{Deserialize, Serialize};

use super::baseline::{BUCKETS, Baseline, COUNT, Change, Event, SUM};
use super::book::Style;
use crate::exposition::{Exemplar, Page, Slot};
use crate::otlp::{Encoder, Form, Numbers, Point, Temporality};
use crate::time::{MILLISECOND, Nanos};
use crate::translate::{Feed, Reading, Source, Stream};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Total {
    pub id: u64,
    pub metric: u64,
    /// Laid out like a source's. Kept for cumulative points only.
    numbers: Box<[f64]>,
    bounds_id: u64,
    start: Nanos,
    /// Of the last point or baseline.
    pub time: Nanos,
    /// The family that feeds it, and when that took over from an alias.
    family: u64,
    switched: Nanos,
    /// Zeros that there was nothing to subtract from yet.
    owed_zeros: f64,
    /// A sum that came ahead of its count.
    early_sum: f64,
    /// The most sources that it has had at once.
    members: u32,
    /// Another stream of its metric may have exported its sources' past.
    successor: bool,
    /// A gauge whose last point had a value.
    pub live: bool,
}

/// One scrape, as the streams see it.
pub(super) struct Round<'a> {
    pub page: &'a Page,
    pub sources: &'a [Source],
    pub baselines: &'a [Baseline],
    pub changes: &'a [Change],
    pub increases: &'a [f64],
    pub style: Style,
    pub now: Nanos,
    pub not_before: Nanos,
    pub last_good: Nanos,
    pub last_attempt: Nanos,
    /// The whole engine started anew.
    pub restarted: bool,
}

impl Total {
    pub fn new(id: u64, metric: u64, successor: bool) -> Self {
        Self { id, metric, successor, ..Self::default() }
    }

    /// False for a gauge, which has nothing to remember once it has ended.
    pub fn holds_counts(&self) -> bool {
        self.family != 0
    }

    /// Forgets the running total, so that the stream begins anew when it resumes.
    pub fn suspend(&mut self, now: Nanos) {
        (self.numbers, self.time, self.successor) = (Box::default(), now, true);
    }

    pub fn write_level(
        &mut self,
        stream: &Stream,
        form: Form,
        groups: &[Box<[Slot]>],
        round: &Round,
        out: &mut Encoder,
    ) {
        // A mapped gauge is a quantity, so NaN and infinities are no reading.
        let reading = |slot: &Slot| round.page.value(*slot).filter(|value| stream.verbatim || value.is_finite());
        let highest = |slots: &[Slot]| slots.iter().filter_map(reading).reduce(f64::max);
        let Some(value) = groups.iter().filter_map(|slots| highest(slots)).reduce(|a, b| a + b) else {
            return self.end_level(stream, round.style, round.now, out);
        };
        let own_time = groups.first().filter(|_| stream.verbatim).and_then(|slots| round.page.timestamp(slots[0]));
        let time = own_time.unwrap_or(round.now);
        if time > self.time {
            if form == Form::Level && self.start == 0 {
                self.start = time;
            }
            (self.time, self.live) = (time, true);
            out.point(
                &stream.bytes,
                Point { start: self.start, time, numbers: Numbers::Value(value * stream.scale), exemplars: &[] },
            );
        }
    }

    pub fn end_level(&mut self, stream: &Stream, style: Style, now: Nanos, out: &mut Encoder) {
        if std::mem::take(&mut self.live) && style.stale_markers && now > self.time {
            self.time = now;
            out.point(&stream.bytes, Point { start: self.start, time: now, numbers: Numbers::NoValue, exemplars: &[] });
        }
    }

    pub fn write_count(
        &mut self,
        stream: &Stream,
        form: Form,
        feeds: &[Feed],
        round: &Round,
        sum: &mut Vec<f64>,
        out: &mut Encoder,
    ) {
        let adds = |feed: &&Feed| !matches!(feed.reading, Reading::Zeros(_)) && round.changes[feed.source].is_present();
        let Some(lead) = feeds.iter().find(adds) else {
            // Zeros that were counted now are subtracted when the histogram is back.
            self.owed_zeros += self.gather(stream, form, feeds, round, |_| false, sum);
            return;
        };
        let (source, time) = (&round.sources[lead.source], round.changes[lead.source].time);
        if std::mem::replace(&mut self.family, source.family) != source.family && self.time != 0 {
            self.switched = time;
        }
        let present =
            || feeds.iter().filter(adds).map(|feed| (&round.changes[feed.source], &round.baselines[feed.source]));
        let earliest_start = || present().map(|(_, baseline)| baseline.start).min().unwrap_or(time);
        let slot = source.replicas[0].slot;
        let exemplars: Vec<&Exemplar> = match stream.verbatim && form != Form::Summary {
            true => round.page.exemplars(slot, source.bounds.len() + usize::from(form == Form::Histogram)).collect(),
            false => Vec::new(),
        };
        let mut write = |start: Nanos, time, numbers: &[f64], exemplars: &[&Exemplar]| {
            let sum = Some(numbers[SUM] * stream.scale).filter(|sum| !sum.is_nan());
            let sum = sum.map(|sum| if numbers[COUNT] == 0.0 { 0.0 } else { sum });
            let numbers = match form {
                Form::Histogram => Numbers::Histogram { sum, buckets: &numbers[BUCKETS..] },
                Form::Summary => {
                    let values = round.page.buckets(slot, source.bounds.len());
                    Numbers::Summary {
                        count: numbers[COUNT],
                        sum: sum.unwrap_or(0.0),
                        quantiles: &source.bounds,
                        values,
                    }
                }
                _ => Numbers::Value(numbers[COUNT] * stream.scale),
            };
            out.point(&stream.bytes, Point { start: start.min(time), time, numbers, exemplars });
        };

        if round.style.temporality == Temporality::Delta && form != Form::Summary {
            let zeros = self.gather(stream, form, feeds, round, |_| false, sum);
            self.subtract(zeros, stream, sum);
            if present().any(|(change, _)| self.believes(change)) {
                let since =
                    [self.time, round.last_good].into_iter().find(|since| *since != 0).unwrap_or_else(earliest_start);
                self.hold_early_sum(form, sum);
                write(since.max(round.not_before), time, sum, &exemplars);
            }
            self.time = time;
            return;
        }

        let resets = present().filter(|(change, _)| matches!(change.event, Event::Reset { .. })).count();
        let continuing = present().any(|(change, _)| change.event == Event::Rose);
        let all_reset = !continuing && (round.restarted || resets >= self.members as usize);
        let members = present().count() as u32;
        if self.numbers.is_empty() || self.bounds_id != stream.bounds_id || all_reset {
            let past_is_exported = continuing && (self.successor || self.time != 0);
            self.owed_zeros = 0.0;
            let zeros = self.gather(
                stream,
                form,
                feeds,
                round,
                |change| !past_is_exported || change.event == Event::First { from_zero: false },
                sum,
            );
            self.subtract(zeros, stream, sum);
            let start = if past_is_exported { round.last_good.max(self.time) } else { earliest_start() };
            self.start = if start == self.start { time } else { start };
            (self.numbers, self.bounds_id, self.members) = (sum.as_slice().into(), stream.bounds_id, members);

            // Prometheus sees an increase only between two points.
            let from_zero = present().all(|(change, _)| change.counts()) && (past_is_exported || !continuing);
            let earliest = round.last_attempt.max(self.time).max(round.not_before) + MILLISECOND;
            let zero_time =
                if round.last_attempt == 0 { time.saturating_sub(MILLISECOND) } else { earliest }.max(self.start);
            if from_zero && form != Form::Summary && self.numbers[COUNT] > 0.0 && zero_time + MILLISECOND <= time {
                sum.iter_mut().for_each(|number| *number *= 0.0);
                write(self.start, zero_time, sum, &[]);
            }
        } else {
            let zeros = self.gather(stream, form, feeds, round, |_| false, sum);
            self.subtract(zeros, stream, sum);
            self.numbers.iter_mut().zip(&*sum).for_each(|(total, increase)| *total += increase);
            self.members = self.members.max(members);
        }
        self.time = time;
        write(self.start, time, &self.numbers, &exemplars);
    }

    /// An alias that returns has an increase that its stand-in already gave.
    fn believes(&self, change: &Change) -> bool {
        change.counts() && (change.event != Event::Rose || change.previously_seen >= self.switched)
    }

    /// Adds up into `sum` each feed's increase, or all its numbers where `whole` says so. Gives the zeros to subtract.
    fn gather(
        &self,
        stream: &Stream,
        form: Form,
        feeds: &[Feed],
        round: &Round,
        whole: impl Fn(&Change) -> bool,
        sum: &mut Vec<f64>,
    ) -> f64 {
        sum.clear();
        sum.resize(BUCKETS + if form == Form::Histogram { stream.bounds.len() + 1 } else { 0 }, 0.0);
        let mut zeros = 0.0;
        for feed in feeds {
            let (change, baseline) = (&round.changes[feed.source], &round.baselines[feed.source]);
            let numbers = match change.is_present() {
                true if whole(change) => &baseline.numbers,
                true if self.believes(change) => &round.increases[change.at..][..baseline.numbers.len()],
                _ => continue,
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

    fn subtract(&mut self, zeros: f64, stream: &Stream, sum: &mut [f64]) {
        self.owed_zeros += zeros;
        if self.owed_zeros > 0.0 {
            let bucket = BUCKETS + stream.bounds.partition_point(|bound| *bound < 0.0);
            let taken = self.owed_zeros.min(sum[bucket]);
            sum[bucket] -= taken;
            sum[COUNT] -= taken;
            self.owed_zeros -= taken;
        }
    }

    /// A page is not written at one instant, and a point with no count may have no sum.
    fn hold_early_sum(&mut self, form: Form, numbers: &mut [f64]) {
        if form == Form::Histogram {
            numbers[SUM] += std::mem::take(&mut self.early_sum);
            if numbers[COUNT] == 0.0 {
                self.early_sum = numbers[SUM].max(0.0);
            }
        }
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
