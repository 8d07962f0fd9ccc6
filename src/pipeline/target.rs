//! What the pipeline keeps for one target.

use std::sync::Arc;

use super::doubts::RecentDoubts;
use super::observed::Observed;
use super::stages::Compiled;
use crate::pipeline::ledger::Ledger;
use crate::pipeline::page::Layout;
use crate::pipeline::plan::{Plan, Profile};
use crate::support::otlp::{Attributes, names, resource_bytes};
use crate::support::release::Release;

/// Who a target is, by its settings.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TargetIdentity {
    /// Its `service.instance.id`.
    pub id: String,
    pub profile: Profile,
    /// Other resource attributes. These win over what the page says.
    pub resource: Vec<(String, crate::support::otlp::Value)>,
}

#[derive(Default)]
pub struct TargetState {
    pub ledger: Ledger,
    pub doubts: RecentDoubts,
    pub(super) layout: Option<Arc<Layout>>,
    /// `None` once something that the plan depends on has changed.
    pub(super) compiled: Option<Arc<Compiled>>,
    pub(super) resource: Box<[u8]>,
    /// Whether this target's pages have come from an engine, so that losing all its families is an alarm.
    pub(super) had_engine: Option<String>,
    pub(super) observed: Observed,
    /// For how many pages in a row the counts have waited until a role can be told.
    pub(super) pages_awaiting_role: u32,
    release: Option<Release>,
    model: Option<String>,
}

impl TargetState {
    /// To be called when the identity or the pipeline has been replaced. The ledger carries on.
    pub fn start_over(&mut self) {
        self.layout = None;
        self.compiled = None;
    }

    /// Takes what the server answered about itself. Settings win over it.
    pub fn learn(&mut self, release: Option<Release>, model: Option<String>) {
        self.release = release;
        self.model = model;
        self.compiled = None;
    }

    pub fn profile(&self, identity: &TargetIdentity) -> Profile {
        let mut profile = identity.profile.clone();
        profile.release = profile.release.or(self.release.clone());
        profile.model = profile.model.or(self.model.clone());
        profile
    }

    /// Whether the counts of the last page wait until the server's role can be told.
    pub fn awaits_role(&self) -> bool {
        self.observed.awaits_role
    }

    /// Whether the last page also fits another role than the one that was read from it.
    pub fn is_role_in_doubt(&self) -> bool {
        self.observed.is_role_in_doubt
    }

    /// Of several engines on a page, the target keeps the one that it had: the name is part of its resource, and
    /// under a new resource a backend would count the same totals again.
    pub(super) fn note_engine(&mut self, plan: &Plan) {
        let is_still_there = plan.signs.iter().any(|signs| Some(&signs.engine) == self.had_engine.as_ref());
        if plan.engine.is_some() && !is_still_there {
            self.had_engine.clone_from(&plan.engine);
        }
    }

    pub(super) fn describe_resource(&mut self, identity: &TargetIdentity, plan: &Plan, release: Option<&Release>) {
        let mut attributes: Attributes = plan.resource.clone();
        let engine = self.had_engine.as_deref();
        let release = release.filter(|_| plan.signs.len() <= 1);
        attributes.entry(names::SERVICE_NAME.into()).or_insert(engine.unwrap_or("unknown_service").into());
        attributes.extend(release.map(|release| (names::SERVICE_VERSION.into(), release.to_string().as_str().into())));
        attributes.extend(identity.resource.iter().cloned());
        attributes.insert(names::SERVICE_INSTANCE.into(), identity.id.as_str().into());
        self.resource = resource_bytes(&attributes);
    }
}
