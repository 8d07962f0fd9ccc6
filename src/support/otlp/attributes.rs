//! Attribute sets.

use std::collections::BTreeMap;
use std::fmt;

use prost::Message;

use super::common::any_value::Value as Any;
use super::common::{AnyValue, KeyValue};

pub type Attributes = BTreeMap<String, Value>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[serde(untagged)]
pub enum Value {
    Text(String),
    Integer(i64),
    Boolean(bool),
    /// Any other kind, as an encoded `AnyValue`.
    Other(Vec<u8>),
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => text.fmt(f),
            Self::Integer(number) => number.fmt(f),
            Self::Boolean(flag) => flag.fmt(f),
            Self::Other(bytes) => write!(f, "{:?}", AnyValue::decode(&**bytes).unwrap_or_default().value),
        }
    }
}

impl Value {
    /// `None` for an attribute without a value.
    pub fn of(attribute: &KeyValue) -> Option<Self> {
        match attribute.value.as_ref()?.value.as_ref()? {
            Any::StringValue(text) => Some(Self::Text(text.clone())),
            Any::IntValue(number) => Some(Self::Integer(*number)),
            Any::BoolValue(flag) => Some(Self::Boolean(*flag)),
            _ => attribute.value.as_ref().map(|value| Self::Other(value.encode_to_vec())),
        }
    }

    pub fn under(&self, key: &str) -> KeyValue {
        let value = match self {
            Self::Text(text) => Some(Any::StringValue(text.clone())),
            Self::Integer(number) => Some(Any::IntValue(*number)),
            Self::Boolean(flag) => Some(Any::BoolValue(*flag)),
            Self::Other(bytes) => AnyValue::decode(&**bytes).unwrap_or_default().value,
        };
        KeyValue { key: key.to_owned(), value: Some(AnyValue { value }), ..Default::default() }
    }
}

pub(super) fn key_values(attributes: &Attributes) -> Vec<KeyValue> {
    attributes.iter().map(|(key, value)| value.under(key)).collect()
}

pub fn string_attribute<'a>(attributes: &'a [KeyValue], key: &str) -> Option<&'a str> {
    match attributes.iter().find(|attribute| attribute.key == key)?.value.as_ref()?.value.as_ref()? {
        Any::StringValue(text) => Some(text),
        _ => None,
    }
}
