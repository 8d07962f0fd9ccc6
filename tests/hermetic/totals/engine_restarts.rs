//! Three restarts of one engine: no token is lost, and none is taken for a balancer's.

use std::time::Duration;

use super::pages::{MILLION, STEP, llamacpp, rising, seconds_ago, sglang, vllm};
use super::trial::{settle, target, under_both_temporalities};
use crate::support::names::{INPUT, OUTPUT};
use crate::support::{Reply, ScriptedEngine};

/// The first process is seen to count six steps, and each of the three after it counts seven from zero.
const TRUTH: u64 = 6 * STEP + 3 * 7 * STEP;

fn counts_of(process: u64) -> impl Iterator<Item = u64> {
    rising(if process == 0 { MILLION } else { STEP }, 6)
}

#[test]
fn an_engine_whose_clock_is_two_minutes_behind() {
    const LAG: Duration = Duration::from_secs(120);
    let pages = |process: u64, age: f64| {
        let started = seconds_ago(LAG.as_secs_f64() + age);
        counts_of(process).map(move |tokens| vllm(started, tokens).clock_behind(LAG))
    };
    under_both_temporalities(|mut trial| {
        let engine = ScriptedEngine::playing(pages(0, 3600.));
        trial.start(&target(&engine));
        for process in 1..=3 {
            engine.play([Reply::status(503).clock_behind(LAG)]);
            // The `Date` header has whole seconds, and no engine restarts faster than that.
            std::thread::sleep(Duration::from_secs(1));
            engine.play(pages(process, 0.));
        }
        settle(&engine);
        assert!(!trial.warns_of("load_balancer"));
        trial.stop_and_expect(INPUT, TRUTH);
    });
}

fn check_restarts_between_scrapes(name: &str, page: fn(u64, u64) -> Reply) {
    under_both_temporalities(|mut trial| {
        let pages = |process| counts_of(process).map(move |tokens| page(process, tokens));
        let engine = ScriptedEngine::playing((0..=3).flat_map(pages));
        trial.start(&target(&engine));
        settle(&engine);
        assert!(!trial.warns_of("load_balancer"));
        trial.stop_and_expect(name, TRUTH);
    });
}

#[test]
fn llamacpp_between_scrapes() {
    check_restarts_between_scrapes(OUTPUT, llamacpp);
}

#[test]
fn sglang_between_scrapes() {
    check_restarts_between_scrapes(INPUT, sglang);
}
