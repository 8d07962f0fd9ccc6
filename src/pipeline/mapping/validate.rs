//! The mistakes in a mapping file that its schema cannot see.

use std::fmt::Display;

use super::catalog::{Catalog, Engine};
use super::syntax::{Appears, InstrumentKind, LabelRules, MappingFile, Source, ValueType};
use crate::support::text::{closest, suggestion};
use crate::support::yaml::{Diagnostic, Document};

type Path<'a> = &'a [&'a dyn Display];

struct Checker<'a> {
    document: &'a Document,
    catalog: &'a Catalog,
    found: Vec<Diagnostic>,
}

/// `catalog` already holds `file` and all others.
pub(super) fn mistakes(file: &MappingFile, document: &Document, catalog: &Catalog) -> Vec<Diagnostic> {
    let mut checker = Checker { document, catalog, found: Vec::new() };
    checker.instruments(file);
    checker.examples(file);
    match file.engine.as_ref().and_then(|name| catalog.engines.get_key_value(&name.to_lowercase())) {
        Some((name, engine)) => checker.engine(file, name, engine),
        None if file.rules.is_empty() && file.labels.is_empty() && file.prefixes.is_none() => {}
        None => checker.report(&[], "the file does not say which engine it is for", "add `engine: NAME` at the top"),
    }
    checker.found
}

