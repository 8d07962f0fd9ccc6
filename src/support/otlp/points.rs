//! A decoded request as a flat list of points, for the rare jobs that rearrange them.

use std::sync::Arc;

use indexmap::IndexMap;

use super::Request;
use super::common::KeyValue;
use super::proto::metric::Data;
use super::proto::{self, AggregationTemporality, Metric, ResourceMetrics, ScopeMetrics, number_data_point};
use crate::support::time::Nanos;

#[derive(Clone, Debug, PartialEq)]
pub enum AnyPoint {
    Number(proto::NumberDataPoint),
    Histogram(proto::HistogramDataPoint),
    Exponential(proto::ExponentialHistogramDataPoint),
    Summary(proto::SummaryDataPoint),
}

macro_rules! any {
    ($value:expr, $point:ident => $body:expr) => {
        match $value {
            AnyPoint::Number($point) => $body,
            AnyPoint::Histogram($point) => $body,
            AnyPoint::Exponential($point) => $body,
            AnyPoint::Summary($point) => $body,
        }
    };
}

impl AnyPoint {
    pub fn attributes(&self) -> &[KeyValue] {
        any!(self, point => &point.attributes)
    }

    pub fn attributes_mut(&mut self) -> &mut Vec<KeyValue> {
        any!(self, point => &mut point.attributes)
    }

    pub fn start(&self) -> Nanos {
        any!(self, point => point.start_time_unix_nano)
    }

    pub fn time(&self) -> Nanos {
        any!(self, point => point.time_unix_nano)
    }

    pub fn set_times(&mut self, start: Nanos, time: Nanos) {
        any!(self, point => (point.start_time_unix_nano, point.time_unix_nano) = (start, time));
    }

    pub fn has_value(&self) -> bool {
        any!(self, point => point.flags & super::NO_RECORDED_VALUE == 0)
    }

    /// The value, or the count of a distribution.
    pub fn value(&self) -> f64 {
        match self {
            Self::Number(point) => match point.value {
                Some(number_data_point::Value::AsDouble(value)) => value,
                Some(number_data_point::Value::AsInt(value)) => value as f64,
                None => 0.0,
            },
            Self::Histogram(point) => point.count as f64,
            Self::Exponential(point) => point.count as f64,
            Self::Summary(point) => point.count as f64,
        }
    }

    pub fn sum(&self) -> Option<f64> {
        match self {
            Self::Number(_) => None,
            Self::Histogram(point) => point.sum,
            Self::Exponential(point) => point.sum,
            Self::Summary(point) => Some(point.sum),
        }
    }
}

/// How a stream's points relate to each other.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Nature {
    /// Each replaces the one before.
    Level,
    /// Each holds all that was counted since its start.
    Cumulative,
    /// They add up.
    Delta,
}

/// A point and the containers that it came in, which hold nothing else.
#[derive(Clone, Debug)]
pub struct FlatPoint {
    pub resource: Arc<ResourceMetrics>,
    pub scope: Arc<ScopeMetrics>,
    pub metric: Arc<Metric>,
    pub point: AnyPoint,
}

impl FlatPoint {
    pub fn resource_attributes(&self) -> &[KeyValue] {
        self.resource.resource.as_ref().map_or(&[], |resource| &resource.attributes)
    }

    pub fn nature(&self) -> Nature {
        let (temporality, counts) = match &self.metric.data {
            Some(Data::Sum(sum)) => (sum.aggregation_temporality, sum.is_monotonic),
            Some(Data::Histogram(histogram)) => (histogram.aggregation_temporality, true),
            Some(Data::ExponentialHistogram(histogram)) => (histogram.aggregation_temporality, true),
            _ => return Nature::Level,
        };
        match (temporality == AggregationTemporality::Delta as i32, counts) {
            (true, _) => Nature::Delta,
            (false, true) => Nature::Cumulative,
            (false, false) => Nature::Level,
        }
    }
}

