//! Runs the real pipeline, receiver, outbox and store through random histories, on simulated time.
//!
//! One seed decides a whole `history`: its `scenario`, what the `server` behind one address does, how its pages reach
//! the `bridge`, directly or through a `collector`, and how the `backend` answers. The `checker` keeps the truth from
//! those events alone, and holds the backend's totals against the three promises.
//!
//! `HISTORIES` is how many to run, and `SEED` replays one and prints all that happens in it. `SCRAPES` cuts
//! it short, to find the scrape at which it goes wrong.

mod backend;
mod bridge;
mod checker;
mod collector;
mod history;
mod page;
mod received_waivers;
mod scenario;
mod server;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

const QUICK_SET: u64 = 400;

/// Prints a line of the history that is being replayed.
#[macro_export]
macro_rules! trace {
    ($($line:tt)*) => {
        if $crate::REPLAYED.is_some() {
            println!($($line)*);
        }
    };
}

pub static REPLAYED: std::sync::LazyLock<Option<u64>> = std::sync::LazyLock::new(|| variable("SEED"));

fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("not a number"))
}

#[test]
fn every_history_keeps_the_three_promises() {
    let seeds = REPLAYED.map_or(0..variable("HISTORIES").unwrap_or(QUICK_SET), |seed| seed..seed + 1);
    let most_scrapes = variable("SCRAPES").map_or(usize::MAX, |scrapes| scrapes as usize);
    let next_seed = AtomicU64::new(seeds.start);
    let outcomes = Mutex::new(BTreeMap::<String, u64>::new());
    let faults = Mutex::new(BTreeMap::new());
    let run_some = || {
        while let Some(seed) = Some(next_seed.fetch_add(1, Ordering::Relaxed)).filter(|seed| seeds.contains(seed)) {
            match std::panic::catch_unwind(|| history::run(seed, most_scrapes))
                .unwrap_or_else(|_| Err("it panicked".into()))
            {
                Ok(outcome) => *outcomes.lock().unwrap().entry(outcome).or_default() += 1,
                Err(fault) => drop(faults.lock().unwrap().insert(seed, fault)),
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(run_some);
        }
    });

    let outcomes = outcomes.into_inner().unwrap();
    for (outcome, histories) in &outcomes {
        println!("{histories:>7}  {outcome}");
    }
    let faults = faults.into_inner().unwrap();
    for (seed, fault) in faults.iter().take(400) {
        println!("SEED={seed}: {fault}");
    }
    assert!(faults.is_empty(), "{} of {} histories broke a promise", faults.len(), seeds.end - seeds.start);
    // A checker that excused most histories would prove little.
    let exact = outcomes.get(checker::EXACT).copied().unwrap_or(0);
    assert!(REPLAYED.is_some() || 2 * exact > seeds.end, "only {exact} histories were held to the exact total");
}
