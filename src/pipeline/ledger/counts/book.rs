//! All baselines and streams of one target, lined up with a plan so that a page needs no lookups.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::baseline::{Baseline, Circumstances, Event, Past};
use super::inflow::{Change, Inflow, PageChanges};
use super::stream::{StreamState, Sums};
use crate::pipeline::ledger::outcome::Outcome;
use crate::pipeline::ledger::page_counts::PageCounts;
use crate::pipeline::ledger::process::{HeldPage, Step};
use crate::pipeline::page::Page;
use crate::pipeline::plan::{Input, Plan, Source};
use crate::state::records::CountBookRecord;
use crate::support::otlp::{Encoder, Temporality};
use crate::support::time::Nanos;

/// How many series that left the page are remembered for one target, and how many streams.
const MAX_ABSENT: usize = 50_000;

/// Buffers that all ledgers use in turn.
#[derive(Default)]
pub struct Scratch {
    changes: Vec<Change>,
    increases: Vec<f64>,
    sums: Sums,
}

/// A page to enter, and the terms for its points.
pub(in crate::pipeline::ledger) struct Entry<'a> {
    pub held: &'a HeldPage,
    pub step: Step,
    /// The page itself, if it is the one that was just scraped.
    pub page: Option<&'a Page>,
    pub temporality: Temporality,
    pub stamp: Nanos,
    pub previous_stamp: Nanos,
    pub not_before: Nanos,
    /// Another page with the same plan is entered right after it.
    pub more_pages_follow: bool,
    /// It is entered a second time, because no more pages will come.
    pub is_last: bool,
}

#[derive(Clone, Default)]
pub(in crate::pipeline::ledger) struct CountBook {
    plan: Option<Arc<Plan>>,
    /// Those of the plan's sources, in its order, and then those that left the page.
    baselines: Vec<Baseline>,
    baselines_in_use: usize,
    /// Likewise for the plan's counters and histograms.
    streams: Vec<StreamState>,
    /// The sorted ids of all that the last page held, mapped or not.
    present: Arc<[u64]>,
    dropped_lines: u64,
    /// Some baselines were let go, so an unknown series is not surely new.
    forgot_series: bool,
    /// The backend may know streams that this book does not, with other totals.
    forgot_streams: bool,
    /// As in [`ScrapeContext`](crate::pipeline::ledger::ScrapeContext).
    pub server_epoch: Option<u64>,
    /// The process is counted from zero, so whatever it shows for the first time is an increase.
    counts_from_zero: bool,
    /// When the last page was scraped, and the timestamp of its points.
    last_page: Nanos,
    last_written: Nanos,
    /// These two are as in [`Circumstances`].
    watched_since: Nanos,
    latest_start: Nanos,
}

impl CountBook {
    /// The points get another resource, which the backend may know from earlier.
    pub fn forget_streams(&mut self) {
        self.forgot_streams = true;
        for stream in &mut self.streams {
            *stream = StreamState::new(stream.id, true);
        }
    }

    /// After the wall clock was set back to `time`.
    pub fn go_back_to(&mut self, time: Nanos) {
        self.last_written = self.last_written.min(time);
        for stream in &mut self.streams {
            stream.go_back_to(time);
        }
    }

    /// Whether some series is lower than its baseline, and waits for later pages.
    pub fn has_lower_counts(&self) -> bool {
        self.baselines[..self.baselines_in_use].iter().any(Baseline::has_lower_count)
    }

