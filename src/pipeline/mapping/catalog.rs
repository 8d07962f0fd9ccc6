//! The built-in mappings, with the user's files laid over them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;

use super::condition::{Condition, full_name};
use super::syntax::{Example, InstrumentEntry, InstrumentKind, MappingFile, ProcessIdentity, Source};
use super::validate;
use crate::support::yaml::{Diagnostic, Document, Mistakes, schema_for};

/// The name and text of each file in `mappings/`, listed by the build script.
const BUILT_IN: &[(&str, &str)] = &include!(concat!(env!("OUT_DIR"), "/mappings.rs"));

/// All files for one engine, merged.
pub type Engine = MappingFile;

#[derive(Debug)]
pub struct Instrument {
    pub kind: InstrumentKind,
    pub unit: String,
    pub description: String,
    pub client_facing: bool,
    pub generative: bool,
    pub error_when: BTreeMap<String, String>,
    pub enabled: bool,
    pub rename: Option<String>,
}

pub struct MappingExample {
    pub engine: Option<String>,
    pub example: Example,
    pub index: usize,
    pub document: Arc<Document>,
    pub built_in: bool,
}

#[derive(Default)]
pub struct Catalog {
    pub instruments: IndexMap<String, Instrument>,
    pub engines: IndexMap<String, Engine>,
    pub examples: Vec<MappingExample>,
}

impl Catalog {
    /// Each of `paths` is a file or a folder of them. Later files win.
    pub fn load(paths: &[PathBuf]) -> Result<Self, Mistakes> {
        let mut found = Vec::new();
        let catalog = Self::load_what_is_right(paths, &mut found);
        Mistakes::check(found).map(|()| catalog)
    }

    pub fn load_what_is_right(paths: &[PathBuf], found: &mut Vec<Diagnostic>) -> Self {
        let mut documents: Vec<_> = BUILT_IN.iter().map(|(name, text)| Document::new(name, text)).collect();
        for file in paths.iter().flat_map(|path| files_in(path)) {
            documents.extend(Document::open(&file).map_err(|mistake| found.push(mistake)));
        }
        let schema = schema_for::<MappingFile>();
        let files: Vec<(MappingFile, Arc<Document>)> = (documents.into_iter())
            .map(|mut document| (document.parse_with(&schema, found), Arc::new(document)))
            .collect();

        let mut catalog = Self::default();
        for (position, (file, document)) in files.iter().enumerate() {
            catalog.add(file.clone(), document, position < BUILT_IN.len());
        }
        for (file, document) in &files {
            found.extend(validate::mistakes(file, document, &catalog));
        }
        catalog
    }

    fn add(&mut self, mut file: MappingFile, document: &Arc<Document>, built_in: bool) {
        let engine = file.engine.as_deref().map(str::to_lowercase);
        for (name, entry) in std::mem::take(&mut file.instruments) {
            self.add_instrument(name, entry);
        }
        self.examples.extend(file.examples.drain(..).enumerate().map(|(index, example)| MappingExample {
            engine: engine.clone(),
            example,
            index,
            document: document.clone(),
            built_in,
        }));
        if let Some(name) = engine {
            self.engines.entry(name).or_default().overlay(file);
        }
    }

    fn add_instrument(&mut self, name: String, entry: InstrumentEntry) {
        let known = self.instruments.get(&name);
        let Some(kind) = entry.kind.or(known.map(|known| known.kind)) else { return };
        let instrument = Instrument {
            kind,
            unit: entry.unit.or(known.map(|known| known.unit.clone())).unwrap_or_default(),
            description: entry.description.or(known.map(|known| known.description.clone())).unwrap_or_default(),
            client_facing: entry.client_facing.unwrap_or(known.is_some_and(|known| known.client_facing)),
            generative: entry.generative.unwrap_or(known.is_some_and(|known| known.generative)),
            error_when: entry.error_when.or(known.map(|known| known.error_when.clone())).unwrap_or_default(),
            enabled: entry.enabled.unwrap_or(known.is_none_or(|known| known.enabled)),
            rename: entry.rename.or(known.and_then(|known| known.rename.clone())),
        };
        self.instruments.insert(name, instrument);
    }

