//! One scrape's numbers.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::sample::{Exemplar, Sample};
use super::shape::{Shape, Slot};
use crate::support::time::{self, Nanos};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Dropped {
    pub lines: u64,
    /// The first one's line number and fault. Its text is never kept: a page may hold anything.
    pub first: Option<(usize, &'static str)>,
}

impl fmt::Display for Dropped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "dropped {} bad line{}", self.lines, if self.lines == 1 { "" } else { "s" })?;
        self.first.map_or(Ok(()), |(line, fault)| write!(f, ", the first at line {line} because {fault}"))
    }
}

#[derive(Debug)]
pub struct Page {
    pub shape: Arc<Shape>,
    pub dropped: Dropped,
    pub(super) numbers: Vec<Option<f64>>,
    /// In seconds.
    timestamps: BTreeMap<u32, f64>,
    exemplars: BTreeMap<u32, Exemplar>,
}

impl Page {
    pub(super) fn blank(shape: Arc<Shape>) -> Self {
        let (dropped, timestamps, exemplars) = Default::default();
        Self { numbers: vec![None; shape.numbers], shape, dropped, timestamps, exemplars }
    }

    /// A series may repeat only with timestamps, and then the latest sample stays.
    pub(super) fn put(&mut self, place: u32, sample: Sample) -> Result<(), &'static str> {
        if self.numbers[place as usize].is_some() {
            match (self.timestamps.get(&place), sample.timestamp) {
                (Some(earlier), Some(this)) if this < *earlier => return Ok(()),
                (Some(_), Some(_)) => {}
                _ => return Err("it repeats an earlier series"),
            }
        }
        self.numbers[place as usize] = Some(sample.value);
        self.timestamps.extend(sample.timestamp.map(|timestamp| (place, timestamp)));
        self.exemplars.extend(sample.exemplar.map(|exemplar| (place, exemplar)));
        Ok(())
    }

    /// The value, or the count of a histogram or summary.
    pub fn value(&self, slot: Slot) -> Option<f64> {
        self.numbers[(slot.0 + Slot::VALUE) as usize]
    }

    pub fn sum(&self, slot: Slot) -> Option<f64> {
        self.numbers[(slot.0 + Slot::SUM) as usize]
    }

    pub fn forget_sum(&mut self, slot: Slot) {
        self.numbers[(slot.0 + Slot::SUM) as usize] = None;
    }

    pub fn created(&self, slot: Slot) -> Option<Nanos> {
        self.numbers[(slot.0 + Slot::CREATED) as usize].and_then(time::from_seconds)
    }

    /// A histogram's running bucket counts, `+Inf` last, or a summary's quantile values.
    pub fn buckets(&self, slot: Slot, count: usize) -> &[Option<f64>] {
        &self.numbers[(slot.0 + Slot::BUCKETS) as usize..][..count]
    }

    pub fn timestamp(&self, slot: Slot) -> Option<Nanos> {
        self.timestamps.get(&slot.0).copied().and_then(time::from_seconds)
    }

    pub fn exemplars(&self, slot: Slot, buckets: usize) -> impl Iterator<Item = &Exemplar> {
        self.exemplars.range(slot.0..slot.0 + Slot::BUCKETS + buckets as u32).map(|(_, exemplar)| exemplar)
    }
}
