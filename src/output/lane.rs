//! One queue, and how its batches get past a destination that fails.
//!
//! After a failure only probes are sent, until one passes. So an outage, however long, puts one batch in doubt.
//! A batch that fails right before a probe passes has a *strike*: the fault may be its own. Strikes lead to halving,
//! and a point that gathers enough of them by itself is dropped.

use std::time::Duration;

use super::batch::{Batch, BatchState, Selection, have_one_resource};
use super::clock::Now;
use super::counts::Counts;
use super::destination::Caps;
use super::merge::keep_last_totals;
use super::outcome::ExportOutcome;
use super::queue::Queue;
use super::rejected::RejectedStreams;
use crate::support::net::{FIRST_BACKOFF, backoff};
use crate::support::otlp::{FlatPoint, Nature};
use crate::support::time::{MILLISECOND, Nanos, SECOND, nanos};

/// How long a batch waits to grow.
const LINGER: Nanos = 800 * MILLISECOND;
/// A lone point that exhausts a resource is at fault only if it is this large; otherwise the cause is a quota.
const HUGE_POINT: usize = 64 * 1024;
/// A delta that covers more than this holds the counts of many intervals.
const LONG_DELTA: Nanos = 5 * 60 * SECOND;

const STRIKES_TO_HALVE: u32 = 2;
/// An overloaded destination may well take a small request and turn a large one away, so that counts for less.
const STRIKES_TO_HALVE_WHEN_BUSY: u32 = 3;
const STRIKES_TO_DROP: u32 = 5;
const STRIKES_TO_DROP_FORWARDED: u32 = 3;
/// Where there is other evidence against the point. These strikes follow each other without a wait.
const STRIKES_TO_DROP_QUICKLY: u32 = 2;

/// What a lane can send.
pub(super) enum Next {
    Probe,
    Batch(Batch),
    /// Its points must first be moved to fresh times.
    TooOld,
    Nothing,
}

pub(super) struct Lane {
    pub queue: Queue,
    pub is_forwarded: bool,
    /// What the queue held after its last merge.
    pub bytes_after_merge: usize,
    /// The next merge is due at once, and must give the points fresh times.
    pub needs_fresh_times: bool,
    /// The cap on a batch, lowered by size refusals.
    batch_bytes: usize,
    /// The first batch's state before the attempt that is under way.
    state_before_attempt: BatchState,
    must_probe: bool,
    /// How the first batch has just failed, until a probe shows whose fault that was.
    last_failure: Option<ExportOutcome>,
    strikes: u32,
    /// Failures in a row of each kind of request.
    failed_batches: u32,
    failed_probes: u32,
    rejected: RejectedStreams,
    /// Nothing was accepted since halving began, so the destination may be refusing all points but the probes.
    all_halves_failed: bool,
    /// Monotonic times: of the last attempt, of the next batch's first point, and the end of the wait after a failure.
    attempt_began: Nanos,
    waiting_since: Nanos,
    retry_at: Nanos,
    retry_at_when_closing: Nanos,
}

impl Lane {
    pub fn new(queue: Queue, is_forwarded: bool, caps: &Caps, must_probe: bool) -> Self {
        Self {
            queue,
            is_forwarded,
            bytes_after_merge: 0,
            needs_fresh_times: false,
            batch_bytes: caps.batch_bytes,
            state_before_attempt: BatchState::Open,
            must_probe,
            last_failure: None,
            strikes: 0,
            failed_batches: 0,
            failed_probes: 0,
            rejected: RejectedStreams::default(),
            all_halves_failed: false,
            attempt_began: 0,
            waiting_since: 0,
            retry_at: 0,
            retry_at_when_closing: 0,
        }
    }

    /// The destination's settings have changed, so what was learned about it no longer holds.
    pub fn reconfigure(&mut self, caps: &Caps) {
        self.batch_bytes = caps.batch_bytes;
        self.rejected = RejectedStreams::default();
    }

    pub fn push(&mut self, batch: Batch, now: Now) {
        if self.queue.is_empty() {
            self.waiting_since = now.monotonic;
        }
        self.queue.push_back(batch);
    }

    pub fn failed_probes(&self) -> u32 {
        self.failed_probes
    }

    /// Whether waiting could not make the next batch any fuller.
    pub fn has_full_batch(&self) -> bool {
        self.queue.bytes() >= self.batch_bytes
            || self.queue.first().is_some_and(|first| first.state != BatchState::Open)
    }

