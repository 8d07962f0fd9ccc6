//! One YAML file.

use std::fmt::Display;
use std::io::Read;
use std::path::Path;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::{Location, UserMessageFormatter};

use super::conform::Conformer;
use super::diagnostic::Diagnostic;
use super::scalars::Size;
use super::tree::{Content, Node};

const MAX_FILE: Size = Size(16 << 20);

pub fn schema_for<T: JsonSchema>() -> Value {
    schemars::generate::SchemaSettings::draft2020_12().into_generator().into_root_schema_for::<T>().to_value()
}

/// A data file that is compiled in, and so needs no diagnostics.
pub fn built_in<T: DeserializeOwned>(text: &str) -> anyhow::Result<T> {
    // By way of the tree, so that the binary holds the YAML deserialiser once and not once for each type.
    let root = serde_saphyr::from_str_with_options::<Option<Node>>(text, Default::default())?;
    Ok(serde_json::from_value(root.map(|root| root.value.to_json()).unwrap_or_default())?)
}

pub struct Document {
    name: String,
    text: String,
    root: Option<Node>,
}

impl Document {
    pub fn new(name: impl Display, text: &str) -> Self {
        Self { name: name.to_string(), text: text.trim_start_matches('\u{feff}').to_owned(), root: None }
    }

    pub fn open(path: &Path) -> Result<Self, Diagnostic> {
        let fault = |problem: &dyn Display, remedy| Diagnostic::new(path.display(), problem, remedy);
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_FILE.0 as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| fault(&format!("cannot read the file: {error}"), "check the path and its permissions"))?;
        if bytes.len() > MAX_FILE.0 {
            return Err(fault(&format!("the file is larger than {MAX_FILE}"), "use service discovery for the targets"));
        }
        match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) => Ok(Self::new(path.display(), &text)),
            (_, _, true) => Err(fault(&"the file is not valid UTF-8", "save it as UTF-8")),
        }
    }

    /// What is right in the file, as a `T`; an empty file gives the default. Mistakes are added to `found`.
    pub fn parse<T: JsonSchema + DeserializeOwned + Default>(&mut self, found: &mut Vec<Diagnostic>) -> T {
        self.parse_with(&schema_for::<T>(), found)
    }

    /// [`Self::parse`] with the schema of `T` at hand.
    pub fn parse_with<T: DeserializeOwned + Default>(&mut self, schema: &Value, found: &mut Vec<Diagnostic>) -> T {
        let budget = serde_saphyr::budget! { max_nodes: 4_000_000, max_events: 8_000_000, max_aliases: 200_000 };
        let options = serde_saphyr::options! { with_snippet: false, budget: budget };
        let mut root = match serde_saphyr::from_str_with_options::<Option<Node>>(&self.text, options) {
            Ok(Some(root)) => root,
            Ok(None) => return T::default(),
            Err(error) => {
                let message = serde_saphyr::MessageFormatter::format_message(&UserMessageFormatter, &error);
                let remedy = "check the indentation (spaces, not tabs), quotes and brackets at and before this place";
                let mut diagnostic = self.at(error.location(), format!("not valid YAML: {message}"), remedy);
                // Without a tree there is no telling whether the line stands under `headers`.
                diagnostic.source.take_if(|_| may_hold_secret(&self.text));
                found.push(diagnostic);
                return T::default();
            }
        };
        let mut conformer = Conformer { root: schema, text: &self.text, faults: Vec::new() };
        let usable = conformer.conform(&mut root, "the file", schema);
        let faults = conformer.faults;
        let parsed = usable.then(|| serde_json::from_value(root.value.to_json()));
        self.root = Some(root);
        found.extend(faults.into_iter().map(|fault| self.at(Some(fault.at), fault.problem, fault.remedy)));
        parsed
            .transpose()
            .unwrap_or_else(|error| {
                found.push(self.at(None, error, "compare the file with its JSON Schema"));
                None
            })
            .unwrap_or_default()
    }

    /// A mistake at the entry that `path` leads to, or as near to it as the file goes.
    pub fn mistake(&self, path: &[&dyn Display], problem: impl Display, remedy: impl Display) -> Diagnostic {
        let mut node = self.root.as_ref();
        let mut location = node.map(|root| root.referenced);
        for step in path.iter().map(ToString::to_string) {
            let next = match node.map(|node| &node.value) {
                Some(Content::Map(entries)) => {
                    entries.iter().find(|(key, _)| key.value == step).map(|(key, node)| (key.referenced, node))
                }
                Some(Content::List(items)) => {
                    step.parse().ok().and_then(|index: usize| items.get(index)).map(|item| (item.referenced, item))
                }
                _ => None,
            };
            // A list that is written as its only item has no step of its own.
            if let Some((at, child)) = next {
                (location, node) = (Some(at), Some(child));
            }
        }
        self.at(location, problem, remedy)
    }

    fn at(&self, location: Option<Location>, problem: impl Display, remedy: impl Display) -> Diagnostic {
        let position = location.map(|at| (at.line() as usize, at.column() as usize)).filter(|(line, _)| *line > 0);
        let source = position.and_then(|(line, _)| self.quotable(line));
        Diagnostic { position, source, ..Diagnostic::new(&self.name, problem, remedy) }
    }

    /// The line's text, unless it or a line that it is indented under may hold a secret.
    fn quotable(&self, number: usize) -> Option<String> {
        let lines: Vec<&str> = self.text.lines().take(number).collect();
        let line = *lines.get(number - 1).filter(|line| line.len() <= 400)?;
        let mut indent = usize::MAX;
        let mut enclosing = lines.iter().rev().filter(|line| !line.trim().is_empty()).filter(|line| {
            let own = line.len() - line.trim_start().len();
            let encloses = own < indent;
            indent = indent.min(own);
            encloses
        });
        (!enclosing.any(|line| may_hold_secret(line))).then(|| line.to_owned())
    }
}

fn may_hold_secret(text: &str) -> bool {
    let text = text.to_lowercase();
    ["header", "key", "passw", "bearer", "token:", "auth", "secret", "@", "?"].iter().any(|word| text.contains(word))
}
