//! Puts one sender's pieces together into scrapes, and says when each is as whole as it will get.
//!
//! Closing a scrape early never gives a wrong total. Counts are cumulative, so a series that comes late is only missing
//! from one page.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use foldhash::HashMap;
use indexmap::IndexMap;

use super::comparison::{Progress, SeriesReading};
use super::history::ProcessHistory;
use super::render;
use super::request::Piece;
use super::scrape::{ClosedScrape, ReceivedScrape, SeriesClass, SeriesText, readings};
use super::target_labels;
use super::timeline::LONGEST_DELAY;
use super::translator::{ReceiverTime, Translator};
use crate::pipeline::Export;
use crate::pipeline::page::canonical;
use crate::pipeline::plan::stable_id;
use crate::state::records::AssemblerRecord;
use crate::support::otlp::AnyPoint;
use crate::support::time::{MILLISECOND, Nanos, SECOND};

/// How long a scrape stays open after its latest piece: if it has all that the one before had, if there is no
/// telling, and if it is known to lack something. A batch processor may hold the rest back for its timeout.
const WAIT_IF_LIKELY_WHOLE: Nanos = SECOND;
const WAIT_IF_UNSURE: Nanos = 4 * SECOND;
const WAIT_IF_LACKING: Nanos = 15 * SECOND;

const REMEMBERED_PIECES: usize = 512;
const REMEMBERED_STARTS: usize = 4096;
const REMEMBERED_STAMPS: usize = 32;
/// How far a scraper's timestamps stray from its rhythm.
const JITTER: Nanos = 10 * MILLISECOND;

#[derive(Default)]
pub(super) struct Assembler {
    /// In the order of scraping: by group, then by timestamp. A new group begins where the sender's clock seems to
    /// have been stepped, since timestamps say nothing of the order across a step.
    open: BTreeMap<(u64, Nanos), ReceivedScrape>,
    group: u64,
    /// The group of the open scrape that each timestamp belongs to.
    groups: HashMap<Nanos, u64>,
    open_bytes: usize,
    /// The timestamps of the scrapes that began to arrive last, the latest first.
    recent_stamps: VecDeque<Nanos>,
    /// Hashes, to know a piece that is sent again.
    recent_pieces: VecDeque<u64>,
    /// The timestamp of the newest closed scrape, and its series.
    closed_stamp: Nanos,
    closed_series: Vec<u64>,
    /// Whether its samples have ever added up to the scraper's count; they do not behind a filter.
    has_added_up: bool,
    /// Start times that only say when the scraper first saw a series. Taking one for true would count a whole history
    /// again whenever the scraper restarts.
    false_starts: BTreeSet<Nanos>,
}

impl Assembler {
    /// False for a piece that came before.
    pub fn is_new(&mut self, piece: &Piece) -> bool {
        let hash = stable_id([&piece.bytes]);
        if self.recent_pieces.contains(&hash) {
            return false;
        }
        self.recent_pieces.truncate(REMEMBERED_PIECES - 1);
        self.recent_pieces.push_front(hash);
        true
    }

    /// Keeps `original` until the scrape of its oldest point is closed.
    pub fn add(
        &mut self,
        piece: &Piece,
        original: Option<Export>,
        history: &ProcessHistory,
        translator: &Translator,
        now: ReceiverTime,
    ) {
        let mut scrapes = self.split_by_timestamp(piece, translator, now);
        if let Some(original) = original {
            let stamp = original.oldest;
            scrapes.entry(stamp).or_insert_with(|| ReceivedScrape::new(stamp, now)).originals.push(original);
        }
        for scrape in scrapes.into_values() {
            self.merge(scrape, history);
        }
    }

    pub fn open_bytes(&self) -> usize {
        self.open_bytes
    }

    pub fn has_added_up(&self) -> bool {
        self.has_added_up
    }

    pub fn oldest(&self) -> Option<&ReceivedScrape> {
        self.open.values().next()
    }

