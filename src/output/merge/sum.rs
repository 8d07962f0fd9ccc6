//! Adds and subtracts points of one stream, exactly.

use crate::support::otlp::AnyPoint;
use crate::support::otlp::proto::number_data_point::Value;
use crate::support::otlp::proto::{HistogramDataPoint, NumberDataPoint};

/// Adds the counts of `earlier` to `point`, which takes its start. False, and no change, if they cannot be added.
pub(super) fn absorb(point: &mut AnyPoint, earlier: &AnyPoint) -> bool {
    let total = point.value() + earlier.value();
    match (&mut *point, earlier) {
        (AnyPoint::Number(point), AnyPoint::Number(earlier)) => {
            point.value = Some(match (point.value, earlier.value) {
                (Some(Value::AsInt(a)), Some(Value::AsInt(b))) => Value::AsInt(a.saturating_add(b)),
                _ => Value::AsDouble(total),
            });
        }
        (AnyPoint::Histogram(point), AnyPoint::Histogram(earlier)) => absorb_histogram(point, earlier),
        _ => return false,
    }
    point.set_times(earlier.start(), point.time());
    true
}

/// Where the bounds differ, only those that both have stay.
fn absorb_histogram(point: &mut HistogramDataPoint, earlier: &HistogramDataPoint) {
    let mut bounds = point.explicit_bounds.clone();
    if bounds != earlier.explicit_bounds {
        bounds.retain(|bound| earlier.explicit_bounds.binary_search_by(|each| each.total_cmp(bound)).is_ok());
    }
    let mut counts = vec![0u64; bounds.len() + 1];
    for each in [&*point, earlier] {
        for (index, count) in each.bucket_counts.iter().enumerate() {
            let upper = each.explicit_bounds.get(index).copied().unwrap_or(f64::INFINITY);
            let bucket = &mut counts[bounds.partition_point(|bound| *bound < upper)];
            *bucket = bucket.saturating_add(*count);
        }
    }
    point.explicit_bounds = bounds;
    point.bucket_counts = counts;
    point.count = point.count.saturating_add(earlier.count);
    point.sum = point.sum.zip(earlier.sum).map(|(a, b)| a + b);
    point.min = point.min.zip(earlier.min).map(|(a, b)| a.min(b));
    point.max = point.max.zip(earlier.max).map(|(a, b)| a.max(b));
}

/// What a cumulative stream counted between two of its points, as Prometheus reads it: the rise, or the whole value
/// after a fall. `None` if that cannot be worked out.
pub(super) fn increase(earlier: &AnyPoint, later: &AnyPoint) -> Option<AnyPoint> {
    let mut increase = later.clone();
    if later.value() < earlier.value() {
        return Some(increase);
    }
    match (&mut increase, earlier) {
        (AnyPoint::Number(point), AnyPoint::Number(_)) => {
            point.value = Some(Value::AsDouble(later.value() - earlier.value()));
        }
        // Nothing is subtracted, so other bounds do not matter.
        (AnyPoint::Histogram(_), AnyPoint::Histogram(earlier)) if earlier.count == 0 => {}
        (AnyPoint::Histogram(point), AnyPoint::Histogram(earlier))
            if point.explicit_bounds == earlier.explicit_bounds =>
        {
            for (count, before) in point.bucket_counts.iter_mut().zip(&earlier.bucket_counts) {
                *count = count.checked_sub(*before)?;
            }
            point.count = point.count.checked_sub(earlier.count)?;
            point.sum = point.sum.zip(earlier.sum).map(|(sum, before)| sum - before);
            point.min = None;
            point.max = None;
        }
        _ => return None,
    }
    Some(increase)
}

/// A point of the same stream that has counted nothing, without times. `None` for the kinds that cannot be added.
pub fn zero_like(point: &AnyPoint) -> Option<AnyPoint> {
    let attributes = point.attributes().to_vec();
    match point {
        AnyPoint::Number(_) => Some(AnyPoint::Number(NumberDataPoint {
            attributes,
            value: Some(Value::AsDouble(0.0)),
            ..NumberDataPoint::default()
        })),
        AnyPoint::Histogram(histogram) => Some(AnyPoint::Histogram(HistogramDataPoint {
            attributes,
            sum: histogram.sum.and(Some(0.0)),
            bucket_counts: vec![0; histogram.bucket_counts.len()],
            explicit_bounds: histogram.explicit_bounds.clone(),
            ..HistogramDataPoint::default()
        })),
        AnyPoint::Exponential(_) | AnyPoint::Summary(_) => None,
    }
}
