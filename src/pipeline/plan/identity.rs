//! Where a page shows which process it comes from.

use super::detect::Detected;
use super::draft::series_id;
use super::model::{IdentitySlots, Plan, stable_id};
use crate::pipeline::mapping::full_name;
use crate::pipeline::page::{Shape, Slot};

impl Plan {
    /// The standard family that gives the start of the process.
    pub const PROCESS_START: &str = "process_start_time_seconds";
}

pub(super) fn slots(shape: &Shape, detected: Option<&Detected>) -> IdentitySlots {
    let mut slots = IdentitySlots { start: only_series(shape, Plan::PROCESS_START), ..IdentitySlots::default() };
    let Some(Detected { engine, prefix, .. }) = detected else { return slots };
    let Some(identity) = &engine.identity else { return slots };
    let families = |name: &String| shape.named(&full_name(prefix, name, false));

    if let Some(name) = &identity.start {
        slots.start = only_series(shape, &full_name(prefix, name, false)).or(slots.start);
    }
    slots.header.clone_from(&identity.header);
    for family in identity.gauges.iter().flat_map(families) {
        slots.gauges.extend(family.series.iter().map(|series| (series_id(family, &series.labels), series.slot)));
    }
    for (label, names) in &identity.labels {
        let values =
            names.iter().flat_map(families).flat_map(|family| &family.series).map(|each| each.labels.get(label));
        slots.pids.extend(values.filter(|value| !value.is_empty()).map(|value| stable_id([label.as_str(), value])));
    }
    slots.pids.sort_unstable();
    slots.pids.dedup();
    slots
}

/// A page with several starts is not one process's.
fn only_series(shape: &Shape, name: &str) -> Option<Slot> {
    shape.named(name).find_map(|family| match &family.series[..] {
        [only] => Some(only.slot),
        _ => None,
    })
}
