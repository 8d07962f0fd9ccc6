//! Where a page's numbers say something about the server: what it serves, its role, and what it ought to show.

use crate::pipeline::mapping::{Condition, Disaggregation};
use crate::pipeline::page::{Page, Shape, Slot};

/// Some counts of a page.
#[derive(Clone, Debug, Default)]
pub struct Probe(pub(super) Vec<Slot>);

impl Probe {
    pub(super) fn new<'a>(conditions: impl IntoIterator<Item = &'a Condition>, shape: &Shape, prefix: &str) -> Self {
        let mut slots = Vec::new();
        for condition in conditions {
            slots.extend(condition.series(shape, prefix).map(|series| series.slot));
        }
        Self(slots)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn total(&self, page: &Page) -> f64 {
        self.0.iter().filter_map(|slot| page.value(*slot)).filter(|count| *count > 0.0).sum()
    }

    pub fn has_counted(&self, page: &Page) -> bool {
        self.total(page) > 0.0
    }
}

/// Passed if `count` is more than `above` times `per`.
#[derive(Clone, Debug, Default)]
pub struct Threshold {
    pub(super) count: Probe,
    pub(super) per: Probe,
    pub(super) above: f64,
}

/// When something that a page lacks is a fault.
#[derive(Clone, Debug, Default)]
pub enum Due {
    #[default]
    Always,
    /// Once any of these is passed.
    Once(Vec<Threshold>),
}

impl Due {
    pub fn is_due(&self, page: &Page) -> bool {
        match self {
            Self::Always => true,
            Self::Once(thresholds) => {
                thresholds.iter().any(|each| each.count.total(page) > each.above * each.per.total(page))
            }
        }
    }
}

/// The signs of one engine on a page.
#[derive(Default)]
pub struct Signs {
    pub engine: String,
    /// The requests of each operation that generates nothing.
    pub operations: Vec<(String, Probe)>,
    pub generates: Probe,
    /// The series that are not exported while they are zero.
    pub omitted: Probe,
    pub needs_role: Probe,
    /// `None` unless the role is to be read from the counts.
    pub role: Option<RoleSigns>,
}

/// The counts of a server that has a transfer connector.
pub struct RoleSigns {
    /// Transfers by connectors that count at the receiver.
    pub received: Probe,
    /// Transfers by connectors that count at the sender.
    pub sent: Probe,
    pub loaded_tokens: Probe,
    /// Each histogram of tokens in an answer, and the position of its bound 1.
    pub answer_tokens: Vec<(Slot, Option<usize>)>,
    /// All of the engine's counts, in a plan that exports none of them yet.
    pub waiting: Probe,
}

impl RoleSigns {
    /// `None` for a page without a connector. Some frontends declare the families of connectors that are not in use,
    /// so it takes a series to show one.
    pub(super) fn new(rules: &Disaggregation, shape: &Shape, prefix: &str) -> Option<Self> {
        let transfers = |counted_by_sender: bool| {
            let connectors = rules.connectors.iter().filter(|each| each.counted_by_sender == counted_by_sender);
            Probe::new(connectors.map(|connector| &connector.transfers), shape, prefix)
        };
        let received = transfers(false);
        let sent = transfers(true);
        if received.is_empty() && sent.is_empty() {
            return None;
        }
        let answers = rules.answer_tokens.series(shape, prefix).filter(|series| !series.bounds.is_empty());
        let answer_tokens =
            answers.map(|series| (series.slot, series.bounds.iter().position(|bound| *bound == 1.0))).collect();
        let loaded_tokens = Probe::new(&rules.loaded_tokens, shape, prefix);
        Some(Self { received, sent, loaded_tokens, answer_tokens, waiting: Probe::default() })
    }
}
