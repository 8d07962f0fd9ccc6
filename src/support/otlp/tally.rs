//! Adds up export requests as a backend would.

use indexmap::IndexMap;

use super::{AnyPoint, Attributes, FlatPoint, Nature, Value, names, string_attribute};
use crate::support::time::Nanos;

/// One stream's latest level, or all that it counted.
#[derive(Clone, Debug, Default)]
pub struct Row {
    pub unit: String,
    /// The value, or the count of a distribution.
    pub value: f64,
    pub sum: Option<f64>,
    pub is_distribution: bool,
    /// The start of the cumulative points now arriving, and the value and sum from before it.
    epoch: (Nanos, f64, f64),
}

/// Rows by instance id, metric name and attributes, in order of arrival.
#[derive(Debug, Default)]
pub struct Tally(pub IndexMap<(String, String, Attributes), Row>);

impl Tally {
    pub fn add(&mut self, flat: &FlatPoint) {
        let FlatPoint { metric, point, .. } = flat;
        let instance = string_attribute(flat.resource_attributes(), names::SERVICE_INSTANCE).unwrap_or_default();
        let attributes = point.attributes().iter().filter_map(|each| Some((each.key.clone(), Value::of(each)?)));
        let key = (instance.to_owned(), metric.name.clone(), attributes.collect());
        if !point.has_value() {
            self.0.shift_remove(&key);
            return;
        }
        let is_distribution = !matches!(point, AnyPoint::Number(_));
        let row =
            self.0.entry(key).or_insert_with(|| Row { unit: metric.unit.clone(), is_distribution, ..Row::default() });
        let carries_on = match flat.nature() {
            Nature::Level => true,
            Nature::Cumulative => point.start() == row.epoch.0,
            Nature::Delta => false,
        };
        if !carries_on {
            row.epoch = (point.start(), row.value, row.sum.unwrap_or(0.0));
        }
        row.value = row.epoch.1 + point.value();
        row.sum = point.sum().map(|sum| row.epoch.2 + sum);
    }

    /// The values of every stream with this name, added; `None` if there is none.
    pub fn total(&self, name: &str) -> Option<f64> {
        self.0.iter().filter(|((_, each, _), _)| each == name).map(|(_, row)| row.value).reduce(|a, b| a + b)
    }
}
