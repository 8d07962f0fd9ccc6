//! Follows the process behind one address from page to page, and holds the pages whose meaning is in doubt.

use super::comparison::{Comparison, Likeness};
use super::departed::{Departed, Departure};
use super::judgement::{Judgement, PAGES_TO_BEAR_OUT, Step, first_step, proves_restart};
use super::observation::Observation;
use super::pace::Pace;
use crate::pipeline::ledger::outcome::{Doubt, Outcome};
use crate::pipeline::ledger::page_counts::PageCounts;
use crate::pipeline::plan::Source;
use crate::state::records::{HeldPageRecord, StopRecord, TrackerRecord};
use crate::support::time::Nanos;

/// How many later pages a balancer gets to come round to the current process again.
const PAGES_FOR_A_BALANCER: usize = 10;
/// Only postponed pages come to so many. Later ones then take the place of the last.
const MOST_HELD_PAGES: usize = 24;
/// So many comebacks show that the address hides several servers.
const COMEBACKS_TO_STOP: u8 = 2;
/// After so many pages in a row from one process, signs of several servers are forgotten and a stop ends.
const CALM_PAGES: u8 = 40;

#[derive(Clone)]
pub(in crate::pipeline::ledger) struct HeldPage {
    pub observation: Observation,
    pub counts: PageCounts,
    /// A scrape failed between the page before and this one, as while an engine loads its model.
    pub follows_failure: bool,
}

impl HeldPage {
    /// Whether it has mapped counts, and no plan to export them by.
    pub fn awaits_plan(&self) -> bool {
        self.counts.plan.is_none() && !self.observation.levels.is_empty()
    }
}

/// A page whose meaning is settled.
pub(in crate::pipeline::ledger) struct Released {
    pub page: HeldPage,
    pub step: Step,
}

/// Which of the pages in doubt to let go.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::pipeline::ledger) enum Release {
    /// Those that enough later pages have borne out.
    BorneOut,
    /// The same, with no time given to a balancer to come round. The next page may be long in coming, or another process's.
    BorneOutSoFar,
    /// The server has stopped answering. A lone fall still waits, because it is more often a bad page than a restart.
    AllButLoneFall,
    /// The target is given up.
    All,
    /// The pages that a user gave have all been read.
    AllAsGiven,
}

/// The state of an address whose counts are stopped.
#[derive(Clone)]
struct Stop {
    last_page: Observation,
    /// Pages in a row that went on from the one before.
    calm_pages: u8,
    /// Whether all of those were from the process whose baselines the ledger has.
    is_current_process: bool,
}

#[derive(Clone, Default)]
pub(in crate::pipeline::ledger) struct ProcessTracker {
    /// All that is known of the process that is being counted.
    current: Option<Observation>,
    engine_pages: u8,
    pace: Pace,
    /// In the order of scraping.
    pub held: Vec<HeldPage>,
    departed: Departed,
    comebacks: u8,
    /// For how many more calm pages a sign of several servers is remembered.
    suspicion: u8,
    stop: Option<Stop>,
    /// Whether a scrape has failed since the last page.
    has_failed: bool,
    /// These two matter for the first page only.
    first_failure: Option<Nanos>,
    is_owned: bool,
}

impl ProcessTracker {
    pub fn is_stopped(&self) -> bool {
        self.stop.is_some()
    }

    fn has_seen_a_page(&self) -> bool {
        self.current.is_some() || !self.held.is_empty()
    }

    pub fn note_failure(&mut self, at: Nanos, is_owned: bool) {
        self.has_failed = true;
        if !self.has_seen_a_page() {
            self.is_owned = is_owned;
            self.first_failure.get_or_insert(at);
        }
    }

    /// With `is_owned`, nobody has counted the container that the page comes from.
    pub fn add(&mut self, observation: Observation, counts: PageCounts, is_owned: bool) {
        if !self.has_seen_a_page() {
            self.is_owned = is_owned;
        }
        if self.held.len() >= MOST_HELD_PAGES {
            self.held.pop();
        }
        let follows_failure = std::mem::take(&mut self.has_failed);
        self.held.push(HeldPage { observation, counts, follows_failure });
    }

    /// Whether `page` seems to come from another process than the page before it, at an address with one server.
    ///
    /// `last_entered` is that page, if it was entered and had counts below those of the current process.
    pub fn seems_to_change_with(&self, page: &Observation, last_entered: Option<&Observation>) -> bool {
        let last_held = self.held.last().map(|held| &held.observation);
        let Some(last) = last_held.or(last_entered).or(self.current.as_ref()) else { return false };
        let comparison = Comparison::of(last, page);
        let changes =
            comparison.fell_as_a_whole || comparison.likeness.differs() || proves_restart(last, page, &comparison);
        changes && self.comebacks == 0 && !self.is_stopped()
    }

