//! The unsent points, and every decision about them. It does no I/O and reads no clock.
//!
//! Guarantees:
//! - every point that enters is sent, merged into another, rejected or expired, and counted so;
//! - a stream's points leave in order;
//! - points that the destination may have are sent again only as they were;
//! - other senders' points never share a request with the bridge's own, and their failures do not hold those back;
//! - the bytes held are bounded by the cap and by the streams that are being scraped, however long an outage lasts.
//!
//! Its driver asks for the [`Outbox::next_step`] whenever something has happened. With a store, it commits
//! [`Outbox::take_changes`] before each request, and again after [`Outbox::settle`].

use std::time::Duration;

use bytes::Bytes;

use super::batch::{Batch, BatchState};
use super::clock::{Clock, Now};
use super::counts::Counts;
use super::destination::Caps;
use super::instances::Instances;
use super::lane::{Lane, Next, is_past_max_age};
use super::merge::{FreshTimes, MergeJob, MergeRules, Merged};
use super::outcome::ExportOutcome;
use super::own_resource::BridgeIdentity;
use super::probe::{gauge_probe, zero_probe};
use super::queue::Queue;
use crate::pipeline::Export;
use crate::state::records::BatchKey;
use crate::state::{Changes, OutboxContents, RecordKey, Records};
use crate::support::time::{LONGEST_CATCH_UP, MILLISECOND, Nanos, SECOND, nanos};

/// The lanes, by their index.
const OWN: usize = 0;
const FORWARDED: usize = 1;
/// Streams that have ended get at least this much room, however small the queue is.
const LEAST_ROOM: usize = 64 * 1024;
/// Of the probes that a destination refuses in a row, every so many is a zero in the likeness of a queued point.
const ZERO_PROBE_EVERY: u32 = 4;
/// How often a stepped wall clock is looked at again.
const CLOCK_CHECK: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, Default)]
pub struct OutboxSettings {
    pub caps: Caps,
    pub bridge: BridgeIdentity,
    /// Bridges take turns with their targets.
    pub targets_are_shared: bool,
}

/// What the driver is to do.
pub enum NextStep {
    /// Send this, and give the outcome to [`Outbox::settle`].
    Send(Attempt),
    /// Run this, and give the result to [`Outbox::finish_merge`].
    Merge(MergeJob),
    /// Ask again after this long, or when something happens.
    Wait(Duration),
    /// Ask again when something happens: a push, a settled request or a finished merge.
    Idle,
}

#[derive(Clone, Debug)]
pub struct Attempt {
    /// An export request in protobuf.
    pub bytes: Bytes,
    pub points: usize,
    /// Its point is not from the queue, and adds to no total.
    pub is_probe: bool,
    /// It repeats an unanswered request whose points have since passed `max_age`.
    pub is_overdue: bool,
}

#[derive(Clone, Copy)]
struct InFlight {
    lane: usize,
    is_probe: bool,
    began: Now,
}

/// The batches that a running merge will replace. Their lane sends nothing meanwhile.
#[derive(Clone, Copy)]
struct RunningMerge {
    lane: usize,
    first_position: u64,
    batches: usize,
    points: usize,
    lane_bytes: usize,
}

pub struct Outbox {
    settings: OutboxSettings,
    clock: Clock,
    lanes: [Lane; 2],
    last_lane: usize,
    in_flight: Option<InFlight>,
    merge: Option<RunningMerge>,
    /// The monotonic time until which the destination asked for a pause.
    paused_until: Nanos,
    /// When the last batch of the bridge's own points left that the destination may have stored.
    last_sent: Now,
    probe_was_refused: bool,
    /// The latest timestamps that the outbox has given out.
    probe_time: Nanos,
    overflow_time: Nanos,
    not_before: Nanos,
    /// When each lane's points were last moved to fresh times.
    moved_until: [Nanos; 2],
    instances: Instances,
    /// Changed since the last commit. They are stored with the points that they led to, or not at all.
    records: Option<Records>,
    is_closing: bool,
    counts: Counts,
}

impl Outbox {
    /// `stored` is `None` without a store.
    pub fn new(settings: OutboxSettings, stored: Option<OutboxContents>, now: Now) -> Self {
        let earlier_run = stored.as_ref().map_or(0, |stored| stored.written_at);
        let lane = |is_forwarded: bool| {
            let batches = stored.as_ref().map(|stored| {
                let of_lane = stored.batches.iter().filter(|(key, _)| key.is_forwarded == is_forwarded);
                of_lane.map(|(key, record)| (key.position, Batch::from_record(record.clone()))).collect()
            });
            let queue = Queue::new(batches);
            // After an earlier run, the first deltas hold all that was counted since it stopped.
            let must_probe = !queue.is_empty() || (earlier_run != 0 && !is_forwarded);
            Lane::new(queue, is_forwarded, &settings.caps, must_probe)
        };
        Self {
            clock: Clock::new(now, earlier_run),
            lanes: [lane(false), lane(true)],
            last_lane: FORWARDED,
            moved_until: [0; 2],
            in_flight: None,
            merge: None,
            paused_until: 0,
            last_sent: now,
            probe_was_refused: false,
            probe_time: 0,
            overflow_time: 0,
            not_before: stored.as_ref().map_or(0, |stored| stored.not_before),
            instances: Instances::default(),
            records: stored.is_some().then(Records::default),
            is_closing: false,
            counts: Counts::default(),
            settings,
        }
    }

