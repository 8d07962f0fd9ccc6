//! What one source series read last time, and what its next reading means.

use serde::{Deserialize, Serialize};

use crate::pipeline::page::{Page, Slot};
use crate::pipeline::plan::Source;
use crate::support::otlp::Form;
use crate::support::time::{self, MILLISECOND, Nanos, SECOND};

/// A source's numbers are its value or count, its sum (NaN for none), and then each bucket's own count.
pub(super) const COUNT: usize = 0;
pub(super) const SUM: usize = 1;
pub(super) const BUCKETS: usize = 2;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Baseline {
    pub id: u64,
    /// Empty until the first good reading.
    pub numbers: Box<[f64]>,
    bounds_id: u32,
    /// The start that the page gave, believable or not.
    stated_start: Nanos,
    /// The start that points carry.
    pub start: Nanos,
    pub seen: Nanos,
    before_fall: f64,
    replicas: u16,
    /// It appeared while the target was watched.
    born_watched: bool,
    sum_spoiled: bool,
}

/// What the ledger knows of the target as a whole.
#[derive(Clone, Copy)]
pub(super) struct Circumstances {
    pub now: Nanos,
    pub last_good: Nanos,
    pub last_failure: Nanos,
    /// A series that started after this was born in plain sight.
    pub watched_since: Nanos,
    pub process_start: Option<Nanos>,
    pub container_start: Option<Nanos>,
    pub balancer_suspected: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Event {
    /// Not on the page, or not readable.
    Missing,
    /// On the page, with numbers that no counter or histogram can have.
    Invalid,
    Rose,
    First {
        from_zero: bool,
    },
    Reset {
        from_zero: bool,
    },
}

#[derive(Clone, Copy)]
pub(super) struct Change {
    pub event: Event,
    /// Where the increase stands in the scratch numbers.
    pub at: usize,
    pub time: Nanos,
    pub previously_seen: Nanos,
    pub had_counted: bool,
}

impl Change {
    pub fn is_present(&self) -> bool {
        !matches!(self.event, Event::Missing | Event::Invalid)
    }

    /// False if the reading only sets a baseline.
    pub fn counts(&self) -> bool {
        matches!(self.event, Event::Rose | Event::First { from_zero: true } | Event::Reset { from_zero: true })
    }
}

struct Sighting {
    slot: Slot,
    count: f64,
    replicas: u16,
    stated_start: Option<Nanos>,
}

impl Sighting {
    /// The replica that has counted most: a silent rank shows zeros.
    fn of(source: &Source, page: &Page, process_start: Option<Nanos>) -> Option<Self> {
        let counts = || source.replicas.iter().filter_map(|replica| Some((replica.slot, page.value(replica.slot)?)));
        let (slot, count) =
            counts().reduce(|best, next| if next.1 > best.1 || best.1.is_nan() { next } else { best })?;
        let created = source.replicas.iter().filter_map(|replica| page.created(replica.slot)).min();
        Some(Self { slot, count, replicas: counts().count() as u16, stated_start: created.or(process_start) })
    }
}

impl Circumstances {
    pub fn process_start_on(page: &Page, slot: Option<Slot>) -> Option<Nanos> {
        page.value(slot?).and_then(time::from_seconds)
    }
}

impl Baseline {
    pub fn new(id: u64, born_watched: bool) -> Self {
        Self { id, born_watched, ..Self::default() }
    }

    /// Whether the page shows a reset, without taking note of it.
    pub fn would_reset(&self, source: &Source, page: &Page, process_start: Option<Nanos>) -> bool {
        let sighting = Sighting::of(source, page, process_start).filter(|_| !self.numbers.is_empty());
        sighting.is_some_and(|sighting| sighting.count < self.numbers[COUNT] || self.start_moved(&sighting))
    }

    /// Reads the source and appends its increase to `out`.
    pub fn advance(&mut self, source: &Source, page: &Page, around: &Circumstances, out: &mut Vec<f64>) -> Change {
        let had_counted = self.numbers.first().is_some_and(|count| *count > 0.0);
        let mut change =
            Change { event: Event::Missing, at: out.len(), time: around.now, previously_seen: self.seen, had_counted };
        let Some(sighting) = Sighting::of(source, page, around.process_start) else { return change };
        if let Some(own_time) = page.timestamp(sighting.slot).filter(|_| source.verbatim) {
            change.time = own_time;
        }
        if change.time <= self.seen {
            return change;
        }
        change.event = match read_numbers(source, page, &sighting, out) {
            Some(()) => self.judge(source, &sighting, around, change.time),
            None => Event::Invalid,
        };
        let numbers = &mut out[change.at..];
        match change.event {
            Event::Missing | Event::Invalid => return change,
            Event::Rose => self.rise_to(numbers, source.replicas.len() > 1),
            Event::First { .. } | Event::Reset { .. } => {
                self.sum_spoiled = numbers[SUM] < 0.0 && source.form == Form::Histogram;
                (self.numbers, self.bounds_id) = ((&*numbers).into(), source.bounds_id);
            }
        }
        if self.sum_spoiled && source.form == Form::Histogram {
            (numbers[SUM], self.numbers[SUM]) = (f64::NAN, f64::NAN);
        }
        (self.seen, self.replicas) = (change.time, sighting.replicas);
        self.stated_start = sighting.stated_start.unwrap_or(self.stated_start);
        change
    }

