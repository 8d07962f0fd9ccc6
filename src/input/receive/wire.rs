//! Export requests and their answers, over gRPC and over HTTP.

use axum::body::Body;
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use prost::Message;
use tonic::Code;

use super::limits::check_json;
use super::refusal::Refusal;
use crate::output::{Compression, GRPC_HEADER};
use crate::support::otlp::Request;
use crate::support::yaml::Size;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wire {
    Grpc,
    Protobuf,
    Json,
}

impl Refusal {
    pub(super) fn codes(&self) -> (StatusCode, Code) {
        match self {
            Self::Unauthorised => (StatusCode::UNAUTHORIZED, Code::Unauthenticated),
            Self::NotMetrics => (StatusCode::NOT_FOUND, Code::Unimplemented),
            Self::Unsupported => (StatusCode::UNSUPPORTED_MEDIA_TYPE, Code::Unimplemented),
            Self::TooLarge(_) | Self::TooMany { .. } => (StatusCode::PAYLOAD_TOO_LARGE, Code::ResourceExhausted),
            Self::Malformed(_) => (StatusCode::BAD_REQUEST, Code::InvalidArgument),
            Self::Busy(_) => (StatusCode::SERVICE_UNAVAILABLE, Code::Unavailable),
        }
    }
}

impl Wire {
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let content_type = headers.get(CONTENT_TYPE)?.to_str().ok()?.to_ascii_lowercase();
        match content_type.split([';', '+']).next()?.trim() {
            "application/grpc" => Some(Self::Grpc),
            "application/x-protobuf" => Some(Self::Protobuf),
            "application/json" => Some(Self::Json),
            _ => None,
        }
    }

    /// The request as protobuf.
    pub fn unpack(self, headers: &HeaderMap, body: Bytes, limit: Size) -> Result<Bytes, Refusal> {
        let (encoding, body) = match (self, body.split_first_chunk::<GRPC_HEADER>()) {
            (Self::Grpc, Some(([compressed, length @ ..], message)))
                if u32::from_be_bytes(*length) as usize == message.len() =>
            {
                (headers.get("grpc-encoding").filter(|_| *compressed == 1), body.slice(GRPC_HEADER..))
            }
            (Self::Grpc, _) => return Err(Refusal::Malformed("its gRPC frame has the wrong length".into())),
            _ => (headers.get(CONTENT_ENCODING), body),
        };
        let compression = Compression::named(encoding).ok_or(Refusal::Unsupported)?;
        let plain = compression.expand(body, limit.0).map_err(|error| Refusal::Malformed(error.to_string()))?;
        let plain = plain.ok_or(Refusal::TooLarge(limit))?;
        if self != Self::Json {
            return Ok(plain);
        }
        check_json(&plain)?;
        let request: Request = serde_json::from_slice(&plain).map_err(|error| Refusal::Malformed(error.to_string()))?;
        // The parser leaves out a metric's data, without a word, if it cannot read all of it.
        let mut metrics = request
            .resource_metrics
            .iter()
            .flat_map(|resource| &resource.scope_metrics)
            .flat_map(|scope| &scope.metrics);
        match metrics.find(|metric| metric.data.is_none()) {
            Some(metric) => Err(Refusal::Malformed(format!("the data of the metric `{}` cannot be read", metric.name))),
            None => Ok(request.encode_to_vec().into()),
        }
    }

    pub fn answer(self, outcome: Result<(), Refusal>) -> Response {
        let content_type = match self {
            Self::Grpc => [(CONTENT_TYPE, "application/grpc")],
            Self::Protobuf => [(CONTENT_TYPE, "application/x-protobuf")],
            Self::Json => [(CONTENT_TYPE, "application/json")],
        };
        let Err(refusal) = outcome else {
            return match self {
                Self::Grpc => {
                    let ok = HeaderMap::from_iter([(tonic::Status::GRPC_STATUS, 0.into())]);
                    let empty_message = Full::new(Bytes::from_static(&[0; GRPC_HEADER]));
                    (content_type, Body::new(empty_message.with_trailers(async { Some(Ok(ok)) }))).into_response()
                }
                Self::Protobuf => (content_type, "").into_response(),
                Self::Json => (content_type, "{}").into_response(),
            };
        };
        let (status, code) = refusal.codes();
        let message = refusal.to_string();
        let body = match self {
            Self::Grpc => return tonic::Status::new(code, message).into_http(),
            Self::Protobuf => tonic_types::Status { code: code as i32, message, details: Vec::new() }.encode_to_vec(),
            Self::Json => serde_json::json!({ "code": code as i32, "message": message }).to_string().into(),
        };
        (status, content_type, matches!(refusal, Refusal::Busy(_)).then_some([(RETRY_AFTER, "2")]), body)
            .into_response()
    }
}
