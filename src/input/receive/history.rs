//! The processes that a server's scrapes have shown lately, and where a scrape that comes late stands among them.

use std::collections::BTreeMap;

use super::comparison::{Progress, SeriesReading};
use super::late::LateLedger;
use super::scrape::{SeriesClass, SeriesMap, has_counts, readings};
use super::timeline::{LONGEST_DELAY, MEMORY};
use crate::state::records::{LifetimeRecord, SeriesSpanRecord};
use crate::support::time::Nanos;

const REMEMBERED_RESTARTS: usize = 4;
/// Series that have vanished are looked for only once there are this many more than twice those that stayed last time.
const SPARE_SERIES: usize = 64;

/// The first and last readings of one series in one process, with their positions on the timeline.
#[derive(Clone, Copy)]
struct SeriesSpan {
    first: SeriesReading,
    first_position: Nanos,
    last: SeriesReading,
    last_position: Nanos,
}

/// What was seen of one process.
#[derive(Default)]
pub(super) struct Lifetime {
    first_position: Nanos,
    pub last_position: Nanos,
    series: BTreeMap<u64, SeriesSpan>,
    series_after_sweep: usize,
    /// Takes the late scrapes of a process that has ended.
    pub late: Option<Box<LateLedger>>,
}

/// Where a scrape stands that is not the newest. Indexes are those of the processes, the oldest first.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    /// Later scrapes of its process have brought all that it counted.
    Covered,
    /// It has readings that are newer than any other of their series in this process.
    Extends(usize),
    /// It is from a process that came and went unseen after this one.
    UnseenAfter(usize),
    /// It is older than the first scrape, and from the same process.
    BeforeFirstScrape,
    /// It is older than the first scrape, and the engine restarted between the two.
    BeforeFirstProcess,
}

impl Lifetime {
    pub fn beginning_with(series: &SeriesMap, position: Nanos) -> Self {
        let mut lifetime = Self { first_position: position, ..Self::default() };
        lifetime.extend(series, position, false);
        lifetime
    }

    /// From its last readings to these.
    pub fn progress_to(&self, series: &SeriesMap) -> Progress {
        Progress::of(self.spans(series).map(|(span, reading)| (span.last, reading)))
    }

    /// Whether there is evidence that these readings are its own, `elapsed` after its last.
    pub fn goes_on_with(&self, series: &SeriesMap, elapsed: Nanos) -> bool {
        self.progress_to(series).goes_on(self.usual_rise(series, elapsed))
    }

    pub fn has_counted(&self) -> bool {
        self.series.values().any(|span| span.last.count > 0.0)
    }

    pub fn has_series(&self, id: u64) -> bool {
        self.series.contains_key(&id)
    }

    pub fn first_reading(&self, id: u64) -> Option<SeriesReading> {
        self.series.get(&id).map(|span| span.first)
    }

    /// Whether a reading of the series at `position` is newer than any that it has.
    pub fn is_news(&self, id: u64, position: Nanos) -> bool {
        self.series.get(&id).is_none_or(|span| span.last_position < position)
    }

    /// With `keeps_highest`, a count that is back where its series began, or lower, is taken for a bad page. Any other
    /// fall is followed, because the bad page may have been the high one.
    pub fn extend(&mut self, series: &SeriesMap, position: Nanos, keeps_highest: bool) {
        for (id, reading) in readings(series) {
            let new = SeriesSpan { first: reading, first_position: position, last: reading, last_position: position };
            let span = self.series.entry(id).or_insert(new);
            let is_lower = reading.start == span.last.start && reading.count <= span.first.count;
            if !(keeps_highest && is_lower) {
                span.last = reading;
            }
            span.last_position = position;
        }
        self.last_position = self.last_position.max(position);
        if self.series.len() > 2 * self.series_after_sweep + SPARE_SERIES {
            self.series.retain(|_, span| span.last_position.saturating_add(LONGEST_DELAY) > position);
            self.series_after_sweep = self.series.len();
        }
    }

    /// Takes readings that are older than its first.
    pub fn extend_back(&mut self, series: &SeriesMap, position: Nanos) {
        for (id, reading) in readings(series) {
            if let Some(span) = self.series.get_mut(&id).filter(|span| position < span.first_position) {
                span.first = reading;
                span.first_position = position;
            }
        }
        self.first_position = self.first_position.min(position);
    }

