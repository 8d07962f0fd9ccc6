//! Counts what a request holds before it is decoded.
//!
//! A limit on bytes is not enough: an empty point takes two bytes in a request, and hundreds in memory.

use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

use super::refusal::Refusal;

const MAX_RESOURCES: usize = 20_000;
const MAX_METRICS: usize = 250_000;
const MAX_POINTS: usize = 250_000;
const MAX_ATTRIBUTES: usize = 1_000_000;
const MAX_BUCKETS: usize = 2_000_000;
/// The decoder has the same limit.
const MAX_DEPTH: usize = 100;

/// Above what fits in a request of the default size, if it is written as a Collector writes it.
const MAX_JSON_OBJECTS: usize = 1_000_000;
const MAX_JSON_VALUES: usize = 3_000_000;
/// Points are inside this many objects and arrays.
const JSON_POINT_DEPTH: usize = 9;

/// How much of one kind a request may still hold.
pub(super) struct Allowance {
    what: &'static str,
    limit: usize,
    used: usize,
}

impl Allowance {
    pub fn new(limit: usize, what: &'static str) -> Self {
        Self { what, limit, used: 0 }
    }

    /// Takes nothing if there is not enough left.
    pub fn take(&mut self, amount: usize) -> Result<(), Refusal> {
        if amount > self.limit - self.used {
            return Err(Refusal::TooMany { limit: self.limit, what: self.what });
        }
        self.used += amount;
        Ok(())
    }
}

/// The messages of OTLP metrics, as far as they hold lists or stand in one.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Request,
    ResourceMetrics,
    Resource,
    Entity,
    ScopeMetrics,
    Scope,
    Metric,
    Numbers,
    Histograms,
    Exponentials,
    Summaries,
    NumberPoint,
    HistogramPoint,
    ExponentialPoint,
    SummaryPoint,
    ExponentialRange,
    /// Packed numbers that take at least this many bytes each.
    Buckets(usize),
    Exemplar,
    Attribute,
    AttributeList,
    Value,
    Array,
    ArrayItem,
    /// An item of a list that holds no further list.
    Leaf,
}

impl Part {
    /// What the field with this number is, by opentelemetry-proto.
    fn field(self, number: u32) -> Option<Self> {
        use Part::*;
        Some(match (self, number) {
            (Request, 1) => ResourceMetrics,
            (ResourceMetrics, 1) => Resource,
            (ResourceMetrics, 2) => ScopeMetrics,
            (Resource, 3) => Entity,
            (ScopeMetrics, 1) => Scope,
            (ScopeMetrics, 2) => Metric,
            (Metric, 5 | 7) => Numbers,
            (Metric, 9) => Histograms,
            (Metric, 10) => Exponentials,
            (Metric, 11) => Summaries,
            (Numbers, 1) => NumberPoint,
            (Histograms, 1) => HistogramPoint,
            (Exponentials, 1) => ExponentialPoint,
            (Summaries, 1) => SummaryPoint,
            (HistogramPoint, 6) => Buckets(8),
            (ExponentialPoint, 8 | 9) => ExponentialRange,
            (ExponentialRange, 2) => Buckets(1),
            (NumberPoint, 5) | (HistogramPoint, 8) | (ExponentialPoint, 11) => Exemplar,
            (Resource | ExponentialPoint | AttributeList, 1) | (Scope, 3) | (Metric, 12) => Attribute,
            (NumberPoint | SummaryPoint | Exemplar, 7) | (HistogramPoint, 9) => Attribute,
            (Attribute, 2) => Value,
            (Value | ArrayItem, 5) => Array,
            (Value | ArrayItem, 6) => AttributeList,
            (Array, 1) => ArrayItem,
            (SummaryPoint, 6) | (Entity, 3 | 4) => Leaf,
            _ => return None,
        })
    }
}

struct Allowances {
    resources: Allowance,
    metrics: Allowance,
    points: Allowance,
    attributes: Allowance,
    buckets: Allowance,
}

pub(super) fn check_protobuf(request: &[u8]) -> Result<(), Refusal> {
    let mut allowances = Allowances {
        resources: Allowance::new(MAX_RESOURCES, "resources"),
        metrics: Allowance::new(MAX_METRICS, "scopes and metrics"),
        points: Allowance::new(MAX_POINTS, "points"),
        attributes: Allowance::new(MAX_ATTRIBUTES, "attributes, exemplars and quantiles"),
        buckets: Allowance::new(MAX_BUCKETS, "buckets"),
    };
    allowances.count(Part::Request, request, 0)
}

impl Allowances {
    fn count(&mut self, part: Part, mut bytes: &[u8], depth: usize) -> Result<(), Refusal> {
        use Part::*;
        match part {
            ResourceMetrics => self.resources.take(1)?,
            ScopeMetrics | Metric => self.metrics.take(1)?,
            NumberPoint | HistogramPoint | ExponentialPoint | SummaryPoint => self.points.take(1)?,
            Attribute | ArrayItem | Exemplar | Entity => self.attributes.take(1)?,
            Leaf => return self.attributes.take(1),
            Buckets(width) => return self.buckets.take(bytes.len() / width),
            _ => {}
        }
        if depth > MAX_DEPTH {
            return Err(Refusal::Malformed("an attribute is nested too deeply".into()));
        }
        while !bytes.is_empty() {
            let (number, wire_type) = decode_key(&mut bytes)?;
            let field = part.field(number);
            if let (Some(field), WireType::LengthDelimited) = (field, wire_type) {
                let length = usize::try_from(decode_varint(&mut bytes)?).unwrap_or(usize::MAX);
                let content = bytes.split_off(..length).ok_or_else(|| Refusal::Malformed("it is cut off".into()))?;
                self.count(field, content, depth + 1)?;
            } else {
                if matches!(field, Some(Buckets(_))) {
                    self.buckets.take(1)?;
                }
                skip_field(wire_type, number, &mut bytes, DecodeContext::default())?;
            }
        }
        Ok(())
    }
}

/// Bounds the cost of parsing. The parsed request is then checked like any other.
pub(super) fn check_json(request: &[u8]) -> Result<(), Refusal> {
    let mut points = Allowance::new(MAX_POINTS, "points");
    let mut objects = Allowance::new(MAX_JSON_OBJECTS, "JSON objects and arrays");
    let mut values = Allowance::new(MAX_JSON_VALUES, "JSON values");
    let mut depth: usize = 0;
    let mut is_in_string = false;
    let mut bytes = request.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => {
                bytes.next();
            }
            _ if is_in_string => {}
            b',' => values.take(1)?,
            b'{' | b'[' => {
                if depth == JSON_POINT_DEPTH {
                    points.take(1)?;
                }
                objects.take(1)?;
                depth += 1;
            }
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}
