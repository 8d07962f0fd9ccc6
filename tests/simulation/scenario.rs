//! What a history is made of. Each takes a few kinds of fault at random, so that every mix of them comes up.

use fastrand::Rng;
use genai_bridge::support::otlp::Temporality;
use genai_bridge::support::time::{Nanos, SECOND};

/// What the server's pages show of its process.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Identity {
    /// vLLM in one process.
    Created,
    /// vLLM's Rust frontend.
    ProcessStart,
    /// llama.cpp.
    Header,
    /// SGLang, with its start-up time.
    Fingerprint,
    /// An older SGLang, whose process ids are the same at every start, as in a container.
    ReusedPids,
    /// vLLM with several processes.
    Nothing,
}

impl Identity {
    pub fn has_start(self) -> bool {
        matches!(self, Self::Created | Self::ProcessStart)
    }

    pub fn tells_processes_apart(self) -> bool {
        !matches!(self, Self::ReusedPids | Self::Nothing)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Balancing {
    InTurn,
    AtRandom,
    /// Switches after so many scrapes.
    Sticky(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    EngineRestart,
    Burst,
    BadPage,
    FailedScrape,
    EngineClockOff,
    PassedThroughWobble,
    ModelUnknown,
    Reload,
    OtherServer,
    BridgeRestart,
    BridgeKill,
    OtherTemporality,
    PodStartsWhileDown,
    BridgeClockStep,
    Outage,
    SmallQueue,
    SmallRequests,
    SplitScrape,
    RepeatedRequest,
    LateRequest,
    WrongTimestamp,
    LostAttribute,
    LongRefusal,
    PoisonedSender,
}

const OF_ANY_INPUT: [Fault; 12] = [
    Fault::EngineRestart,
    Fault::EngineRestart,
    Fault::Burst,
    Fault::BadPage,
    Fault::FailedScrape,
    Fault::PassedThroughWobble,
    Fault::BridgeRestart,
    Fault::BridgeKill,
    Fault::BridgeClockStep,
    Fault::Outage,
    Fault::SmallQueue,
    Fault::SmallRequests,
];
const OF_SCRAPING: [Fault; 6] = [
    Fault::EngineClockOff,
    Fault::ModelUnknown,
    Fault::Reload,
    Fault::OtherServer,
    Fault::OtherTemporality,
    Fault::PodStartsWhileDown,
];
const OF_RECEIVING: [Fault; 7] = [
    Fault::SplitScrape,
    Fault::RepeatedRequest,
    Fault::LateRequest,
    Fault::WrongTimestamp,
    Fault::LostAttribute,
    Fault::LongRefusal,
    Fault::PoisonedSender,
];

#[derive(Clone, Debug)]
pub struct Scenario {
    pub temporality: Temporality,
    pub backend_adds_repeats: bool,
    pub through_collector: bool,
    pub identity: Identity,
    /// The bridge knows when its container started, a little late.
    pub is_pod: bool,
    /// How the address picks among its servers, and how many it has.
    pub balancer: Option<(Balancing, usize)>,
    pub interval: Nanos,
    pub max_age: Nanos,
    /// Output tokens in a usual interval.
    pub traffic: u64,
    pub scrapes: usize,
    pub faults: Vec<Fault>,
}

impl Scenario {
    pub fn draw(random: &mut Rng) -> Self {
        use Identity::*;
        let through_collector = random.u8(0..4) == 0;
        let identity = match random.choice([Created, Created, ProcessStart, Header, Fingerprint, ReusedPids, Nothing]) {
            // A Collector passes no headers on.
            Some(Header) if through_collector => Fingerprint,
            identity => identity.unwrap(),
        };
        let balancing = [Balancing::InTurn, Balancing::AtRandom, Balancing::Sticky(random.usize(2..45))];
        let balancer = (random.u8(0..6) == 0).then(|| (random.choice(balancing).unwrap(), random.usize(2..5)));
        let of_input = if through_collector { &OF_RECEIVING[..] } else { &OF_SCRAPING[..] };
        let share = random.choice([0.1, 0.2, 0.4]).unwrap();
        Self {
            temporality: if random.bool() { Temporality::Delta } else { Temporality::Cumulative },
            backend_adds_repeats: random.bool(),
            through_collector,
            identity,
            is_pod: balancer.is_none() && !through_collector && random.u8(0..3) == 0,
            balancer,
            interval: random.choice([2, 15, 15, 60]).unwrap() * SECOND,
            max_age: random.choice([300, 2700]).unwrap() * SECOND,
            traffic: random.choice([20, 100, 2_000]).unwrap(),
            scrapes: random.usize(20..90),
            faults: OF_ANY_INPUT.iter().chain(of_input).copied().filter(|_| random.f64() < share).collect(),
        }
    }

    pub fn has(&self, fault: Fault) -> bool {
        self.faults.contains(&fault)
    }

    /// Whether the fault happens now, which it does once in about `scrapes` if the history has it.
    pub fn strikes(&self, fault: Fault, scrapes: u32, random: &mut Rng) -> bool {
        self.has(fault) && random.u32(0..scrapes) == 0
    }
}