    fn spans(&self, series: &SeriesMap) -> impl Iterator<Item = (&SeriesSpan, SeriesReading)> {
        readings(series).filter_map(|(id, reading)| Some((self.series.get(&id)?, reading)))
    }

    /// From these readings to its first ones.
    fn progress_from(&self, series: &SeriesMap) -> Progress {
        Progress::of(self.spans(series).map(|(span, reading)| (reading, span.first)))
    }

    fn usual_rise(&self, series: &SeriesMap, elapsed: Nanos) -> f64 {
        let rise = Progress::of(self.spans(series).map(|(span, _)| (span.first, span.last))).rise;
        let duration = self.last_position.saturating_sub(self.first_position);
        if duration == 0 { 0.0 } else { rise * elapsed as f64 / duration as f64 }
    }

    /// Whether the readings lie between those that it has from before and from after `position`.
    fn fits_at(&self, series: &SeriesMap, position: Nanos) -> bool {
        let earlier = self.spans(series).filter(|(span, _)| span.first_position <= position);
        let later = self.spans(series).filter(|(span, _)| span.last_position >= position);
        !Progress::of(earlier.map(|(span, reading)| (span.first, reading))).seems_restarted()
            && Progress::of(later.map(|(span, reading)| (reading, span.last))).is_possible()
    }

    /// Whether the readings are among those that it went through before its last.
    fn has_passed(&self, series: &SeriesMap) -> bool {
        let from_first = Progress::of(self.spans(series).map(|(span, reading)| (span.first, reading)));
        from_first.is_possible() && !self.progress_to(series).is_possible()
    }

    fn gains_from(&self, series: &SeriesMap, position: Nanos) -> bool {
        series.iter().any(|(id, series)| series.class == SeriesClass::Count && self.is_news(*id, position))
    }

    fn to_record(&self) -> LifetimeRecord {
        let span = |(id, span): (&u64, &SeriesSpan)| SeriesSpanRecord {
            id: *id,
            first: span.first.to_record(),
            first_position: span.first_position,
            last: span.last.to_record(),
            last_position: span.last_position,
        };
        LifetimeRecord {
            first_position: self.first_position,
            last_position: self.last_position,
            series: self.series.iter().map(span).collect(),
            late: self.late.as_ref().map(|late| late.to_record()),
        }
    }

    fn from_record(record: LifetimeRecord) -> Self {
        let span = |span: SeriesSpanRecord| {
            let first = SeriesReading::from_record(span.first);
            let last = SeriesReading::from_record(span.last);
            (
                span.id,
                SeriesSpan { first, first_position: span.first_position, last, last_position: span.last_position },
            )
        };
        Self {
            first_position: record.first_position,
            last_position: record.last_position,
            series: record.series.into_iter().map(span).collect(),
            series_after_sweep: 0,
            late: record.late.map(|late| LateLedger::from_record(late).into()),
        }
    }
}

#[derive(Default)]
pub(super) struct ProcessHistory {
    /// The oldest first. The last is the one that the server's ledger follows. Empty until a scrape has counts.
    pub lifetimes: Vec<Lifetime>,
}

impl ProcessHistory {
    pub fn current(&self) -> Option<&Lifetime> {
        self.lifetimes.last()
    }

    pub fn last_reading(&self, id: u64) -> Option<SeriesReading> {
        self.current()?.series.get(&id).map(|span| span.last)
    }

    /// From the current process's last readings to these.
    pub fn progress_to(&self, series: &SeriesMap) -> Progress {
        self.current().map(|current| current.progress_to(series)).unwrap_or_default()
    }

    pub fn goes_on_with(&self, series: &SeriesMap, elapsed: Nanos) -> bool {
        self.current().is_some_and(|current| current.goes_on_with(series, elapsed))
    }

    /// Forgets the processes for which no retry can come any more.
    pub fn forget_old_processes(&mut self) {
        let Some(now) = self.current().map(|current| current.last_position) else { return };
        let has_long_ended = |pair: &&[Lifetime]| pair[1].first_position.saturating_add(MEMORY) < now;
        let too_old = self.lifetimes.windows(2).take_while(has_long_ended).count();
        let too_many = self.lifetimes.len().saturating_sub(REMEMBERED_RESTARTS + 1);
        self.lifetimes.drain(..too_old.max(too_many));
    }

