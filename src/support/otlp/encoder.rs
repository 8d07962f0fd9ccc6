//! Writes one target's points as an export request. Requests can be joined by concatenating their bytes.

use std::sync::Arc;

use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;
use prost::encoding::{self, WireType, encode_key, encode_varint};

use super::attributes::{Attributes, Value, key_values};
use super::common::InstrumentationScope;
use super::{NO_RECORDED_VALUE, Temporality, names, proto};
use crate::pipeline::page::Exemplar;
use crate::support::time::Nanos;

/// The OTLP data type of a metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    Gauge,
    /// A cumulative sum that may fall.
    Level,
    Counter,
    Histogram,
    Summary,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Scope {
    pub name: String,
    pub version: String,
    pub schema_url: String,
    pub attributes: Attributes,
}

impl Default for Scope {
    fn default() -> Self {
        let (name, version, schema_url) = (names::PRODUCT.into(), names::VERSION.into(), names::SCHEMA_URL.into());
        Self { name, version, schema_url, attributes: Attributes::new() }
    }
}

impl Scope {
    pub fn bytes(&self) -> Arc<[u8]> {
        let Self { name, version, schema_url, attributes } = self.clone();
        let scope = InstrumentationScope { name, version, attributes: key_values(&attributes), ..Default::default() };
        proto::ScopeMetrics { scope: Some(scope), schema_url, metrics: Vec::new() }.encode_to_vec().into()
    }
}

#[derive(Clone, Debug)]
pub struct Description {
    pub name: String,
    pub text: String,
    pub unit: String,
    pub form: Form,
    /// The `# TYPE` of a family that is passed through.
    pub prometheus_type: Option<&'static str>,
}

/// The part of a metric that never changes, ready to be copied.
pub struct MetricBytes {
    pub form: Form,
    scope: Arc<[u8]>,
    header: Box<[u8]>,
}

impl MetricBytes {
    pub fn new(description: Description, scope: Arc<[u8]>) -> Self {
        let Description { name, text, unit, form, prometheus_type } = description;
        let metadata = prometheus_type.map(|kind| Value::from(kind).under("prometheus.type")).into_iter().collect();
        let header = proto::Metric { name, description: text, unit, metadata, data: None }.encode_to_vec().into();
        Self { form, scope, header }
    }
}

/// The part of a data point that never changes.
pub struct StreamBytes {
    bytes: Box<[u8]>,
    /// The bounds begin with a 0 that the counts know nothing of, so each point gets an empty first bucket.
    has_added_zero_bound: bool,
}

impl StreamBytes {
    pub fn new(form: Form, attributes: &Attributes, bounds: &[f64]) -> Self {
        let mut bytes = Vec::new();
        encoding::message::encode_repeated(attributes_tag(form), &key_values(attributes), &mut bytes);
        if form == Form::Histogram {
            encoding::double::encode_packed(7, bounds, &mut bytes);
        }
        Self { bytes: bytes.into(), has_added_zero_bound: false }
    }

    /// For a histogram whose first bucket is to begin at 0. In OTLP it has no lower bound; in Prometheus it begins at
    /// 0 if its upper bound is positive.
    pub fn starting_at_zero(attributes: &Attributes, bounds: &[f64]) -> Self {
        if bounds.first().is_some_and(|first| *first <= 0.0) {
            return Self::new(Form::Histogram, attributes, bounds);
        }
        let bounds = [&[0.0], bounds].concat();
        Self { has_added_zero_bound: true, ..Self::new(Form::Histogram, attributes, &bounds) }
    }

    /// The same with one more attribute, which makes it another stream to the backend.
    pub fn with_epoch(&self, form: Form, epoch: u64) -> Self {
        let mut bytes = self.bytes.to_vec();
        let attribute = Value::Text(format!("{epoch:x}")).under(names::EPOCH);
        encoding::message::encode(attributes_tag(form), &attribute, &mut bytes);
        Self { bytes: bytes.into(), has_added_zero_bound: self.has_added_zero_bound }
    }
}

fn attributes_tag(form: Form) -> u32 {
    if form == Form::Histogram { 9 } else { 7 }
}

pub fn resource_bytes(attributes: &Attributes) -> Box<[u8]> {
    let resource = Resource { attributes: key_values(attributes), ..Default::default() };
    proto::ResourceMetrics { resource: Some(resource), ..Default::default() }.encode_to_vec().into()
}

#[derive(Clone, Copy, Debug)]
pub enum Numbers<'a> {
    Value(f64),
    /// Each bucket's own count.
    Histogram {
        sum: Option<f64>,
        buckets: &'a [f64],
    },
    Summary {
        count: f64,
        sum: f64,
        quantiles: &'a [f64],
        values: &'a [Option<f64>],
    },
    /// The series has ended.
    NoValue,
}

#[derive(Clone, Copy, Debug)]
pub struct Point<'a> {
    /// 0 for a gauge.
    pub start: Nanos,
    pub time: Nanos,
    pub numbers: Numbers<'a>,
    pub exemplars: &'a [&'a Exemplar],
}

/// One buffer for each level of nesting, kept between requests.
#[derive(Default)]
pub struct Encoder {
    temporality: Temporality,
    point: Vec<u8>,
    data: Vec<u8>,
    scope: Vec<u8>,
    open_scope: Option<Arc<[u8]>>,
    scopes: Vec<u8>,
    points: usize,
}

impl Encoder {
    pub fn new(temporality: Temporality) -> Self {
        Self { temporality, ..Self::default() }
    }