    /// The monotonic time from which it may send; `None` if it is empty.
    pub fn ready_at(&self, is_closing: bool) -> Option<Nanos> {
        let first = self.queue.first()?;
        if is_closing {
            return Some(self.retry_at_when_closing);
        }
        if self.has_full_batch() || first.is_backlog {
            return Some(self.retry_at);
        }
        Some(self.retry_at.max(self.waiting_since + LINGER))
    }

    /// The first batches are about to be merged, so what is known against the first one no longer holds.
    pub fn forget_last_failure(&mut self) {
        self.last_failure = None;
    }

    /// What to send now. A batch is in doubt from here until [`Self::settle_batch`].
    pub fn next(&mut self, caps: &Caps, counts: &mut Counts, now: Now) -> Next {
        self.expire(caps, counts, now);
        if self.queue.is_empty() {
            return Next::Nothing;
        }
        if self.must_probe {
            return Next::Probe;
        }
        self.fill_first_batch(caps, now);
        let Some(first) = self.queue.first() else { return Next::Nothing };
        let time_left = first.oldest.saturating_add(nanos(caps.max_age)).saturating_sub(now.wall);
        if time_left == 0 && !first.state.is_in_doubt() {
            return Next::TooOld;
        }
        self.state_before_attempt = first.state;
        self.attempt_began = now.monotonic;
        self.queue.update_first(|first| {
            if !first.state.is_in_doubt() {
                first.expires = Some(now.monotonic.saturating_add(time_left));
            }
            first.state = BatchState::Unanswered;
        });
        self.queue.first().cloned().map_or(Next::Nothing, Next::Batch)
    }

    pub fn settle_batch(&mut self, outcome: ExportOutcome, caps: &Caps, counts: &mut Counts, now: Now) {
        let state = match outcome {
            ExportOutcome::Accepted { rejected } => return self.accept_first(rejected, caps, counts),
            ExportOutcome::Unknown { .. } => BatchState::Unanswered,
            _ if self.state_before_attempt.is_in_doubt() => self.state_before_attempt,
            ExportOutcome::Invalid | ExportOutcome::OutOfOrder => BatchState::Invalid,
            _ => self.state_before_attempt,
        };
        self.queue.update_first(|first| first.state = state);
        let Some(first) = self.queue.first() else { return };
        if outcome == ExportOutcome::TooLarge && first.points > 1 {
            self.batch_bytes = first.bytes.len() / 2;
            return;
        }
        self.failed_batches += 1;
        let wait = self.wait_after_failure(first, outcome);
        self.wait(wait, now);

        // A rate limit, or a balancer over one good and one bad backend, can pass each probe and fail the request
        // after it. So now and then a batch is tried twice in a row.
        let is_overloaded = matches!(outcome, ExportOutcome::Busy { .. } | ExportOutcome::Exhausted);
        let is_odd = self.failed_batches % 2 == 1;
        let skips_probe = self.failed_batches == 3 || (is_overloaded && self.failed_batches > 3 && is_odd);
        self.must_probe = !skips_probe;
        self.last_failure = Some(outcome);
    }

    pub fn settle_probe(&mut self, outcome: ExportOutcome, caps: &Caps, counts: &mut Counts, now: Now) {
        let last_failure = self.last_failure.take();
        if !matches!(outcome, ExportOutcome::Accepted { .. }) {
            self.strikes = 0;
            self.failed_probes += 1;
            return self.wait(backoff(self.failed_probes + 1), now);
        }
        if self.failed_probes > 0 {
            self.queue.mark_unsent_as_backlog();
        }
        self.must_probe = false;
        self.failed_probes = 0;
        if let Some(failure) = last_failure {
            self.strikes += 1;
            self.act_on_strike(failure, caps, counts, now);
        }
    }

    fn accept_first(&mut self, rejected: u64, caps: &Caps, counts: &mut Counts) {
        let Some(batch) = self.remove_first() else { return };
        let rejected = rejected.min(batch.points as u64);
        counts.sent += batch.points as u64 - rejected;
        counts.rejected += rejected;
        if batch.selection == Selection::RejectedBefore {
            for flat in batch.decode() {
                self.rejected.remove(&flat);
            }
        }
        self.failed_batches = 0;
        self.all_halves_failed = false;
        self.last_failure = None;
        // Points that came during the request would otherwise leave at once, in many small batches.
        self.waiting_since = self.attempt_began;
        // Slowly back up, in case the size refusal came from something that has since gone.
        self.batch_bytes = caps.batch_bytes.min(self.batch_bytes + self.batch_bytes / 256 + 1);
    }

