//! What one source series read last, and what its next reading adds.

use crate::pipeline::ledger::clock::{ScrapeTime, Started};
use crate::pipeline::ledger::outcome::{Doubt, Outcome};
use crate::pipeline::ledger::page_counts::{BUCKETS, COUNT, SUM, SeriesCounts};
use crate::pipeline::ledger::process::modest_count;
use crate::pipeline::plan::Source;
use crate::state::records::{BaselineRecord, LowerCountRecord};
use crate::support::otlp::Form;
use crate::support::time::Nanos;

/// How many later pages must go on from a lower count before it is a reset of its series.
const PAGES_TO_BEAR_OUT: u8 = 2;
/// A count that stays at zero, or is probably stale, waits longer for the old one to come back.
const PAGES_TO_AWAIT_OLD_COUNT: u8 = 40;

/// What is known of the page that a series is on, and of its process.
pub(super) struct Circumstances {
    pub time: ScrapeTime,
    /// When the page before it was scraped.
    pub previous_page: Nanos,
    /// When the process was first watched, or when its predecessor was last seen if it counts from zero.
    pub watched_since: Nanos,
    /// The latest start time on its earlier pages.
    pub latest_start: Nanos,
    /// The page is the first of a process that counts from zero.
    pub is_restart: bool,
    /// Whether a series that appears may count from zero without proof.
    pub allows_births: bool,
    /// The page is the first of a process whose past is unknown.
    pub is_unrelated: bool,
    /// No more pages will come.
    pub is_last: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Event {
    /// Not on the page, or left out.
    Missing,
    Rose,
    /// It is new or was reset, and all of its count is an increase.
    FromZero,
    /// Its count is of unknown age. The increase is what it has counted since a lower count that was borne out, if any.
    Rebased,
}

/// Why a series has no numbers yet.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Past {
    /// Earlier pages lacked it.
    Absent,
    /// Earlier pages may have had it.
    #[default]
    Unknown,
    /// Earlier pages had it, and no rule used it.
    Unused,
}

/// A count below the baseline, waiting to be borne out as a reset.
#[derive(Clone, Debug)]
struct LowerCount {
    first: Box<[f64]>,
    /// The time between the last good reading and the first lower one.
    gap_seconds: f64,
    latest: f64,
    later_pages: u8,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Baseline {
    pub id: u64,
    /// Empty until the first good reading.
    pub numbers: Box<[f64]>,
    past: Past,
    bounds_id: u32,
    pub created: Option<Nanos>,
    /// When its last good reading was scraped.
    pub seen: Nanos,
    sample_time: Option<Nanos>,
    replicas: u16,
    /// Its sum has been negative or has fallen, and is left out until a reset.
    sum_spoiled: bool,
    lower: Option<Box<LowerCount>>,
    /// The count before a reset that nothing but later pages vouches for; 0 for none.
    fell_from: f64,
}

impl Baseline {
    pub fn new(id: u64, past: Past) -> Self {
        Self { id, past, ..Self::default() }
    }

    pub fn has_lower_count(&self) -> bool {
        self.lower.is_some()
    }

    /// Takes a reading. `numbers` come in as the page shows them, and go out as the increase.
    pub fn advance(
        &mut self,
        source: &Source,
        series: &SeriesCounts,
        numbers: &mut [f64],
        around: &Circumstances,
        outcome: &mut Outcome,
    ) -> Event {
        if series.sample_time.is_some() && series.sample_time <= self.sample_time {
            return Event::Missing;
        }
        let event = self.judge(series, numbers, around, outcome);
        match event {
            Event::Missing => return event,
            Event::Rose => self.rise_to(numbers, source),
            Event::FromZero => self.begin_at(numbers, source),
            Event::Rebased => {
                let first_lower = self.lower.take().map(|lower| lower.first);
                let first = first_lower.filter(|first| first.len() == numbers.len() && first[COUNT] <= numbers[COUNT]);
                self.begin_at(&first.unwrap_or_else(|| (&*numbers).into()), source);
                self.rise_to(numbers, source);
            }
        }
        if self.sum_spoiled {
            numbers[SUM] = f64::NAN;
            self.numbers[SUM] = f64::NAN;
        }
        self.lower = None;
        self.created = series.created.or(self.created);
        self.seen = around.time.at;
        self.sample_time = series.sample_time;
        self.replicas = series.replicas;
        event
    }

