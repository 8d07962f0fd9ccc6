//! The steps from a shape to a plan.

use foldhash::HashSet;

use super::choose::{Chooser, add_points};
use super::detect::{Detected, detect};
use super::draft::{self, MetricDraft, PointDraft, Term, family_id, series_id};
use super::model::{Gap, Plan};
use super::report::{Finding, Report, Status};
use super::rules::Translator;
use super::settings::{Options, Passthrough, Profile, Traits, TraitsByEngine};
use super::signs::{Due, Probe, RoleSigns, Signs, lost_transfers};
use super::{identity, passthrough};
use crate::pipeline::mapping::{Catalog, full_name};
use crate::pipeline::page::{Family, Kind, Shape, canonical};
use crate::support::otlp::{Attributes, Description, Form, Scope, names};

/// A plan in the making.
#[derive(Default)]
struct Compilation<'a> {
    plan: Plan,
    report: Report,
    drafts: Vec<MetricDraft<'a>>,
    unexported: Vec<Term<'a>>,
    /// These three are names of families.
    mapped: HashSet<&'a str>,
    known: HashSet<&'a str>,
    never_passed: HashSet<&'a str>,
}

pub fn compile(
    catalog: &Catalog,
    shape: &Shape,
    profile: &Profile,
    traits: &TraitsByEngine,
    options: &Options,
) -> (Plan, Report) {
    let mut engines = detect(catalog, shape, profile.engine.as_deref());
    let default_traits = Traits::default();
    // A release that one server told says nothing of the others on its page.
    let shared_profile = Profile { release: None, ..profile.clone() };

    let because = engines.first().map(|first| first.because.clone()).unwrap_or_default();
    let first_rejection = engines.first().and_then(|first| rejection(first, shape));
    engines.retain(|each| rejection(each, shape).is_none());
    let repeated_prefix = remove_repeats(&mut engines, shape, profile, options);
    let is_shared = engines.len() > 1;

    let mut compilation = Compilation::default();
    compilation.plan.repeated_prefix = repeated_prefix;
    compilation.plan.present = present(shape).into();
    // The engines of a shared page restart one at a time, so none of them identifies the page's process.
    compilation.plan.identity = identity::slots(shape, engines.first().filter(|_| !is_shared));
    if engines.is_empty() && first_rejection.is_some() {
        compilation.plan.skipped = first_rejection.map(str::to_owned);
        compilation.report.detected_because = because;
        return (compilation.plan, compilation.report);
    }
    for detected in &engines {
        let profile = if is_shared { &shared_profile } else { profile };
        let traits = traits.get(detected.prefix).unwrap_or(&default_traits);
        let translator = Translator::new(shape, detected, profile, traits, options);
        compilation.add_engine(Chooser::choose(catalog, translator));
    }
    compilation.add_other_families(shape, options);
    compilation.finish(options)
}

fn rejection<'a>(detected: &Detected<'a>, shape: &Shape) -> Option<&'a str> {
    let mut rejections = detected.engine.reject.iter().flatten();
    rejections.find(|rejection| rejection.when.holds(shape, detected.prefix)).map(|rejection| rejection.say.as_str())
}

/// An engine's families under a second prefix are surely another server's only if they name other models.
/// Gives a prefix that was removed.
fn remove_repeats(engines: &mut Vec<Detected>, shape: &Shape, profile: &Profile, options: &Options) -> Option<String> {
    let traits = Traits::default();
    let models = |each: &Detected| Translator::new(shape, each, profile, &traits, options).values_of(names::MODEL);
    let may_repeat = |a: &Detected, b: &Detected| {
        let models_a = models(a);
        let models_b = models(b);
        models_a.is_empty() || models_b.is_empty() || !models_a.is_disjoint(&models_b)
    };
    let mut removed = None;
    for detected in std::mem::take(engines) {
        if engines.iter().any(|kept| kept.name == detected.name && may_repeat(kept, &detected)) {
            removed = Some(detected.prefix.to_owned());
        } else {
            engines.push(detected);
        }
    }
    removed
}

impl<'a> Compilation<'a> {
    fn add_engine(&mut self, chosen: Chooser<'a>) {
        let Self { plan, report, .. } = self;
        let translator = &chosen.translator;
        let shape = translator.shape;
        let Detected { name, engine, prefix, because, variants, .. } = translator.detected;
        if plan.engine.is_none() {
            plan.engine = Some((*name).to_owned());
            plan.lacks_model = translator.lacks_model;
            report.detected_because.clone_from(because);
            report.releases = chosen.fitting.to_string();
            report.model.clone_from(&translator.model);
            report.role = translator.role;
        } else {
            plan.lacks_model = false;
            report.detected_because += &format!("; and {name}, because {because}");
            report.model = None;
        }
        plan.signs.push(signs(translator));
        plan.gaps.extend(chosen.findings.iter().filter_map(gap));
        plan.gaps.extend(role_gap(&chosen));
        if variants.iter().any(|variant| variant.estimated_sums) {
            let families = shape.starting_with(&canonical(prefix)).iter();
            let histograms = families.filter(|family| family.kind == Kind::Histogram);
            plan.estimated_sums.extend(histograms.flat_map(|family| &family.series).map(|series| series.slot));
        }

        let on_page = |name: &String| shape.named(&full_name(prefix, name, false)).map(|family| family.name.as_str());
        self.never_passed.extend(engine.never_pass.as_deref().unwrap_or_default().iter().flat_map(on_page));
        let landmarks = engine.landmarks.iter().flatten().map(|(name, _)| name);
        self.known.extend(landmarks.chain(engine.sources().map(|source| &source.family)).flat_map(on_page));
        self.mapped.extend(chosen.mapped);
        self.report.findings.extend(chosen.findings);
        self.report.added_away.extend(chosen.translator.added_away);
        self.unexported.extend(chosen.translator.unexported);
        for draft in chosen.drafts {
            let is_same = |known: &&mut MetricDraft| {
                known.description.name == draft.description.name && known.description.form == draft.description.form
            };
            match self.drafts.iter_mut().find(is_same) {
                Some(known) => add_points(&mut known.points, draft.points),
                None => self.drafts.push(draft),
            }
        }
    }

