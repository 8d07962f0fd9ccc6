//! Three bridges that watch one engine, each with a real Collector behind it.
//!
//! Two scrape the engine, one for each temporality. The third takes what another Collector scrapes.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use super::Totals;
use super::engine::MODEL;
use crate::peers::{FileCollector, collector};
use crate::support::names::*;
use crate::support::{Folder, Process, free_address, run_bridge, wait_until};

pub const PATIENT_SCRAPES: &str = "scrape: { timeout: 60s }";

/// Only there to end a failing test.
const LONGEST_WAIT: Duration = Duration::from_secs(180);

struct Observer {
    name: &'static str,
    bridge: Process,
    backend: FileCollector,
    /// How much it had logged when the engine last came up.
    earlier_log: usize,
    /// The attributes that the token counters must have.
    attributes: Vec<(&'static str, &'static str)>,
}

impl Observer {
    fn start(name: &'static str, arguments: &[&str], provider: &'static str, folder: &Folder) -> Self {
        let backend = FileCollector::start();
        let mut command = run_bridge(&["--interval", "1s", "--endpoint", &backend.grpc.to_string()]);
        command.args(["--config", &folder.path("bridge.yaml")]).args(arguments);
        let bridge = Process::start(command.env("XDG_STATE_HOME", folder.path(name)));
        bridge.status_address();
        let attributes = vec![("gen_ai.provider.name", provider), ("gen_ai.request.model", MODEL)];
        Self { name, bridge, backend, earlier_log: 0, attributes }
    }

    /// Each total that is not as expected, in words.
    fn differences(&self, totals: &Totals) -> Vec<String> {
        let books = self.backend.books();
        books.assert_sound();
        let rows = [
            (INPUT, &self.attributes[..], totals.input),
            (OUTPUT, &self.attributes, totals.output),
            (CACHED, &self.attributes, totals.cached),
            (FINISHED, &self.attributes, totals.finished),
            (DURATION, &self.attributes, totals.finished),
            (TTFT, &self.attributes, totals.first_tokens),
            (RESPONSES, &[("inference.http.status_class", "4xx")], totals.refused),
            // Nothing may be counted under other attributes.
            (INPUT, &[], totals.input),
            (OUTPUT, &[], totals.output),
        ];
        let mut differences = Vec::new();
        for (instrument, attributes, expected) in rows {
            let received = books.billed_of(instrument, attributes);
            if received != expected {
                differences.push(format!("{}: {instrument} {attributes:?} is {received}, not {expected}", self.name));
            }
        }
        differences
    }
}

pub struct Observers {
    all: [Observer; 3],
    _scraper: Process,
    _folder: Folder,
}

impl Observers {
    pub fn start(engine: SocketAddr, provider: &'static str) -> Self {
        let folder = Folder::new();
        folder.write("bridge.yaml", PATIENT_SCRAPES);
        let target = engine.to_string();
        let receiver = free_address().to_string();
        let cumulative = Observer::start("cumulative", &[&target], provider, &folder);
        let delta = Observer::start("delta", &[&target, "--temporality", "delta"], provider, &folder);
        let mut hop = Observer::start("hop", &["--receive", &receiver, "--temporality", "delta"], provider, &folder);
        hop.attributes.push(("team", "search"));
        let configuration = format!(
            "receivers: {{ prometheus: {{ config: {{ scrape_configs: [{{ job_name: engines, scrape_interval: 2s, \
               static_configs: [{{ targets: ['{engine}'], labels: {{ team: search }} }}] }}] }} }} }}\n\
             exporters: {{ otlp_grpc: {{ endpoint: '{receiver}', tls: {{ insecure: true }} }} }}\n\
             service: {{ pipelines: {{ metrics: {{ receivers: [prometheus], exporters: [otlp_grpc] }} }} }}"
        );
        let scraper = collector(&folder, "scraper.yaml", &configuration);
        Self { all: [cumulative, delta, hop], _scraper: scraper, _folder: folder }
    }

    pub fn wait_until_target_is_up(&mut self, is_up: bool) {
        let expected = if is_up { 1.0 } else { 0.0 };
        for observer in &mut self.all {
            wait_until(&format!("{}: target.up to be {expected}", observer.name), || {
                observer.bridge.own_metric(&["target_up"]) == Some(expected)
            });
            observer.earlier_log = observer.bridge.log().len();
        }
    }

    #[track_caller]
    pub fn wait_for_total(&self, instrument: &str, total: f64) {
        wait_until(&format!("{instrument} to reach {total}"), || {
            self.all.iter().any(|observer| observer.backend.books().billed(instrument) >= total)
        });
    }

    #[track_caller]
    pub fn wait_for_totals(&self, totals: &Totals) {
        for observer in &self.all {
            let started = Instant::now();
            loop {
                let differences = observer.differences(totals);
                if differences.is_empty() {
                    break;
                }
                assert!(started.elapsed() < LONGEST_WAIT, "{differences:#?}");
                std::thread::sleep(Duration::from_millis(500));
            }
        }
    }

    #[track_caller]
    pub fn assert_no_alarm(&self) {
        for observer in &self.all {
            let warnings = observer.bridge.own_metric(&["target_warning"]).unwrap_or(0.0);
            assert_eq!(warnings, 0.0, "{}: {}", observer.name, observer.bridge.page("/status.json").1);

            // An alarm may have come and gone. The Collector's own scrape may time out on a busy machine.
            let log = observer.bridge.log();
            let is_alarm = |line: &str| line.contains("WARN") && !line.contains("the sender's scrape failed");
            assert!(!log[observer.earlier_log..].lines().any(is_alarm), "{}: {log}", observer.name);
        }
    }

    /// What the bridges export as they end must change no total.
    pub fn stop_and_compare(self, totals: &Totals) {
        for mut observer in self.all {
            assert!(observer.bridge.stop().success());
            observer.backend.stop();
            assert_eq!(observer.differences(totals), [""; 0]);
        }
    }
}
