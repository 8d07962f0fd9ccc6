//! Applies one engine's rules to a page.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::detect::Detected;
use super::draft::{PointDraft, Term};
use super::labels::Relabeller;
use super::model::Reading;
use super::report::Status;
use super::settings::{CountedRole, Options, Profile, Traits};
use crate::pipeline::mapping::{Instrument, InstrumentKind, Role, Source, Take, full_name};
use crate::pipeline::page::{Family, Kind, Labels, Series, Shape, Slot};
use crate::support::otlp::{Attributes, Value, names};

pub(super) type Points<'a> = BTreeMap<Attributes, PointDraft<'a>>;

/// Why a source gives nothing.
pub(super) type Refusal = (Status, String);

pub(super) struct Translator<'a> {
    pub shape: &'a Shape,
    pub detected: &'a Detected<'a>,
    pub profile: &'a Profile,
    pub traits: &'a Traits,
    pub options: &'a Options,
    /// For series that name none themselves.
    pub model: Option<String>,
    pub role: Option<Role>,
    /// Whether neither a setting nor a label gives the role, so that it is left to the counts.
    pub is_role_counted: bool,
    /// Whether a label that the mapping does not know names a role that answers no clients.
    is_role_in_doubt: bool,
    /// Every label that the mapping or a setting mentions.
    known_labels: BTreeSet<&'a str>,
    pub added_away: BTreeSet<String>,
    pub lacks_model: bool,
    /// Series that give no point now, but may on a later page. The ledger follows them meanwhile, so that their
    /// first point has the increase since the page before, no more and no less.
    pub unexported: Vec<Term<'a>>,
    /// The series that are not exported while they are zero.
    pub omitted: Vec<Slot>,
}

impl<'a> Translator<'a> {
    pub fn new(
        shape: &'a Shape,
        detected: &'a Detected<'a>,
        profile: &'a Profile,
        traits: &'a Traits,
        options: &'a Options,
    ) -> Self {
        let mut this = Self {
            shape,
            detected,
            profile,
            traits,
            options,
            model: None,
            role: None,
            is_role_counted: false,
            is_role_in_doubt: false,
            known_labels: BTreeSet::new(),
            added_away: BTreeSet::new(),
            lacks_model: false,
            unexported: Vec::new(),
            omitted: Vec::new(),
        };
        this.known_labels = this.mentioned_labels();
        let models = this.values_of(names::MODEL);
        this.model = only(&models).or(profile.model.as_ref()).cloned();
        this.lacks_model = models.is_empty();
        this.find_role();
        this
    }

    /// The setting comes first, then the page's labels, then a frontend's signs, and last the counts.
    fn find_role(&mut self) {
        if let Some(role) = self.profile.role {
            self.role = Some(role).filter(|role| *role != Role::None);
            return;
        }
        let labelled = self.values_of(names::ROLE);
        let behind_front = self.detected.front.map(|(_, workers)| {
            workers.roles.iter().find(|sign| sign.when.holds(self.shape, "")).map_or(Role::Worker, |sign| sign.role)
        });
        self.role = only(&labelled).and_then(|name| Role::named(name)).or(behind_front);
        self.role = self.role.filter(|role| *role != Role::None);
        if self.role.is_some() || !labelled.is_empty() {
            return;
        }
        self.is_role_counted = true;
        self.is_role_in_doubt = self.has_renamed_role_label();
        self.role = match self.traits.role {
            CountedRole::Prefill => Some(Role::Prefill),
            CountedRole::Decode => Some(Role::Decode),
            CountedRole::None | CountedRole::Unknown => None,
        };
    }

