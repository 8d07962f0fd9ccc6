//! What a destination's answer means, by the rules of OTLP.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, StatusCode};
use tonic::{Code, Status};
use tonic_types::StatusExt;

/// A longer wait than this is not honoured in full, so that one bad header cannot stop the export for good.
const LONGEST_WAIT: Duration = Duration::from_secs(15 * 60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExportOutcome {
    /// Stored, but for so many points that were rejected as invalid.
    Accepted {
        rejected: u64,
    },
    /// Not stored; the same request may be sent again.
    Busy {
        wait: Option<Duration>,
    },
    /// Perhaps stored; only the same request may be sent again.
    Unknown {
        wait: Option<Duration>,
    },
    TooLarge,
    /// The points themselves are refused.
    Invalid,
    /// Not stored, for a reason that a person can put right. The request must not be repeated.
    Refused,
}

impl ExportOutcome {
    pub(super) fn of_http(status: StatusCode, headers: &HeaderMap) -> Self {
        let retry_after = headers.get(http::header::RETRY_AFTER).and_then(|value| value.to_str().ok());
        let wait = retry_after.and_then(parse_retry_after).map(|wait| wait.min(LONGEST_WAIT));
        match status.as_u16() {
            200..300 => Self::Accepted { rejected: 0 },
            429 | 503 => Self::Busy { wait },
            // A gateway says this also when the backend took the request and its reply got lost.
            502 | 504 => Self::Unknown { wait },
            413 => Self::TooLarge,
            400 => Self::Invalid,
            _ => Self::Refused,
        }
    }

    pub(super) fn of_grpc(status: &Status) -> Self {
        let retry_info = status.get_details_retry_info();
        let wait = retry_info.as_ref().and_then(|info| info.retry_delay).map(|wait| wait.min(LONGEST_WAIT));
        match status.code() {
            Code::Ok => Self::Accepted { rejected: 0 },
            Code::ResourceExhausted if retry_info.is_none() => Self::TooLarge,
            // Servers built on tonic refuse a large message with this code.
            Code::OutOfRange if status.message().contains("too large") => Self::TooLarge,
            Code::ResourceExhausted | Code::Unavailable | Code::Aborted | Code::OutOfRange => Self::Busy { wait },
            Code::Cancelled | Code::DeadlineExceeded | Code::DataLoss => Self::Unknown { wait },
            Code::InvalidArgument => Self::Invalid,
            _ => Self::Refused,
        }
    }
}

fn parse_retry_after(text: &str) -> Option<Duration> {
    let until = |date: SystemTime| date.duration_since(SystemTime::now()).unwrap_or_default();
    text.trim().parse().ok().map(Duration::from_secs).or_else(|| httpdate::parse_http_date(text).ok().map(until))
}

#[cfg(test)]
mod tests {
    use tonic_types::ErrorDetails;

    use super::*;

    #[test]
    fn http_statuses() {
        let of = |status| ExportOutcome::of_http(StatusCode::from_u16(status).unwrap(), &HeaderMap::new());
        assert_eq!(of(202), ExportOutcome::Accepted { rejected: 0 });
        assert_eq!([429, 503].map(of), [ExportOutcome::Busy { wait: None }; 2]);
        assert_eq!([502, 504].map(of), [ExportOutcome::Unknown { wait: None }; 2]);
        assert_eq!([301, 401, 403, 404, 408, 415, 500].map(of), [ExportOutcome::Refused; 7]);
        assert_eq!([400, 413].map(of), [ExportOutcome::Invalid, ExportOutcome::TooLarge]);
    }

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        assert_eq!(parse_retry_after("7"), Some(Duration::from_secs(7)));
        assert_eq!(parse_retry_after("Sun, 06 Nov 1994 08:49:37 GMT"), Some(Duration::ZERO));
        let in_an_hour = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3600));
        assert!(parse_retry_after(&in_an_hour).unwrap() > Duration::from_secs(3500));
    }

    #[test]
    fn resource_exhausted_is_retried_only_with_retry_info() {
        let wait = Some(Duration::from_secs(3));
        let throttled = Status::with_error_details(Code::ResourceExhausted, "", ErrorDetails::with_retry_info(wait));
        assert_eq!(ExportOutcome::of_grpc(&throttled), ExportOutcome::Busy { wait });
        assert_eq!(ExportOutcome::of_grpc(&Status::resource_exhausted("")), ExportOutcome::TooLarge);
        assert_eq!(ExportOutcome::of_grpc(&Status::unauthenticated("")), ExportOutcome::Refused);
        assert_eq!(ExportOutcome::of_grpc(&Status::internal("")), ExportOutcome::Refused);
    }
}
