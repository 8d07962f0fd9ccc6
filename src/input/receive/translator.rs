//! The settings and pipelines that all senders share.

use std::sync::Arc;

use crate::pipeline::Pipeline;
use crate::pipeline::ledger::ExportOptions;
use crate::pipeline::mapping::Catalog;
use crate::pipeline::page::Wanted;
use crate::pipeline::plan::{Options, Passthrough, Profile};
use crate::support::otlp::{Temporality, Value};
use crate::support::time::{MILLISECOND, Nanos};

/// How engines behind the receiver are translated.
#[derive(Clone)]
pub struct ReceiverTranslation {
    pub catalog: Arc<Catalog>,
    pub options: Options,
    pub style: ExportOptions,
    /// These two are defaults. A sender's own resource attributes win over them.
    pub profile: Profile,
    pub resource: Vec<(String, Value)>,
}

/// The time of a call to the receiver, and what the destination asks of timestamps then.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReceiverTime {
    /// Measures all waiting and silence.
    pub monotonic: Nanos,
    /// Tells whether a timestamp is in the future, and stands in for one that is.
    pub wall: Nanos,
    /// Queued points may end as late as this, so new ones must not begin earlier.
    pub not_before: Nanos,
    /// The destination keeps only one of two points that are closer than this.
    pub resolution: Nanos,
}

impl ReceiverTime {
    /// The least time between two points of one stream.
    pub(super) fn least_step(&self) -> Nanos {
        self.resolution.max(MILLISECOND)
    }
}

pub(super) struct Translator {
    pub settings: ReceiverTranslation,
    pub pipeline: Pipeline,
    /// Gives increases, whatever the destination's temporality.
    pub delta_pipeline: Pipeline,
    /// The families that mappings name.
    pub named: Wanted,
}

impl Translator {
    pub fn new(settings: ReceiverTranslation) -> Self {
        let pipeline = |style| Pipeline::new(settings.catalog.clone(), settings.options.clone(), style);
        Self {
            pipeline: pipeline(settings.style),
            delta_pipeline: pipeline(ExportOptions { temporality: Temporality::Delta, stale_markers: false }),
            named: Pipeline::families_named(&settings.catalog),
            settings,
        }
    }

    pub fn passes_through(&self) -> bool {
        self.settings.options.passthrough != Passthrough::None
    }

    pub fn temporality(&self) -> Temporality {
        self.settings.style.temporality
    }

    /// Frees what only senders that are gone were using.
    pub fn sweep(&mut self) {
        self.pipeline.sweep();
        self.delta_pipeline.sweep();
    }
}
