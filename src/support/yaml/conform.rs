//! Holds a YAML tree against a JSON Schema, mends its spelling and prunes what is wrong.

use std::ops::Range;

use foldhash::HashSet;
use serde_json::Value;
use serde_saphyr::{Location, Spanned};

use super::scalars;
use super::secrecy::{is_plainly_a_key, is_security, may_hold_secret, runs_into_secret};
use super::tree::{Content, Node};
use crate::support::text::{excerpt, suggestion};

/// A key that is this few edits away from a known one is a misspelling of it.
const MOST_TYPOS: usize = 2;

const QUOTE_IT: &str = "put a value in quotes if it starts with `#`, `!` or `&`, or has a comma";

pub(super) struct Fault {
    pub at: Location,
    pub problem: String,
    pub remedy: String,
}

/// The setting that a value belongs to.
#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    /// For messages.
    pub name: &'a str,
    /// Whether it is a security setting, or part of one.
    pub is_security: bool,
}

pub(super) struct Conformer<'a> {
    root: &'a Value,
    text: &'a str,
    /// Whether this kind of file has security settings at all.
    takes_secrets: bool,
    pub faults: Vec<Fault>,
    /// The lines that hold a security setting, or what may have been meant as one.
    pub secret_lines: HashSet<u64>,
}

impl<'a> Conformer<'a> {
    pub fn new(root: &'a Value, text: &'a str) -> Self {
        let takes_secrets = root["$defs"].as_object().is_some_and(|types| types.values().any(is_security));
        Self { root, text, takes_secrets, faults: Vec::new(), secret_lines: HashSet::default() }
    }

    /// False if `node` must be left out.
    pub fn conform(&mut self, node: &mut Node, mut setting: Setting, schema: &'a Value) -> bool {
        let forms = self.forms(schema);
        let form = |name: &str| forms.iter().copied().find(|form| has_type(form, name));
        let at = node.referenced;
        let key = setting.name;
        if !setting.is_security && self.is_security(schema) {
            setting.is_security = true;
            self.withhold(node);
        }
        // Left out like any other empty setting, it would switch the protection off.
        if setting.is_security && self.is_empty(node, schema, form("object")) {
            return self.fault(at, format!("`{key}` is empty"), format!("give a value or remove the key; {QUOTE_IT}"));
        }
        if setting.is_security && self.has_tag(node) {
            let remedy = format!("for a secret that is kept elsewhere write `{{ env: NAME }}`; {QUOTE_IT}");
            return self.fault(at, format!("`{key}` starts with a YAML tag"), remedy);
        }
        match &mut node.value {
            Content::Map(entries) if let Some(object) = form("object") => {
                // Where text would do as well, a secret with a colon or in braces reads as a map.
                let may_be_secret = setting.is_security && form("string").is_some();
                self.conform_map(entries, at, setting, may_be_secret, object)
            }
            Content::List(items) if let Some(form) = form("array") => {
                items.retain_mut(|item| self.conform(item, setting, &form["items"]));
                true
            }
            Content::Scalar(Value::Null) => false,
            Content::Scalar(Value::Bool(_)) if form("boolean").is_some() => true,
            Content::Scalar(value) if let Some(form) = form("string") => {
                // `0.10` and `no` are text here, as the user wrote them.
                let written = value.as_str().or_else(|| self.text.get(byte_range(node.defined)?));
                match self.conform_text(written.unwrap_or_default().to_owned(), at, setting, form, &forms) {
                    Some(text) => *value = text.into(),
                    None => return false,
                }
                true
            }
            Content::Scalar(Value::Number(_)) if form("number").is_some() => true,
            Content::Scalar(Value::Number(number)) if let Some(form) = form("integer") => {
                let least = form["minimum"].as_u64().unwrap_or(0);
                let most = form["maximum"].as_u64().unwrap_or(u32::MAX.into());
                if number.as_u64().is_some_and(|number| (least..=most).contains(&number)) {
                    return true;
                }
                let remedy = format!("write a whole number from {least} to {most}");
                self.fault(at, format!("`{key}` is out of range"), remedy)
            }
            _ => self.fault(at, format!("`{key}` has the wrong kind of value"), format!("write {}", kinds(&forms))),
        }
    }

