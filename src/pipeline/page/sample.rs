//! What follows a sample's name and labels: the value, a timestamp, an exemplar.

use super::line::{braces_length, parse_series};
use super::reader::Format;
use super::shape::Labels;
use crate::support::time::{self, Nanos};

#[derive(Clone, Debug, PartialEq)]
pub struct Exemplar {
    pub labels: Labels,
    pub value: f64,
    pub time: Option<Nanos>,
}

pub(super) struct Sample {
    pub value: f64,
    /// In seconds.
    pub timestamp: Option<f64>,
    pub exemplar: Option<Exemplar>,
}

/// The usual case, ` 12.5\n`: the value and the length up to the next line.
#[inline]
pub(super) fn bare_value(rest: &[u8]) -> Option<(f64, usize)> {
    let number = rest.strip_prefix(b" ")?;
    let (value, length) = fast_float2::parse_partial(number).ok()?;
    (number.get(length) == Some(&b'\n')).then_some((value, length + 2))
}

pub(super) fn parse(tail: &[u8], format: Format) -> Option<Sample> {
    let (numbers, exemplar) = match memchr::memchr(b'#', tail) {
        Some(hash) => (&tail[..hash], parse_exemplar(&tail[hash + 1..])),
        None => (tail, None),
    };
    let (value, timestamp) = value_and_timestamp(numbers)?;
    let per_second = if format == Format::OpenMetrics { 1.0 } else { 1e3 };
    Some(Sample { value, timestamp: timestamp.map(|stamp| stamp / per_second), exemplar })
}

fn value_and_timestamp(text: &[u8]) -> Option<(f64, Option<f64>)> {
    let words = text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let mut numbers = words.map(|word| fast_float2::parse::<f64, _>(word).ok());
    match (numbers.next()??, numbers.next(), numbers.next()) {
        (value, None, _) => Some((value, None)),
        (value, Some(Some(timestamp)), None) if timestamp.is_finite() => Some((value, Some(timestamp))),
        _ => None,
    }
}

/// A malformed exemplar is left out; its sample still counts.
fn parse_exemplar(text: &[u8]) -> Option<Exemplar> {
    let (labels, numbers) = text.split_at(braces_length(text)?);
    let (_, labels) = parse_series(&format!("exemplar{}", str::from_utf8(labels).ok()?))?;
    let (value, timestamp) = value_and_timestamp(numbers)?;
    value.is_finite().then(|| Exemplar { labels, value, time: timestamp.and_then(time::from_seconds) })
}
