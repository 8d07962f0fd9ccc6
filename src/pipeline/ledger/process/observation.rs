//! What one page shows of the process behind it: the signs of its identity, and how much it has counted.

use crate::pipeline::ledger::clock::ScrapeTime;
use crate::pipeline::ledger::context::ScrapeContext;
use crate::pipeline::ledger::page_counts::{COUNT, PageCounts, SUM};
use crate::pipeline::page::Page;
use crate::pipeline::plan::{Plan, Source};
use crate::state::records::{LevelRecord, ObservationRecord};
use crate::support::time::{self, Nanos};

/// The key under which the response header's mark is kept. Those of gauges are hashes.
const HEADER: u64 = 0;

/// How much one mapped series has counted. Series that are passed through are no evidence.
#[derive(Clone, Copy, Debug)]
pub(super) struct Level {
    pub id: u64,
    pub count: f64,
    /// Its `_created` time; 0 for none.
    pub created: Nanos,
    pub replicas: u16,
}

#[derive(Clone, Debug, Default)]
pub struct Observation {
    pub(in crate::pipeline::ledger) time: ScrapeTime,
    pub(super) process_start: Option<Nanos>,
    pub(in crate::pipeline::ledger) container_start: Option<Nanos>,
    /// Keys and values that are fixed when a process starts.
    pub(super) marks: Vec<(u64, u64)>,
    /// Hashes of the process ids in its labels, sorted.
    pub(super) pids: Vec<u64>,
    /// Sorted by id.
    pub(super) levels: Vec<Level>,
    /// Whether the page has an engine's families.
    pub(super) has_engine: bool,
}

impl Observation {
    pub(in crate::pipeline::ledger) fn new(
        plan: &Plan,
        page: &Page,
        counts: &PageCounts,
        context: &ScrapeContext,
        time: ScrapeTime,
    ) -> Self {
        let mut levels = Vec::with_capacity(plan.evidence.len());
        for index in &plan.evidence {
            if let Some(series) = &counts.series[*index] {
                levels.push(Level {
                    id: series.id,
                    count: level_of(&plan.sources[*index], counts.numbers_of(series)),
                    created: series.created.unwrap_or(0),
                    replicas: series.replicas,
                });
            }
        }
        // A gauge reads zero until the engine has set it.
        let gauge = |(key, slot): &(u64, _)| Some((*key, page.value(*slot).filter(|value| *value > 0.0)?.to_bits()));
        let header = context.header_mark.map(|mark| (HEADER, mark));
        Self {
            time,
            process_start: plan.identity.start.and_then(|slot| page.value(slot)).and_then(time::from_seconds),
            container_start: context.container_start,
            marks: plan.identity.gauges.iter().filter_map(gauge).chain(header).collect(),
            pids: plan.identity.pids.clone(),
            levels,
            has_engine: plan.engine.is_some(),
        }
    }

    /// All its counts, added. Tokens outweigh the rest, so this is about the number of tokens.
    pub(super) fn volume(&self) -> f64 {
        self.levels.iter().map(|level| level.count).sum()
    }

    /// The time before which the page says that nothing was counted.
    pub(in crate::pipeline::ledger) fn start(&self) -> Option<Nanos> {
        // A series without `_created` has 0, and may be older than all the others.
        let first_created = self.levels.iter().map(|level| level.created).min().filter(|created| *created != 0);
        first_created.max(self.process_start)
    }

    /// The latest start of the process or of any of its series.
    pub(in crate::pipeline::ledger) fn latest_start(&self) -> Nanos {
        self.levels.iter().map(|level| level.created).chain(self.process_start).max().unwrap_or(0)
    }

    pub(in crate::pipeline::ledger) fn process_start(&self) -> Option<Nanos> {
        self.process_start
    }

    pub(super) fn level(&self, id: u64) -> Option<&Level> {
        self.position(id).map(|position| &self.levels[position])
    }

    fn position(&self, id: u64) -> Option<usize> {
        self.levels.binary_search_by_key(&id, |level| level.id).ok()
    }

    /// Takes in a later page of the same process. What that page lacks, or shows lower, stays as it was.
    pub(super) fn extend(&mut self, later: &Self) {
        let mut unknown = Vec::new();
        for level in &later.levels {
            match self.position(level.id) {
                Some(position) if level.count >= self.levels[position].count => self.levels[position] = *level,
                Some(_) => {}
                None => unknown.push(*level),
            }
        }
        if !unknown.is_empty() {
            self.add_levels(unknown, later);
        }
        // An empty page may already be the next process's, whose start must still count as later than this one's end.
        if !later.levels.is_empty() || later.process_start.is_some() {
            self.time = later.time;
        }
        self.process_start = later.process_start.or(self.process_start);
        self.container_start = later.container_start.or(self.container_start);
        if !later.marks.is_empty() {
            self.marks.clone_from(&later.marks);
        }
        if !later.pids.is_empty() {
            self.pids.clone_from(&later.pids);
        }
    }

    fn add_levels(&mut self, unknown: Vec<Level>, page: &Self) {
        /// How many series that left the page are remembered as evidence.
        const MAX_ABSENT: usize = 10_000;
        if self.levels.len() > page.levels.len() + MAX_ABSENT {
            self.levels.retain(|level| page.level(level.id).is_some());
        }
        self.levels.extend(unknown);
        self.levels.sort_by_key(|level| level.id);
        self.levels.shrink_to_fit();
    }

    /// After a series was found to be reset, its lower count is the one to compare with.
    pub(super) fn reset_level(&mut self, source: &Source, numbers: &[f64], created: Option<Nanos>) {
        if let Some(position) = self.position(source.id) {
            self.levels[position].count = level_of(source, numbers);
            self.levels[position].created = created.unwrap_or(0);
        }
    }

    pub(in crate::pipeline::ledger) fn to_record(&self) -> ObservationRecord {
        let level = |level: &Level| LevelRecord {
            id: level.id,
            count: level.count,
            created: level.created,
            replicas: level.replicas,
        };
        ObservationRecord {
            time: self.time.to_record(),
            process_start: self.process_start,
            container_start: self.container_start,
            marks: self.marks.clone(),
            pids: self.pids.clone(),
            levels: self.levels.iter().map(level).collect(),
            has_engine: self.has_engine,
        }
    }

    pub(in crate::pipeline::ledger) fn from_record(record: ObservationRecord) -> Self {
        let level = |level: LevelRecord| Level {
            id: level.id,
            count: level.count,
            created: level.created,
            replicas: level.replicas,
        };
        Self {
            time: ScrapeTime::from_record(record.time),
            process_start: record.process_start,
            container_start: record.container_start,
            marks: record.marks,
            pids: record.pids,
            levels: record.levels.into_iter().map(level).collect(),
            has_engine: record.has_engine,
        }
    }
}

/// Some engines count tokens only in a histogram's sum.
fn level_of(source: &Source, numbers: &[f64]) -> f64 {
    // `max` also turns the NaN of an absent sum into nothing.
    if source.sum_is_counted { numbers[COUNT] + numbers[SUM].max(0.0) } else { numbers[COUNT] }
}
