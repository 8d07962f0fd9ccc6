//! The stages, and the caches that all targets share.

use std::sync::Arc;

use super::export::Export;
use super::notice::{Notice, Shortfall};
use super::target::{TargetIdentity, TargetState};
use crate::pipeline::ledger::{ExportOptions, Ledger, Outcome, ScrapeContext, Scratch, Writer};
use crate::pipeline::mapping::Catalog;
use crate::pipeline::page::{Format, Page, Reader, Shape, Unreadable, Wanted};
use crate::pipeline::plan::{Options, Passthrough, Plan, Profile, Report, TraitsByEngine, compile};
use crate::support::cache::Cache;
use crate::support::otlp::Encoder;

/// A server that has just started needs a few pages to show its role, and that is worth no warning.
const PAGES_TO_AWAIT_A_ROLE: u32 = 20;

pub(super) struct Compiled {
    shape: Arc<Shape>,
    profile: Profile,
    traits: TraitsByEngine,
    plan: Arc<Plan>,
}

/// A page that has been read but not yet entered in the ledger.
pub struct Scrape {
    pub page: Page,
    pub plan: Arc<Plan>,
}

pub struct Recorded {
    pub export: Option<Export>,
    pub reset: bool,
    /// Lines and series.
    pub dropped: u64,
    /// Readings that were left out in doubt since the last good scrape.
    pub left_out: u64,
    pub missing: Vec<String>,
    pub notices: Vec<Notice>,
}

pub struct Pipeline {
    catalog: Arc<Catalog>,
    options: Options,
    style: ExportOptions,
    reader: Reader,
    plans: Cache<Compiled>,
    scratch: Scratch,
    encoder: Encoder,
}

impl Pipeline {
    /// Passes over the families that it has no use for.
    pub fn new(catalog: Arc<Catalog>, options: Options, style: ExportOptions) -> Self {
        let wanted = match options.passthrough {
            Passthrough::None => Self::families_named(&catalog),
            Passthrough::Unmapped | Passthrough::All => Wanted::All,
        };
        Self::reading(wanted, catalog, options, style)
    }

    pub fn families_named(catalog: &Catalog) -> Wanted {
        Wanted::only(catalog.families_read().into_iter().chain([Plan::PROCESS_START.into()]))
    }

    pub fn reading(wanted: Wanted, catalog: Arc<Catalog>, options: Options, style: ExportOptions) -> Self {
        let (reader, encoder) = (Reader::new(wanted, options.max_label_length), Encoder::new(style.temporality));
        Self { catalog, options, style, reader, plans: Cache::default(), scratch: Scratch::default(), encoder }
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.catalog
    }

    /// An error is a failed scrape, for [`Self::fail`].
    pub fn read(
        &mut self,
        state: &mut TargetState,
        identity: &TargetIdentity,
        body: &[u8],
        format: Format,
    ) -> Result<Scrape, Unreadable> {
        let mut page = self.reader.read(&mut state.layout, body, format)?;
        let mut plan = self.plan(state, identity, &page);
        if state.observed.read(&plan, &page) {
            state.compiled = None;
            plan = self.plan(state, identity, &page);
            // Which counts wait for a role is known only from the plan for that role.
            if state.observed.read(&plan, &page) {
                state.compiled = None;
                plan = self.plan(state, identity, &page);
            }
        }
        for slot in &plan.estimated_sums {
            page.forget_sum(*slot);
        }
        Ok(Scrape { page, plan })
    }

    pub fn record(
        &mut self,
        state: &mut TargetState,
        identity: &TargetIdentity,
        page: &Page,
        mut context: ScrapeContext,
    ) -> Recorded {
        let plan = self.plan(state, identity, page);
        if state.awaits_role() {
            context.postpone_counts = true;
            state.pages_awaiting_role = state.pages_awaiting_role.saturating_add(1);
        } else {
            state.pages_awaiting_role = 0;
        }
        if std::mem::take(&mut state.observed.has_ended_a_role) {
            // The engine's own totals hold counts that another worker has exported. So the streams go on from zero,
            // as they do under an id that the backend knows with another server's totals.
            state.ledger.change_instance_id();
        }
        let outcome = self.enter(state, |ledger, writer| ledger.record(&plan, page, context, writer));
        let (left_out, doubt) = state.doubts.report();
        let (missing, shortfall) = match (&plan.engine, &state.had_engine) {
            // A server that has just restarted may show an empty page for a while.
            (None, Some(engine)) if !page.shape.families.is_empty() => {
                let missing = self.given_by_all_releases(engine);
                (missing.clone(), Shortfall { absent: missing, faults: Vec::new() })
            }
            _ => gaps_on(&plan, page),
        };
        let mut notices = self.notices(identity, &plan, page, &outcome, shortfall);
        if state.is_role_in_doubt() {
            notices.push(Notice::RoleInDoubt);
        } else if state.pages_awaiting_role > PAGES_TO_AWAIT_A_ROLE {
            notices.push(Notice::AwaitsRole);
        }
        notices.extend(doubt.map(Notice::ReadingsLeftOut));
        Recorded {
            export: self.export(state),
            reset: outcome.reset,
            dropped: page.dropped.lines + outcome.invalid_series,
            left_out,
            notices,
            missing,
        }
    }

    /// Enters a failed scrape. It ends the gauges, and several in a row release the pages that were held.
    pub fn fail(&mut self, state: &mut TargetState, context: ScrapeContext) -> Option<Export> {
        self.enter(state, |ledger, writer| ledger.fail(context, writer));
        self.export(state)
    }

