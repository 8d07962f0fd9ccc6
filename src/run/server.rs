//! The HTTP server on `--listen`.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::Context;
use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use tokio::net::TcpListener;
use tracing::{info, warn};

use super::board::Board;
use super::telemetry::Telemetry;
use crate::config::Listen;

pub(super) async fn bind(listen: Listen) -> anyhow::Result<Option<TcpListener>> {
    let Listen { address, chosen } = listen;
    match TcpListener::bind(address).await {
        Ok(listener) => {
            info!("health and own metrics are at http://{}", listener.local_addr()?);
            Ok(Some(listener))
        }
        Err(error) if !chosen => {
            warn!(
                "going on without /healthz and /metrics: cannot listen on {address} ({error}); choose an address with --listen"
            );
            Ok(None)
        }
        Err(error) => Err(error).context(format!("cannot listen on {address}; choose another address with --listen")),
    }
}

pub(super) fn routes(board: Arc<Board>, telemetry: Arc<Telemetry>) -> Router {
    let ready = async move || match board.ready.load(Ordering::Relaxed) {
        true => (StatusCode::OK, "ok\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
    };
    let metrics = async move || match telemetry.page() {
        Ok(page) => Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page)),
        Err(error) => Err((StatusCode::INTERNAL_SERVER_ERROR, error.to_string())),
    };
    Router::new().route("/healthz", get("ok\n")).route("/readyz", get(ready)).route("/metrics", get(metrics))
}
