//! Knows the truth from the events of a history, and holds the backend's totals against the three promises.
//!
//! A promise is waived only for a history with a feature that docs/totals.md lists as beyond any scraper. Whether it
//! has one is decided by what happened in the world, never by what the bridge made of it.

use genai_bridge::support::otlp::Temporality;

use crate::backend::Backend;
use crate::bridge::Bridge;
use crate::page::{Counts, Defect, Page, Totals};
use crate::scenario::{Identity, Scenario};
use crate::trace;

pub const EXACT: &str = "exact";
/// A page in doubt is settled within so many scrapes.
const DOUBT: usize = 4;

#[derive(Clone, Default)]
struct ProcessTruth {
    /// What it had counted when the history began, or when it took over its predecessor's counts.
    initial: Totals,
    counted: Totals,
    /// The process whose counts it went on from.
    continues: Option<usize>,
    /// The scrapes at which it had a burst.
    bursts: Vec<usize>,
}

#[derive(Clone)]
enum Event {
    Page(Page),
    Failure,
    /// The bridge has no baseline for the pages that follow. With `true` it can know that they count from zero.
    NewTarget(bool),
    StatelessRestart,
}

pub struct Checker {
    scenario: Scenario,
    processes: Vec<ProcessTruth>,
    /// All that the bridge saw and did not lose in a kill.
    events: Vec<Event>,
    committed_events: usize,
    delivered_events: usize,
    temporality_changes: u32,
    /// From which event on, and for how many pages, the server did not name its model.
    model_unknown: Option<(usize, usize)>,
    has_reloaded: bool,
    has_reported: bool,
    has_reported_dropped_points: bool,
    may_exceed: Option<&'static str>,
    may_fall_short: Option<&'static str>,
    /// It may fall short with nothing to report, because the bridge cannot know.
    may_fall_short_unseen: Option<&'static str>,
}

impl Checker {
    pub fn new(scenario: &Scenario) -> Self {
        Self {
            scenario: scenario.clone(),
            processes: Vec::new(),
            events: vec![Event::NewTarget(false)],
            committed_events: 1,
            delivered_events: 0,
            temporality_changes: 0,
            model_unknown: None,
            has_reloaded: false,
            has_reported: false,
            has_reported_dropped_points: false,
            may_exceed: None,
            may_fall_short: None,
            may_fall_short_unseen: None,
        }
    }

    pub fn note_process(&mut self, counts: Counts) {
        self.processes.push(ProcessTruth { initial: counts.totals(), counted: counts.totals(), ..Default::default() });
    }

    pub fn note_kept_counts(&mut self, process: usize, predecessor: usize) {
        self.processes[process].continues = Some(predecessor);
    }

    pub fn note_counts(&mut self, process: usize, counts: Counts, is_burst: bool) {
        self.processes[process].counted = counts.totals();
        if is_burst {
            self.processes[process].bursts.push(self.events.len());
        }
    }

    pub fn note_page(&mut self, page: Option<&Page>) {
        self.events.push(page.cloned().map_or(Event::Failure, Event::Page));
    }

    pub fn note_new_target(&mut self, counts_from_zero: bool) {
        if let Some((position, scrapes)) = self.model_unknown.take()
            && pages(&self.events[position.min(self.events.len())..]).count() <= scrapes
        {
            self.may_fall_short = Some("a target was given up before its server had named its model");
        }
        self.events.push(Event::NewTarget(counts_from_zero));
    }

    /// The next run has no page to export the pod's held pages by. It logs that, which the simulation does not see.
    pub fn note_pod_gone_while_down(&mut self) {
        let mut last_pages = (0..self.events.len()).rev().filter(|each| self.events[*each].page().is_some());
        let since = last_pages.nth(DOUBT).unwrap_or(0);
        let processes = || pages(&self.events[since..]).map(|page| page.process);
        let had_burst = |process: usize| self.processes[process].bursts.iter().any(|burst| *burst >= since);
        if processes().min() != processes().max() || processes().any(had_burst) {
            self.may_fall_short_unseen = Some("a pod ended while the bridge was down with pages of it held");
        }
    }

    pub fn note_model_unknown(&mut self, scrapes: u32) {
        self.model_unknown = Some((self.events.len(), scrapes as usize));
    }