    fn remove_first(&mut self) -> Option<Batch> {
        let first = self.queue.pop_front();
        self.strikes = 0;
        self.bytes_after_merge = self.bytes_after_merge.min(self.queue.bytes());
        first
    }

    fn wait(&mut self, wait: Duration, now: Now) {
        self.retry_at = now.monotonic + nanos(wait);
        self.retry_at_when_closing = now.monotonic + nanos(wait.min(FIRST_BACKOFF));
    }

    /// Halving loses nothing, so it goes on at once. Dropping a point does, so its strikes are spread over seconds.
    fn wait_after_failure(&self, first: &Batch, failure: ExportOutcome) -> Duration {
        match failure {
            // The first few failures may only be finding the size that is taken.
            ExportOutcome::Exhausted if first.points > 1 => backoff(self.failed_batches.saturating_sub(6)),
            ExportOutcome::Busy { .. } | ExportOutcome::Exhausted => backoff(self.failed_batches),
            _ => match self.strikes_to_drop(first, failure) {
                Some(strikes) if strikes <= STRIKES_TO_DROP_QUICKLY && first.selection != Selection::Ordinary => {
                    Duration::ZERO
                }
                None if first.selection == Selection::Half => Duration::ZERO,
                _ => backoff(self.strikes + 1),
            },
        }
    }

    fn act_on_strike(&mut self, failure: ExportOutcome, caps: &Caps, counts: &mut Counts, now: Now) {
        let Some(first) = self.queue.first() else { return };
        match failure {
            ExportOutcome::Busy { .. } => {
                if self.strikes >= STRIKES_TO_HALVE_WHEN_BUSY && first.points > 1 {
                    self.halve_first();
                }
            }
            ExportOutcome::Exhausted if first.points > 1 => self.batch_bytes = first.bytes.len() / 2,
            ExportOutcome::Exhausted if first.bytes.len() < HUGE_POINT => self.batch_bytes = caps.batch_bytes,
            // The destination takes no points of this age, so halving would find every one at fault.
            _ if first.state.is_in_doubt() && is_past_max_age(first, caps, now) => {
                if self.strikes >= STRIKES_TO_HALVE {
                    self.give_up_doubtful_batches(counts);
                }
            }
            _ => match self.strikes_to_drop(first, failure) {
                Some(needed) if self.strikes >= needed => self.drop_first(failure, caps, counts, now),
                None if first.selection == Selection::Half || self.strikes >= STRIKES_TO_HALVE => self.halve_first(),
                _ => {}
            },
        }
    }

    /// After how many strikes the whole batch is dropped. `None` if it is to be halved instead.
    fn strikes_to_drop(&self, first: &Batch, failure: ExportOutcome) -> Option<u32> {
        let trusts_memory = self.is_forwarded || !self.all_halves_failed;
        let usual = if self.is_forwarded { STRIKES_TO_DROP_FORWARDED } else { STRIKES_TO_DROP };
        if first.selection == Selection::RejectedBefore {
            return Some(if trusts_memory { 1 } else { usual });
        }
        if failure == ExportOutcome::OutOfOrder && (first.points == 1 || is_superseded(first)) {
            return Some(STRIKES_TO_DROP_QUICKLY);
        }
        if first.points > 1 {
            return None;
        }
        let is_known_metric = first.decode().iter().any(|flat| self.rejected.has_metric(flat));
        Some(if is_known_metric && trusts_memory { STRIKES_TO_DROP_QUICKLY } else { usual })
    }

    fn halve_first(&mut self) {
        let Some(mut first) = self.remove_first() else { return };
        if first.selection == Selection::Ordinary {
            self.all_halves_failed = true;
        }
        first.selection = Selection::Half;
        if first.state == BatchState::Open {
            first.state = BatchState::Sealed;
        }
        self.queue.push_front(first.halve());
    }

    fn drop_first(&mut self, failure: ExportOutcome, caps: &Caps, counts: &mut Counts, now: Now) {
        let Some(first) = self.remove_first() else { return };
        match failure {
            // This is how Prometheus answers a request that it stored the first time.
            ExportOutcome::OutOfOrder if first.state == BatchState::Unanswered => {
                counts.sent += first.points as u64;
                return;
            }
            // The fault is with the time, so the stream's next point may well be taken.
            ExportOutcome::OutOfOrder => {}
            _ => first.decode().iter().for_each(|flat| self.rejected.add(flat, now.monotonic)),
        }
        if matches!(failure, ExportOutcome::TooLarge | ExportOutcome::Exhausted) {
            self.batch_bytes = caps.batch_bytes;
        }
        counts.rejected += first.points as u64;
    }

