//! The targets as of now, from every source.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};
use tracing::warn;

use super::leases::Leases;
use super::merge::{Survey, merge};
use super::sources::{Running, Source};
use super::target::Target;
use crate::config::{Settings, TargetDefaults};
use crate::support::log::Repeats;
use crate::support::sync::locked;

/// An inventory costs time for every pod, so changes wait for each other longer in a larger fleet.
const PAUSE_PER_ENTRY: Duration = Duration::from_micros(200);
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Inventory {
    /// No two have one id.
    pub targets: Vec<Target>,
    /// Every source has answered, so a target that is not listed is gone.
    pub complete: bool,
}

#[derive(Default)]
pub struct Discovery {
    fixed: Vec<Target>,
    defaults: TargetDefaults,
    sources: Vec<(Source, Running)>,
    /// Those that a reload took out. They go on until the others have answered, which may list the same targets.
    retiring: Vec<Running>,
    allocator: Option<(Running, Arc<Mutex<Leases>>)>,
    changed: Arc<Notify>,
    pause_ends: Option<Instant>,
    survey: Arc<Survey>,
    repeats: Repeats,
}

impl Discovery {
    /// Takes the targets out of `settings`, and starts its sources on the current runtime.
    pub fn start(settings: &mut Settings) -> Self {
        let mut discovery = Self::default();
        discovery.allocator = settings.allocator.clone().map(|allocator| allocator.start(&discovery.changed));
        discovery.reconfigure(settings);
        discovery
    }

    /// Sources whose settings are the same carry on. So does the allocator, whatever `settings` say of it.
    pub fn reconfigure(&mut self, settings: &mut Settings) {
        self.fixed = std::mem::take(&mut settings.targets);
        self.defaults = settings.translation.defaults.clone();
        let unwanted = self.sources.extract_if(.., |(source, _)| !settings.sources.contains(source));
        self.retiring.extend(unwanted.map(|(_, running)| running).filter(Running::has_findings));
        for source in &settings.sources {
            if self.sources.iter().all(|(known, _)| known != source) {
                self.sources.push((source.clone(), source.clone().start(&self.changed)));
            }
        }
        self.changed.notify_one();
    }

    /// The inventory after its next change. Cancelling this loses nothing.
    pub async fn next(&mut self) -> Inventory {
        if let Some(end) = self.pause_ends {
            sleep_until(end).await;
        }
        self.changed.notified().await;

        let current = || self.sources.iter().map(|(_, running)| running);
        let health = current().chain(self.allocator.iter().map(|(running, _)| running)).map(Running::health);
        let sources: Vec<_> = health.collect();
        let complete = sources.iter().all(|source| source.answered);
        self.retiring.retain(|_| !complete);
        let (targets, survey) = {
            let mut states: Vec<_> = current().chain(&self.retiring).map(Running::state).collect();
            let findings = states.iter_mut().flat_map(|state| state.findings.values_mut().flatten());
            let leases = self.allocator.as_ref().map(|(_, leases)| locked(leases));
            merge(&self.fixed, findings, leases.as_deref(), &self.defaults)
        };
        let entries = u32::try_from(targets.len() + survey.skipped.len() + survey.elsewhere).unwrap_or(u32::MAX);
        self.pause_ends = Some(Instant::now() + (PAUSE_PER_ENTRY * entries).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        self.survey = Survey { sources, ..survey }.into();
        // A bridge that only receives has no source to find anything.
        self.warn_of_blindness(complete && targets.is_empty() && !self.sources.is_empty());
        Inventory { targets, complete }
    }

    /// The sources' health and what was left out, as of the last inventory.
    pub fn survey(&self) -> Arc<Survey> {
        self.survey.clone()
    }

    fn warn_of_blindness(&mut self, found_nothing: bool) {
        let skipped = &self.survey.skipped;
        if let Some(first) = skipped.iter().find(|skipped| skipped.is_fault).filter(|_| self.repeats.is_news("fault")) {
            warn!("skipping {}: {}. The status page lists all that is skipped", first.name, first.reason);
        }
        // A bridge that has just joined others has nothing until its first hand-over is done.
        let is_shared = self.survey.elsewhere + self.survey.waiting > 0;
        if found_nothing && !is_shared && self.repeats.is_news("nothing") {
            warn!(
                "discovery has found nothing to scrape, and skipped {}; the status page says why. \
                 Check the namespaces, the selector and the lists",
                skipped.len()
            );
        }
    }
}
