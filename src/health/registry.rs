//! What the bridge knows of each target's health, for its log, its own metrics and its status page.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tracing::{info, warn};

use crate::input::discovery::Survey;
use crate::input::receive::{HealthObserver, SenderHealth};
use crate::pipeline::ledger::Doubt;
use crate::pipeline::{Notice, Recorded};
use crate::support::log::Repeats;
use crate::support::sync::locked;
use crate::support::text::printable;
use crate::support::time::{self, Nanos};

#[derive(Clone, Debug, Default)]
pub struct TargetHealth {
    /// A pod's namespace and name, else the instance id.
    pub name: String,
    /// Without secrets.
    pub url: String,
    /// `None` before the first scrape.
    pub last_scrape: Option<Nanos>,
    pub duration: Duration,
    /// Why the last scrape failed, and the remedy.
    pub error: Option<String>,
    pub engine: Option<String>,
    /// These two are as of the last good scrape.
    pub missing: Vec<String>,
    pub notices: Vec<Notice>,
    /// Lines and series.
    pub dropped: u64,
    pub resets: u64,
    /// Readings that were left out in doubt.
    pub left_out: u64,
    pub repeats: Repeats,
}

#[derive(Default)]
pub struct HealthRegistry {
    /// By instance id.
    pub targets: Mutex<BTreeMap<Arc<str>, TargetHealth>>,
    pub survey: Mutex<Arc<Survey>>,
    /// From when the targets are known until the shutdown begins.
    pub ready: AtomicBool,
}

/// What was recorded and the engine's name, or the kind of failure and its explanation.
type Outcome = Result<(Recorded, Option<String>), (&'static str, String)>;

impl HealthRegistry {
    /// Takes note of a scrape, and logs what is news.
    pub fn note(&self, id: &str, duration: Duration, outcome: Outcome) {
        let mut targets = locked(&self.targets);
        let Some(health) = targets.get_mut(id) else { return };
        (health.last_scrape, health.duration) = (Some(time::now()), duration);
        match outcome {
            Ok((recorded, engine)) => {
                recorded.notices.iter().for_each(|notice| health.complain(id, notice.kind(), notice));
                if recorded.notices.is_empty() && health.repeats.settle(&[]) {
                    info!("{}: all is well again", health.label(id));
                }
                health.dropped += recorded.dropped;
                health.left_out += recorded.left_out;
                health.resets += u64::from(recorded.reset);
                (health.engine, health.error) = (engine, None);
                (health.missing, health.notices) = (recorded.missing, recorded.notices);
            }
            Err((kind, error)) => {
                health.complain(id, kind, &error);
                health.error = Some(error);
            }
        }
    }
}

impl HealthObserver for HealthRegistry {
    fn observe(&self, name: &str, news: SenderHealth) {
        let mut targets = locked(&self.targets);
        let introduction = || TargetHealth { name: name.to_owned(), ..TargetHealth::default() };
        let health = targets.entry(name.into()).or_insert_with(introduction);
        let outcome = match news {
            SenderHealth::Scraped(recorded, engine) => Ok((recorded, engine)),
            SenderHealth::Failed(error) => Err(("failed", error)),
            SenderHealth::LeftOut(readings, doubt) => return health.note_left_out(name, readings, doubt),
            SenderHealth::Forgotten => {
                targets.remove(name);
                return;
            }
        };
        drop(targets);
        self.note(name, Duration::ZERO, outcome);
    }
}

impl TargetHealth {
    fn note_left_out(&mut self, id: &str, readings: u64, doubt: Doubt) {
        let notice = Notice::ReadingsLeftOut(doubt);
        self.complain(id, notice.kind(), &notice);
        self.left_out += readings;
        self.notices.retain(|shown| shown.kind() != notice.kind());
        self.notices.push(notice);
    }

    fn complain(&mut self, id: &str, kind: &'static str, trouble: &dyn std::fmt::Display) {
        if self.repeats.is_news(kind) {
            warn!("{}: {}", self.label(id), printable(&trouble.to_string()));
        }
    }

    /// A pod's IP alone would say little once the pod is gone.
    fn label(&self, id: &str) -> String {
        match (self.url.as_str(), self.name == id) {
            ("", _) => printable(&self.name),
            (url, true) => url.to_owned(),
            (url, false) => format!("{} at {url}", printable(&self.name)),
        }
    }
}
