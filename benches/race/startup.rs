//! `translate` and `inspect` on one page, from start to exit.

use std::time::Instant;

use crate::common::fixture;
use crate::support::{Folder, bridge, finish};

const RUNS: usize = 41;

pub fn run() {
    println!("\nstartup\n\n| Page | `translate` | `translate --output json` | `inspect` |\n|---|--:|--:|--:|");
    let folder = Folder::new();
    for name in ["vllm-0.36.0", "sglang-1.0.1", "vllm-0.36.0-dp8"] {
        let page = folder.write(name, fixture(name));
        let median = |command: &[&str]| {
            let once = |_| {
                let started = Instant::now();
                assert!(finish(bridge(command).arg(&page)).ok);
                started.elapsed()
            };
            let mut times: Vec<_> = (0..RUNS).map(once).collect();
            times.sort();
            format!("{:.1} ms", times[RUNS / 2].as_secs_f64() * 1e3)
        };
        println!(
            "| {name} | {} | {} | {} |",
            median(&["translate"]),
            median(&["translate", "--output", "json"]),
            median(&["inspect"])
        );
    }
}