    /// The alternatives of `schema`, with references followed.
    fn forms(&self, schema: &'a Value) -> Vec<&'a Value> {
        if let Some(target) = self.referenced(schema) {
            return self.forms(target);
        }
        match alternatives(schema) {
            Some(alternatives) => alternatives.iter().flat_map(|alternative| self.forms(alternative)).collect(),
            None => vec![schema],
        }
    }

    fn referenced(&self, schema: &Value) -> Option<&'a Value> {
        self.root.pointer(schema["$ref"].as_str()?.trim_start_matches('#'))
    }

    fn is_security(&self, schema: &Value) -> bool {
        is_security(schema)
            || self.referenced(schema).is_some_and(|target| self.is_security(target))
            || alternatives(schema).into_iter().flatten().any(|alternative| self.is_security(alternative))
    }

    fn is_empty(&self, node: &Node, schema: &Value, object: Option<&Value>) -> bool {
        match &node.value {
            Content::Scalar(Value::Null) => true,
            // Such as a secret's `prefix`.
            Content::Scalar(_) if schema["default"] == "" => false,
            Content::Scalar(Value::String(text)) => text.trim().is_empty(),
            // Where the user chooses the keys, as of headers, `{}` says that there are none.
            Content::Map(entries) => entries.is_empty() && object.is_some_and(|form| form["properties"].is_object()),
            Content::Scalar(_) | Content::List(_) => false,
        }
    }

    /// The parser drops a tag that it does not know, which would make `TOKEN` the secret in `!env TOKEN`.
    fn has_tag(&self, node: &Node) -> bool {
        let before = byte_range(node.defined).and_then(|range| self.text.get(..range.start)).unwrap_or_default();
        let last_word = before.trim_end_matches(' ').rsplit(char::is_whitespace).next().unwrap_or_default();
        last_word.starts_with('!') && last_word != "!!str"
    }

    fn conform_text(
        &mut self,
        text: String,
        at: Location,
        setting: Setting,
        form: &Value,
        forms: &[&Value],
    ) -> Option<String> {
        let key = setting.name;
        if !setting.is_security && self.takes_secrets && runs_into_secret(&text) {
            let remedy = "put a space after each colon, and a comma or a line break between two settings";
            self.secret_lines.insert(at.line());
            self.fault(at, format!("the value of `{key}` runs into the next setting"), remedy.into());
            return None;
        }
        let listed =
            forms.iter().flat_map(|form| form["enum"].as_array().into_iter().flatten().chain([&form["const"]]));
        let choices: Vec<&str> = listed.filter_map(Value::as_str).collect();
        let remedy = match choices.iter().find(|choice| choice.eq_ignore_ascii_case(text.trim())) {
            Some(choice) => return Some((*choice).to_owned()),
            None if !choices.is_empty() => suggestion(&text, choices.iter().copied()),
            None => match scalars::remedy_for(form["format"].as_str().unwrap_or_default(), &text) {
                Some(remedy) => remedy.to_owned(),
                None => return Some(text),
            },
        };
        let quoted = if may_hold_secret(&text) { "this".to_owned() } else { format!("`{}`", excerpt(&text)) };
        self.fault(at, format!("{quoted} is not a valid `{key}`"), remedy);
        None
    }

    fn conform_map(
        &mut self,
        entries: &mut Vec<(Spanned<String>, Node)>,
        at: Location,
        setting: Setting,
        may_be_secret: bool,
        form: &'a Value,
    ) -> bool {
        let known: Vec<&str> = form["properties"].as_object().into_iter().flatten().map(|(key, _)| &**key).collect();
        let faults_before = self.faults.len();
        let mut seen = HashSet::default();
        let mut line_of_last_value = 0;
        entries.retain_mut(|(key, node)| {
            // Then a comma in that value may have made a key of the rest of it.
            let follows_value = key.referenced.line() == line_of_last_value;
            line_of_last_value = node.referenced.line();
            let mut is_quotable = true;
            let schema = match known.iter().find(|name| name.eq_ignore_ascii_case(&key.value)) {
                Some(name) => {
                    key.value = (*name).to_owned();
                    &form["properties"][name]
                }
                None if form["additionalProperties"].is_object() => {
                    is_quotable = !setting.is_security || (!follows_value && self.is_plainly_a_key(key));
                    &form["additionalProperties"]
                }
                None => return self.unknown_key(key, node, may_be_secret, form, &known),
            };
            let name = if is_quotable { key.value.clone() } else { format!("{}.*", setting.name) };
            if !seen.insert(key.value.clone()) {
                return self.fault(key.referenced, format!("`{name}` is given twice"), "keep one".into());
            }
            if self.is_security(schema) {
                self.secret_lines.insert(key.referenced.line());
            }
            self.conform(node, Setting { name: &name, ..setting }, schema)
        });

        // What is left of a security setting would only give a second message about the same mistake.
        let has_faults = self.faults.len() > faults_before;
        if setting.is_security && has_faults && !known.is_empty() {
            return false;
        }
        let mut required = form["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        match required.find(|name| !entries.iter().any(|(key, _)| key.value == *name)) {
            // A misspelt key has been reported already.
            Some(_) if has_faults => false,
            Some(name) => self.fault(at, format!("`{name}` is missing"), format!("add `{name}: ...` here")),
            None => true,
        }
    }

