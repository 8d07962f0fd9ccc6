//! Why a scrape failed, and what to do about it.

use crate::pipeline::mapping::Catalog;
use crate::pipeline::page::Unreadable;
use crate::support::yaml::{Period, Size};

#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    Unreachable(String),
    Tls(String),
    /// A certificate or credential file cannot be used.
    Setup(String),
    TimedOut(Period),
    Status(http::StatusCode),
    CutOff(String),
    TooLarge(Size),
    Crowded(Size),
    Unreadable(Unreadable),
    /// The scrape's task panicked.
    Crashed,
}

impl Failure {
    /// A short name for the kind of trouble.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Unreachable(_) => "unreachable",
            Self::Tls(_) => "tls",
            Self::Setup(_) => "credentials",
            Self::TimedOut(_) => "timeout",
            Self::Status(status) if status.is_server_error() => "http_5xx",
            Self::Status(_) => "http_status",
            Self::CutOff(_) | Self::Unreadable(Unreadable::CutOff) => "cut_off",
            Self::TooLarge(_) | Self::Crowded(_) => "too_large",
            Self::Unreadable(_) => "not_metrics",
            Self::Crashed => "crashed",
        }
    }

    /// The cause and the remedy.
    pub fn explain(&self, catalog: &Catalog) -> String {
        match self {
            Self::Unreachable(cause) => {
                format!("cannot connect ({cause}); check the address, and that the server is running")
            }
            Self::Tls(cause) => format!(
                "TLS failed ({cause}); check the scheme, `tls.ca_file`, `tls.server_name` and the client certificate"
            ),
            Self::Setup(cause) => format!("{cause}; correct the target's `tls` or credentials"),
            Self::TimedOut(limit) => format!(
                "no complete answer within {limit}; check the server's load, or raise scrape.timeout and the interval"
            ),
            Self::CutOff(cause) => {
                format!("the answer was cut off ({cause}) and is discarded; check the scheme, the server and any proxy")
            }
            Self::TooLarge(limit) => {
                format!("the page exceeds scrape.max_body ({limit}); raise it or expose fewer series")
            }
            Self::Crowded(limit) => format!(
                "the pages in flight exceed scrape.max_in_flight ({limit}) and this is the largest; raise it or expose fewer series"
            ),
            Self::Unreadable(Unreadable::Json) => {
                format!(
                    "{}{}",
                    Unreadable::Json,
                    catalog.other_paths().map(|path| format!(", such as {path}")).collect::<String>()
                )
            }
            Self::Unreadable(unreadable) => unreadable.to_string(),
            Self::Crashed => "the scrape ended abnormally, and is tried again; please report this".into(),
            Self::Status(status) => {
                let general = match status.as_u16() {
                    300..=399 => {
                        "redirects are followed only on the same origin, and five at most; give the final address"
                    }
                    401 | 403 => "give the target a valid `bearer_token` or `basic_auth`",
                    500.. => "see the server's log",
                    _ => "check the port and the path",
                };
                let remedies = [catalog.hints(status.as_u16()), vec![general]].concat();
                format!("the server answers {status}; {}", remedies.join("; "))
            }
        }
    }
}
