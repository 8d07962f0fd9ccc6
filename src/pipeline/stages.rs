//! The stages, and the caches that all targets share.

use std::sync::Arc;

use super::export::Export;
use super::notice::Notice;
use super::watch::{Subject, Watch};
use crate::cache::Cache;
use crate::exposition::{Format, Page, Reader, Shape, Unreadable, Wanted};
use crate::ledger::{Moment, Outcome, Scratch, Style};
use crate::mapping::Catalog;
use crate::otlp::Encoder;
use crate::translate::{Options, Passthrough, Plan, Profile, Report, compile};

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
    pub missing: Vec<String>,
    pub notices: Vec<Notice>,
}

pub struct Pipeline {
    catalog: Arc<Catalog>,
    options: Options,
    style: Style,
    reader: Reader,
    plans: Cache<Compiled>,
    scratch: Scratch,
    encoder: Encoder,
}

impl Pipeline {
    /// Passes over the families that it has no use for.
    pub fn new(catalog: Arc<Catalog>, options: Options, style: Style) -> Self {
        let wanted = match options.passthrough {
            Passthrough::None => Self::families_named(&catalog),
            Passthrough::Unmapped | Passthrough::All => Wanted::All,
        };
        Self::reading(wanted, catalog, options, style)
    }

    pub fn families_named(catalog: &Catalog) -> Wanted {
        Wanted::only(catalog.families_read().into_iter().chain([Plan::PROCESS_START.into()]))
    }

    pub fn reading(wanted: Wanted, catalog: Arc<Catalog>, options: Options, style: Style) -> Self {
        let (reader, encoder) = (Reader::new(wanted, options.max_label_length), Encoder::new(style.temporality));
        Self { catalog, options, style, reader, plans: Cache::default(), scratch: Scratch::default(), encoder }
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.catalog
    }

    /// An error is a failed scrape, for [`Self::fail`].
    pub fn read(
        &mut self,
        watch: &mut Watch,
        subject: &Subject,
        body: &[u8],
        format: Format,
    ) -> Result<Scrape, Unreadable> {
        let page = self.reader.read(&mut watch.layout, body, format)?;
        let plan = self.plan(watch, subject, &page);
        // Without a request to go by, as after a restart, the target stays what it was.
        let (embeds, generates) = (plan.embeds.has_counted(&page), plan.generates.has_counted(&page));
        if (embeds || generates) && watch.only_embeds == generates {
            (watch.only_embeds, watch.compiled) = (!generates, None);
        }
        Ok(Scrape { plan: self.plan(watch, subject, &page), page })
    }

    pub fn record(&mut self, watch: &mut Watch, subject: &Subject, page: &Page, moment: Moment) -> Recorded {
        let plan = self.plan(watch, subject, page);
        let outcome = watch.ledger.record(&plan, page, moment, self.style, &mut self.scratch, &mut self.encoder);
        let missing: Vec<String> = match (&plan.engine, &watch.had_engine) {
            // A server that has just restarted may show an empty page for a while.
            (None, Some(engine)) if !page.shape.families.is_empty() => self.given_by_all_releases(engine),
            _ => plan.missing_on(page).map(str::to_owned).collect(),
        };
        Recorded {
            export: self.export(watch),
            reset: outcome.reset,
            dropped: page.dropped.lines + outcome.invalid_series,
            notices: self.notices(subject, &plan, page, &outcome, &missing),
            missing,
        }
    }

    /// Enters a failed scrape, or the end of the watch. Only gauges' end markers can come of it.
    pub fn fail(&mut self, watch: &mut Watch, moment: Moment) -> Option<Export> {
        watch.ledger.fail(moment, self.style, &mut self.encoder);
        self.export(watch)
    }

    pub fn explain(&self, watch: &Watch, subject: &Subject, page: &Page) -> Report {
        compile(&self.catalog, &page.shape, &watch.profile(subject), &self.options).1
    }

    /// Frees what only targets that are gone were using.
    pub fn sweep(&mut self) {
        self.plans.sweep();
        self.reader.sweep();
    }

    fn plan(&mut self, watch: &mut Watch, subject: &Subject, page: &Page) -> Arc<Plan> {
        let shape = &page.shape;
        if let Some(compiled) = watch.compiled.as_ref().filter(|compiled| Arc::ptr_eq(&compiled.shape, shape)) {
            return compiled.plan.clone();
        }
        let profile = watch.profile(subject);
        let is_it = |known: &Compiled| Arc::ptr_eq(&known.shape, shape) && known.profile == profile;
        let compiled = self.plans.share((Arc::as_ptr(shape), &profile), is_it, || {
            let (plan, _) = compile(&self.catalog, shape, &profile, &self.options);
            // It keeps the shape alive too.
            let bytes = 4096 + plan.streams.len() * 512 + plan.present.len() * 256;
            (Compiled { shape: shape.clone(), profile: profile.clone(), plan: Arc::new(plan) }, bytes)
        });
        watch.describe_resource(subject, &compiled.plan, profile.release.as_ref());
        watch.had_engine = compiled.plan.engine.clone().or(watch.had_engine.take());
        watch.compiled.insert(compiled).plan.clone()
    }

    fn export(&mut self, watch: &Watch) -> Option<Export> {
        self.encoder.finish(&watch.resource).map(|(bytes, points)| Export {
            bytes,
            points,
            oldest: watch.ledger.last_attempt(),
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
        subject: &Subject,
        plan: &Plan,
        page: &Page,
        outcome: &Outcome,
        missing: &[String],
    ) -> Vec<Notice> {
        let no_engine =
            || Notice::NoEngine { setting: subject.profile.engine.clone(), hints: self.catalog.hints(200).join("; ") };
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
