//! One cumulative stream.
//!
//! A backend such as Prometheus takes a stream's first point as a baseline, then counts its rises, and the whole value
//! after a fall. A restarted bridge does not know what the backend saw last, so the usual stream only ever carries the
//! engine's own total. When that total jumps by something that must not be counted, the counts go on from zero in a
//! stream with an `epoch` attribute of its own, which no later run will write to.

use super::baseline::Event;
use super::inflow::{Inflow, add_to};
use crate::pipeline::ledger::page_counts::{COUNT, SUM};
use crate::state::records::CumulativeRecord;
use crate::support::otlp::Encoder;
use crate::support::time::{MILLISECOND, Nanos, SECOND};

/// For how many pages the stream keeps the counts of a source that has left the page, in case it comes back.
const PAGES_TO_AWAIT_A_SOURCE: u8 = 40;

const LONGEST_GAP_BEFORE_A_POINT: Nanos = 600 * SECOND;

/// A stream's increase on one page.
pub(super) struct Increase<'a> {
    /// Without the samples of zero.
    pub numbers: &'a [f64],
    /// Its count with them.
    pub gross_count: f64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Cumulative {
    /// 0 until the first point.
    start: Nanos,
    epoch: Option<u64>,
    /// Whether it has stopped carrying the engine's own total.
    is_detached: bool,
    /// What the engine's own total would be if it had moved only by the increases that were counted.
    expected_count: f64,
    /// Its running total. Empty where that is the own total of its only source, which the baseline has.
    total: Box<[f64]>,
    bounds_id: u32,
    /// The most sources that it has had at once, and for how many pages it has had fewer.
    sources: u32,
    pages_short_of_sources: u8,
}

impl Cumulative {
    /// A stream whose usual name the backend may know with another total.
    pub fn detached() -> Self {
        Self { is_detached: true, ..Self::default() }
    }

    /// After the wall clock was set back to `time`.
    pub fn go_back_to(&mut self, time: Nanos) {
        self.start = self.start.min(time);
    }

    /// `last_time` is that of the stream's last point, and `own` is room to work in.
    pub fn write(
        &mut self,
        inflow: &Inflow,
        increase: &Increase,
        last_time: Nanos,
        own: &mut Vec<f64>,
        out: &mut Encoder,
    ) {
        let zeros = inflow.add_totals(own);
        let own_count = own[COUNT];
        inflow.subtract_zeros(zeros, own);
        let is_open = self.start != 0;
        let has_same_bounds = self.bounds_id == inflow.stream.bounds_id;
        let is_in_step = is_equal(self.expected_count + increase.gross_count, own_count);
        let is_all_new =
            is_equal(increase.gross_count, own_count) && inflow.changes().all(|each| each.event != Event::Rebased);
        let awaits_source = self.awaits_source(inflow) && has_same_bounds;

        self.expected_count += increase.gross_count;
        let opening = Opening::before(inflow, last_time);
        if is_all_new && (inflow.page.is_restart || !is_open || !(is_in_step || self.is_detached || awaits_source)) {
            self.open_from_zero(inflow, increase, &opening, out);
        } else if !is_open && !self.is_detached {
            self.open_with_own_total(inflow, increase, own, &opening, out);
            self.expected_count = own_count;
        } else if is_open && !self.is_detached && is_in_step {
            self.follow_own_total(inflow, increase, own, has_same_bounds);
        } else if is_open && has_same_bounds && (self.is_detached || awaits_source) {
            add_to(&mut self.total, increase.numbers);
        } else {
            self.detach(inflow, increase, &opening, out);
        }
        self.bounds_id = inflow.stream.bounds_id;

        let total = if self.total.is_empty() { &own[..] } else { &self.total };
        inflow.write(self.start, inflow.time(), total, self.epoch, out);
    }

    /// Whether a source is missing that may yet come back.
    fn awaits_source(&mut self, inflow: &Inflow) -> bool {
        let sources = inflow.adding().count() as u32;
        if sources >= self.sources || inflow.page.is_restart {
            self.sources = sources;
            self.pages_short_of_sources = 0;
            return false;
        }
        self.pages_short_of_sources = self.pages_short_of_sources.saturating_add(1);
        let others_go_on = inflow.changes().all(|change| change.event == Event::Rose);
        others_go_on && !self.total.is_empty() && self.pages_short_of_sources <= PAGES_TO_AWAIT_A_SOURCE
    }

    /// All of the engine's total is an increase. After a zero that is right whatever the backend saw before.
    fn open_from_zero(&mut self, inflow: &Inflow, increase: &Increase, opening: &Opening, out: &mut Encoder) {
        let is_first = self.start == 0;
        let stated =
            inflow.stated_start().filter(|start| is_first || (*start > opening.last_time && *start != self.start));
        let last_written = Some(inflow.page.last_written).filter(|time| *time != 0 && is_first);
        self.start = stated.or(last_written).unwrap_or(opening.time);
        self.epoch = inflow.usual_epoch();
        self.is_detached = false;
        self.expected_count = increase.gross_count;
        self.keep_total(inflow, increase.numbers);
        self.write_zero(inflow, increase, opening, out);
    }

