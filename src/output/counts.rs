//! What became of the points that entered the outbox.

/// Each point that has left the queue is in one of `sent`, `merged`, `rejected` and `expired`.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
pub struct Counts {
    pub sent: u64,
    /// Folded into other points, or replaced by later ones.
    pub merged: u64,
    /// Dropped, because the destination does not take them.
    pub rejected: u64,
    /// Dropped, because they could be neither sent in time nor folded into others.
    pub expired: u64,
    /// Those of the merged points whose counts went to overflow streams.
    #[serde(skip)]
    pub overflowed: u64,
}
