//! One history: the clocks, and the order in which things happen.

use std::ops::Range;

use fastrand::Rng;
use genai_bridge::output::{NextStep, Now, Reply};
use genai_bridge::pipeline::ledger::ScrapeContext;
use genai_bridge::support::otlp::Temporality;
use genai_bridge::support::time::{MILLISECOND, Nanos, SECOND, nanos};
use http::{HeaderMap, StatusCode};

use crate::backend::Backend;
use crate::bridge::{Bridge, Disk, IDLE, Settings};
use crate::checker::Checker;
use crate::collector::Collector;
use crate::scenario::{Fault, Identity, Scenario};
use crate::server::Address;
use crate::trace;

const BEGINNING: Nanos = 1_800_000_000 * SECOND;
/// Enough for an engine to finish loading, and for all that is held to be let go.
const CALM_SCRAPES: usize = 14;
const FLUSH_TIME: Nanos = 5 * SECOND;

struct History {
    scenario: Scenario,
    random: Rng,
    /// The true time.
    now: Nanos,
    address: Address,
    collector: Collector,
    backend: Backend,
    checker: Checker,
    disk: Disk,
    settings: Settings,
    /// `None` while it is down.
    bridge: Option<Bridge>,
    bridge_started: Nanos,
    bridge_returns: Nanos,
    /// The bridge dies with its next request under way.
    is_doomed: bool,
    /// How far its wall clock is ahead, and when.
    clock_step: (i64, Range<Nanos>),
    /// Its receiver answers 503 until then.
    refuses_until: Nanos,
}

/// Gives what the history was held to, or the promise that it broke.
pub fn run(seed: u64, most_scrapes: usize) -> Result<String, String> {
    let mut random = Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    // The outbox jitters its waits.
    fastrand::seed(seed);
    let mut scenario = Scenario::draw(&mut random);
    scenario.scrapes = scenario.scrapes.min(most_scrapes);
    trace!("{scenario:?}");
    let mut history = History::new(scenario, random);
    history.start_bridge();
    for _ in 0..history.scenario.scrapes {
        history.disturb();
        history.interval(false);
    }
    history.settle()?;
    let scenario = &history.scenario;
    history.checker.note_waivers(crate::received_waivers::find(&history.collector.scrapes, scenario));
    history.checker.judge(&history.backend).map_err(|fault| {
        let Scenario { temporality, identity, balancer, through_collector, faults, .. } = scenario;
        let input = if *through_collector { "received" } else { "scraped" };
        format!("{fault} [{temporality:?} {input} {identity:?} {balancer:?} {faults:?}]")
    })
}

impl History {
    fn new(scenario: Scenario, mut random: Rng) -> Self {
        let mut checker = Checker::new(&scenario);
        Self {
            address: Address::new(&scenario, BEGINNING, &mut random, &mut checker),
            backend: Backend::new(&scenario),
            settings: Settings {
                temporality: scenario.temporality,
                server: "server".into(),
                instance: "host:8000".into(),
                has_chosen_id: scenario.has(Fault::OtherServer),
                keeps_rank_label: false,
                has_few_series: false,
            },
            now: BEGINNING,
            collector: Collector::default(),
            disk: Disk::default(),
            bridge: None,
            bridge_started: BEGINNING,
            bridge_returns: 0,
            is_doomed: false,
            clock_step: (0, 0..0),
            refuses_until: 0,
            scenario,
            random,
            checker,
        }
    }

    /// What the bridge's two clocks show.
    fn clocks(&self) -> Now {
        let (step, span) = &self.clock_step;
        let wall = if span.contains(&self.now) { self.now.saturating_add_signed(*step) } else { self.now };
        Now { wall, monotonic: self.now - self.bridge_started }
    }

    fn context(&self) -> ScrapeContext {
        let Now { wall, monotonic } = self.clocks();
        let container_start = Some(self.address.container_start()).filter(|_| self.scenario.is_pod);
        ScrapeContext { monotonic: Some(monotonic), container_start, ..ScrapeContext::at(wall) }
    }

    fn strikes(&mut self, fault: Fault, scrapes: u32) -> bool {
        self.scenario.strikes(fault, scrapes, &mut self.random)
    }

    fn scrapes_from_now(&mut self, choices: &[Nanos]) -> Nanos {
        self.now + self.random.choice(choices).unwrap() * self.scenario.interval
    }

