//! The streams that the destination has lately rejected.
//!
//! A stream that is refused once is usually refused at every scrape. Remembering it saves halving every batch.

use foldhash::HashMap;

use super::stream_key::stream_hash;
use crate::support::otlp::FlatPoint;
use crate::support::time::{Nanos, SECOND};

/// After this long a stream is sent with the others again, in case the destination now takes it.
const REMEMBERED_FOR: Nanos = 30 * 60 * SECOND;
const MAX_STREAMS: usize = 100_000;

/// Each entry holds the monotonic time at which it was added.
#[derive(Default)]
pub(super) struct RejectedStreams {
    streams: HashMap<u64, Nanos>,
    metrics: HashMap<String, Nanos>,
}

impl RejectedStreams {
    pub fn is_empty(&self) -> bool {
        self.streams.is_empty()
    }

    pub fn has_stream(&self, flat: &FlatPoint) -> bool {
        self.streams.contains_key(&stream_hash(flat))
    }

    /// Whether some stream of this point's metric was rejected.
    pub fn has_metric(&self, flat: &FlatPoint) -> bool {
        self.metrics.contains_key(&flat.metric.name)
    }

    pub fn add(&mut self, flat: &FlatPoint, monotonic: Nanos) {
        if self.streams.len() < MAX_STREAMS && self.metrics.len() < MAX_STREAMS {
            self.streams.entry(stream_hash(flat)).or_insert(monotonic);
            self.metrics.insert(flat.metric.name.clone(), monotonic);
        }
    }

    pub fn remove(&mut self, flat: &FlatPoint) {
        self.streams.remove(&stream_hash(flat));
        self.metrics.remove(&flat.metric.name);
    }

    pub fn remove_old(&mut self, monotonic: Nanos) {
        self.streams.retain(|_, added| monotonic < *added + REMEMBERED_FOR);
        self.metrics.retain(|_, added| monotonic < *added + REMEMBERED_FOR);
    }
}
