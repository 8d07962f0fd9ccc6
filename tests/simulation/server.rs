//! The servers behind one address.

use fastrand::Rng;
use genai_bridge::support::time::{Nanos, SECOND};

use crate::checker::Checker;
use crate::page::{Counts, Defect, Page};
use crate::scenario::{Balancing, Fault, Identity, Scenario};
use crate::trace;

struct Process {
    number: usize,
    /// By the true time.
    start: Nanos,
    counts: Counts,
    /// What it had counted one and two scrapes of it ago.
    earlier: [Counts; 2],
    /// For how many more scrapes it loads its model.
    loading: u32,
}

pub struct Address {
    /// `None` is a dead server, for which a balancer answers 502.
    servers: Vec<Option<Process>>,
    processes: usize,
    scrapes: usize,
    /// How far the engines' clock is ahead.
    clock_error: i64,
    /// The defect of the next pages, and of how many.
    bad_pages: Option<(Defect, u32)>,
    /// The start of its container as the bridge has heard of it, and in how many scrapes it hears of a newer one.
    container_start: Nanos,
    container_news_in: u32,
}

impl Address {
    pub fn new(scenario: &Scenario, now: Nanos, random: &mut Rng, checker: &mut Checker) -> Self {
        let clock_error =
            if scenario.has(Fault::EngineClockOff) { random.choice([-120, 120, -7200]).unwrap() } else { 0 };
        let mut address = Self {
            servers: Vec::new(),
            processes: 0,
            scrapes: 0,
            clock_error: clock_error * SECOND as i64,
            bad_pages: None,
            container_start: 0,
            container_news_in: 0,
        };
        for _ in 0..scenario.balancer.map_or(1, |(_, servers)| servers) {
            let process = address.old_process(now, random, checker);
            address.servers.push(Some(process));
        }
        if scenario.balancer.is_some() && random.u8(0..3) == 0 {
            address.servers.push(None);
        }
        random.shuffle(&mut address.servers);
        address
    }

    /// One that has run for hours. No two have counted about as much.
    fn old_process(&mut self, now: Nanos, random: &mut Rng, checker: &mut Checker) -> Process {
        let tokens = [3, 1, 4, 2, 6, 5, 7][self.processes % 7] * 3_000_000 + random.u64(0..500_000);
        let counts = Counts { tokens: [tokens / 3, tokens - tokens / 3], requests: tokens / 200 };
        let start = now - random.u64(3_600..100_000) * SECOND;
        self.process(start, counts, checker)
    }

    fn process(&mut self, start: Nanos, counts: Counts, checker: &mut Checker) -> Process {
        checker.note_process(counts);
        self.processes += 1;
        Process { number: self.processes - 1, start, counts, earlier: [counts; 2], loading: 0 }
    }

    /// The settings now name another address.
    pub fn replace_server(&mut self, now: Nanos, random: &mut Rng, checker: &mut Checker) {
        self.servers = vec![Some(self.old_process(now, random, checker))];
        self.container_news_in = 0;
    }

    /// A new pod takes the place of the old one.
    pub fn start_pod(&mut self, now: Nanos, checker: &mut Checker) {
        self.servers = vec![Some(self.process(now, Counts::default(), checker))];
        self.container_news_in = 0;
    }

    /// What happens in the interval that ends `now`. A calm one has only the usual traffic.
    pub fn run(&mut self, scenario: &Scenario, now: Nanos, is_calm: bool, random: &mut Rng, checker: &mut Checker) {
        for position in 0..self.servers.len() {
            let Some(old) = &self.servers[position] else { continue };
            if !is_calm && scenario.strikes(Fault::EngineRestart, 14, random) {
                let keeps_counts =
                    !scenario.identity.has_start() && scenario.identity != Identity::Header && random.u8(0..8) == 0;
                let counts = if keeps_counts { old.counts } else { Counts::default() };
                let old_number = old.number;
                let mut process = self.process(now - scenario.interval / 2, counts, checker);
                process.loading = random.choice([0, 0, 1, 2, 6]).unwrap();
                trace!("process {old_number} restarts as {}, keeping its counts: {keeps_counts}", process.number);
                if keeps_counts {
                    checker.note_kept_counts(process.number, old_number);
                }
                self.servers[position] = Some(process);
                self.container_news_in = random.u32(0..3);
            }
            let Some(process) = self.servers[position].as_mut().filter(|process| process.loading == 0) else {
                continue;
            };
            let is_burst = !is_calm && scenario.strikes(Fault::Burst, 12, random);
            let tokens = match random.u8(0..6) {
                _ if is_burst => random.choice([30, 300, 3_000]).unwrap() * scenario.traffic,
                0 => 0,
                _ => random.u64(scenario.traffic / 2..scenario.traffic * 3 / 2),
            };
            let first_rank = random.u64(tokens / 3..=tokens * 2 / 3);
            process.counts.tokens[0] += first_rank;
            process.counts.tokens[1] += tokens - first_rank;
            process.counts.requests += tokens.div_ceil(200);
            checker.note_counts(process.number, process.counts, is_burst);
        }
    }

    /// `None` is a failed scrape.
    pub fn answer(&mut self, scenario: &Scenario, is_calm: bool, random: &mut Rng) -> Option<Page> {
        self.scrapes += 1;
        let turn = match scenario.balancer {
            None => 0,
            Some((Balancing::InTurn, _)) => self.scrapes,
            Some((Balancing::AtRandom, _)) => random.usize(..),
            Some((Balancing::Sticky(scrapes), _)) => self.scrapes / scrapes,
        };
        if is_calm {
            self.bad_pages = None;
        } else if self.bad_pages.is_none() && scenario.strikes(Fault::BadPage, 10, random) {
            use Defect::*;
            let defect = random.choice([Zeros, Zeros, Empty, CutOff, Stale, LacksRank, TooHigh]).unwrap();
            let repeats = matches!(defect, Zeros | Empty) && random.u8(0..4) == 0;
            self.bad_pages = Some((defect, if repeats { random.u32(2..7) } else { 1 }));
        }
        let position = turn % self.servers.len();
        let process = self.servers[position].as_mut()?;
        if self.container_news_in == 0 {
            self.container_start = process.start.saturating_add_signed(self.clock_error) / SECOND * SECOND;
        }
        self.container_news_in = self.container_news_in.saturating_sub(1);
        if process.loading > 0 {
            process.loading -= 1;
            return None;
        }
        if !is_calm && scenario.strikes(Fault::FailedScrape, 8, random) {
            return None;
        }

        let defect = self.bad_pages.map(|(defect, _)| defect);
        self.bad_pages = self.bad_pages.map(|(defect, left)| (defect, left - 1)).filter(|(_, left)| *left > 0);
        let shown = match defect {
            Some(Defect::Zeros) => Counts::default(),
            Some(Defect::Stale) => process.earlier[1],
            _ => process.counts,
        };
        process.earlier = [process.counts, process.earlier[0]];
        let wobble = if scenario.has(Fault::PassedThroughWobble) { random.u64(0..3_000_000) } else { 0 };
        Some(Page {
            identity: scenario.identity,
            process: process.number,
            start: process.start.saturating_add_signed(self.clock_error),
            truth: process.counts,
            shown,
            defect,
            passed_through: 9_000_000 + wobble,
        })
    }

    /// As in a `Date` header.
    pub fn date(&self, now: Nanos) -> Nanos {
        now.saturating_add_signed(self.clock_error) / SECOND * SECOND
    }

    pub fn container_start(&self) -> Nanos {
        self.container_start
    }
}
