//! One exported counter or histogram: adds up its sources' increases, and writes them in the destination's temporality.

use super::baseline::Event;
use super::cumulative::{Cumulative, Increase};
use super::inflow::{Change, Inflow, add_to};
use crate::pipeline::ledger::page_counts::{COUNT, SUM};
use crate::state::records::StreamRecord;
use crate::support::otlp::{Encoder, Form, Temporality};
use crate::support::time::Nanos;

/// Room to work in.
#[derive(Default)]
pub(super) struct Sums {
    increase: Vec<f64>,
    own_total: Vec<f64>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct StreamState {
    pub id: u64,
    /// The timestamp of its last point or baseline.
    pub time: Nanos,
    /// The family that last counted for it, when that page was scraped, and when another alias last counted.
    family: u32,
    counted: Nanos,
    switched: Nanos,
    /// Samples of zero that there was nothing to subtract from yet.
    owed_zeros: u32,
    /// A histogram's sum that came ahead of its count.
    early_sum: f64,
    /// The increases of held pages that are being released together, so that they make one delta.
    unwritten: Option<Box<[f64]>>,
    cumulative: Cumulative,
}

impl StreamState {
    /// With `may_be_known`, the backend may have the stream already, with another total.
    pub fn new(id: u64, may_be_known: bool) -> Self {
        let cumulative = if may_be_known { Cumulative::detached() } else { Cumulative::default() };
        Self { id, cumulative, ..Self::default() }
    }

    /// After the wall clock was set back to `time`.
    pub fn go_back_to(&mut self, time: Nanos) {
        self.time = self.time.min(time);
        self.cumulative.go_back_to(time);
    }

    /// With `more_pages_follow`, a delta is kept for the point of the last of them.
    pub fn enter(
        &mut self,
        inflow: &Inflow,
        temporality: Temporality,
        more_pages_follow: bool,
        sums: &mut Sums,
        out: &mut Encoder,
    ) {
        self.note_family(inflow);
        if inflow.page.is_restart {
            self.owed_zeros = 0;
        }
        let zeros = inflow.add_increases(|change| self.counts(change), &mut sums.increase);
        let gross_count = sums.increase[COUNT];
        self.owed_zeros = inflow.subtract_zeros(zeros + f64::from(self.owed_zeros), &mut sums.increase) as u32;

        if temporality == Temporality::Delta && inflow.form != Form::Summary {
            self.enter_delta(inflow, &mut sums.increase, more_pages_follow, out);
        } else if inflow.lead().is_some() {
            let increase = Increase { numbers: &sums.increase, gross_count };
            self.cumulative.write(inflow, &increase, self.time, &mut sums.own_total, out);
            self.time = inflow.time();
        }
    }

    fn enter_delta(&mut self, inflow: &Inflow, increase: &mut [f64], more_pages_follow: bool, out: &mut Encoder) {
        let is_baseline = |change: &Change| change.event == Event::Rebased && increase[COUNT] == 0.0;
        let has_increase = inflow.changes().any(|change| self.counts(change) && !is_baseline(change));
        match self.unwritten.take() {
            Some(unwritten) => add_to(increase, &unwritten),
            None if has_increase => {}
            None => {
                if inflow.lead().is_some() {
                    self.time = inflow.time();
                }
                return;
            }
        }
        if more_pages_follow {
            self.unwritten = Some((&*increase).into());
            return;
        }
        // A page is not written at one instant, and a point with no count may have no sum.
        if inflow.form == Form::Histogram {
            increase[SUM] += std::mem::take(&mut self.early_sum);
            if increase[COUNT] == 0.0 {
                self.early_sum = increase[SUM].max(0.0);
            }
        }
        let time = inflow.time();
        let since = [self.time, inflow.page.last_written].into_iter().find(|since| *since != 0);
        let start = since.or_else(|| inflow.stated_start()).unwrap_or(time).max(inflow.page.not_before);
        inflow.write(start, time, increase, None, out);
        self.time = time;
    }

    fn note_family(&mut self, inflow: &Inflow) {
        let Some((source, change)) = inflow.lead() else { return };
        if self.family != 0 && change.event == Event::Rebased {
            return;
        }
        // Never 0, which stands for none.
        let family = source.family as u32 | 1;
        if self.family != family {
            self.switched = self.counted;
            self.family = family;
        }
        self.counted = inflow.page.at;
    }

    /// False for an alias that returns: the alias that stood in for it has given its increase already.
    fn counts(&self, change: &Change) -> bool {
        change.event != Event::Rose || change.previously_seen >= self.switched
    }

    pub fn to_record(&self) -> StreamRecord {
        StreamRecord {
            id: self.id,
            time: self.time,
            family: self.family,
            counted: self.counted,
            switched: self.switched,
            owed_zeros: self.owed_zeros,
            early_sum: self.early_sum,
            cumulative: self.cumulative.to_record(),
        }
    }

    pub fn from_record(record: StreamRecord) -> Self {
        Self {
            id: record.id,
            time: record.time,
            family: record.family,
            counted: record.counted,
            switched: record.switched,
            owed_zeros: record.owed_zeros,
            early_sum: record.early_sum,
            unwritten: None,
            cumulative: Cumulative::from_record(record.cumulative),
        }
    }
}