    /// What happens to the bridge and the backend before the next scrape.
    fn disturb(&mut self) {
        if self.backend.is_up(self.now) && self.strikes(Fault::Outage, 12) {
            let end = self.scrapes_from_now(&[1, 2, 5, 20, 60]);
            self.backend.begin_outage(end, &mut self.random);
        }
        if self.now >= self.clock_step.1.end && self.strikes(Fault::BridgeClockStep, 20) {
            let seconds = self.random.choice([86_400, 86_400, -86_400, 20, -20]).unwrap();
            let next_scrape = self.now + self.scenario.interval;
            let end = next_scrape + self.random.choice([2, 2, 2, 100]).unwrap() * SECOND;
            self.clock_step = (seconds * SECOND as i64, next_scrape - SECOND..end);
            trace!("the bridge's clock steps by {seconds} s");
        }
        if self.now >= self.refuses_until && self.strikes(Fault::LongRefusal, 25) {
            self.refuses_until = self.now + nanos(IDLE) + 2 * self.scenario.interval;
            trace!("the receiver refuses requests");
        }
        if self.bridge.is_none() {
            return;
        }
        if self.strikes(Fault::Reload, 20) {
            self.settings.keeps_rank_label = self.random.bool();
            self.settings.has_few_series = self.random.u8(0..3) == 0;
            self.checker.note_reload();
            self.reload();
        }
        if self.scenario.balancer.is_none() && !self.scenario.is_pod && self.strikes(Fault::OtherServer, 30) {
            self.settings.server += "+";
            self.reload();
            self.address.replace_server(self.now, &mut self.random, &mut self.checker);
            self.checker.note_new_target(false);
        }
        if self.strikes(Fault::BridgeKill, 20) {
            self.is_doomed = self.random.bool();
            if !self.is_doomed {
                self.end_bridge();
            }
        } else if self.strikes(Fault::BridgeRestart, 20) {
            self.stop_bridge();
            if self.random.u8(0..3) == 0 && self.settings.temporality == Temporality::Delta {
                self.settings.instance.insert_str(0, "other-");
            }
        } else if self.strikes(Fault::OtherTemporality, 20) && self.checker.note_other_temporality() {
            self.stop_bridge();
            self.settings.temporality = match self.settings.temporality {
                Temporality::Delta => Temporality::Cumulative,
                Temporality::Cumulative => Temporality::Delta,
            };
        } else if self.scenario.is_pod && self.strikes(Fault::PodStartsWhileDown, 25) {
            self.stop_bridge();
            self.checker.note_pod_gone_while_down();
            self.settings.server += "+";
            self.settings.instance += "+";
            self.address.start_pod(self.now + 2 * SECOND, &mut self.checker);
            let knows_when_it_stopped = self.disk.has_commit() && self.clock_step.0 == 0;
            self.checker.note_new_target(self.settings.temporality == Temporality::Delta && knows_when_it_stopped);
            self.now += 2 * SECOND;
        }
    }

    fn reload(&mut self) {
        trace!("reload");
        let context = self.context();
        let clocks = self.clocks();
        if let Some(bridge) = &mut self.bridge {
            bridge.reload(&self.scenario, &self.settings, context, clocks);
        }
    }

    fn start_bridge(&mut self) {
        trace!("the bridge starts under {:?}", self.settings.temporality);
        self.bridge_started = self.now;
        let clocks = self.clocks();
        let mut bridge = Bridge::start(&self.scenario, &self.settings, &mut self.disk, clocks);
        if self.scenario.identity == Identity::Header && self.strikes(Fault::ModelUnknown, 2) {
            let scrapes = self.random.u32(1..4);
            bridge.lose_model(scrapes);
            self.checker.note_model_unknown(scrapes);
        }
        self.bridge = Some(bridge);
    }

    fn stop_bridge(&mut self) {
        let clocks = self.clocks();
        if let Some(bridge) = &mut self.bridge {
            bridge.close(clocks);
        }
        let collector = std::mem::take(&mut self.collector);
        self.run_until(self.now + FLUSH_TIME);
        self.collector = collector;
        self.commit();
        self.end_bridge();
    }

    /// All that was not committed is gone.
    fn end_bridge(&mut self) {
        let Some(bridge) = self.bridge.take() else { return };
        trace!("the bridge ends with {} points unsent", bridge.outbox.points());
        self.checker.note_run(&bridge);
        self.checker.note_bridge_end(self.settings.temporality, &self.backend);
        self.is_doomed = false;
        self.bridge_returns = self.scrapes_from_now(&[0, 0, 2, 8]);
    }

    fn commit(&mut self) {
        let clocks = self.clocks();
        if let Some(bridge) = &mut self.bridge {
            bridge.commit(&mut self.disk, clocks);
            self.checker.note_commit();
        }
    }

