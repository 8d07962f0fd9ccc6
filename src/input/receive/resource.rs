//! A sender's resource attributes: how two sets of them relate, and what they say of the server.

use std::net::IpAddr;

use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;

use super::translator::ReceiverTranslation;
use crate::pipeline::TargetIdentity;
use crate::pipeline::mapping::Role;
use crate::pipeline::plan::stable_id;
use crate::support::otlp::{Value, names, string_attribute};

/// The resource attribute that gives a sender's release. Its `service.version` may be a chart's or an image's.
const RELEASE: &str = "inference.release";
const NAMESPACE: &str = "k8s.namespace.name";
/// The first of these that a resource has says whose `localhost` is meant.
const PLACES: [&str; 3] = ["k8s.pod.name", "k8s.pod.uid", "host.name"];

pub(super) struct SenderResource {
    pub proto: Resource,
    /// A hash of all its attributes.
    pub key: u64,
    /// For each attribute, the hashes of its name and of its name with its value. Sorted.
    attributes: Vec<(u64, u64)>,
}

/// How one resource's attributes relate to another's.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Overlap {
    /// It has all of the other's, and more.
    Adds,
    /// It lacks some of the other's, and agrees on those that both have.
    Lacks,
    /// Some attribute has different values.
    Differs,
}

impl SenderResource {
    pub fn new(proto: Resource) -> Self {
        let mut encoded = Vec::with_capacity(proto.attributes.len());
        let mut attributes = Vec::with_capacity(proto.attributes.len());
        for attribute in &proto.attributes {
            let bytes = attribute.encode_to_vec();
            attributes.push((stable_id([&attribute.key]), stable_id([&bytes])));
            encoded.push(bytes);
        }
        encoded.sort_unstable();
        attributes.sort_unstable();
        Self { proto, key: stable_id(encoded), attributes }
    }

    pub fn attribute_hashes(&self) -> impl Iterator<Item = u64> {
        self.attributes.iter().map(|(_, hash)| *hash)
    }

    pub fn overlap_with(&self, other: &Self) -> Overlap {
        let mut shared = 0;
        for (name, hash) in &self.attributes {
            match other.attributes.binary_search_by_key(name, |(name, _)| *name) {
                Ok(index) if other.attributes[index].1 == *hash => shared += 1,
                Ok(_) => return Overlap::Differs,
                Err(_) => {}
            }
        }
        if shared == other.attributes.len() { Overlap::Adds } else { Overlap::Lacks }
    }

    /// Its `service.instance.id`, unless that is a loopback address, which every sidecar Collector gives its own pod.
    pub fn unique_id(&self) -> Option<&str> {
        self.given(names::SERVICE_INSTANCE).filter(|id| !is_loopback(id))
    }

    /// The `service.instance.id` of its exports.
    ///
    /// Prometheus tells servers apart by this alone, and would read the totals of two pods under one id as resets. The id
    /// depends on nothing but the resource, so it is the same in every run, whichever pod is heard first.
    pub fn exported_id(&self) -> String {
        let Some(id) = self.given(names::SERVICE_INSTANCE) else { return format!("{:016x}", self.key) };
        let place = PLACES.into_iter().find_map(|key| self.given(key)).filter(|_| is_loopback(id));
        match (place, self.given(NAMESPACE)) {
            (Some(place), Some(namespace)) => format!("{namespace}/{place}/{id}"),
            (Some(place), None) => format!("{place}/{id}"),
            (None, _) => id.to_owned(),
        }
    }

    pub fn identity(&self, translation: &ReceiverTranslation) -> TargetIdentity {
        let mut profile = translation.profile.clone();
        profile.role = self.given(names::ROLE).and_then(Role::named).or(profile.role);
        profile.model = self.given(names::MODEL).map(str::to_owned).or(profile.model);
        profile.operation = self.given(names::OPERATION).map(str::to_owned).or(profile.operation);
        profile.release = self.given(RELEASE).and_then(|release| release.parse().ok()).or(profile.release);

        let incoming = self.proto.attributes.iter().filter_map(|each| Some((each.key.clone(), Value::of(each)?)));
        let resource = translation.resource.iter().cloned().chain(incoming).collect();
        TargetIdentity { id: self.exported_id(), profile, resource }
    }

    fn given(&self, key: &str) -> Option<&str> {
        string_attribute(&self.proto.attributes, key)
    }
}

/// Whether `id` is an address that every machine has.
pub(super) fn is_loopback(id: &str) -> bool {
    let host = id.rsplit_once(':').map_or(id, |(host, _)| host).trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback() || address.is_unspecified())
}
