//! Turns a series' labels into attributes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::pipeline::mapping::{LabelRule, LabelRules, ValueType, matches_pattern};
use crate::pipeline::page::{Labels, Series};
use crate::support::otlp::{Attributes, Value, names};

/// The label rules that apply to one source, the most particular first.
pub(super) struct Relabeller<'a> {
    pub rules: Vec<&'a LabelRules>,
    pub kept: &'a [String],
    pub is_gauge: bool,
    pub first_replicas_only: bool,
}

impl Relabeller<'_> {
    pub fn rule(&self, label: &str) -> Option<&LabelRule> {
        self.rules.iter().find_map(|rules| rules.get(label))
    }

    fn is_kept(&self, label: &str) -> bool {
        self.kept.iter().any(|kept| kept == label)
    }

    pub fn is_added_away(&self, label: &str) -> bool {
        !self.is_gauge && self.rule(label).is_none() && !self.is_kept(label)
    }

    pub fn names_a_model(&self, labels: &Labels) -> bool {
        self.attributes(labels).contains_key(names::MODEL)
    }

    /// What a series has in common with its replicas.
    pub fn identity(&self, labels: &Labels) -> Labels {
        labels.without(|label| self.rule(label).is_some_and(|rule| rule.replica.is_some()))
    }

    /// Of the series with one rank, keeps those whose replica labels are the lowest numbers.
    pub fn keep_first_replicas(&self, series: &mut Vec<&Series>) {
        let rank =
            |series: &Series| series.labels.without(|label| self.rule(label).is_none_or(|rule| rule.rank.is_none()));
        let position = |series: &Series| -> Vec<u64> {
            let replicas = series.labels.without(|label| self.rule(label).is_none_or(|rule| rule.replica.is_none()));
            replicas.iter().map(|(_, value)| value.parse().unwrap_or(u64::MAX)).collect()
        };
        let mut lowest: BTreeMap<Labels, Vec<u64>> = BTreeMap::new();
        for each in series.iter() {
            let known = lowest.entry(rank(each)).or_insert_with(|| position(each));
            *known = position(each).min(known.clone());
        }
        series.retain(|each| lowest.get(&rank(each)) == Some(&position(each)));
    }

    pub fn attributes(&self, labels: &Labels) -> Attributes {
        let attribute = |(label, value): (&str, &str)| match self.rule(label) {
            Some(rule @ LabelRule { rename: Some(name), .. }) => {
                let replacement = rule.values.iter().find(|(pattern, _)| matches_pattern(pattern, value));
                let value = replacement.map_or(value, |(_, new)| new);
                (!value.is_empty()).then(|| (name.clone(), typed(value, rule.value_type)))
            }
            Some(LabelRule { rank: Some(name), .. }) => {
                (self.is_gauge || self.is_kept(label)).then(|| (name.clone(), typed(value, ValueType::Integer)))
            }
            // Keeping a replica's label would make every query count it again.
            Some(LabelRule { replica: Some(_), .. }) => None,
            Some(_) => self.is_kept(label).then(|| (label.to_owned(), value.into())),
            None => (!self.is_added_away(label)).then(|| (label.to_owned(), value.into())),
        };
        let ruled = self.rules.iter().flat_map(|rules| rules.iter());
        let absent = ruled.filter(|(label, rule)| rule.values.contains_key("") && labels.get(label).is_empty());
        let mut all: Vec<_> = absent.map(|(label, _)| (label.as_str(), "")).chain(labels.iter()).collect();
        // Where two labels give one attribute, the one whose rule comes first is applied last, and wins.
        all.sort_by_key(|(label, _)| {
            Reverse(
                self.rules.iter().flat_map(|rules| rules.keys()).position(|each| each == label).unwrap_or(usize::MAX),
            )
        });
        all.into_iter().filter_map(attribute).collect()
    }
}

/// A value that is not of the type stays text.
fn typed(value: &str, value_type: ValueType) -> Value {
    let parsed = match value_type {
        ValueType::String => None,
        ValueType::Integer => value.parse().ok().map(Value::Integer),
        ValueType::Boolean => value.to_ascii_lowercase().parse().ok().map(Value::Boolean),
    };
    parsed.unwrap_or_else(|| value.into())
}
