//! The example Collector configurations: a real Collector scrapes and sends through the bridge, or only takes its output.

use std::net::SocketAddr;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::peers::{collector, written_books};
use crate::support::names::*;
use crate::support::{Books, Engine, Folder, Process, free_address, in_project, run_bridge, wait_until};

const PAGES: [&str; 8] = [
    "vllm-0.36.0",
    "vllm-0.36.0-dp8",
    "vllm-0.10.2-multiproc",
    "vllm-0.36.0-server-rust",
    "sglang-1.0.1",
    "sglang-1.0.1-tp4dp2",
    "sglang-1.0.1-priority",
    "sglang-1.0.1-prefill",
];

fn read(path: &str) -> String {
    std::fs::read_to_string(in_project(path)).unwrap()
}

/// The page with `value` on the lines whose names end in one of `suffixes`.
fn with_values(page: &str, suffixes: &[&str], value: u64) -> String {
    let rewrite = |line: &str| {
        let name = line.split(['{', ' ']).next().unwrap();
        match line.rsplit_once(' ') {
            Some((series, _)) if suffixes.iter().any(|suffix| name.ends_with(suffix)) => format!("{series} {value}\n"),
            _ => format!("{line}\n"),
        }
    };
    page.lines().map(rewrite).collect()
}

fn before_any_request(page: &str) -> String {
    with_values(page, &["_total", "_bucket", "_sum", "_count"], 0)
}

fn started_now(page: &str) -> String {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
    with_values(page, &["_created", "process_start_time_seconds"], now.as_secs())
}

/// A Collector with an example's configuration, changed only as `edits` say, and the bridge that goes with it.
struct Layout {
    folder: Folder,
    engines: Vec<Engine>,
    _processes: [Process; 2],
}

impl Layout {
    fn start(example: &str, temporality: &str, edits: &[(&str, &str)]) -> Self {
        let (folder, to_collector, to_bridge): (_, SocketAddr, SocketAddr) =
            (Folder::new(), free_address(), free_address());
        let engines: Vec<Engine> = PAGES.iter().map(|_| Engine::showing("")).collect();
        let urls: Vec<String> = engines.iter().map(Engine::url).collect();
        let mut command =
            run_bridge(&["--endpoint", &to_collector.to_string(), "--temporality", temporality, "--interval", "1s"]);
        if example.starts_with("around") {
            command.args(["--receive", &to_bridge.to_string()])
        } else {
            command.args(&urls)
        };
        let bridge = Process::start(command.env("XDG_STATE_HOME", folder.path("state")));

        let mut configuration = read(&format!("examples/collector/{example}.yaml"))
            .replace(
                "[\"localhost:8000\"]",
                &format!("{urls:?}\n              labels: {{ team: search, pod: engine-0 }}"),
            )
            .replace("localhost:4317", &to_collector.to_string())
            .replace("localhost:4319", &to_bridge.to_string())
            .replace("./metrics.json", &folder.path("out.json"))
            .replace("15s", "2s");
        for (from, to) in edits {
            assert!(configuration.contains(from));
            configuration = configuration.replace(from, to);
        }
        let collector = collector(&folder, "collector.yaml", &configuration);
        Self { folder, engines, _processes: [bridge, collector] }
    }

    /// The servers before their first request, then the captures, then one server restarts and does its work again.
    fn books(&self) -> Books {
        let pages = PAGES.map(|name| read(&format!("tests/fixtures/pages/{name}.prom")));
        let seen = || {
            std::thread::scope(|scope| {
                for engine in &self.engines {
                    scope.spawn(|| engine.wait_until_seen());
                }
            })
        };
        for (engine, page) in self.engines.iter().zip(&pages) {
            engine.show(before_any_request(page));
        }
        seen();
        seen();
        for (engine, page) in self.engines.iter().zip(&pages) {
            engine.show(page);
        }
        seen();
        self.engines[0].go_down();
        let restarted = started_now(&pages[0]);
        self.engines[0].show_and_wait(before_any_request(&restarted));
        self.engines[0].show_and_wait(restarted);

        let books = || written_books(&self.folder.path("out.json"));
        wait_until("the last totals", || books().total(INPUT) >= Some(INPUT_TOKENS));
        books()
    }
}

/// Of the captures' workloads, the prefill worker's aside, and the one after the restart.
const INPUT_TOKENS: f64 = (118_936 + 1_012_776 + 118_936 + 18_685 + 284_244 + 586_487 + 288_275 + 118_936) as f64;

fn totals(books: &Books) -> Vec<(String, Option<f64>, Option<i64>)> {
    books.assert_sound();
    let mut names: Vec<_> = books
        .streams
        .keys()
        .map(|stream| stream.name.clone())
        .filter(|name| !name.starts_with("genai_bridge"))
        .collect();
    names.dedup();
    let rounded = |total: f64| (total * 1e3).round() / 1e3;
    let row = |name: String| {
        (name.clone(), books.total(&name).map(rounded), books.sum_of(&name, &[]).map(|sum| sum.round() as i64))
    };
    // An empty page's `up` and `scrape_*` are forwarded, as no engine has shown itself yet.
    names.into_iter().filter(|name| name.contains('.')).map(row).collect()
}

fn the_hop_gives_what_scraping_directly_gives(temporality: &str, edits: &[(&str, &str)]) {
    let direct = Layout::start("behind-the-bridge", temporality, &[]);
    let hop = Layout::start("around-the-bridge", temporality, edits);
    let (direct, hop) = std::thread::scope(|scope| {
        let direct = scope.spawn(|| direct.books());
        let hop = hop.books();
        (direct.join().unwrap(), hop)
    });
    assert_eq!(totals(&hop), totals(&direct));
    for stream in hop.streams.keys().filter(|stream| stream.attributes.contains_key("gen_ai.provider.name")) {
        let labels = ["team", "pod"].map(|name| stream.attributes.get(name).map(String::as_str));
        assert_eq!(labels, [Some("search"), Some("engine-0")], "{stream:?}");
    }
    assert_eq!(
        (hop.total(INPUT), hop.total(RUNNING)),
        (Some(INPUT_TOKENS), Some((12 + 95 + 12 + 16 + 32 + 16) as f64))
    );
    assert_eq!(
        hop.total_of(QUEUE, &[("service.name", "engines"), ("gen_ai.provider.name", "sglang")]),
        Some((334 + 672 + 337 + 344) as f64)
    );
}

#[test]
fn without_a_batch_processor_and_with_trimmed_suffixes() {
    the_hop_gives_what_scraping_directly_gives(
        "cumulative",
        &[("processors: [batch], ", ""), ("    config:", "    trim_metric_suffixes: true\n    config:")],
    );
}

#[test]
fn with_a_batch_processor_that_splits_every_scrape() {
    the_hop_gives_what_scraping_directly_gives("delta", &[("4000", "37")]);
}

#[test]
fn with_start_times_that_the_collector_makes_up() {
    the_hop_gives_what_scraping_directly_gives(
        "delta",
        &[
            ("processors:\n", "processors:\n  metric_start_time: { strategy: true_reset_point }\n"),
            ("processors: [batch]", "processors: [metric_start_time, batch]"),
        ],
    );
}
