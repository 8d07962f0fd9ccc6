//! Applies one engine's rules to a page.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::detect::Detected;
use super::draft::{PointDraft, Term};
use super::labels::Relabeller;
use super::model::Reading;
use super::report::Status;
use super::settings::{Options, Profile};
use crate::pipeline::mapping::{Instrument, InstrumentKind, Role, Source, Take, full_name};
use crate::pipeline::page::{Family, Kind, Labels, Series, Shape};
use crate::support::otlp::{Attributes, Value, names};

pub(super) type Points<'a> = BTreeMap<Attributes, PointDraft<'a>>;

/// Why a source gives nothing.
pub(super) type Refusal = (Status, String);

pub(super) struct Translator<'a> {
    pub shape: &'a Shape,
    pub detected: &'a Detected<'a>,
    pub profile: &'a Profile,
    pub options: &'a Options,
    /// For series that name none themselves.
    pub model: Option<String>,
    pub role: Option<Role>,
    pub added_away: BTreeSet<String>,
    pub lacks_model: bool,
}

impl<'a> Translator<'a> {
    pub fn new(shape: &'a Shape, detected: &'a Detected<'a>, profile: &'a Profile, options: &'a Options) -> Self {
        let added_away = BTreeSet::new();
        let mut this =
            Self { shape, detected, profile, options, model: None, role: None, added_away, lacks_model: false };
        let (models, roles) = this.models_and_roles();
        let only = |values: &BTreeSet<String>| values.first().filter(|_| values.len() == 1).cloned();
        this.model = only(&models).or(profile.model.clone());
        let behind_front = detected.front.map(|(_, workers)| {
            workers.roles.iter().find(|sign| sign.when.holds(shape, "")).map_or(Role::Worker, |sign| sign.role)
        });
        this.role = profile.role.or(only(&roles).and_then(|role| Role::named(&role))).or(behind_front);
        this.role = this.role.filter(|role| *role != Role::None);
        this.lacks_model = models.is_empty();
        this
    }

    fn models_and_roles(&self) -> (BTreeSet<String>, BTreeSet<String>) {
        let (mut models, mut roles) = (BTreeSet::new(), BTreeSet::new());
        for source in self.detected.engine.sources().filter(|source| !source.absolute) {
            let relabeller = self.relabeller(source, false);
            for series in self.families(&source.family, false).flat_map(|family| &family.series) {
                let attributes = relabeller.attributes(&series.labels);
                models.extend(attributes.get(names::MODEL).map(Value::to_string));
                roles.extend(attributes.get(names::ROLE).map(Value::to_string));
            }
        }
        (models, roles)
    }

    pub fn families(&self, name: &str, absolute: bool) -> impl Iterator<Item = &'a Family> + use<'a> {
        self.shape.named(&full_name(self.detected.prefix, name, absolute))
    }

