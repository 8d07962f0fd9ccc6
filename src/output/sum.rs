//! Adds two points of one stream, exactly.

use crate::support::otlp::AnyPoint;
use crate::support::otlp::proto::HistogramDataPoint;
use crate::support::otlp::proto::number_data_point::Value;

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
    (point.explicit_bounds, point.bucket_counts) = (bounds, counts);
    point.count = point.count.saturating_add(earlier.count);
    point.sum = point.sum.zip(earlier.sum).map(|(a, b)| a + b);
    point.min = point.min.zip(earlier.min).map(|(a, b)| a.min(b));
    point.max = point.max.zip(earlier.max).map(|(a, b)| a.max(b));
}
