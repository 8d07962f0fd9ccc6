//! One server's way through the pipeline: gives its ledger the scrapes in the order of scraping, each once.

use super::comparison::Progress;
use super::history::{Lifetime, Place, ProcessHistory};
use super::late::{FirstPage, LateLedger, increases_in, late_exports};
use super::scrape::{ClosedScrape, ReceivedScrape, SeriesClass, SeriesMap, SeriesText, has_counts, page_of, readings};
use super::target_labels::{self, LabelAge, TargetLabels};
use super::timeline::{LONGEST_DELAY, MEMORY, Timeline};
use super::translator::{ReceiverTime, Translator};
use crate::pipeline::ledger::{Doubt, Ledger, ScrapeContext};
use crate::pipeline::page::Format;
use crate::pipeline::{Export, Notice, Recorded, TargetIdentity, TargetState};
use crate::state::records::ServerRecord;
use crate::support::otlp::Temporality;
use crate::support::time::{LONGEST_CATCH_UP, MILLISECOND, Nanos};

/// What a scrape is to the server's timeline.
#[derive(Clone, Copy)]
enum Order {
    Next,
    /// The next, though its timestamp says otherwise.
    NextAfterStep,
    Late(Place, Nanos),
    /// Neither its timestamp nor its counts say where it belongs.
    Unknown,
}

/// What came of one scrape.
#[derive(Default)]
pub(super) struct Entered {
    pub exports: Vec<Export>,
    /// With the engine's name, or why the scrape failed. `None` if the server's ledger did not get the scrape.
    pub outcome: Option<Result<(Recorded, Option<String>), String>>,
    /// It was the newest scrape and lacked no piece, so it tells how the engine fares.
    pub is_representative: bool,
    /// Counts of it were left out because they could not be put in order.
    pub is_left_out: bool,
}

/// What a call needs from outside the server.
pub(super) struct Surroundings<'a> {
    pub identity: &'a TargetIdentity,
    pub translator: &'a mut Translator,
    /// When this run of the bridge began, by the wall clock.
    pub run_start: Nanos,
    pub now: ReceiverTime,
}

#[derive(Default)]
pub(super) struct ServerState {
    state: TargetState,
    timeline: Timeline,
    pub history: ProcessHistory,
    /// Those of the newest scrape.
    gauges: SeriesMap,
    /// Kept under delta temporality only. A cumulative stream may go on from an earlier run's last point, and then
    /// already holds what was counted before this run's first scrape.
    first_page: Option<FirstPage>,
    /// The position of the first scrape that is known to have lacked no series.
    first_whole: Option<Nanos>,
    /// Scrapes up to this timestamp were counted by a state of which no history is left.
    counted_until: Option<Nanos>,
    /// Those of the newest scrape that had an `up`.
    target_labels: Option<TargetLabels>,
}

impl ServerState {
    pub fn after(counted_until: Option<Nanos>) -> Self {
        Self { counted_until, ..Self::default() }
    }

    /// Whether it has a ledger with baselines.
    pub fn has_counts(&self) -> bool {
        self.history.current().is_some()
    }

    pub fn last_stamp(&self) -> Option<Nanos> {
        self.timeline.last_stamp().or(self.counted_until)
    }

    /// To be called when the identity or the pipelines have been replaced. The ledgers carry on.
    pub fn start_over(&mut self) {
        self.state.start_over();
        for late in self.history.lifetimes.iter_mut().filter_map(|lifetime| lifetime.late.as_mut()) {
            late.start_over();
        }
    }

    /// Whether there is evidence that the scrape is this server's, be it the next or a late one.
    pub fn recognises(&self, closed: &ClosedScrape) -> bool {
        let ClosedScrape { scrape, interval, .. } = closed;
        let fits = |position| self.history.place(&scrape.series, position, *interval);
        let is_between_scrapes = |place| matches!(place, Place::Covered | Place::Extends(_));
        let since_newest = scrape.stamp.saturating_sub(self.last_stamp().unwrap_or(0));
        self.history.goes_on_with(&scrape.series, since_newest)
            || (self.history.progress_to(&scrape.series).shared_series > 0
                && self.timeline.past_positions(scrape.stamp).into_iter().filter_map(fits).any(is_between_scrapes))
    }