    /// The name that `engine` exports the instrument under, unless it is switched off.
    pub fn exported_name<'a>(&'a self, engine: &'a Engine, name: &'a str) -> Option<&'a str> {
        let (instrument, rule) = (self.instruments.get(name)?, engine.rules.get(name)?);
        let renamed = rule.rename.as_deref().or(instrument.rename.as_deref());
        rule.enabled.unwrap_or(instrument.enabled).then_some(renamed.unwrap_or(name))
    }

    /// The canonical name of every family whose samples some mapping looks at.
    pub fn families_read(&self) -> Vec<String> {
        let mut names = Vec::new();
        for engine in self.engines.values() {
            let zeros =
                engine.sources().filter_map(|source| Some((&source.minus_zeros.as_ref()?.family, source.absolute)));
            let sources = engine.sources().map(|source| (&source.family, source.absolute));
            let added = engine.sources().filter_map(|source| Some((source.plus.as_ref()?, source.absolute)));
            let conditions = engine.conditions().into_iter().map(|condition| (&condition.family, condition.absolute));
            let identity = engine.identity.iter().flat_map(ProcessIdentity::families).map(|family| (family, false));
            for (family, absolute) in sources.chain(zeros).chain(added).chain(conditions).chain(identity) {
                let prefixes = engine.prefixes().iter().map(String::as_str).chain([""]);
                names.extend(prefixes.map(|prefix| full_name(prefix, family, absolute)));
            }
        }
        names
    }

    /// Whether a family with this canonical name could be a sign of some engine.
    pub fn might_be_an_engines(&self, name: &str) -> bool {
        let is_prefix = |prefix: &String| {
            name.get(..prefix.len()).is_some_and(|start| start.split([':', '_']).eq(prefix.split([':', '_'])))
        };
        self.engines.values().any(|engine| {
            let is_bare_source = |source: &Source| {
                !source.absolute && source.family.trim_end_matches("_total") == name.trim_end_matches("_total")
            };
            engine.prefixes().iter().any(is_prefix)
                || (engine.unprefixed.is_some() && engine.sources().any(is_bare_source))
        })
    }

    /// The paths to try next after the default path answers 404 or JSON.
    pub fn other_paths(&self) -> impl Iterator<Item = &str> {
        self.engines.values().filter_map(|engine| engine.path.as_deref())
    }

    /// What the mappings advise for a target that answers with this HTTP status.
    pub fn hints(&self, status: u16) -> Vec<&str> {
        self.engines.values().filter_map(|engine| engine.hints.get(&status.to_string())).map(String::as_str).collect()
    }
}

impl Engine {
    pub fn prefixes(&self) -> &[String] {
        self.prefixes.as_deref().unwrap_or_default()
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.rules.values().flat_map(|rule| rule.sources())
    }

    pub fn conditions(&self) -> Vec<&Condition> {
        let mut all = Vec::new();
        for list in [&self.needs_role_when, &self.used_when, &self.complete_when].into_iter().flatten() {
            all.extend(list.iter());
        }
        all.extend(self.reject.iter().flatten().map(|rejection| &rejection.when));
        all.extend(self.variants.iter().flatten().filter_map(|variant| variant.when.as_ref()));
        if let Some(unprefixed) = &self.unprefixed {
            all.extend(unprefixed.when.iter());
            all.extend(unprefixed.any.iter().flatten());
            all.extend(unprefixed.unless.iter());
        }
        if let Some(embeddings) = &self.embeddings {
            all.extend(embeddings.operations().map(|(_, condition)| condition));
            all.push(&embeddings.unless);
        }
        if let Some(workers) = &self.workers {
            all.extend(workers.when.iter());
            all.extend(workers.roles.iter().map(|sign| &sign.when));
        }
        if let Some(disaggregation) = &self.disaggregation {
            all.extend(disaggregation.connectors.iter().map(|connector| &connector.transfers));
            all.extend(disaggregation.connectors.iter().flat_map(|connector| connector.shown_by.iter()));
            all.extend(&disaggregation.loaded_tokens);
            all.extend(&disaggregation.prompt_tokens);
            all.extend(&disaggregation.generated_tokens);
            all.push(&disaggregation.answer_tokens);
        }
        for source in self.sources() {
            all.extend(source.appears_once.iter().flat_map(|ratio| [&ratio.count, &ratio.per]));
            all.extend(source.omit_zero.as_ref().and_then(|omit| omit.unless.as_ref()));
        }
        all
    }

    fn overlay(&mut self, file: MappingFile) {
        macro_rules! replace_if_given {
            ($old:expr, $new:expr; $($field:ident)*) => { $($old.$field = $new.$field.or($old.$field.take());)* };
        }
        replace_if_given!(self, file; prefixes unprefixed reject workers needs_role_when embeddings used_when);
        replace_if_given!(self, file; complete_when landmarks identity ask_release ask_model path never_pass);
        replace_if_given!(self, file; shares_pages variants disaggregation expected_labels);
        self.hints.extend(file.hints);
        self.labels.extend(file.labels);
        for (name, rule) in file.rules {
            let known = self.rules.entry(name).or_default();
            replace_if_given!(known, rule; from enabled rename note);
        }
    }
}

/// The YAML files of a folder, by name; any other path stands for itself.
pub fn files_in(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = std::fs::read_dir(path) else { return vec![path.to_owned()] };
    let is_yaml = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        !name.starts_with('.') && (name.ends_with(".yaml") || name.ends_with(".yml"))
    };
    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).filter(is_yaml).collect();
    files.sort();
    files
}
