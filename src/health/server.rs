//! The HTTP server on `--listen`.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Context;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::Html;
use axum::routing::get;
use axum::{Json, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::page;
use super::registry::HealthRegistry;
use super::status::Status;
use super::telemetry::Telemetry;
use crate::config::Listen;
use crate::output::Delivery;

const ONLY_OWN_STYLE: &str = "default-src 'none'; style-src 'unsafe-inline'";

const MAX_CONNECTIONS: usize = 64;
/// For a request's headers to arrive.
const HEADER_TIME: Duration = Duration::from_secs(5);
/// For the whole exchange, until the answer has been taken.
const CONNECTION_TIME: Duration = Duration::from_secs(30);
const MAX_HEADER_BYTES: usize = 64 << 10;
/// Accepting fails when the process is out of file descriptors, and would fail again at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub async fn bind(listen: Listen) -> anyhow::Result<Option<TcpListener>> {
    let Listen { address, chosen } = listen;
    match TcpListener::bind(address).await {
        Ok(listener) => {
            info!("status, health and own metrics are at http://{}", listener.local_addr()?);
            Ok(Some(listener))
        }
        Err(error) if !chosen => {
            warn!(
                "going on without the status page, /healthz and /metrics: cannot listen on {address} ({error}); choose an address with --listen"
            );
            Ok(None)
        }
        Err(error) => Err(error).context(format!("cannot listen on {address}; choose another address with --listen")),
    }
}

/// Answers one request on each connection.
pub async fn serve(listener: TcpListener, routes: Router) {
    let mut connections: VecDeque<JoinHandle<()>> = VecDeque::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        connections.retain(|connection| !connection.is_finished());
        // The oldest gives way. Refusing the newest would let idle clients lock a health check out.
        if connections.len() >= MAX_CONNECTIONS
            && let Some(oldest) = connections.pop_front()
        {
            oldest.abort();
        }
        connections.push_back(tokio::spawn(answer(stream, routes.clone())));
        // Lets the oldest close, the newest be answered and scrapes go on, however many more are waiting.
        tokio::task::yield_now().await;
    }
}

async fn answer(stream: TcpStream, routes: Router) {
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME).max_buf_size(MAX_HEADER_BYTES).keep_alive(false);
    let exchange = builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes));
    // A client that is slow or goes away is nothing to report.
    let _ = timeout(CONNECTION_TIME, exchange).await;
}

pub fn routes(registry: Arc<HealthRegistry>, telemetry: Arc<Telemetry>, delivery: Arc<Delivery>) -> Router {
    let status = {
        let registry = registry.clone();
        move || Status::of(&registry, delivery.health())
    };
    let html = get({
        let status = status.clone();
        async move || ([(CONTENT_SECURITY_POLICY, ONLY_OWN_STYLE)], Html(page::render(&status())))
    });
    let ready = async move || match registry.ready.load(Ordering::Relaxed) {
        true => (StatusCode::OK, "ok\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
    };
    let metrics = async move || match telemetry.page() {
        Ok(page) => Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page)),
        Err(error) => Err((StatusCode::INTERNAL_SERVER_ERROR, error.to_string())),
    };
    Router::new()
        .route("/", html.clone())
        .route("/status", html)
        .route("/status.json", get(async move || Json(status())))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
}