    fn judge(
        &mut self,
        series: &SeriesCounts,
        numbers: &[f64],
        around: &Circumstances,
        outcome: &mut Outcome,
    ) -> Event {
        let count = numbers[COUNT];
        if self.numbers.is_empty() {
            if self.is_newborn(series, around) {
                return Event::FromZero;
            }
            if count > 0.0 && self.past != Past::Unused && !around.is_unrelated {
                outcome.leave_out(Doubt::UnknownPast);
            }
            return Event::Rebased;
        }

        let last = self.numbers[COUNT];
        let seconds = around.time.seconds_since(self.seen);
        let is_modest = count <= modest_count(seconds);
        let recreated = series.created.filter(|created| self.created.is_some_and(|before| before < *created));
        let started = recreated.map(|created| around.time.started(created, self.seen));
        if started == Some(Started::After) || (started == Some(Started::Unclear) && is_modest) {
            outcome.reset = true;
            self.fell_from = 0.0;
            return Event::FromZero;
        }
        // The page is from the same process by all other signs, so new bounds alone are no proof of a reset.
        let has_other_bounds = self.bounds_id != series.bounds_id || self.numbers.len() != numbers.len();
        let leapt_back = 2.0 * last < self.fell_from && count >= self.fell_from && count - last > modest_count(seconds);
        if has_other_bounds || leapt_back {
            outcome.reset = true;
            outcome.leave_out(Doubt::UnexplainedChange);
            self.lower = None;
            self.fell_from = 0.0;
            return Event::Rebased;
        }
        if count >= last {
            return Event::Rose;
        }
        if series.replicas < self.replicas {
            // The replica that had counted most is missing from this page.
            return Event::Missing;
        }
        let has_same_created = series.created.is_some() && series.created == self.created;
        self.judge_lower_count(numbers, has_same_created, seconds, around, outcome)
    }

    fn is_newborn(&self, series: &SeriesCounts, around: &Circumstances) -> bool {
        let appeared = around.is_restart || (self.past == Past::Absent && around.allows_births);
        let Some(created) = series.created.filter(|_| !around.is_restart && !around.is_unrelated) else {
            return appeared;
        };
        if around.time.started(created, around.previous_page) == Started::After {
            return true;
        }
        // Saved pages tell no time, but their own start times still give an order.
        let is_latest = !around.time.engine_told_time && around.latest_start != 0 && created >= around.latest_start;
        appeared && (is_latest || around.time.started(created, around.watched_since) != Started::Before)
    }

    /// A lower count is a bad reading until later pages go on from it.
    fn judge_lower_count(
        &mut self,
        numbers: &[f64],
        has_same_created: bool,
        seconds: f64,
        around: &Circumstances,
        outcome: &mut Outcome,
    ) -> Event {
        let count = numbers[COUNT];
        let Some(lower) = self.lower.as_mut().filter(|lower| count >= lower.latest) else {
            outcome.leave_out(Doubt::LowerCount);
            let lower = LowerCount { first: numbers.into(), gap_seconds: seconds, latest: count, later_pages: 0 };
            self.lower = Some(lower.into());
            return Event::Missing;
        };
        if lower.latest == 0.0 && count > 0.0 {
            // Pages of zeros do not bear out the first count after them.
            lower.later_pages = 0;
        } else if !around.is_last {
            lower.later_pages = lower.later_pages.saturating_add(1);
        }
        lower.latest = count;
        let first = lower.first[COUNT];
        let rise_per_page = (count - first) / f64::from(lower.later_pages.max(1));
        let is_ordinary = first <= modest_count(lower.gap_seconds) + 10.0 * rise_per_page;
        // A count that lost less than half is more likely a stale or corrected one than one that began again.
        let began_again = is_ordinary && 2.0 * first <= self.numbers[COUNT];
        let is_stale_copy = has_same_created && count == first;
        let needed = if count > 0.0 && around.is_last {
            1
        } else if count > 0.0 && began_again && !is_stale_copy {
            PAGES_TO_BEAR_OUT
        } else {
            PAGES_TO_AWAIT_OLD_COUNT
        };
        if lower.later_pages < needed {
            return Event::Missing;
        }

        outcome.reset = true;
        self.fell_from = self.numbers[COUNT];
        if began_again {
            return Event::FromZero;
        }
        outcome.leave_out(Doubt::UnexplainedChange);
        Event::Rebased
    }

