//! Finds the labels that a rule rests on and a page lacks, as after an upgrade that renames one.

use std::collections::BTreeSet;

use super::expect::Fitting;
use super::labels::Relabeller;
use super::rules::Translator;
use crate::pipeline::mapping::{ExpectedLabel, LabelRule, Source};
use crate::pipeline::page::Family;

#[derive(Default)]
pub(super) struct LostLabels {
    pub names: Vec<String>,
    /// Whether the family has a label that the mapping does not know, which may be one of them under a new name.
    pub seem_renamed: bool,
    /// Whether the family's series would be added although they are copies, or should have been filtered.
    pub would_miscount: bool,
}

pub(super) fn lost_labels(translator: &Translator, fitting: &Fitting, source: &Source, family: &Family) -> LostLabels {
    let relabeller = translator.relabeller(source, false);
    let expected = translator.detected.engine.expected_labels.as_deref().unwrap_or_default();
    let present = label_names(family);
    let is_absent = |entry: &&ExpectedLabel| {
        applies(entry, source, &relabeller)
            && !present.iter().any(|label| stands_for(label, entry, expected, &relabeller))
    };
    let absent: Vec<&ExpectedLabel> = expected.iter().filter(is_absent).collect();
    if absent.is_empty() || family.series.is_empty() {
        return LostLabels::default();
    }

    let unknown: Vec<&str> = present.into_iter().filter(|label| !translator.knows_label(label)).collect();
    if unknown.is_empty() && translator.detected.prefix.is_empty() {
        // A server that takes the prefix off may leave labels out too.
        return LostLabels::default();
    }
    let varying: Vec<&str> = unknown.iter().copied().filter(|label| varies(label, family)).collect();
    let is_required = |entry: &&ExpectedLabel| {
        !entry.optional && entry.since.as_ref().is_none_or(|since| fitting.all_are_from(since))
    };
    let mut lost: Vec<&ExpectedLabel> = absent.iter().copied().filter(is_required).collect();
    let is_replica = |entry: &&ExpectedLabel| relabeller.rule(&entry.label).is_some_and(|rule| rule.replica.is_some());
    let has_own_label = |labels: &[&str]| labels.iter().any(|label| is_the_engines_own(label, translator));
    if lost.is_empty() && has_own_label(&varying) {
        lost = absent;
    } else if lost.is_empty() && has_own_label(&unknown) {
        // A label with one value may be any new constant, or that of copies of which there is only one so far.
        lost = absent.into_iter().filter(is_replica).collect();
    }

    let decides_what_is_added = |entry: &&ExpectedLabel| source.filter.mentions(&entry.label) || is_replica(entry);
    LostLabels {
        seem_renamed: !unknown.is_empty(),
        would_miscount: !varying.is_empty() && lost.iter().any(decides_what_is_added),
        names: lost.iter().map(|entry| entry.label.clone()).collect(),
    }
}

fn label_names(family: &Family) -> BTreeSet<&str> {
    family.series.iter().flat_map(|series| series.labels.iter()).map(|(name, _)| name).collect()
}

fn varies(label: &str, family: &Family) -> bool {
    family.series.windows(2).any(|pair| pair[0].labels.get(label) != pair[1].labels.get(label))
}

fn applies(entry: &ExpectedLabel, source: &Source, relabeller: &Relabeller) -> bool {
    let is_listed = match &entry.families {
        Some(families) => families.contains(&source.family),
        None => !source.absolute,
    };
    let has_rule = relabeller.rule(&entry.label).is_some_and(|rule| rule.drop.is_none());
    is_listed && !entry.except.contains(&source.family) && (has_rule || source.filter.mentions(&entry.label))
}

/// A label with the same rule stands for the expected one, so that a user's rule for a new name ends the alarm.
fn stands_for(label: &str, entry: &ExpectedLabel, expected: &[ExpectedLabel], relabeller: &Relabeller) -> bool {
    if label == entry.label {
        return true;
    }
    if expected.iter().any(|other| other.label == label) {
        return false;
    }
    match (relabeller.rule(label), relabeller.rule(&entry.label)) {
        (Some(rule), Some(expected_rule)) => have_same_effect(rule, expected_rule),
        _ => false,
    }
}

fn have_same_effect(a: &LabelRule, b: &LabelRule) -> bool {
    a.rename == b.rename && a.rank == b.rank && a.replica.is_some() == b.replica.is_some()
}

/// A label that a platform adds is on all families of a server. Families with no model, such as those about HTTP,
/// prove nothing, because some engines leave their extra labels off them.
fn is_the_engines_own(label: &str, translator: &Translator) -> bool {
    let lacks_it = |source: &Source, family: &Family| {
        let relabeller = translator.relabeller(source, false);
        let has_model = family.series.first().is_some_and(|series| relabeller.names_a_model(&series.labels));
        has_model && !label_names(family).contains(label)
    };
    let mut sources = translator.detected.engine.sources().filter(|source| !source.absolute);
    sources.any(|source| translator.families(&source.family, false).any(|family| lacks_it(source, family)))
}