impl Checker<'_> {
    fn report(&mut self, path: Path, problem: impl Display, remedy: impl Display) {
        self.found.push(self.document.mistake(path, problem, remedy));
    }

    fn known_instrument(&mut self, path: Path, name: &str) -> Option<InstrumentKind> {
        let known = &self.catalog.instruments;
        if !known.contains_key(name) {
            let near = closest(name, known.keys().map(String::as_str)).map(|near| format!("did you mean `{near}`? "));
            let remedy = near.unwrap_or_default() + "A new instrument needs a `kind` under `instruments`";
            self.report(path, format!("unknown instrument `{name}`"), remedy);
        }
        known.get(name).map(|instrument| instrument.kind)
    }

    fn exported_name(&mut self, path: Path, name: &str) {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "_.-/".contains(c);
        if !name.starts_with(|c: char| c.is_ascii_alphabetic()) || !name.chars().all(allowed) || name.len() > 255 {
            let remedy = "start with a letter, then use up to 254 letters, digits and `_.-/`";
            self.report(path, format!("`{name}` is not a valid instrument name"), remedy);
        }
    }

    /// Two instruments under one name would be added up by every backend.
    fn new_name<'a>(&mut self, path: Path, name: &str, new: &str, engines: impl IntoIterator<Item = &'a Engine>) {
        self.exported_name(path, new);
        let takes_it = |engine: &'a Engine| {
            let clashes = |other: &&String| *other != name && self.catalog.exported_name(engine, other) == Some(new);
            engine.rules.keys().find(clashes).filter(|_| self.catalog.exported_name(engine, name) == Some(new))
        };
        if let Some(other) = engines.into_iter().find_map(takes_it) {
            let problem = format!("`{name}` and `{other}` would both be exported as `{new}`");
            self.report(path, problem, "choose another name, or switch one of them off");
        }
    }

    fn instruments(&mut self, file: &MappingFile) {
        for (name, entry) in &file.instruments {
            self.known_instrument(&[&"instruments", name], name);
            self.exported_name(&[&"instruments", name], name);
            if let Some(new) = &entry.rename {
                self.new_name(&[&"instruments", name, &"rename"], name, new, self.catalog.engines.values());
            }
        }
    }

    fn examples(&mut self, file: &MappingFile) {
        for (index, example) in file.examples.iter().enumerate() {
            for name in example.gives.keys() {
                self.known_instrument(&[&"examples", &index, &"gives", name], name);
            }
            for (position, name) in example.lacks.iter().enumerate() {
                self.known_instrument(&[&"examples", &index, &"lacks", &position], name);
            }
            for (position, name) in example.misses.iter().enumerate() {
                self.known_instrument(&[&"examples", &index, &"misses", &position], name);
            }
            if example.gives.is_empty() && example.lacks.is_empty() && example.misses.is_empty() {
                self.report(&[&"examples", &index], "the example checks nothing", "add `gives` or `lacks`");
            }
        }
    }

    fn engine(&mut self, file: &MappingFile, name: &str, engine: &Engine) {
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c)) {
            self.report(&[&"engine"], format!("`{name}` is not a valid engine name"), "use letters, digits and `_-.`");
        }
        if engine.prefixes().is_empty() && engine.unprefixed.is_none() {
            let others = self.catalog.engines.keys().map(String::as_str).filter(|other| *other != name);
            let remedy = format!("a new engine needs `prefixes`; to change a known one, {}", suggestion(name, others));
            self.report(&[&"engine"], format!("no page can be recognised as `{name}`"), remedy);
        }
        if file.prefixes().iter().any(String::is_empty) {
            self.report(&[&"prefixes"], "an empty prefix would match every page", "use `unprefixed` with a condition");
        }
        self.labels(&[&"labels"], &file.labels);
        if let Some(workers) = &file.workers {
            self.labels(&[&"workers", &"labels"], &workers.labels);
        }
        let unprefixed = file.unprefixed.as_ref().map(|unprefixed| ("unprefixed", &unprefixed.expects));
        for (key, expects) in unprefixed.into_iter().chain(file.workers.as_ref().map(|w| ("workers", &w.expects))) {
            for (index, name) in expects.iter().flatten().enumerate() {
                self.known_instrument(&[&key, &"expects", &index], name);
            }
        }
        self.variants(file);
        self.paths(file);
        let header = file.identity.as_ref().and_then(|identity| identity.header.as_ref());
        if let Some(header) = header.filter(|header| http::HeaderName::try_from(*header).is_err()) {
            self.report(&[&"identity", &"header"], format!("`{header}` is not a header's name"), "give the name alone");
        }

        for (name, rule) in &file.rules {
            let Some(kind) = self.known_instrument(&[&"rules", name], name) else { continue };
            if engine.rules[name].from.is_none() && rule.enabled != Some(false) {
                self.report(&[&"rules", name], format!("`{name}` has no source"), "add `from: { family: NAME }`");
            }
            if let Some(new) = &rule.rename {
                self.new_name(&[&"rules", name, &"rename"], name, new, [engine]);
            }
            for (index, source) in rule.sources().iter().enumerate() {
                self.source(&[&"rules", name, &"from", &index], source, kind, engine);
            }
        }
    }

    fn variants(&mut self, file: &MappingFile) {
        for (index, variant) in file.variants.iter().flatten().enumerate() {
            if variant.prefixes.is_none() && variant.when.is_none() {
                self.report(
                    &[&"variants", &index],
                    "the variant would apply to every page",
                    "add `when` or `prefixes`",
                );
            }
            self.labels(&[&"variants", &index, &"labels"], &variant.labels);
            for (position, name) in variant.expects.iter().flatten().enumerate() {
                self.known_instrument(&[&"variants", &index, &"expects", &position], name);
            }
        }
    }

    fn paths(&mut self, file: &MappingFile) {
        let mut starts_with_slash = |path: Path, text: &str| {
            if !text.starts_with('/') {
                self.report(path, format!("`{text}` does not start with `/`"), "write a path, such as `/version`");
            }
        };
        for (key, question) in [("ask_release", &file.ask_release), ("ask_model", &file.ask_model)] {
            if let Some(question) = question {
                starts_with_slash(&[&key, &"path"], &question.path);
                starts_with_slash(&[&key, &"field"], &question.field);
            }
        }
        if let Some(path) = &file.path {
            starts_with_slash(&[&"path"], path);
        }
    }

    fn source(&mut self, path: Path, source: &Source, kind: InstrumentKind, engine: &Engine) {
        let mut report =
            |key: &str, problem: &str, remedy: &str| self.report(&[path, &[&key]].concat(), problem, remedy);
        let is_prefix =
            |prefix: &&String| !source.absolute && prefix.ends_with(':') && source.family.starts_with(*prefix);
        if let Some(prefix) = engine.prefixes().iter().find(is_prefix) {
            let remedy = format!("write `{}`", &source.family[prefix.len()..]);
            report("family", &format!("`{}` repeats the engine's prefix", source.family), &remedy);
        }
        if source.family.is_empty() || source.family.contains('*') {
            report("family", "a source needs one exact family name", "list each name as a source of its own");
        }
        if source.take.is_some() && kind != InstrumentKind::Counter {
            report("take", "`take` is for counters only", "remove it");
        }
        if source.plus.is_some() && kind != InstrumentKind::Counter {
            report("plus", "`plus` is for counters only", "remove it");
        }
        if source.omit_zero.is_some() && kind != InstrumentKind::Counter {
            report("omit_zero", "`omit_zero` is for counters only", "remove it");
        }
        if !source.appears_once.is_empty() && source.appears != Appears::AfterRequest {
            report("appears_once", "`appears_once` needs `appears: after_request`", "add that, or remove it");
        }
        if source.minus_zeros.is_some() && kind != InstrumentKind::Histogram {
            report("minus_zeros", "`minus_zeros` is for histograms only", "remove it");
        }
        if source.scale.is_some_and(|scale| scale <= 0.0) {
            report("scale", "`scale` must be above zero", "write a factor such as 0.001");
        }
        if source.since.as_ref().is_some_and(|since| !since.is_within(None, source.until.as_ref())) {
            report("until", "`until` is earlier than `since`", "swap them");
        }
        if source.needs_release && source.since.is_none() && source.until.is_none() {
            report("needs_release", "`needs_release` has no releases to go by", "add `since` or `until`");
        }
        self.labels(&[path, &[&"labels"]].concat(), &source.labels);
    }

    fn labels(&mut self, path: Path, labels: &LabelRules) {
        for (name, rule) in labels {
            let path = [path, &[name]].concat();
            let actions = [rule.rename.is_some(), rule.rank.is_some(), rule.replica.is_some(), rule.drop.is_some()];
            if actions.into_iter().filter(|given| *given).count() != 1 {
                let remedy = "give exactly one of `rename`, `rank`, `replica` and `drop`";
                self.report(&path, format!("the rule for label `{name}` is ambiguous"), remedy);
            } else if rule.rename.is_none() && (!rule.values.is_empty() || rule.value_type != ValueType::String) {
                self.report(&path, "`values` and `type` need `rename`", "remove them, or rename the label");
            }
        }
    }
}
