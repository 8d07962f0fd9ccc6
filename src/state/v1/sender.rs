//! A sender in format 1. Fields that start with `_` are read only to get past them.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::ledger::LedgerV1;
use crate::state::records::{
    AssemblerRecord, ClockRunRecord, HeldExportRecord, LifetimeRecord, OpenScrapeRecord, ReadingRecord,
    SenderKindRecord, SenderRecord, SeriesClassRecord, SeriesTextRecord, ServerRecord, TimelineRecord,
};
use crate::support::time::{self, Nanos};

#[derive(Deserialize)]
pub struct SenderV1 {
    resource: Vec<u8>,
    is_engine: Option<bool>,
    /// By timestamp.
    open: BTreeMap<Nanos, OpenScrapeV1>,
    /// By series id.
    known: BTreeMap<u64, KnownSeriesV1>,
    /// The timestamp of the latest scrape that was closed; 0 for none.
    closed: Nanos,
    has_added_up: bool,
    recent_pieces: Vec<u64>,
    false_starts: Vec<Nanos>,
    ledger: LedgerV1,
}

#[derive(Deserialize)]
struct OpenScrapeV1 {
    series: BTreeMap<u64, SeriesV1>,
    up: Option<bool>,
    reported_samples: Option<u64>,
    reported_new_samples: Option<u64>,
    report_series: u8,
    samples: u64,
    starts: u64,
    originals: Vec<ExportV1>,
    _arrived: Nanos,
}

#[derive(Deserialize)]
struct SeriesV1 {
    class: ClassV1,
    /// Declarations, and then lines such as `{"name","label"="value"} 1`.
    text: String,
    samples: u64,
}

#[derive(Deserialize)]
struct KnownSeriesV1 {
    /// Of the last scrape that had it.
    time: Nanos,
    class: ClassV1,
    /// Empty but for a gauge.
    text: String,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
enum ClassV1 {
    Count,
    Gauge,
    Created,
    Ended,
}

#[derive(Deserialize)]
struct ExportV1 {
    bytes: Vec<u8>,
    points: u64,
    oldest: Nanos,
}

impl SenderV1 {
    pub fn migrate(self) -> SenderRecord {
        let closed = self.closed;
        let mut closed_series = Vec::new();
        let mut gauges = Vec::new();
        let has_counts = self.known.values().any(|known| known.class != ClassV1::Gauge);
        for (id, known) in self.known {
            if known.time == closed && known.class != ClassV1::Ended {
                closed_series.push(id);
            }
            if known.time == closed && known.class == ClassV1::Gauge {
                gauges.push(SeriesV1 { class: known.class, text: known.text, samples: 1 }.migrate(id));
            }
        }
        let mut server = ServerRecord {
            ledger: self.ledger.migrate(),
            timeline: TimelineRecord::default(),
            lifetimes: Vec::new(),
            gauges,
            first_page: None,
            first_whole: self.has_added_up.then_some(closed),
            // Format 1 has no readings to set a late scrape against.
            counted_until: (closed != 0).then_some(closed),
        };
        if closed != 0 {
            let run = ClockRunRecord { first_stamp: closed, last_stamp: closed, first_position: closed };
            server.timeline = TimelineRecord { runs: vec![run], arrival_wall: closed, export_time: closed };
        }
        if has_counts {
            let process =
                LifetimeRecord { first_position: closed, last_position: closed, series: Vec::new(), late: None };
            server.lifetimes.push(process);
        }
        let assembler = AssemblerRecord {
            recent_stamps: self.open.keys().rev().copied().collect(),
            open: self.open.into_iter().map(|(stamp, scrape)| scrape.migrate(stamp)).collect(),
            recent_pieces: self.recent_pieces,
            closed_stamp: closed,
            closed_series,
            has_added_up: self.has_added_up,
            false_starts: self.false_starts,
        };
        let kind = match self.is_engine {
            None => SenderKindRecord::Undecided,
            Some(false) => SenderKindRecord::NoEngine,
            Some(true) => SenderKindRecord::Engine,
        };
        let has_engine_names = kind == SenderKindRecord::Engine;
        SenderRecord { resource: self.resource, kind, has_engine_names, assembler, server }
    }
}

impl OpenScrapeV1 {
    fn migrate(self, stamp: Nanos) -> OpenScrapeRecord {
        let held =
            |export: ExportV1| HeldExportRecord { bytes: export.bytes, points: export.points, oldest: export.oldest };
        OpenScrapeRecord {
            group: 0,
            stamp,
            series: self.series.into_iter().map(|(id, series)| series.migrate(id)).collect(),
            up: self.up,
            reported_samples: self.reported_samples,
            reported_new_samples: self.reported_new_samples,
            report_series: self.report_series,
            samples: self.samples,
            starts: self.starts,
            originals: self.originals.into_iter().map(held).collect(),
        }
    }
}

impl SeriesV1 {
    fn migrate(self, id: u64) -> SeriesTextRecord {
        let class = match self.class {
            ClassV1::Count => SeriesClassRecord::Count,
            ClassV1::Gauge => SeriesClassRecord::Gauge,
            ClassV1::Created => SeriesClassRecord::Created,
            ClassV1::Ended => SeriesClassRecord::Ended,
        };
        SeriesTextRecord { id, class, reading: self.reading(), text: self.text, samples: self.samples }
    }

    fn reading(&self) -> Option<ReadingRecord> {
        let samples: Vec<(&str, f64)> = self.text.lines().filter_map(name_and_value).collect();
        let (first_name, first_value) = *samples.first()?;
        if self.class == ClassV1::Count {
            let value_of =
                |suffix| samples[1..].iter().find(|(name, _)| name.ends_with(suffix)).map(|(_, value)| *value);
            let count = value_of("_count").unwrap_or(first_value);
            let start = value_of("_created").and_then(time::from_seconds);
            return (count.is_finite() && count >= 0.0).then_some(ReadingRecord { count, start });
        }
        let is_a_start = self.class == ClassV1::Created || first_name == "process_start_time_seconds";
        is_a_start.then(|| ReadingRecord { count: 0.0, start: time::from_seconds(first_value) })
    }
}

fn name_and_value(line: &str) -> Option<(&str, f64)> {
    let (name, rest) = line.strip_prefix("{\"")?.split_once('"')?;
    let (_, value) = rest.rsplit_once(' ')?;
    Some((name, value.parse().ok()?))
}
