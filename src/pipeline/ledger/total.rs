//! One exported stream: its start, its running total, and its points.

use serde::{Deserialize, Serialize};

use super::baseline::{BUCKETS, Baseline, COUNT, Change, Event, SUM};
use super::book::ExportOptions;
use super::round::{Inflow, Round, Share};
use crate::pipeline::page::Slot;
use crate::pipeline::plan::Stream;
use crate::support::otlp::{Encoder, Form, Numbers, Point, Temporality};
use crate::support::time::{MILLISECOND, Nanos};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Total {
    pub id: u64,
    pub metric: u32,
    /// Laid out like a source's. Kept for cumulative points only.
    numbers: Box<[f64]>,
    /// Its numbers are those of its only source, and are not kept a second time.
    mirrors: bool,
    bounds_id: u32,
    start: Nanos,
    /// Of the last point or baseline.
    pub time: Nanos,
    /// The family that last counted for it, when that was, and when an alias last did.
    family: u32,
    counted: Nanos,
    switched: Nanos,
    /// Zeros that there was nothing to subtract from yet.
    owed_zeros: u32,
    /// A sum that came ahead of its count.
    early_sum: f64,
    /// The most sources that it has had at once.
    members: u32,
    /// Another stream of its metric may have exported its sources' past.
    successor: bool,
    /// A gauge whose last point had a value.
    pub live: bool,
}

impl Total {
    pub fn new(id: u64, metric: u32, successor: bool) -> Self {
        Self { id, metric, successor, ..Self::default() }
    }

    /// False for a gauge, which has nothing to remember once it has ended.
    pub fn holds_counts(&self) -> bool {
        self.family != 0
    }

    /// Before its sources change, which may leave it more than a mirror of `source`.
    pub fn keep_own_numbers(&mut self, source: &Baseline) {
        if std::mem::take(&mut self.mirrors) {
            self.numbers = source.numbers.clone();
        }
    }

