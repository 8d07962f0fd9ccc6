//! What a reply's headers tell about the process that sent it.

use http::header::DATE;

use super::fetch::Body;
use crate::pipeline::plan::{Plan, stable_id};
use crate::support::time::{self, Nanos};

impl Body {
    /// The time by the engine's own clock.
    pub fn engine_time(&self) -> Option<Nanos> {
        let date = self.headers.get(DATE)?.to_str().ok()?;
        httpdate::parse_http_date(date).ok().map(time::since_epoch)
    }

    /// A hash of the header that identifies the engine's process, if `plan` names one.
    pub fn header_mark(&self, plan: &Plan) -> Option<u64> {
        let value = self.headers.get(plan.identity.header.as_ref()?)?;
        Some(stable_id([value.as_bytes()]))
    }
}
