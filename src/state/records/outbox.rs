//! The unsent batches, and what is known of the run that wrote them.

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::support::time::Nanos;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BatchKey {
    /// Other senders' points have a queue of their own.
    pub is_forwarded: bool,
    /// Batches of one queue are sent in the order of their positions.
    pub position: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BatchRecord {
    /// An OTLP export request in protobuf.
    #[serde(serialize_with = "write_bytes", deserialize_with = "read_bytes")]
    pub request: Bytes,
    pub points: u64,
    /// The time of its oldest point.
    pub oldest: Nanos,
    /// The destination may have its points, so they can be sent again only as they are.
    pub is_in_doubt: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunRecord {
    /// The wall time of the last commit; 0 before the first.
    pub written_at: Nanos,
    /// Queued or sent points may have been moved as late as this.
    pub not_before: Nanos,
    /// A hash of the run's Kubernetes sources, if the store knows of every pod that was counted from them.
    pub pod_sources: Option<u64>,
}

fn write_bytes<S: Serializer>(bytes: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

fn read_bytes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
    <&[u8]>::deserialize(deserializer).map(Bytes::copy_from_slice)
}
