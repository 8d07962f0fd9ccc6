//! One address that hides several servers: never more than they counted, and the bridge says so.

use super::pages::{MILLION, old_sglang, seconds_ago, sglang, vllm};
use super::trial::{history, target, under_both_temporalities};
use crate::support::names::INPUT;
use crate::support::{Reply, ScriptedEngine, wait_until};

/// What each server counts between two scrapes of the balancer.
const TRAFFIC: u64 = 10;
const STARTING_COUNTS: [u64; 3] = [MILLION, 5 * MILLION, 3 * MILLION];

/// `route` gives the server for each scrape, or `None` for a dead one; `page` makes a server's page from its count.
fn check_balancer(
    servers: u64,
    busy_scrapes: u64,
    route: impl Fn(u64) -> Option<u64> + Sync,
    page: impl Fn(u64, u64) -> Reply + Sync,
) {
    let reply = |scrape: u64| match route(scrape) {
        Some(server) => page(server, STARTING_COUNTS[server as usize] + TRAFFIC * scrape.min(busy_scrapes)),
        None => Reply::status(502),
    };
    under_both_temporalities(|mut trial| {
        // The balancer goes on switching after the traffic has ended, for longer than any test waits.
        let balancer = ScriptedEngine::playing((0..5000).map(reply));
        trial.start(&target(&balancer));
        wait_until("the end of the traffic", || balancer.scrapes() as u64 > busy_scrapes + 5);
        wait_until("the warning", || trial.warns_of("load_balancer"));
        assert!(trial.readings_left_out() > 0.);
        assert!(trial.bridge().log().contains("balancer"));

        let books = trial.stop();
        let truth = servers * TRAFFIC * busy_scrapes;
        assert!(books.billed(INPUT) <= truth as f64, "more than {truth}: {}", history(&books, INPUT));
    });
}

fn two_and_a_dead_one(scrape: u64) -> Option<u64> {
    Some(scrape % 3).filter(|server| *server < 2)
}

fn sticky(scrape: u64) -> Option<u64> {
    Some(scrape / 22 % 2)
}

/// Each server started an hour after the one before it.
fn vllm_servers() -> impl Fn(u64, u64) -> Reply {
    let first_start = seconds_ago(86_400.);
    move |server, tokens| vllm(first_start + 3600. * server as f64, tokens)
}

#[test]
fn two_sglang_servers_and_a_dead_one() {
    check_balancer(2, 50, two_and_a_dead_one, sglang);
}

#[test]
fn two_servers_without_an_identity_and_a_dead_one() {
    check_balancer(2, 50, two_and_a_dead_one, |_, tokens| old_sglang(tokens));
}

#[test]
fn three_vllm_servers_with_start_times() {
    check_balancer(3, 50, |scrape| Some(scrape % 3), vllm_servers());
}

#[test]
fn sglang_servers_that_switch_every_22_scrapes() {
    check_balancer(2, 100, sticky, sglang);
}

#[test]
fn vllm_servers_that_switch_every_22_scrapes() {
    check_balancer(2, 100, sticky, vllm_servers());
}

#[test]
fn five_servers_without_an_identity_in_rising_order() {
    let page = |scrape: u64| old_sglang((1 + scrape % 5) * MILLION + TRAFFIC * scrape.min(50));
    under_both_temporalities(|mut trial| {
        let balancer = ScriptedEngine::playing((0..5000).map(page));
        trial.start(&target(&balancer));
        wait_until("the warning", || trial.warns_of("load_balancer"));
        let books = trial.stop();
        assert!(books.billed(INPUT) <= (5 * TRAFFIC * 50) as f64, "{}", history(&books, INPUT));
    });
}
