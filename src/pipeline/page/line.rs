//! The part of a line that stays the same from scrape to scrape, parsed once.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::shape::{Kind, Labels, canonical};
use crate::support::cache::Cache;

pub(super) struct Line {
    /// A sample's name and labels, the start of a line to pass over, or all of any other line.
    pub head: Box<[u8]>,
    pub meaning: Meaning,
}

pub(super) enum Meaning {
    Sample(SampleHead),
    Metadata {
        name: Box<str>,
        key: Box<str>,
        says: Metadata,
    },
    /// Stands for any number of lines that start with `head` and then a space or a brace.
    PassedOver,
    Comment,
    Malformed(&'static str),
}

pub(super) struct SampleHead {
    pub name: Arc<String>,
    /// Without a bucket's `le`, so that a histogram's lines share them.
    pub labels: Arc<Labels>,
    pub le: Option<Box<str>>,
}

#[derive(PartialEq)]
pub(super) enum Metadata {
    Type(Kind),
    Help(String),
    Unit(String),
}

/// Compared by identity, which is equality among the lines of one [`Lines`].
#[derive(Clone)]
pub(super) struct LineRef(pub Arc<Line>);

impl LineRef {
    pub fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

impl PartialEq for LineRef {
    fn eq(&self, other: &Self) -> bool {
        self.address() == other.address()
    }
}

impl Hash for LineRef {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.address().hash(state);
    }
}

/// Every line that some target's page has.
pub(super) struct Lines {
    lines: Cache<Line>,
    names: Cache<String>,
    labels: Cache<Labels>,
    max_label_length: usize,
}

const ENTRY_OVERHEAD: usize = 128;

impl Lines {
    pub fn new(max_label_length: usize) -> Self {
        Self { lines: Cache::default(), names: Cache::default(), labels: Cache::default(), max_label_length }
    }

    pub fn parsed(&mut self, line: &[u8]) -> LineRef {
        let head = &line[..head_length(line)];
        let Self { lines, names, labels, max_label_length } = self;
        let make = || {
            let meaning = match str::from_utf8(head).map(str::trim_ascii) {
                Ok("") => Meaning::Comment,
                Ok(text) => match text.strip_prefix('#') {
                    Some(comment) => parse_comment(comment),
                    None => parse_sample(text, *max_label_length, names, labels),
                },
                Err(_) if head.starts_with(b"#") => Meaning::Comment,
                Err(_) => Meaning::Malformed("it is not UTF-8"),
            };
            (Line { head: head.into(), meaning }, head.len() + ENTRY_OVERHEAD)
        };
        LineRef(lines.share(head, |known| *known.head == *head && !matches!(known.meaning, Meaning::PassedOver), make))
    }

    pub fn passed_over(&mut self, start: &[u8]) -> LineRef {
        let is_it = |known: &Line| *known.head == *start && matches!(known.meaning, Meaning::PassedOver);
        let make = || (Line { head: start.into(), meaning: Meaning::PassedOver }, start.len() + ENTRY_OVERHEAD);
        LineRef(self.lines.share(start, is_it, make))
    }

    pub fn sweep(&mut self) {
        self.lines.sweep();
        self.names.sweep();
        self.labels.sweep();
    }
}

/// The unquoted metric name at the very start of `line`; empty if there is none.
pub(super) fn plain_name(line: &[u8]) -> &[u8] {
    let end = line.iter().position(|byte| !(byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b':')));
    &line[..end.unwrap_or(line.len())]
}

/// Where a sample's name and labels end. Any other line is all head.
pub(super) fn head_length(line: &[u8]) -> usize {
    let text = line.trim_ascii_start();
    let name = plain_name(text);
    let after_name = &text[name.len()..];
    let braced = after_name.trim_ascii_start();
    if braced.starts_with(b"{") {
        braces_length(braced).map_or(line.len(), |length| line.len() - braced.len() + length)
    } else if !name.is_empty() && matches!(after_name.first(), Some(b' ' | b'\t')) {
        line.len() - after_name.len()
    } else {
        line.len()
    }
}

