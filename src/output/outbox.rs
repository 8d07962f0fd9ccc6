//! The queue of unsent points.
//!
//! Guarantees:
//! - every point that enters is sent, merged into another, rejected as invalid, or expired in doubt, and counted so;
//! - a stream's points leave in order;
//! - a delta that the destination may have is sent again only as it was;
//! - the bytes held stay under the cap, or under twice what one point for each stream takes.

use std::collections::VecDeque;

use super::batch::{Batch, BatchState};
use super::destination::Caps;
use super::merge::{Carries, Horizon, merge};
use super::outcome::ExportOutcome;
use crate::support::otlp::Nature;
use crate::support::time::{Nanos, SECOND, nanos};

/// A lone point that is refused for its size is dropped only if it is this large; otherwise the cause is a quota.
const HUGE_POINT: usize = 64 * 1024;

/// Points, by what became of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
pub struct Counts {
    pub sent: u64,
    pub merged: u64,
    pub rejected: u64,
    pub expired: u64,
}

/// All of an outbox that outlives the process.
#[derive(Default)]
pub struct Snapshot {
    pub parcels: Vec<Batch>,
    pub not_before: Nanos,
}

#[derive(Default)]
pub struct Outbox {
    caps: Caps,
    /// Those in doubt first, then the sealed, then the open.
    queue: VecDeque<Batch>,
    bytes: usize,
    last_id: u64,
    /// The cap on a batch, lowered by size refusals.
    batch_bytes: usize,
    bytes_after_merge: usize,
    /// The first parcel's fate before the attempt that is under way.
    in_flight: Option<BatchState>,
    refused_at: Option<Nanos>,
    /// A destination that swallows requests gets empty ones until it answers, so that no more points fall into doubt.
    probing: bool,
    not_before: Nanos,
    carries: Carries,
    counts: Counts,
}

impl Outbox {
    pub fn new(caps: Caps, stored: Snapshot) -> Self {
        let Snapshot { parcels, not_before } = stored;
        Self {
            caps,
            batch_bytes: caps.batch_bytes,
            bytes: parcels.iter().map(|parcel| parcel.bytes.len()).sum(),
            last_id: parcels.iter().map(|parcel| parcel.id).max().unwrap_or(0),
            queue: parcels.into(),
            not_before,
            ..Self::default()
        }
    }

    pub fn set_caps(&mut self, caps: Caps) {
        (self.caps, self.batch_bytes) = (caps, caps.batch_bytes);
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot { parcels: self.queue.iter().cloned().collect(), not_before: self.not_before }
    }

    /// Merged points may end as late as this, so new ones must not begin earlier.
    pub fn not_before(&self) -> Nanos {
        self.not_before
    }