    pub fn note_series_reset(&mut self, source: &Source, numbers: &[f64], created: Option<Nanos>) {
        if let Some(current) = &mut self.current {
            current.reset_level(source, numbers, created);
        }
    }

    /// Settles as many of the held pages as it can, oldest first.
    pub fn release(&mut self, release: Release, outcome: &mut Outcome) -> Vec<Released> {
        let mut released = Vec::new();
        while !self.held.is_empty() {
            if self.is_stopped() {
                let page = self.held.remove(0);
                released.extend(self.watch_during_stop(page, outcome));
            } else if let Some(step) = self.settle_first(release, outcome) {
                let page = self.held.remove(0);
                self.follow(&page.observation, step);
                released.push(Released { page, step });
            } else if !self.drop_contradicted(outcome) && !self.is_stopped() {
                break;
            }
        }
        self.held.shrink_to_fit();
        released
    }

    /// The step for the oldest held page. `None` if it must wait, is contradicted, or has stopped the counts.
    fn settle_first(&mut self, release: Release, outcome: &mut Outcome) -> Option<Step> {
        let page = &self.held.first()?.observation;
        let Some(current) = &self.current else { return Some(first_step(page, self.first_failure, self.is_owned)) };
        let comparison = Comparison::of(current, page);
        let judgement = Judgement {
            current,
            engine_pages: self.engine_pages,
            page,
            comparison,
            later: self.held[1..].iter().map(|held| &held.observation).collect(),
            pace: self.pace,
            is_suspect: self.suspicion > 0,
            follows_failure: self.held[0].follows_failure,
            takes_pages_as_given: release == Release::AllAsGiven && self.held.len() == 1,
        };
        if let Some(step) = judgement.without_doubt() {
            if step == Step::Continued {
                self.pace.note(&comparison);
                self.note_calm_page();
            }
            return Some(step);
        }
        let has_failed_since = self.held[1..].iter().any(|held| held.follows_failure);
        let release = if release == Release::BorneOut && has_failed_since { Release::BorneOutSoFar } else { release };
        if !has_waited_enough(&judgement, release) || self.comeback_of_current().is_some() {
            return None;
        }

        let mut step = judgement.after_holding();
        let is_leap = !judgement.is_fall() && !comparison.likeness.differs();
        let pace = judgement.pace_with_later_pages();
        let lasting_pace = judgement.lasting_pace();
        let comeback = self.departed.take_resumed(page, &comparison, pace);
        // A restart may happen to land near an earlier bad page. Any other comeback has old counts.
        if comeback.is_some_and(|comeback| is_leap || comeback.departure != Departure::Uncounted) {
            step = Step::Unrelated;
        }
        // Also after a new baseline, or a pace that is too low would put every later page in doubt.
        self.pace = lasting_pace;
        if is_leap && step == Step::Continued {
            // Bursts that recur are this server's ordinary traffic.
            self.pace.note(&comparison);
        }
        if step != Step::Unrelated {
            return Some(step);
        }
        outcome.leave_out(Doubt::UnexplainedChange);
        if !is_leap {
            self.suspicion = CALM_PAGES;
        }
        if comeback.is_some_and(|comeback| comeback.is_a_server) {
            self.note_comeback();
        }
        (!self.is_stopped()).then_some(step)
    }

    fn follow(&mut self, page: &Observation, step: Step) {
        match (step, &mut self.current) {
            (Step::Continued | Step::ContinuedWithoutBirths, Some(current)) => current.extend(page),
            _ => {
                let departure = if step == Step::Restarted { Departure::Ended } else { Departure::Displaced };
                if let Some(last_page) = self.current.replace(page.clone()) {
                    self.departed.remember(last_page, departure);
                }
                // A process that counts from zero has no old counts that a bad first page could hide.
                self.engine_pages = if step == Step::Restarted { 2 } else { 0 };
            }
        }
        if page.has_engine {
            self.engine_pages = (self.engine_pages + 1).min(2);
        }
    }