    /// Adds a point to the metric that the next [`Self::end_metric`] names.
    pub fn point(&mut self, stream: &StreamBytes, point: Point) {
        let out = &mut self.point;
        if point.start != 0 {
            encoding::fixed64::encode(2, &point.start, out);
        }
        encoding::fixed64::encode(3, &point.time, out);
        match point.numbers {
            Numbers::Value(value) => encoding::double::encode(4, &value, out),
            Numbers::NoValue => encoding::uint32::encode(8, &NO_RECORDED_VALUE, out),
            Numbers::Histogram { sum, buckets } => {
                encoding::fixed64::encode(4, &(buckets.iter().sum::<f64>() as u64), out);
                sum.inspect(|sum| encoding::double::encode(5, sum, out));
                let added_bucket: &[u8] = if stream.has_added_zero_bound { &[0; 8] } else { &[] };
                begin_field(6, added_bucket.len() + buckets.len() * 8, out);
                out.extend_from_slice(added_bucket);
                buckets.iter().for_each(|count| out.extend_from_slice(&(*count as u64).to_le_bytes()));
            }
            Numbers::Summary { count, sum, quantiles, values } => {
                encoding::fixed64::encode(4, &(count as u64), out);
                encoding::double::encode(5, &sum, out);
                for (&quantile, value) in quantiles.iter().zip(values) {
                    if let Some(value) = value.filter(|value| value.is_finite()) {
                        let entry = proto::summary_data_point::ValueAtQuantile { quantile, value };
                        encoding::message::encode(6, &entry, out);
                    }
                }
            }
        }
        for exemplar in point.exemplars {
            let tag = if matches!(point.numbers, Numbers::Histogram { .. }) { 8 } else { 5 };
            encoding::message::encode(tag, &convert_exemplar(exemplar, point.time), out);
        }
        field(1, &[&stream.bytes, out], &mut self.data);
        out.clear();
        self.points += 1;
    }

    /// Writes nothing for a metric without points: some backends refuse a whole request over one.
    pub fn end_metric(&mut self, metric: &MetricBytes) {
        if self.data.is_empty() {
            return;
        }
        let temporality = match (metric.form, self.temporality) {
            (Form::Gauge | Form::Summary, _) => None,
            (Form::Level, _) | (_, Temporality::Cumulative) => Some(proto::AggregationTemporality::Cumulative),
            (_, Temporality::Delta) => Some(proto::AggregationTemporality::Delta),
        };
        temporality.inspect(|temporality| encoding::int32::encode(2, &(*temporality as i32), &mut self.data));
        if metric.form == Form::Counter {
            encoding::bool::encode(3, &true, &mut self.data);
        }
        if self.open_scope.as_ref() != Some(&metric.scope) {
            self.end_scope();
            self.open_scope = Some(metric.scope.clone());
        }
        let tag = match metric.form {
            Form::Gauge => 5,
            Form::Level | Form::Counter => 7,
            Form::Histogram => 9,
            Form::Summary => 11,
        };
        begin_field(tag, self.data.len(), &mut self.point);
        field(2, &[&metric.header, &self.point, &self.data], &mut self.scope);
        self.point.clear();
        self.data.clear();
    }

    /// The request and its number of points; `None` without any.
    pub fn finish(&mut self, resource: &[u8]) -> Option<(Vec<u8>, usize)> {
        self.end_scope();
        let points = Some(std::mem::take(&mut self.points)).filter(|points| *points > 0)?;
        let mut request = Vec::with_capacity(resource.len() + self.scopes.len() + 6);
        field(1, &[resource, &self.scopes], &mut request);
        self.scopes.clear();
        Some((request, points))
    }

    fn end_scope(&mut self) {
        if let Some(scope) = self.open_scope.take() {
            field(2, &[&scope, &self.scope], &mut self.scopes);
            self.scope.clear();
        }
    }
}

fn begin_field(tag: u32, length: usize, out: &mut Vec<u8>) {
    encode_key(tag, WireType::LengthDelimited, out);
    encode_varint(length as u64, out);
}

fn field(tag: u32, parts: &[&[u8]], out: &mut Vec<u8>) {
    begin_field(tag, parts.iter().map(|part| part.len()).sum(), out);
    parts.iter().for_each(|part| out.extend_from_slice(part));
}

fn convert_exemplar(exemplar: &Exemplar, point_time: Nanos) -> proto::Exemplar {
    let id = |label: &str, bytes: usize| {
        let hex = exemplar.labels.get(label);
        let valid = hex.len() == 2 * bytes && hex.bytes().all(|digit| digit.is_ascii_hexdigit());
        let number = u128::from_str_radix(hex, 16).ok().filter(|number| valid && *number != 0);
        number.map_or(Vec::new(), |number| number.to_be_bytes()[16 - bytes..].to_vec())
    };
    let (trace_id, span_id) = (id("trace_id", 16), id("span_id", 8));
    let is_id = |name| (name == "trace_id" && !trace_id.is_empty()) || (name == "span_id" && !span_id.is_empty());
    let others = exemplar.labels.iter().filter(|(name, _)| !is_id(*name));
    proto::Exemplar {
        filtered_attributes: others.map(|(name, value)| Value::from(value).under(name)).collect(),
        time_unix_nano: exemplar.time.unwrap_or(point_time),
        value: Some(proto::exemplar::Value::AsDouble(exemplar.value)),
        trace_id,
        span_id,
    }
}