pub fn decode_points(request: &[u8]) -> Result<Vec<FlatPoint>, prost::DecodeError> {
    prost::Message::decode(request).map(flatten)
}

pub fn flatten(request: Request) -> Vec<FlatPoint> {
    let mut flat = Vec::new();
    for mut resource in request.resource_metrics {
        let scopes = std::mem::take(&mut resource.scope_metrics);
        let resource = Arc::new(resource);
        for mut scope in scopes {
            let metrics = std::mem::take(&mut scope.metrics);
            let scope = Arc::new(scope);
            for mut metric in metrics {
                let points = take_points(&mut metric);
                let metric = Arc::new(metric);
                let (resource, scope) = (&resource, &scope);
                flat.extend(points.into_iter().map(|point| FlatPoint {
                    resource: resource.clone(),
                    scope: scope.clone(),
                    metric: metric.clone(),
                    point,
                }));
            }
        }
    }
    flat
}

/// The reverse of [`flatten`]. Points keep their order within a metric.
pub fn nest(points: impl IntoIterator<Item = FlatPoint>) -> Request {
    type Group<T, Children> = IndexMap<*const T, (Arc<T>, Children)>;
    fn children<T, C: Default>(group: &mut Group<T, C>, container: Arc<T>) -> &mut C {
        &mut group.entry(Arc::as_ptr(&container)).or_insert((container, C::default())).1
    }

    let mut resources: Group<ResourceMetrics, Group<ScopeMetrics, Group<Metric, Vec<AnyPoint>>>> = Group::new();
    for FlatPoint { resource, scope, metric, point } in points {
        children(children(children(&mut resources, resource), scope), metric).push(point);
    }
    let metric = |(metric, points)| with_points(Arc::unwrap_or_clone(metric), points);
    let scope = |(scope, metrics): (Arc<ScopeMetrics>, Group<_, _>)| ScopeMetrics {
        metrics: metrics.into_values().map(metric).collect(),
        ..Arc::unwrap_or_clone(scope)
    };
    let resource = |(resource, scopes): (Arc<ResourceMetrics>, Group<_, _>)| ResourceMetrics {
        scope_metrics: scopes.into_values().map(scope).collect(),
        ..Arc::unwrap_or_clone(resource)
    };
    Request { resource_metrics: resources.into_values().map(resource).collect() }
}

fn take_points(metric: &mut Metric) -> Vec<AnyPoint> {
    fn take<P>(points: &mut Vec<P>, wrap: fn(P) -> AnyPoint) -> Vec<AnyPoint> {
        std::mem::take(points).into_iter().map(wrap).collect()
    }
    match &mut metric.data {
        Some(Data::Gauge(data)) => take(&mut data.data_points, AnyPoint::Number),
        Some(Data::Sum(data)) => take(&mut data.data_points, AnyPoint::Number),
        Some(Data::Histogram(data)) => take(&mut data.data_points, AnyPoint::Histogram),
        Some(Data::ExponentialHistogram(data)) => take(&mut data.data_points, AnyPoint::Exponential),
        Some(Data::Summary(data)) => take(&mut data.data_points, AnyPoint::Summary),
        None => Vec::new(),
    }
}

fn with_points(mut metric: Metric, points: Vec<AnyPoint>) -> Metric {
    for point in points {
        match (&mut metric.data, point) {
            (Some(Data::Gauge(data)), AnyPoint::Number(point)) => data.data_points.push(point),
            (Some(Data::Sum(data)), AnyPoint::Number(point)) => data.data_points.push(point),
            (Some(Data::Histogram(data)), AnyPoint::Histogram(point)) => data.data_points.push(point),
            (Some(Data::ExponentialHistogram(data)), AnyPoint::Exponential(point)) => data.data_points.push(point),
            (Some(Data::Summary(data)), AnyPoint::Summary(point)) => data.data_points.push(point),
            _ => {}
        }
    }
    metric
}
