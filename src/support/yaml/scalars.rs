//! Values that files and flags spell as text.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use crate::support::release::Release;

/// A length of time from 10 ms to a week, such as `15s`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Period(pub Duration);

impl FromStr for Period {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let period = humantime::parse_duration(&text.trim().to_lowercase());
        let allowed = Duration::from_millis(10)..=Duration::from_secs(7 * 24 * 3600);
        let period = period.map_err(|_| "write a number with a unit, such as 500ms, 15s or 2m")?;
        allowed.contains(&period).then_some(Self(period)).ok_or("write a time between 10ms and 7 days")
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

/// A number of bytes, such as `16MiB`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size(pub usize);

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bytes = text.trim().parse::<ByteSize>().ok().and_then(|size| size.0.try_into().ok());
        bytes.filter(|bytes| *bytes > 0).map(Self).ok_or("write a size above zero, such as 500kB or 16MiB")
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ByteSize(self.0 as u64).fmt(f)
    }
}

macro_rules! spelled_as_text {
    ($($type:ident: $format:literal),*) => {
        /// What to write instead, if `text` is not in the schema's `format`.
        pub(super) fn remedy_for(format: &str, text: &str) -> Option<&'static str> {
            match format {
                $($format => text.parse::<$type>().err(),)*
                _ => None,
            }
        }

        $(impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({ "type": ["string", "number"], "format": $format })
            }
        })*
    };
}

spelled_as_text!(Period: "period", Size: "size", Release: "release");

/// A list, which may be written as its only item.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum OneOrMany<T> {
    Many(Vec<T>),
    One(T),
}

impl<T> Default for OneOrMany<T> {
    fn default() -> Self {
        Self::Many(Vec::new())
    }
}

impl<T> std::ops::Deref for OneOrMany<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match self {
            Self::Many(items) => items,
            Self::One(item) => std::slice::from_ref(item),
        }
    }
}
