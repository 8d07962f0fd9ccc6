//! The rules for one page: what it means, given the process that is being counted and the pages that came after it.

use super::comparison::{Comparison, Likeness};
use super::observation::Observation;
use super::pace::{LARGE_COUNT, Pace, modest_count};
use crate::pipeline::ledger::clock::Started;
use crate::support::time::{Nanos, SECOND};

/// How many later pages must fail to contradict a page that is in doubt.
pub(super) const PAGES_TO_BEAR_OUT: usize = 3;

/// How a page's counts relate to the baselines.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::pipeline::ledger) enum Step {
    /// The same process: each series is compared with its baseline.
    Continued,
    /// The same, but series that appear may have old counts, and begin as baselines.
    ContinuedWithoutBirths,
    /// A new process that nobody has counted yet: it counts from zero.
    Restarted,
    /// Counts of unknown age: they are the new baselines.
    Unrelated,
}

/// A page, set against the process that is being counted.
pub(super) struct Judgement<'a> {
    pub current: &'a Observation,
    /// How many pages have shown the current process's engine, up to two. A lone page may have been a bad one.
    pub engine_pages: u8,
    pub page: &'a Observation,
    pub comparison: Comparison,
    /// The held pages after it, in order.
    pub later: Vec<&'a Observation>,
    pub pace: Pace,
    /// There were recent signs of several servers.
    pub is_suspect: bool,
    /// A scrape failed between the current process's last page and this one, as while an engine loads its model.
    pub follows_failure: bool,
    /// The page is the last of those that a user gave, so the ones before it are not taken for bad ones.
    pub takes_pages_as_given: bool,
}