    /// Makes the first batch as full as the caps allow, and no fuller.
    fn fill_first_batch(&mut self, caps: &Caps, now: Now) {
        let Some(first) = self.queue.first() else { return };
        if first.points > 1 && (first.bytes.len() > self.batch_bytes || first.points > caps.batch_points) {
            let pieces = first.split(self.batch_bytes, caps.batch_points);
            self.queue.pop_front();
            self.queue.push_front(pieces);
        }
        if self.queue.first().is_some_and(|first| first.state == BatchState::Open) {
            self.join_open_batches(caps);
            self.set_rejected_streams_apart(now);
        }
    }

    fn join_open_batches(&mut self, caps: &Caps) {
        let mut bytes = 0;
        let mut points = 0;
        let fitting = self.queue.iter().take_while(|batch| {
            bytes += batch.bytes.len();
            points += batch.points;
            bytes <= self.batch_bytes && points <= caps.batch_points
        });
        let count = fitting.count();
        if count < 2 {
            return;
        }
        let parts: Vec<Batch> = (0..count).filter_map(|_| self.queue.pop_front()).collect();
        // Requests are joined by concatenating their bytes.
        let slices: Vec<&[u8]> = parts.iter().map(|part| &*part.bytes).collect();
        self.queue.push_front([Batch {
            bytes: slices.concat().into(),
            points: parts.iter().map(|part| part.points).sum(),
            oldest: parts.iter().map(|part| part.oldest).min().unwrap_or_default(),
            is_backlog: parts.iter().any(|part| part.is_backlog),
            ..Batch::default()
        }]);
    }

    /// Moves the first batch's points of streams that were rejected before into a batch of their own, behind it.
    fn set_rejected_streams_apart(&mut self, now: Now) {
        if self.rejected.is_empty() {
            return;
        }
        self.rejected.remove_old(now.monotonic);
        let Some(first) = self.queue.first().cloned() else { return };
        let (rejected, others) = first.decode().into_iter().partition(|flat| self.rejected.has_stream(flat));
        let sealed = Batch { state: BatchState::Sealed, ..first };
        let Some(rejected) = sealed.part(rejected) else { return };
        self.queue.pop_front();
        self.queue.push_front([Batch { selection: Selection::RejectedBefore, ..rejected }]);
        self.queue.push_front(sealed.part(others));
    }

    /// Gives up the batches in doubt once they are too old to send.
    ///
    /// One that holds the counts of many intervals is kept, and sent as it is when the destination is back. Many
    /// backends take older points than `max_age`, and there is no other safe way to deliver those counts.
    fn expire(&mut self, caps: &Caps, counts: &mut Counts, now: Now) {
        let Some(first) = self.queue.first() else { return };
        if !first.state.is_in_doubt() || first.is_backlog || !is_past_max_age(first, caps, now) {
            return;
        }
        let is_long_delta = |flat: &FlatPoint| {
            flat.nature() == Nature::Delta && flat.point.time().saturating_sub(flat.point.start()) > LONG_DELTA
        };
        if first.decode().iter().any(is_long_delta) {
            self.queue.update_first(|first| first.is_backlog = true);
        } else {
            self.give_up_doubtful_batches(counts);
        }
    }

    fn give_up_doubtful_batches(&mut self, counts: &mut Counts) {
        let points_before = self.queue.points();
        let (mut kept, lost) = keep_last_totals(self.queue.pop_while(|batch| batch.state.is_in_doubt()));
        for batch in &mut kept {
            batch.state = BatchState::Sealed;
        }
        self.queue.push_front(kept);
        counts.expired += lost as u64;
        counts.merged += (points_before - self.queue.points()).saturating_sub(lost) as u64;
        self.strikes = 0;
        self.last_failure = None;
    }
}

/// Of a batch in doubt. Only for one that an earlier run sent is there nothing but the wall clock to go by.
pub(super) fn is_past_max_age(batch: &Batch, caps: &Caps, now: Now) -> bool {
    match batch.expires {
        Some(expires) => now.monotonic > expires,
        None => now.wall > batch.oldest.saturating_add(nanos(caps.max_age)),
    }
}

/// Whether a batch that is out of order can be dropped whole: it has one resource's totals and levels, and either the
/// destination has stored it before, or it is one scrape, for which the next makes up.
fn is_superseded(batch: &Batch) -> bool {
    let points = batch.decode();
    (batch.state == BatchState::Unanswered || !batch.is_backlog)
        && points.iter().all(|flat| flat.nature() != Nature::Delta && have_one_resource(flat, &points[0]))
}
