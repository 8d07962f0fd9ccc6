//! The standard `OTEL_*` variables. As the specification asks, a bad value gets a warning and is ignored.

use std::collections::BTreeMap;
use std::time::Duration;

use clap::ValueEnum;
use percent_encoding::percent_decode_str;
use tracing::warn;

use crate::support::otlp::{Temporality, names};
use crate::support::text::printable;

#[derive(Clone, Default)]
pub struct Environment(BTreeMap<String, String>);

/// A variable's name and value.
pub(super) type Variable<'a> = (&'a str, &'a str);

impl FromIterator<(String, String)> for Environment {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(variables: I) -> Self {
        Self(variables.into_iter().filter(|(_, value)| !value.trim().is_empty()).collect())
    }
}

impl Environment {
    pub fn of_process() -> Self {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        std::env::vars_os().filter_map(text).collect()
    }

    pub(super) fn get(&self, name: &str) -> Option<Variable<'_>> {
        self.0.get_key_value(name).map(|(name, value)| (name.as_str(), value.trim()))
    }

    /// The form for metrics wins over the general one.
    pub(super) fn exporter(&self, suffix: &str) -> Option<Variable<'_>> {
        let form = |middle| self.get(&format!("OTEL_EXPORTER_OTLP_{middle}{suffix}"));
        form("METRICS_").or_else(|| form(""))
    }

    pub(super) fn choice<T: ValueEnum>(&self, suffix: &str) -> Option<T> {
        parse(self.exporter(suffix)?, |value| T::from_str(value, true).ok())
    }

    pub(super) fn temporality(&self) -> Option<Temporality> {
        let (name, value) = self.exporter("TEMPORALITY_PREFERENCE")?;
        if value.eq_ignore_ascii_case("lowmemory") {
            warn!("{name} is lowmemory, which is taken as delta");
            return Some(Temporality::Delta);
        }
        self.choice("TEMPORALITY_PREFERENCE")
    }

    pub(super) fn timeout(&self) -> Option<Duration> {
        // Zero is no limit; a day is near enough, and no timer overflows on it.
        let day = Duration::from_secs(24 * 3600);
        milliseconds(self.exporter("TIMEOUT")?).map(|timeout| if timeout.is_zero() { day } else { timeout.min(day) })
    }

    pub(super) fn own_metrics_interval(&self) -> Option<Duration> {
        let allowed = Duration::from_millis(10)..=Duration::from_secs(24 * 3600);
        milliseconds(self.get("OTEL_METRIC_EXPORT_INTERVAL")?)
            .map(|interval| interval.clamp(*allowed.start(), *allowed.end()))
    }

    pub(super) fn resource(&self) -> BTreeMap<String, String> {
        let mut attributes: BTreeMap<_, _> =
            self.get("OTEL_RESOURCE_ATTRIBUTES").and_then(pairs).into_iter().flatten().collect();
        attributes
            .extend(self.get("OTEL_SERVICE_NAME").map(|(_, name)| (names::SERVICE_NAME.to_owned(), name.to_owned())));
        attributes
    }
}

fn parse<T>((name, value): Variable, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    parse(value).or_else(|| {
        warn!("ignoring {name}: `{}` is not a valid value", printable(value));
        None
    })
}

fn milliseconds(variable: Variable) -> Option<Duration> {
    parse(variable, |value| value.parse().ok().map(Duration::from_millis))
}

/// `k=v,k=v`, percent-encoded. The warning quotes nothing, because the values may be keys.
pub(super) fn pairs((name, value): Variable) -> Option<Vec<(String, String)>> {
    let decode = |text: &str| percent_decode_str(text.trim()).decode_utf8().ok().map(String::from);
    let pair = |pair: &str| {
        pair.split_once('=').and_then(|(key, value)| decode(key).filter(|key| !key.is_empty()).zip(decode(value)))
    };
    let pairs: Option<Vec<_>> = value.split(',').filter(|pair| !pair.trim().is_empty()).map(pair).collect();
    if pairs.is_none() {
        warn!("ignoring {name}: write it as key=value,key=value, with `,` and `=` in values percent-encoded");
    }
    pairs
}
