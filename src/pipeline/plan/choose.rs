//! Picks each instrument's source, and says why when there is none.

use foldhash::HashSet;
use indexmap::IndexMap;

use super::draft::MetricDraft;
use super::expect::Fitting;
use super::lost_labels::{LostLabels, lost_labels};
use super::report::{Finding, Status};
use super::rules::{Points, Refusal, Translator, fitting_kinds};
use super::signs::{Due, Probe, Threshold};
use crate::pipeline::mapping::{Appears, Catalog, Instrument, InstrumentKind, Source};
use crate::pipeline::page::Family;
use crate::support::otlp::{Description, Form, Scope};

pub(super) struct Chooser<'a> {
    pub translator: Translator<'a>,
    pub fitting: Fitting<'a>,
    /// Whether this server has all its families from the start.
    pub complete: bool,
    /// Whether the page has the engine's prefix but none of its sources, and is no idle server's.
    is_unrecognised: bool,
    pub drafts: Vec<MetricDraft<'a>>,
    pub findings: Vec<Finding>,
    /// The names of the families that give an instrument, and of their aliases.
    pub mapped: HashSet<&'a str>,
}

impl<'a> Chooser<'a> {
    pub fn choose(catalog: &'a Catalog, translator: Translator<'a>) -> Self {
        let (engine, prefix) = (translator.detected.engine, translator.detected.prefix);
        let on_page = |family: &str, absolute| translator.families(family, absolute).next().is_some();
        let fitting = Fitting::new(engine, translator.profile.release.as_ref(), on_page);
        let signs = engine.complete_when.as_deref().unwrap_or_default();
        let complete = signs.iter().any(|sign| sign.holds(translator.shape, prefix));
        let landmarks: Vec<_> = engine.landmarks.iter().flatten().filter(|(name, _)| on_page(name, false)).collect();
        let seems_idle = !landmarks.is_empty() && landmarks.iter().all(|(_, landmark)| landmark.before_sources);
        let is_unrecognised = translator.detected.sources == 0 && !seems_idle;
        let mut this = Self {
            translator,
            fitting,
            complete,
            is_unrecognised,
            drafts: Vec::new(),
            findings: Vec::new(),
            mapped: HashSet::default(),
        };
        for (name, instrument) in &catalog.instruments {
            this.instrument(catalog, name, instrument);
        }
        this
    }

    fn instrument(&mut self, catalog: &'a Catalog, name: &'a str, instrument: &Instrument) {
        let (engine, prefix) = (self.translator.detected.engine, self.translator.detected.prefix);
        let rule = engine.rules.get(name);
        let mut parts: IndexMap<_, Vec<&Source>> = IndexMap::new();
        for source in rule.into_iter().flat_map(|rule| rule.sources()) {
            parts.entry(&source.attributes).or_default().push(source);
        }
        let exported = catalog.exported_name(engine, name);
        let engine_name = self.translator.detected.name;
        let finding = |status, reason: &str| Finding {
            engine: engine_name.to_owned(),
            instrument: exported.unwrap_or(name).to_owned(),
            part: String::new(),
            status,
            source: None,
            looked_for: Vec::new(),
            kinds: &[],
            reason: reason.to_owned(),
            notes: rule.and_then(|rule| rule.note.clone()).into_iter().collect(),
            missing_labels: Vec::new(),
            due: Due::Always,
        };
        let Some(exported) = exported.filter(|_| !parts.is_empty()) else {
            return self.findings.push(match parts.is_empty() {
                true => finding(Status::Unavailable, "this engine has no source for it"),
                false => finding(Status::Withheld, "it is switched off"),
            });
        };

        let operation = name.starts_with("gen_ai.") || exported.starts_with("gen_ai.");
        let mut points = Points::new();
        for (attributes, sources) in parts {
            let (chosen, outcome) = self.first_usable(name, &sources, instrument, operation);
            let lost = self.lost_labels(chosen, instrument);
            let mut finding = match outcome {
                Ok(_) if lost.would_miscount => {
                    let labels = lost.names.join("` or `");
                    finding(Status::Missing, &format!("without the label `{labels}` its series cannot be added"))
                }
                Ok(more) => {
                    add_points(&mut points, more);
                    let exact = sources.iter().filter(|source| !source.approximate);
                    let aliases = exact.filter_map(|source| self.translator.family(source, instrument.kind));
                    let added = chosen.and_then(|(source, _)| self.translator.added_family(source).ok()?);
                    let families = aliases.chain(chosen.map(|(_, family)| family)).chain(added);
                    self.mapped.extend(families.map(|family| family.name.as_str()));
                    finding(Status::Mapped, "")
                }
                Err((status, reason)) => finding(status, &reason),
            };
            if finding.status == Status::MissingOnceUsed {
                finding.due = self.once_served(&sources);
            } else if !lost.names.is_empty() && !lost.seem_renamed && !self.complete {
                finding.due = self.once_used();
            }
            finding.missing_labels = lost.names;
            finding.part =
                attributes.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(",");
            finding.source = chosen.map(|(_, family)| family.name.clone());
            finding.notes.extend(chosen.and_then(|(source, _)| source.note.clone()));
            finding.looked_for =
                sources.iter().map(|s| [if s.absolute { "" } else { prefix }, &s.family].concat()).collect();
            finding.looked_for.dedup();
            finding.kinds = fitting_kinds(sources[0], instrument.kind);
            self.findings.push(finding);
        }

        let form = match instrument.kind {
            InstrumentKind::Counter => Form::Counter,
            InstrumentKind::Gauge => Form::Gauge,
            InstrumentKind::Histogram => Form::Histogram,
        };
        let (text, unit) = (instrument.description.clone(), instrument.unit.clone());
        let description = Description { name: exported.to_owned(), text, unit, form, prometheus_type: None };
        self.drafts.push(MetricDraft { description, scope: Scope::default(), points });
    }

