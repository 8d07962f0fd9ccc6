//! The steps from a shape to a plan.

use foldhash::HashSet;

use super::choose::Chooser;
use super::detect::{Detected, detect};
use super::draft::{self, family_id, series_id};
use super::model::{Plan, Probe};
use super::report::{Report, Status};
use super::rules::Translator;
use super::settings::{Options, Passthrough, Profile};
use super::{identity, passthrough};
use crate::pipeline::mapping::{Catalog, Condition, full_name};
use crate::pipeline::page::{Family, Shape};

pub fn compile(catalog: &Catalog, shape: &Shape, profile: &Profile, options: &Options) -> (Plan, Report) {
    let detected = detect(catalog, shape, profile.engine.as_deref());
    let identity = identity::slots(shape, detected.as_ref());
    let mut plan = Plan { present: present(shape).into(), identity, ..Plan::default() };
    let mut report = Report::default();
    let (mut drafts, mut mapped) = (Vec::new(), HashSet::default());
    let (mut never_passed, mut known) = (HashSet::default(), HashSet::default());

    if let Some(detected @ Detected { engine, prefix, .. }) = &detected {
        report.detected_because.clone_from(&detected.because);
        if let Some(rejection) = engine.reject.iter().flatten().find(|rejection| rejection.when.holds(shape, prefix)) {
            plan.skipped = Some(rejection.say.clone());
            return (plan, report);
        }
        let chosen = Chooser::choose(catalog, Translator::new(shape, detected, profile, options));
        set_signals(&mut plan, &chosen);
        report.releases = chosen.fitting.to_string();
        Translator { model: report.model, role: report.role, added_away: report.added_away, .. } = chosen.translator;
        (drafts, mapped, report.findings) = (chosen.drafts, chosen.mapped, chosen.findings);
        let on_page = |name: &String| shape.named(&full_name(prefix, name, false)).map(|family| &family.name);
        never_passed.extend(engine.never_pass.as_deref().unwrap_or_default().iter().flat_map(on_page));
        let landmarks = engine.landmarks.iter().flatten().map(|(name, _)| name);
        known.extend(landmarks.chain(engine.sources().map(|source| &source.family)).flat_map(on_page));
    }

    for family in &shape.families {
        let is_mapped = mapped.contains(family.name.as_str());
        if !is_mapped {
            report.unmapped.push(family.name.clone());
            report.unknown.extend((!known.contains(&family.name)).then(|| family.name.clone()));
        }
        match options.passthrough {
            Passthrough::None => {}
            Passthrough::Unmapped if is_mapped => {}
            _ if never_passed.contains(&family.name) => {}
            _ if passthrough::is_target_info(family) => {
                plan.resource.extend(family.series.iter().flat_map(|series| passthrough::attributes(&series.labels)));
            }
            _ => drafts.extend(passthrough::drafts(family)),
        }
    }
    drafts.retain(|draft| !draft.points.is_empty());
    draft::finish(drafts, options, &mut plan);
    (plan, report)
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

/// Everything in the plan that is about the target's health and profile, not its points.
fn set_signals(plan: &mut Plan, chosen: &Chooser) {
    let Translator { shape, detected, role, lacks_model, .. } = &chosen.translator;
    let engine = detected.engine;
    let probe = |conditions: &[Condition]| {
        let series = conditions.iter().flat_map(|condition| condition.series(shape, detected.prefix));
        Probe(series.map(|series| series.slot).collect())
    };
    plan.engine = Some(detected.name.to_owned());
    plan.lacks_model = *lacks_model;
    plan.used = probe(engine.used_when.as_deref().unwrap_or_default());
    if role.is_none() && chosen.translator.profile.role.is_none() {
        plan.needs_role = probe(engine.needs_role_when.as_deref().unwrap_or_default());
    }
    if let Some(embeddings) = &engine.embeddings {
        plan.embeds = probe(std::slice::from_ref(&embeddings.when));
        plan.generates = probe(std::slice::from_ref(&embeddings.unless));
    }
    let missing =
        chosen.findings.iter().filter(|finding| matches!(finding.status, Status::Missing | Status::MissingOnceUsed));
    plan.missing =
        missing.map(|finding| (finding.instrument.clone(), finding.status == Status::MissingOnceUsed)).collect();
    plan.missing.dedup_by(|a, b| a.0 == b.0);
}