/// The length of `text` up to and including its first `}` outside quotes.
pub(super) fn braces_length(text: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr::memchr2(b'}', b'"', text.get(at..)?)? + 1;
        if text[at - 1] == b'}' {
            return Some(at);
        }
        at += quoted_length(&text[at..])?;
    }
}

/// The length of `text` up to and including its first unescaped quote.
fn quoted_length(text: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr::memchr2(b'"', b'\\', text.get(at..)?)? + 1;
        if text[at - 1] == b'"' {
            return Some(at);
        }
        at += 1;
    }
}

fn parse_comment(comment: &str) -> Meaning {
    let (keyword, rest) = first_word(comment);
    if !matches!(keyword, "TYPE" | "HELP" | "UNIT") {
        return Meaning::Comment;
    }
    let (name, text) = match rest.strip_prefix('"').and_then(|q| Some(q.split_at(quoted_length(q.as_bytes())?))) {
        Some((quoted, text)) => (unescape(&quoted[..quoted.len() - 1]), text.trim_ascii_start()),
        None => (first_word(rest).0.to_owned(), first_word(rest).1),
    };
    let says = match (keyword, Kind::parse(text)) {
        ("TYPE", Some(kind)) => Metadata::Type(kind),
        ("TYPE", None) => return Meaning::Malformed("it declares an unknown type"),
        ("HELP", _) => Metadata::Help(unescape(text)),
        _ => Metadata::Unit(text.to_owned()),
    };
    Meaning::Metadata { key: canonical(&name).into(), name: name.into(), says }
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_ascii_start();
    text.split_once([' ', '\t']).map_or((text, ""), |(word, rest)| (word, rest.trim_ascii_start()))
}

/// Rewrites each backslash and the character after it.
fn map_escapes(text: &str, rewrite: impl Fn(char, &mut String)) -> String {
    let mut out = String::with_capacity(text.len() + 2);
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match (c == '\\').then(|| chars.next()).flatten() {
            Some(escaped) => rewrite(escaped, &mut out),
            None => out.push(c),
        }
    }
    out
}

fn unescape(text: &str) -> String {
    map_escapes(text, |escaped, out| match escaped {
        'n' => out.push('\n'),
        '\\' | '"' => out.push(escaped),
        _ => out.extend(['\\', escaped]),
    })
}

/// Parses `name{labels}`.
pub(super) fn parse_series(head: &str) -> Option<(String, Labels)> {
    // The parser refuses unknown escapes, which OpenMetrics reads as a literal backslash.
    let line = map_escapes(head, |escaped, out| match escaped {
        'n' | '\\' | '"' => out.extend(['\\', escaped]),
        _ => out.extend(['\\', '\\', escaped]),
    }) + " 0";
    let mut parsed = prometheus_parse::Scrape::parse_at(std::iter::once(Ok(line)), Default::default()).ok()?;
    let sample = parsed.samples.pop().filter(|sample| !sample.metric.is_empty())?;
    let labels = sample.labels.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
    Some((sample.metric, labels))
}

fn parse_sample(head: &str, max_label_length: usize, names: &mut Cache<String>, sets: &mut Cache<Labels>) -> Meaning {
    let Some((name, mut labels)) = parse_series(head) else {
        return Meaning::Malformed("its name or labels are malformed");
    };
    if labels.iter().any(|(name, value)| name.len().max(value.len()) > max_label_length) {
        return Meaning::Malformed("a label is longer than scrape.max_label_length");
    }
    let le = (name.ends_with("_bucket") && !labels.get("le").is_empty()).then(|| labels.get("le").into());
    if le.is_some() {
        labels = labels.without(|name| name == "le");
    }
    Meaning::Sample(SampleHead {
        name: names.share(&name, |known| *known == name, || (name.clone(), name.len() + ENTRY_OVERHEAD)),
        labels: sets.share(&labels, |known| *known == labels, || (labels.clone(), head.len() + ENTRY_OVERHEAD)),
        le,
    })
}
