//! Families under their own names, by OpenTelemetry's rules for converting Prometheus metrics.

use std::collections::BTreeMap;

use super::draft::{MetricDraft, PointDraft, Term};
use super::model::Reading;
use crate::pipeline::page::{Family, Kind, Labels};
use crate::support::otlp::{Attributes, Description, Form, Scope};

const SCOPE_LABEL: &str = "otel_scope_";

const UNITS: &[(&str, &str)] = &[
    ("days", "d"),
    ("hours", "h"),
    ("minutes", "min"),
    ("seconds", "s"),
    ("milliseconds", "ms"),
    ("microseconds", "us"),
    ("nanoseconds", "ns"),
    ("bytes", "By"),
    ("kibibytes", "KiBy"),
    ("mebibytes", "MiBy"),
    ("gibibytes", "GiBy"),
    ("tebibytes", "TiBy"),
    ("kilobytes", "kBy"),
    ("megabytes", "MBy"),
    ("gigabytes", "GBy"),
    ("terabytes", "TBy"),
    ("meters", "m"),
    ("volts", "V"),
    ("amperes", "A"),
    ("joules", "J"),
    ("watts", "W"),
    ("grams", "g"),
    ("celsius", "Cel"),
    ("hertz", "Hz"),
    ("percent", "%"),
];

/// The Prometheus word for an OpenTelemetry unit.
pub fn unit_word(symbol: &str) -> Option<&'static str> {
    UNITS.iter().find(|(_, each)| *each == symbol).map(|(word, _)| *word)
}

/// Its labels describe the resource, and it is not a metric.
pub(super) fn is_target_info(family: &Family) -> bool {
    family.name == "target_info"
}

pub(super) fn attributes(labels: &Labels) -> Attributes {
    let own = labels.iter().filter(|(name, _)| !name.starts_with(SCOPE_LABEL));
    own.map(|(name, value)| (name.to_owned(), value.into())).collect()
}

/// One draft for each scope that the family's series name.
pub(super) fn drafts(family: &Family) -> Vec<MetricDraft<'_>> {
    let form = match family.kind {
        Kind::Counter => Form::Counter,
        Kind::Gauge | Kind::Unknown => Form::Gauge,
        Kind::Info | Kind::StateSet => Form::Level,
        Kind::Histogram => Form::Histogram,
        Kind::Summary => Form::Summary,
        Kind::GaugeHistogram => return Vec::new(),
    };
    let unit = UNITS.iter().find(|(word, _)| *word == family.unit).map_or(family.unit.as_str(), |(_, symbol)| symbol);
    let description = Description {
        name: family.name.clone(),
        text: family.help.clone(),
        unit: unit.to_owned(),
        form,
        prometheus_type: Some(family.kind.name()),
    };
    let mut scopes: BTreeMap<Scope, BTreeMap<_, _>> = BTreeMap::new();
    for series in &family.series {
        let term = Term { family, identity: (*series.labels).clone(), replicas: vec![series], reading: Reading::Whole };
        let point = PointDraft { terms: vec![term], scale: 1.0, essential: Default::default() };
        scopes.entry(scope(&series.labels)).or_default().insert(attributes(&series.labels), point);
    }
    scopes.into_iter().map(|(scope, points)| MetricDraft { description: description.clone(), scope, points }).collect()
}

fn scope(labels: &Labels) -> Scope {
    let given = labels.iter().filter_map(|(name, value)| Some((name.strip_prefix(SCOPE_LABEL)?, value)));
    let mut attributes: Attributes = given.map(|(name, value)| (name.to_owned(), value.into())).collect();
    if attributes.is_empty() {
        return Scope::default();
    }
    let mut take = |name| attributes.remove(name).map(|value| value.to_string()).unwrap_or_default();
    Scope { name: take("name"), version: take("version"), schema_url: take("schema_url"), attributes }
}