    /// `on_reset` is told of each series that is reset while its process goes on, with its new numbers and start.
    pub fn enter(
        &mut self,
        entry: &Entry,
        scratch: &mut Scratch,
        outcome: &mut Outcome,
        mut on_reset: impl FnMut(&Source, &[f64], Option<Nanos>),
        out: &mut Encoder,
    ) {
        let HeldPage { observation, counts, .. } = entry.held;
        let Some(plan) = &counts.plan else { return };
        if !self.plan.as_ref().is_some_and(|bound| Arc::ptr_eq(bound, plan)) {
            self.bind(plan, counts);
        }
        if matches!(entry.step, Step::Restarted | Step::Unrelated) {
            outcome.reset |= self.last_written != 0;
            self.begin_process(entry);
        }
        self.note_orphans(&counts.orphans);
        let around = Circumstances {
            time: observation.time,
            previous_page: self.last_page,
            watched_since: self.watched_since,
            latest_start: self.latest_start,
            is_restart: entry.step == Step::Restarted,
            allows_births: entry.step == Step::Continued,
            is_unrelated: entry.step == Step::Unrelated,
            is_last: entry.is_last,
        };

        let Scratch { changes, increases, sums } = scratch;
        changes.clear();
        increases.clear();
        for ((baseline, source), series) in self.baselines.iter_mut().zip(&plan.sources).zip(&counts.series) {
            let position = increases.len();
            let mut change =
                Change { event: Event::Missing, position, previously_seen: baseline.seen, sample_time: None };
            if let Some(series) = series.as_ref().filter(|_| !entry.is_last || baseline.has_lower_count()) {
                let had_numbers = !baseline.numbers.is_empty();
                increases.extend_from_slice(counts.numbers_of(series));
                change.event = baseline.advance(source, series, &mut increases[position..], &around, outcome);
                change.sample_time = series.sample_time;
                if had_numbers && matches!(change.event, Event::FromZero | Event::Rebased) {
                    on_reset(source, &baseline.numbers, baseline.created);
                }
            }
            changes.push(change);
        }

        let page = PageChanges {
            sources: &plan.sources,
            baselines: &self.baselines,
            changes,
            increases,
            page: entry.page,
            at: observation.time.at,
            stamp: entry.stamp,
            previous_stamp: entry.previous_stamp,
            last_written: self.last_written,
            not_before: entry.not_before,
            process_start: observation.process_start().or(observation.container_start),
            is_restart: around.is_restart,
            server_epoch: self.server_epoch,
        };
        let mut states = self.streams.iter_mut();
        for metric in &plan.metrics {
            for stream in &plan.streams[metric.streams.clone()] {
                if let Input::Counts(feeds) = &stream.input
                    && let Some(state) = states.next()
                {
                    let inflow = Inflow { page: &page, stream, form: metric.bytes.form, feeds };
                    state.enter(&inflow, entry.temporality, entry.more_pages_follow, sums, out);
                }
            }
            out.end_metric(&metric.bytes);
        }

        self.last_page = observation.time.at;
        self.latest_start = self.latest_start.max(observation.latest_start());
        self.dropped_lines = counts.dropped_lines;
        if !entry.more_pages_follow || entry.temporality == Temporality::Cumulative {
            self.last_written = entry.stamp;
        }
    }

    /// These series were on a page that could not be entered whole, so they are not new when they come again.
    fn note_orphans(&mut self, ids: &[u64]) {
        if ids.is_empty() {
            return;
        }
        let known: HashSet<u64> = self.baselines.iter().map(|baseline| baseline.id).collect();
        let unknown = ids.iter().filter(|id| !known.contains(id));
        self.baselines.extend(unknown.map(|id| Baseline::new(*id, Past::Unknown)));
    }

    /// Forgets the baselines of the process before.
    fn begin_process(&mut self, entry: &Entry) {
        self.counts_from_zero = entry.step == Step::Restarted;
        self.forgot_series = false;
        self.latest_start = 0;
        self.watched_since = if self.counts_from_zero { self.last_page } else { entry.held.observation.time.at };
        let past = if self.counts_from_zero { Past::Absent } else { Past::Unknown };
        self.baselines.truncate(self.baselines_in_use);
        for baseline in &mut self.baselines {
            *baseline = Baseline::new(baseline.id, past);
        }
    }

    fn bind(&mut self, plan: &Arc<Plan>, counts: &PageCounts) {
        // A line that was too malformed to identify may be the series that now looks new.
        let saw_all_series = !counts.may_have_missed && counts.dropped_lines >= self.dropped_lines;
        let sees_births = (saw_all_series || self.counts_from_zero) && !self.forgot_series;
        self.bind_baselines(plan, if sees_births { Past::Absent } else { Past::Unknown });
        self.bind_streams(plan);
        self.present = plan.present.clone();
        self.plan = Some(plan.clone());
    }

