//! Sends one request over gRPC, HTTP/protobuf or HTTP/JSON.
//!
//! A unary gRPC call is a POST with a five-byte frame header and a status in the trailers, so one client serves all.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, TE};
use http::{HeaderMap, HeaderValue, StatusCode};
use http_body_util::{BodyExt, Limited};
use prost::Message;
use reqwest::{ClientBuilder, RequestBuilder};

use super::destination::{Compression, Destination, Protocol};
use super::outcome::ExportOutcome;
use crate::support::net::{Connector, same_origin_redirects};
use crate::support::otlp::{self, Response};
use crate::support::text::{excerpt, root_cause};

pub const GRPC_METHOD: &str = "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export";
/// A flag for compression, and the length.
pub const GRPC_HEADER: usize = 5;
const MAX_REPLY: usize = 4 << 20;

pub(super) struct Reply {
    pub verdict: ExportOutcome,
    /// What the destination said, or what went wrong. Printable, and free of our credentials.
    pub detail: String,
}

pub(super) struct Transport {
    pub destination: Arc<Destination>,
    connector: Connector,
}

impl Transport {
    pub fn new(destination: Arc<Destination>) -> Self {
        Self { destination, connector: Connector::default() }
    }

    pub async fn send(&mut self, protobuf: &[u8]) -> Reply {
        let mut secrets = Vec::new();
        let (verdict, mut detail) = match self.prepare(protobuf, &mut secrets) {
            Ok(Some(request)) => self.exchange(request).await,
            Ok(None) => (ExportOutcome::TooLarge, String::new()),
            Err(problem) => (ExportOutcome::Busy { wait: None }, problem),
        };
        // Some servers quote the key that they refuse.
        for secret in secrets.iter().flat_map(|secret| secret.split([' ', ':'])).filter(|part| part.len() >= 4) {
            detail = detail.replace(secret, "<redacted>");
        }
        Reply { verdict, detail: excerpt(detail.trim()) }
    }

    /// `None` if the request, as JSON, is over the cap.
    fn prepare(&mut self, protobuf: &[u8], secrets: &mut Vec<String>) -> Result<Option<RequestBuilder>, String> {
        let Destination { url, protocol, compression, tls, timeout, caps, .. } = &*self.destination;
        let (is_grpc, secure) = (*protocol == Protocol::Grpc, url.scheme() == "https");
        let client = self.connector.client(tls, secure, |builder: ClientBuilder| {
            let builder = builder.redirect(same_origin_redirects(&[307, 308])).connect_timeout(*timeout / 2);
            match (is_grpc, secure) {
                // A forwarding proxy speaks HTTP/1; only TLS is tunnelled.
                (true, false) => builder.http2_prior_knowledge().no_proxy(),
                (true, true) => builder.http2_prior_knowledge(),
                (false, _) => builder,
            }
        })?;

        let json = (*protocol == Protocol::HttpJson)
            .then(|| otlp::to_json(protobuf))
            .transpose()
            .map_err(|e| e.to_string())?;
        if json.as_ref().is_some_and(|json| json.len() > caps.batch_bytes) {
            return Ok(None);
        }
        let mut body = vec![0; if is_grpc { GRPC_HEADER } else { 0 }];
        compression.append(json.as_ref().map_or(protobuf, String::as_bytes), &mut body).map_err(|e| e.to_string())?;

        let mut headers = HeaderMap::new();
        for header in &self.destination.headers {
            let (value, secret) = header.reveal()?;
            secrets.extend([String::from_utf8_lossy(value.as_bytes()).into_owned(), secret]);
            headers.insert(header.name.clone(), value);
        }
        secrets.extend(url.query_pairs().map(|(_, value)| value.into_owned()));
        let mut url = url.clone();
        let (content_type, encoding_header) = match protocol {
            Protocol::Grpc => ("application/grpc", http::HeaderName::from_static("grpc-encoding")),
            Protocol::HttpProtobuf => ("application/x-protobuf", CONTENT_ENCODING),
            Protocol::HttpJson => ("application/json", CONTENT_ENCODING),
        };
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        headers.extend(compression.encoding().map(|name| (encoding_header, HeaderValue::from_static(name))));
        if is_grpc {
            url.set_path(GRPC_METHOD);
            headers.insert(TE, HeaderValue::from_static("trailers"));
            headers.insert("grpc-accept-encoding", HeaderValue::from_static("identity"));
            let length = (body.len() - GRPC_HEADER) as u32;
            body[0] = compression.encoding().is_some().into();
            body[1..GRPC_HEADER].copy_from_slice(&length.to_be_bytes());
        }
        Ok(Some(client.post(url).headers(headers).timeout(*timeout).body(body)))
    }