    fn start_moved(&self, sighting: &Sighting) -> bool {
        // A process's start is derived from the boot time, which wavers by a second as the clock is adjusted.
        let moved = |start: Nanos| start > self.seen || start.abs_diff(self.stated_start) > SECOND;
        sighting.stated_start.is_some_and(|start| self.stated_start != 0 && start != self.stated_start && moved(start))
    }

    /// Decides what the reading is, and sets the start if it begins anew.
    fn judge(&mut self, source: &Source, sighting: &Sighting, around: &Circumstances, now: Nanos) -> Event {
        let not_in_future = |start: &Nanos| *start <= now;
        let container_start = around.container_start.filter(not_in_future);
        if self.numbers.is_empty() {
            let start = sighting.stated_start.filter(not_in_future).or(container_start);
            let from_zero = self.born_watched || start.is_some_and(|start| start > around.watched_since);
            let born_since = (from_zero && (1..now).contains(&around.last_good)).then_some(around.last_good);
            self.start = start.or(born_since).unwrap_or(now);
            return Event::First { from_zero };
        }

        let last = self.numbers[COUNT];
        let (fell, moved) = (sighting.count < last, self.start_moved(sighting));
        let failed_between = around.last_failure > self.seen;
        if !moved && self.bounds_id == source.bounds_id {
            if fell && !failed_between && sighting.replicas < self.replicas {
                // The replica that was ahead is missing from this page.
                return Event::Missing;
            }
            let leapt_back = around.balancer_suspected && last < self.before_fall && sighting.count >= self.before_fall;
            if !fell && (!leapt_back || failed_between) {
                return Event::Rose;
            }
        }

        // A start that did not move with a reset is not this series' own.
        let stated = sighting.stated_start.filter(|start| *start != self.stated_start).filter(not_in_future);
        let start = stated.or(container_start.filter(|start| *start > self.seen));
        let from_zero = start.map_or(failed_between, |start| start > self.seen);
        self.start = start.unwrap_or(if from_zero { (self.seen + MILLISECOND).min(now) } else { now });
        self.before_fall = if from_zero { 0.0 } else { last };
        Event::Reset { from_zero }
    }

    /// Turns the reading into the increase.
    fn rise_to(&mut self, numbers: &mut [f64], replicated: bool) {
        let (count, sum) = (numbers[COUNT], numbers[SUM]);
        numbers.iter_mut().zip(&self.numbers).for_each(|(number, last)| *number -= last);
        settle(&mut numbers[BUCKETS..]);
        self.numbers[BUCKETS..].iter_mut().zip(&numbers[BUCKETS..]).for_each(|(last, increase)| *last += increase);
        self.numbers[COUNT] = count;

        // Replicas time one request a little differently, so a change of the one ahead is no fault of the sum.
        if replicated && sum >= 0.0 && numbers[SUM] < 0.0 {
            numbers[SUM] = 0.0;
        } else {
            self.sum_spoiled |= sum < 0.0 || numbers[SUM] < 0.0;
            self.numbers[SUM] = sum;
        }
    }
}

/// Pays for buckets that fell out of those that rose, so the increase keeps its count.
/// The baseline then differs from the page, and later increases make up the difference.
fn settle(increases: &mut [f64]) {
    let mut debt = 0.0;
    let mut pay = |increase: &mut f64| {
        let left = *increase - debt;
        (*increase, debt) = (left.max(0.0), (-left).max(0.0));
    };
    if increases.iter().any(|increase| *increase < 0.0) {
        increases.iter_mut().for_each(&mut pay);
        increases.iter_mut().rev().for_each(&mut pay);
    }
}

fn read_numbers(source: &Source, page: &Page, sighting: &Sighting, out: &mut Vec<f64>) -> Option<()> {
    let count = Some(sighting.count).filter(|count| count.is_finite() && *count >= 0.0)?;
    out.extend([count, page.sum(sighting.slot).filter(|sum| sum.is_finite()).unwrap_or(f64::NAN)]);
    if source.form != Form::Histogram {
        return Some(());
    }
    let mut below = 0.0;
    for running in page.buckets(sighting.slot, source.bounds.len() + 1) {
        let running = running.filter(|running| *running >= below && *running == (*running as i64) as f64)?;
        out.push(running - below);
        below = running;
    }
    (below == count).then_some(())
}