    pub fn counts(&self) -> Counts {
        self.counts
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn points(&self) -> usize {
        self.queue.iter().map(|parcel| parcel.points).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// Whether merging no longer keeps the queue near its cap, because there are too many streams.
    pub fn is_congested(&self) -> bool {
        self.bytes > self.caps.queue_bytes.saturating_mul(4)
    }

    /// Whether waiting could not make the next batch any fuller.
    pub fn has_full_batch(&self) -> bool {
        self.bytes >= self.batch_bytes || self.queue.front().is_some_and(|first| first.fate != BatchState::Open)
    }

    pub fn push(&mut self, instance: &str, parcel: Batch, now: Nanos) {
        let parcel = self.carries.apply(instance, parcel);
        self.insert(self.queue.len(), parcel, BatchState::Open);
        if self.bytes > self.caps.queue_bytes.max(2 * self.bytes_after_merge) {
            self.merge(now, 0);
        }
    }

    /// The target will send no more points.
    pub fn forget(&mut self, instance: &str) {
        self.carries.forget(instance);
    }

    /// The request to send now. It is in doubt until [`Self::settle`].
    pub fn begin_attempt(&mut self, now: Nanos) -> Option<Batch> {
        let too_old = now.saturating_sub(nanos(self.caps.max_age));
        self.expire(too_old);
        let has_old = self.queue.iter().any(|parcel| parcel.fate != BatchState::InDoubt && parcel.oldest < too_old);
        if let Some(stale) = self.refused_at.take().map(|refused_at| refused_at + 1).or(has_old.then_some(0)) {
            self.merge(now, stale);
        }
        if self.probing {
            return Some(Batch::new(Vec::new(), 0, now));
        }
        self.seal_first()?;
        let first = self.queue.front_mut()?;
        self.in_flight = Some(std::mem::replace(&mut first.fate, BatchState::InDoubt));
        Some(first.clone())
    }

    /// Gives the verdict as the outbox took it.
    pub fn settle(&mut self, verdict: ExportOutcome, now: Nanos) -> ExportOutcome {
        let Some((fate_before, first)) = self.in_flight.take().zip(self.queue.front_mut()) else {
            self.probing &= matches!(verdict, ExportOutcome::Unknown { .. } | ExportOutcome::Busy { .. });
            return if self.probing { verdict } else { ExportOutcome::Accepted { rejected: 0 } };
        };
        let (points, bytes) = (first.points as u64, first.bytes.len());
        let verdict = match verdict {
            ExportOutcome::TooLarge if points == 1 => {
                self.batch_bytes = self.caps.batch_bytes;
                if bytes >= HUGE_POINT { ExportOutcome::Invalid } else { ExportOutcome::Refused }
            }
            verdict => verdict,
        };
        if !matches!(verdict, ExportOutcome::Unknown { .. }) {
            first.fate = fate_before;
        }
        match verdict {
            ExportOutcome::Accepted { rejected } => {
                self.finish_first(points - rejected.min(points), rejected.min(points));
                // Slowly back up, in case the refusal came from something that has since gone.
                self.batch_bytes = self.caps.batch_bytes.min(self.batch_bytes + self.batch_bytes / 256 + 1);
            }
            ExportOutcome::Invalid => self.finish_first(0, points),
            ExportOutcome::TooLarge => self.batch_bytes = bytes / 2,
            ExportOutcome::Refused => self.refused_at = Some(now),
            ExportOutcome::Busy { .. } | ExportOutcome::Unknown { .. } => {}
        }
        verdict
    }

    fn finish_first(&mut self, sent: u64, rejected: u64) {
        self.pop();
        self.counts.sent += sent;
        self.counts.rejected += rejected;
        self.bytes_after_merge = self.bytes_after_merge.min(self.bytes);
    }

    /// Makes the first parcel a batch within the caps.
    fn seal_first(&mut self) -> Option<()> {
        let first = self.queue.front()?;
        let (max_bytes, max_points) = (self.batch_bytes, self.caps.batch_points);
        if first.bytes.len() > max_bytes || first.points > max_points {
            let first = self.pop()?;
            let fate = if first.fate == BatchState::InDoubt { BatchState::InDoubt } else { BatchState::Sealed };
            first.split(max_bytes, max_points).into_iter().rev().for_each(|piece| self.insert(0, piece, fate));
        } else if first.fate == BatchState::Open {
            let (mut bytes, mut points, mut oldest) = (Vec::with_capacity(self.bytes.min(max_bytes)), 0, Nanos::MAX);
            while self
                .queue
                .front()
                .is_some_and(|next| bytes.len() + next.bytes.len() <= max_bytes && points + next.points <= max_points)
            {
                let next = self.pop()?;
                bytes.extend_from_slice(&next.bytes);
                (points, oldest) = (points + next.points, oldest.min(next.oldest));
            }
            self.insert(0, Batch::new(bytes, points, oldest), BatchState::Sealed);
        }
        Some(())
    }

    /// Drops the deltas in doubt that are too old to send again. Other points can safely be sent in another form.
    fn expire(&mut self, too_old: Nanos) {
        let in_doubt = self.in_doubt();
        if self.queue.iter().take(in_doubt).all(|parcel| parcel.oldest >= too_old) {
            return;
        }
        let batches: Vec<Batch> = (0..in_doubt).filter_map(|_| self.pop()).collect();
        for batch in batches.into_iter().rev() {
            let (deltas, others): (Vec<_>, Vec<_>) =
                batch.decode().into_iter().partition(|flat| flat.nature() == Nature::Delta);
            self.counts.expired += deltas.len() as u64;
            self.probing |= !deltas.is_empty();
            Batch::of(others).into_iter().for_each(|rest| self.insert(0, rest, BatchState::Sealed));
        }
    }

    /// Merges all that is not in doubt. A stream with no point from `stale` on gets a new last one.
    fn merge(&mut self, now: Nanos, stale: Nanos) {
        // A second back, because some backends keep one point a second and the next scrape may come at once.
        let max_age = nanos(self.caps.max_age);
        let end = now.saturating_sub(SECOND.min(max_age / 4));
        // Half the age, so that the result does not grow too old while it is being sent.
        let horizon = Horizon { too_old: now.saturating_sub(max_age / 2), stale: stale.min(end), end };

        let before = self.points();
        let unsent = self.queue.split_off(self.in_doubt());
        self.bytes = self.queue.iter().map(|parcel| parcel.bytes.len()).sum();
        let (merged, moved) = merge(unsent.into_iter(), horizon, &mut self.carries);
        merged.into_iter().for_each(|parcel| self.insert(self.queue.len(), parcel, BatchState::Open));
        self.counts.merged += before.saturating_sub(self.points()) as u64;
        self.bytes_after_merge = self.bytes;
        if moved {
            self.not_before = self.not_before.max(end);
        }
    }

    fn in_doubt(&self) -> usize {
        self.queue.iter().take_while(|parcel| parcel.fate == BatchState::InDoubt).count()
    }

    fn insert(&mut self, position: usize, parcel: Batch, fate: BatchState) {
        self.last_id += 1;
        self.bytes += parcel.bytes.len();
        self.queue.insert(position, Batch { id: self.last_id, fate, ..parcel });
    }

    fn pop(&mut self) -> Option<Batch> {
        self.queue.pop_front().inspect(|first| self.bytes -= first.bytes.len())
    }
}
