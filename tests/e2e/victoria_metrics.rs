//! Live delta export into a real VictoriaMetrics, which stores each delta as a sample.

use std::net::SocketAddr;
use std::time::{SystemTime, UNIX_EPOCH};

use genai_bridge::commands::demo::{Dialect, Simulation};

use crate::peers::{instant_query, program};
use crate::support::names::{DURATION, INPUT, OUTPUT};
use crate::support::{Engine, Folder, Process, free_address, get, run_bridge, wait_until};

struct VictoriaMetrics {
    url: String,
    process: Process,
}

impl VictoriaMetrics {
    /// With no deduplication, so a point that is sent twice counts twice.
    fn start(address: SocketAddr, folder: &Folder) -> Self {
        let process = Process::start(program("victoria-metrics").args([
            &format!("-httpListenAddr={address}"),
            &format!("-storageDataPath={}", folder.path("data")),
            "-search.latencyOffset=1ms",
            "-search.disableCache",
        ]));
        let url = format!("http://{address}");
        wait_until("VictoriaMetrics to be ready", || get(&format!("{url}/health")).is_some());
        Self { url, process }
    }

    fn total(&self, name: &str) -> u64 {
        get(&format!("{}/internal/force_flush", self.url)).unwrap();
        let result = instant_query(&self.url, &format!("sum(sum_over_time({{__name__=\"{name}\"}}[1h]))"));
        result.first().map_or(0, |series| series["value"][1].as_str().unwrap().parse().unwrap())
    }

    /// Fails at once if a total overshoots.
    #[track_caller]
    fn wait_for_totals(&self, truths: [u64; 3]) {
        for (name, truth) in [INPUT, OUTPUT, &format!("{DURATION}_count")].into_iter().zip(truths) {
            wait_until(&format!("{name} to reach {truth}"), || self.total(name) >= truth);
            assert_eq!(self.total(name), truth, "{name}");
        }
    }
}

/// A simulated vLLM whose page gives the start of its process.
struct Server {
    engine: Engine,
    simulation: Simulation,
    started: SystemTime,
}

impl Server {
    fn start() -> Self {
        let simulation = Simulation::new(Dialect::Vllm, 3);
        let server = Self { engine: Engine::showing(""), simulation, started: SystemTime::now() };
        server.engine.show(server.page_of(&server.simulation));
        server
    }

    fn page_of(&self, simulation: &Simulation) -> String {
        let started = self.started.duration_since(UNIX_EPOCH).unwrap().as_secs_f64();
        format!("# TYPE process_start_time_seconds gauge\nprocess_start_time_seconds {started}\n{}", simulation.page())
    }

    fn serve(&mut self, requests: u64) {
        self.simulation.serve(requests);
        self.engine.show(self.page_of(&self.simulation));
    }

    /// Returns once no reading of the page can still be held, which takes three later pages at most.
    fn serve_in_sight(&mut self, requests: u64) {
        self.serve(requests);
        for _ in 0..3 {
            self.engine.wait_until_seen();
        }
    }

    fn restart(&mut self) {
        self.simulation.restart();
        self.started = SystemTime::now();
    }

    fn truth(&self) -> [u64; 3] {
        let truth = &self.simulation.truth;
        [truth.input_tokens, truth.output_tokens, truth.requests]
    }
}

#[test]
fn delta_totals_are_exact_through_engine_restarts_a_bad_page_an_outage_and_a_restart_of_the_bridge() {
    let (address, folder, mut server) = (free_address(), Folder::new(), Server::start());
    let mut backend = VictoriaMetrics::start(address, &folder);
    let mut command = run_bridge(&[&server.engine.url(), "--temporality", "delta", "--protocol", "http/protobuf"]);
    command.args(["--endpoint", &format!("{}/opentelemetry", backend.url), "--state-dir", &folder.path("state")]);
    let mut bridge = Process::start(&mut command);
    server.serve_in_sight(0);
    server.serve_in_sight(200);
    backend.wait_for_totals(server.truth());

    // One restart that a scrape notices, and one between two scrapes.
    server.engine.go_down();
    server.restart();
    server.serve_in_sight(50);
    server.restart();
    server.serve_in_sight(20);
    backend.wait_for_totals(server.truth());

    // The same process shows zeros for one page.
    server.engine.answer_once("/metrics", server.page_of(&Simulation::new(Dialect::Vllm, 3)));
    server.engine.wait_until_seen();
    server.serve_in_sight(10);
    backend.wait_for_totals(server.truth());

    // While the backend is away, the engine restarts, and then the bridge does with its backlog unsent.
    backend.process.stop();
    server.serve_in_sight(30);
    server.engine.go_down();
    server.restart();
    server.serve_in_sight(40);
    assert!(bridge.stop().success());
    server.serve(25);
    let mut bridge = Process::start(&mut command);
    server.serve_in_sight(5);
    let backend = VictoriaMetrics::start(address, &folder);
    backend.wait_for_totals(server.truth());

    server.serve_in_sight(15);
    assert!(bridge.stop().success());
    backend.wait_for_totals(server.truth());
}
