//! One target of the fleet: its state, and which requests to make to it.

use std::sync::Arc;

use url::Url;

use super::aliases::Origin;
use super::inquiry::Inquiry;
use crate::health::HealthRegistry;
use crate::input::discovery::{PathSearch, Target};
use crate::input::scrape::{Failure, Questions};
use crate::pipeline::ledger::{Ledger, ScrapeContext};
use crate::pipeline::mapping::Catalog;
use crate::pipeline::plan::stable_id;
use crate::pipeline::{Scrape, TargetState};
use crate::support::net::without_secrets;
use crate::support::sync::locked;
use crate::support::time::{self, Nanos};

/// Never used twice, so a late answer cannot reach a target that took another's place.
pub(super) type Key = u64;

/// What a member is waiting for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Activity {
    Idle,
    /// A request is under way; there is never a second.
    Request(tokio::task::Id),
    /// Its state is with the thread for large pages.
    LargePage(tokio::task::Id),
}

pub(super) struct Member {
    /// What its state is stored under.
    pub server: Arc<str>,
    pub target: Arc<Target>,
    pub state: TargetState,
    pub activity: Activity,
    pub inquiry: Inquiry,
    /// Where its last page came from.
    pub origin: Option<Origin>,
    /// Its last page was not exported, because it may be another target's server.
    pub is_withheld: bool,
    pub last_good: Nanos,
    /// The last good scrape of its address as another target.
    pub predecessor_last_good: Nanos,
    /// No earlier run of this bridge has counted a container of this pod that started after this time.
    pub uncounted_after: Option<Nanos>,
    /// It is given up as soon as its state is back.
    pub is_leaving: bool,
    /// Changes that its state has yet to hear of: new settings, and a new instance id.
    has_new_settings: bool,
    has_new_id: bool,
    path_search: PathSearch,
}

impl Member {
    pub fn new(server: Arc<str>, target: Target, ledger: Ledger) -> Self {
        let mut state = TargetState::default();
        state.ledger = ledger;
        Self {
            server,
            target: target.into(),
            state,
            activity: Activity::Idle,
            inquiry: Inquiry::default(),
            origin: None,
            is_withheld: false,
            last_good: 0,
            predecessor_last_good: 0,
            uncounted_after: None,
            is_leaving: false,
            has_new_settings: false,
            has_new_id: false,
            path_search: PathSearch::default(),
        }
    }

    pub fn id(&self) -> &str {
        &self.target.identity.id
    }

    /// Its ledger, and the key to store that under.
    pub fn ledger(&self) -> (&str, &Ledger) {
        (&self.server, &self.state.ledger)
    }

    /// For a scrape that ends now.
    pub fn context(&self) -> ScrapeContext {
        let container_start = self.target.container_start;
        let was_scraped_as_another = container_start <= Some(self.predecessor_last_good);
        ScrapeContext {
            monotonic: Some(time::monotonic()),
            container_start,
            owned_since_start: self.target.owned_since_start && !was_scraped_as_another,
            uncounted_after: self.uncounted_after.filter(|_| !was_scraped_as_another && self.target.is_exclusive),
            server_epoch: self.target.has_chosen_id.then(|| stable_id([&*self.server])),
            ..ScrapeContext::at(time::now())
        }
    }

    /// New settings or mappings may raise new questions.
    pub fn start_over(&mut self) {
        self.has_new_settings = true;
    }

    pub fn note_new_id(&mut self) {
        self.has_new_id = true;
    }

    /// Applies the changes since its last scrape. They wait until here, because its state may have been away.
    pub fn catch_up(&mut self) {
        if std::mem::take(&mut self.has_new_settings) {
            self.state.start_over();
            self.inquiry = Inquiry::default();
        }
        if std::mem::take(&mut self.has_new_id) {
            self.state.ledger.change_instance_id();
        }
    }

    /// `None` for the target's own.
    pub fn other_url(&self, catalog: &Catalog) -> Option<Url> {
        self.path_search.other_url(&self.target, catalog)
    }

    /// The failure to report, or `None` if another path is to be tried at once.
    pub fn try_other_path(&mut self, failure: Failure, catalog: &Catalog) -> Option<Failure> {
        self.path_search.move_on(failure, &self.target, catalog)
    }

    /// What to ask before this page is used: once for each start of the engine.
    pub fn questions(&mut self, scrape: &Scrape, context: ScrapeContext, catalog: &Catalog) -> Option<Questions> {
        let engine = scrape.plan.engine.as_ref()?;
        let ledger = &self.state.ledger;
        let has_restarted = || ledger.seems_restarted(&ledger.observe(&scrape.plan, &scrape.page, context));
        if !self.inquiry.is_about(engine) || has_restarted() {
            self.inquiry.begin(engine, &mut self.state);
        }
        self.inquiry.open_questions(|| Questions::about(catalog, &scrape.plan, &self.target.identity.profile))
    }

    /// Tells the registry who the target is.
    pub fn introduce(&self, registry: &HealthRegistry) {
        let mut targets = locked(&registry.targets);
        let health = targets.entry(self.id().into()).or_default();
        health.name = self.target.name();
        health.url = without_secrets(&self.target.url);
    }
}
