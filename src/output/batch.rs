//! An encoded export request in the queue.

use std::sync::Arc;

use bytes::Bytes;

use crate::pipeline::Export;
use crate::state::records::BatchRecord;
use crate::support::otlp::{FlatPoint, decode_points};
use crate::support::time::Nanos;

/// What the destination may have of a batch. A queue holds batches in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub(super) enum BatchState {
    /// The destination gave no clear answer, so it may have all the points. They are never changed.
    Unanswered,
    /// The destination called it invalid. Some store the rest of such a request, so its points are never changed.
    Invalid,
    /// The destination surely has none of it, and it is kept apart to find the points that are refused.
    Sealed,
    /// The destination surely has none of it. It can be joined with others, and merged.
    #[default]
    Open,
}

impl BatchState {
    pub fn is_in_doubt(self) -> bool {
        matches!(self, Self::Unanswered | Self::Invalid)
    }
}

/// Why a batch has the points that it has.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Selection {
    #[default]
    Ordinary,
    /// It is half of a batch that kept failing.
    Half,
    /// The destination has lately rejected each of its streams.
    RejectedBefore,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Batch {
    pub bytes: Bytes,
    pub points: usize,
    /// The time of its oldest point.
    pub oldest: Nanos,
    pub state: BatchState,
    pub selection: Selection,
    /// It waited through an outage, so it may hold the counts of many intervals.
    pub is_backlog: bool,
    /// For a batch that was sent: when its oldest point passes `max_age`, on the monotonic clock.
    pub expires: Option<Nanos>,
}

impl From<Export> for Batch {
    fn from(export: Export) -> Self {
        let bytes = export.bytes.into_boxed_slice().into();
        Self { bytes, points: export.points, oldest: export.oldest, ..Self::default() }
    }
}

impl Batch {
    /// `None` without points.
    pub fn of(points: Vec<FlatPoint>) -> Option<Self> {
        Export::of(points).map(Self::from)
    }

    pub fn from_record(record: BatchRecord) -> Self {
        Self {
            bytes: record.request,
            points: record.points as usize,
            oldest: record.oldest,
            state: if record.is_in_doubt { BatchState::Unanswered } else { BatchState::Open },
            is_backlog: true,
            ..Self::default()
        }
    }

    pub fn to_record(&self) -> BatchRecord {
        BatchRecord {
            request: self.bytes.clone(),
            points: self.points as u64,
            oldest: self.oldest,
            is_in_doubt: self.state.is_in_doubt(),
        }
    }

    /// The points, with those of each resource in the order of their times.
    ///
    /// Prometheus writes a resource's `target_info` at the earliest and the latest time of each request, and refuses
    /// a request that reaches back before the last one. Cutting this list anywhere gives requests that it takes.
    pub fn decode(&self) -> Vec<FlatPoint> {
        // Only this program's encoders make batches, and the store checks those that it loads.
        let mut points = decode_points(&self.bytes).unwrap_or_default();
        for resource in points.chunk_by_mut(have_one_resource) {
            resource.sort_by_key(|flat| flat.point.time());
        }
        points
    }

    /// A batch of some of this one's points, of which the same is known. `None` without points.
    pub fn part(&self, points: Vec<FlatPoint>) -> Option<Self> {
        let Self { bytes, points, oldest, .. } = Self::of(points)?;
        Some(Self { bytes, points, oldest, ..self.clone() })
    }

    /// Pieces within both caps, in order, but for single points that are over the cap by themselves.
    pub fn split(&self, max_bytes: usize, max_points: usize) -> Vec<Self> {
        let count = self.bytes.len().div_ceil(max_bytes.max(1)).max(self.points.div_ceil(max_points.max(1)));
        if count <= 1 || self.points <= 1 {
            return vec![self.clone()];
        }
        let points = self.decode();
        let pieces = points.chunks(self.points.div_ceil(count)).filter_map(|chunk| self.part(chunk.to_vec()));
        pieces.flat_map(|piece| piece.split(max_bytes, max_points)).collect()
    }

    /// Two halves, in order. They part between two resources if there are several.
    pub fn halve(&self) -> Vec<Self> {
        let mut first = self.decode();
        let middle = first.len() / 2;
        let boundaries = (1..first.len()).filter(|index| !have_one_resource(&first[index - 1], &first[*index]));
        let cut = boundaries.min_by_key(|index| index.abs_diff(middle)).unwrap_or(middle);
        let second = first.split_off(cut);
        [first, second].into_iter().filter_map(|half| self.part(half)).collect()
    }
}

pub(super) fn have_one_resource(a: &FlatPoint, b: &FlatPoint) -> bool {
    Arc::ptr_eq(&a.resource, &b.resource)
}
