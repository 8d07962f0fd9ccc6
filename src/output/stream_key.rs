//! What tells streams apart.

use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;
use xxhash_rust::xxh3::Xxh3Default;

use crate::support::otlp::FlatPoint;
use crate::support::otlp::common::KeyValue;

/// Equal for equal sets of attributes, whatever their order.
pub(super) fn encode_attributes(attributes: &[KeyValue]) -> Vec<u8> {
    let mut sorted: Vec<&KeyValue> = attributes.iter().collect();
    sorted.sort_by_key(|attribute| &attribute.key);
    let length = prost::encoding::message::encoded_len_repeated(1, attributes);
    let mut encoded = Vec::with_capacity(length);
    for attribute in sorted {
        prost::encoding::message::encode(1, attribute, &mut encoded);
    }
    encoded
}

pub(super) fn decode_attributes(encoded: &[u8]) -> Vec<KeyValue> {
    // A resource is the message whose first field is a list of attributes.
    Resource::decode(encoded).unwrap_or_default().attributes
}

/// A hash of the point's resource, metric and attributes.
pub(super) fn stream_hash(flat: &FlatPoint) -> u64 {
    let mut hasher = Xxh3Default::new();
    hasher.update(&encode_attributes(flat.resource_attributes()));
    hasher.update(flat.metric.name.as_bytes());
    hasher.update(&[flat.nature() as u8]);
    hasher.update(&encode_attributes(flat.point.attributes()));
    hasher.digest()
}
