//! A container's environment variables, and how references to them are replaced.

use std::cell::Cell;
use std::collections::BTreeMap;

/// How much text the references of one container may stand for. Later references count as unknown.
const MAX_EXPANSION: usize = 256 * 1024;

#[derive(Default)]
pub struct Variables {
    /// `None` for one that is set to something that the pod does not show, such as a Secret's key.
    values: BTreeMap<String, Option<String>>,
    /// `envFrom` may set any variable.
    pub has_unlisted: bool,
    expanded_bytes: Cell<usize>,
}

impl Variables {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name)?.as_deref()
    }

    pub fn set(&mut self, name: &str, value: Option<String>) {
        self.values.insert(name.to_owned(), value);
    }

    /// Whether a value of this length may still be copied.
    pub fn make_room_for(&self, length: usize) -> bool {
        let total = self.expanded_bytes.get() + length;
        if total > MAX_EXPANSION {
            return false;
        }
        self.expanded_bytes.set(total);
        true
    }

    /// Replaces `$(NAME)`, `$NAME`, `${NAME}`, `${NAME:-default}` and `${NAME##*-}`. What is unknown keeps its `$`.
    pub fn expand(&self, text: &str) -> String {
        // Kubernetes passes `$$` on to the shell as `$`.
        let text = text.replace("$$", "$");
        let mut pieces = text.split('$');
        let mut expanded = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            match self.resolve(piece) {
                Some((value, rest)) if self.make_room_for(value.len()) => {
                    expanded.push_str(value);
                    expanded.push_str(rest);
                }
                _ => {
                    expanded.push('$');
                    expanded.push_str(piece);
                }
            }
        }
        expanded
    }

    /// The value of the reference at the start of `text`, which follows a `$`, and the text after the reference.
    fn resolve<'a>(&'a self, text: &'a str) -> Option<(&'a str, &'a str)> {
        if let Some(inner) = text.strip_prefix('(') {
            let (name, rest) = inner.split_once(')')?;
            return Some((self.get(name)?, rest));
        }
        let Some(inner) = text.strip_prefix('{') else {
            let (name, rest) = split_name(text);
            return Some((self.get(name)?, rest));
        };
        let (reference, rest) = inner.split_once('}')?;
        let (name, operation) = split_name(reference);
        let value = match operation {
            "" => self.get(name)?,
            // The usual way to take a StatefulSet's ordinal from the host name.
            "##*-" => self.get(name)?.rsplit('-').next()?,
            _ => self.get_or(name, operation.strip_prefix(":-")?)?,
        };
        Some((value, rest))
    }

    fn get_or<'a>(&'a self, name: &str, default: &'a str) -> Option<&'a str> {
        match self.values.get(name) {
            Some(Some(value)) if value.is_empty() => Some(default),
            Some(value) => value.as_deref(),
            None if self.has_unlisted => None,
            None => Some(default),
        }
    }
}

/// The variable's name that `text` starts with, and the rest.
pub fn split_name(text: &str) -> (&str, &str) {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    text.split_at(end.unwrap_or(text.len()))
}
