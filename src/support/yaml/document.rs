//! One YAML file.

use std::fmt::Display;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::OnceLock;

use foldhash::HashSet;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::{Location, UserMessageFormatter};

use super::conform::{Conformer, Setting};
use super::diagnostic::Diagnostic;
use super::scalars::Size;
use super::secrecy::{before_any_quote, may_hold_secret, quotable_lines};
use super::tree::{Content, Node};

const MAX_FILE: Size = Size(16 << 20);
const SYNTAX_REMEDY: &str = "check the indentation (spaces, not tabs), quotes and brackets at and before this place, \
                             and put a value in quotes if it starts with a sign such as `*` or `%`";

pub fn schema_for<T: JsonSchema>() -> Value {
    schemars::generate::SchemaSettings::draft2020_12().into_generator().into_root_schema_for::<T>().to_value()
}

/// A data file that is compiled in, and so needs no diagnostics.
pub fn built_in<T: DeserializeOwned>(text: &str) -> anyhow::Result<T> {
    // By way of the tree, so that the binary holds the YAML deserialiser once and not once for each type.
    let root = serde_saphyr::from_str_with_options::<Option<Node>>(text, Default::default())?;
    Ok(serde_json::from_value(root.map(|root| root.value.to_json()).unwrap_or_default())?)
}

#[derive(Default)]
pub struct Document {
    name: String,
    text: String,
    root: Option<Node>,
    secret_lines: HashSet<u64>,
    /// Worked out at the first mistake.
    quotable_lines: OnceLock<Vec<Option<Range<usize>>>>,
}

impl Document {
    pub fn new(name: impl Display, text: &str) -> Self {
        Self { name: name.to_string(), text: text.trim_start_matches('\u{feff}').to_owned(), ..Self::default() }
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
                found.push(self.syntax_mistake(&error));
                return T::default();
            }
        };
        let mut conformer = Conformer::new(schema, &self.text);
        let is_usable = conformer.conform(&mut root, Setting { name: "the file", is_security: false }, schema);
        let faults = conformer.faults;
        self.secret_lines = conformer.secret_lines;
        found.extend(faults.into_iter().map(|fault| self.at(Some(fault.at), fault.problem, fault.remedy)));
        let json = root.value.to_json();
        self.root = Some(root);
        if !is_usable {
            return T::default();
        }
        serde_json::from_value(json).unwrap_or_else(|error| {
            found.push(self.at(None, before_any_quote(&error.to_string()), "compare the file with its JSON Schema"));
            T::default()
        })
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
                location = Some(at);
                node = Some(child);
            }
        }
        self.at(location, problem, remedy)
    }

    fn at(&self, location: Option<Location>, problem: impl Display, remedy: impl Display) -> Diagnostic {
        let position = location.map(|at| (at.line() as usize, at.column() as usize)).filter(|(line, _)| *line > 0);
        let source = position.and_then(|(line, _)| self.quotable(line));
        Diagnostic { position, source, ..Diagnostic::new(&self.name, problem, remedy) }
    }

    /// The line's text, unless it may hold a secret.
    fn quotable(&self, number: usize) -> Option<String> {
        let lines = self.quotable_lines.get_or_init(|| quotable_lines(&self.text, &self.secret_lines));
        let range = lines.get(number - 1)?.clone()?;
        Some(self.text[range].to_owned())
    }

    fn syntax_mistake(&self, error: &serde_saphyr::Error) -> Diagnostic {
        let message = serde_saphyr::MessageFormatter::format_message(&UserMessageFormatter, error);
        let remedy = match self.text.lines().position(|line| line.contains('\u{a0}')) {
            Some(index) => format!("line {} has a no-break space, as pasted text may; use a plain one", index + 1),
            None => SYNTAX_REMEDY.to_owned(),
        };
        if !may_hold_secret(&self.text) {
            return self.at(error.location(), format!("not valid YAML: {message}"), remedy);
        }
        // Without a tree there is no telling what belongs to a secret.
        let problem = format!("not valid YAML: {}", before_any_quote(&message));
        Diagnostic { source: None, ..self.at(error.location(), problem, remedy) }
    }
}
