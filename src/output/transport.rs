//! Sends one request over gRPC, HTTP/protobuf or HTTP/JSON.
//!
//! A unary gRPC call is a POST with a five-byte frame header and a status in the trailers, so one client serves all.

use std::sync::Arc;

use http::header::{CONTENT_ENCODING, CONTENT_TYPE, TE};
use http::{HeaderMap, HeaderValue};
use http_body_util::{BodyExt, Collected, Limited};
use reqwest::{ClientBuilder, RequestBuilder};

use super::destination::{Destination, Protocol};
use super::outbox::Attempt;
use super::outcome::{ExportOutcome, GRPC_HEADER, MAX_REPLY, Reply};
use crate::support::net::{Connector, same_origin_redirects};
use crate::support::text::{excerpt, root_cause};
use crate::support::{otlp, time};

pub const GRPC_METHOD: &str = "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export";

pub(super) struct Transport {
    pub destination: Arc<Destination>,
    connector: Connector,
}

impl Transport {
    pub fn new(destination: Arc<Destination>) -> Self {
        Self { destination, connector: Connector::default() }
    }

    /// The reply's detail is printable, and free of our credentials.
    pub async fn send(&mut self, attempt: &Attempt) -> Reply {
        let mut secrets = Vec::new();
        let Reply { outcome, mut detail } = match self.prepare(attempt, &mut secrets) {
            Ok(Some(request)) => self.exchange(request).await,
            Ok(None) => Reply { outcome: ExportOutcome::TooLarge, detail: String::new() },
            Err(problem) => Reply::not_sent(problem),
        };
        // Some servers quote the key that they refuse.
        for secret in secrets.iter().flat_map(|secret| secret.split([' ', ':'])).filter(|part| part.len() >= 4) {
            detail = detail.replace(secret, "<redacted>");
        }
        Reply { outcome, detail: excerpt(detail.trim()) }
    }

    /// `None` if the request, as JSON, is over the cap and can be split.
    fn prepare(&mut self, attempt: &Attempt, secrets: &mut Vec<String>) -> Result<Option<RequestBuilder>, String> {
        let protobuf = &*attempt.bytes;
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
        if attempt.points > 1 && json.as_ref().is_some_and(|json| json.len() > caps.batch_bytes) {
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

    async fn exchange(&mut self, request: RequestBuilder) -> Reply {
        let response = match request.send().await {
            Ok(response) => http::Response::from(response),
            Err(error) if error.is_connect() => {
                return Reply::not_sent(format!("cannot connect: {}", root_cause(&error.without_url())));
            }
            Err(error) => {
                // The connection may be dead without knowing it.
                self.connector = Connector::default();
                return Reply::unanswered(format!("no answer: {}", root_cause(&error.without_url())));
            }
        };
        let (head, body) = response.into_parts();
        let collected = match Limited::new(body, MAX_REPLY).collect().await {
            Ok(collected) => collected,
            // Only the body tells an acceptance from a sign-in page.
            Err(error) if head.status.is_success() => {
                return Reply::unanswered(format!("the answer broke off: {}", root_cause(&*error)));
            }
            Err(_) => Collected::default(),
        };
        let trailers = collected.trailers().cloned().unwrap_or_default();
        let body = collected.to_bytes();
        match self.destination.protocol {
            Protocol::Grpc => Reply::from_grpc(head.status, &head.headers, &body, &trailers, time::now()),
            _ => Reply::from_http(head.status, &head.headers, &body, time::now()),
        }
    }
}