    fn unknown_key(
        &mut self,
        key: &Spanned<String>,
        value: &Node,
        may_be_secret: bool,
        form: &Value,
        known: &[&str],
    ) -> bool {
        let written = key.value.to_lowercase();
        let is_near = |name: &&&str| {
            written.len() <= name.len() + MOST_TYPOS
                && strsim::damerau_levenshtein(&written, name) <= MOST_TYPOS.min(name.len() / 4)
        };
        let meant = known.iter().find(is_near);
        // Nothing says what the value of an unheard-of key is.
        if meant.is_none_or(|name| self.is_security(&form["properties"][name])) {
            self.secret_lines.insert(key.referenced.line());
            self.withhold(value);
        }
        if meant.is_some() || (!may_be_secret && self.is_plainly_a_key(key)) {
            let remedy = suggestion(&key.value, known.iter().copied());
            return self.fault(key.referenced, format!("unknown key `{}`", excerpt(&key.value)), remedy);
        }
        let remedy = match known.iter().find(|name| written.starts_with(&format!("{name}:"))) {
            Some(name) => format!("put a space after `{name}:`"),
            None => format!("{QUOTE_IT}; the keys here are: {}", known.join(", ")),
        };
        self.fault(key.referenced, "unknown key, not shown because it may be part of a secret".into(), remedy)
    }

    fn is_plainly_a_key(&self, key: &Spanned<String>) -> bool {
        byte_range(key.defined).is_some_and(|range| is_plainly_a_key(self.text, range))
    }

    /// Keeps the lines of `node` out of all diagnostics.
    fn withhold(&mut self, node: &Node) {
        self.secret_lines.extend([node.referenced.line(), node.defined.line()]);
        match &node.value {
            Content::Scalar(_) => {}
            Content::List(items) => items.iter().for_each(|item| self.withhold(item)),
            Content::Map(entries) => {
                for (key, value) in entries {
                    self.secret_lines.insert(key.defined.line());
                    self.withhold(value);
                }
            }
        }
    }

    fn fault(&mut self, at: Location, problem: String, remedy: String) -> bool {
        self.faults.push(Fault { at, problem, remedy });
        false
    }
}

fn alternatives(schema: &Value) -> Option<&Vec<Value>> {
    schema["anyOf"].as_array().or(schema["oneOf"].as_array())
}

fn has_type(form: &Value, name: &str) -> bool {
    form["type"] == name || form["type"].as_array().is_some_and(|types| types.iter().any(|each| each == name))
}

/// The kinds of value that `forms` allow, in words.
fn kinds(forms: &[&Value]) -> String {
    const WORDS: [(&str, &str); 5] = [
        ("string", "text"),
        ("boolean", "true or false"),
        ("integer", "a whole number"),
        ("array", "a list"),
        ("object", "`key: value` pairs"),
    ];
    let allowed = WORDS.iter().filter(|(name, _)| forms.iter().any(|form| has_type(form, name)));
    let words: Vec<&str> = allowed.map(|(_, words)| *words).collect();
    if words.is_empty() { "a number".to_owned() } else { words.join(", or ") }
}

fn byte_range(location: Location) -> Option<Range<usize>> {
    let span = location.span();
    let start = span.byte_offset()? as usize;
    Some(start..start + span.byte_len()? as usize)
}