    async fn exchange(&mut self, request: RequestBuilder) -> (ExportOutcome, String) {
        let response = match request.send().await {
            Ok(response) => http::Response::from(response),
            Err(error) if error.is_connect() => {
                return (
                    ExportOutcome::Busy { wait: None },
                    format!("cannot connect: {}", root_cause(&error.without_url())),
                );
            }
            Err(error) => {
                // The connection may be dead without knowing it.
                self.connector = Connector::default();
                return (
                    ExportOutcome::Unknown { wait: None },
                    format!("no answer: {}", root_cause(&error.without_url())),
                );
            }
        };
        let (head, body) = response.into_parts();
        let collected = Limited::new(body, MAX_REPLY).collect().await.unwrap_or_default();
        let trailers = collected.trailers().cloned().unwrap_or_default();
        let body = collected.to_bytes();

        if self.destination.protocol != Protocol::Grpc {
            return judge_http(head.status, &head.headers, &body);
        }
        match tonic::Status::from_header_map(&trailers).or_else(|| tonic::Status::from_header_map(&head.headers)) {
            Some(status) if status.code() == tonic::Code::Ok => {
                partial_success(&unframe(&head.headers, &body).unwrap_or_default())
            }
            Some(status) => (ExportOutcome::of_grpc(&status), format!("{:?}: {}", status.code(), status.message())),
            None if head.status.is_success() => {
                (ExportOutcome::Unknown { wait: None }, "the answer has no gRPC status".into())
            }
            // Whatever answered is no gRPC server, so it has not judged the points.
            None if head.status == StatusCode::BAD_REQUEST => (ExportOutcome::Refused, format!("HTTP {}", head.status)),
            None => judge_http(head.status, &head.headers, &body),
        }
    }
}

/// Go servers answer in the request's compression, whatever it accepts.
fn unframe(headers: &HeaderMap, body: &Bytes) -> Option<Bytes> {
    let encoding = headers.get("grpc-encoding").filter(|_| body.starts_with(&[1]));
    Compression::named(encoding)?.expand(body.slice(GRPC_HEADER.min(body.len())..), MAX_REPLY).ok()?
}

fn judge_http(status: StatusCode, headers: &HeaderMap, body: &Bytes) -> (ExportOutcome, String) {
    if status.is_success() {
        return partial_success(body);
    }
    let message = match tonic_types::Status::decode(body.clone()) {
        Ok(decoded) if !decoded.message.is_empty() => decoded.message,
        _ => String::from_utf8_lossy(body).into_owned(),
    };
    // What Go's and nginx's TLS ports answer to plain HTTP is not about the points.
    let verdict = match ExportOutcome::of_http(status, headers) {
        ExportOutcome::Invalid if message.contains("HTTPS") => ExportOutcome::Refused,
        verdict => verdict,
    };
    (verdict, format!("HTTP {status}: {message}").trim_end_matches([':', ' ']).to_owned())
}

/// An empty or unreadable body is a full success.
fn partial_success(body: &[u8]) -> (ExportOutcome, String) {
    let (rejected, message) = match serde_json::from_slice::<serde_json::Value>(body) {
        Ok(json) => {
            let (count, message) =
                (&json["partialSuccess"]["rejectedDataPoints"], &json["partialSuccess"]["errorMessage"]);
            let count = count.as_u64().or_else(|| count.as_str()?.parse().ok());
            (count.unwrap_or(0), message.as_str().unwrap_or_default().to_owned())
        }
        Err(_) => {
            let partial = Response::decode(body).unwrap_or_default().partial_success.unwrap_or_default();
            (partial.rejected_data_points.try_into().unwrap_or(0), partial.error_message)
        }
    };
    (ExportOutcome::Accepted { rejected }, message)
}
