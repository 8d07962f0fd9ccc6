//! The ledger, and the order in which a scrape is entered in it.

use std::sync::Arc;

use super::clock::{Clock, Tick};
use super::context::{ExportOptions, ScrapeContext};
use super::counts::{CountBook, Entry, Scratch};
use super::gauges::Gauges;
use super::outcome::{Doubt, Outcome};
use super::page_counts::PageCounts;
use super::process::{HeldPage, Observation, ProcessTracker, Release, Released, Step};
use crate::pipeline::page::Page;
use crate::pipeline::plan::{Plan, Source};
use crate::state::records::LedgerRecord;
use crate::support::otlp::Encoder;
use crate::support::time::{Nanos, SECOND};

/// After so many failed scrapes in a row, held pages no longer wait for later ones.
const FAILURES_TO_RELEASE: u8 = 4;
/// Far enough apart for a backend that keeps one point a second.
const LONGEST_SPACING: Nanos = 2 * SECOND;

#[derive(Clone, Default)]
pub struct Ledger {
    clock: Clock,
    tracker: ProcessTracker,
    counts: CountBook,
    gauges: Gauges,
    failures_in_a_row: u8,
    /// The last page that was entered, kept only while some series on it is lower than its baseline.
    unsettled: Option<Box<HeldPage>>,
}

/// Where a scrape's points go, and on what terms.
pub struct Writer<'a> {
    pub options: ExportOptions,
    pub scratch: &'a mut Scratch,
    pub encoder: &'a mut Encoder,
}

impl Ledger {
    /// Enters a good scrape.
    pub fn record(&mut self, plan: &Arc<Plan>, page: &Page, context: ScrapeContext, out: &mut Writer) -> Outcome {
        let mut tick = self.tick(&context);
        self.failures_in_a_row = 0;
        let mut counts = PageCounts::read(plan, page, &context);
        let observation = Observation::new(plan, page, &counts, &context, tick.time);
        let mut outcome = Outcome { invalid_series: counts.invalid_series, ..Outcome::default() };

        let is_owned = tick.time.owns_container(&context);
        self.counts.server_epoch = context.server_epoch;
        // A held page without a plan must wait for one that has counts.
        let lacks_plan = plan.evidence.is_empty() && self.tracker.held.iter().any(HeldPage::awaits_plan);
        if context.postpone_counts || lacks_plan {
            counts.plan = None;
            self.tracker.add(observation, counts, is_owned);
        } else {
            self.give_plan_to_held_pages(plan, &mut outcome);
            self.tracker.add(observation, counts, is_owned);
            let released = self.tracker.release(Release::BorneOut, &mut outcome);
            self.enter(released, Some(page), &mut tick, &mut outcome, out);
        }
        self.gauges.write(plan, page, out.options, tick.stamp, out.encoder);
        outcome.load_balancer = self.tracker.is_stopped();
        outcome
    }

    /// Enters a failed scrape.
    pub fn fail(&mut self, context: ScrapeContext, out: &mut Writer) -> Outcome {
        self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
        let has_stopped_answering = self.failures_in_a_row >= FAILURES_TO_RELEASE;
        self.end(has_stopped_answering.then_some(Release::AllButLoneFall), context, out)
    }

    /// Enters the end of the target: writes what was held, and ends its gauges.
    pub fn finish(&mut self, context: ScrapeContext, out: &mut Writer) -> Outcome {
        self.end(Some(Release::All), context, out)
    }

    /// Writes what was held, as if no more pages would come. The gauges stay as they are.
    pub fn release_held(&mut self, context: ScrapeContext, out: &mut Writer) -> Outcome {
        let mut outcome = Outcome::default();
        if self.holds_pages() || self.unsettled.is_some() {
            let mut tick = self.tick(&context);
            self.release_without_page(Release::AllAsGiven, &mut tick, &mut outcome, out);
        }
        outcome
    }

    /// Writes the held pages that later ones have borne out so far, as the bridge stops. The others stay held.
    pub fn release_borne_out(&mut self, context: ScrapeContext, out: &mut Writer) -> Outcome {
        let mut outcome = Outcome::default();
        if self.holds_pages() {
            let mut tick = self.tick(&context);
            self.release_so_far(&mut tick, &mut outcome, out);
        }
        outcome
    }

    /// What a page shows of its process, without entering it.
    pub fn observe(&self, plan: &Arc<Plan>, page: &Page, context: ScrapeContext) -> Observation {
        let time = self.clock.clone().tick(&context).time;
        Observation::new(plan, page, &PageCounts::read_evidence(plan, page, &context), &context, time)
    }

    /// Whether the page seems to come from another process than the page before it.
    pub fn seems_restarted(&self, observation: &Observation) -> bool {
        self.tracker.seems_to_change_with(observation, self.unsettled.as_ref().map(|held| &held.observation))
    }

    pub fn holds_pages(&self) -> bool {
        !self.tracker.held.is_empty()
    }

    /// To be called when the target gets another `service.instance.id`. Its baselines carry on.
    pub fn change_instance_id(&mut self) {
        self.counts.forget_streams();
    }

    /// The timestamp of the last scrape, good or failed.
    pub fn last_attempt(&self) -> Nanos {
        self.clock.last_stamp
    }

