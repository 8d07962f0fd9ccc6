//! The pieces of one scrape that have arrived so far. All its points share one timestamp; nothing marks its end.

use std::collections::BTreeMap;

use super::comparison::{Progress, SeriesReading};
use super::translator::ReceiverTime;
use crate::pipeline::Export;
use crate::state::records::{HeldExportRecord, OpenScrapeRecord, SeriesClassRecord, SeriesTextRecord};
use crate::support::time::Nanos;

/// About what a series and a scrape take in memory besides their text.
const SERIES_OVERHEAD: usize = 128;
const SCRAPE_OVERHEAD: usize = 1024;
/// `up` and the four `scrape_*` series.
const REPORT_SERIES: u8 = 5;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum SeriesClass {
    Count,
    /// A gauge, or a family that is only declared. It holds until it is ended or a whole scrape lacks it.
    Gauge,
    /// A `_created` gauge, which stands in for a start time.
    Created,
    /// A staleness marker.
    Ended,
}

/// One series as lines of a page, with the declaration of its family.
#[derive(Clone)]
pub(super) struct SeriesText {
    pub class: SeriesClass,
    /// If a count has a start time, that is the last line.
    pub text: Box<str>,
    pub samples: u64,
    pub reading: Option<SeriesReading>,
}

/// By series id, which gives the page the same order of lines every time.
pub(super) type SeriesMap = BTreeMap<u64, SeriesText>;

impl SeriesText {
    /// The start time of a counter or histogram.
    pub fn own_start(&self) -> Option<Nanos> {
        self.reading?.start.filter(|_| self.class == SeriesClass::Count)
    }

    pub fn remove_start(&mut self) {
        if let Some(reading) = &mut self.reading {
            reading.start = None;
        }
        let last_line = self.text.trim_end().rfind('\n').map_or(0, |end| end + 1);
        self.text = self.text[..last_line].into();
    }

    pub fn to_record(&self, id: u64) -> SeriesTextRecord {
        let class = match self.class {
            SeriesClass::Count => SeriesClassRecord::Count,
            SeriesClass::Gauge => SeriesClassRecord::Gauge,
            SeriesClass::Created => SeriesClassRecord::Created,
            SeriesClass::Ended => SeriesClassRecord::Ended,
        };
        let reading = self.reading.map(SeriesReading::to_record);
        SeriesTextRecord { id, class, text: self.text.to_string(), samples: self.samples, reading }
    }

    /// With its id.
    pub fn from_record(record: SeriesTextRecord) -> (u64, Self) {
        let class = match record.class {
            SeriesClassRecord::Count => SeriesClass::Count,
            SeriesClassRecord::Gauge => SeriesClass::Gauge,
            SeriesClassRecord::Created => SeriesClass::Created,
            SeriesClassRecord::Ended => SeriesClass::Ended,
        };
        let reading = record.reading.map(SeriesReading::from_record);
        (record.id, Self { class, text: record.text.into(), samples: record.samples, reading })
    }
}

/// The series that say something of their process, with their ids.
pub(super) fn readings(series: &SeriesMap) -> impl Iterator<Item = (u64, SeriesReading)> {
    series.iter().filter_map(|(id, series)| Some((*id, series.reading?)))
}

pub(super) fn has_counts(series: &SeriesMap) -> bool {
    series.values().any(|series| series.class == SeriesClass::Count)
}

pub(super) fn page_of<'a>(series: impl Iterator<Item = &'a SeriesText> + Clone) -> String {
    let has_starts = series.clone().any(|series| series.own_start().is_some());
    let is_used = |series: &&SeriesText| match series.class {
        SeriesClass::Count | SeriesClass::Gauge => true,
        SeriesClass::Created => !has_starts,
        SeriesClass::Ended => false,
    };
    series.filter(is_used).map(|series| &*series.text).collect::<Vec<_>>().concat()
}

pub(super) fn export_to_record(export: &Export) -> HeldExportRecord {
    HeldExportRecord { bytes: export.bytes.clone(), points: export.points as u64, oldest: export.oldest }
}

pub(super) fn export_from_record(record: HeldExportRecord) -> Export {
    Export { bytes: record.bytes, points: record.points as usize, oldest: record.oldest, is_forwarded: false }
}

#[derive(Default)]
pub(super) struct ReceivedScrape {
    /// By the sender's clock.
    pub stamp: Nanos,
    pub series: SeriesMap,
    /// These three are what the scraper says about the scrape, in series of its own.
    up: Option<bool>,
    pub reported_samples: Option<u64>,
    /// Samples that its previous scrape did not have.
    pub reported_new_samples: Option<u64>,
    report_series: u8,
    /// Of all families, wanted or not.
    pub samples: u64,
    /// Points with a start time, each of which may have been a `_created` line.
    starts: u64,
    /// Requests to forward if the sender turns out to be no engine.
    pub originals: Vec<Export>,
    /// When its first piece came.
    pub arrival: ReceiverTime,
    /// When its latest piece came, by the monotonic clock.
    pub latest_piece: Nanos,
}

