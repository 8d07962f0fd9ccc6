//! Seeded runs of the pipeline and the outbox against simulated engines and a backend that misbehaves.
//!
//! Time is simulated, so a run covers outages of hours. At the end the backend must hold what the scrapes saw.

use std::time::Duration;

use fastrand::Rng;
use genai_bridge::commands::demo::{Dialect, Simulation, Truth};
use genai_bridge::output::{Caps, ExportOutcome, Outbox, Snapshot};
use genai_bridge::pipeline::ledger::{ExportOptions, Ledger, ScrapeContext};
use genai_bridge::pipeline::page::Format;
use genai_bridge::pipeline::plan::Options;
use genai_bridge::pipeline::{Pipeline, TargetIdentity, TargetState};
use genai_bridge::support::otlp::{Request, Temporality};
use prost::Message;

use crate::rig::{CATALOG, SECOND};
use crate::support::Books;
use crate::support::names::*;

const MAX_AGE: u64 = 45 * 60 * SECOND;
const CAPS: Caps =
    Caps { batch_bytes: 20_000, batch_points: 60, queue_bytes: 150_000, max_age: Duration::from_nanos(MAX_AGE) };

struct Server {
    simulation: Simulation,
    identity: TargetIdentity,
    state: TargetState,
}

struct World {
    random: Rng,
    style: ExportOptions,
    pipeline: Pipeline,
    servers: Vec<Server>,
    /// Of the servers that have vanished.
    gone: Vec<Truth>,
    outbox: Outbox,
    books: Books,
    now: u64,
    /// Points that entered the outbox and are not counted by it yet.
    produced: u64,
}

impl World {
    fn new(seed: u64, temporality: Temporality) -> Self {
        let style = ExportOptions { temporality, stale_markers: true };
        let (pipeline, outbox) =
            (Pipeline::new(CATALOG.clone(), Options::default(), style), Outbox::new(CAPS, Snapshot::default()));
        let (servers, gone, books) = Default::default();
        let mut world = Self {
            random: Rng::with_seed(seed),
            style,
            pipeline,
            servers,
            gone,
            outbox,
            books,
            now: 1_000_000 * SECOND,
            produced: 0,
        };
        (0..2).for_each(|_| world.add_server());
        world
    }

    fn add_server(&mut self) {
        let simulation =
            Simulation::new(if self.random.bool() { Dialect::Vllm } else { Dialect::Sglang }, self.random.u64(..));
        let identity = TargetIdentity {
            id: format!("server-{}", self.servers.len() + self.gone.len()),
            ..TargetIdentity::default()
        };
        let page = simulation.page();
        self.servers.push(Server { simulation, identity, state: TargetState::default() });
        self.scrape(self.servers.len() - 1, Some(&page));
    }

    fn scrape(&mut self, index: usize, page: Option<&str>) {
        self.now += 5 * SECOND;
        let Server { identity, state, .. } = &mut self.servers[index];
        let context = ScrapeContext { not_before: self.outbox.not_before(), ..ScrapeContext::at(self.now) };
        let export = match page.map(|page| self.pipeline.read(state, identity, page.as_bytes(), Format::Text).unwrap())
        {
            Some(scrape) => self.pipeline.record(state, identity, &scrape.page, context).export,
            None => self.pipeline.fail(state, context),
        };
        if let Some(export) = export {
            self.produced += export.points as u64;
            self.outbox.push(&identity.id, export.into(), self.now);
        }
        assert!(self.outbox.bytes() < 3 * CAPS.queue_bytes, "the queue is unbounded");
    }

    fn scrape_whole(&mut self, index: usize) {
        let page = self.servers[index].simulation.page();
        self.scrape(index, Some(&page));
    }

    fn engine_event(&mut self) {
        let index = self.random.usize(..self.servers.len());
        self.servers[index].simulation.serve(self.random.u64(0..4));
        match self.random.u8(0..40) {
            0..=2 => {
                // Only what was counted after the last scrape is lost with an engine, so scrape it first.
                self.servers[index].simulation.serve(30);
                self.scrape_whole(index);
                self.scrape(index, None);
                self.servers[index].simulation.restart();
                self.servers[index].simulation.serve(1);
            }
            3 => {
                self.scrape_whole(index);
                self.scrape(index, None);
                let server = self.servers.remove(index);
                self.outbox.forget(&server.identity.id);
                self.gone.push(server.simulation.truth);
                return self.add_server();
            }
            4..=6 => return self.scrape(index, None),
            7..=12 => {
                let label = self
                    .random
                    .choice(["engine=\"1\"", "is_streaming=\"false\"", "tp_rank=\"0\"", "_tokens_total"])
                    .unwrap();
                let page: String = self.servers[index]
                    .simulation
                    .page()
                    .split_inclusive('\n')
                    .filter(|line| !line.contains(label))
                    .collect();
                return self.scrape(index, Some(&page));
            }
            _ => {}
        }
        self.scrape_whole(index);
    }