    pub fn enter(&mut self, closed: ClosedScrape, around: &mut Surroundings) -> Entered {
        let ClosedScrape { mut scrape, is_whole, interval } = closed;
        let mut entered = Entered::default();
        let labels = TargetLabels::take_from(&mut scrape.series);
        let mut order = self.order_of(&scrape, interval);
        if self.has_doubtful_labels(&scrape, labels.as_ref(), order) {
            order = Order::Unknown;
        } else if let Some(labels) = labels.filter(|_| !scrape.has_failed()) {
            self.follow_labels(labels, &scrape, around, &mut entered);
        }
        let identity = target_labels::keeping(self.target_labels.as_ref(), around.identity);
        let around = &mut Surroundings { identity: &identity, translator: around.translator, ..*around };
        match order {
            Order::Next => {
                let time = self.timeline.advance(&scrape, around.now);
                self.enter_newest(scrape, is_whole, time, around, &mut entered);
            }
            Order::NextAfterStep => {
                let time = self.timeline.step(&scrape, interval, around.now);
                self.enter_newest(scrape, is_whole, time, around, &mut entered);
            }
            Order::Late(place, position) => self.enter_late(scrape, place, position, around, &mut entered),
            Order::Unknown => entered.is_left_out = has_counts(&scrape.series),
        }
        if entered.is_left_out {
            self.state.doubts.show(Doubt::OutOfOrder);
        }
        self.export_late_counts(around, &mut entered.exports);
        self.history.forget_old_processes();
        entered
    }

    /// For a server that is forgotten: releases what was held, and ends its gauges. `silence` is since its last piece.
    pub fn finish(&mut self, silence: Nanos, around: &mut Surroundings) -> (Vec<Export>, Option<Doubt>) {
        let last = self.state.ledger.last_attempt();
        let time = last.saturating_add(silence).min(around.now.wall);
        let time = self.timeline.time_between_scrapes(time.max(last), MILLISECOND);
        let context = ScrapeContext { not_before: around.now.not_before, ..ScrapeContext::at(time) };
        let mut exports = Vec::from_iter(around.translator.pipeline.finish(&mut self.state, context));
        self.confirm_restarts();
        self.export_late_counts(around, &mut exports);
        (exports, self.state.doubts.unreported())
    }

    /// Whether the scrape may hold the server's series under other target labels than those of the newest scrape, and
    /// cannot bring in the change itself. The ledger would take those series for new ones, and count their past again.
    fn has_doubtful_labels(&self, scrape: &ReceivedScrape, labels: Option<&TargetLabels>, order: Order) -> bool {
        let Some(known) = &self.target_labels else { return false };
        let is_newest = matches!(order, Order::Next | Order::NextAfterStep);
        if let Some(labels) = labels {
            return labels.differ_from(known) && !is_newest;
        }
        // The wait for `up` ends, because a filter may have begun to drop it.
        let is_recent = self.last_stamp().is_some_and(|last| scrape.stamp.abs_diff(last) < LONGEST_DELAY);
        is_newest
            && is_recent
            && self.has_counts()
            && has_counts(&scrape.series)
            && self.history.progress_to(&scrape.series).shared_series == 0
    }

    fn follow_labels(
        &mut self,
        mut labels: TargetLabels,
        scrape: &ReceivedScrape,
        around: &mut Surroundings,
        entered: &mut Entered,
    ) {
        let Some(known) = &mut self.target_labels else {
            self.target_labels = Some(labels);
            return self.start_over();
        };
        if !labels.differ_from(known) {
            known.age = LabelAge::Settled;
            return;
        }
        let was_settled = known.age == LabelAge::Settled;
        let earliest_start = readings(&scrape.series).filter_map(|(_, reading)| reading.start).min();
        if earliest_start > self.last_stamp() {
            // All its counts began after the last scrape, so none of them has been exported.
            labels.age = LabelAge::Settled;
        } else if was_settled {
            self.begin_new_ledger(around, entered);
        } else {
            // Two targets may be taking turns. Each keeps its baselines, and series that are new become baselines.
            labels.age = LabelAge::TakingTurns;
        }
        self.target_labels = Some(labels);
        self.start_over();
    }