    /// When the oldest open scrape has waited long enough for its pieces. `is_first` until a scrape had samples.
    pub fn due(&self, is_first: bool) -> Option<Nanos> {
        let scrape = self.oldest()?;
        let wait = if scrape.adds_up() {
            0
        } else if self.is_late(scrape) || (!is_first && !self.has_added_up && self.has_all_series(scrape)) {
            WAIT_IF_LIKELY_WHOLE
        } else if self.open.len() > 1 || (is_first && scrape.reported_samples.is_none()) {
            WAIT_IF_UNSURE
        } else {
            WAIT_IF_LACKING
        };
        Some(scrape.latest_piece.saturating_add(wait))
    }

    pub fn close_oldest(&mut self, history: &ProcessHistory) -> Option<ClosedScrape> {
        let ((group, stamp), mut scrape) = self.open.pop_first()?;
        if self.groups.get(&stamp) == Some(&group) {
            self.groups.remove(&stamp);
        }
        self.open_bytes = self.open_bytes.saturating_sub(scrape.bytes());
        let interval = self.interval();
        self.remove_false_starts(&mut scrape, history, interval);

        let is_whole = scrape.adds_up() || self.has_all_series(&scrape);
        let live = scrape.series.iter().filter(|(_, series)| series.class != SeriesClass::Ended).map(|(id, _)| *id);
        if !self.is_late(&scrape) {
            self.closed_stamp = stamp;
            self.closed_series = live.collect();
        } else if stamp == self.closed_stamp {
            self.closed_series.extend(live);
            self.closed_series.sort_unstable();
            self.closed_series.dedup();
        }
        self.has_added_up |= scrape.adds_up() && !scrape.has_failed();
        Some(ClosedScrape { scrape, is_whole, interval })
    }

    /// The usual time between two scrapes.
    pub fn interval(&self) -> Option<Nanos> {
        let mut stamps = Vec::from(self.recent_stamps.clone());
        stamps.sort_unstable();
        let mut gaps: Vec<Nanos> = stamps.windows(2).map(|pair| pair[1] - pair[0]).filter(|gap| *gap > 0).collect();
        gaps.sort_unstable();
        gaps.get(gaps.len().saturating_sub(1) / 2).copied()
    }

    /// Whether the sender's rhythm leaves room for a scrape between the newest closed one and `stamp`.
    pub fn may_lack_a_scrape_before(&self, stamp: Nanos) -> bool {
        // With only these two scrapes, the gap itself would pass for the rhythm.
        let interval = self.interval().filter(|_| self.recent_stamps.len() > 2);
        interval.is_none_or(|interval| stamp.saturating_sub(self.closed_stamp) / 3 > interval / 2)
    }

    /// Whether the sender made a scrape, or may have made one, less than `distance` from `stamp`.
    pub fn has_scrape_near(&self, stamp: Nanos, distance: Nanos) -> bool {
        let is_full = self.recent_stamps.len() == REMEMBERED_STAMPS;
        let is_too_long_ago = is_full && self.recent_stamps.iter().all(|known| stamp < *known);
        is_too_long_ago || self.recent_stamps.iter().any(|known| known.abs_diff(stamp) < distance)
    }

    fn is_late(&self, scrape: &ReceivedScrape) -> bool {
        self.closed_stamp.checked_sub(scrape.stamp).is_some_and(|delay| delay <= LONGEST_DELAY)
    }

    fn has_all_series(&self, scrape: &ReceivedScrape) -> bool {
        self.closed_series.iter().all(|id| scrape.series.contains_key(id))
    }