    /// The position of the first held page with which the current process is back after an interruption.
    fn comeback_of_current(&self) -> Option<usize> {
        let current = self.current.as_ref()?;
        (1..self.held.len()).find(|position| {
            let page = &self.held[*position].observation;
            let between = || self.held[..*position].iter().map(|held| &held.observation);
            let comparison = Comparison::of(current, page);
            // A page that was cut off has the identity of an empty one, and says nothing about the counts between.
            let is_whole = between().all(|other| other.levels.len() <= page.levels.len());
            let has_evidence = comparison.shared > 0 || (comparison.likeness.agrees() && is_whole);
            has_evidence
                && comparison.goes_on()
                && between().any(|other| interrupts(current, other, page))
                && !self.restart_explains(*position, &comparison)
                && !self.restart_follows_first_traffic(*position, &comparison)
        })
    }

    /// Any new process goes on from a page of zeros, so after a failed scrape that is no sign of the old one.
    fn restart_follows_first_traffic(&self, position: usize, from_current: &Comparison) -> bool {
        let has_counted_nothing = self.current.as_ref().is_some_and(|current| current.volume() == 0.0);
        has_counted_nothing && !from_current.likeness.agrees() && self.held[position].follows_failure
    }

    /// A young server that restarts soon passes its old counts. Unlike bad pages, its pages rise on the way there.
    fn restart_explains(&self, position: usize, from_current: &Comparison) -> bool {
        let pages = &self.held[..=position];
        let steps: Vec<Comparison> =
            pages.windows(2).map(|pair| Comparison::of(&pair[0].observation, &pair[1].observation)).collect();
        let Some((last_step, earlier_steps)) = steps.split_last() else { return false };
        let Some(pace) = Pace::typical(earlier_steps.iter().copied()) else { return false };
        let first_page = &pages[0].observation;
        // A container that restarts has the same process ids again.
        let may_have_same_marks = from_current.likeness == Likeness::SameMarks && pages[0].follows_failure;
        (!from_current.likeness.agrees() || may_have_same_marks)
            && steps.iter().all(Comparison::goes_on)
            && pace.predicts(last_step.rise, last_step.seconds)
            && pace.predicts(first_page.volume(), from_current.seconds)
    }

    /// Drops the held pages that came between two of the current process. False if there are none.
    fn drop_contradicted(&mut self, outcome: &mut Outcome) -> bool {
        let Some(position) = self.comeback_of_current() else { return false };
        let Some(current) = self.current.clone() else { return false };
        let back = self.held[position].observation.clone();
        let likeness = Comparison::of(&current, &back).likeness;
        let dropped: Vec<HeldPage> =
            self.held.extract_if(..position, |held| interrupts(&current, &held.observation, &back)).collect();

        let mut saw_another_identity = false;
        let mut previous: Option<Observation> = None;
        for HeldPage { observation: page, .. } in dropped {
            outcome.leave_out(Doubt::Contradicted);
            let from_current = Comparison::of(&current, &page);
            saw_another_identity |= from_current.likeness == Likeness::Other;
            // These are the usual bad pages: zeros, a page that ends early, and lower counts under an unchanged start.
            let has_zeros = page.volume() == 0.0 || back.volume() == 0.0;
            let ends_early = 2 * page.levels.len() <= back.levels.len() && from_current.likeness != Likeness::Other;
            if has_zeros || ends_early || from_current.likeness == Likeness::SameStart {
                continue;
            }
            // Another server differs in most series, and a garbled page in one or two.
            let out_of_line = from_current.fallen + Comparison::of(&page, &back).fallen;
            if 2 * out_of_line <= from_current.counting && from_current.likeness != Likeness::Other {
                continue;
            }
            if from_current.growth() > 0.0 && !Comparison::of(&page, &back).goes_on() {
                // A leap that was taken back.
                self.suspicion = CALM_PAGES;
            }
            let comeback = self.departed.take_resumed(&page, &from_current, self.pace);
            let is_same_visit = previous.is_some_and(|previous| page.could_follow(&previous));
            if comeback.is_some_and(|comeback| comeback.is_a_server) && !is_same_visit {
                self.note_comeback();
            }
            let was_counted = comeback.is_some_and(|comeback| comeback.departure != Departure::Uncounted);
            self.departed.remember(page.clone(), if was_counted { Departure::Displaced } else { Departure::Uncounted });
            previous = Some(page);
        }
        if saw_another_identity && likeness.agrees() {
            self.note_comeback();
        }
        true
    }

    fn note_calm_page(&mut self) {
        self.suspicion = self.suspicion.saturating_sub(1);
        if self.suspicion == 0 {
            self.comebacks = 0;
        }
    }

    fn note_comeback(&mut self) {
        self.suspicion = CALM_PAGES;
        self.comebacks = self.comebacks.saturating_add(1);
        if self.comebacks >= COMEBACKS_TO_STOP {
            self.stop =
                self.current.clone().map(|last_page| Stop { last_page, calm_pages: 0, is_current_process: true });
        }
    }