    fn add_other_families(&mut self, shape: &'a Shape, options: &Options) {
        for family in &shape.families {
            let name = family.name.as_str();
            let is_mapped = self.mapped.contains(name);
            if !is_mapped {
                self.report.unmapped.push(name.to_owned());
                if !self.known.contains(name) {
                    self.report.unknown.push(name.to_owned());
                }
            }
            match options.passthrough {
                Passthrough::None => {}
                Passthrough::Unmapped if is_mapped => {}
                _ if self.never_passed.contains(name) => {}
                _ if passthrough::is_target_info(family) => {
                    let attributes = family.series.iter().flat_map(|series| passthrough::attributes(&series.labels));
                    self.plan.resource.extend(attributes);
                }
                _ => self.drafts.extend(passthrough::drafts(family)),
            }
        }
    }

    fn finish(self, options: &Options) -> (Plan, Report) {
        let Self { mut plan, report, mut drafts, unexported, .. } = self;
        drafts.retain(|draft| !draft.points.is_empty());
        if unexported.is_empty() {
            draft::finish(drafts, options, &mut plan);
        } else {
            // The series become sources by way of a metric, which is then taken out again. It has the scope that
            // sorts first, so it stays the first.
            drafts.insert(0, draft_of(unexported));
            draft::finish(drafts, options, &mut plan);
            remove_first_metric(&mut plan);
        }
        (plan, report)
    }
}

fn draft_of(terms: Vec<Term>) -> MetricDraft {
    let description = Description {
        name: String::new(),
        text: String::new(),
        unit: String::new(),
        form: Form::Counter,
        prometheus_type: None,
    };
    let point = PointDraft { terms, scale: 1.0, essential: Default::default() };
    MetricDraft { description, scope: Scope::default(), points: [(Attributes::new(), point)].into() }
}

fn remove_first_metric(plan: &mut Plan) {
    let removed = plan.metrics.remove(0).streams.len();
    plan.streams.drain(..removed);
    for metric in &mut plan.metrics {
        metric.streams = metric.streams.start - removed..metric.streams.end - removed;
    }
}

fn present(shape: &Shape) -> Vec<u64> {
    let ids = |family: &Family| match family.read {
        true => family.series.iter().map(|series| series_id(family, &series.labels)).collect(),
        false => vec![family_id(family)],
    };
    let mut all: Vec<u64> = shape.families.iter().flat_map(ids).collect();
    all.sort_unstable();
    all
}

fn signs(translator: &Translator) -> Signs {
    let shape = translator.shape;
    let Detected { name, engine, prefix, .. } = translator.detected;
    let omitted = Probe(translator.omitted.clone());
    let mut signs = Signs { engine: (*name).to_owned(), prefix: (*prefix).to_owned(), omitted, ..Signs::default() };
    if let Some(embeddings) = &engine.embeddings {
        for (operation, condition) in embeddings.operations() {
            signs.operations.push((operation.to_owned(), Probe::new([condition], shape, prefix)));
        }
        signs.generates = Probe::new([&embeddings.unless], shape, prefix);
    }
    // A server that generates nothing has no decode step to hand over.
    if translator.is_role_counted && translator.generates() {
        let rules = engine.disaggregation.as_ref();
        signs.role = rules.map(|rules| RoleSigns::new(rules, shape, translator.detected, translator.profile));
        if let Some(role) = &mut signs.role {
            let series = translator.unexported.iter().flat_map(|term| &term.replicas);
            role.waiting = Probe(series.map(|series| series.slot).collect());
        }
        if translator.role.is_none() {
            signs.needs_role = Probe::new(engine.needs_role_when.as_deref().unwrap_or_default(), shape, prefix);
        }
    }
    signs
}

/// Only a server that has all its families from the start can be said to lack the one that counts transfers.
fn role_gap(chosen: &Chooser) -> Option<Gap> {
    let Translator { shape, detected, is_role_counted, .. } = &chosen.translator;
    let rules = detected.engine.disaggregation.as_ref().filter(|_| *is_role_counted && chosen.complete)?;
    let family = lost_transfers(rules, shape, detected.prefix)?;
    let fault = format!("the page shows a KV transfer connector but lacks `{family}`, which tells the server's role");
    Some(Gap { instrument: names::ROLE.to_owned(), fault: Some(fault), due: Due::Always })
}

fn gap(finding: &Finding) -> Option<Gap> {
    let fault = finding.fault();
    let is_gap = fault.is_some() || matches!(finding.status, Status::Missing | Status::MissingOnceUsed);
    is_gap.then(|| Gap { instrument: finding.instrument.clone(), fault, due: finding.due.clone() })
}
