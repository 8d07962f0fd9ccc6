//! How a page differs from an earlier one.

use super::observation::Observation;
use crate::pipeline::ledger::clock::Started;
use crate::support::time::SECOND;

/// What the signs of identity say of two pages. Only a change proves anything: replicas may have equal marks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Likeness {
    SameStart,
    /// The same header, fixed gauges or container.
    SameMarks,
    Unknown,
    /// No process id is on both pages. Containers reuse these, so their coming back means nothing.
    OtherPids,
    /// Another start, header or fixed gauge.
    Other,
}

impl Likeness {
    pub fn agrees(self) -> bool {
        matches!(self, Self::SameStart | Self::SameMarks)
    }

    pub fn differs(self) -> bool {
        matches!(self, Self::OtherPids | Self::Other)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Comparison {
    pub likeness: Likeness,
    pub seconds: f64,
    /// How many series are on both pages.
    pub shared: usize,
    /// How many of those had counted something on the earlier page.
    pub counting: usize,
    /// How many of those are lower on the later page.
    pub fallen: usize,
    /// Whether those are most of the series that had counted, and held most of the counts, as after a restart.
    pub fell_as_a_whole: bool,
    /// By how much the shared series rose, and by how much they fell.
    pub rise: f64,
    pub fall: f64,
    /// The counts of series that only the later page has, unless their `_created` shows them to be new.
    pub appeared: f64,
}

impl Comparison {
    pub fn of(earlier: &Observation, later: &Observation) -> Self {
        let mut this = Self {
            likeness: Likeness::Unknown,
            seconds: later.time.seconds_since(earlier.time.at),
            shared: 0,
            counting: 0,
            fallen: 0,
            fell_as_a_whole: false,
            rise: 0.0,
            fall: 0.0,
            appeared: 0.0,
        };
        let mut created = CreatedTimes::default();
        let mut shared_volume = 0.0;
        let mut fallen_volume = 0.0;
        for level in &later.levels {
            let Some(before) = earlier.level(level.id) else {
                let is_new = level.created != 0 && later.time.started(level.created, earlier.time.at) == Started::After;
                if !is_new {
                    this.appeared += level.count;
                }
                continue;
            };
            if level.created != 0 && before.created != 0 {
                created.note(level.created == before.created);
            }
            // The rank that had counted most may be the one that is missing.
            if level.count < before.count && level.replicas < before.replicas {
                continue;
            }
            this.shared += 1;
            shared_volume += before.count;
            if before.count > 0.0 {
                this.counting += 1;
            }
            if level.count < before.count {
                this.fallen += 1;
                this.fall += before.count - level.count;
                fallen_volume += before.count;
            } else {
                this.rise += level.count - before.count;
            }
        }
        this.fell_as_a_whole = 2 * this.fallen > this.counting && 2.0 * fallen_volume > shared_volume;
        this.likeness = likeness(earlier, later, created, this.fallen > 0);
        this
    }

    /// Whether the later page could be the next one of the same process, if any rise is possible.
    pub fn goes_on(&self) -> bool {
        self.fallen == 0 && !self.likeness.differs()
    }

    /// All that would be counted if the later page went on from the earlier.
    pub fn growth(&self) -> f64 {
        self.rise + self.appeared
    }
}

impl Observation {
    /// Whether one process could have shown `earlier` and then this page.
    pub fn could_follow(&self, earlier: &Self) -> bool {
        let comparison = Comparison::of(earlier, self);
        let have_series_in_common = comparison.shared > 0 || earlier.levels.is_empty();
        comparison.goes_on() && have_series_in_common
    }
}

/// The `_created` times of the series that both pages have.
#[derive(Clone, Copy, Default)]
struct CreatedTimes {
    some_stayed: bool,
    some_moved: bool,
}

impl CreatedTimes {
    fn note(&mut self, stayed: bool) {
        if stayed {
            self.some_stayed = true;
        } else {
            self.some_moved = true;
        }
    }
}

fn likeness(earlier: &Observation, later: &Observation, created: CreatedTimes, some_fell: bool) -> Likeness {
    if created.some_moved && !created.some_stayed {
        return Likeness::Other;
    }
    // A process's start is derived from the machine's boot time, which moves when the clock is stepped.
    if created.some_stayed && !some_fell {
        return Likeness::SameStart;
    }
    let starts = earlier.process_start.zip(later.process_start);
    if let Some((before, start)) = starts.filter(|(before, start)| before != start) {
        // It also wavers by a second as the clock is adjusted, which is as far apart as replicas may start.
        if before.abs_diff(start) > SECOND || later.time.started(start, earlier.time.at) == Started::After {
            return Likeness::Other;
        }
    }
    let mut some_mark_stayed = false;
    for (key, value) in &later.marks {
        match earlier.marks.iter().find(|(earlier_key, _)| earlier_key == key) {
            Some((_, before)) if before != value => return Likeness::Other,
            Some(_) => some_mark_stayed = true,
            None => {}
        }
    }
    if created.some_stayed || starts.is_some_and(|(before, start)| before == start) {
        return Likeness::SameStart;
    }
    // A page gains process ids as its ranks report, so only a wholly different set is a change.
    let both_have_pids = !earlier.pids.is_empty() && !later.pids.is_empty();
    if both_have_pids && later.pids.iter().all(|pid| earlier.pids.binary_search(pid).is_err()) {
        return Likeness::OtherPids;
    }
    let same_container = later.container_start.is_some() && later.container_start == earlier.container_start;
    if some_mark_stayed || same_container { Likeness::SameMarks } else { Likeness::Unknown }
}