    pub fn note_commit(&mut self) {
        self.committed_events = self.events.len();
    }

    pub fn note_all_delivered(&mut self) {
        self.delivered_events = self.events.len();
    }

    pub fn note_waivers(&mut self, waivers: crate::received_waivers::Waivers) {
        self.may_exceed = self.may_exceed.or(waivers.may_exceed);
        self.may_fall_short = self.may_fall_short.or(waivers.may_fall_short);
    }

    pub fn note_reload(&mut self) {
        self.has_reloaded = true;
    }

    /// False if the history has had its changes: one from cumulative, or two from delta.
    pub fn note_other_temporality(&mut self) -> bool {
        let allowed = if self.scenario.temporality == Temporality::Delta { 2 } else { 1 };
        if self.temporality_changes == allowed {
            return false;
        }
        self.temporality_changes += 1;
        self.note_new_target(false);
        self.may_fall_short_unseen = Some("a change of temporality begins with new baselines");
        true
    }

    pub fn note_run(&mut self, bridge: &Bridge) {
        let counts = bridge.outbox.counts();
        self.has_reported |= bridge.has_reported;
        self.has_reported_dropped_points |= counts.expired + counts.rejected > 0;
    }

    pub fn note_bridge_end(&mut self, temporality: Temporality, backend: &Backend) {
        if temporality == Temporality::Delta {
            // A Collector keeps what was not acknowledged.
            if !self.scenario.through_collector {
                let lost = self.events.split_off(self.committed_events);
                self.events.extend(lost.into_iter().filter(|event| matches!(event, Event::NewTarget(_))));
            }
            return;
        }
        // The last pages before the queue was last empty may have been held.
        let mut delivered_pages = (0..self.delivered_events).rev().filter(|each| self.events[*each].page().is_some());
        let undelivered = &self.events[delivered_pages.nth(DOUBT).unwrap_or(0)..];
        let processes = || undelivered.iter().filter_map(Event::page).map(|page| page.process);
        let has_new_target = undelivered.iter().any(|event| matches!(event, Event::NewTarget(_)));
        if has_new_target || processes().min() != processes().max() || self.has_reloaded {
            self.may_fall_short_unseen = Some("a cumulative run ended with points that only its memory held");
        }
        if backend.has_epoch_stream() {
            self.may_exceed = Some("a cumulative run ended after a stream had to leave the engine's own total");
        }
        self.events.push(Event::StatelessRestart);
    }

    pub fn judge(mut self, backend: &Backend) -> Result<String, String> {
        if let Some(fault) = backend.faults.first() {
            return Err(fault.clone());
        }
        self.find_waivers();
        let billed = backend.billed();
        let counted = self.counted();
        let seen = self.seen();
        let in_doubt = backend.left_in_doubt();
        trace!("billed {billed:?} and {:?} repeated, seen {seen:?}, counted {counted:?}", backend.repeated);
        trace!("waivers: {:?} {:?} {:?}", self.may_exceed, self.may_fall_short, self.may_fall_short_unseen);
        let instruments = if self.scenario.identity == Identity::Header { 0..1 } else { 0..2 };
        let is_over = instruments.clone().any(|each| billed[each] > counted[each]);
        let is_short = instruments.clone().any(|each| billed[each] < seen[each]);
        let is_short_beyond_doubt = instruments.clone().any(|each| billed[each] + in_doubt[each] < seen[each]);
        let totals = format!("billed {billed:?}, seen {seen:?}, counted {counted:?}");

        if is_over {
            return self.may_exceed.map(|why| format!("too much: {why}")).ok_or(format!("too much: {totals}"));
        }
        if self.scenario.balancer.is_some() {
            return Ok("not too much: a balancer".into());
        }
        if !is_short {
            return Ok(EXACT.into());
        }
        if let Some(why) = self.may_fall_short_unseen {
            return Ok(format!("too little: {why}"));
        }
        if !is_short_beyond_doubt && self.has_reported_dropped_points {
            return Ok("too little, and said so: an outage's first batch expired in doubt".into());
        }
        if backend.has_refused_timestamps && self.has_reported_dropped_points {
            return Ok("too little, and said so: the bridge's clock was far off for more than ten seconds".into());
        }
        match self.may_fall_short {
            Some(why) if self.has_reported => Ok(format!("too little, and said so: {why}")),
            Some(why) => Err(format!("too little, in silence, after {why}: {totals}")),
            None => Err(format!("too little: {totals}")),
        }
    }

