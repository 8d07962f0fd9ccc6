//! Questions that a mapping asks of a page.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::pipeline::page::{Family, Labels, Series, Shape, canonical};
use crate::support::yaml::OneOrMany;

/// A pattern is an exact value, `""` for no label, or a start and `*`, which needs a label.
pub fn matches_pattern(pattern: &str, value: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == value, |start| !value.is_empty() && value.starts_with(start))
}

/// For each label, the values that it may have. `""` is no label, `*` any value, and `2*` matches a start.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct Filter(BTreeMap<String, OneOrMany<String>>);

impl Filter {
    pub fn accepts(&self, labels: &Labels) -> bool {
        self.0.iter().all(|(name, patterns)| patterns.iter().any(|pattern| matches_pattern(pattern, labels.get(name))))
    }

    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn mentions(&self, label: &str) -> bool {
        self.0.contains_key(label)
    }
}

/// Holds if the page has such a family, with such a series if `where` is given.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Condition {
    /// The name after the prefix. With a `*` at the end, the start of a name; `where` then sees mapped families only.
    pub family: String,
    /// `true` if the name is complete and takes no prefix.
    #[serde(default)]
    pub absolute: bool,
    #[serde(default, rename = "where")]
    pub filter: Filter,
}

impl Condition {
    pub fn holds(&self, shape: &Shape, prefix: &str) -> bool {
        if self.filter.0.is_empty() {
            !self.families(shape, prefix).is_empty()
        } else {
            self.series(shape, prefix).next().is_some()
        }
    }

    pub fn series<'a>(&'a self, shape: &'a Shape, prefix: &str) -> impl Iterator<Item = &'a Series> + use<'a> {
        let all = self.families(shape, prefix).into_iter().flat_map(|family| &family.series);
        all.filter(|series| self.filter.accepts(&series.labels))
    }

    fn families<'a>(&self, shape: &'a Shape, prefix: &str) -> Vec<&'a Family> {
        let name = full_name(prefix, &self.family, self.absolute);
        match name.strip_suffix('*') {
            Some(start) => shape.starting_with(start).iter().collect(),
            None => shape.named(&name).collect(),
        }
    }
}

/// The canonical name of a family that a mapping mentions.
pub fn full_name(prefix: &str, family: &str, absolute: bool) -> String {
    canonical(&[if absolute { "" } else { prefix }, family].concat())
}