    fn split_by_timestamp(
        &mut self,
        piece: &Piece,
        translator: &Translator,
        now: ReceiverTime,
    ) -> IndexMap<Nanos, ReceivedScrape, foldhash::fast::RandomState> {
        let mut scrapes = IndexMap::default();
        let mut labels = String::with_capacity(512);
        let mut text = String::with_capacity(8192);
        let wants_all = translator.passes_through();
        for points in piece.metrics().filter(|points| render::fits_a_page(&points[0])) {
            text.clear();
            let (name, class) = render::family(&points[0], &translator.named, wants_all, &mut text);
            let declaration = text.len();
            let is_named = translator.named.includes(canonical(&name).trim_end_matches("_created"));
            let is_wanted = wants_all || is_named;
            // A count that is only passed through may fall for reasons of its own, so it must not decide the order.
            let tells_order = is_named || class != SeriesClass::Count;
            for point in points.iter().map(|flat| &flat.point) {
                let start = self.true_start(point).filter(|_| class == SeriesClass::Count);
                let value = point.has_value().then(|| point.value());
                let samples = render::sample_count(point);
                let scrape = scrapes.entry(point.time()).or_insert_with(|| ReceivedScrape::new(point.time(), now));
                scrape.count(&name, value, samples, start.is_some());
                if name == "up" && value.is_some() {
                    scrape.series.insert(target_labels::SERIES_ID, target_labels::series_of(point.attributes()));
                }
                text.truncate(declaration);
                if is_wanted {
                    labels.clear();
                    render::labels(point.attributes(), &mut labels);
                    if value.is_some() {
                        render::samples(&name, &labels, point, start, &mut text);
                    }
                    let compared = value.map(|value| if tells_order { value } else { 0.0 });
                    let series = SeriesText {
                        class: if value.is_some() { class } else { SeriesClass::Ended },
                        text: text.as_str().into(),
                        samples,
                        reading: compared.and_then(|value| render::reading(&name, class, value, start)),
                    };
                    scrape.series.insert(stable_id([&*name, &labels]), series);
                } else if class != SeriesClass::Created && value.is_some() {
                    // The names of a page's families tell which engine it is.
                    let declared = || SeriesText {
                        class: SeriesClass::Gauge,
                        text: text.as_str().into(),
                        samples: 0,
                        reading: None,
                    };
                    scrape.series.entry(stable_id([&*name])).or_insert_with(declared);
                }
            }
        }
        scrapes
    }

    fn merge(&mut self, piece: ReceivedScrape, history: &ProcessHistory) {
        let stamp = piece.stamp;
        let known = self.groups.get(&stamp).and_then(|group| self.open.remove_entry(&(*group, stamp)));
        let overtakes = self.overtakes_later_stamps(&piece, history);
        match known {
            Some((mut key, mut scrape)) if !scrape.contradicts(&piece) => {
                if overtakes {
                    self.group += 1;
                    key = (self.group, stamp);
                }
                self.open_bytes += scrape.merge(piece);
                self.insert(key.0, scrape);
            }
            Some((key, other_scrape)) => {
                self.open.insert(key, other_scrape);
                self.group += 1;
                self.begin(piece);
            }
            None => {
                let is_far = self.recent_stamps.front().is_some_and(|last| last.abs_diff(stamp) > LONGEST_DELAY);
                if is_far || overtakes {
                    self.group += 1;
                }
                self.begin(piece);
            }
        }
    }

    fn begin(&mut self, scrape: ReceivedScrape) {
        self.recent_stamps.truncate(REMEMBERED_STAMPS - 1);
        self.recent_stamps.push_front(scrape.stamp);
        self.open_bytes += scrape.bytes();
        self.insert(self.group, scrape);
    }

    fn insert(&mut self, group: u64, scrape: ReceivedScrape) {
        self.groups.insert(scrape.stamp, group);
        self.open.insert((group, scrape.stamp), scrape);
    }

    /// Whether the counts of `piece` show that it was scraped after the open scrapes with later timestamps.
    fn overtakes_later_stamps(&self, piece: &ReceivedScrape, history: &ProcessHistory) -> bool {
        let key = (self.group, piece.stamp);
        let mut later = self.open.range(key..).map(|(_, scrape)| scrape);
        let Some(next) = later.next() else { return false };
        let newest = later.next_back().unwrap_or(next);
        let overtakes = |other: &ReceivedScrape| {
            let pairs = readings(&piece.series).filter_map(|(id, reading)| Some((other.reading(id)?, reading)));
            let progress = Progress::of(pairs);
            progress.rise > 0.0 && progress.goes_on(0.0)
        };
        // A retry from before a restart also has higher counts than the scrapes after it.
        let previous = self.open.range(..key).next_back().map(|(_, scrape)| scrape);
        let before = |id| previous.and_then(|scrape| scrape.reading(id)).or_else(|| history.last_reading(id));
        let across = readings(&piece.series).filter_map(|(id, _)| before(id).zip(next.reading(id)));
        overtakes(next) && overtakes(newest) && !Progress::of(across).seems_restarted()
    }