impl ReceivedScrape {
    pub fn new(stamp: Nanos, now: ReceiverTime) -> Self {
        Self { stamp, arrival: now, latest_piece: now.monotonic, ..Self::default() }
    }

    /// Takes note of a point, wanted or not. `value` is `None` for a staleness marker.
    pub fn count(&mut self, name: &str, value: Option<f64>, samples: u64, has_start: bool) {
        match name {
            "up" => self.up = Some(value == Some(1.0)),
            "scrape_samples_post_metric_relabeling" => self.reported_samples = value.map(|value| value as u64),
            "scrape_series_added" => self.reported_new_samples = value.map(|value| value as u64),
            "scrape_duration_seconds" | "scrape_duration" | "scrape_samples_scraped" => {}
            _ => {
                if value.is_some() {
                    self.samples += samples;
                    self.starts += u64::from(has_start);
                }
                return;
            }
        }
        self.report_series = self.report_series.saturating_add(1);
    }

    /// Whether `piece` has another count for one of its series, and so is another scrape with the same timestamp.
    pub fn contradicts(&self, piece: &Self) -> bool {
        let differs =
            |(id, reading): (u64, SeriesReading)| self.reading(id).is_some_and(|known| known.count != reading.count);
        readings(&piece.series).any(differs)
    }

    pub fn reading(&self, id: u64) -> Option<SeriesReading> {
        self.series.get(&id)?.reading
    }

    /// Gives by how many bytes it has grown.
    pub fn merge(&mut self, piece: Self) -> usize {
        let mut growth = piece.originals.iter().map(|original| original.bytes.len()).sum();
        for (id, series) in piece.series {
            self.series.entry(id).or_insert_with(|| {
                growth += series.text.len() + SERIES_OVERHEAD;
                series
            });
        }
        self.up = piece.up.or(self.up);
        self.reported_samples = piece.reported_samples.or(self.reported_samples);
        self.reported_new_samples = piece.reported_new_samples.or(self.reported_new_samples);
        self.report_series = self.report_series.saturating_add(piece.report_series);
        self.samples += piece.samples;
        self.starts += piece.starts;
        self.originals.extend(piece.originals);
        self.latest_piece = piece.latest_piece;
        growth
    }

    /// Whether as many samples have come as the scraper says that it passed on.
    pub fn adds_up(&self) -> bool {
        let counted = [self.samples, self.samples + self.starts];
        self.report_series >= REPORT_SERIES && self.reported_samples.is_some_and(|samples| counted.contains(&samples))
    }

    pub fn has_up(&self) -> bool {
        self.up.is_some()
    }

    pub fn has_failed(&self) -> bool {
        match self.up {
            Some(up) => !up,
            // A scraper also ends every series when it gives a target up.
            None => self.samples == 0 && self.series.values().any(|series| series.class == SeriesClass::Ended),
        }
    }

    pub fn bytes(&self) -> usize {
        let series: usize = self.series.values().map(|series| series.text.len() + SERIES_OVERHEAD).sum();
        let originals: usize = self.originals.iter().map(|original| original.bytes.len()).sum();
        series + originals + SCRAPE_OVERHEAD
    }

    pub fn to_record(&self, group: u64) -> OpenScrapeRecord {
        OpenScrapeRecord {
            group,
            stamp: self.stamp,
            series: self.series.iter().map(|(id, series)| series.to_record(*id)).collect(),
            up: self.up,
            reported_samples: self.reported_samples,
            reported_new_samples: self.reported_new_samples,
            report_series: self.report_series,
            samples: self.samples,
            starts: self.starts,
            originals: self.originals.iter().map(export_to_record).collect(),
        }
    }

    /// It counts as having arrived `now`: its sender needs time to bring the pieces that were refused meanwhile.
    pub fn from_record(record: OpenScrapeRecord, now: ReceiverTime) -> Self {
        Self {
            series: record.series.into_iter().map(SeriesText::from_record).collect(),
            up: record.up,
            reported_samples: record.reported_samples,
            reported_new_samples: record.reported_new_samples,
            report_series: record.report_series,
            samples: record.samples,
            starts: record.starts,
            originals: record.originals.into_iter().map(|held| export_from_record(held).forwarded()).collect(),
            ..Self::new(record.stamp, now)
        }
    }
}

/// A scrape that waits for no more pieces.
pub(super) struct ClosedScrape {
    pub scrape: ReceivedScrape,
    /// Its samples add up, or it has all the series of the scrape before it.
    pub is_whole: bool,
    /// The usual time between its sender's scrapes.
    pub interval: Option<Nanos>,
}

impl ClosedScrape {
    /// A copy without the requests that it holds.
    pub fn readings_only(&self) -> Self {
        let scrape = ReceivedScrape { series: self.scrape.series.clone(), originals: Vec::new(), ..self.scrape };
        Self { scrape, ..*self }
    }

    /// Whether there is evidence that one process showed this scrape and then `later`.
    pub fn goes_on_with(&self, later: &Self) -> bool {
        let pairs =
            readings(&later.scrape.series).filter_map(|(id, reading)| Some((self.scrape.reading(id)?, reading)));
        Progress::of(pairs).goes_on(0.0)
    }
}
