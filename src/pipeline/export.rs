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
    /// The points are another sender's, passed on as they came. They never share a request with the bridge's own.
    #[serde(skip)]
    pub is_forwarded: bool,
}

impl Export {
    /// `None` without points.
    pub fn of(points: Vec<FlatPoint>) -> Option<Self> {
        let (count, oldest) = (points.len(), points.iter().map(|flat| flat.point.time()).min()?);
        Some(Self { bytes: nest(points).encode_to_vec(), points: count, oldest, is_forwarded: false })
    }

    /// Marks the points as another sender's.
    pub fn forwarded(self) -> Self {
        Self { is_forwarded: true, ..self }
    }
}