    fn true_start(&mut self, point: &AnyPoint) -> Option<Nanos> {
        let start = Some(point.start()).filter(|start| *start != 0)?;
        if start == point.time() {
            self.note_false_start(start);
        }
        (!self.false_starts.contains(&start)).then_some(start)
    }

    fn note_false_start(&mut self, start: Nanos) {
        self.false_starts.insert(start);
        if self.false_starts.len() > REMEMBERED_STARTS {
            self.false_starts.pop_first();
        }
    }

    /// The point that gives a false start away, by having it as its own time, may come late or never. Then the start
    /// is known by the counts, which go on as if nothing had happened.
    fn remove_false_starts(&mut self, scrape: &mut ReceivedScrape, history: &ProcessHistory, interval: Option<Nanos>) {
        let mut moved = Vec::new();
        for (id, series) in &scrape.series {
            if let Some(start) = series.own_start()
                && let Some(last) = history.last_reading(*id).filter(|last| last.start != Some(start))
            {
                moved.push((start, last.start));
            }
        }
        if !moved.is_empty() {
            let without_own_start = |(id, series): (&u64, &SeriesText)| {
                let reading = series.reading?;
                let start = reading.start.filter(|_| series.class != SeriesClass::Count);
                Some((history.last_reading(*id)?, SeriesReading { start, ..reading }))
            };
            let progress = Progress::of(scrape.series.iter().filter_map(without_own_start));
            let has_had_false_starts = !self.false_starts.is_empty();
            for (start, last_start) in moved {
                let replaces_false_start = has_had_false_starts && last_start.is_none() && progress.is_possible();
                let was_a_scrape = interval.is_some_and(|interval| is_in_rhythm(start, scrape.stamp, interval));
                let goes_on = progress.level > 0.0 && progress.is_possible() && progress.is_slight();
                if replaces_false_start || (was_a_scrape && goes_on) {
                    self.note_false_start(start);
                }
            }
        }
        for series in scrape.series.values_mut() {
            if series.own_start().is_some_and(|start| self.false_starts.contains(&start)) {
                series.remove_start();
            }
        }
    }

    pub fn to_record(&self) -> AssemblerRecord {
        AssemblerRecord {
            open: self.open.iter().map(|((group, _), scrape)| scrape.to_record(*group)).collect(),
            recent_stamps: self.recent_stamps.clone().into(),
            recent_pieces: self.recent_pieces.clone().into(),
            closed_stamp: self.closed_stamp,
            closed_series: self.closed_series.clone(),
            has_added_up: self.has_added_up,
            false_starts: self.false_starts.iter().copied().collect(),
        }
    }

    pub fn from_record(record: AssemblerRecord, now: ReceiverTime) -> Self {
        let mut assembler = Self {
            recent_stamps: record.recent_stamps.into(),
            recent_pieces: record.recent_pieces.into(),
            closed_stamp: record.closed_stamp,
            closed_series: record.closed_series,
            has_added_up: record.has_added_up,
            false_starts: record.false_starts.into_iter().collect(),
            ..Self::default()
        };
        for open in record.open {
            assembler.group = open.group;
            let scrape = ReceivedScrape::from_record(open, now);
            assembler.open_bytes += scrape.bytes();
            assembler.insert(assembler.group, scrape);
        }
        assembler
    }
}

/// Whether `time` is a whole number of intervals before `stamp`, and at least one.
fn is_in_rhythm(time: Nanos, stamp: Nanos, interval: Nanos) -> bool {
    let distance = stamp.saturating_sub(time).saturating_add(JITTER);
    distance >= interval && distance % interval <= 2 * JITTER
}
