//! One resource that sends to us: puts its scrapes together and says when each is as whole as it will get.
//!
//! Closing a scrape early never gives a wrong total. Counts are cumulative, so a series that comes late is only
//! missing from one page; and a series counts as newly born only on evidence that no piece was missed.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};

use super::partial::{Class, Entry, Partial};
use super::render;
use crate::pipeline::Export;
use crate::pipeline::page::{Wanted, canonical};
use crate::pipeline::plan::stable_id;
use crate::support::otlp::{AnyPoint, FlatPoint, Nature};
use crate::support::time::{Nanos, SECOND};

/// How long a scrape stays open after its latest piece: if it has all that the one before had, if there is no
/// telling, and if it is known to lack something. A batch processor may hold the rest back for its timeout.
const WAIT_IF_LIKELY_WHOLE: Nanos = SECOND;
const WAIT_IF_UNSURE: Nanos = 4 * SECOND;
const WAIT_IF_LACKING: Nanos = 15 * SECOND;

const REMEMBERED_PIECES: usize = 512;
const REMEMBERED_STARTS: usize = 4096;
/// A series that no scrape has had for so long is forgotten.
const SERIES_MEMORY: Nanos = 600 * SECOND;

#[derive(Serialize, Deserialize)]
struct Known {
    /// Of the last scrape that had it.
    time: Nanos,
    class: Class,
    /// A level's lines.
    text: Box<str>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Sender {
    /// `None` until a scrape with some samples is closed.
    pub is_engine: Option<bool>,
    open: BTreeMap<Nanos, Partial>,
    known: BTreeMap<u64, Known>,
    /// The time of the latest scrape that was closed.
    closed: Nanos,
    /// Whether its samples have ever added up to the scraper's count; they do not behind a filter.
    has_added_up: bool,
    /// Hashes, to know a piece that is sent again.
    recent: VecDeque<u64>,
    /// Starts that equalled their point's time: they only say when the scraper first saw the series.
    false_starts: BTreeSet<Nanos>,
}

pub(super) struct Closed {
    /// `None` for a late piece with nothing to add.
    pub time: Option<Nanos>,
    /// `None` for a failed scrape.
    pub page: Option<String>,
    pub is_whole: bool,
    pub has_samples: bool,
    /// A series that is new to us may be an old one whose earlier points never came.
    pub may_have_missed: bool,
    pub originals: Vec<Export>,
}

/// Whether the point can be written as lines of a page.
pub(super) fn fits_a_page(flat: &FlatPoint) -> bool {
    flat.nature() != Nature::Delta && !matches!(flat.point, AnyPoint::Exponential(_))
}

impl Sender {
    /// False for a piece that came before.
    pub fn is_new(&mut self, piece: &[u8]) -> bool {
        let hash = stable_id([piece]);
        if self.recent.contains(&hash) {
            return false;
        }
        self.recent.truncate(REMEMBERED_PIECES - 1);
        self.recent.push_front(hash);
        true
    }

    /// `named` are the families that mappings name, and `wanted` those to write out.
    pub fn add(&mut self, points: &[FlatPoint], named: &Wanted, wanted: &Wanted, now: Nanos) {
        let (mut labels, mut text) = (String::with_capacity(512), String::with_capacity(8192));
        let metrics = points.chunk_by(|a, b| std::sync::Arc::ptr_eq(&a.metric, &b.metric));
        for points in metrics.filter(|points| fits_a_page(&points[0])) {
            text.clear();
            let (name, class) = render::family(&points[0], named, matches!(wanted, Wanted::All), &mut text);
            let (declared, is_wanted) = (text.len(), wanted.includes(canonical(&name).trim_end_matches("_created")));
            for FlatPoint { point, .. } in points {
                let start = self.true_start(point).filter(|_| class == Class::Count);
                let (value, samples) = (point.has_value().then(|| point.value()), render::sample_count(point));
                let partial = self.open.entry(point.time()).or_default();
                partial.arrived = now;
                partial.count(&name, value, samples, start.is_some());
                if is_wanted {
                    labels.clear();
                    text.truncate(declared);
                    render::labels(point.attributes(), &mut labels);
                    value.inspect(|_| render::samples(&name, &labels, point, start, &mut text));
                    let entry =
                        Entry { class: value.map_or(Class::Ended, |_| class), text: text.as_str().into(), samples };
                    partial.entries.insert(stable_id([&*name, &labels]), entry);
                } else if class != Class::Created && value.is_some() {
                    let declaration = || Entry { class: Class::Level, text: text.as_str().into(), samples: 0 };
                    partial.entries.entry(stable_id([&*name])).or_insert_with(declaration);
                }
            }
        }
    }

