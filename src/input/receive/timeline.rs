//! Turns a sender's timestamps, whose clock may be off or be stepped, into positions on a line that only goes forward,
//! and into the timestamps of the exported points.

use super::scrape::ReceivedScrape;
use super::translator::ReceiverTime;
use crate::state::records::{ClockRunRecord, TimelineRecord};
use crate::support::time::{LONGEST_CATCH_UP, MILLISECOND, Nanos, SECOND};

/// A Collector gives a request up after five minutes of retries. Timestamps that are further apart than twice that are
/// not explained by a retry.
pub(super) const LONGEST_DELAY: Nanos = 600 * SECOND;
/// How long the clocks and processes of the past are remembered.
pub(super) const MEMORY: Nanos = 3600 * SECOND;

const REMEMBERED_RUNS: usize = 8;
/// So many scrapes in a row that fit nowhere are the sender's new time.
const STRAYS_TO_FOLLOW: u32 = 3;
/// Leaves room for scrapes that come before the first.
const FIRST_POSITION: Nanos = 1 << 60;

/// Scrapes between which the sender's clock was not stepped.
#[derive(Clone, Copy)]
struct ClockRun {
    first_stamp: Nanos,
    last_stamp: Nanos,
    first_position: Nanos,
}

impl ClockRun {
    fn position(&self, stamp: Nanos) -> Nanos {
        match stamp.checked_sub(self.first_stamp) {
            Some(after) => self.first_position.saturating_add(after),
            None => self.first_position.saturating_sub(self.first_stamp - stamp),
        }
    }

    fn last_position(&self) -> Nanos {
        self.position(self.last_stamp)
    }
}

/// Scrapes in a row that fit nowhere on the line, but follow each other.
struct Strays {
    count: u32,
    first_stamp: Nanos,
    last_stamp: Nanos,
    first_arrival: Nanos,
}

#[derive(Default)]
pub(super) struct Timeline {
    /// The oldest first.
    runs: Vec<ClockRun>,
    /// When the newest scrape arrived.
    arrival_wall: Nanos,
    /// When it would have arrived if it had been no more delayed than those before it. Unknown after a restart.
    arrival_monotonic: Option<Nanos>,
    /// The timestamp of the last exported points.
    export_time: Nanos,
    strays: Option<Strays>,
}

impl Timeline {
    pub fn last_position(&self) -> Nanos {
        self.runs.last().map_or(0, ClockRun::last_position)
    }

    pub fn last_stamp(&self) -> Option<Nanos> {
        self.runs.last().map(|run| run.last_stamp)
    }

    pub fn has_been_stepped(&self) -> bool {
        self.runs.len() > 1
    }

    /// The time from the newest scrape to this arrival, by the bridge's clock.
    pub fn time_since_newest(&self, arrival: ReceiverTime) -> Nanos {
        match self.arrival_monotonic {
            Some(monotonic) => arrival.monotonic.saturating_sub(monotonic),
            None => arrival.wall.saturating_sub(self.arrival_wall),
        }
    }

    /// Whether the timestamp is a believable one for the next scrape.
    pub fn is_next(&self, scrape: &ReceivedScrape) -> bool {
        let Some(last_stamp) = self.last_stamp() else { return true };
        let is_too_soon = scrape.stamp > self.latest_expected(last_stamp, scrape);
        scrape.stamp > last_stamp && !(is_too_soon && is_in_future(scrape.stamp, scrape.arrival))
    }

    /// If the newest scrape alone had a wrong timestamp, and this one is by the clock before it, goes back to that clock.
    pub fn forget_lone_step(&mut self, scrape: &ReceivedScrape) {
        let [.., before, lone] = self.runs[..] else { return };
        let goes_on = before.position(scrape.stamp) > lone.first_position
            && scrape.stamp <= self.latest_expected(before.last_stamp, scrape);
        let is_nearer = scrape.stamp.abs_diff(before.last_stamp) < scrape.stamp.abs_diff(lone.last_stamp);
        if lone.first_stamp == lone.last_stamp && goes_on && is_nearer {
            self.runs.pop();
            if let Some(run) = self.runs.last_mut() {
                run.last_stamp = run.first_stamp.saturating_add(lone.first_position.saturating_sub(run.first_position));
            }
        }
    }

    /// The positions up to the newest scrape that the timestamp can mean, by the newest clock first.
    pub fn past_positions(&self, stamp: Nanos) -> Vec<Nanos> {
        let mut positions = Vec::new();
        let mut end = self.last_position();
        for (index, run) in self.runs.iter().enumerate().rev() {
            let reach = if index == 0 { LONGEST_DELAY } else { 0 };
            let position = run.position(stamp);
            if (run.first_position.saturating_sub(reach)..=end).contains(&position) {
                positions.push(position);
            }
            end = run.first_position.saturating_sub(1);
        }
        positions
    }

    /// Whether the timestamp is by the clock as it was before a large step.
    pub fn is_by_earlier_clock(&self, stamp: Nanos) -> bool {
        let is_near = |run: &ClockRun| run.last_stamp.abs_diff(stamp) <= LONGEST_DELAY;
        self.runs.split_last().is_some_and(|(current, earlier)| !is_near(current) && earlier.iter().any(is_near))
    }

