//! Two targets on one socket.

use std::sync::{Arc, Mutex};

use super::pages::{MILLION, rising, seconds_ago, sglang, vllm};
use super::trial::{settle, under_both_temporalities};
use crate::support::names::INPUT;
use crate::support::{Reply, ScriptedEngine, serve_by_hand, wait_until};

/// With ids of their own, since `localhost` and its address would otherwise get the same one.
fn by_name_and_by_address(port: u16) -> String {
    let entry = |host: &str| format!("{{ url: '{host}:{port}', resource: {{ service.instance.id: at-{host} }} }}");
    format!("targets: [{}, {}]", entry("localhost"), entry("127.0.0.1"))
}

fn check_listed_twice(page: impl Fn(u64) -> Reply + Sync) {
    under_both_temporalities(|mut trial| {
        // Whichever target is kept has seen the starting count.
        let counts = [MILLION; 3].into_iter().chain(rising(MILLION, 10));
        let engine = ScriptedEngine::playing(counts.map(&page));
        trial.start(&by_name_and_by_address(engine.address.port()));
        // Once for each target.
        settle(&engine);
        settle(&engine);
        let is_reported = trial.warns_of("duplicate_target");
        trial.stop_and_expect(INPUT, 1000);
        assert!(is_reported);
    });
}

#[test]
fn one_vllm_server_listed_by_name_and_by_address_counts_once() {
    let started = seconds_ago(3600.);
    check_listed_twice(|tokens| vllm(started, tokens));
}

#[test]
fn one_sglang_server_listed_by_name_and_by_address_counts_once() {
    check_listed_twice(|tokens| sglang(0, tokens));
}

#[test]
fn two_virtual_hosts_on_one_socket_both_count() {
    under_both_temporalities(|mut trial| {
        let started = seconds_ago(3600.);
        let scrapes = Arc::new(Mutex::new([0; 2]));
        let counted = scrapes.clone();
        let proxy = serve_by_hand(move |request, stream| {
            if !request.starts_with("GET /metrics") {
                return Reply::status(404).write_to(stream);
            }
            let host = if request.contains("host: localhost") { 0 } else { 1 };
            let mut scrapes = counted.lock().unwrap();
            let tokens = [MILLION, 2 * MILLION][host] + 100 * scrapes[host].min(10);
            scrapes[host] += 1;
            vllm(started + 60. * host as f64, tokens).write_to(stream)
        });
        trial.start(&by_name_and_by_address(proxy.port()));
        wait_until("both scripts to end", || scrapes.lock().unwrap().iter().all(|scrapes| *scrapes > 15));
        assert!(!trial.warns_of("duplicate_target"));
        trial.stop_and_expect(INPUT, 2000);
    });
}