    pub fn set_caps(&mut self, caps: Caps) {
        self.settings.caps = caps;
        for lane in &mut self.lanes {
            lane.reconfigure(&caps);
        }
    }

    /// Queued points may have been moved as late as this, so new ones must not begin earlier.
    pub fn not_before(&self) -> Nanos {
        self.not_before
    }

    pub fn counts(&self) -> Counts {
        self.counts
    }

    pub fn bytes(&self) -> usize {
        self.lanes.iter().map(|lane| lane.queue.bytes()).sum()
    }

    pub fn points(&self) -> usize {
        self.lanes.iter().map(|lane| lane.queue.points()).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.lanes.iter().all(|lane| lane.queue.is_empty())
    }

    /// Whether merging no longer keeps the engines' points near the cap, because there are too many streams.
    pub fn is_congested(&self) -> bool {
        self.lanes[OWN].queue.bytes() > self.settings.caps.queue_bytes.saturating_mul(4)
    }

    /// Whether points come faster than the running merge works. Memory stays bounded only if pushes then wait for it.
    pub fn is_outrunning_merge(&self) -> bool {
        self.merge.is_some_and(|merge| {
            let growth = self.lanes[merge.lane].queue.bytes().saturating_sub(merge.lane_bytes);
            growth > merge.lane_bytes.max(self.settings.caps.queue_bytes) / 2
        })
    }

    /// The wall time that the outbox believes, which follows a large step only once the step has lasted.
    pub fn wall_time(&mut self, now: Now) -> Nanos {
        self.observe(now).wall
    }

    /// Queues the points of the target with this `service.instance.id`, and in the same step sets or deletes the stored
    /// record that they leave behind. True if [`Self::next_step`] may now give another answer.
    pub fn push(
        &mut self,
        instance: &str,
        exports: impl IntoIterator<Item = Export>,
        record: Option<(RecordKey, Option<Vec<u8>>)>,
        now: Now,
    ) -> bool {
        let now = self.observe(now);
        let mut is_news = false;
        for export in exports {
            let index = if export.is_forwarded { FORWARDED } else { OWN };
            if index == OWN {
                self.instances.note_points(instance, now.monotonic);
            }
            let batch = self.correct_times(export.into(), now);
            let lane = &mut self.lanes[index];
            is_news |= lane.queue.is_empty();
            lane.push(batch, now);
            is_news |= lane.has_full_batch();
        }
        if let Some(records) = &mut self.records {
            records.extend(record);
        }
        is_news || self.bytes() > self.settings.caps.queue_bytes
    }

    /// The target will send no more points. Those that it has sent are still delivered.
    pub fn forget(&mut self, instance: &str, now: Now) {
        self.instances.note_departure(instance, now.monotonic);
    }

    /// From now on batches do not wait to grow, and waits after failures are short.
    pub fn close(&mut self) {
        self.is_closing = true;
    }

    /// All that has changed since the last call, for one transaction.
    pub fn take_changes(&mut self, now: Now) -> Changes {
        let time = self.wall_time(now);
        let records = self.records.as_mut().map(std::mem::take).unwrap_or_default();
        let mut changes = Changes { records, not_before: self.not_before, time, ..Changes::default() };
        for lane in &mut self.lanes {
            for (position, batch) in lane.queue.take_changes() {
                let key = BatchKey { is_forwarded: lane.is_forwarded, position };
                changes.batches.insert(key, batch.as_ref().map(Batch::to_record));
            }
        }
        changes
    }

    /// One request and one merge can be under way at a time.
    pub fn next_step(&mut self, now: Now) -> NextStep {
        let now = self.observe(now);
        loop {
            if let Some(job) = self.begin_merge(now) {
                return NextStep::Merge(job);
            }
            let Some((ready_at, index)) = self.next_lane(now) else { return NextStep::Idle };
            if ready_at > now.monotonic {
                return NextStep::Wait(Duration::from_nanos(ready_at - now.monotonic));
            }
            if self.clock.is_unsettled() {
                return NextStep::Wait(CLOCK_CHECK);
            }
            let caps = self.settings.caps;
            let (batch, is_probe) = match self.lanes[index].next(&caps, &mut self.counts, now) {
                Next::Batch(batch) => (batch, false),
                Next::Probe => (self.probe(index, now), true),
                Next::TooOld => {
                    self.lanes[index].needs_fresh_times = true;
                    continue;
                }
                Next::Nothing => continue,
            };
            self.last_lane = index;
            self.in_flight = Some(InFlight { lane: index, is_probe, began: now });
            let is_overdue = !is_probe && is_past_max_age(&batch, &caps, now);
            return NextStep::Send(Attempt { bytes: batch.bytes, points: batch.points, is_probe, is_overdue });
        }
    }

