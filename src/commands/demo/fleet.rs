//! A busy fleet for `demo --top`: two models, engines with different buckets, and one server that is overloaded.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::Router;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::net::TcpListener;

use super::engine::{Bounds, Dialect, Request, Simulation};
use crate::support::sync::locked;

const VLLM: Bounds = Bounds {
    seconds: &[0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0, 20.0, 40.0, 80.0],
    tokens: &[1.0, 20.0, 50.0, 100.0, 200.0, 500.0, 1000.0, 2000.0, 5000.0],
};
const SGLANG: Bounds = Bounds {
    seconds: &[0.01, 0.02, 0.04, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0, 2.0, 4.0, 6.0, 8.0, 10.0, 20.0, 40.0, 60.0],
    tokens: &[100.0, 300.0, 500.0, 1000.0, 2000.0, 5000.0],
};

/// Repeated for as many servers as are wanted: the model, the engine, and seconds a token.
const SERVERS: [(&str, Dialect, f64); 8] = [
    ("chat-8b", Dialect::Vllm, 0.012),
    ("chat-8b", Dialect::Sglang, 0.011),
    ("coder-32b", Dialect::Vllm, 0.024),
    ("coder-32b", Dialect::Vllm, 0.024),
    ("chat-8b", Dialect::Vllm, 0.012),
    ("chat-8b", Dialect::Vllm, 0.012),
    ("reason-70b", Dialect::Sglang, 0.035),
    ("reason-70b", Dialect::Sglang, 0.035),
];
const OVERLOADED: usize = 3;

struct Server {
    simulation: Simulation,
    random: fastrand::Rng,
    per_token: f64,
    overloaded: bool,
    started: Instant,
    /// Seconds since the start, as of the last page.
    clock: f64,
}

/// Each server's name and address.
pub async fn serve_fleet(count: usize) -> std::io::Result<Vec<(String, String)>> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let servers: Arc<[Mutex<Server>]> = (0..count).map(|index| Server::new(index).into()).collect();
    let page = async move |Path(index): Path<usize>| {
        servers.get(index).map(|server| locked(server).page()).ok_or(StatusCode::NOT_FOUND)
    };
    tokio::spawn(axum::serve(listener, Router::new().route("/{index}/metrics", get(page))).into_future());
    let digits = (count - 1).to_string().len();
    Ok((0..count).map(|index| (format!("gpu-{index:0digits$}"), format!("{address}/{index}/metrics"))).collect())
}

impl Server {
    fn new(index: usize) -> Self {
        let (model, dialect, per_token) = SERVERS[index % SERVERS.len()];
        let bounds = if dialect == Dialect::Vllm { VLLM } else { SGLANG };
        Self {
            simulation: Simulation::of_model(dialect, index as u64, model, bounds),
            random: fastrand::Rng::with_seed(index as u64),
            per_token,
            overloaded: index % SERVERS.len() == OVERLOADED,
            started: Instant::now(),
            clock: 0.0,
        }
    }

    /// Serves the requests that came since the last page. Traffic swells and ebbs in about a minute.
    fn page(&mut self) -> String {
        let now = self.started.elapsed().as_secs_f64();
        let elapsed = (now - std::mem::replace(&mut self.clock, now)).min(60.0);
        let load = 0.55 + 0.45 * (now / 9.0 + self.per_token * 100.0).sin();
        let backlog = if self.overloaded { 4.0 + 30.0 * load } else { 3.0 * load * self.random.f64() };
        for _ in 0..(elapsed * (3.0 + 9.0 * load)).ceil() as u32 {
            let request = self.request(backlog);
            self.simulation.finish(request);
        }
        let cache = if self.overloaded { 0.88 + 0.11 * load } else { 0.2 + 0.4 * load };
        self.simulation.show_load((8.0 + 30.0 * load) as u64, backlog as u64, cache);
        self.simulation.page()
    }

    fn request(&mut self, backlog: f64) -> Request {
        let input = self.random.u64(50..1500);
        // Most answers are short, and a few are very long.
        let output = (4000.0 * self.per_token * (self.random.f64().powf(-0.8) - 0.7)).min(8000.0);
        Request {
            input,
            output: output as u64,
            cached: self.random.u64(0..input * 3 / 4),
            queued: (0.005 + 0.08 * backlog) * self.random.f64(),
            per_token: self.per_token * (0.8 + 0.7 * self.random.f64()),
            streaming: self.random.u8(0..4) > 0,
            failed: self.overloaded && self.random.u8(0..30) == 0,
        }
    }
}
