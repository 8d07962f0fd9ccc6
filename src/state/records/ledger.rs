//! One server's accounts. Each field means what the field of that name does in `pipeline::ledger`.

use serde::{Deserialize, Serialize};

use crate::support::time::Nanos;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LedgerRecord {
    /// It comes from format 1, whose key was the target's instance id instead of its server.
    pub is_keyed_by_instance_id: bool,
    pub clock: ClockRecord,
    pub tracker: TrackerRecord,
    pub counts: CountBookRecord,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClockRecord {
    pub last_stamp: Nanos,
    pub last: ScrapeTimeRecord,
    /// The wall clock at the last scrape, good or failed.
    pub last_wall: Nanos,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ScrapeTimeRecord {
    pub at: Nanos,
    pub engine_time: Nanos,
    pub engine_told_time: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TrackerRecord {
    pub current: Option<ObservationRecord>,
    pub engine_pages: u8,
    pub pace: f64,
    pub held: Vec<HeldPageRecord>,
    pub departed: Vec<DepartedRecord>,
    pub comebacks: u8,
    pub suspicion: u8,
    pub stop: Option<StopRecord>,
    pub has_failed: bool,
    pub first_failure: Option<Nanos>,
    pub is_owned: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ObservationRecord {
    pub time: ScrapeTimeRecord,
    pub process_start: Option<Nanos>,
    pub container_start: Option<Nanos>,
    pub marks: Vec<(u64, u64)>,
    pub pids: Vec<u64>,
    /// Sorted by id.
    pub levels: Vec<LevelRecord>,
    pub has_engine: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LevelRecord {
    pub id: u64,
    pub count: f64,
    pub created: Nanos,
    pub replicas: u16,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeldPageRecord {
    pub observation: ObservationRecord,
    pub counts: PageCountsRecord,
    pub follows_failure: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PageCountsRecord {
    pub series: Vec<SeriesCountsRecord>,
    pub dropped_lines: u64,
    pub may_have_missed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeriesCountsRecord {
    pub id: u64,
    pub bounds_id: u32,
    pub created: Option<Nanos>,
    pub sample_time: Option<Nanos>,
    pub replicas: u16,
    pub numbers: Vec<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DepartedRecord {
    pub last_page: ObservationRecord,
    pub departure: DepartureRecord,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum DepartureRecord {
    Ended,
    Displaced,
    Uncounted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StopRecord {
    pub last_page: ObservationRecord,
    pub calm_pages: u8,
    pub is_current_process: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CountBookRecord {
    pub baselines: Vec<BaselineRecord>,
    pub baselines_in_use: u64,
    pub streams: Vec<StreamRecord>,
    pub present: Vec<u64>,
    pub dropped_lines: u64,
    pub forgot_series: bool,
    pub counts_from_zero: bool,
    pub last_page: Nanos,
    pub last_written: Nanos,
    pub watched_since: Nanos,
    pub latest_start: Nanos,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BaselineRecord {
    pub id: u64,
    pub numbers: Vec<f64>,
    pub was_absent: bool,
    pub bounds_id: u32,
    pub created: Option<Nanos>,
    pub seen: Nanos,
    pub sample_time: Option<Nanos>,
    pub replicas: u16,
    pub sum_spoiled: bool,
    pub lower: Option<LowerCountRecord>,
    pub fell_from: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LowerCountRecord {
    pub first: Vec<f64>,
    pub gap_seconds: f64,
    pub latest: f64,
    pub later_pages: u8,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StreamRecord {
    pub id: u64,
    pub time: Nanos,
    pub family: u32,
    pub counted: Nanos,
    pub switched: Nanos,
    pub owed_zeros: u32,
    pub early_sum: f64,
    /// Summaries are cumulative under delta temporality too.
    pub cumulative: CumulativeRecord,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CumulativeRecord {
    pub start: Nanos,
    pub epoch: Option<u64>,
    pub is_detached: bool,
    pub expected_count: f64,
    pub total: Vec<f64>,
    pub bounds_id: u32,
}
