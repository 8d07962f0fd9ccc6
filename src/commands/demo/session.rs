//! Wires the demo up, and compares what arrives with the truth.

use std::io::Write;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use opentelemetry_proto::tonic::collector::metrics::v1::metrics_service_server::{
    MetricsService, MetricsServiceServer,
};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tonic::codec::CompressionEncoding;
use tonic::transport::server::{Server, TcpIncoming};

use super::engine::{Dialect, Simulation, Truth};
use crate::commands::cli::table;
use crate::config::{Environment, Flags, Settings};
use crate::support::otlp::{Request, Response, Tally, flatten, names, string_attribute};
use crate::support::sync::locked;
use crate::support::yaml::Period;

const INTERVAL: Duration = Duration::from_millis(200);
const SCRAPES_WITH_TRAFFIC: u32 = 5;

pub async fn run(out: &mut impl Write) -> anyhow::Result<()> {
    let tally = Arc::new(Mutex::new(Tally::default()));
    let finished = Arc::new(Semaphore::new(0));
    let engines =
        [Dialect::Vllm, Dialect::Sglang].map(|dialect| Arc::new(Mutex::new(Simulation::new(dialect, dialect as u64))));
    let mut flags = Flags { listen: Some("0".into()), ..Flags::default() };
    for engine in &engines {
        flags.urls.push(serve(engine.clone(), finished.clone()).await?.to_string());
    }
    flags.export.endpoint = Some(receive(tally.clone())?.to_string());
    flags.translation.interval = Some(Period(INTERVAL));
    writeln!(out, "Scraping a simulated vLLM (2 data-parallel engines) and SGLang (4 tensor-parallel ranks).")?;
    writeln!(out, "This arrived over OTLP/gRPC:\n")?;

    let stop = tokio::time::timeout(Duration::from_secs(30), finished.acquire_many(engines.len() as u32));
    let settings = Settings { state_dir: None, ..Settings::load(&flags, &Environment::default())? };
    crate::commands::run::run(settings, None, stop).await?;

    let tally = locked(&tally);
    let truth = |read: fn(&Truth) -> u64| engines.iter().map(|engine| read(&locked(engine).truth)).sum::<u64>() as f64;
    let checks = [
        ("inference.usage.input_tokens", truth(|truth| truth.input_tokens)),
        ("inference.usage.output_tokens", truth(|truth| truth.output_tokens)),
        ("inference.request.finished", truth(|truth| truth.requests)),
        ("gen_ai.server.time_per_output_token", truth(|truth| truth.longer_requests)),
        ("inference.request.queue.duration", truth(|truth| truth.requests)),
        ("inference.request.running", truth(|truth| truth.running)),
    ];
    let arrived = |name| tally.total(name).unwrap_or_default();
    let rows = checks.map(|(name, truth)| vec![name.to_owned(), arrived(name).to_string(), truth.to_string()]);
    writeln!(out, "{}\n{}", table::totals(&tally), table::plain(&["BOTH SERVERS", "ARRIVED", "TRUE"], &[1, 2], rows))?;
    anyhow::ensure!(
        checks.iter().all(|(name, truth)| arrived(name) == *truth),
        "what arrived is not the truth; please report this"
    );
    Ok(())
}

/// Serves some requests before each of the first scrapes. A later scrape shows that the last of those was recorded.
async fn serve(engine: Arc<Mutex<Simulation>>, finished: Arc<Semaphore>) -> std::io::Result<SocketAddr> {
    let scrapes = Arc::new(Mutex::new(0));
    let page = async move || {
        let (mut engine, mut scrapes) = (locked(&engine), locked(&scrapes));
        match *scrapes {
            ..SCRAPES_WITH_TRAFFIC => engine.serve(40),
            SCRAPES_WITH_TRAFFIC => finished.add_permits(1),
            _ => {}
        }
        *scrapes += 1;
        engine.page()
    };
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(axum::serve(listener, Router::new().route("/metrics", get(page))).into_future());
    Ok(address)
}

fn receive(tally: Arc<Mutex<Tally>>) -> std::io::Result<SocketAddr> {
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into())?;
    let address = incoming.local_addr()?;
    let service = MetricsServiceServer::new(Receiver(tally)).accept_compressed(CompressionEncoding::Gzip);
    tokio::spawn(Server::builder().serve_with_incoming(service, incoming));
    Ok(address)
}

struct Receiver(Arc<Mutex<Tally>>);

#[tonic::async_trait]
impl MetricsService for Receiver {
    async fn export(&self, request: tonic::Request<Request>) -> tonic::Result<tonic::Response<Response>> {
        for flat in flatten(request.into_inner()) {
            if string_attribute(flat.resource_attributes(), names::SERVICE_NAME) != Some(names::PRODUCT) {
                locked(&self.0).add(&flat);
            }
        }
        Ok(Response::default().into())
    }
}
