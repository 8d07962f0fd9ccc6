//! The pieces of one scrape that have arrived so far. All its points share one timestamp; nothing marks its end.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::pipeline::Export;
use crate::support::time::Nanos;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Class {
    Count,
    /// A gauge, or a family that is only declared. It holds until it is ended or a whole scrape lacks it.
    Level,
    /// A `_created` gauge, which stands in for a start time.
    Created,
    /// A staleness marker.
    Ended,
}

/// One series, with the declaration of its family.
#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub class: Class,
    pub text: Box<str>,
    pub samples: u64,
}

/// What the scraper says about a scrape, in series of its own.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct ScraperReport {
    pub up: Option<bool>,
    pub samples: Option<u64>,
    /// Samples that its previous scrape did not have.
    pub added: Option<u64>,
}

impl ScraperReport {
    const SERIES: u8 = 5;

    /// False if `name` is one of the target's own.
    fn note(&mut self, name: &str, value: Option<f64>) -> bool {
        match name {
            "up" => self.up = Some(value == Some(1.0)),
            "scrape_samples_post_metric_relabeling" => self.samples = value.map(|value| value as u64),
            "scrape_series_added" => self.added = value.map(|value| value as u64),
            "scrape_duration_seconds" | "scrape_duration" | "scrape_samples_scraped" => {}
            _ => return false,
        }
        true
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Partial {
    /// By series id, which gives the page the same order of lines every time.
    pub entries: BTreeMap<u64, Entry>,
    pub report: ScraperReport,
    report_series: u8,
    /// Of all families, wanted or not.
    pub samples: u64,
    /// Points with a start time, each of which may have been a `_created` line.
    starts: u64,
    /// Requests to forward if the sender turns out to be no engine.
    pub originals: Vec<Export>,
    /// When the latest piece came, by the bridge's clock.
    pub arrived: Nanos,
}

impl Partial {
    /// `value` is `None` for a staleness marker.
    pub fn count(&mut self, name: &str, value: Option<f64>, samples: u64, has_start: bool) {
        if self.report.note(name, value) {
            self.report_series = self.report_series.saturating_add(1);
        } else if value.is_some() {
            self.samples += samples;
            self.starts += u64::from(has_start);
        }
    }

    pub fn has_starts(&self) -> bool {
        self.starts > 0
    }

    /// Whether as many samples have come as the scraper says that it passed on.
    pub fn adds_up(&self) -> bool {
        let counted = [self.samples, self.samples + self.starts];
        self.report_series >= ScraperReport::SERIES
            && self.report.samples.is_some_and(|samples| counted.contains(&samples))
    }

    /// A scraper also ends every series when it gives a target up.
    pub fn has_failed(&self) -> bool {
        let only_markers = || self.samples == 0 && self.entries.values().any(|entry| entry.class == Class::Ended);
        self.report.up.map_or_else(only_markers, |up| !up)
    }

    pub fn bytes(&self) -> usize {
        let entries = self.entries.values().map(|entry| entry.text.len() + 64);
        entries.chain(self.originals.iter().map(|original| original.bytes.len())).sum::<usize>() + 256
    }
}
