//! Writes OTLP points back as the lines of the page that they came from.

use std::fmt::Write;

use crate::otlp::common::KeyValue;
use crate::otlp::{AnyPoint, Value};
use crate::time::Nanos;

/// Names are always quoted, because OTLP allows any character in them.
pub(super) fn declaration(name: &str, kind: &str) -> String {
    let mut line = String::with_capacity(name.len() + 24);
    line.push_str("# TYPE \"");
    escape(name, &mut line);
    line.extend(["\" ", kind, "\n"]);
    line
}

/// `keyword` is `HELP` or `UNIT`.
pub(super) fn metadata(keyword: &str, name: &str, text: &str, out: &mut String) {
    if !text.is_empty() {
        out.extend(["# ", keyword, " \""]);
        escape(name, out);
        out.push_str("\" ");
        escape(text, out);
        out.push('\n');
    }
}

/// Each label with a comma before it, sorted.
pub(super) fn labels(attributes: &[KeyValue]) -> String {
    let mut sorted: Vec<_> = attributes.iter().collect();
    sorted.sort_by_key(|attribute| &attribute.key);
    let mut text = String::with_capacity(192);
    for attribute in sorted {
        text.push_str(",\"");
        escape(&attribute.key, &mut text);
        text.push_str("\"=\"");
        match Value::of(attribute) {
            Some(Value::Text(value)) => escape(&value, &mut text),
            other => escape(&other.map(|value| value.to_string()).unwrap_or_default(), &mut text),
        }
        text.push('"');
    }
    text
}

pub(super) fn samples(name: &str, labels: &str, point: &AnyPoint, start: Option<Nanos>, out: &mut String) {
    let mut sample = |name: &str, suffix: &str, bound: Option<(&str, f64)>, value: f64| {
        out.push_str("{\"");
        escape(name, out);
        out.extend([suffix, "\"", labels]);
        // Writing to a string cannot fail.
        let _ = bound.map(|(label, bound)| write!(out, ",{label}=\"{bound}\""));
        let _ = if value == (value as i64) as f64 {
            writeln!(out, "}} {}", value as i64)
        } else {
            writeln!(out, "}} {value:e}")
        };
    };
    match point {
        AnyPoint::Histogram(histogram) => {
            let bounds = histogram.explicit_bounds.iter().copied().chain([f64::INFINITY]);
            let counts =
                if histogram.bucket_counts.is_empty() { &[histogram.count][..] } else { &histogram.bucket_counts };
            let mut running = 0.0;
            for (bound, count) in bounds.zip(counts) {
                running += *count as f64;
                sample(name, "_bucket", Some(("le", bound)), running);
            }
        }
        AnyPoint::Summary(summary) => {
            summary
                .quantile_values
                .iter()
                .for_each(|each| sample(name, "", Some(("quantile", each.quantile)), each.value));
        }
        AnyPoint::Number(_) | AnyPoint::Exponential(_) => {}
    }
    let is_number = matches!(point, AnyPoint::Number(_));
    sample(name, if is_number { "" } else { "_count" }, None, point.value());
    point.sum().inspect(|sum| sample(name, "_sum", None, *sum));
    let base = name.strip_suffix("_total").filter(|_| is_number).unwrap_or(name);
    start.inspect(|start| sample(base, "_created", None, (start / 1_000) as f64 / 1e6));
}

/// How many lines the point had on its page, not counting `_created`.
pub(super) fn sample_count(point: &AnyPoint) -> u64 {
    let parts = match point {
        AnyPoint::Histogram(histogram) => histogram.bucket_counts.len(),
        AnyPoint::Summary(summary) => summary.quantile_values.len(),
        AnyPoint::Number(_) | AnyPoint::Exponential(_) => return 1,
    };
    parts as u64 + 1 + u64::from(point.sum().is_some())
}

fn escape(text: &str, out: &mut String) {
    match memchr::memchr3(b'\\', b'"', b'\n', text.as_bytes()) {
        None => out.push_str(text),
        Some(_) => out.push_str(&text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")),
    }
}
