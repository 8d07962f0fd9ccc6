//! Decides what a diagnostic may quote.
//!
//! One slip, such as a missing space or an unquoted comma, turns part of a secret into a key or into another setting's
//! value. So both the schema and the words on a line are asked, and either can forbid a quote.

use std::ops::Range;

use foldhash::HashSet;
use serde_json::Value;

/// The schema keyword for a security setting. Nothing under such a setting may be empty or be quoted.
const SECURITY: &str = "x-security";

const LONGEST_SNIPPET: usize = 400;
const PEM_START: &str = "-----BEGIN";

pub(super) fn is_security(schema: &Value) -> bool {
    schema[SECURITY] == true
}

pub(super) fn may_hold_secret(text: &str) -> bool {
    const SIGNS: [&str; 13] = [
        "header",
        "key",
        "passw",
        "pass:",
        "pwd",
        "bearer",
        "token",
        "auth",
        "secret",
        "credential",
        "@",
        "?",
        "-----",
    ];
    // The plural is what engines count.
    let text = text.to_lowercase().replace("tokens", "");
    SIGNS.iter().any(|sign| text.contains(sign))
}

/// Whether a value has run into a secret's setting, as `vllm bearer_token:abc` has for want of a comma.
pub(super) fn runs_into_secret(value: &str) -> bool {
    let names_secret = |word: &str| word.split_once(':').is_some_and(|(key, _)| may_hold_secret(key));
    value.split_whitespace().skip(1).any(names_secret)
}

/// Whether the key at `span` was plainly written as a key, and so is not the tail of a secret.
pub(super) fn is_plainly_a_key(text: &str, span: Range<usize>) -> bool {
    let (Some(before), Some(key), Some(after)) = (text.get(..span.start), text.get(span.clone()), text.get(span.end..))
    else {
        return false;
    };
    let is_word = key.trim_matches(['"', '\'']).chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
    let nearby = &before[before.ceil_char_boundary(before.len().saturating_sub(LONGEST_SNIPPET))..];
    let on_its_line = nearby.rsplit('\n').next().unwrap_or_default();
    is_word && after.starts_with(':') && on_its_line.len() < LONGEST_SNIPPET && !may_hold_secret(on_its_line)
}

/// A parser's message, up to where it starts to quote the file.
pub(super) fn before_any_quote(message: &str) -> &str {
    let end = [": ", "`", "\""].iter().filter_map(|start| message.find(start)).min();
    message[..end.unwrap_or(message.len())].trim_end()
}

/// Cuts a message off where it quotes a key that was pasted in place of its file's path.
pub(super) fn without_pem(message: String) -> String {
    match message.find(PEM_START) {
        Some(start) => format!("{}(PEM text in place of a path)", &message[..start]),
        None => message,
    }
}

/// Where each line of `text` is, if it may be shown. The lines in `withheld` are counted from 1.
pub(super) fn quotable_lines(text: &str, withheld: &HashSet<u64>) -> Vec<Option<Range<usize>>> {
    let mut lines = Vec::new();
    let mut start = 0;
    // The lines that are indented under one that may hold a secret may hold it too.
    let mut secret_indent = None;
    for (number, whole) in (1..).zip(text.split_inclusive('\n')) {
        let line = whole.trim_end_matches(['\r', '\n']);
        let content = line.trim_start();
        let indent = line.len() - content.len();
        let is_blank = content.is_empty() || content.starts_with('#');
        if !is_blank && secret_indent.is_some_and(|secret_indent| indent <= secret_indent) {
            secret_indent = None;
        }
        let has_sign = may_hold_secret(line);
        if has_sign && !is_blank && secret_indent.is_none() {
            secret_indent = Some(indent);
        }
        let is_secret = has_sign || secret_indent.is_some() || withheld.contains(&number);
        let is_quotable = !is_secret && line.len() <= LONGEST_SNIPPET;
        lines.push(is_quotable.then_some(start..start + line.len()));
        start += whole.len();
    }
    lines
}
