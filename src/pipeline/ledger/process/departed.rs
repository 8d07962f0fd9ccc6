//! The processes that answered at this address earlier, so that one is known when it comes back.

use super::comparison::{Comparison, Likeness};
use super::observation::Observation;
use super::pace::Pace;
use crate::state::records::{DepartedRecord, DepartureRecord};

/// More than the servers that one address is likely to hide.
const MAX_REMEMBERED: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Departure {
    /// It was counted, and then seemed to restart.
    Ended,
    /// It was counted, and then another server answered.
    Displaced,
    /// It answered between the pages of another, and was never counted. It may have been a bad page.
    Uncounted,
}

/// A departed process that has answered again.
#[derive(Clone, Copy, Debug)]
pub(super) struct Comeback {
    pub departure: Departure,
    /// False for what may be a stale page of the current process, served once more.
    pub is_a_server: bool,
}

/// The latest last.
#[derive(Clone, Debug, Default)]
pub(super) struct Departed(Vec<(Observation, Departure)>);

impl Departed {
    pub fn remember(&mut self, last_page: Observation, departure: Departure) {
        if self.0.len() >= MAX_REMEMBERED {
            self.0.remove(0);
        }
        self.0.push((last_page, departure));
    }

    /// Takes out the process whose counts `page` resumes most closely, if any.
    ///
    /// `from_current` compares the page with the process that is being counted.
    pub fn take_resumed(&mut self, page: &Observation, from_current: &Comparison, pace: Pace) -> Option<Comeback> {
        let comparisons = self.0.iter().map(|(last_page, _)| Comparison::of(last_page, page));
        let (position, comparison) = comparisons
            .enumerate()
            .filter(|(position, comparison)| resumes(self.0[*position].1, page, comparison, from_current, pace))
            .min_by(|(_, a), (_, b)| a.growth().total_cmp(&b.growth()))?;
        let (_, departure) = self.0.remove(position);
        let is_a_server = match from_current.likeness {
            Likeness::SameStart => false,
            Likeness::SameMarks => departure != Departure::Uncounted || comparison.rise > 0.0,
            Likeness::Unknown | Likeness::OtherPids | Likeness::Other => true,
        };
        Some(Comeback { departure, is_a_server })
    }

    pub fn to_record(&self) -> Vec<DepartedRecord> {
        let record = |(last_page, departure): &(Observation, Departure)| DepartedRecord {
            last_page: last_page.to_record(),
            departure: match departure {
                Departure::Ended => DepartureRecord::Ended,
                Departure::Displaced => DepartureRecord::Displaced,
                Departure::Uncounted => DepartureRecord::Uncounted,
            },
        };
        self.0.iter().map(record).collect()
    }

    pub fn from_record(records: Vec<DepartedRecord>) -> Self {
        let departed = |record: DepartedRecord| {
            let departure = match record.departure {
                DepartureRecord::Ended => Departure::Ended,
                DepartureRecord::Displaced => Departure::Displaced,
                DepartureRecord::Uncounted => Departure::Uncounted,
            };
            (Observation::from_record(record.last_page), departure)
        };
        Self(records.into_iter().map(departed).collect())
    }
}

fn resumes(
    departure: Departure,
    page: &Observation,
    from_departed: &Comparison,
    from_current: &Comparison,
    pace: Pace,
) -> bool {
    if !from_departed.goes_on() {
        return false;
    }
    if from_departed.likeness.agrees() && from_current.likeness == Likeness::Other {
        return true;
    }
    // Without a sign of identity, the departed process's counts must explain most of the page and of the jump.
    let jump = from_current.growth() + from_current.fall;
    let is_near = 2.0 * from_departed.growth() < jump.min(page.volume());
    if departure != Departure::Ended {
        return is_near;
    }
    // A restarted server passes the counts of its earlier lives: on its way up, and at once if it is in a crash loop.
    let is_on_its_way_up = from_current.fallen == 0 && 2.0 * jump < page.volume();
    let is_another_restart = from_current.fallen > 0 && pace.allows_from_zero(page.volume(), from_current.seconds);
    is_near && !is_on_its_way_up && !is_another_restart && pace.allows_in(from_departed.growth(), from_departed)
}
