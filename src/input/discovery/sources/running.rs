//! A source's task, and the state that it keeps for the inventory.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tracing::{info, warn};

use crate::input::discovery::finding::Finding;
use crate::input::discovery::merge::SourceHealth;
use crate::support::log::Repeats;
use crate::support::sync::locked;

/// By a key of the source's choosing.
pub type Findings = BTreeMap<String, Vec<Finding>>;

#[derive(Default)]
pub struct State {
    pub findings: Findings,
    answered: bool,
    error: Option<String>,
    repeats: Repeats,
}

/// The task's end. Each method wakes the inventory only if something is different.
pub(super) struct Feed {
    name: String,
    state: Mutex<State>,
    changed: Arc<Notify>,
}

impl Feed {
    /// `change` says whether it made a difference.
    pub fn update(&self, change: impl FnOnce(&mut Findings) -> bool) {
        if change(&mut locked(&self.state).findings) {
            self.changed.notify_one();
        }
    }

    pub fn replace(&self, new: Findings) {
        self.update(|findings| std::mem::replace(findings, new) != *findings);
    }

    /// The findings are whole and current.
    pub fn succeed(&self) {
        let mut state = locked(&self.state);
        if state.repeats.settle(&[]) {
            info!("discovery from {} works again", self.name);
        }
        if !std::mem::replace(&mut state.answered, true) | state.error.take().is_some() {
            self.changed.notify_one();
        }
    }

    pub fn fail(&self, error: String) {
        let mut state = locked(&self.state);
        if state.repeats.is_news("failure") {
            warn!("discovery from {}: {error}", self.name);
        }
        if state.error.replace(error) != state.error {
            self.changed.notify_one();
        }
    }
}

/// Dropping this ends the task.
pub struct Running {
    feed: Arc<Feed>,
    task: JoinHandle<()>,
}

impl Running {
    pub(super) fn start<F>(name: String, changed: &Arc<Notify>, run: impl FnOnce(Arc<Feed>) -> F) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let feed = Arc::new(Feed { name, state: Mutex::default(), changed: changed.clone() });
        Self { task: tokio::spawn(run(feed.clone())), feed }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.feed.state)
    }

    pub fn has_findings(&self) -> bool {
        !self.state().findings.is_empty()
    }

    pub fn health(&self) -> SourceHealth {
        let state = self.state();
        SourceHealth { name: self.feed.name.clone(), answered: state.answered, error: state.error.clone() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.task.abort();
    }
}
