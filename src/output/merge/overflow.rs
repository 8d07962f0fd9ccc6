//! Streams that take the counts of others for which the queue has no room.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use indexmap::map::Entry;
use xxhash_rust::xxh3::xxh3_64;

use super::sum::{absorb, zero_like};
use crate::output::batch::Batch;
use crate::output::own_resource::BridgeIdentity;
use crate::output::stream_key::{encode_attributes, stream_hash};
use crate::support::otlp::common::KeyValue;
use crate::support::otlp::{FlatPoint, Nature, Value, names, proto, string_attribute};
use crate::support::time::{MILLISECOND, Nanos};

const PURPOSE: &str = "overflow";

/// The starts of the names of resource attributes that tell one replica from another.
const OF_ONE_REPLICA: [&str; 10] = [
    "container.",
    "host.",
    "k8s.node.",
    "k8s.pod.ip",
    "k8s.pod.name",
    "k8s.pod.uid",
    "k8s.replicaset.",
    "server.",
    names::SERVICE_INSTANCE,
    names::SERVICE_VERSION,
];

/// Point attributes with few values, without which a total would change its meaning.
const ALWAYS_KEPT: [&str; 3] = ["gen_ai.token.type", names::PROVIDER, names::ROLE];
const USUALLY_KEPT: [&str; 4] = [names::MODEL, names::OPERATION, names::ERROR_TYPE, "inference.finish_reason"];

/// What an overflow stream still tells apart. Each level is used once the one before has run out of streams.
#[derive(Clone, Copy, PartialEq)]
enum Detail {
    Workload,
    Model,
    Instrument,
}

pub(super) struct Overflow<'a> {
    bridge: &'a BridgeIdentity,
    streams_for_each_detail: usize,
    /// The hashes of all overflow streams in the queue.
    known: HashSet<u64>,
    /// What this merge adds to each.
    totals: IndexMap<u64, FlatPoint>,
    /// By their encoded attributes, so that the points of one resource are nested together.
    resources: HashMap<Vec<u8>, Arc<proto::ResourceMetrics>>,
}

impl<'a> Overflow<'a> {
    pub fn new(bridge: &'a BridgeIdentity, streams_for_each_detail: usize) -> Self {
        Self {
            bridge,
            streams_for_each_detail,
            known: HashSet::default(),
            totals: IndexMap::new(),
            resources: HashMap::default(),
        }
    }

    pub fn is_own_instance(&self, instance: &str) -> bool {
        instance.starts_with(&self.bridge.instance_for(PURPOSE))
    }

    /// Takes note of a point that an earlier merge made.
    pub fn note_queued(&mut self, flat: &FlatPoint) {
        self.known.insert(stream_hash(flat));
    }

    /// Adds an increase to the overflow stream for its stream. False if there is none.
    pub fn add(&mut self, mut increase: FlatPoint) -> bool {
        if zero_like(&increase.point).is_none() {
            return false;
        }
        let attributes = increase.resource_attributes().to_vec();
        increase.point.attributes_mut().retain(|attribute| attribute.key != names::OVERFLOW);
        increase.point.attributes_mut().push(Value::Boolean(true).under(names::OVERFLOW));
        for (detail, levels) in [(Detail::Workload, 1), (Detail::Model, 2), (Detail::Instrument, 3)] {
            let kept = self.resource_attributes(&attributes, detail);
            let encoded = encode_attributes(&kept);
            increase.resource = match self.resources.get(&encoded) {
                Some(resource) => resource.clone(),
                // Prometheus tells resources apart by their instance ids alone.
                None => self.bridge.resource_for(&format!("{PURPOSE}-{:016x}", xxh3_64(&encoded)), kept),
            };
            increase.point.attributes_mut().retain(|attribute| keeps_point_attribute(&attribute.key, detail));
            let hash = stream_hash(&increase);
            if self.known.contains(&hash) || self.known.len() < levels * self.streams_for_each_detail {
                self.known.insert(hash);
                self.resources.insert(encoded, increase.resource.clone());
                return self.add_to_total(hash, increase);
            }
        }
        false
    }

    fn add_to_total(&mut self, hash: u64, increase: FlatPoint) -> bool {
        match self.totals.entry(hash) {
            Entry::Occupied(mut total) => absorb(&mut total.get_mut().point, &increase.point),
            Entry::Vacant(place) => {
                place.insert(increase);
                true
            }
        }
    }

    fn resource_attributes(&self, original: &[KeyValue], detail: Detail) -> Vec<KeyValue> {
        let is_of_one_replica = |key: &str| OF_ONE_REPLICA.iter().any(|start| key.starts_with(start));
        match detail {
            Detail::Workload => original.iter().filter(|each| !is_of_one_replica(&each.key)).cloned().collect(),
            Detail::Model => {
                let service = string_attribute(original, names::SERVICE_NAME).unwrap_or(names::PRODUCT);
                self.bridge.attributes_of_service(service)
            }
            Detail::Instrument => self.bridge.attributes_of_service(names::PRODUCT),
        }
    }

    /// What was added, as counted in the millisecond after `start`.
    ///
    /// A cumulative total is a lifetime of its own, from a zero, so it is right whatever was sent before.
    pub fn into_batch(self, start: Nanos) -> Option<Batch> {
        let mut points = Vec::new();
        for mut total in self.totals.into_values() {
            if total.nature() == Nature::Cumulative
                && let Some(mut zero) = zero_like(&total.point)
            {
                zero.set_times(start, start);
                points.push(FlatPoint { point: zero, ..total.clone() });
            }
            total.point.set_times(start, start + MILLISECOND);
            points.push(total);
        }
        Batch::of(points)
    }
}

fn keeps_point_attribute(key: &str, detail: Detail) -> bool {
    key == names::OVERFLOW
        || ALWAYS_KEPT.contains(&key)
        || (detail != Detail::Instrument && USUALLY_KEPT.contains(&key))
}