    /// The source's family, if the page has it with the right type.
    pub fn family(&self, source: &Source, kind: InstrumentKind) -> Option<&'a Family> {
        self.families(&source.family, source.absolute).find(|family| fitting_kinds(source, kind).contains(&family.kind))
    }

    /// Why this source is not to be used on a worker with this role, whatever the page holds.
    pub fn refusal(&self, source: &Source, instrument: &Instrument, role: Option<Role>) -> Option<Refusal> {
        let withheld = |reason: String| Some((Status::Withheld, reason));
        let is_left_to_front = instrument.client_facing && self.profile.role != Some(Role::None);
        if let Some((front, _)) = self.detected.front.filter(|_| is_left_to_front) {
            return withheld(format!("the {front} frontend gives it"));
        }
        let by_default = |role| !instrument.client_facing || role == Role::Decode;
        let exports = |role: &Role| source.roles.as_ref().map_or(by_default(*role), |roles| roles.contains(role));
        if let Some(role) = role.filter(|role| !exports(role)) {
            return withheld(format!("left to another worker than one with the role `{}`", role.name()));
        }
        if instrument.generative && self.profile.operation.as_deref() == Some("embeddings") {
            return withheld("the target serves embeddings".into());
        }
        if source.needs_release {
            match &self.profile.release {
                None => return Some((Status::Unavailable, "it depends on the release, which is unknown".into())),
                Some(release) if release.is_within(source.since.as_ref(), source.until.as_ref()) => {}
                Some(release) => {
                    return Some((Status::Unavailable, format!("release {release} means something else by it")));
                }
            }
        }
        let approximate = source.approximate || role.is_some_and(|role| source.approximate_on.contains(&role));
        (approximate && !self.options.approximations)
            .then(|| (Status::Approximate, "left off; `approximations: true` turns it on".into()))
    }

    /// The points that `family` gives; never none.
    pub fn points(
        &mut self,
        source: &Source,
        family: &'a Family,
        instrument: &Instrument,
        operation: bool,
    ) -> Result<Points<'a>, Refusal> {
        let relabeller = self.relabeller(source, instrument.kind == InstrumentKind::Gauge);
        let essential = Rc::new(self.essential_attributes(source, operation));
        let reading = match source.take {
            Some(Take::Sum) => Reading::Sum,
            Some(Take::Count) => Reading::Count,
            Some(Take::Gauge) | None => Reading::Whole,
        };
        let mut zeros = self.zeros(source, &relabeller);
        let mut points = Points::new();
        let mut added_away = Vec::new();
        let mut refusal = (Status::Waiting, "it has no samples yet".to_owned());
        for (identity, replicas) in replica_groups(family, source, &relabeller) {
            let attributes = self.attributes(relabeller.attributes(&identity), &essential, instrument);
            let role = attributes.get(names::ROLE).and_then(|role| Role::named(&role.to_string()));
            if let Some(refused) = self.refusal(source, instrument, role) {
                refusal = refused;
                continue;
            }
            let subtrahend = zeros.remove(&identity);
            if let Some(bucket) = source.minus_zeros.as_ref().filter(|_| subtrahend.is_none()) {
                let status = if self.families(&bucket.family, source.absolute).any(|f| !f.series.is_empty()) {
                    Status::Unavailable
                } else {
                    Status::Missing
                };
                refusal =
                    (status, format!("its zeros cannot be taken out without `{}` at le={}", bucket.family, bucket.le));
                continue;
            }
            let unruled = |label: &&str| relabeller.is_added_away(label) && !source.filter.mentions(label);
            added_away.extend(identity.iter().map(|(label, _)| label).filter(unruled).map(str::to_owned));
            let blank =
                || PointDraft { terms: Vec::new(), scale: source.scale.unwrap_or(1.0), essential: essential.clone() };
            let terms = &mut points.entry(attributes).or_insert_with(blank).terms;
            terms.push(Term { family, identity, replicas, reading });
            terms.extend(subtrahend);
        }
        self.added_away.extend(added_away);
        if points.is_empty() { Err(refusal) } else { Ok(points) }
    }

    fn relabeller<'s>(&self, source: &'s Source, is_gauge: bool) -> Relabeller<'s>
    where
        'a: 's,
    {
        let of_front = self.detected.front.map(|(_, workers)| &workers.labels);
        let rules =
            [Some(&source.labels), of_front, Some(&self.detected.engine.labels)].into_iter().flatten().collect();
        Relabeller { rules, kept: &self.profile.keep_labels, is_gauge }
    }

    /// The series that count the zeros in `source`, by identity.
    fn zeros(&self, source: &Source, relabeller: &Relabeller) -> BTreeMap<Labels, Term<'a>> {
        let Some(bucket) = &source.minus_zeros else { return BTreeMap::new() };
        let families = self.families(&bucket.family, source.absolute).filter(|family| family.kind == Kind::Histogram);
        let groups = families.flat_map(|family| {
            replica_groups(family, source, relabeller).into_iter().map(move |group| (family, group))
        });
        let term = |(family, (identity, replicas)): (&'a Family, (Labels, Vec<&'a Series>))| {
            let position = replicas[0].bounds.iter().position(|bound| *bound == bucket.le)?;
            Some((identity.clone(), Term { family, identity, replicas, reading: Reading::Zeros(position as u32 + 1) }))
        };
        groups.filter_map(term).collect()
    }

    fn essential_attributes(&self, source: &Source, operation: bool) -> Attributes {
        let known = [
            (names::PROVIDER, Some(self.detected.name)),
            (names::OPERATION, operation.then(|| self.profile.operation.as_deref().unwrap_or("chat"))),
            (names::MODEL, self.model.as_deref()),
            (names::ROLE, self.role.map(Role::name)),
        ];
        let known = known.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let constant = source.attributes.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        known.chain(constant).map(|(name, value)| (name.to_owned(), value.into())).collect()
    }

    fn attributes(&self, from_labels: Attributes, essential: &Attributes, instrument: &Instrument) -> Attributes {
        let mut attributes = essential.clone();
        attributes.extend(from_labels);
        if self.profile.role == Some(Role::None) {
            attributes.remove(names::ROLE);
        } else if let Some(role) = self.profile.role {
            attributes.insert(names::ROLE.to_owned(), role.name().into());
        }
        let is_set = |(name, value): (&String, &String)| attributes.get(name) == Some(&value.as_str().into());
        if !instrument.error_when.is_empty() && instrument.error_when.iter().all(is_set) {
            attributes.entry(names::ERROR_TYPE.into()).or_insert("_OTHER".into());
        }
        attributes
    }
}

/// The types of family that can give an instrument of this kind.
pub(super) fn fitting_kinds(source: &Source, kind: InstrumentKind) -> &'static [Kind] {
    match (kind, source.take) {
        (InstrumentKind::Histogram, _) => &[Kind::Histogram],
        (InstrumentKind::Counter, None) => &[Kind::Counter, Kind::Unknown],
        (InstrumentKind::Counter, Some(Take::Sum | Take::Count)) => &[Kind::Histogram, Kind::Summary],
        (InstrumentKind::Counter, Some(Take::Gauge)) | (InstrumentKind::Gauge, _) => &[Kind::Gauge, Kind::Unknown],
    }
}

fn replica_groups<'a>(
    family: &'a Family,
    source: &Source,
    relabeller: &Relabeller,
) -> BTreeMap<Labels, Vec<&'a Series>> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for series in family.series.iter().filter(|series| source.filter.accepts(&series.labels)) {
        groups.entry(relabeller.identity(&series.labels)).or_default().push(series);
    }
    groups
}