    /// The stream is new, and its sources have counted before.
    fn open_with_own_total(
        &mut self,
        inflow: &Inflow,
        increase: &Increase,
        own: &[f64],
        opening: &Opening,
        out: &mut Encoder,
    ) {
        self.epoch = inflow.usual_epoch();
        self.keep_total(inflow, own);
        if inflow.changes().all(|change| change.event == Event::Rebased) && increase.gross_count == 0.0 {
            self.start = inflow.stated_start().unwrap_or(inflow.time());
            return;
        }
        // Another stream may have exported the sources' past. A start at the first point's own time tells a backend
        // not to count that point's value, and an opening point keeps this page's increase from being part of it.
        if opening.time >= inflow.time() {
            self.start = inflow.time();
            return;
        }
        self.start = opening.time;
        let mut before: Vec<f64> =
            own.iter().zip(increase.numbers).map(|(own, increase)| (own - increase).max(0.0)).collect();
        if own[SUM].is_nan() {
            before[SUM] = f64::NAN;
        }
        inflow.write(self.start, opening.time, &before, self.epoch, out);
    }

    fn follow_own_total(&mut self, inflow: &Inflow, increase: &Increase, own: &[f64], has_same_bounds: bool) {
        if self.total.is_empty() || !has_same_bounds || inflow.feeds.len() == 1 && self.pages_short_of_sources == 0 {
            self.keep_total(inflow, own);
        } else {
            // Zeros are subtracted as they come: a page is not written at one instant, so `own` might fall.
            add_to(&mut self.total, increase.numbers);
        }
    }

    fn detach(&mut self, inflow: &Inflow, increase: &Increase, opening: &Opening, out: &mut Encoder) {
        self.start = opening.time;
        self.epoch = Some(inflow.page.stamp / MILLISECOND);
        self.is_detached = true;
        self.total = increase.numbers.into();
        self.write_zero(inflow, increase, opening, out);
    }

    fn keep_total(&mut self, inflow: &Inflow, numbers: &[f64]) {
        self.total = if inflow.feeds.len() == 1 { Box::default() } else { numbers.into() };
    }

    /// Prometheus sees an increase only between two points.
    fn write_zero(&mut self, inflow: &Inflow, increase: &Increase, opening: &Opening, out: &mut Encoder) {
        let latest = inflow.time().saturating_sub(MILLISECOND);
        if increase.numbers[COUNT] == 0.0 || opening.time > latest {
            return;
        }
        self.start = self.start.min(latest);
        // Multiplying keeps an absent sum absent.
        let zero: Vec<f64> = increase.numbers.iter().map(|number| number * 0.0).collect();
        inflow.write(self.start, opening.time.max(self.start), &zero, self.epoch, out);
    }

    pub fn to_record(&self) -> CumulativeRecord {
        CumulativeRecord {
            start: self.start,
            epoch: self.epoch,
            is_detached: self.is_detached,
            expected_count: self.expected_count,
            total: self.total.to_vec(),
            bounds_id: self.bounds_id,
        }
    }

    pub fn from_record(record: CumulativeRecord) -> Self {
        Self {
            start: record.start,
            epoch: record.epoch,
            is_detached: record.is_detached,
            expected_count: record.expected_count,
            total: record.total.into(),
            bounds_id: record.bounds_id,
            ..Self::default()
        }
    }
}

/// The earliest time at which a point can stand before the page's own.
struct Opening {
    time: Nanos,
    /// Of the stream's last point.
    last_time: Nanos,
}

impl Opening {
    fn before(inflow: &Inflow, last_time: Nanos) -> Self {
        let page = inflow.page;
        // A first page has no scrape before it, and the destination's queue may have moved on since `not_before`.
        let time = match page.last_written == 0 && page.previous_stamp <= page.not_before {
            true => inflow.time().saturating_sub(MILLISECOND).max(page.not_before + MILLISECOND),
            false => page.previous_stamp.max(last_time) + MILLISECOND,
        };
        // Such a gap may be a step of the clock. If the later point is then restamped, this one must move with it.
        if inflow.time().saturating_sub(time) > LONGEST_GAP_BEFORE_A_POINT {
            return Self { time: inflow.time() - MILLISECOND, last_time };
        }
        Self { time, last_time }
    }
}

/// Counts are whole numbers but for a few that are passed through, which gather rounding errors.
fn is_equal(a: f64, b: f64) -> bool {
    (a - b).abs() <= (1e-9 * a.abs().max(b.abs())).min(0.5)
}