    /// Takes the outcome of the request that is under way.
    pub fn settle(&mut self, outcome: ExportOutcome, now: Now) {
        let now = self.observe(now);
        let Some(InFlight { lane: index, is_probe, began }) = self.in_flight.take() else { return };
        if let ExportOutcome::Busy { wait: Some(wait) } | ExportOutcome::Unknown { wait: Some(wait) } = outcome {
            self.paused_until = now.monotonic + nanos(wait);
        }
        let lane = &mut self.lanes[index];
        if is_probe {
            self.probe_was_refused = matches!(outcome, ExportOutcome::Invalid | ExportOutcome::OutOfOrder);
            return lane.settle_probe(outcome, &self.settings.caps, &mut self.counts, now);
        }
        lane.settle_batch(outcome, &self.settings.caps, &mut self.counts, now);

        let is_accepted = matches!(outcome, ExportOutcome::Accepted { .. });
        let is_in_doubt = lane.queue.first().is_some_and(|first| first.state.is_in_doubt());
        if index == OWN && (is_accepted || is_in_doubt) {
            self.last_sent = began;
        }
        if index == OWN && is_accepted {
            let long_ago = now.monotonic.saturating_sub(nanos(self.settings.caps.max_age));
            self.instances.remove_departed_before(if lane.queue.is_empty() { Nanos::MAX } else { long_ago });
        }
    }

    pub fn finish_merge(&mut self, merged: Merged) {
        let Some(merge) = self.merge.take() else { return };
        let Merged { mut batches, lost, overflowed, gone } = merged;
        for batch in &mut batches {
            batch.is_backlog = true;
        }
        let points_after: usize = batches.iter().map(|batch| batch.points).sum();
        self.counts.expired += lost as u64;
        self.counts.merged += merge.points.saturating_sub(points_after + lost) as u64;
        self.counts.overflowed += overflowed as u64;
        self.instances.remove_departed(&gone);
        let lane = &mut self.lanes[merge.lane];
        let bytes_during_merge = lane.queue.bytes().saturating_sub(merge.lane_bytes);
        lane.queue.replace(merge.first_position, merge.batches, batches);
        lane.bytes_after_merge = lane.queue.bytes().saturating_sub(bytes_during_merge);
    }

    /// Gives the reading with the wall time that is believed.
    fn observe(&mut self, now: Now) -> Now {
        let now = self.clock.observe(now);
        if self.clock.take_went_back() {
            self.not_before = now.wall;
            self.moved_until = [0; 2];
            self.probe_time = 0;
            self.overflow_time = 0;
            self.last_sent.wall = now.wall;
            for lane in &mut self.lanes {
                lane.needs_fresh_times = true;
            }
        }
        now
    }

    /// Puts right the timestamps that were read from a clock whose step is not believed.
    fn correct_times(&mut self, batch: Batch, now: Now) -> Batch {
        if !self.clock.has_recent_step() {
            return batch;
        }
        let mut points = batch.decode();
        for flat in &mut points {
            let corrected = self.clock.correct(flat.point.time(), now);
            let time = corrected.unwrap_or(flat.point.time());
            let start = self.clock.correct(flat.point.start(), now).unwrap_or(flat.point.start());
            flat.point.set_times(start.min(time), time);
            // The stream's next delta would otherwise begin where this one seemed to end.
            self.not_before = self.not_before.max(corrected.unwrap_or(0));
        }
        Batch::of(points).unwrap_or(batch)
    }

    /// The lane that can send soonest, and the monotonic time at which it can. Lanes that are both ready take turns.
    fn next_lane(&self, now: Now) -> Option<(Nanos, usize)> {
        if self.in_flight.is_some() {
            return None;
        }
        let order = if self.last_lane == OWN { [FORWARDED, OWN] } else { [OWN, FORWARDED] };
        let is_waiting_for_merge =
            |index: usize| self.lanes[index].needs_fresh_times || self.merge.is_some_and(|merge| merge.lane == index);
        let candidates = order.into_iter().filter(|index| !is_waiting_for_merge(*index)).filter_map(|index| {
            let ready_at = self.lanes[index].ready_at(self.is_closing)?;
            Some((ready_at.max(self.paused_until).max(now.monotonic), index))
        });
        candidates.min_by_key(|(ready_at, _)| *ready_at)
    }