impl Judgement<'_> {
    /// The step, if the page needs no later ones to bear it out.
    pub fn without_doubt(&self) -> Option<Step> {
        if proves_restart(self.current, self.page, &self.comparison) || self.later_container_proves_restart() {
            return Some(Step::Restarted);
        }
        let Comparison { likeness, fell_as_a_whole, .. } = self.comparison;
        // Under an unchanged start a lower count is a bad page or a reset of that series, which its baseline sorts out.
        let may_be_another = likeness.differs() || (fell_as_a_whole && likeness != Likeness::SameStart);
        let is_ordinary = self.pace.allows_in(self.comparison.growth(), &self.comparison);
        (is_ordinary && !may_be_another).then_some(Step::Continued)
    }

    /// The step for a page that was held, and that no later page has contradicted.
    pub fn after_holding(&self) -> Step {
        if self.comparison.likeness.differs() {
            self.with_other_identity()
        } else if self.is_fall() {
            self.after_fall()
        } else {
            self.after_leap()
        }
    }

    pub fn is_fall(&self) -> bool {
        self.comparison.fell_as_a_whole && self.comparison.likeness != Likeness::SameStart
    }

    /// The pace, raised to that of the later pages as far as they go on from this one.
    pub fn pace_with_later_pages(&self) -> Pace {
        self.pace.max(self.pace_of_later_pages())
    }

    /// The pace to judge further pages by. A single step may have been a burst.
    pub fn lasting_pace(&self) -> Pace {
        if self.steps_that_go_on().len() >= 2 { self.pace_with_later_pages() } else { self.pace }
    }

    fn pace_of_later_pages(&self) -> Option<Pace> {
        if self.falls_to_another_level() {
            return None;
        }
        Pace::typical(self.steps_that_go_on().into_iter())
    }

    /// Whether nothing but the counts could tell two servers behind this address apart.
    fn has_weak_identity(&self) -> bool {
        matches!(self.comparison.likeness, Likeness::SameMarks | Likeness::Unknown)
    }

    /// Whether the rise is more than the server's earlier pace, or any modest traffic, would give.
    fn is_far(&self, step: &Comparison) -> bool {
        !self.pace.allows_from_zero(step.growth(), step.seconds)
    }

    /// Whether the page may be a balancer's, on its way from server to server.
    pub fn may_be_from_a_balancer(&self) -> bool {
        let falls_to_old_counts = self.is_fall() && self.after_fall() == Step::Unrelated;
        self.has_weak_identity() && (falls_to_old_counts || self.keeps_leaping())
    }

    /// Whether later pages leap too, and have yet to stay at one level.
    fn keeps_leaping(&self) -> bool {
        let steps = self.steps_that_go_on();
        let far_steps = steps.iter().filter(|step| self.is_far(step)).count();
        far_steps > 0 && steps.len() - far_steps < PAGES_TO_BEAR_OUT
    }

    /// Whether, before any page has borne this one out, the counts fall to more than a restart could explain.
    fn falls_to_another_level(&self) -> bool {
        let earlier = std::iter::once(&self.page).chain(&self.later);
        let mut calm_steps = 0;
        for (earlier, later) in earlier.zip(&self.later) {
            let step = Comparison::of(earlier, later);
            if !self.has_weak_identity() || step.likeness.differs() || calm_steps >= PAGES_TO_BEAR_OUT {
                return false;
            }
            if step.fell_as_a_whole {
                return !self.pace.allows_from_zero(later.volume(), step.seconds);
            }
            if !self.is_far(&step) {
                calm_steps += 1;
            }
        }
        false
    }

    /// The steps from this page to the later ones, as far as they go on from each other.
    fn steps_that_go_on(&self) -> Vec<Comparison> {
        let earlier = std::iter::once(&self.page).chain(&self.later);
        let mut steps = Vec::new();
        for step in earlier.zip(&self.later).map(|(earlier, later)| Comparison::of(earlier, later)) {
            if !step.goes_on() {
                if !step.likeness.differs() {
                    // The page before a fall may be the bad one of the two.
                    steps.pop();
                }
                break;
            }
            steps.push(step);
        }
        steps
    }

    /// Whether a later page leaps so far that this one may have shown only a part of the counts.
    fn may_be_too_low(&self) -> bool {
        let pace = self.pace_with_later_pages();
        self.steps_that_go_on().iter().any(|step| !pace.allows(step.growth(), step.seconds, LARGE_COUNT))
    }

    fn with_other_identity(&self) -> Step {
        let Comparison { shared, fallen, fell_as_a_whole, rise, seconds, .. } = self.comparison;
        let has_start = self.page.start().is_some();
        let all_go_on = shared > 0 && fallen == 0;
        if self.could_have_counted_from_zero() {
            // Engines with several processes can keep their counts over a restart. They give no start time.
            return if all_go_on && !has_start { Step::Continued } else { Step::Restarted };
        }
        // A busy spell of the old process must not make another server's total look like kept counts.
        let fits_old_pace = self.pace.allows_in(rise, &self.comparison) && rise <= modest_count(seconds);
        let fits_new_pace = self.pace_of_later_pages().unwrap_or_default().allows_in(rise, &self.comparison);
        let rise_is_ordinary = fits_old_pace || fits_new_pace;
        if has_start || fell_as_a_whole || !rise_is_ordinary {
            return Step::Unrelated;
        }
        let births_are_ordinary = self.pace.allows_from_zero(self.comparison.appeared, seconds);
        if births_are_ordinary { Step::Continued } else { Step::ContinuedWithoutBirths }
    }

    fn after_fall(&self) -> Step {
        let Comparison { likeness, fall, .. } = self.comparison;
        let volume = self.page.volume();
        // Zeros have nothing to count, so the baselines can be kept until counts come back or go on from zero.
        let may_be_bad_zeros = volume == 0.0 && (likeness == Likeness::SameMarks || !self.follows_failure);
        let is_borne_out = self.steps_that_go_on().iter().any(|step| step.shared > 0);
        let may_be_stale = likeness == Likeness::SameMarks && (!is_borne_out || fall < volume);
        if may_be_bad_zeros || (may_be_stale && (!is_borne_out || self.could_have_counted_from_zero())) {
            Step::Continued
        } else if self.could_have_counted_from_zero() {
            Step::Restarted
        } else {
            Step::Unrelated
        }
    }

    /// A leap that later pages go on from is a burst, unless something speaks against it.
    fn after_leap(&self) -> Step {
        let Comparison { likeness, fallen, rise, appeared, seconds, .. } = self.comparison;
        let may_be_another_server = self.is_far(&self.comparison) && self.falls_to_another_level();
        if likeness != Likeness::SameStart && (self.is_suspect || fallen > 0 || may_be_another_server) {
            let only_births_leapt = self.pace_with_later_pages().allows_in(rise, &self.comparison);
            return if only_births_leapt { Step::ContinuedWithoutBirths } else { Step::Unrelated };
        }
        if self.engine_pages >= 2 || self.takes_pages_as_given {
            return Step::Continued;
        }
        // The leap may be from a first page that was empty, cut off or bad.
        let pace = self.pace_with_later_pages();
        if !pace.allows(rise, seconds, LARGE_COUNT) {
            Step::Unrelated
        } else if !pace.allows(appeared, seconds, LARGE_COUNT) || self.may_be_too_low() {
            Step::ContinuedWithoutBirths
        } else {
            Step::Continued
        }
    }

    fn could_have_counted_from_zero(&self) -> bool {
        let is_older = |start| {
            self.page.time.started(start, self.current.time.at) == Started::Before || Some(start) < self.current.start()
        };
        !self.page.start().is_some_and(is_older)
            && !self.may_be_too_low()
            && self.pace_with_later_pages().allows_from_zero(self.page.volume(), self.comparison.seconds)
    }

    /// News of a pod's new container may come a scrape or two after its first page.
    fn later_container_proves_restart(&self) -> bool {
        let Some(later) = self.later.last() else { return false };
        let started_before_page = |start| later.time.started(start, self.page.time.at) != Started::After;
        self.page.start().is_none()
            && self.comparison.fell_as_a_whole
            && has_new_container(self.current, later)
            && later.container_start.is_some_and(started_before_page)
    }
}