    fn bind_baselines(&mut self, plan: &Plan, past_of_unknown: Past) {
        let mut in_use = std::mem::take(&mut self.baselines);
        let absent = in_use.split_off(self.baselines_in_use);
        let by_id = |baselines: Vec<Baseline>| -> HashMap<u64, Baseline> {
            baselines.into_iter().map(|baseline| (baseline.id, baseline)).collect()
        };
        let mut in_use = by_id(in_use);
        let mut absent = by_id(absent);
        for source in &plan.sources {
            let mut ids = source.replicas.iter().map(|replica| replica.series).chain([source.family]);
            let baseline = match (in_use.remove(&source.id), absent.remove(&source.id)) {
                (Some(baseline), _) => baseline,
                // It counted while no rule used it: a changed mapping or setting must not export that as one spike.
                _ if ids.any(|id| self.present.binary_search(&id).is_ok()) => Baseline::new(source.id, Past::Unused),
                (None, Some(baseline)) => baseline,
                (None, None) => Baseline::new(source.id, past_of_unknown),
            };
            self.baselines.push(baseline);
        }
        self.baselines_in_use = self.baselines.len();
        let left = in_use.into_values().chain(absent.into_values());
        self.forgot_series |= append_most_recent(&mut self.baselines, left, |baseline| baseline.seen);
    }

    fn bind_streams(&mut self, plan: &Plan) {
        let mut known: HashMap<u64, StreamState> =
            std::mem::take(&mut self.streams).into_iter().map(|state| (state.id, state)).collect();
        for stream in plan.streams.iter().filter(|stream| matches!(stream.input, Input::Counts(_))) {
            let state = known.remove(&stream.id);
            self.streams.push(state.unwrap_or_else(|| StreamState::new(stream.id, self.forgot_streams)));
        }
        self.forgot_streams |= append_most_recent(&mut self.streams, known.into_values(), |state| state.time);
    }

    pub fn to_record(&self) -> CountBookRecord {
        CountBookRecord {
            baselines: self.baselines.iter().map(Baseline::to_record).collect(),
            baselines_in_use: self.baselines_in_use as u64,
            streams: self.streams.iter().map(StreamState::to_record).collect(),
            present: self.present.to_vec(),
            dropped_lines: self.dropped_lines,
            forgot_series: self.forgot_series,
            counts_from_zero: self.counts_from_zero,
            last_page: self.last_page,
            last_written: self.last_written,
            watched_since: self.watched_since,
            latest_start: self.latest_start,
        }
    }

    pub fn from_record(record: CountBookRecord) -> Self {
        Self {
            plan: None,
            baselines_in_use: record.baselines.len().min(record.baselines_in_use as usize),
            baselines: record.baselines.into_iter().map(Baseline::from_record).collect(),
            streams: record.streams.into_iter().map(StreamState::from_record).collect(),
            present: record.present.into(),
            dropped_lines: record.dropped_lines,
            forgot_series: record.forgot_series,
            forgot_streams: false,
            server_epoch: None,
            counts_from_zero: record.counts_from_zero,
            last_page: record.last_page,
            last_written: record.last_written,
            watched_since: record.watched_since,
            latest_start: record.latest_start,
        }
    }
}

/// True if some of `absent` had to be let go.
fn append_most_recent<T>(entries: &mut Vec<T>, absent: impl Iterator<Item = T>, time: impl Fn(&T) -> Nanos) -> bool {
    let in_use = entries.len();
    entries.extend(absent);
    let too_many = entries.len() - in_use > MAX_ABSENT;
    if too_many {
        entries[in_use..].sort_unstable_by_key(|entry| Reverse(time(entry)));
        entries.truncate(in_use + MAX_ABSENT);
    }
    entries.shrink_to_fit();
    too_many
}
