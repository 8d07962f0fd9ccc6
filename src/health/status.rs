//! What the status page says. Serialised, it is the page's JSON twin.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde::Serialize;

use super::registry::{HealthRegistry, TargetHealth};
use crate::input::discovery::Survey;
use crate::output::Health;
use crate::pipeline::Notice;
use crate::support::otlp::names;
use crate::support::sync::locked;
use crate::support::time::{self, Nanos, SECOND};

#[derive(Serialize)]
pub(super) struct Status {
    pub version: &'static str,
    pub ready: bool,
    /// Those that need attention first.
    pub targets: Vec<TargetStatus>,
    pub discovery: Arc<Survey>,
    pub export: Health,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum State {
    Down,
    Warning,
    Pending,
    Up,
}

#[derive(Serialize)]
pub(super) struct TargetStatus {
    pub id: Arc<str>,
    pub name: String,
    pub url: String,
    pub state: State,
    pub engine: Option<String>,
    pub seconds_since_scrape: Option<f64>,
    pub scrape_seconds: f64,
    pub error: Option<String>,
    pub missing_instruments: Vec<String>,
    pub warnings: Vec<String>,
    pub readings_left_out: u64,
}

impl Status {
    pub fn of(registry: &HealthRegistry, export: Health) -> Self {
        let now = time::now();
        let mut targets: Vec<_> =
            locked(&registry.targets).iter().map(|(id, health)| TargetStatus::of(id, health, now)).collect();
        targets.sort_by(|a, b| (a.state, &a.name).cmp(&(b.state, &b.name)));
        let (ready, discovery) = (registry.ready.load(Ordering::Relaxed), locked(&registry.survey).clone());
        Self { version: names::VERSION, ready, targets, discovery, export }
    }
}

impl TargetStatus {
    fn of(id: &Arc<str>, health: &TargetHealth, now: Nanos) -> Self {
        let state = match health {
            TargetHealth { last_scrape: None, .. } => State::Pending,
            TargetHealth { error: Some(_), .. } => State::Down,
            _ if health.notices.is_empty() => State::Up,
            _ => State::Warning,
        };
        let warnings = health.notices.iter().filter(|notice| !matches!(notice, Notice::Missing(_)));
        Self {
            id: id.clone(),
            name: health.name.clone(),
            url: health.url.clone(),
            state,
            engine: health.engine.clone(),
            seconds_since_scrape: health.last_scrape.map(|then| now.saturating_sub(then) as f64 / SECOND as f64),
            scrape_seconds: health.duration.as_secs_f64(),
            error: health.error.clone(),
            missing_instruments: health.missing.clone(),
            readings_left_out: health.left_out,
            warnings: warnings.map(Notice::to_string).collect(),
        }
    }
}
