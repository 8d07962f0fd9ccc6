//! Scrapes the same targets as `run`, into a recorder.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::ensure;
use tokio::time::{Instant, sleep};

use super::recorder::Recorder;
use super::snapshot::Snapshot;
use crate::commands::run::Fleet;
use crate::config::Settings;
use crate::health::HealthRegistry;
use crate::input::discovery::Discovery;
use crate::pipeline::ledger::ExportOptions;
use crate::pipeline::plan::Passthrough;
use crate::support::otlp::Temporality;
use crate::support::sync::locked;
use crate::support::time::{self, Nanos};

const LONGEST_DISCOVERY: Duration = Duration::from_secs(60);
const GLANCE: Duration = Duration::from_millis(20);

pub struct Session {
    discovery: Discovery,
    fleet: Fleet,
    registry: Arc<HealthRegistry>,
    recorder: Arc<Recorder>,
    started: Instant,
}

impl Session {
    /// With no `window`, nothing that was seen is forgotten.
    pub fn start(mut settings: Settings, window: Option<Duration>) -> Self {
        // What was chosen for the backend's sake does not apply: the recorder wants increases, in every bucket.
        // The whole fleet is shown, not one bridge's share of it.
        settings.allocator = None;
        let translation = &mut settings.translation;
        translation.style = ExportOptions { temporality: Temporality::Delta, stale_markers: false };
        (translation.options.passthrough, translation.options.max_buckets) = (Passthrough::None, None);
        translation.options.zero_bound = false;
        translation.options.bounds.clear();
        let (registry, recorder) =
            (Arc::<HealthRegistry>::default(), Arc::new(Recorder::new(&translation.catalog, window)));
        let fleet = Fleet::new(translation, Default::default(), recorder.clone(), registry.clone());
        Self { discovery: Discovery::start(&mut settings), fleet, registry, recorder, started: Instant::now() }
    }

    /// Watches every target for at least `length`, however slowly it answers.
    pub async fn measure(mut self, length: Duration) -> anyhow::Result<Snapshot> {
        while !self.registry.ready.load(Ordering::Relaxed) {
            ensure!(
                self.started.elapsed() < LONGEST_DISCOVERY,
                "discovery has not listed all targets within a minute; see the warnings above"
            );
            self.scrape_for(GLANCE).await;
        }
        self.scrape_all_after(0).await;
        self.scrape_all_after(time::now() + time::nanos(length)).await;
        self.fleet.release_held();
        Ok(self.snapshot())
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        Snapshot::take(&self.registry, &self.recorder, self.started.elapsed())
    }

    /// Cancelling this loses nothing.
    pub(super) async fn scrape_for(&mut self, length: Duration) {
        let mut end = std::pin::pin!(sleep(length));
        loop {
            tokio::select! {
                () = &mut end => return,
                () = self.fleet.step() => {}
                inventory = self.discovery.next() => self.fleet.set_targets(inventory, Instant::now()),
            }
        }
    }

    async fn scrape_all_after(&mut self, time: Nanos) {
        while locked(&self.registry.targets).values().any(|health| health.last_scrape < Some(time)) {
            self.scrape_for(GLANCE).await;
        }
    }
}