    fn probe(&mut self, index: usize, now: Now) -> Batch {
        self.probe_time = now.wall.max(self.probe_time + MILLISECOND);
        let (lane, bridge) = (&self.lanes[index], &self.settings.bridge);
        let number = lane.failed_probes() + 1;
        if self.probe_was_refused
            && number % ZERO_PROBE_EVERY == 0
            && let Some(newest) = lane.queue.iter().next_back()
            && let Some(probe) = zero_probe(bridge, newest, (number / ZERO_PROBE_EVERY) as usize, self.probe_time)
        {
            return probe;
        }
        gauge_probe(bridge, self.probe_time).unwrap_or_default()
    }

    /// A lane is merged each time that it has doubled, so merging costs a fixed amount for each byte that is pushed.
    fn begin_merge(&mut self, now: Now) -> Option<MergeJob> {
        if self.merge.is_some() {
            return None;
        }
        let is_over_cap = self.bytes() > self.settings.caps.queue_bytes;
        let too_old = now.wall.saturating_sub(nanos(self.settings.caps.max_age));
        for index in [OWN, FORWARDED] {
            let lane = &mut self.lanes[index];
            // The batch under way may come back unsent, and then needs fresh times together with the rest.
            let is_sending = self.in_flight.is_some_and(|in_flight| in_flight.lane == index);
            let moves_points = lane.needs_fresh_times && !is_sending;
            let has_doubled = lane.queue.bytes() > 2 * lane.bytes_after_merge;
            // Points that are too old will be merged before they are sent, so they need not take room until then.
            let first_unsent = lane.queue.iter().find(|batch| batch.state == BatchState::Open);
            let has_old_points = first_unsent.is_some_and(|batch| batch.oldest < too_old);
            let needs_room = has_doubled && (is_over_cap || has_old_points);
            if !moves_points && !needs_room {
                continue;
            }
            if moves_points {
                lane.needs_fresh_times = false;
            }
            let is_left_out = |batch: &&Batch| match batch.state {
                BatchState::Unanswered | BatchState::Invalid => true,
                BatchState::Sealed => !moves_points,
                BatchState::Open => false,
            };
            let left_out = lane.queue.iter().take_while(is_left_out).count();
            let Some(first_position) = lane.queue.position_of(left_out) else { continue };
            if left_out == 0 {
                lane.forget_last_failure();
            }
            let batches: Vec<Batch> = lane.queue.iter().skip(left_out).cloned().collect();
            self.merge = Some(RunningMerge {
                lane: index,
                first_position,
                batches: lane.queue.len() - left_out,
                points: batches.iter().map(|batch| batch.points).sum(),
                lane_bytes: lane.queue.bytes(),
            });
            return Some(MergeJob { batches, rules: self.merge_rules(index, moves_points, now) });
        }
        None
    }

    fn merge_rules(&mut self, index: usize, moves_points: bool, now: Now) -> MergeRules {
        let OutboxSettings { caps, bridge, targets_are_shared } = &self.settings;
        let is_forwarded = index == FORWARDED;
        if moves_points && !is_forwarded {
            self.not_before = self.not_before.max(now.wall);
        }
        // An overflow stream's zero and its total take a millisecond each.
        self.overflow_time = now.wall.max(self.overflow_time + 2 * MILLISECOND);
        let max_age = nanos(caps.max_age);
        let fresh = FreshTimes {
            // Half the age, so that the result does not grow too old while it is being sent.
            earliest: now.wall.saturating_sub(max_age / 2),
            latest: now.wall.saturating_add(LONGEST_CATCH_UP),
            // A second back, because some backends keep one point a second and the next scrape may come at once.
            end: now.wall.saturating_sub(SECOND.min(max_age / 4)),
            moved_until: self.moved_until[index],
        };
        if moves_points {
            self.moved_until[index] = now.wall;
        }
        let mut rules = MergeRules {
            bridge: bridge.clone(),
            is_forwarded,
            targets_are_shared: false,
            room: caps.queue_bytes.max(LEAST_ROOM),
            departed: Default::default(),
            never_sent: Default::default(),
            last_sent: self.last_sent.wall,
            fresh,
            moves_points,
            overflow_time: self.overflow_time,
        };
        if !is_forwarded {
            let is_sending = self.in_flight.filter(|in_flight| in_flight.lane == OWN && !in_flight.is_probe);
            let last_sent = is_sending.map_or(self.last_sent, |in_flight| in_flight.began);
            rules.targets_are_shared = *targets_are_shared;
            rules.room = (caps.queue_bytes / 2).max(LEAST_ROOM);
            rules.departed = self.instances.departed();
            rules.never_sent = self.instances.came_after(last_sent.monotonic);
            rules.last_sent = last_sent.wall;
        }
        rules
    }
}
