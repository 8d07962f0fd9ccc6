//! What the pipeline gives.

use prost::Message;

use crate::support::otlp::{FlatPoint, nest};
use crate::support::time::Nanos;

/// An encoded export request.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Export {
    pub bytes: Vec<u8>,
    pub points: usize,
    /// The time of its oldest point.
    pub oldest: Nanos,
}

impl Export {
    /// `None` without points.
    pub fn of(points: Vec<FlatPoint>) -> Option<Self> {
        let (count, oldest) = (points.len(), points.iter().map(|flat| flat.point.time()).min()?);
        Some(Self { bytes: nest(points).encode_to_vec(), points: count, oldest })
    }
}