    /// Forgets the running total, so that the stream begins anew when it resumes.
    pub fn suspend(&mut self, now: Nanos) {
        (self.numbers, self.mirrors, self.time, self.successor) = (Box::default(), false, now, true);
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

    pub fn end_level(&mut self, stream: &Stream, style: ExportOptions, now: Nanos, out: &mut Encoder) {
        if std::mem::take(&mut self.live) && style.stale_markers && now > self.time {
            self.time = now;
            out.point(&stream.bytes, Point { start: self.start, time: now, numbers: Numbers::NoValue, exemplars: &[] });
        }
    }

    /// `sum` is room to work in.
    pub fn write_count(&mut self, inflow: &Inflow, sum: &mut Vec<f64>, out: &mut Encoder) {
        let Some((source, change)) = inflow.lead() else {
            // Zeros that were counted now are subtracted when the histogram is back.
            self.owed_zeros = self.owed_zeros.saturating_add(inflow.gather(|change| self.share(change), sum) as u32);
            return;
        };
        if self.family == 0 || change.counts() {
            let family = source.family as u32 | 1;
            if std::mem::replace(&mut self.family, family) != family {
                self.switched = self.counted;
            }
            self.counted = change.time;
        }
        if inflow.round.style.temporality == Temporality::Delta && inflow.form != Form::Summary {
            self.write_delta(inflow, change.time, sum, out);
        } else {
            self.write_cumulative(inflow, change, sum, out);
        }
        self.time = change.time;
    }

    fn write_delta(&mut self, inflow: &Inflow, time: Nanos, sum: &mut Vec<f64>, out: &mut Encoder) {
        self.net(inflow, Self::share, sum);
        if inflow.changes().all(|change| matches!(self.share(change), Share::Nothing)) {
            return;
        }
        // A page is not written at one instant, and a point with no count may have no sum.
        if inflow.form == Form::Histogram {
            sum[SUM] += std::mem::take(&mut self.early_sum);
            if sum[COUNT] == 0.0 {
                self.early_sum = sum[SUM].max(0.0);
            }
        }
        let since = [self.time, inflow.round.last_good].into_iter().find(|since| *since != 0);
        inflow.write(since.or(inflow.earliest_start()).unwrap_or(time).max(inflow.round.not_before), time, sum, out);
    }

    fn write_cumulative(&mut self, inflow: &Inflow, change: &Change, sum: &mut Vec<f64>, out: &mut Encoder) {
        let only_source = inflow.only_source();
        if let Some(numbers) = only_source.filter(|_| self.mirrors && change.event == Event::Rose) {
            return inflow.write(self.start, change.time, numbers, out);
        }
        if self.begins_anew(inflow) {
            self.begin(inflow, change.time, sum, out);
        } else {
            self.net(inflow, Self::share, sum);
            self.numbers.iter_mut().zip(&*sum).for_each(|(total, increase)| *total += increase);
        }
        self.members = self.members.max(inflow.changes().count() as u32);
        inflow.write(self.start, change.time, &self.numbers, out);

        // By their bits, because an absent sum is NaN.
        let is_the_same =
            |numbers: &[f64]| numbers.iter().map(|n| n.to_bits()).eq(self.numbers.iter().map(|n| n.to_bits()));
        self.mirrors = only_source.is_some_and(is_the_same);
        if self.mirrors {
            self.numbers = Box::default();
        }
    }

    fn begins_anew(&self, inflow: &Inflow) -> bool {
        let resets = inflow.changes().filter(|change| matches!(change.event, Event::Reset { .. })).count();
        let all_reset = inflow.changes().all(|change| change.event != Event::Rose)
            && (inflow.round.restarted || resets >= self.members as usize);
        self.numbers.is_empty() || self.bounds_id != inflow.stream.bounds_id || all_reset
    }

    /// Takes a new start, and the engine's own total unless another stream has exported that.
    fn begin(&mut self, inflow: &Inflow, time: Nanos, sum: &mut Vec<f64>, out: &mut Encoder) {
        let Round { last_good, last_attempt, not_before, .. } = *inflow.round;
        let continuing = inflow.changes().any(|change| change.event == Event::Rose);
        let past_is_exported = continuing && (self.successor || self.time != 0);
        self.owed_zeros = 0;
        let share = |total: &Self, change: &Change| match past_is_exported
            && change.event != (Event::First { from_zero: false })
        {
            true => total.share(change),
            false => Share::Whole,
        };
        self.net(inflow, share, sum);
        let start = if past_is_exported { Some(last_good.max(self.time)) } else { inflow.earliest_start() };
        self.start = start.filter(|start| *start != self.start).unwrap_or(time);
        (self.numbers, self.bounds_id, self.members) = (sum.as_slice().into(), inflow.stream.bounds_id, 0);

        // Prometheus sees an increase only between two points.
        let from_zero = inflow.changes().all(Change::counts) && (past_is_exported || !continuing);
        let zero_time = match last_attempt {
            0 => time.saturating_sub(MILLISECOND),
            _ => last_attempt.max(self.time).max(not_before) + MILLISECOND,
        };
        let zero_time = zero_time.max(self.start);
        if from_zero && inflow.form != Form::Summary && sum[COUNT] > 0.0 && zero_time + MILLISECOND <= time {
            sum.iter_mut().for_each(|number| *number *= 0.0);
            inflow.write(self.start, zero_time, sum, out);
        }
    }

    /// An alias that returns has an increase that its stand-in already gave.
    fn share(&self, change: &Change) -> Share {
        let is_covered = change.event == Event::Rose && change.previously_seen < self.switched;
        if change.counts() && !is_covered { Share::Increase } else { Share::Nothing }
    }

    /// Gathers the shares in `sum`, less as many zeros as their bucket has.
    fn net(&mut self, inflow: &Inflow, share: impl Fn(&Self, &Change) -> Share, sum: &mut Vec<f64>) {
        let zeros = f64::from(self.owed_zeros) + inflow.gather(|change| share(self, change), sum);
        if zeros > 0.0 && inflow.form == Form::Histogram {
            let bucket = BUCKETS + inflow.stream.bounds.partition_point(|bound| *bound < 0.0);
            let taken = zeros.min(sum[bucket]);
            sum[bucket] -= taken;
            sum[COUNT] -= taken;
            self.owed_zeros = (zeros - taken) as u32;
        }
    }
}
