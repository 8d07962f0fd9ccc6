//! The example Collector configurations: a real Collector scrapes and sends through the bridge, or only takes its output.

use std::net::SocketAddr;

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

    /// Empty pages, then the captures, then one server restarts and does its work again.
    fn books(&self) -> Books {
        let page = |name: &str| read(&format!("tests/fixtures/pages/{name}.prom"));
        let seen = || {
            std::thread::scope(|scope| {
                self.engines.iter().for_each(|engine| drop(scope.spawn(|| engine.wait_until_seen())))
            })
        };
        seen();
        self.engines.iter().zip(PAGES).for_each(|(engine, name)| engine.show(page(name)));
        seen();
        self.engines[0].go_down();
        self.engines[0].show_and_wait(page("vllm-0.36.0-idle"));
        self.engines[0].show_and_wait(page("vllm-0.36.0"));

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