    fn has_renamed_role_label(&self) -> bool {
        let engine = self.detected.engine;
        let role_label = engine.labels.iter().find(|(_, rule)| rule.rename.as_deref() == Some(names::ROLE));
        let Some((role_label, _)) = role_label else { return false };
        let names_role = |(label, value): (&str, &str)| {
            !self.knows_label(label) && matches!(Role::named(value), Some(Role::Prefill | Role::Encode))
        };
        let families = engine.sources().flat_map(|source| self.families(&source.family, source.absolute));
        let mut series = families.flat_map(|family| &family.series);
        series.any(|series| series.labels.get(role_label).is_empty() && series.labels.iter().any(names_role))
    }

    /// The values that the labels of the page give an attribute.
    pub fn values_of(&self, attribute: &str) -> BTreeSet<String> {
        let mut values = BTreeSet::new();
        for source in self.detected.engine.sources().filter(|source| !source.absolute) {
            let relabeller = self.relabeller(source, false);
            for series in self.families(&source.family, false).flat_map(|family| &family.series) {
                values.extend(relabeller.attributes(&series.labels).get(attribute).map(Value::to_string));
            }
        }
        values
    }

    fn mentioned_labels(&self) -> BTreeSet<&'a str> {
        let engine = self.detected.engine;
        let mut labels: BTreeSet<&str> = self.profile.keep_labels.iter().map(String::as_str).collect();
        for source in engine.sources() {
            labels
                .extend(self.relabeller(source, false).rules.iter().flat_map(|rules| rules.keys()).map(String::as_str));
            labels.extend(source.filter.labels());
        }
        for condition in engine.conditions() {
            labels.extend(condition.filter.labels());
        }
        labels
    }

    pub fn knows_label(&self, label: &str) -> bool {
        self.known_labels.contains(label)
    }

    fn operation(&self) -> &str {
        self.profile.operation.as_deref().or(self.traits.operation.as_deref()).unwrap_or("chat")
    }

    pub fn generates(&self) -> bool {
        let operation = self.operation();
        let embeddings = self.detected.engine.embeddings.as_ref();
        operation != "embeddings" && !embeddings.is_some_and(|embeddings| embeddings.others.contains_key(operation))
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
        if instrument.client_facing && self.is_role_in_doubt {
            return withheld("an unknown label names a role that answers no clients".into());
        }
        if instrument.generative && !self.generates() {
            return withheld(format!("the target serves {}", self.operation()));
        }
        if self.detected.variants.iter().any(|variant| variant.ignores.contains(&source.family)) {
            return Some((Status::Unavailable, "it means something else in this kind of deployment".into()));
        }
        if source.take == Some(Take::Sum) && self.detected.variants.iter().any(|variant| variant.estimated_sums) {
            return Some((Status::Unavailable, "the sum is only an estimate in this kind of deployment".into()));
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
        let essential = Rc::new(self.essential_attributes(source, instrument, operation));
        let reading = match source.take {
            Some(Take::Sum) => Reading::Sum,
            Some(Take::Count) => Reading::Count,
            Some(Take::Gauge) | None => Reading::Whole,
        };
        let mut zeros = self.zeros(source, &relabeller);
        let mut points = Points::new();
        let mut added_away = Vec::new();
        let mut refusal = (Status::Waiting, "it has no samples yet".to_owned());
        let mut terms = Vec::new();
        for family in [Some(family), self.added_family(source)?].into_iter().flatten() {
            let groups = replica_groups(family, source, &relabeller).into_iter();
            terms.extend(groups.map(|(identity, replicas)| Term { family, identity, replicas, reading }));
        }
        for term in terms {
            if !self.is_counted_here(&term.identity, source, instrument) {
                refusal = (Status::Withheld, "another stage of the pipeline gives it".into());
                continue;
            }
            let attributes = self.attributes(relabeller.attributes(&term.identity), &essential, instrument);
            let role = attributes.get(names::ROLE).and_then(|role| Role::named(&role.to_string()));
            let is_count = instrument.kind != InstrumentKind::Gauge;
            if let Some(refused) = self.refusal(source, instrument, role.or(self.role)) {
                refusal = refused;
                if is_count && self.is_role_counted && self.traits.role != CountedRole::None {
                    self.unexported.push(term);
                }
                continue;
            }
            if is_count && self.is_role_counted && self.traits.role == CountedRole::Unknown {
                refusal = (Status::Waiting, "the server has answered too few requests to tell its role".into());
                self.unexported.push(term);
                continue;
            }
            if self.omits_zero(source, &term.identity) {
                self.omitted.extend(term.replicas.iter().map(|series| series.slot));
                if !self.traits.has_counted_omitted {
                    self.unexported.push(term);
                    continue;
                }
            }
            let subtrahend = zeros.remove(&term.identity);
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
            added_away.extend(term.identity.iter().map(|(label, _)| label).filter(unruled).map(str::to_owned));
            let blank =
                || PointDraft { terms: Vec::new(), scale: source.scale.unwrap_or(1.0), essential: essential.clone() };
            let terms = &mut points.entry(attributes).or_insert_with(blank).terms;
            terms.push(term);
            terms.extend(subtrahend);
        }
        self.added_away.extend(added_away);
        if points.is_empty() { Err(refusal) } else { Ok(points) }
    }

    /// The family that `plus` names. A part of a total must not pass for the whole.
    pub fn added_family(&self, source: &Source) -> Result<Option<&'a Family>, Refusal> {
        let Some(name) = &source.plus else { return Ok(None) };
        let kinds = fitting_kinds(source, InstrumentKind::Counter);
        match self.families(name, source.absolute).find(|family| kinds.contains(&family.kind)) {
            Some(family) => Ok(Some(family)),
            None => Err((Status::Missing, format!("it is only a part of the total without the counter `{name}`"))),
        }
    }

    fn is_counted_here(&self, labels: &Labels, source: &Source, instrument: &Instrument) -> bool {
        !instrument.client_facing
            || source.absolute
            || self.detected.variants.iter().all(|variant| variant.client_facing_where.accepts(labels))
    }

    fn omits_zero(&self, source: &Source, labels: &Labels) -> bool {
        let Some(omit) = &source.omit_zero else { return false };
        omit.filter.accepts(labels)
            && !omit.unless.as_ref().is_some_and(|sign| sign.holds(self.shape, self.detected.prefix))
    }

    pub fn relabeller<'s>(&self, source: &'s Source, is_gauge: bool) -> Relabeller<'s>
    where
        'a: 's,
    {
        let mut rules = vec![&source.labels];
        rules.extend(self.detected.front.map(|(_, workers)| &workers.labels));
        rules.extend(self.detected.variants.iter().map(|variant| &variant.labels));
        rules.push(&self.detected.engine.labels);
        let first_replicas_only = self.detected.variants.iter().any(|variant| variant.first_replicas_only);
        Relabeller { rules, kept: &self.profile.keep_labels, is_gauge, first_replicas_only }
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

    fn essential_attributes(&self, source: &Source, instrument: &Instrument, operation: bool) -> Attributes {
        // A role that is read from counts can change while a process lives. On a counter it would make a second
        // stream of the same total, and a backend would count the same tokens in both.
        let role = self.role.filter(|_| !self.is_role_counted || instrument.kind == InstrumentKind::Gauge);
        let known = [
            (names::PROVIDER, Some(self.detected.name)),
            (names::OPERATION, operation.then(|| self.operation())),
            (names::MODEL, self.model.as_deref()),
            (names::ROLE, role.map(Role::name)),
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

fn only(values: &BTreeSet<String>) -> Option<&String> {
    values.first().filter(|_| values.len() == 1)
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
    let mut accepted: Vec<&Series> =
        family.series.iter().filter(|series| source.filter.accepts(&series.labels)).collect();
    if relabeller.first_replicas_only {
        relabeller.keep_first_replicas(&mut accepted);
    }
    for series in accepted {
        groups.entry(relabeller.identity(&series.labels)).or_default().push(series);
    }
    groups
}