    fn begin_at(&mut self, numbers: &[f64], source: &Source) {
        self.numbers = numbers.into();
        self.bounds_id = source.bounds_id;
        self.sum_spoiled = source.form == Form::Histogram && numbers[SUM] < 0.0;
    }

    /// Turns the reading into the increase.
    fn rise_to(&mut self, numbers: &mut [f64], source: &Source) {
        let count = numbers[COUNT];
        let sum = numbers[SUM];
        for (number, last) in numbers.iter_mut().zip(&self.numbers) {
            *number -= last;
        }
        offset_fallen_buckets(&mut numbers[BUCKETS..]);
        for (last, increase) in self.numbers[BUCKETS..].iter_mut().zip(&numbers[BUCKETS..]) {
            *last += increase;
        }
        self.numbers[COUNT] = count;

        let sum_fell = numbers[SUM] < 0.0;
        if sum_fell && sum >= 0.0 && source.replicas.len() > 1 {
            // Replicas time one request a little differently, so a change of the one ahead is no fault of the sum.
            numbers[SUM] = 0.0;
            return;
        }
        if source.form == Form::Histogram && (sum_fell || sum < 0.0) {
            self.sum_spoiled = true;
        }
        self.numbers[SUM] = sum;
    }

    pub fn to_record(&self) -> BaselineRecord {
        let lower = |lower: &LowerCount| LowerCountRecord {
            first: lower.first.to_vec(),
            gap_seconds: lower.gap_seconds,
            latest: lower.latest,
            later_pages: lower.later_pages,
        };
        BaselineRecord {
            id: self.id,
            numbers: self.numbers.to_vec(),
            was_absent: self.past == Past::Absent,
            bounds_id: self.bounds_id,
            created: self.created,
            seen: self.seen,
            sample_time: self.sample_time,
            replicas: self.replicas,
            sum_spoiled: self.sum_spoiled,
            lower: self.lower.as_deref().map(lower),
            fell_from: self.fell_from,
        }
    }

    pub fn from_record(record: BaselineRecord) -> Self {
        let lower = |lower: LowerCountRecord| LowerCount {
            first: lower.first.into(),
            gap_seconds: lower.gap_seconds,
            latest: lower.latest,
            later_pages: lower.later_pages,
        };
        Self {
            id: record.id,
            numbers: if record.numbers.len() >= BUCKETS { record.numbers.into() } else { Box::default() },
            past: if record.was_absent { Past::Absent } else { Past::Unknown },
            bounds_id: record.bounds_id,
            created: record.created,
            seen: record.seen,
            sample_time: record.sample_time,
            replicas: record.replicas,
            sum_spoiled: record.sum_spoiled,
            lower: record.lower.filter(|lower| lower.first.len() >= BUCKETS).map(lower).map(Box::new),
            fell_from: record.fell_from,
        }
    }
}

/// Takes what some buckets fell by out of those that rose, so that the increase keeps its count.
/// The baseline then differs from the page, and later increases make up the difference.
fn offset_fallen_buckets(increases: &mut [f64]) {
    if increases.iter().all(|increase| *increase >= 0.0) {
        return;
    }
    let mut owed = 0.0;
    let mut offset = |increase: &mut f64| {
        let left = *increase - owed;
        *increase = left.max(0.0);
        owed = (-left).max(0.0);
    };
    increases.iter_mut().for_each(&mut offset);
    increases.iter_mut().rev().for_each(&mut offset);
}