    /// Keeps a request until the scrape of its oldest point is closed.
    pub fn hold(&mut self, original: Export, now: Nanos) {
        let partial = self.open.entry(original.oldest).or_default();
        partial.originals.push(original);
        partial.arrived = now;
    }

    pub fn postpone(&mut self, now: Nanos) {
        self.open.values_mut().for_each(|partial| partial.arrived = now);
    }

    pub fn open_bytes(&self) -> usize {
        self.open.values().map(Partial::bytes).sum()
    }

    /// When the oldest open scrape is to be closed.
    pub fn due(&self) -> Option<Nanos> {
        let (time, partial) = self.open.first_key_value()?;
        let is_first = self.is_engine.is_none();
        let wait = if partial.adds_up() {
            0
        } else if *time <= self.closed || (!is_first && !self.has_added_up && self.has_all_known(partial)) {
            WAIT_IF_LIKELY_WHOLE
        } else if self.open.len() > 1 || (is_first && partial.report.samples.is_none()) {
            WAIT_IF_UNSURE
        } else {
            WAIT_IF_LACKING
        };
        Some(partial.arrived + wait)
    }

    pub fn close_oldest(&mut self) -> Option<Closed> {
        let (time, mut partial) = self.open.pop_first()?;
        // What is older than a series' last point would look like a reset.
        partial.entries.retain(|id, _| self.known.get(id).is_none_or(|known| known.time < time));
        let (is_late, adds_up) = (time <= self.closed, partial.adds_up());
        let is_whole = !is_late && (adds_up || self.has_all_known(&partial));
        let unknown =
            partial.entries.iter().filter(|(id, entry)| entry.class == Class::Count && !self.known.contains_key(id));
        let unknown_samples: u64 = unknown.map(|(_, entry)| entry.samples).sum();
        let may_have_missed = is_late || partial.report.added.map_or(!is_whole, |added| unknown_samples > added);
        let (originals, has_samples) = (std::mem::take(&mut partial.originals), partial.samples > 0);
        let has_counts = partial.entries.values().any(|entry| entry.class == Class::Count);
        if is_late && !has_counts {
            return Some(Closed { time: None, page: None, is_whole, has_samples, may_have_missed, originals });
        }

        let page = (!partial.has_failed()).then(|| self.page(&partial, is_whole));
        for (id, Entry { class, text, .. }) in partial.entries {
            self.known
                .insert(id, Known { time, class, text: if class == Class::Level { text } else { Box::default() } });
        }
        if page.is_none() {
            self.known.values_mut().for_each(|known| known.class = Class::Ended);
        }
        self.has_added_up |= adds_up && page.is_some();
        self.closed = self.closed.max(time);
        self.known.retain(|_, known| known.time.saturating_add(SERIES_MEMORY) > time);
        Some(Closed { time: Some(time), page, is_whole, has_samples, may_have_missed, originals })
    }

    /// A scrape that lacks a piece keeps the gauges of the one before: a sum over some of the ranks would be wrong.
    fn page(&self, partial: &Partial, is_whole: bool) -> String {
        let is_used =
            |entry: &&Entry| entry.class != Class::Ended && !(entry.class == Class::Created && partial.has_starts());
        let fresh = partial.entries.values().filter(is_used).map(|entry| &*entry.text);
        let lasts = |(id, known): &(&u64, &Known)| {
            !is_whole && known.class == Class::Level && known.time >= self.closed && !partial.entries.contains_key(id)
        };
        fresh.chain(self.known.iter().filter(lasts).map(|(_, known)| &*known.text)).collect::<Vec<_>>().concat()
    }

    fn has_all_known(&self, partial: &Partial) -> bool {
        let mut live = self.known.iter().filter(|(_, known)| known.time == self.closed && known.class != Class::Ended);
        live.all(|(id, _)| partial.entries.contains_key(id))
    }

    /// Taking a false start for a true one would count a whole history again whenever the scraper restarts.
    fn true_start(&mut self, point: &AnyPoint) -> Option<Nanos> {
        let start = Some(point.start()).filter(|start| *start != 0)?;
        if start >= point.time() && self.false_starts.insert(start) && self.false_starts.len() > REMEMBERED_STARTS {
            self.false_starts.pop_first();
        }
        (!self.false_starts.contains(&start)).then_some(start)
    }
}