    /// The next page is a baseline. Old baselines must not be kept: if their labels came back, they would count all
    /// that was exported meanwhile. For the same reason cumulative streams go on from zero, under an epoch.
    fn begin_new_ledger(&mut self, around: &mut Surroundings, entered: &mut Entered) {
        let (exports, _) = self.finish(0, around);
        entered.exports.extend(exports);
        let counted_until = self.last_stamp();
        *self = Self { timeline: std::mem::take(&mut self.timeline), ..Self::after(counted_until) };
        self.state.ledger.change_instance_id();
        self.state.doubts.show(Doubt::UnknownPast);
    }

    fn order_of(&mut self, scrape: &ReceivedScrape, interval: Option<Nanos>) -> Order {
        let was_counted = |until: Nanos| until.checked_sub(scrape.stamp).is_some_and(|age| age < MEMORY);
        if self.counted_until.is_some_and(was_counted) && !self.timeline.has_been_stepped() {
            return Order::Unknown;
        }
        self.timeline.forget_lone_step(scrape);
        let is_next = self.timeline.is_next(scrape) && !self.timeline.is_by_earlier_clock(scrape.stamp);
        if is_next && !self.timeline.has_been_stepped() {
            return Order::Next;
        }
        let elapsed = self.timeline.time_since_newest(scrape.arrival).max(interval.unwrap_or(0));
        let goes_on = self.history.goes_on_with(&scrape.series, elapsed);
        if is_next && (goes_on || !has_counts(&scrape.series)) {
            return Order::Next;
        }
        for position in self.timeline.past_positions(scrape.stamp) {
            if let Some(place) = self.history.place(&scrape.series, position, interval) {
                return Order::Late(place, position);
            }
        }
        if is_next {
            return Order::Next;
        }
        let progress = self.history.progress_to(&scrape.series);
        if goes_on || progress.is_newer_process() || !self.has_counts() {
            return Order::NextAfterStep;
        }
        // Lower counts of the same process are old, however many such scrapes come.
        if !progress.is_same_process() && self.timeline.note_stray(scrape) {
            Order::NextAfterStep
        } else {
            Order::Unknown
        }
    }

    fn enter_newest(
        &mut self,
        mut scrape: ReceivedScrape,
        is_whole: bool,
        time: Nanos,
        around: &mut Surroundings,
        entered: &mut Entered,
    ) {
        let position = self.timeline.last_position();
        // The ledger would take a time that is not after its last for a clock that was set back, and run ahead of it.
        let last = self.state.ledger.last_attempt();
        let is_just_behind = last.checked_sub(time).is_some_and(|lag| lag <= LONGEST_CATCH_UP);
        let time = if is_just_behind { self.timeline.time_between_scrapes(last, MILLISECOND) } else { time };
        let mut context = context_at(time, position, around.now);
        entered.is_representative = is_whole;
        if scrape.has_failed() {
            self.gauges.clear();
            entered.exports.extend(around.translator.pipeline.fail(&mut self.state, context));
            entered.outcome = Some(Err("the sender's scrape failed; see its log".into()));
            return;
        }
        // An engine may share a clock that was set back, and would otherwise seem to have started long ago.
        context.engine_time = Some(scrape.stamp).filter(|stamp| stamp.saturating_add(LONGEST_DELAY) < time);
        context.may_have_missed = self.may_have_missed(&scrape, is_whole, position);
        if scrape.adds_up() {
            self.first_whole.get_or_insert(position);
        }
        let is_first = self.state.ledger.last_attempt() == 0;
        if is_first && around.translator.temporality() == Temporality::Delta && has_counts(&scrape.series) {
            self.first_page = Some(FirstPage::new(&scrape.series, position));
        }
        self.first_page.take_if(|first| first.position.saturating_add(LONGEST_DELAY) < position);
        if is_whole {
            self.gauges.clear();
        }
        self.record(&scrape, position, context, around, entered);
        scrape.series.retain(|_, series| series.class == SeriesClass::Gauge);
        self.gauges = scrape.series;
    }

    /// A series that is new to the ledger may be an old one whose earlier points never came.
    fn may_have_missed(&self, scrape: &ReceivedScrape, is_whole: bool, position: Nanos) -> bool {
        // To the scraper a series is also new when only the target's labels are.
        if self.target_labels.as_ref().is_some_and(|labels| labels.age == LabelAge::TakingTurns) {
            return true;
        }
        if self.had_a_whole_scrape_before(position) {
            return false;
        }
        let Some(reported) = scrape.reported_new_samples else { return !is_whole };
        let new_samples: u64 = self.unknown_counts(&scrape.series).map(|(_, series)| series.samples).sum();
        new_samples > reported
    }

