//! The labels that a scraper puts on every series of a target, such as `team` or `pod`.
//!
//! They are those of its `up` series, which the scraper writes itself. An engine's own unknown labels are added away on
//! counters and histograms; these are kept.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::scrape::{SeriesClass, SeriesMap, SeriesText};
use crate::pipeline::TargetIdentity;
use crate::support::otlp::Value;
use crate::support::otlp::common::KeyValue;

/// The labels are held among the series of a scrape under this id, so they are merged and stored with those. Their text is
/// a comment line with a JSON object.
pub(super) const SERIES_ID: u64 = 0;
const COMMENT: &str = "# target ";

pub(super) struct TargetLabels {
    series: SeriesText,
    names: Vec<String>,
    pub age: LabelAge,
}

/// Tells a target whose labels were changed from two targets that have the same resource.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LabelAge {
    /// One scrape has had them.
    New,
    /// One scrape has had them, and the labels before them were not settled either.
    TakingTurns,
    /// Two scrapes in a row have had them.
    Settled,
}

/// The entry for the attributes of an `up` point.
pub(super) fn series_of(attributes: &[KeyValue]) -> SeriesText {
    let mut labels = BTreeMap::new();
    for attribute in attributes {
        labels.insert(&attribute.key, Value::of(attribute).map(|value| value.to_string()));
    }
    let text = format!("{COMMENT}{}\n", serde_json::json!(labels));
    SeriesText { class: SeriesClass::Gauge, text: text.into(), samples: 0, reading: None }
}

impl TargetLabels {
    /// Takes the entry out of `series`. `None` if the piece with `up` is not among them.
    pub fn take_from(series: &mut SeriesMap) -> Option<Self> {
        let series = series.remove(&SERIES_ID)?;
        let labels: BTreeMap<String, Option<String>> = serde_json::from_str(series.text.strip_prefix(COMMENT)?).ok()?;
        Some(Self { names: labels.into_keys().collect(), series, age: LabelAge::New })
    }

    pub fn series(&self) -> &SeriesText {
        &self.series
    }

    pub fn differ_from(&self, other: &Self) -> bool {
        self.series.text != other.series.text
    }
}

/// `identity`, set to keep the target's labels too.
pub(super) fn keeping<'a>(labels: Option<&TargetLabels>, identity: &'a TargetIdentity) -> Cow<'a, TargetIdentity> {
    let mut identity = Cow::Borrowed(identity);
    if let Some(labels) = labels.filter(|labels| !labels.names.is_empty()) {
        identity.to_mut().profile.keep_labels.extend(labels.names.iter().cloned());
    }
    identity
}
