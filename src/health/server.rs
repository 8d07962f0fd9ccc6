//! The HTTP server on `--listen`.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::Context;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::Html;
use axum::routing::get;
use axum::{Json, Router};
use tokio::net::TcpListener;
use tracing::{info, warn};

use super::page;
use super::registry::HealthRegistry;
use super::status::Status;
use super::telemetry::Telemetry;
use crate::config::Listen;
use crate::output::Delivery;

const ONLY_OWN_STYLE: &str = "default-src 'none'; style-src 'unsafe-inline'";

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
