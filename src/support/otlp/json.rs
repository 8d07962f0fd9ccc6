//! OTLP/JSON.

use prost::Message;
use serde_json::Value;

use super::{AnyPoint, Request, flatten};

/// The same request as one line of JSON.
pub fn to_json(protobuf: &[u8]) -> anyhow::Result<String> {
    let request = Request::decode(protobuf)?;
    let mut json = serde_json::to_value(&request)?;
    let numbers = std::iter::once(request).flat_map(flatten).filter(|flat| matches!(flat.point, AnyPoint::Number(_)));
    mend(&mut json, &mut numbers.map(|flat| flat.point.value()).filter(|value| !value.is_finite()));
    Ok(serde_json::to_string(&json)?)
}

/// The serialiser writes `null` for absent fields and for doubles that are not finite, and the Collector refuses both.
fn mend(json: &mut Value, not_finite: &mut impl Iterator<Item = f64>) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(|item| mend(item, not_finite)),
        Value::Object(fields) => {
            if let Some(lost @ Value::Null) = fields.get_mut("asDouble") {
                *lost = match not_finite.next() {
                    Some(f64::INFINITY) => "Infinity".into(),
                    Some(f64::NEG_INFINITY) => "-Infinity".into(),
                    _ => "NaN".into(),
                };
            }
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(|field| mend(field, not_finite));
        }
        _ => {}
    }
}