    /// All that the servers counted during the history.
    fn counted(&self) -> Totals {
        [0, 1].map(|each| self.processes.iter().map(|process| process.counted[each] - process.initial[each]).sum())
    }

    /// The first process of those that handed their counts on to this one.
    fn origin(&self, process: usize) -> usize {
        self.processes[process].continues.map_or(process, |predecessor| self.origin(predecessor))
    }

    /// What good pages showed to have been counted, from each target's first on.
    fn seen(&self) -> Totals {
        let mut seen = [0; 2];
        let mut last: Option<(usize, Totals)> = None;
        let mut has_baseline = false;
        for event in &self.events {
            match event {
                Event::NewTarget(counts_from_zero) => {
                    has_baseline = *counts_from_zero;
                    last = None;
                }
                Event::Page(page) if page.defect.is_none() => {
                    let origin = self.origin(page.process);
                    let totals = page.truth.totals();
                    let before = match last {
                        Some((process, before)) if process == origin => before,
                        _ if has_baseline => [0; 2],
                        _ => totals,
                    };
                    seen = [0, 1].map(|each| seen[each] + totals[each].saturating_sub(before[each]));
                    last = Some((origin, totals));
                    has_baseline = true;
                }
                _ => {}
            }
        }
        seen
    }

    fn find_waivers(&mut self) {
        let events = std::mem::take(&mut self.events);
        let has_balancer = self.scenario.balancer.is_some();
        for (position, event) in events.iter().enumerate() {
            let (before, after) = (&events[..position], &events[position + 1..]);
            match event {
                Event::StatelessRestart => {
                    self.judge_stateless_restart(before, after);
                    self.judge_first_page(after);
                }
                Event::NewTarget(_) => self.judge_first_page(after),
                Event::Page(page) => {
                    let of_target = before.rsplit(|event| matches!(event, Event::NewTarget(_))).next().unwrap();
                    let previous = of_target.iter().filter_map(Event::page).rfind(|page| page.defect.is_none());
                    match previous {
                        Some(previous)
                            if previous.process != page.process && (page.defect.is_none() || has_balancer) =>
                        {
                            self.judge_change_of_process(previous, page, position, after)
                        }
                        _ => {}
                    }
                    if page.defect.is_some() {
                        self.judge_bad_page(page, before, after);
                    }
                }
                Event::Failure => {}
            }
        }
        self.events = events;
    }

    /// A run without a store cannot know what the backend saw last.
    fn judge_stateless_restart(&mut self, before: &[Event], after: &[Event]) {
        let Some(next) = pages(after).next() else { return };
        let last = pages(before).rfind(|page| page.defect.is_none());
        if self.scenario.balancer.is_some() || self.has_reloaded {
            self.may_exceed = Some("a cumulative run resumed a stream that was another server's, or had been replaced");
        } else if next.defect.is_some() || pages(before).next().is_some_and(|first| first.defect.is_some()) {
            self.may_exceed = Some("a cumulative run began with a bad page");
        }
        if last.is_none_or(|last| last.process != next.process) || next.defect.is_some() {
            self.may_fall_short_unseen = Some("the engine restarted between two cumulative runs");
        }
    }

    /// A leap from a target's first page cannot be told from a bad first page.
    fn judge_first_page(&mut self, after: &[Event]) {
        let mut first_pages = pages(after).filter(|page| page.defect != Some(Defect::Empty));
        let Some((first, second)) = first_pages.next().zip(first_pages.next()) else { return };
        let has_second_bad_page =
            second.defect.is_some() || first_pages.take(DOUBT - 1).any(|page| page.defect.is_some());
        if first.defect.is_some() && has_second_bad_page {
            self.may_exceed = Some("a target's first page was bad, and so was one of the next");
        }
        let is_huge_leap = |page: &Page| page.truth.totals()[0].abs_diff(first.truth.totals()[0]) > 500_000;
        if pages(after).filter(|page| page.defect != Some(Defect::Empty)).take(DOUBT + 1).any(is_huge_leap) {
            self.may_fall_short = Some("a huge burst came right after a target's first page");
        }
        if pages(after).next().is_some_and(|page| page.defect.is_some()) || second.defect.is_some() {
            self.may_fall_short_unseen = Some("a target began with a bad page");
        }
    }

