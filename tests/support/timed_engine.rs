//! A simulated engine whose page tells when its process started, as real ones do.
//!
//! The tests serve minutes of traffic between two scrapes. Without a start time the bridge would doubt such pages.

use genai_bridge::commands::demo::{Dialect, Simulation, Truth};
use genai_bridge::support::time::{self, Nanos, SECOND};

use super::Engine;

pub struct TimedEngine {
    pub server: Engine,
    simulation: Simulation,
    started: Nanos,
}

impl TimedEngine {
    pub fn new(dialect: Dialect, seed: u64) -> Self {
        let (simulation, started) = (Simulation::new(dialect, seed), time::now());
        Self { server: Engine::showing(page(&simulation, started)), simulation, started }
    }

    pub fn truth(&self) -> Truth {
        self.simulation.truth
    }

    /// Returns once the bridge has seen the requests.
    pub fn serve(&mut self, requests: u64) {
        self.serve_unwatched(requests);
        self.server.wait_until_seen();
    }

    pub fn serve_unwatched(&mut self, requests: u64) {
        self.simulation.serve(requests);
        self.server.show(page(&self.simulation, self.started));
    }

    /// It stays down until it next serves.
    pub fn restart(&mut self) {
        self.server.go_down();
        self.restart_unwatched();
    }

    /// The new process shows its page when it next serves.
    pub fn restart_unwatched(&mut self) {
        self.simulation.restart();
        self.started = time::now();
    }
}

fn page(simulation: &Simulation, started: Nanos) -> String {
    let seconds = started as f64 / SECOND as f64;
    format!("{}# TYPE process_start_time_seconds gauge\nprocess_start_time_seconds {seconds}\n", simulation.page())
}
