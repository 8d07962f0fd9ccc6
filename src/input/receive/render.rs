//! Writes OTLP points back as the lines of the page that they came from.

use std::borrow::Cow;

use super::partial::Class;
use crate::pipeline::page::{Wanted, canonical};
use crate::pipeline::plan::unit_word;
use crate::support::otlp::common::{AnyValue, KeyValue, any_value};
use crate::support::otlp::{AnyPoint, FlatPoint, Nature, Value};
use crate::support::time::Nanos;

/// Declares the point's family, with its help and unit if `describe`. Gives its name on the page.
pub(super) fn family<'a>(
    flat: &'a FlatPoint,
    named: &Wanted,
    describe: bool,
    out: &mut String,
) -> (Cow<'a, str>, Class) {
    let metric = &flat.metric;
    // A scraper may have trimmed the unit off the name.
    let with_unit = unit_word(&metric.unit).map(|word| format!("{}_{word}", metric.name));
    let name = with_unit.filter(|name| named.includes(&canonical(name))).map_or(Cow::from(&metric.name), Cow::from);
    let (kind, class) = match (&flat.point, flat.nature()) {
        (AnyPoint::Histogram(_), _) => ("histogram", Class::Count),
        (AnyPoint::Summary(_), _) => ("summary", Class::Count),
        (_, Nature::Cumulative) => ("counter", Class::Count),
        _ => ("gauge", if name.ends_with("_created") { Class::Created } else { Class::Level }),
    };
    metadata("TYPE", &name, kind, out);
    if describe {
        metadata("HELP", &name, &metric.description, out);
        metadata("UNIT", &name, &metric.unit, out);
    }
    (name, class)
}

/// Names are always quoted, because OTLP allows any character in them.
fn metadata(keyword: &str, name: &str, text: &str, out: &mut String) {
    if !text.is_empty() {
        out.extend(["# ", keyword, " \""]);
        escape(name, out);
        out.push_str("\" ");
        escape(text, out);
        out.push('\n');
    }
}

/// Each label with a comma before it, sorted.
pub(super) fn labels(attributes: &[KeyValue], out: &mut String) {
    if !attributes.is_sorted_by_key(|attribute| &attribute.key) {
        let mut sorted = attributes.to_vec();
        sorted.sort_by(|a, b| a.key.cmp(&b.key));
        return labels(&sorted, out);
    }
    for attribute in attributes {
        out.push_str(",\"");
        escape(&attribute.key, out);
        out.push_str("\"=\"");
        match &attribute.value {
            Some(AnyValue { value: Some(any_value::Value::StringValue(text)) }) => escape(text, out),
            _ => escape(&Value::of(attribute).map(|value| value.to_string()).unwrap_or_default(), out),
        }
        out.push('"');
    }
}

pub(super) fn samples(name: &str, labels: &str, point: &AnyPoint, start: Option<Nanos>, out: &mut String) {
    let mut sample = |name: &str, suffix: &str, bound: Option<(&str, f64)>, value: f64| {
        out.push_str("{\"");
        escape(name, out);
        out.extend([suffix, "\"", labels]);
        if let Some((label, bound)) = bound {
            out.push_str(label);
            number(bound, out);
            out.push('"');
        }
        out.push_str("} ");
        number(value, out);
        out.push('\n');
    };
    match point {
        AnyPoint::Histogram(histogram) => {
            let bounds = histogram.explicit_bounds.iter().copied().chain([f64::INFINITY]);
            let counts =
                if histogram.bucket_counts.is_empty() { &[histogram.count][..] } else { &histogram.bucket_counts };
            let mut running = 0.0;
            for (bound, count) in bounds.zip(counts) {
                running += *count as f64;
                sample(name, "_bucket", Some((",le=\"", bound)), running);
            }
        }
        AnyPoint::Summary(summary) => {
            summary
                .quantile_values
                .iter()
                .for_each(|each| sample(name, "", Some((",quantile=\"", each.quantile)), each.value));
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

fn number(value: f64, out: &mut String) {
    if value == (value as i64) as f64 {
        out.push_str(itoa::Buffer::new().format(value as i64));
    } else {
        out.push_str(ryu::Buffer::new().format(value));
    }
}

fn escape(text: &str, out: &mut String) {
    match memchr::memchr3(b'\\', b'"', b'\n', text.as_bytes()) {
        None => out.push_str(text),
        Some(_) => out.push_str(&text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")),
    }
}