    /// `None` if the readings do not fit at `position`, so that their timestamp must be wrong.
    pub fn place(&self, series: &SeriesMap, position: Nanos, interval: Option<Nanos>) -> Option<Place> {
        if self.lifetimes.is_empty() || readings(series).next().is_none() {
            return Some(if has_counts(series) { Place::Extends(0) } else { Place::Covered });
        }
        let Some(index) = self.lifetimes.iter().rposition(|lifetime| lifetime.first_position <= position) else {
            return self.place_before_first(series, position);
        };
        let lifetime = &self.lifetimes[index];
        match self.lifetimes.get(index + 1) {
            Some(_) if position > lifetime.last_position => self.place_after(index, series, position, interval),
            // Only scrapes without counts have overtaken it, so the ledger can take it as any other.
            None if position > lifetime.last_position => {
                // The very next scrape is never an old one, and its lower counts may be what shows up a bad page.
                let gap = position - lifetime.last_position;
                let is_very_next = interval.is_some_and(|interval| gap.abs_diff(interval) < interval / 10);
                Some(if lifetime.has_passed(series) && !is_very_next { Place::Covered } else { Place::Extends(index) })
            }
            _ if !lifetime.fits_at(series, position) && !self.is_piece_of_newest(series, position) => None,
            _ if lifetime.gains_from(series, position) => Some(Place::Extends(index)),
            _ => Some(Place::Covered),
        }
    }

    /// Such a piece may be the first to show that the engine has restarted.
    fn is_piece_of_newest(&self, series: &SeriesMap, position: Nanos) -> bool {
        self.current().is_some_and(|current| {
            position == current.last_position && readings(series).all(|(id, _)| current.is_news(id, position))
        })
    }

    /// Between the last scrape of one process and the first of the next.
    fn place_after(&self, index: usize, series: &SeriesMap, position: Nanos, interval: Option<Nanos>) -> Option<Place> {
        let ended = &self.lifetimes[index];
        let next = &self.lifetimes[index + 1];
        let from_ended = ended.progress_to(series);
        let to_next = next.progress_from(series);
        let could_be_of_next = to_next.shared_series > 0 && to_next.is_possible() && !from_ended.is_same_process();
        if could_be_of_next {
            return Some(Place::Covered);
        }
        if from_ended.is_newer_process() && to_next.is_newer_process() {
            return Some(Place::UnseenAfter(index));
        }
        // A clock that was set back may put a scrape of the current process here, but hardly in the rhythm.
        let distance = (position - ended.last_position).min(next.first_position.saturating_sub(position));
        let is_out_of_rhythm = interval.is_some_and(|interval| distance < interval / 2);
        let may_be_current = is_out_of_rhythm && self.goes_on_with(series, 0);
        let is_of_ended = from_ended.shared_series > 0 && from_ended.is_possible() && !to_next.is_same_process();
        (is_of_ended && !may_be_current).then_some(Place::Extends(index))
    }

    fn place_before_first(&self, series: &SeriesMap, position: Nanos) -> Option<Place> {
        let first = self.lifetimes.first()?;
        let to_first = first.progress_from(series);
        let usual_rise = first.usual_rise(series, first.first_position - position);
        if to_first.shared_series == 0 || to_first.goes_on(usual_rise) {
            return Some(Place::BeforeFirstScrape);
        }
        let may_be_current = self.goes_on_with(series, LONGEST_DELAY.min(first.first_position - position));
        let has_fallen = to_first.seems_restarted() && !to_first.is_other_process() && !may_be_current;
        (to_first.is_newer_process() || has_fallen).then_some(Place::BeforeFirstProcess)
    }

    pub fn to_record(&self) -> Vec<LifetimeRecord> {
        self.lifetimes.iter().map(Lifetime::to_record).collect()
    }

    pub fn from_record(records: Vec<LifetimeRecord>) -> Self {
        Self { lifetimes: records.into_iter().map(Lifetime::from_record).collect() }
    }
}