    fn had_a_whole_scrape_before(&self, position: Nanos) -> bool {
        self.first_whole.is_some_and(|whole| whole < position)
    }

    fn unknown_counts<'a>(&self, series: &'a SeriesMap) -> impl Iterator<Item = (&'a u64, &'a SeriesText)> {
        let is_known = |id: u64| self.history.current().is_some_and(|current| current.has_series(id));
        series.iter().filter(move |(id, series)| series.class == SeriesClass::Count && !is_known(**id))
    }

    /// Gives the server's ledger a page.
    fn record(
        &mut self,
        scrape: &ReceivedScrape,
        position: Nanos,
        context: ScrapeContext,
        around: &mut Surroundings,
        entered: &mut Entered,
    ) {
        let series = &scrape.series;
        let progress = self.history.progress_to(series);
        if context.may_have_missed && self.history.lifetimes.len() == 1 {
            self.note_baselines(scrape, position);
        }
        self.follow_process(series, position, progress, around.translator);

        // A scrape that lacks a piece keeps the gauges of the one before: a sum over some of the ranks would be wrong.
        let kept_gauges = self.gauges.iter().filter(|(id, _)| !series.contains_key(id)).map(|(_, gauge)| gauge);
        let page = page_of(series.values().chain(kept_gauges));
        let pipeline = &mut around.translator.pipeline;
        match pipeline.read(&mut self.state, around.identity, page.as_bytes(), Format::Text) {
            Ok(read) => {
                let mut recorded = pipeline.record(&mut self.state, around.identity, &read.page, context);
                entered.exports.extend(recorded.export.take());
                self.settle_restarts(series, &recorded);
                entered.outcome = Some(Ok((recorded, read.plan.engine.clone())));
            }
            Err(unreadable) => {
                entered.exports.extend(pipeline.fail(&mut self.state, context));
                entered.outcome = Some(Err(unreadable.to_string()));
            }
        }
    }

    fn note_baselines(&mut self, scrape: &ReceivedScrape, position: Nanos) {
        let Some(mut first_page) = self.first_page.take() else { return };
        // The ledger counts a series from zero if it started while the server was watched.
        let first_stamp = scrape.stamp.saturating_sub(position.saturating_sub(first_page.position));
        for (id, series) in self.unknown_counts(&scrape.series) {
            if series.own_start().is_none_or(|start| start < first_stamp) {
                first_page.add_baseline(*id, series, position);
            }
        }
        self.first_page = Some(first_page);
    }

    /// Before the ledger sees a restart, a copy of it is left with the old process.
    fn follow_process(&mut self, series: &SeriesMap, position: Nanos, progress: Progress, translator: &mut Translator) {
        match self.history.lifetimes.last_mut() {
            Some(current) if progress.seems_restarted() && position >= current.last_position => {
                current.late = Some(LateLedger::copy_of(&self.state.ledger, translator).into());
                self.history.lifetimes.push(Lifetime::beginning_with(series, position));
                // Among them are those that identify the old process.
                self.gauges.clear();
            }
            Some(current) => current.extend(series, position, progress.is_same_process()),
            None if has_counts(series) => self.history.lifetimes.push(Lifetime::beginning_with(series, position)),
            None => {}
        }
    }

    /// Learns from the ledger whether what seemed a restart was one.
    fn settle_restarts(&mut self, series: &SeriesMap, recorded: &Recorded) {
        let is_stopped = recorded.notices.contains(&Notice::LoadBalancer);
        for lifetime in &mut self.history.lifetimes {
            let Some(late) = &lifetime.late else { continue };
            let progress = lifetime.progress_to(series);
            let counts_are_back =
                !late.is_confirmed && !recorded.reset && progress.level > 0.0 && progress.is_possible();
            if is_stopped || progress.is_same_process() || counts_are_back {
                lifetime.late = None;
            }
        }
        // The ledger keeps its baselines through pages of zeros.
        let has_counted = || self.history.current().is_some_and(Lifetime::has_counted);
        if !self.state.ledger.holds_pages() && (recorded.reset || has_counted()) {
            self.confirm_restarts();
        }
    }

    fn confirm_restarts(&mut self) {
        for late in self.history.lifetimes.iter_mut().filter_map(|lifetime| lifetime.late.as_mut()) {
            late.is_confirmed = true;
        }
    }

    fn enter_late(
        &mut self,
        scrape: ReceivedScrape,
        place: Place,
        position: Nanos,
        around: &mut Surroundings,
        entered: &mut Entered,
    ) {
        // An earlier run may have exported these counts, and without a store there is no telling.
        if around.translator.temporality() == Temporality::Cumulative && scrape.stamp < around.run_start {
            entered.is_left_out = place != Place::Covered && has_counts(&scrape.series);
            return;
        }
        let is_of_first_process = match place {
            Place::Covered | Place::Extends(_) => {
                self.history.lifetimes.first().is_some_and(|first| position <= first.last_position)
            }
            Place::UnseenAfter(_) => false,
            Place::BeforeFirstScrape | Place::BeforeFirstProcess => true,
        };
        if is_of_first_process {
            self.count_before_first_page(&scrape, place, position, around, entered);
        }
        match place {
            Place::Extends(index) if index + 1 >= self.history.lifetimes.len() => {
                self.enter_late_piece(scrape, position, around, entered);
            }
            Place::Extends(index) => entered.is_left_out |= !self.extend_ended(index, scrape.series, position, around),
            Place::UnseenAfter(index) => {
                entered.is_left_out |= !self.add_unseen(index, &scrape.series, position, around)
            }
            Place::Covered | Place::BeforeFirstScrape | Place::BeforeFirstProcess => {}
        }
    }

    /// Readings of the current process that the ledger has nothing newer for.
    fn enter_late_piece(
        &mut self,
        mut scrape: ReceivedScrape,
        position: Nanos,
        around: &mut Surroundings,
        entered: &mut Entered,
    ) {
        if let Some(current) = self.history.current() {
            let has_newest_gauges = position >= current.last_position;
            scrape.series.retain(|id, series| match series.class {
                SeriesClass::Gauge => has_newest_gauges,
                _ => current.is_news(*id, position),
            });
        }
        // Its points come after those of its scrape, far enough for the destination to tell the two apart.
        let distance = around.now.resolution.min(around.now.wall.saturating_sub(scrape.stamp)).max(MILLISECOND);
        let time = self.timeline.time_between_scrapes(self.state.ledger.last_attempt(), distance);
        let may_have_missed = !self.had_a_whole_scrape_before(position);
        let context = ScrapeContext { may_have_missed, ..context_at(time, position, around.now) };
        self.record(&scrape, position, context, around, entered);
        if position == self.timeline.last_position() {
            self.gauges.extend(scrape.series.into_iter().filter(|(_, series)| series.class == SeriesClass::Gauge));
        }
    }

    /// Counts what an ended process added to its last readings. False if that could not be done in full.
    fn extend_ended(
        &mut self,
        index: usize,
        mut series: SeriesMap,
        position: Nanos,
        around: &mut Surroundings,
    ) -> bool {
        let may_have_missed = !self.had_a_whole_scrape_before(position);
        let [ended, next, ..] = &mut self.history.lifetimes[index..] else { return false };
        // Only a series that has begun anew has lost what it counted last. Any other still holds it.
        let begins_anew = |id: u64, series: &SeriesText| match series.reading.zip(next.first_reading(id)) {
            Some((late, first)) => late.start != first.start || first.count < late.count,
            None => true,
        };
        series.retain(|id, series| {
            series.class != SeriesClass::Count || (ended.is_news(*id, position) && begins_anew(*id, series))
        });
        let elapsed = position.saturating_sub(ended.last_position);
        ended.extend(&series, position, false);
        let Some(late) = &mut ended.late else { return false };
        late.enter(&page_of(series.values()), elapsed, may_have_missed, around.identity, around.translator)
    }

    fn add_unseen(&mut self, index: usize, series: &SeriesMap, position: Nanos, around: &mut Surroundings) -> bool {
        let before = &self.history.lifetimes[index];
        let Some(mut late) = before.late.as_ref().map(|late| late.copy(around.translator)) else { return false };
        let elapsed = position.saturating_sub(before.last_position);
        let is_counted = late.enter(&page_of(series.values()), elapsed, false, around.identity, around.translator);
        let mut unseen = Lifetime::beginning_with(series, position);
        unseen.late = Some(late.into());
        self.history.lifetimes.insert(index + 1, unseen);
        is_counted
    }

    /// Counts from the scrape up to the readings from which the server was counted so far.
    fn count_before_first_page(
        &mut self,
        scrape: &ReceivedScrape,
        place: Place,
        position: Nanos,
        around: &mut Surroundings,
        entered: &mut Entered,
    ) {
        let series = &scrape.series;
        let is_before_all = matches!(place, Place::BeforeFirstScrape | Place::BeforeFirstProcess);
        let Some(first_page) = &mut self.first_page else {
            entered.is_left_out = is_before_all && has_counts(series);
            return;
        };
        let is_other_process = place == Place::BeforeFirstProcess;
        if !is_other_process && !first_page.is_preceded_by(series, position) {
            return;
        }
        let later_page = first_page.page();
        let elapsed = first_page.position.saturating_sub(position);
        let lacks_no_series = is_before_all && scrape.adds_up();
        if is_other_process || lacks_no_series {
            *first_page = FirstPage::new(series, position);
        } else {
            first_page.go_back_to(series, position);
        }
        let mut late = LateLedger::beginning_with(&first_page.page(), scrape.stamp, around.identity, around.translator);
        if is_other_process {
            let mut earlier = Lifetime::beginning_with(series, position);
            earlier.late = Some(late.copy(around.translator).into());
            self.history.lifetimes.insert(0, earlier);
        } else if let Some(first) = self.history.lifetimes.first_mut() {
            first.extend_back(series, position);
        }
        // The engine's page itself may have lacked a series, and the whole past of that one would count.
        let may_have_missed = !is_other_process || !lacks_no_series;
        entered.is_left_out = !late.enter(&later_page, elapsed, may_have_missed, around.identity, around.translator);
        self.write_late(late.increases, around, &mut entered.exports);
    }

    fn export_late_counts(&mut self, around: &Surroundings, exports: &mut Vec<Export>) {
        let ledgers = self.history.lifetimes.iter_mut().filter_map(|lifetime| lifetime.late.as_mut());
        let confirmed = ledgers.filter(|late| late.is_confirmed);
        let increases = confirmed.flat_map(|late| std::mem::take(&mut late.increases)).collect();
        self.write_late(increases, around, exports);
    }

    /// The points get the server's next free timestamps, because Prometheus refuses a resource that goes back in time.
    fn write_late(&mut self, increases: Vec<Export>, around: &Surroundings, exports: &mut Vec<Export>) {
        let now = around.now;
        let last = self.state.ledger.last_attempt();
        let not_before = now.not_before.clamp(last, last.saturating_add(LONGEST_CATCH_UP));
        for points in increases.iter().map(increases_in).filter(|points| !points.is_empty()) {
            let start = self.timeline.time_between_scrapes(not_before, now.least_step());
            let end = self.timeline.time_between_scrapes(not_before, now.least_step());
            exports.extend(late_exports(points, start, end, around.translator.temporality()));
        }
    }

    pub fn to_record(&self) -> ServerRecord {
        let labels = self.target_labels.as_ref().map(|labels| labels.series().to_record(target_labels::SERIES_ID));
        ServerRecord {
            ledger: self.state.ledger.to_record(),
            timeline: self.timeline.to_record(),
            lifetimes: self.history.to_record(),
            gauges: self.gauges.iter().map(|(id, gauge)| gauge.to_record(*id)).chain(labels).collect(),
            first_page: self.first_page.as_ref().map(FirstPage::to_record),
            first_whole: self.first_whole,
            counted_until: self.counted_until,
        }
    }

    pub fn from_record(record: ServerRecord) -> Self {
        let mut state = TargetState::default();
        state.ledger = Ledger::from_record(record.ledger);
        let mut gauges = record.gauges.into_iter().map(SeriesText::from_record).collect();
        let mut target_labels = TargetLabels::take_from(&mut gauges);
        if let Some(labels) = &mut target_labels {
            labels.age = LabelAge::Settled;
        }
        Self {
            state,
            timeline: Timeline::from_record(record.timeline),
            history: ProcessHistory::from_record(record.lifetimes),
            gauges,
            target_labels,
            first_page: record.first_page.map(FirstPage::from_record),
            first_whole: record.first_whole,
            counted_until: record.counted_until,
        }
    }
}

fn context_at(time: Nanos, position: Nanos, now: ReceiverTime) -> ScrapeContext {
    ScrapeContext { monotonic: Some(position), not_before: now.not_before, ..ScrapeContext::at(time) }
}