    /// As after `kill -9`: only what the store holds is left.
    fn restart_bridge(&mut self) {
        let counts = self.outbox.counts();
        self.produced -= counts.sent + counts.merged;
        self.outbox = Outbox::new(CAPS, self.outbox.snapshot());
        self.pipeline = Pipeline::new(CATALOG.clone(), Options::default(), self.style);
        for server in &mut self.servers {
            let stored = server.state.ledger.store().unwrap();
            server.state = TargetState::default();
            server.state.ledger = Ledger::restore(&stored).unwrap();
        }
    }

    /// Without a verdict, the bridge dies before it hears one.
    fn attempt(&mut self, stores: bool, verdict: Option<ExportOutcome>) {
        self.now += 2 * SECOND;
        let Some(batch) = self.outbox.begin_attempt(self.now) else { return };
        assert!(batch.bytes.len() <= CAPS.batch_bytes && batch.points <= CAPS.batch_points);
        assert!(
            batch.decode().iter().all(|flat| (self.now - MAX_AGE..=self.now).contains(&flat.point.time())),
            "a point is too old"
        );
        if stores {
            self.books.enter(&Request::decode(batch.bytes).unwrap());
        }
        match verdict {
            Some(verdict) => drop(self.outbox.settle(verdict, self.now)),
            None => self.restart_bridge(),
        }
    }

    fn drain(&mut self) {
        while !self.outbox.is_empty() {
            self.attempt(true, Some(ExportOutcome::Accepted { rejected: 0 }));
        }
    }
}

fn backend_ends_with_the_truth(seed: u64, temporality: Temporality) {
    let mut world = World::new(seed, temporality);
    for _ in 0..8 {
        let outage = world
            .random
            .choice([ExportOutcome::Busy { wait: None }, ExportOutcome::Refused, ExportOutcome::TooLarge])
            .unwrap();
        let pace = world.random.choice([0, 0, 10 * 60 * SECOND]).unwrap();
        for _ in 0..world.random.u8(0..30) {
            world.now += pace;
            world.engine_event();
            if world.random.bool() {
                world.attempt(false, Some(outage));
            }
        }
        for _ in 0..world.random.u8(0..15) {
            world.engine_event();
            let stores = world.random.bool();
            match world.random.u8(0..6) {
                0 => world.attempt(stores, Some(ExportOutcome::Unknown { wait: None })),
                1 if temporality == Temporality::Delta => world.attempt(stores, None),
                2 => world.attempt(false, Some(outage)),
                _ => world.attempt(true, Some(ExportOutcome::Accepted { rejected: 0 })),
            }
        }
        // A batch that stays in doubt for longer than the maximum age is the one accepted loss.
        world.drain();
    }
    (0..world.servers.len()).for_each(|index| world.scrape_whole(index));
    world.drain();

    assert!(world.books.faults.is_empty(), "seed {seed}: {:#?}", world.books.faults);
    let truths: Vec<Truth> = world.servers.iter().map(|server| server.simulation.truth).chain(world.gone).collect();
    let truth = |read: fn(&Truth) -> u64| Some(truths.iter().map(read).sum::<u64>() as f64);
    let expected = [
        (INPUT, truth(|truth| truth.input_tokens)),
        (OUTPUT, truth(|truth| truth.output_tokens)),
        (FINISHED, truth(|truth| truth.requests)),
        (QUEUE, truth(|truth| truth.requests)),
        (TPOT, truth(|truth| truth.longer_requests)),
    ];
    assert_eq!(expected.map(|(name, _)| (name, world.books.total(name))), expected, "seed {seed}");
    let counts = world.outbox.counts();
    assert_eq!((counts.sent + counts.merged, counts.rejected, counts.expired), (world.produced, 0, 0), "seed {seed}");
}

#[test]
fn delta() {
    (0..12).for_each(|seed| backend_ends_with_the_truth(seed, Temporality::Delta));
}

#[test]
fn cumulative() {
    (0..12).for_each(|seed| backend_ends_with_the_truth(seed, Temporality::Cumulative));
}

#[test]
fn a_backend_that_swallows_requests_for_hours_costs_one_batch() {
    let mut world = World::new(1, Temporality::Delta);
    world.drain();
    let mut lost = None;
    for _ in 0..40 {
        world.servers[0].simulation.serve(1);
        world.scrape_whole(0);
        world.attempt(false, Some(ExportOutcome::Unknown { wait: None }));
        lost = lost.or(Some(world.servers[0].simulation.truth.input_tokens));
        world.now += 10 * 60 * SECOND;
    }
    world.drain();
    assert_eq!(world.books.total(INPUT), Some((world.servers[0].simulation.truth.input_tokens - lost.unwrap()) as f64));
    assert!(world.outbox.counts().expired > 0);
}