    /// Takes note of a scrape that fits nowhere. True once such scrapes have to be taken for the present.
    pub fn note_stray(&mut self, scrape: &ReceivedScrape) -> bool {
        let stamp = scrape.stamp;
        let follows = |strays: &Strays| stamp > strays.last_stamp && stamp - strays.last_stamp <= MEMORY;
        let first = Strays { count: 0, first_stamp: stamp, last_stamp: stamp, first_arrival: scrape.arrival.monotonic };
        let mut strays = self.strays.take().filter(follows).unwrap_or(first);
        strays.count += 1;
        strays.last_stamp = stamp;

        // Retries come in a burst and are recent. Live scrapes come at the pace of their timestamps.
        let time_to_arrive = scrape.arrival.monotonic.saturating_sub(strays.first_arrival);
        let are_live = time_to_arrive >= (stamp - strays.first_stamp) / 2;
        let are_far_off = self.last_stamp().is_some_and(|last| last.abs_diff(stamp) > MEMORY);
        let are_the_present = strays.count >= STRAYS_TO_FOLLOW && (are_live || are_far_off);
        self.strays = Some(strays);
        are_the_present
    }

    /// Makes the scrape the newest, by the clock of the one before. Gives the timestamp of its points.
    pub fn advance(&mut self, scrape: &ReceivedScrape, now: ReceiverTime) -> Nanos {
        let Some(run) = self.runs.last_mut() else { return self.step(scrape, None, now) };
        let elapsed = scrape.stamp.saturating_sub(run.last_stamp);
        run.last_stamp = scrape.stamp;
        let arrival = scrape.arrival.monotonic;
        let undelayed = self.arrival_monotonic.map_or(arrival, |before| before.saturating_add(elapsed));
        self.arrival_monotonic = Some(undelayed.clamp(arrival.saturating_sub(LONGEST_DELAY), arrival));
        self.note_newest(scrape, elapsed, now)
    }

    /// Likewise after a step of the sender's clock.
    pub fn step(&mut self, scrape: &ReceivedScrape, interval: Option<Nanos>, now: ReceiverTime) -> Nanos {
        let usual = interval.filter(|interval| *interval <= LONGEST_DELAY).unwrap_or(MILLISECOND);
        let elapsed = self.time_since_newest(scrape.arrival).max(usual);
        let first_position = self.runs.last().map_or(FIRST_POSITION, |run| run.last_position().saturating_add(elapsed));
        self.runs.push(ClockRun { first_stamp: scrape.stamp, last_stamp: scrape.stamp, first_position });
        self.arrival_monotonic = Some(scrape.arrival.monotonic);
        self.note_newest(scrape, elapsed, now)
    }

    /// A timestamp for points that come between two scrapes, `distance` after the last points and after `not_before`.
    pub fn time_between_scrapes(&mut self, not_before: Nanos, distance: Nanos) -> Nanos {
        self.export_time = self.export_time.max(not_before).saturating_add(distance);
        self.export_time
    }

    fn latest_expected(&self, last_stamp: Nanos, scrape: &ReceivedScrape) -> Nanos {
        last_stamp.saturating_add(self.time_since_newest(scrape.arrival)).saturating_add(LONGEST_DELAY)
    }

    fn note_newest(&mut self, scrape: &ReceivedScrape, elapsed: Nanos, now: ReceiverTime) -> Nanos {
        let horizon = self.last_position().saturating_sub(MEMORY);
        let too_old = self.runs.partition_point(|run| run.last_position() < horizon);
        self.runs.drain(..too_old.max(self.runs.len().saturating_sub(REMEMBERED_RUNS)));
        self.arrival_wall = scrape.arrival.wall;
        self.strays = None;
        self.export_time = self.export_time_of(scrape, elapsed, now);
        self.export_time
    }

    /// The sender's own timestamp wherever that can be. Then a retry that a restarted bridge takes for new still stands
    /// where it belongs among the points that the backend has.
    fn export_time_of(&self, scrape: &ReceivedScrape, elapsed: Nanos, now: ReceiverTime) -> Nanos {
        let wall = scrape.arrival.wall;
        // The outbox has moved old points to the present, and the next ones must follow them.
        let not_before = if is_in_future(now.not_before, now) { 0 } else { now.not_before };
        let last = self.export_time.max(not_before);
        let is_usable = scrape.stamp != 0 && !is_in_future(scrape.stamp, scrape.arrival);
        // Both clocks were far ahead, and both are back.
        let is_back = last > wall.saturating_add(LONGEST_DELAY) && scrape.stamp.abs_diff(wall) <= LONGEST_DELAY;
        if is_usable && (scrape.stamp > last || is_back) {
            return scrape.stamp;
        }
        if last == 0 {
            return wall;
        }
        // Timestamps that are ahead of the bridge's clock advance at half speed until it has caught up.
        let at_full_speed = last.saturating_add(elapsed).min(wall);
        let at_half_speed = last.saturating_add(elapsed / 2).min(wall.saturating_add(LONGEST_CATCH_UP / 2));
        at_full_speed.max(at_half_speed).max(last.saturating_add(MILLISECOND))
    }

    pub fn to_record(&self) -> TimelineRecord {
        let run = |run: &ClockRun| ClockRunRecord {
            first_stamp: run.first_stamp,
            last_stamp: run.last_stamp,
            first_position: run.first_position,
        };
        TimelineRecord {
            runs: self.runs.iter().map(run).collect(),
            arrival_wall: self.arrival_wall,
            export_time: self.export_time,
        }
    }

    pub fn from_record(record: TimelineRecord) -> Self {
        let run = |run: ClockRunRecord| ClockRun {
            first_stamp: run.first_stamp,
            last_stamp: run.last_stamp,
            first_position: run.first_position,
        };
        Self {
            runs: record.runs.into_iter().map(run).collect(),
            arrival_wall: record.arrival_wall,
            export_time: record.export_time,
            ..Self::default()
        }
    }
}

/// The outbox would not send a point with this timestamp as it is.
fn is_in_future(stamp: Nanos, arrival: ReceiverTime) -> bool {
    stamp > arrival.wall.saturating_add(LONGEST_CATCH_UP)
}
