//! Requests that ask whether the destination works, and that cost nothing if they are lost or repeated.
//!
//! A probe has a point, because a Collector accepts an empty request without asking its backend. It has a resource of
//! its own, because a point of a real one would overtake that resource's backlog, which Prometheus would then refuse.

use std::sync::Arc;

use super::batch::Batch;
use super::own_resource::BridgeIdentity;
use crate::support::otlp::common::InstrumentationScope;
use crate::support::otlp::proto::metric::Data;
use crate::support::otlp::proto::number_data_point::Value;
use crate::support::otlp::{AnyPoint, FlatPoint, names, proto};
use crate::support::time::{MILLISECOND, Nanos};

const METRIC: &str = "genai_bridge.export.probe";
const PURPOSE: &str = "probe";

/// One point of the bridge's own gauge.
pub(super) fn gauge_probe(bridge: &BridgeIdentity, time: Nanos) -> Option<Batch> {
    let scope =
        InstrumentationScope { name: names::PRODUCT.into(), version: names::VERSION.into(), ..Default::default() };
    let metric = proto::Metric {
        name: METRIC.into(),
        description: "Sent to learn whether a failing destination works again".into(),
        data: Some(Data::Gauge(proto::Gauge::default())),
        ..Default::default()
    };
    let point =
        proto::NumberDataPoint { time_unix_nano: time, value: Some(Value::AsDouble(1.0)), ..Default::default() };
    Batch::of(vec![FlatPoint {
        resource: bridge.resource_for(PURPOSE, bridge.attributes_of_service(names::PRODUCT)),
        scope: Arc::new(proto::ScopeMetrics { scope: Some(scope), ..Default::default() }),
        metric: Arc::new(metric),
        point: AnyPoint::Number(point),
    }])
}

/// A zero that looks like one of the points in `model`, for a destination that takes only certain metrics.
/// Each `turn` gives another, in case some of those are refused too.
pub(super) fn zero_probe(bridge: &BridgeIdentity, model: &Batch, turn: usize, time: Nanos) -> Option<Batch> {
    let mut points = model.decode();
    points.retain(|flat| matches!(flat.point, AnyPoint::Number(_) | AnyPoint::Histogram(_)));
    let mut flat = points.swap_remove(turn.checked_rem(points.len())?);
    flat.resource = bridge.resource_for(PURPOSE, flat.resource_attributes().to_vec());
    flat.point = super::merge::zero_like(&flat.point)?;
    flat.point.set_times(time.saturating_sub(MILLISECOND), time);
    Batch::of(vec![flat])
}