    /// Leaves the page out, unless it ends the stop.
    fn watch_during_stop(&mut self, page: HeldPage, outcome: &mut Outcome) -> Option<Released> {
        let (stop, current) = self.stop.as_mut().zip(self.current.as_mut())?;
        let from_current = Comparison::of(current, &page.observation);
        let is_current = from_current.goes_on() && self.pace.allows_in(from_current.growth(), &from_current);
        if is_current {
            current.extend(&page.observation);
        }
        if Comparison::of(&stop.last_page, &page.observation).goes_on() {
            stop.last_page.extend(&page.observation);
            stop.calm_pages += 1;
            stop.is_current_process &= is_current;
        } else {
            *stop = Stop { last_page: page.observation.clone(), calm_pages: 1, is_current_process: is_current };
        }
        if stop.calm_pages < CALM_PAGES {
            outcome.leave_out(Doubt::SeveralServers);
            return None;
        }
        let step = if stop.is_current_process { Step::Continued } else { Step::Unrelated };
        self.stop = None;
        // The address is known to have hidden several servers, so the next comeback stops it again.
        self.comebacks = COMEBACKS_TO_STOP - 1;
        self.suspicion = CALM_PAGES;
        self.follow(&page.observation, step);
        Some(Released { page, step })
    }

    pub fn to_record(&self) -> TrackerRecord {
        let held = |held: &HeldPage| HeldPageRecord {
            observation: held.observation.to_record(),
            counts: held.counts.to_record(),
            follows_failure: held.follows_failure,
        };
        let stop = |stop: &Stop| StopRecord {
            last_page: stop.last_page.to_record(),
            calm_pages: stop.calm_pages,
            is_current_process: stop.is_current_process,
        };
        TrackerRecord {
            current: self.current.as_ref().map(Observation::to_record),
            engine_pages: self.engine_pages,
            pace: self.pace.0,
            held: self.held.iter().map(held).collect(),
            departed: self.departed.to_record(),
            comebacks: self.comebacks,
            suspicion: self.suspicion,
            stop: self.stop.as_ref().map(stop),
            has_failed: self.has_failed,
            first_failure: self.first_failure,
            is_owned: self.is_owned,
        }
    }

    pub fn from_record(record: TrackerRecord) -> Self {
        let held = |held: HeldPageRecord| HeldPage {
            observation: Observation::from_record(held.observation),
            counts: PageCounts::from_record(held.counts),
            follows_failure: held.follows_failure,
        };
        let stop = |stop: StopRecord| Stop {
            last_page: Observation::from_record(stop.last_page),
            calm_pages: stop.calm_pages.min(CALM_PAGES),
            is_current_process: stop.is_current_process,
        };
        Self {
            stop: record.stop.filter(|_| record.current.is_some()).map(stop),
            current: record.current.map(Observation::from_record),
            engine_pages: record.engine_pages.min(2),
            pace: Pace(record.pace),
            held: record.held.into_iter().map(held).collect(),
            departed: Departed::from_record(record.departed),
            comebacks: record.comebacks,
            suspicion: record.suspicion,
            has_failed: record.has_failed,
            first_failure: record.first_failure,
            is_owned: record.is_owned,
        }
    }
}

fn has_waited_enough(judgement: &Judgement, release: Release) -> bool {
    let Judgement { page, later, .. } = judgement;
    // A page without the series in question bears nothing out.
    let has_evidence = |other: &&&Observation| page.levels.is_empty() || !other.levels.is_empty();
    let witnesses = later.iter().filter(has_evidence).count();
    let restarted_since = || later.iter().any(|other| proves_restart(page, other, &Comparison::of(page, other)));
    match release {
        Release::BorneOut | Release::BorneOutSoFar if restarted_since() => true,
        Release::BorneOut if judgement.may_be_from_a_balancer() => later.len() >= PAGES_FOR_A_BALANCER,
        Release::BorneOut | Release::BorneOutSoFar => witnesses >= PAGES_TO_BEAR_OUT || later.len() > PAGES_TO_BEAR_OUT,
        Release::AllButLoneFall => witnesses > 0 || !judgement.is_fall() || judgement.comparison.likeness.differs(),
        Release::All | Release::AllAsGiven => true,
    }
}

/// Whether `between` cannot have come from the process that showed `before` and `after`.
fn interrupts(before: &Observation, between: &Observation, after: &Observation) -> bool {
    !Comparison::of(before, between).goes_on() || !Comparison::of(between, after).goes_on()
}