    fn tick(&mut self, context: &ScrapeContext) -> Tick {
        let tick = self.clock.tick(context);
        if tick.went_back {
            self.counts.go_back_to(tick.previous_stamp);
            self.gauges.go_back_to(tick.previous_stamp);
        }
        tick
    }

    fn end(&mut self, release: Option<Release>, context: ScrapeContext, out: &mut Writer) -> Outcome {
        let mut tick = self.tick(&context);
        let mut outcome = Outcome::default();
        self.tracker.note_failure(tick.time.at, tick.time.owns_container(&context));
        match release {
            Some(release) => self.release_without_page(release, &mut tick, &mut outcome, out),
            None => self.release_so_far(&mut tick, &mut outcome, out),
        }
        self.gauges.end_all(out.options, tick.stamp, out.encoder);
        outcome
    }

    fn release_so_far(&mut self, tick: &mut Tick, outcome: &mut Outcome, out: &mut Writer) {
        if self.tracker.held.iter().all(|held| held.counts.plan.is_some()) {
            let released = self.tracker.release(Release::BorneOutSoFar, outcome);
            self.enter(released, None, tick, outcome, out);
        }
    }

    fn release_without_page(&mut self, release: Release, tick: &mut Tick, outcome: &mut Outcome, out: &mut Writer) {
        if self.tracker.held.iter().any(|held| held.counts.plan.is_none()) {
            // Only a new page can tell which streams these counts belong to.
            if release != Release::AllButLoneFall {
                outcome.leave_out(Doubt::SeriesGone);
            }
            return;
        }
        let released = self.tracker.release(release, outcome);
        self.enter(released, None, tick, outcome, out);
        if let Some(held) = self.unsettled.take() {
            tick.previous_stamp = tick.stamp;
            self.clock.make_room(tick, 2);
            let entry = Entry {
                held: &held,
                step: Step::Continued,
                page: None,
                temporality: out.options.temporality,
                stamp: tick.stamp,
                previous_stamp: tick.previous_stamp,
                not_before: tick.not_before,
                more_pages_follow: false,
                is_last: true,
            };
            self.enter_one(&entry, outcome, out);
        }
    }

    /// Pages from the store, and those that were postponed, are exported by the plan of the page that follows them.
    fn give_plan_to_held_pages(&mut self, plan: &Arc<Plan>, outcome: &mut Outcome) {
        for held in self.tracker.held.iter_mut().filter(|held| held.counts.plan.is_none()) {
            if !held.counts.adopt(plan) {
                outcome.leave_out(Doubt::SeriesGone);
            }
        }
    }

    /// The released pages' points are spread over the time since the last scrape, never put at their own earlier
    /// times: the target's gauges have gone on meanwhile, and Prometheus refuses a resource that goes back in time.
    fn enter(
        &mut self,
        mut released: Vec<Released>,
        page: Option<&Page>,
        tick: &mut Tick,
        outcome: &mut Outcome,
        out: &mut Writer,
    ) {
        if released.is_empty() {
            return;
        }
        // Each page may need a point that opens a stream before its own.
        let pages = released.len() as Nanos;
        self.clock.make_room(tick, 2 * released.len());
        let spacing = ((tick.stamp - tick.previous_stamp) / pages).min(LONGEST_SPACING);
        let mut previous_stamp = tick.previous_stamp;
        for (position, Released { page: held, step }) in released.iter().enumerate() {
            let next = released.get(position + 1);
            let pages_after = pages - 1 - position as Nanos;
            let entry = Entry {
                held,
                step: *step,
                page: page.filter(|_| held.observation.time.at == tick.time.at && next.is_none()),
                temporality: out.options.temporality,
                stamp: tick.stamp - pages_after * spacing,
                previous_stamp,
                not_before: tick.not_before,
                more_pages_follow: next.is_some_and(|next| have_same_plan(held, &next.page)),
                is_last: false,
            };
            self.enter_one(&entry, outcome, out);
            previous_stamp = entry.stamp;
        }
        let last = released.pop().filter(|_| self.counts.has_lower_counts());
        self.unsettled = last.map(|last| last.page.into());
    }

    fn enter_one(&mut self, entry: &Entry, outcome: &mut Outcome, out: &mut Writer) {
        let on_reset =
            |source: &Source, numbers: &[f64], created| self.tracker.note_series_reset(source, numbers, created);
        self.counts.enter(entry, out.scratch, outcome, on_reset, out.encoder);
    }

    pub fn to_record(&self) -> LedgerRecord {
        LedgerRecord {
            is_keyed_by_instance_id: false,
            clock: self.clock.to_record(),
            tracker: self.tracker.to_record(),
            counts: self.counts.to_record(),
        }
    }

    pub fn from_record(record: LedgerRecord) -> Self {
        Self {
            clock: Clock::from_record(record.clock),
            tracker: ProcessTracker::from_record(record.tracker),
            counts: CountBook::from_record(record.counts),
            ..Self::default()
        }
    }
}

fn have_same_plan(a: &HeldPage, b: &HeldPage) -> bool {
    a.counts.plan.as_ref().zip(b.counts.plan.as_ref()).is_some_and(|(a, b)| Arc::ptr_eq(a, b))
}
