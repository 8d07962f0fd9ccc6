//! What a destination's answer means.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use prost::Message;
use tonic::{Code, Status};
use tonic_types::StatusExt;

use super::acknowledgement::Acknowledgement;
use super::destination::Compression;
use crate::support::time::{self, Nanos};

/// A flag for compression, and the length.
pub const GRPC_HEADER: usize = 5;
pub(super) const MAX_REPLY: usize = 4 << 20;
/// A longer wait than this is not honoured in full, so that one bad header cannot stop the export for good.
const LONGEST_WAIT: Duration = Duration::from_secs(15 * 60);

/// How Go's HTTP and gRPC servers, tonic, VictoriaMetrics and others say that a request is over their limit.
const TOO_LARGE: [&str; 4] = ["too large", "too big", "larger than max", "maxrequestsize"];
/// How Prometheus and Mimir say that they have a point of the series at that time or a later one.
const OUT_OF_ORDER: [&str; 3] = ["out of order", "out-of-order", "duplicate sample"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExportOutcome {
    /// Stored, but for so many points that were rejected as invalid.
    Accepted { rejected: u64 },
    /// Not stored; the destination is down or overloaded.
    Busy { wait: Option<Duration> },
    /// Perhaps stored; only the same points may be sent again.
    Unknown { wait: Option<Duration> },
    /// Not stored, because of its size.
    TooLarge,
    /// Not stored, because of its size or of a quota. The answer does not say which.
    Exhausted,
    /// Some of the points are refused. The others may have been stored.
    Invalid,
    /// Like `Invalid`, for points that are not later than those that the destination has.
    OutOfOrder,
    /// Not stored, for a reason that a person can put right.
    Refused,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    pub outcome: ExportOutcome,
    /// What the destination said, or what went wrong. It may quote credentials.
    pub detail: String,
}

impl Reply {
    /// The request never left.
    pub fn not_sent(detail: impl Into<String>) -> Self {
        Self { outcome: ExportOutcome::Busy { wait: None }, detail: detail.into() }
    }

    /// The request left, and no whole answer came.
    pub fn unanswered(detail: impl Into<String>) -> Self {
        Self { outcome: ExportOutcome::Unknown { wait: None }, detail: detail.into() }
    }

    /// The answer to an OTLP/HTTP request. `wall` is the time, for a `Retry-After` that is a date.
    pub fn from_http(status: StatusCode, headers: &HeaderMap, body: &[u8], wall: Nanos) -> Self {
        if status.is_success() {
            return Self::from_success(status, headers, body);
        }
        let message = match tonic_types::Status::decode(body) {
            Ok(decoded) if !decoded.message.is_empty() => decoded.message,
            _ => String::from_utf8_lossy(body).into_owned(),
        };
        let wait = retry_after(headers, wall);
        let outcome = match status.as_u16() {
            429 | 503 => ExportOutcome::Busy { wait },
            413 => ExportOutcome::TooLarge,
            // What Go's and nginx's TLS ports answer to plain HTTP is not about the points.
            400 if message.contains("HTTPS") => ExportOutcome::Refused,
            400 => invalid_request(&message),
            // These say that the server did not take the request up.
            501 | 505 | 511 => ExportOutcome::Refused,
            // A server may fail after it has stored the points, and a gateway may lose the server's answer.
            500.. => ExportOutcome::Unknown { wait },
            _ => ExportOutcome::Refused,
        };
        Self { outcome, detail: format!("HTTP {status}: {message}").trim_end_matches([':', ' ']).to_owned() }
    }

    /// The answer to an OTLP/gRPC request. `body` still has its frame.
    pub fn from_grpc(status: StatusCode, headers: &HeaderMap, body: &[u8], trailers: &HeaderMap, wall: Nanos) -> Self {
        match grpc_status(trailers).or_else(|| grpc_status(headers)) {
            Some(grpc) if grpc.code() == Code::Ok => {
                let (rejected, detail) = Acknowledgement::partial_success(&unframe(headers, body).unwrap_or_default());
                Self { outcome: ExportOutcome::Accepted { rejected }, detail }
            }
            Some(grpc) => {
                Self { outcome: grpc_failure(&grpc), detail: format!("{:?}: {}", grpc.code(), grpc.message()) }
            }
            // Whatever answered is no gRPC server, so it has neither taken nor judged the points.
            None => match Self::from_http(status, headers, body, wall) {
                Self { outcome: ExportOutcome::Accepted { .. }, .. } => {
                    Self::unanswered("the answer has no gRPC status")
                }
                Self { outcome: ExportOutcome::Invalid | ExportOutcome::OutOfOrder, detail } => {
                    Self { outcome: ExportOutcome::Refused, detail }
                }
                reply => reply,
            },
        }
    }

    fn from_success(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Self {
        match Acknowledgement::read(headers, body) {
            Acknowledgement::Accepted { rejected, message } => {
                Self { outcome: ExportOutcome::Accepted { rejected }, detail: message }
            }
            Acknowledgement::SignIn => Self {
                outcome: ExportOutcome::Refused,
                detail: format!("HTTP {status} with a web page or a request to sign in, which is not OTLP's answer"),
            },
            Acknowledgement::Unclear => {
                Self::unanswered(format!("HTTP {status}, but not OTLP's answer: {}", String::from_utf8_lossy(body)))
            }
        }
    }
}

fn mentions(message: &str, phrases: &[&str]) -> bool {
    let message = message.to_lowercase();
    phrases.iter().any(|phrase| message.contains(phrase))
}

fn invalid_request(message: &str) -> ExportOutcome {
    // A label or a value that is too large says nothing about the request's size.
    if mentions(message, &TOO_LARGE) && mentions(message, &["body", "request", "message", "payload"]) {
        ExportOutcome::TooLarge
    } else if mentions(message, &OUT_OF_ORDER) {
        ExportOutcome::OutOfOrder
    } else {
        ExportOutcome::Invalid
    }
}

fn grpc_failure(status: &Status) -> ExportOutcome {
    let retry_info = status.get_details_retry_info();
    let wait = retry_info.as_ref().and_then(|info| info.retry_delay).map(|wait| wait.min(LONGEST_WAIT));
    match status.code() {
        Code::ResourceExhausted if retry_info.is_some() => ExportOutcome::Busy { wait },
        // Servers built on tonic refuse a large message as out of range.
        Code::ResourceExhausted | Code::OutOfRange if mentions(status.message(), &TOO_LARGE) => ExportOutcome::TooLarge,
        Code::ResourceExhausted => ExportOutcome::Exhausted,
        Code::Unavailable | Code::Aborted | Code::OutOfRange => ExportOutcome::Busy { wait },
        Code::Cancelled | Code::DeadlineExceeded | Code::DataLoss | Code::Internal | Code::Unknown => {
            ExportOutcome::Unknown { wait }
        }
        Code::InvalidArgument => invalid_request(status.message()),
        _ => ExportOutcome::Refused,
    }
}

fn grpc_status(headers: &HeaderMap) -> Option<Status> {
    // tonic panics on details that are not base64, so they are decoded here.
    let mut headers = headers.clone();
    let details = headers.remove("grpc-status-details-bin");
    let details = details.and_then(|value| STANDARD_NO_PAD.decode(value.to_str().ok()?.trim_end_matches('=')).ok());
    let status = Status::from_header_map(&headers)?;
    Some(Status::with_details(status.code(), status.message(), details.unwrap_or_default().into()))
}

/// Go servers answer in the request's compression, whatever it accepts.
fn unframe(headers: &HeaderMap, body: &[u8]) -> Option<Bytes> {
    let encoding = headers.get("grpc-encoding").filter(|_| body.starts_with(&[1]));
    Compression::named(encoding)?.expand(Bytes::copy_from_slice(body.get(GRPC_HEADER..)?), MAX_REPLY).ok()?
}

fn retry_after(headers: &HeaderMap, wall: Nanos) -> Option<Duration> {
    let date = |name| httpdate::parse_http_date(headers.get(name)?.to_str().ok()?).ok().map(time::since_epoch);
    let wait = match headers.get(http::header::RETRY_AFTER)?.to_str().ok()?.trim().parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => {
            // The date is by the destination's clock, so it is read against that where the answer gives it.
            let now = date(http::header::DATE).unwrap_or(wall);
            Duration::from_nanos(date(http::header::RETRY_AFTER)?.saturating_sub(now))
        }
    };
    Some(wait.min(LONGEST_WAIT))
}

#[cfg(test)]
mod tests {
    use http::HeaderName;
    use tonic_types::ErrorDetails;

    use super::*;
    use crate::support::time::SECOND;

    fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (HeaderName::from_static(name), value.parse().unwrap())).collect()
    }

    fn http(status: u16, pairs: &[(&'static str, &str)], body: &str) -> ExportOutcome {
        Reply::from_http(StatusCode::from_u16(status).unwrap(), &headers(pairs), body.as_bytes(), 60 * SECOND).outcome
    }

    fn grpc(trailers: &HeaderMap) -> ExportOutcome {
        Reply::from_grpc(StatusCode::OK, &HeaderMap::new(), &[], trailers, 0).outcome
    }

    #[test]
    fn http_statuses() {
        let of = |status| http(status, &[], "");
        assert_eq!(of(202), ExportOutcome::Accepted { rejected: 0 });
        assert_eq!([429, 503].map(of), [ExportOutcome::Busy { wait: None }; 2]);
        assert_eq!([500, 502, 504, 520].map(of), [ExportOutcome::Unknown { wait: None }; 4]);
        assert_eq!([301, 401, 403, 404, 408, 415, 501].map(of), [ExportOutcome::Refused; 7]);
        assert_eq!([400, 413].map(of), [ExportOutcome::Invalid, ExportOutcome::TooLarge]);
        assert_eq!(http(400, &[], "http: request body too large"), ExportOutcome::TooLarge);
        assert_eq!(http(400, &[], "label value too large"), ExportOutcome::Invalid);
        assert_eq!(http(400, &[], "out of order sample\n"), ExportOutcome::OutOfOrder);
    }

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let busy = |seconds| ExportOutcome::Busy { wait: Some(Duration::from_secs(seconds)) };
        let date = "Thu, 01 Jan 1970 00:01:30 GMT";
        assert_eq!(http(429, &[("retry-after", "7")], ""), busy(7));
        assert_eq!(http(429, &[("retry-after", "99999")], ""), busy(900));
        assert_eq!(http(429, &[("retry-after", date)], ""), busy(30));
        assert_eq!(http(429, &[("retry-after", date), ("date", "Thu, 01 Jan 1970 00:01:25 GMT")], ""), busy(5));
    }

    #[test]
    fn grpc_statuses() {
        let of = |status: Status| {
            let mut trailers = HeaderMap::new();
            status.add_header(&mut trailers).unwrap();
            grpc(&trailers)
        };
        let wait = Some(Duration::from_secs(3));
        let throttled = Status::with_error_details(Code::ResourceExhausted, "", ErrorDetails::with_retry_info(wait));
        assert_eq!(of(throttled), ExportOutcome::Busy { wait });
        assert_eq!(of(Status::resource_exhausted("")), ExportOutcome::Exhausted);
        assert_eq!(of(Status::resource_exhausted("received message larger than max")), ExportOutcome::TooLarge);
        assert_eq!(of(Status::unauthenticated("")), ExportOutcome::Refused);
        assert_eq!([Status::internal(""), Status::unknown("")].map(of), [ExportOutcome::Unknown { wait: None }; 2]);
    }

    #[test]
    fn grpc_details_that_are_not_base64_are_left_out() {
        let trailers = headers(&[("grpc-status", "14"), ("grpc-status-details-bin", "not base64!")]);
        assert_eq!(grpc(&trailers), ExportOutcome::Busy { wait: None });
    }
}
