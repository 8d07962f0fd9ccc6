//! What a run does with the state folder, under each temporality.

use crate::config::Settings;
use crate::input::discovery::Source;
use crate::output::Delivery;
use crate::pipeline::plan::stable_id;
use crate::state::{Contents, Coverage, RunDescription, Store};
use crate::support::otlp::Temporality;

/// Only a delta run has a store. A cumulative one makes void the baselines that it will count past.
pub(super) fn open(settings: &Settings) -> anyhow::Result<(Option<Store>, Contents)> {
    let Some(folder) = &settings.state_dir else { return Ok((None, Contents::default())) };
    if settings.translation.style.temporality == Temporality::Cumulative {
        Store::mark_counted(folder, &coverage(settings));
        return Ok((None, Contents::default()));
    }
    let description = RunDescription {
        destination: destination(settings),
        pod_sources: pod_sources(settings),
        has_receiver: settings.receiver.is_some(),
    };
    let (store, contents) = Store::open(folder, &description)?;
    Ok((Some(store), contents))
}

/// Before `new` is taken up. The folder stays the one that the run started with.
pub(super) async fn reconfigure(at_start: &Settings, new: &Settings, delivery: &Delivery) {
    match (&at_start.state_dir, new.translation.style.temporality) {
        (Some(folder), Temporality::Cumulative) => Store::mark_counted(folder, &coverage(new)),
        _ => delivery.set_pod_sources(pod_sources(new)).await,
    }
}

fn destination(settings: &Settings) -> String {
    settings.destination.url.origin().ascii_serialization()
}

fn coverage(settings: &Settings) -> Coverage {
    let has_only_fixed_targets =
        settings.sources.is_empty() && settings.allocator.is_none() && settings.receiver.is_none();
    // Records that come from format 1 are kept under the instance id.
    let keys = settings.targets.iter().flat_map(|target| [target.server_key(), target.identity.id.clone()]);
    Coverage { destination: destination(settings), servers: has_only_fixed_targets.then(|| keys.collect()) }
}

fn pod_sources(settings: &Settings) -> Option<u64> {
    let mut watches = Vec::new();
    for source in &settings.sources {
        if let Source::Kubernetes(watch, _) = source {
            watches.push(format!("{:?}", (&watch.namespace, &watch.selector, &watch.node, &watch.kubeconfig)));
        }
    }
    if watches.is_empty() || settings.allocator.is_some() {
        return None;
    }
    watches.sort();
    Some(stable_id(watches))
}
