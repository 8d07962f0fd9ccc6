//! What series a page has, and where each one's numbers are kept.

use std::sync::Arc;

use serde::Serialize;

/// Some client libraries turn `:` into `_` on some lines only, so names are compared in this form.
pub fn canonical(name: &str) -> String {
    name.replace(':', "_")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Counter,
    Gauge,
    Histogram,
    Summary,
    Info,
    StateSet,
    GaugeHistogram,
    Unknown,
}

impl Kind {
    pub(super) fn parse(word: &str) -> Option<Self> {
        use Kind::*;
        let named = |kind: &Self| kind.name().eq_ignore_ascii_case(word);
        let known = [Counter, Gauge, Histogram, Summary, Info, StateSet, GaugeHistogram, Unknown];
        known.into_iter().find(named).or(word.eq_ignore_ascii_case("untyped").then_some(Unknown))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Counter => "counter",
            Self::Gauge => "gauge",
            Self::Histogram => "histogram",
            Self::Summary => "summary",
            Self::Info => "info",
            Self::StateSet => "stateset",
            Self::GaugeHistogram => "gaugehistogram",
            Self::Unknown => "unknown",
        }
    }
}

/// Sorted by name. An empty value counts as no label.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Labels(Vec<(Box<str>, Box<str>)>);

impl Labels {
    /// The value, or `""` without such a label.
    pub fn get(&self, name: &str) -> &str {
        self.iter().find(|(key, _)| *key == name).map_or("", |(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }

    pub fn without(&self, unwanted: impl Fn(&str) -> bool) -> Self {
        self.iter().filter(|(name, _)| !unwanted(name)).collect()
    }
}

impl<'a> FromIterator<(&'a str, &'a str)> for Labels {
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a str)>>(pairs: I) -> Self {
        let set = pairs.into_iter().filter(|(_, value)| !value.is_empty());
        let mut pairs: Vec<_> = set.map(|(name, value)| (name.into(), value.into())).collect();
        pairs.sort_unstable();
        Self(pairs)
    }
}

/// The place of a series' numbers in a page: its value or count, sum, created time, then its buckets or quantiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(pub(super) u32);

impl Slot {
    pub(super) const VALUE: u32 = 0;
    pub(super) const SUM: u32 = 1;
    pub(super) const CREATED: u32 = 2;
    pub(super) const BUCKETS: u32 = 3;
}

#[derive(Debug, PartialEq)]
pub struct Series {
    pub labels: Arc<Labels>,
    /// A histogram's finite upper bounds or a summary's quantiles, ascending.
    pub bounds: Arc<[f64]>,
    pub slot: Slot,
}

#[derive(Debug, PartialEq)]
pub struct Family {
    /// As its samples spell it, so a counter has its `_total` in both formats.
    pub name: String,
    /// The canonical name, without a counter's `_total`.
    pub key: String,
    pub kind: Kind,
    pub help: String,
    pub unit: String,
    /// False if nobody wants the family: its lines were passed over, and `series` is empty.
    pub read: bool,
    /// Sorted by labels.
    pub series: Vec<Series>,
}

/// The same for pages that differ only in their numbers, the order of their lines, or in series that nobody wants.
#[derive(Debug, Default, PartialEq)]
pub struct Shape {
    /// Sorted by key.
    pub families: Vec<Family>,
    pub(super) numbers: usize,
}

impl Shape {
    /// The families whose key starts with `prefix`.
    pub fn starting_with(&self, prefix: &str) -> &[Family] {
        let from = &self.families[self.families.partition_point(|family| family.key.as_str() < prefix)..];
        &from[..from.partition_point(|family| family.key.starts_with(prefix))]
    }

    /// The families that answer to a canonical name. A counter answers with and without `_total`.
    pub fn named<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Family> + use<'a> {
        let with_key = |key: &str| {
            let from = self.starting_with(key);
            &from[..from.partition_point(|family| family.key == key)]
        };
        let counters = name.strip_suffix("_total").map_or(&[][..], with_key);
        counters.iter().filter(|family| family.kind == Kind::Counter).chain(with_key(name))
    }
}
