//! Where a page's numbers say something about the server: what it serves, its role, and what it ought to show.

use std::collections::BTreeMap;

use super::detect::Detected;
use super::settings::Profile;
use crate::pipeline::mapping::{Condition, Disaggregation};
use crate::pipeline::page::{Labels, Page, Shape, Slot};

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
    /// What its families start with. No two engines on a page have the same.
    pub prefix: String,
    /// The requests of each operation that generates nothing.
    pub operations: Vec<(String, Probe)>,
    pub generates: Probe,
    /// The series that are not exported while they are zero.
    pub omitted: Probe,
    pub needs_role: Probe,
    /// `None` unless the role is to be read from the counts.
    pub role: Option<RoleSigns>,
}

/// The counts that a server's role is read from.
pub struct RoleSigns {
    pub page_shows_connector: bool,
    pub pod_shows_connector: bool,
    /// Transfers by connectors that count at the receiver.
    pub received: Probe,
    /// Transfers by connectors that count at the sender.
    pub sent: Probe,
    pub loaded_tokens: Probe,
    pub prompt_tokens: Probe,
    pub answers: Vec<AnswerSeries>,
    /// All of the engine's counts, in a plan that exports none of them yet.
    pub waiting: Probe,
}

/// One histogram of the tokens in each answer.
pub struct AnswerSeries {
    pub slot: Slot,
    /// The position of its bound 1.
    pub bound_of_one: Option<usize>,
    /// The counter of generated tokens that has the same labels.
    pub generated_tokens: Option<Slot>,
}

impl RoleSigns {
    pub(super) fn new(rules: &Disaggregation, shape: &Shape, detected: &Detected, profile: &Profile) -> Self {
        let prefix = detected.prefix;
        let transfers = |counted_by_sender: bool| {
            let connectors = rules.connectors.iter().filter(|each| each.counted_by_sender == counted_by_sender);
            Probe::new(connectors.map(|connector| &connector.transfers), shape, prefix)
        };
        let received = transfers(false);
        let sent = transfers(true);
        // Some frontends declare the families of connectors that are not in use, so it takes a series to show one.
        let page_shows_connector =
            !received.is_empty() || !sent.is_empty() || lost_transfers(rules, shape, prefix).is_some();

        let counters = rules.generated_tokens.iter().flat_map(|condition| condition.series(shape, prefix));
        let counters: BTreeMap<&Labels, Slot> = counters.map(|series| (&*series.labels, series.slot)).collect();
        let mut answers = Vec::new();
        for series in rules.answer_tokens.series(shape, prefix).filter(|series| !series.bounds.is_empty()) {
            // A later stage of a pipeline may give one token for each request, and is not counted anyway.
            if !detected.variants.iter().all(|variant| variant.client_facing_where.accepts(&series.labels)) {
                continue;
            }
            let generated_tokens = counters.get(&*series.labels).copied();
            // Some servers leave out a counter that is still zero, as it stays on one that only embeds.
            if page_shows_connector || generated_tokens.is_some() {
                let bound_of_one = series.bounds.iter().position(|bound| *bound == 1.0);
                answers.push(AnswerSeries { slot: series.slot, bound_of_one, generated_tokens });
            }
        }
        Self {
            page_shows_connector,
            pod_shows_connector: profile.has_sending_connector,
            received,
            sent,
            loaded_tokens: Probe::new(&rules.loaded_tokens, shape, prefix),
            prompt_tokens: Probe::new(&rules.prompt_tokens, shape, prefix),
            answers,
            waiting: Probe::default(),
        }
    }
}

/// The family that should count the transfers of a connector whose other families are on the page.
pub(super) fn lost_transfers<'a>(rules: &'a Disaggregation, shape: &Shape, prefix: &str) -> Option<&'a str> {
    let lost = rules.connectors.iter().find(|connector| {
        !connector.transfers.holds(shape, prefix) && connector.shown_by.iter().any(|sign| sign.holds(shape, prefix))
    });
    lost.map(|connector| connector.transfers.family.as_str())
}