    /// For a target that is given up: releases the pages that were held, and ends the gauges.
    pub fn finish(&mut self, state: &mut TargetState, context: ScrapeContext) -> Option<Export> {
        self.enter(state, |ledger, writer| ledger.finish(context, writer));
        self.export(state)
    }

    /// Releases the pages that were held, as if no more would come. The gauges stay as they are.
    pub fn release_held(&mut self, state: &mut TargetState, context: ScrapeContext) -> Option<Export> {
        self.enter(state, |ledger, writer| ledger.release_held(context, writer));
        self.export(state)
    }

    /// Releases the held pages that later ones have borne out so far, as the bridge stops.
    pub fn release_borne_out(&mut self, state: &mut TargetState, context: ScrapeContext) -> Option<Export> {
        self.enter(state, |ledger, writer| ledger.release_borne_out(context, writer));
        self.export(state)
    }

    pub fn explain(&self, state: &TargetState, identity: &TargetIdentity, page: &Page) -> Report {
        compile(&self.catalog, &page.shape, &state.profile(identity), &state.observed.traits, &self.options).1
    }

    /// Frees what only targets that are gone were using.
    pub fn sweep(&mut self) {
        self.plans.sweep();
        self.reader.sweep();
    }

    fn plan(&mut self, state: &mut TargetState, identity: &TargetIdentity, page: &Page) -> Arc<Plan> {
        let shape = &page.shape;
        if let Some(compiled) = state.compiled.as_ref().filter(|compiled| Arc::ptr_eq(&compiled.shape, shape)) {
            return compiled.plan.clone();
        }
        let profile = state.profile(identity);
        let traits = &state.observed.traits;
        let is_it =
            |known: &Compiled| Arc::ptr_eq(&known.shape, shape) && known.profile == profile && known.traits == *traits;
        let compiled = self.plans.share((Arc::as_ptr(shape), &profile, traits), is_it, || {
            let (plan, _) = compile(&self.catalog, shape, &profile, traits, &self.options);
            // The size includes the shape, which this entry keeps in memory.
            let bytes = 4096 + plan.streams.len() * 512 + plan.present.len() * 256;
            let plan = Arc::new(plan);
            (Compiled { shape: shape.clone(), profile: profile.clone(), traits: traits.clone(), plan }, bytes)
        });
        state.note_engine(&compiled.plan);
        state.describe_resource(identity, &compiled.plan, profile.release.as_ref());
        state.compiled.insert(compiled).plan.clone()
    }

    fn enter(&mut self, state: &mut TargetState, enter: impl FnOnce(&mut Ledger, &mut Writer) -> Outcome) -> Outcome {
        let mut writer = Writer { options: self.style, scratch: &mut self.scratch, encoder: &mut self.encoder };
        let outcome = enter(&mut state.ledger, &mut writer);
        state.doubts.note(&outcome);
        outcome
    }

    fn export(&mut self, state: &TargetState) -> Option<Export> {
        self.encoder.finish(&state.resource).map(|(bytes, points)| Export {
            bytes,
            points,
            oldest: state.ledger.last_attempt(),
            is_forwarded: false,
        })
    }

    fn given_by_all_releases(&self, engine: &str) -> Vec<String> {
        let Some(engine) = self.catalog.engines.get(engine) else { return Vec::new() };
        let always =
            engine.rules.iter().filter(|(_, rule)| rule.sources().iter().any(|source| source.is_always_there()));
        always.filter_map(|(name, _)| self.catalog.exported_name(engine, name)).map(str::to_owned).collect()
    }

    fn notices(
        &self,
        identity: &TargetIdentity,
        plan: &Plan,
        page: &Page,
        outcome: &Outcome,
        shortfall: Shortfall,
    ) -> Vec<Notice> {
        let no_engine =
            || Notice::NoEngine { setting: identity.profile.engine.clone(), hints: self.catalog.hints(200).join("; ") };
        let overflow = || Notice::Overflow { series: plan.overflowed, limit: self.options.max_series };
        [
            plan.skipped.clone().map(Notice::Skipped),
            plan.repeated_prefix.clone().map(Notice::RepeatedPrefix),
            (plan.engine.is_none() && plan.skipped.is_none()).then(no_engine),
            (shortfall != Shortfall::default()).then_some(Notice::Missing(shortfall)),
            outcome.load_balancer.then_some(Notice::LoadBalancer),
            plan.signs.iter().any(|signs| signs.needs_role.has_counted(page)).then_some(Notice::NeedsRole),
            (page.dropped.lines > 0).then_some(Notice::DroppedLines(page.dropped)),
            (outcome.invalid_series > 0).then_some(Notice::InvalidSeries(outcome.invalid_series)),
            (plan.overflowed > 0).then(overflow),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}

/// The instruments that the page does not give as it should, and why.
fn gaps_on(plan: &Plan, page: &Page) -> (Vec<String>, Shortfall) {
    let add_once = |list: &mut Vec<String>, entry: &String| {
        if !list.contains(entry) {
            list.push(entry.clone());
        }
    };
    let mut instruments = Vec::new();
    let mut shortfall = Shortfall::default();
    for gap in plan.gaps.iter().filter(|gap| gap.due.is_due(page)) {
        add_once(&mut instruments, &gap.instrument);
        match &gap.fault {
            Some(fault) => add_once(&mut shortfall.faults, fault),
            None => add_once(&mut shortfall.absent, &gap.instrument),
        }
    }
    (instruments, shortfall)
}
