//! Everything about a page's translation that does not depend on its numbers.

use std::ops::Range;
use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3Default;

use super::signs::{Due, Signs};
use crate::pipeline::page::Slot;
use crate::support::otlp::{Attributes, Form, MetricBytes, StreamBytes};

/// The same in every run and release, because stored baselines are found by it.
pub fn stable_id<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> u64 {
    let mut hasher = Xxh3Default::new();
    for part in parts {
        hasher.update(&(part.as_ref().len() as u64).to_le_bytes());
        hasher.update(part.as_ref());
    }
    hasher.digest()
}

#[derive(Default)]
pub struct Plan {
    /// Of several on one page, the one with the most sources.
    pub engine: Option<String>,
    /// Why the page is left out altogether.
    pub skipped: Option<String>,
    /// A second prefix of one engine, whose families are left out because they may repeat the first one's.
    pub repeated_prefix: Option<String>,
    /// Whether some point would get a model from the profile.
    pub lacks_model: bool,
    /// From `target_info`.
    pub resource: Attributes,

    pub sources: Vec<Source>,
    pub metrics: Vec<Metric>,
    pub streams: Vec<Stream>,
    /// The sorted ids of the page's series and of its unread families, mapped or not.
    pub present: Arc<[u64]>,
    pub identity: IdentitySlots,
    /// The positions of the sources that are not passed through, in the order of their ids.
    pub evidence: Vec<usize>,
    /// Series past the limit.
    pub overflowed: usize,

    /// What keeps expected instruments from coming out, or from coming out whole.
    pub gaps: Vec<Gap>,
    /// One for each engine on the page.
    pub signs: Vec<Signs>,
    /// The histograms whose sums are estimates.
    pub estimated_sums: Vec<Slot>,
}

pub struct Gap {
    pub instrument: String,
    /// What is wrong with a family that the page has. `None` if the page lacks the family.
    pub fault: Option<String>,
    pub due: Due,
}

/// What identifies the process behind a page.
#[derive(Default)]
pub struct IdentitySlots {
    /// Its start time.
    pub start: Option<Slot>,
    /// The name of a response header.
    pub header: Option<String>,
    /// The series id and the place of each gauge that is fixed at the start.
    pub gauges: Vec<(u64, Slot)>,
    /// Hashes of the process ids in its labels, sorted.
    pub pids: Vec<u64>,
}

/// A series that counts, with its copies on replicated ranks. The ledger watches each for resets.
pub struct Source {
    pub id: u64,
    pub family: u64,
    /// Counter, histogram or summary.
    pub form: Form,
    pub replicas: Box<[Replica]>,
    pub bounds: Arc<[f64]>,
    pub bounds_id: u32,
    /// Whether a counter is made of its sum.
    pub sum_is_counted: bool,
    /// Passed through, so its samples' timestamps and exemplars count.
    pub verbatim: bool,
}

#[derive(Clone, Copy)]
pub struct Replica {
    pub slot: Slot,
    /// As in [`Plan::present`].
    pub series: u64,
}

pub struct Metric {
    pub bytes: MetricBytes,
    pub streams: Range<usize>,
}

/// One exported series.
pub struct Stream {
    pub id: u64,
    pub bytes: StreamBytes,
    pub input: Input,
    /// For an overflow point, a hash of its sources: with other sources its total is not the same one.
    pub members_id: Option<u64>,
    pub scale: f64,
    /// Some of the bounds that all its sources have, unscaled.
    pub bounds: Arc<[f64]>,
    pub bounds_id: u32,
    /// Passed through, so its samples' timestamps and exemplars count.
    pub verbatim: bool,
}

pub enum Input {
    /// The sum of each group's maximum.
    Levels(Box<[Box<[Slot]>]>),
    Counts(Box<[Feed]>),
}

#[derive(Clone, Copy)]
pub struct Feed {
    /// An index into [`Plan::sources`].
    pub source: usize,
    pub reading: Reading,
}

/// What a stream takes from a source.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    Whole,
    Count,
    Sum,
    /// The count of its first so many buckets, to be subtracted as samples of zero.
    Zeros(u32),
}
