//! The resources of the points that the outbox itself makes: probes and overflow streams.

use std::collections::BTreeMap;
use std::sync::Arc;

use opentelemetry_proto::tonic::resource::v1::Resource;

use crate::support::otlp::common::KeyValue;
use crate::support::otlp::{Value, names, proto};

/// Who this bridge is.
#[derive(Clone, Debug, Default)]
pub struct BridgeIdentity {
    /// Its own `service.instance.id`.
    pub instance: String,
    /// The resource attributes that the user gives all points. A destination may need them to take a point.
    pub attributes: BTreeMap<String, String>,
}

impl BridgeIdentity {
    /// The user's attributes, and this `service.name`.
    pub(super) fn attributes_of_service(&self, service: &str) -> Vec<KeyValue> {
        let given = self.attributes.iter().filter(|(key, _)| *key != names::SERVICE_NAME);
        let mut attributes: Vec<KeyValue> = given.map(|(key, value)| Value::from(value.as_str()).under(key)).collect();
        attributes.push(Value::from(service).under(names::SERVICE_NAME));
        attributes
    }

    /// The instance id of one of the outbox's own resources.
    pub(super) fn instance_for(&self, purpose: &str) -> String {
        format!("{}/{purpose}", self.instance)
    }

    /// A resource with these attributes, but with an instance id of the outbox's own.
    pub(super) fn resource_for(&self, purpose: &str, mut attributes: Vec<KeyValue>) -> Arc<proto::ResourceMetrics> {
        attributes.retain(|attribute| attribute.key != names::SERVICE_INSTANCE);
        attributes.push(Value::Text(self.instance_for(purpose)).under(names::SERVICE_INSTANCE));
        let resource = Some(Resource { attributes, ..Resource::default() });
        Arc::new(proto::ResourceMetrics { resource, ..proto::ResourceMetrics::default() })
    }
}
