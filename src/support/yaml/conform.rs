//! Holds a YAML tree against a JSON Schema, mends its spelling and prunes what is wrong.

use serde_json::Value;
use serde_saphyr::{Location, Spanned};

use super::scalars;
use super::tree::{Content, Node};
use crate::support::text::{excerpt, suggestion};

pub(super) struct Fault {
    pub at: Location,
    pub problem: String,
    pub remedy: String,
}

pub(super) struct Conformer<'a> {
    pub root: &'a Value,
    pub text: &'a str,
    pub faults: Vec<Fault>,
}

impl<'a> Conformer<'a> {
    /// False if `node`, the value of `key`, must be left out.
    pub fn conform(&mut self, node: &mut Node, key: &str, schema: &'a Value) -> bool {
        let forms = self.forms(schema);
        let form = |name: &str| forms.iter().copied().find(|form| has_type(form, name));
        let at = node.referenced;
        match &mut node.value {
            Content::Map(entries) if let Some(form) = form("object") => self.conform_map(entries, at, form),
            Content::List(items) if let Some(form) = form("array") => {
                items.retain_mut(|item| self.conform(item, key, &form["items"]));
                true
            }
            Content::Scalar(Value::Null) => false,
            Content::Scalar(Value::Bool(_)) if form("boolean").is_some() => true,
            Content::Scalar(value) if let Some(form) = form("string") => {
                // `0.10` and `no` are text here, as the user wrote them.
                let span = node.defined.span();
                let range = span.byte_offset().zip(span.byte_len()).map(|(at, len)| at as usize..(at + len) as usize);
                let written = value.as_str().or_else(|| self.text.get(range?)).unwrap_or_default().to_owned();
                self.conform_text(written, at, key, form, &forms).map(|text| *value = text.into()).is_some()
            }
            Content::Scalar(Value::Number(_)) if form("number").is_some() => true,
            Content::Scalar(Value::Number(number)) if let Some(form) = form("integer") => {
                let least = form["minimum"].as_u64().unwrap_or(0);
                let most = form["maximum"].as_u64().unwrap_or(u32::MAX.into());
                number.as_u64().is_some_and(|number| (least..=most).contains(&number))
                    || self.fault(
                        at,
                        format!("`{key}` is out of range"),
                        format!("write a whole number from {least} to {most}"),
                    )
            }
            _ => {
                let names = [
                    ("string", "text"),
                    ("boolean", "true or false"),
                    ("integer", "a whole number"),
                    ("array", "a list"),
                    ("object", "`key: value` pairs"),
                ];
                let mut wanted: Vec<_> = names.iter().filter(|(name, _)| form(name).is_some()).map(|n| n.1).collect();
                wanted.extend(wanted.is_empty().then_some("a number"));
                self.fault(
                    at,
                    format!("`{key}` has the wrong kind of value"),
                    format!("write {}", wanted.join(", or ")),
                )
            }
        }
    }

    /// The alternatives of `schema`, with references followed.
    fn forms(&self, schema: &'a Value) -> Vec<&'a Value> {
        if let Some(target) = schema["$ref"].as_str().and_then(|path| self.root.pointer(path.trim_start_matches('#'))) {
            return self.forms(target);
        }
        match schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
            Some(alternatives) => alternatives.iter().flat_map(|alternative| self.forms(alternative)).collect(),
            None => vec![schema],
        }
    }

    fn conform_text(
        &mut self,
        text: String,
        at: Location,
        key: &str,
        form: &Value,
        forms: &[&Value],
    ) -> Option<String> {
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
        self.fault(at, format!("`{}` is not a valid `{key}`", excerpt(&text)), remedy);
        None
    }

    fn conform_map(&mut self, entries: &mut Vec<(Spanned<String>, Node)>, at: Location, form: &'a Value) -> bool {
        let known: Vec<&str> = form["properties"].as_object().into_iter().flatten().map(|(key, _)| &**key).collect();
        let faults_before = self.faults.len();
        let mut seen = foldhash::HashSet::default();
        entries.retain_mut(|(key, node)| {
            let schema = match known.iter().find(|name| name.eq_ignore_ascii_case(&key.value)) {
                Some(name) => {
                    key.value = (*name).to_owned();
                    &form["properties"][name]
                }
                None if form["additionalProperties"].is_object() => &form["additionalProperties"],
                None => {
                    let problem = format!("unknown key `{}`", excerpt(&key.value));
                    return self.fault(key.referenced, problem, suggestion(&key.value, known.iter().copied()));
                }
            };
            if !seen.insert(key.value.clone()) {
                return self.fault(key.referenced, format!("`{}` is given twice", key.value), "keep one".into());
            }
            self.conform(node, &key.value, schema)
        });

        let mut required = form["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        match required.find(|name| !entries.iter().any(|(key, _)| key.value == *name)) {
            // A misspelt key has been reported already.
            Some(_) if self.faults.len() > faults_before => false,
            Some(name) => self.fault(at, format!("`{name}` is missing"), format!("add `{name}: ...` here")),
            None => true,
        }
    }

    fn fault(&mut self, at: Location, problem: String, remedy: String) -> bool {
        self.faults.push(Fault { at, problem, remedy });
        false
    }
}

fn has_type(form: &Value, name: &str) -> bool {
    form["type"] == name || form["type"].as_array().is_some_and(|types| types.iter().any(|each| each == name))
}