/// Whether `page` comes from a process that started after `earlier` was scraped.
pub(super) fn proves_restart(earlier: &Observation, page: &Observation, comparison: &Comparison) -> bool {
    if comparison.likeness == Likeness::SameStart {
        return false;
    }
    match page.start() {
        // Series that are all new prove nothing by themselves: the page may only lack the old ones.
        Some(start) => {
            let is_comparable = comparison.likeness == Likeness::Other || comparison.shared > 0;
            is_comparable && page.time.started(start, earlier.time.at) == Started::After
        }
        None => {
            let counts_are_gone = comparison.fell_as_a_whole || (page.has_engine && comparison.shared == 0);
            let changed_and_fell = comparison.likeness.differs() && comparison.fallen > 0;
            (counts_are_gone || changed_and_fell) && has_new_container(earlier, page)
        }
    }
}

fn has_new_container(earlier: &Observation, page: &Observation) -> bool {
    let is_new = |start| page.time.started(start, earlier.time.at) == Started::After;
    page.container_start != earlier.container_start && page.container_start.is_some_and(is_new)
}

/// The step for the first page of a target.
///
/// `first_failure` is when a scrape first found the server down. With `is_owned`, nobody has counted its container.
pub(super) fn first_step(page: &Observation, first_failure: Option<Nanos>, is_owned: bool) -> Step {
    /// A container's start and its process's are both by the node's clock, but are rounded differently.
    const ROUNDING: Nanos = 60 * SECOND;
    let start = page.start().or(page.container_start);
    let predates_container =
        start.zip(page.container_start).is_some_and(|(start, container)| start.saturating_add(ROUNDING) < container);
    let started_while_down =
        start.zip(first_failure).is_some_and(|(start, failure)| page.time.started(start, failure) == Started::After);
    if started_while_down || (is_owned && !predates_container) { Step::Restarted } else { Step::Unrelated }
}
