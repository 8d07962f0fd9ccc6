//! Starts the parts, keeps them going, and flushes at the end.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout};
use tracing::{info, warn};

use super::fleet::Fleet;
use super::reload::Reloader;
use super::roster::StoredTargets;
use super::storage;
use crate::config::Settings;
use crate::health::HealthRegistry;
use crate::health::Telemetry;
use crate::health::server;
use crate::input::discovery::{Discovery, machine_name};
use crate::input::receive::{Intake, Listener};
use crate::output::{BridgeIdentity, Delivery, Now, Outbox, OutboxSettings};
use crate::support::net::without_secrets;
use crate::support::sync::locked;
use crate::support::yaml::Period;

/// Well within the time that process managers allow between SIGTERM and SIGKILL.
const FLUSH_TIME: Duration = Duration::from_secs(5);

/// Runs until `stop` completes.
pub async fn run(mut settings: Settings, mut reloader: Option<Reloader>, stop: impl Future) -> anyhow::Result<()> {
    let (store, stored) = storage::open(&settings)?;
    let registry = Arc::new(HealthRegistry::default());
    let listener = server::bind(settings.listen).await?;
    let instance = match &listener {
        Some(listener) => format!("{}:{}", machine_name(), listener.local_addr()?.port()),
        None => format!("{}/{}", machine_name(), std::process::id()),
    };
    let bridge = BridgeIdentity { instance, attributes: settings.translation.defaults.resource.clone() };
    let outbox_settings = OutboxSettings {
        caps: settings.destination.caps,
        bridge: bridge.clone(),
        targets_are_shared: settings.allocator.is_some(),
    };
    let outbox = Outbox::new(outbox_settings, store.is_some().then_some(stored.outbox), Now::read());
    let delivery = Arc::new(Delivery::new(settings.destination.clone(), outbox, store));
    let temporality = settings.translation.style.temporality;
    let telemetry = Arc::new(Telemetry::new(bridge, temporality, registry.clone(), delivery.clone()));
    if let Some(listener) = listener {
        tokio::spawn(server::serve(listener, server::routes(registry.clone(), telemetry.clone(), delivery.clone())));
    }
    let mut sender = tokio::spawn({
        let delivery = delivery.clone();
        async move { delivery.run().await }
    });

    let intake = match settings.receiver.clone() {
        Some(config) => {
            let translation = settings.translation.for_receiver();
            let intake = Intake::start(translation, config.idle, stored.senders, delivery.clone(), registry.clone())?;
            let intake = Arc::new(intake);
            tokio::spawn(Listener::bind(config).await?.serve(intake.clone()));
            Some(intake)
        }
        None => None,
    };

    announce(&settings);
    let mut fleet = Fleet::new(
        &settings.translation,
        StoredTargets { ledgers: stored.ledgers, last_run: stored.last_run },
        delivery.clone(),
        registry.clone(),
    );
    // The previous run may have sent a point a moment ago, and some vendors would let a new one overwrite it.
    let earliest_scrape = Instant::now() + settings.destination.resolution;
    let mut discovery = Discovery::start(&mut settings);

    let mut own_metrics = interval_at(Instant::now() + settings.own_metrics_interval, settings.own_metrics_interval);
    own_metrics.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut stop = std::pin::pin!(stop);
    loop {
        let keep_scraping = async {
            loop {
                fleet.step().await;
            }
        };
        tokio::select! {
                    _ = &mut stop => break,
                    () = keep_scraping => {}
                    inventory = discovery.next() => {
                        *locked(&registry.survey) = discovery.survey();
                        fleet.set_targets(inventory, earliest_scrape.max(Instant::now()));
                    }
                    _ = own_metrics.tick() => telemetry.export(),
                    Some(new) = async { Some(reloader.as_mut()?.next().await) } => {
                        if let Some(mut new) = applicable(new, &settings) {
                            announce(&new);
                            storage::reconfigure(&settings, &new, &delivery).await;
                            fleet.reconfigure(&new.translation);
                            if let Some(intake) = &intake {
         intake.reconfigure(new.translation.for_receiver());
        }
                            discovery.reconfigure(&mut new);
                            delivery.set_destination(new.destination);
                        }
                    }
                    ended = &mut sender => anyhow::bail!("the exporter stopped unexpectedly: {ended:?}"),
                }
    }

    registry.ready.store(false, Ordering::Relaxed);
    fleet.release_borne_out();
    drop(fleet);
    if let Some(intake) = &intake {
        intake.close().await;
    }
    telemetry.export();
    delivery.close();
    let flushed = timeout(FLUSH_TIME, &mut sender).await.is_ok();
    sender.abort();
    delivery.commit().await;
    if !flushed {
        let health = delivery.health();
        let consequence = if health.store_works == Some(true) { "stored for the next run" } else { "lost" };
        warn!("stopping with {} points unsent; they are {consequence}", health.queued_points);
    }
    Ok(())
}

fn announce(settings: &Settings) {
    let (count, interval) = (settings.targets.len(), Period(settings.translation.interval));
    let plural = if count == 1 { "" } else { "s" };
    let what = match (count, settings.sources.is_empty()) {
        (_, true) => format!("{count} target{plural}"),
        (0, false) => "what discovery finds".to_owned(),
        (_, false) => format!("{count} target{plural} and what discovery finds"),
    };
    info!("scraping {what} every {interval}, and exporting to {}", without_secrets(&settings.destination.url));
}

/// The new settings, unless they cannot be taken up while running.
fn applicable(new: Settings, running: &Settings) -> Option<Settings> {
    let obstacles = [
        (
            new.translation.style.temporality != running.translation.style.temporality,
            "a change of temporality needs a restart",
        ),
        (new.allocator != running.allocator, "a change of the allocator needs a restart"),
        // A file that is being rewritten reads as empty, and giving targets up would delete their baselines.
        (!new.has_sources(), "the new configuration has no targets"),
    ];
    if let Some((_, obstacle)) = obstacles.into_iter().find(|(applies, _)| *applies) {
        warn!("keeping the old configuration and mappings: {obstacle}");
        return None;
    }
    if (new.listen, &new.state_dir, &new.receiver) != (running.listen, &running.state_dir, &running.receiver) {
        warn!("`listen`, `receive` and `state_dir` stay as they were until a restart");
    }
    Some(new)
}
