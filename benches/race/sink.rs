//! Takes OTLP and remote write. It only keeps the bodies, and decodes them once the measuring is over.

use std::collections::HashMap;
use std::io::Read;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use axum::body::{Body, Bytes};
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, HeaderValue};
use axum::response::IntoResponse;
use http_body_util::{BodyExt, Full};
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use prost::Message;

use crate::support::names::INPUT;
use crate::support::{Books, serve};

/// With the request's `Content-Type`.
type Bodies = Vec<(HeaderValue, Vec<u8>)>;

pub struct Sink {
    pub address: SocketAddr,
    bodies: Arc<Mutex<Bodies>>,
}

impl Sink {
    pub fn start() -> Self {
        let bodies = Arc::new(Mutex::new(Bodies::new()));
        let kept = bodies.clone();
        let take = async move |headers: HeaderMap, body: Bytes| {
            let kind = headers["content-type"].clone();
            let is_grpc = kind == "application/grpc";
            kept.lock().unwrap().push((kind, body.to_vec()));
            if !is_grpc {
                return ().into_response();
            }
            let ok = HeaderMap::from_iter([("grpc-status".parse().unwrap(), HeaderValue::from(0))]);
            let empty_message = Full::new(Bytes::from_static(&[0; 5])).with_trailers(async { Some(Ok(ok)) });
            ([("content-type", "application/grpc")], Body::new(empty_message)).into_response()
        };
        Self { address: serve(axum::Router::new().fallback(take).layer(DefaultBodyLimit::disable())), bodies }
    }

    pub fn bytes(&self) -> usize {
        self.bodies.lock().unwrap().iter().map(|(_, body)| body.len()).sum()
    }

    /// The input tokens that a backend would show.
    pub fn input_tokens(&self) -> f64 {
        let (mut books, mut remote_written) = (Books::default(), HashMap::new());
        for (kind, body) in std::mem::take(&mut *self.bodies.lock().unwrap()) {
            let body = &body[if kind == "application/grpc" { 5 } else { 0 }..];
            let mut plain = Vec::new();
            if flate2::read::GzDecoder::new(body).read_to_end(&mut plain).is_err() {
                note_remote_write(&zstd::decode_all(body).unwrap(), &mut remote_written);
                continue;
            }
            let mut request: ExportMetricsServiceRequest = if kind == "application/json" {
                serde_json::from_slice(&plain).unwrap()
            } else {
                Message::decode(&*plain).unwrap()
            };
            for scope in request.resource_metrics.iter_mut().flat_map(|resource| &mut resource.scope_metrics) {
                scope.metrics.retain(|metric| metric.name == INPUT);
            }
            books.enter(&request);
        }
        books.total(INPUT).unwrap_or_else(|| remote_written.values().map(|sample: &Sample| sample.value).sum())
    }
}

#[derive(Message)]
struct WriteRequest {
    #[prost(message, repeated, tag = "1")]
    series: Vec<Series>,
}

#[derive(Message)]
struct Series {
    /// Each left encoded.
    #[prost(bytes, repeated, tag = "1")]
    labels: Vec<Vec<u8>>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
}

#[derive(Clone, Copy, Message)]
struct Sample {
    #[prost(double, tag = "1")]
    value: f64,
    #[prost(int64, tag = "2")]
    time: i64,
}

fn note_remote_write(body: &[u8], latest: &mut HashMap<Vec<Vec<u8>>, Sample>) {
    let all = WriteRequest::decode(body).unwrap().series.into_iter();
    for Series { labels, samples } in
        all.filter(|series| series.labels.iter().any(|label| label.ends_with(b":prompt_tokens_total")))
    {
        let known = latest.entry(labels).or_default();
        *known = samples
            .into_iter()
            .filter(|sample| !sample.value.is_nan())
            .chain([*known])
            .max_by_key(|sample| sample.time)
            .unwrap();
    }
}
