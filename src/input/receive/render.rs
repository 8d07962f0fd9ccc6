//! Writes OTLP points back as the lines of the page that they came from.

use std::borrow::Cow;

use prost::Message;

use super::comparison::SeriesReading;
use super::scrape::SeriesClass;
use crate::pipeline::page::{Wanted, canonical};
use crate::pipeline::plan::{Plan, unit_word};
use crate::support::otlp::common::{AnyValue, KeyValue, any_value};
use crate::support::otlp::{AnyPoint, FlatPoint, Nature, Value};
use crate::support::time::{self, Nanos};

/// About what a line takes besides its name and labels.
const LINE_OVERHEAD: usize = 32;

/// Whether the point can be written as lines of a page.
pub(super) fn fits_a_page(flat: &FlatPoint) -> bool {
    flat.nature() != Nature::Delta && !matches!(flat.point, AnyPoint::Exponential(_))
}

/// About how long the point's lines and its family's declaration are.
pub(super) fn estimated_bytes(flat: &FlatPoint) -> usize {
    let metric = &flat.metric;
    let labels: usize = flat.point.attributes().iter().map(Message::encoded_len).sum();
    let line = metric.name.len() + labels + LINE_OVERHEAD;
    let declaration = metric.name.len() + metric.description.len() + metric.unit.len();
    line * sample_count(&flat.point) as usize + declaration
}

/// What a series with this value and start time says of its process.
pub(super) fn reading(name: &str, class: SeriesClass, value: f64, start: Option<Nanos>) -> Option<SeriesReading> {
    if class == SeriesClass::Count {
        return (value.is_finite() && value >= 0.0).then_some(SeriesReading { count: value, start });
    }
    let is_a_start = class == SeriesClass::Created || name == Plan::PROCESS_START;
    is_a_start.then(|| SeriesReading { count: 0.0, start: time::from_seconds(value) })
}

/// Declares the point's family, with its help and unit if `describe`. Gives its name on the page.
pub(super) fn family<'a>(
    flat: &'a FlatPoint,
    named: &Wanted,
    describe: bool,
    out: &mut String,
) -> (Cow<'a, str>, SeriesClass) {
    let metric = &flat.metric;
    // A scraper may have trimmed the unit off the name.
    let with_unit = unit_word(&metric.unit).map(|word| format!("{}_{word}", metric.name));
    let name = with_unit.filter(|name| named.includes(&canonical(name))).map_or(Cow::from(&metric.name), Cow::from);
    let (kind, class) = match (&flat.point, flat.nature()) {
        (AnyPoint::Histogram(_), _) => ("histogram", SeriesClass::Count),
        (AnyPoint::Summary(_), _) => ("summary", SeriesClass::Count),
        (_, Nature::Cumulative) => ("counter", SeriesClass::Count),
        _ => ("gauge", if name.ends_with("_created") { SeriesClass::Created } else { SeriesClass::Gauge }),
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

/// The start time, if there is one, is the last line.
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
            for each in &summary.quantile_values {
                sample(name, "", Some((",quantile=\"", each.quantile)), each.value);
            }
        }
        AnyPoint::Number(_) | AnyPoint::Exponential(_) => {}
    }
    let is_number = matches!(point, AnyPoint::Number(_));
    sample(name, if is_number { "" } else { "_count" }, None, point.value());
    if let Some(sum) = point.sum() {
        sample(name, "_sum", None, sum);
    }
    if let Some(start) = start {
        let base = name.strip_suffix("_total").filter(|_| is_number).unwrap_or(name);
        sample(base, "_created", None, (start / 1_000) as f64 / 1e6);
    }
}

/// How many lines the point had on its page, not counting `_created`.
pub(super) fn sample_count(point: &AnyPoint) -> u64 {
    let parts = match point {
        AnyPoint::Histogram(histogram) => histogram.bucket_counts.len(),
        AnyPoint::Summary(summary) => summary.quantile_values.len(),
        AnyPoint::Number(_) | AnyPoint::Exponential(_) => return 1,
    };
    let count_and_sum = if point.sum().is_some() { 2 } else { 1 };
    parts as u64 + count_and_sum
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
