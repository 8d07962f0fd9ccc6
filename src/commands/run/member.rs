//! One target of the fleet: its state, and which requests to make to it.

use std::sync::Arc;

use url::Url;

use crate::health::HealthRegistry;
use crate::input::discovery::Target;
use crate::input::scrape::{Answers, Failure, Questions};
use crate::pipeline::ledger::ScrapeContext;
use crate::pipeline::mapping::Catalog;
use crate::pipeline::page::Unreadable;
use crate::pipeline::{Scrape, TargetState};
use crate::support::net::without_secrets;
use crate::support::sync::locked;
use crate::support::time::Nanos;

/// How often a server that is too busy to answer questions is asked, for each of its starts.
const MAX_TRIES: u8 = 3;

pub(super) struct Member {
    pub id: Arc<str>,
    pub target: Arc<Target>,
    pub state: TargetState,
    /// A request is under way; there is never a second.
    pub busy: bool,
    pub last_good: Nanos,
    /// The last good scrape of its address as another target.
    predecessor_last_good: Nanos,
    /// 0 for the target's own path, else a position among those that the mappings suggest.
    other_path: usize,
    /// The engine that was last asked about, and when.
    asked: Option<(String, Nanos)>,
    tries_left: u8,
}

impl Member {
    pub fn new(target: Target, state: TargetState, predecessor_last_good: Nanos) -> Self {
        let id = target.identity.id.as_str().into();
        Self {
            id,
            target: target.into(),
            state,
            busy: false,
            last_good: 0,
            predecessor_last_good,
            other_path: 0,
            asked: None,
            tries_left: 0,
        }
    }

    pub fn context(&self, time: Nanos, not_before: Nanos) -> ScrapeContext {
        let mut context = self.target.context(time, not_before);
        context.owned_since_start &= context.container_start > Some(self.predecessor_last_good);
        context
    }

    /// New settings or mappings may raise new questions.
    pub fn start_over(&mut self) {
        self.state.start_over();
        self.asked = None;
    }

    /// `None` for the target's own.
    pub fn other_url(&self, catalog: &Catalog) -> Option<Url> {
        self.target.url_at(catalog.other_paths().nth(self.other_path.checked_sub(1)?)?)
    }

    /// Moves on to the next path that the mappings suggest, and gives `None` if that is to be tried at once.
    /// Otherwise it gives the failure to report, which is that of the target's own path if no other has a page.
    pub fn try_other_path(&mut self, failure: Failure, catalog: &Catalog) -> Option<Failure> {
        const JSON: Failure = Failure::Unreadable(Unreadable::Json);
        let is_absent = self.other_path > 0 && matches!(failure, Failure::Status(status) if status.is_client_error());
        if failure != JSON && !is_absent {
            return Some(failure);
        }
        self.other_path += 1;
        self.other_url(catalog).is_none().then(|| {
            self.other_path = 0;
            JSON
        })
    }

    /// What to ask before this page is used: once for each start of the engine.
    pub fn questions(&mut self, scrape: &Scrape, catalog: &Catalog, time: Nanos) -> Option<Questions> {
        let engine = scrape.plan.engine.as_ref()?;
        let is_new = |(asked_about, at): &(String, Nanos)| {
            asked_about != engine || self.state.ledger.shows_restart(&scrape.plan, &scrape.page, *at)
        };
        if self.asked.as_ref().is_none_or(is_new) {
            (self.asked, self.tries_left) = (Some((engine.clone(), time)), MAX_TRIES);
            self.state.learn(None, None);
        }
        self.tries_left = self.tries_left.checked_sub(1)?;
        let questions = Questions::about(catalog, &scrape.plan, &self.target.identity.profile);
        self.tries_left *= u8::from(questions.is_some());
        questions
    }

    pub fn learn(&mut self, answers: Answers) {
        self.tries_left *= u8::from(answers.try_again);
        self.state.learn(answers.release, answers.model);
    }

    /// Tells the board who the target is.
    pub fn introduce(&self, registry: &HealthRegistry) {
        let mut targets = locked(&registry.targets);
        let health = targets.entry(self.id.clone()).or_default();
        (health.name, health.url) = (self.target.name(), without_secrets(&self.target.url));
    }
}