    /// A source that this target would not export anyway loses nothing.
    fn lost_labels(&self, chosen: Option<(&Source, &Family)>, instrument: &Instrument) -> LostLabels {
        let translator = &self.translator;
        match chosen {
            Some((source, family)) if translator.refusal(source, instrument, translator.role).is_none() => {
                lost_labels(translator, &self.fitting, source, family)
            }
            _ => LostLabels::default(),
        }
    }

    fn once_used(&self) -> Due {
        let Translator { shape, detected, .. } = &self.translator;
        let count = Probe::new(detected.engine.used_when.as_deref().unwrap_or_default(), shape, detected.prefix);
        Due::Once(vec![Threshold { count, ..Threshold::default() }])
    }

    /// Once the server has served a request that brings one of `sources`.
    fn once_served(&self, sources: &[&Source]) -> Due {
        let Translator { shape, detected, .. } = &self.translator;
        let mut thresholds = Vec::new();
        for ratio in sources.iter().flat_map(|source| &source.appears_once) {
            thresholds.push(Threshold {
                count: Probe::new([&ratio.count], shape, detected.prefix),
                per: Probe::new([&ratio.per], shape, detected.prefix),
                above: ratio.above,
            });
        }
        if thresholds.is_empty() { self.once_used() } else { Due::Once(thresholds) }
    }

    /// The first source that gives points, or else the first that is on the page and why it gives none.
    fn first_usable(
        &mut self,
        name: &str,
        sources: &[&'a Source],
        instrument: &Instrument,
        operation: bool,
    ) -> (Option<(&'a Source, &'a Family)>, Result<Points<'a>, Refusal>) {
        let mut first = None;
        for source in sources {
            let Some(family) = self.translator.family(source, instrument.kind) else { continue };
            match self.translator.points(source, family, instrument, operation) {
                Ok(points) => return (Some((source, family)), Ok(points)),
                Err(refusal) => first = first.or(Some(((*source, family), refusal))),
            }
        }
        let absence = self.absence(name, sources, instrument);
        match first {
            // An approximation on the page does not make up for an exact source that is gone.
            Some((_, (Status::Approximate, _)))
                if matches!(absence.0, Status::Missing | Status::MissingOnceUsed | Status::WrongType) =>
            {
                (None, Err(absence))
            }
            // A companion family may come with the first request, like the source itself.
            Some((chosen, (Status::Missing, reason))) if chosen.0.plus.is_none() => {
                (Some(chosen), Err((absence.0, reason)))
            }
            Some((chosen, refusal)) => (Some(chosen), Err(refusal)),
            None => (None, Err(absence)),
        }
    }

    /// What it means that the page has none of `sources`.
    fn absence(&self, name: &str, sources: &[&'a Source], instrument: &Instrument) -> Refusal {
        let Translator { detected, role, .. } = &self.translator;
        let refusal = |source: &&Source| self.translator.refusal(source, instrument, *role);
        let usable: Vec<&Source> = sources.iter().copied().filter(|source| refusal(source).is_none()).collect();
        if let Some((status, reason)) = sources.first().and_then(refusal).filter(|_| usable.is_empty()) {
            return if status == Status::Approximate {
                (Status::Unavailable, "only an approximation could give it".into())
            } else {
                (status, reason)
            };
        }

        let unprefixed = detected.engine.unprefixed.as_ref().filter(|_| detected.prefix.is_empty());
        let lists = [unprefixed.map(|u| &u.expects), detected.front.map(|(_, workers)| &workers.expects)];
        let lists = lists.into_iter().flatten().chain(detected.variants.iter().map(|variant| &variant.expects));
        let may_expect = lists.flatten().all(|names| names.iter().any(|each| each == name));
        let given_by = |latest: Appears| {
            let due = |source: &&Source| !source.approximate && source.appears <= latest;
            may_expect && self.fitting.all_have(&usable.iter().copied().filter(due).collect::<Vec<_>>())
        };
        for source in usable.iter().filter(|source| self.translator.family(source, instrument.kind).is_none()) {
            if let Some(family) = self.translator.families(&source.family, source.absolute).next() {
                let needed = fitting_kinds(source, instrument.kind)[0].name();
                let reason = format!("`{}` has the type {}, not {needed}", family.name, family.kind.name());
                return (Status::WrongType, reason);
            }
        }
        let gone = "every release that fits this page has it".to_owned();
        if given_by(if self.complete { Appears::AfterEvent } else { Appears::AtStart }) {
            (Status::Missing, gone)
        } else if self.is_unrecognised && given_by(Appears::AfterRequest) {
            (
                Status::Missing,
                "the page has the engine's prefix, but none of the families that its mapping reads".into(),
            )
        } else if given_by(Appears::AfterRequest) {
            (Status::MissingOnceUsed, gone)
        } else if given_by(Appears::AfterEvent) {
            (Status::Waiting, "it appears on first use".into())
        } else if given_by(Appears::Optionally) {
            (Status::Unavailable, "it needs a flag, or only some deployments have it".into())
        } else {
            (Status::Unavailable, "not every release that fits this page has it".into())
        }
    }
}

pub(super) fn add_points<'a>(points: &mut Points<'a>, more: Points<'a>) {
    for (attributes, point) in more {
        match points.get_mut(&attributes) {
            Some(known) => known.terms.extend(point.terms),
            None => drop(points.insert(attributes, point)),
        }
    }
}
