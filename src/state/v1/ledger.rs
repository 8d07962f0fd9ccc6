//! A ledger in format 1. Fields that start with `_` are read only to get past them.

use serde::Deserialize;

use crate::state::records::{
    BaselineRecord, ClockRecord, CountBookRecord, CumulativeRecord, LedgerRecord, LevelRecord, ObservationRecord,
    ScrapeTimeRecord, StreamRecord, TrackerRecord,
};
use crate::support::time::Nanos;

#[derive(Deserialize)]
pub struct LedgerV1 {
    baselines: Vec<BaselineV1>,
    in_use: u64,
    totals: Vec<TotalV1>,
    present: Vec<u64>,
    dropped_lines: u64,
    forgot_series: bool,
    last_good: Nanos,
    first_failure: Nanos,
    last_failure: Nanos,
    /// Falls with no sign of a restart, and good scrapes since the last.
    _balancer: (u8, u8),
}

#[derive(Deserialize)]
struct BaselineV1 {
    id: u64,
    numbers: Vec<f64>,
    bounds_id: u32,
    /// Its `_created` time, else its process's start; 0 for none.
    stated_start: Nanos,
    _start: Nanos,
    seen: Nanos,
    _before_fall: f64,
    replicas: u16,
    born_watched: bool,
    sum_spoiled: bool,
}

#[derive(Deserialize)]
struct TotalV1 {
    id: u64,
    _metric: u32,
    _numbers: Vec<f64>,
    _mirrors: bool,
    _bounds_id: u32,
    _start: Nanos,
    time: Nanos,
    /// 0 for a gauge.
    family: u32,
    counted: Nanos,
    switched: Nanos,
    owed_zeros: u32,
    early_sum: f64,
    _members: u32,
    _successor: bool,
    _live: bool,
}

impl LedgerV1 {
    /// Format 1 measured all time by the wall clock, so its timestamps also serve as the times of scrapes.
    pub fn migrate(self) -> LedgerRecord {
        let last_attempt = self.last_good.max(self.last_failure);
        let tracker = TrackerRecord {
            current: (self.last_good != 0).then(|| self.last_page()),
            engine_pages: if self.baselines.is_empty() { 0 } else { 2 },
            has_failed: self.last_failure > self.last_good,
            first_failure: Some(self.first_failure).filter(|time| *time != 0),
            ..TrackerRecord::default()
        };
        let counts = CountBookRecord {
            latest_start: self.baselines.iter().map(|baseline| baseline.stated_start).max().unwrap_or(0),
            baselines: self.baselines.into_iter().map(BaselineV1::migrate).collect(),
            baselines_in_use: self.in_use,
            streams: self.totals.into_iter().filter(|total| total.family != 0).map(TotalV1::migrate).collect(),
            present: self.present,
            dropped_lines: self.dropped_lines,
            forgot_series: self.forgot_series,
            counts_from_zero: false,
            last_page: self.last_good,
            last_written: self.last_good,
            watched_since: self.last_good,
        };
        let clock = ClockRecord { last_stamp: last_attempt, last: scrape_time(last_attempt), last_wall: last_attempt };
        LedgerRecord { is_keyed_by_instance_id: true, clock, tracker, counts }
    }

    /// Series that were passed through are among its levels, but no later page's level has their ids.
    fn last_page(&self) -> ObservationRecord {
        let level = |baseline: &BaselineV1| {
            let count = *baseline.numbers.first()?;
            Some(LevelRecord { id: baseline.id, count, created: baseline.stated_start, replicas: baseline.replicas })
        };
        let mut levels: Vec<LevelRecord> = self.baselines.iter().filter_map(level).collect();
        levels.sort_by_key(|level| level.id);
        let has_engine = !levels.is_empty();
        ObservationRecord { time: scrape_time(self.last_good), levels, has_engine, ..ObservationRecord::default() }
    }
}

impl BaselineV1 {
    fn migrate(self) -> BaselineRecord {
        BaselineRecord {
            id: self.id,
            numbers: self.numbers,
            was_absent: self.born_watched,
            bounds_id: self.bounds_id,
            created: Some(self.stated_start).filter(|start| *start != 0),
            seen: self.seen,
            sample_time: None,
            replicas: self.replicas,
            sum_spoiled: self.sum_spoiled,
            lower: None,
            fell_from: 0.0,
        }
    }
}

impl TotalV1 {
    fn migrate(self) -> StreamRecord {
        StreamRecord {
            id: self.id,
            time: self.time,
            family: self.family,
            counted: self.counted,
            switched: self.switched,
            owed_zeros: self.owed_zeros,
            early_sum: self.early_sum,
            cumulative: CumulativeRecord::default(),
        }
    }
}

fn scrape_time(time: Nanos) -> ScrapeTimeRecord {
    ScrapeTimeRecord { at: time, engine_time: time, engine_told_time: false }
}