    /// Lets one interval pass, and scrapes.
    fn interval(&mut self, is_calm: bool) {
        let jitter = self.random.u64(0..50) * MILLISECOND;
        self.run_until(self.now + self.scenario.interval + jitter);
        self.address.run(&self.scenario, self.now, is_calm, &mut self.random, &mut self.checker);
        let page = self.address.answer(&self.scenario, is_calm, &mut self.random);
        if self.bridge.is_none() && self.now >= self.bridge_returns {
            self.start_bridge();
        }
        if self.scenario.through_collector || self.bridge.is_some() {
            let shown = page.as_ref().map(|page| (page.process, page.truth.totals(), page.defect));
            trace!("{} s: {shown:?}", self.now / SECOND % 100_000);
            self.checker.note_page(page.as_ref());
        }
        let engine_time = page.as_ref().map(|_| self.address.date(self.now));
        let context = ScrapeContext { engine_time, ..self.context() };
        let clocks = self.clocks();
        if self.scenario.through_collector {
            self.collector.scrape(page.as_ref(), &self.scenario, self.now, is_calm, &mut self.random);
        } else if let Some(bridge) = &mut self.bridge {
            bridge.scrape(page.as_ref(), context, clocks);
        }
    }

    /// Lets the receiver and the outbox work.
    fn run_until(&mut self, end: Nanos) {
        while self.now < end {
            self.deliver_requests();
            let clocks = self.clocks();
            let Some(bridge) = &mut self.bridge else { break };
            let wait = match bridge.outbox.next_step(clocks) {
                NextStep::Send(attempt) => {
                    self.send(&attempt.bytes);
                    continue;
                }
                NextStep::Merge(job) => {
                    bridge.outbox.finish_merge(job.run());
                    continue;
                }
                NextStep::Wait(wait) => nanos(wait),
                NextStep::Idle => Nanos::MAX,
            };
            let until_receiver = bridge.receiver_due().map_or(Nanos::MAX, |due| due.saturating_sub(clocks.monotonic));
            let until_collector = if self.collector.is_empty() { Nanos::MAX } else { 5 * SECOND };
            if bridge.outbox.is_empty() && self.collector.is_empty() {
                self.checker.note_all_delivered();
            }
            let wait = wait.min(until_receiver).min(until_collector).min(end - self.now).max(MILLISECOND);
            if wait >= SECOND {
                self.commit();
            }
            self.now += wait;
        }
        self.now = self.now.max(end);
    }

    fn deliver_requests(&mut self) {
        let clocks = self.clocks();
        let Some(bridge) = self.bridge.as_mut().filter(|_| self.scenario.through_collector) else { return };
        if self.now < self.refuses_until {
            bridge.refuse_request(clocks);
        } else {
            for request in self.collector.take_due(self.now, self.bridge_started) {
                bridge.receive(Some(request), clocks);
                // A request is acknowledged only once it is stored.
                bridge.commit(&mut self.disk, clocks);
            }
        }
        bridge.receive(None, clocks);
    }

    fn send(&mut self, request: &[u8]) {
        self.commit();
        let answer = self.backend.receive(request, self.now, !self.is_doomed, &mut self.random);
        self.now += 10 * MILLISECOND;
        if self.is_doomed {
            return self.end_bridge();
        }
        let clocks = self.clocks();
        let status = StatusCode::from_u16(answer.status).unwrap();
        let reply = Reply::from_http(status, &HeaderMap::new(), answer.body.as_bytes(), clocks.wall);
        if let Some(bridge) = &mut self.bridge {
            bridge.outbox.settle(reply.outcome, clocks);
        }
        self.commit();
    }

    /// All faults end, and the bridge gets the time to deliver what it has.
    fn settle(&mut self) -> Result<(), String> {
        trace!("calm");
        self.backend.end_outage();
        self.is_doomed = false;
        self.refuses_until = 0;
        self.bridge_returns = 0;
        for _ in 0..CALM_SCRAPES {
            self.interval(true);
        }
        if self.scenario.balancer.is_none() && self.bridge.as_ref().is_some_and(|bridge| bridge.is_stopped) {
            for _ in 0..40 {
                self.interval(true);
            }
        }
        self.run_until(self.now + 200 * SECOND);
        let bridge = self.bridge.as_ref().unwrap();
        self.checker.note_run(bridge);
        match bridge.outbox.points() {
            0 => Ok(()),
            points => Err(format!("{points} points are never delivered")),
        }
    }
}