    fn judge_change_of_process(&mut self, previous: &Page, page: &Page, position: usize, after: &[Event]) {
        let identity = self.scenario.identity;
        let next_pages = || std::iter::once(page).chain(pages(after)).take(DOUBT + 1);
        if self.scenario.balancer.is_some() {
            if next_pages().filter(|next| next.process == page.process && next.defect.is_some()).count() >= 2 {
                self.may_exceed = Some("a balancer turned to a server, and two of its first pages were bad");
            }
            let stays_up = next_pages().take(DOUBT).all(|next| next.truth.totals() > previous.truth.totals());
            if !identity.tells_processes_apart() && stays_up {
                self.may_exceed =
                    Some("a balancer over servers without identity kept to higher counts for four scrapes");
            }
            return;
        }
        if identity.has_start() {
            return;
        }
        let process = &self.processes[page.process];
        let mut later_pages = (0..after.len()).filter(|each| after[*each].page().is_some());
        let end_of_doubt = position + 1 + later_pages.nth(DOUBT - 2).unwrap_or(after.len());
        if process.bursts.iter().any(|burst| *burst <= end_of_doubt) {
            self.may_fall_short = Some("a process without a start time began with a burst");
        }
        let has_caught_up = |next: &Page| {
            let (old, new) = (previous.truth, next.truth);
            new.requests >= old.requests || new.tokens[0] >= old.tokens[0] || new.tokens[1] >= old.tokens[1]
        };
        let watched = if identity.tells_processes_apart() { 1 } else { DOUBT + 1 };
        let is_hidden =
            self.origin(page.process) != self.origin(previous.process) && next_pages().take(watched).any(has_caught_up);
        if is_hidden {
            self.may_fall_short_unseen = Some("a process without a start time passed its predecessor's counts at once");
        }
        let near_old_level = |later: &Page| {
            (previous.truth.totals()[0]..2 * previous.truth.totals()[0]).contains(&later.truth.totals()[0])
        };
        let leaps_back = pages(after)
            .zip(pages(after).skip(1))
            .chain([(page, pages(after).next().unwrap_or(page))])
            .any(|(from, to)| near_old_level(to) && 2 * from.truth.totals()[0] <= to.truth.totals()[0]);
        if !identity.tells_processes_apart() && leaps_back {
            self.may_fall_short = Some("a process without identity leapt to its predecessor's counts");
        }
    }

    fn judge_bad_page(&mut self, page: &Page, before: &[Event], after: &[Event]) {
        let is_good_twin = |other: &Page| other.defect.is_none() && other.process == page.process;
        let next_events = &after[..after.len().min(DOUBT - 1)];
        let of_target =
            next_events.split(|event| matches!(event, Event::NewTarget(_) | Event::StatelessRestart)).next();
        let is_contradicted = pages(of_target.unwrap()).any(is_good_twin);
        let is_first = !pages(before).any(is_good_twin);
        if page.defect == Some(Defect::TooHigh) && (is_first || !is_contradicted) {
            self.may_exceed = Some("no good page contradicted a count that was too high");
            self.may_fall_short_unseen = self.may_exceed;
        }
        let recurs = pages(before).filter(|page| page.defect.is_some()).count() >= 2;
        if !self.scenario.identity.has_start() && (recurs || page.defect == Some(Defect::TooHigh)) {
            self.may_fall_short.get_or_insert("bad pages without a start time looked like a second server");
        }
        if !self.scenario.identity.has_start() && (is_first || !is_contradicted) && page.defect != Some(Defect::Empty) {
            self.may_fall_short_unseen = Some("a process without a start time began or ended with bad pages");
            let has_old_counts = self.processes[page.process].initial != [0; 2];
            if !self.scenario.identity.tells_processes_apart() || (is_first && has_old_counts) {
                self.may_exceed = Some("bad pages looked like the restart of a process without a start time");
            }
        }
    }
}

fn pages(events: &[Event]) -> impl DoubleEndedIterator<Item = &Page> {
    events.iter().filter_map(Event::page)
}

impl Event {
    fn page(&self) -> Option<&Page> {
        match self {
            Self::Page(page) => Some(page),
            _ => None,
        }
    }
}
