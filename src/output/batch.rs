//! An encoded export request in the queue.

use bytes::Bytes;

use crate::pipeline::Export;
use crate::support::otlp::{FlatPoint, decode_points};
use crate::support::time::Nanos;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum BatchState {
    /// Never sent: it can join others in a batch.
    Open,
    /// A batch that the destination surely does not have.
    Sealed,
    /// A batch that the destination may have. Its points are never changed.
    InDoubt,
}

#[derive(Clone, Debug)]
pub struct Batch {
    /// Unique for its bytes, and rising.
    pub id: u64,
    pub bytes: Bytes,
    pub points: usize,
    pub oldest: Nanos,
    pub fate: BatchState,
}

impl From<Export> for Batch {
    fn from(export: Export) -> Self {
        Self::new(export.bytes, export.points, export.oldest)
    }
}

impl Batch {
    /// The outbox gives it its id.
    pub fn new(bytes: Vec<u8>, points: usize, oldest: Nanos) -> Self {
        Self { id: 0, bytes: bytes.into_boxed_slice().into(), points, oldest, fate: BatchState::Open }
    }

    /// `None` without points.
    pub fn of(points: Vec<FlatPoint>) -> Option<Self> {
        Export::of(points).map(Self::from)
    }

    pub fn decode(&self) -> Vec<FlatPoint> {
        // Only this program's encoders make parcels, and the store checks those that it loads.
        decode_points(&self.bytes).unwrap_or_default()
    }

    /// Pieces within both caps, in order, but for single points that are over the cap by themselves.
    pub(super) fn split(&self, max_bytes: usize, max_points: usize) -> Vec<Self> {
        let pieces = self.bytes.len().div_ceil(max_bytes.max(1)).max(self.points.div_ceil(max_points));
        if pieces <= 1 || self.points <= 1 {
            return vec![self.clone()];
        }
        let points = self.decode();
        let pieces = points.chunks(self.points.div_ceil(pieces)).filter_map(|chunk| Self::of(chunk.to_vec()));
        pieces.flat_map(|piece| piece.split(max_bytes, max_points)).collect()
    }
}
