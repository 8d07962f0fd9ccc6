//! One resource that sends to the receiver. Each field means what the field of that name does in `input::receive`.
//!
//! A stamp is a time by the sender's clock, and a position is a time on its server's timeline.

use serde::{Deserialize, Serialize};

use super::ledger::LedgerRecord;
use crate::support::time::Nanos;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SenderRecord {
    /// An OTLP `Resource` in protobuf.
    pub resource: Vec<u8>,
    pub kind: SenderKindRecord,
    pub has_engine_names: bool,
    pub assembler: AssemblerRecord,
    pub server: ServerRecord,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum SenderKindRecord {
    Undecided,
    NoEngine,
    Engine,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AssemblerRecord {
    /// In the order of scraping.
    pub open: Vec<OpenScrapeRecord>,
    pub recent_stamps: Vec<Nanos>,
    pub recent_pieces: Vec<u64>,
    pub closed_stamp: Nanos,
    pub closed_series: Vec<u64>,
    pub has_added_up: bool,
    pub false_starts: Vec<Nanos>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenScrapeRecord {
    pub group: u64,
    pub stamp: Nanos,
    pub series: Vec<SeriesTextRecord>,
    pub up: Option<bool>,
    pub reported_samples: Option<u64>,
    pub reported_new_samples: Option<u64>,
    pub report_series: u8,
    pub samples: u64,
    pub starts: u64,
    pub originals: Vec<HeldExportRecord>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeriesTextRecord {
    pub id: u64,
    pub class: SeriesClassRecord,
    pub text: String,
    pub samples: u64,
    pub reading: Option<ReadingRecord>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum SeriesClassRecord {
    Count,
    Gauge,
    Created,
    Ended,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReadingRecord {
    pub count: f64,
    pub start: Option<Nanos>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeldExportRecord {
    /// An OTLP export request in protobuf.
    pub bytes: Vec<u8>,
    pub points: u64,
    pub oldest: Nanos,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServerRecord {
    pub ledger: LedgerRecord,
    pub timeline: TimelineRecord,
    pub lifetimes: Vec<LifetimeRecord>,
    pub gauges: Vec<SeriesTextRecord>,
    pub first_page: Option<FirstPageRecord>,
    pub first_whole: Option<Nanos>,
    pub counted_until: Option<Nanos>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TimelineRecord {
    pub runs: Vec<ClockRunRecord>,
    pub arrival_wall: Nanos,
    pub export_time: Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClockRunRecord {
    pub first_stamp: Nanos,
    pub last_stamp: Nanos,
    pub first_position: Nanos,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LifetimeRecord {
    pub first_position: Nanos,
    pub last_position: Nanos,
    pub series: Vec<SeriesSpanRecord>,
    pub late: Option<LateLedgerRecord>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeriesSpanRecord {
    pub id: u64,
    pub first: ReadingRecord,
    pub first_position: Nanos,
    pub last: ReadingRecord,
    pub last_position: Nanos,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LateLedgerRecord {
    pub ledger: LedgerRecord,
    pub is_confirmed: bool,
    pub increases: Vec<HeldExportRecord>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FirstPageRecord {
    pub position: Nanos,
    pub series: Vec<SeriesTextRecord>,
    /// By series id.
    pub positions: Vec<(u64, Nanos)>,
}
