//! What the bridge knows of each target's health, for its own metrics and its status page.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::discovery::Survey;
use crate::pipeline::Notice;
use crate::time::Nanos;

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
}

#[derive(Default)]
pub struct Board {
    /// By instance id.
    pub targets: Mutex<BTreeMap<Arc<str>, TargetHealth>>,
    pub survey: Mutex<Arc<Survey>>,
    /// From when the targets are known until the shutdown begins.
    pub ready: AtomicBool,
}
