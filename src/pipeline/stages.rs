//! The stages, and the caches that all targets share.

use std::sync::Arc;

use super::export::Export;
use super::notice::Notice;
use super::target::{TargetIdentity, TargetState};
use crate::pipeline::ledger::{ExportOptions, Ledger, Outcome, ScrapeContext, Scratch, Writer};
use crate::pipeline::mapping::Catalog;
use crate::pipeline::page::{Format, Page, Reader, Shape, Unreadable, Wanted};
use crate::pipeline::plan::{Options, Passthrough, Plan, Profile, Report, compile};
use crate::support::cache::Cache;
use crate::support::otlp::Encoder;

pub(super) struct Compiled {
    shape: Arc<Shape>,
    profile: Profile,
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
        let page = self.reader.read(&mut state.layout, body, format)?;
        let plan = self.plan(state, identity, &page);
        // Without a request to go by, as after a restart, the target stays what it was.
        let (embeds, generates) = (plan.embeds.has_counted(&page), plan.generates.has_counted(&page));
        if (embeds || generates) && state.only_embeds == generates {
            state.only_embeds = !generates;
            state.compiled = None;
        }
        Ok(Scrape { plan: self.plan(state, identity, &page), page })
    }

    pub fn record(
        &mut self,
        state: &mut TargetState,
        identity: &TargetIdentity,
        page: &Page,
        context: ScrapeContext,
    ) -> Recorded {
        let plan = self.plan(state, identity, page);
        let outcome = self.enter(state, |ledger, writer| ledger.record(&plan, page, context, writer));
        let (left_out, doubt) = state.doubts.report();
        let missing: Vec<String> = match (&plan.engine, &state.had_engine) {
            // A server that has just restarted may show an empty page for a while.
            (None, Some(engine)) if !page.shape.families.is_empty() => self.given_by_all_releases(engine),
            _ => plan.missing_on(page).map(str::to_owned).collect(),
        };
        let mut notices = self.notices(identity, &plan, page, &outcome, &missing);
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

    pub fn explain(&self, state: &TargetState, identity: &TargetIdentity, page: &Page) -> Report {
        compile(&self.catalog, &page.shape, &state.profile(identity), &self.options).1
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
        let is_it = |known: &Compiled| Arc::ptr_eq(&known.shape, shape) && known.profile == profile;
        let compiled = self.plans.share((Arc::as_ptr(shape), &profile), is_it, || {
            let (plan, _) = compile(&self.catalog, shape, &profile, &self.options);
            // The size includes the shape, which this entry keeps in memory.
            let bytes = 4096 + plan.streams.len() * 512 + plan.present.len() * 256;
            (Compiled { shape: shape.clone(), profile: profile.clone(), plan: Arc::new(plan) }, bytes)
        });
        state.describe_resource(identity, &compiled.plan, profile.release.as_ref());
        state.had_engine = compiled.plan.engine.clone().or(state.had_engine.take());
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
        missing: &[String],
    ) -> Vec<Notice> {
        let no_engine =
            || Notice::NoEngine { setting: identity.profile.engine.clone(), hints: self.catalog.hints(200).join("; ") };
        let overflow = || Notice::Overflow { series: plan.overflowed, limit: self.options.max_series };
        [
            plan.skipped.clone().map(Notice::Skipped),
            (plan.engine.is_none() && plan.skipped.is_none()).then(no_engine),
            (!missing.is_empty()).then(|| Notice::Missing(missing.to_vec())),
            outcome.load_balancer.then_some(Notice::LoadBalancer),
            plan.needs_role.has_counted(page).then_some(Notice::NeedsRole),
            (page.dropped.lines > 0).then_some(Notice::DroppedLines(page.dropped)),
            (outcome.invalid_series > 0).then_some(Notice::InvalidSeries(outcome.invalid_series)),
            (plan.overflowed > 0).then(overflow),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}
