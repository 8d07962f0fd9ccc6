//! Merges unsent points: gives up time resolution, never totals.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use indexmap::IndexMap;
use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;

use super::batch::Batch;
use super::sum::absorb;
use crate::support::otlp::{AnyPoint, Envelope, FlatPoint, Nature, Request, flatten, names, proto, string_attribute};
use crate::support::time::{MILLISECOND, Nanos};

#[derive(Clone, Copy)]
pub(super) struct Horizon {
    /// A point from before this is too old to send.
    pub too_old: Nanos,
    /// A stream that has no point from this time on must get a new last one.
    pub stale: Nanos,
    /// When such a point ends.
    pub end: Nanos,
}

/// What a cumulative stream had counted before a restart that the destination will never hear of.
struct Carry {
    /// The start of the points that it is added to.
    epoch: Nanos,
    before: AnyPoint,
}

/// Carries by instance id and stream.
#[derive(Default)]
pub(super) struct Carries(HashMap<String, HashMap<Vec<u8>, Carry>>);

impl Carries {
    /// Adds to the new points of `instance` what its streams carry.
    pub fn apply(&mut self, instance: &str, parcel: Batch) -> Batch {
        let Some(carries) = self.0.get_mut(instance).filter(|carries| !carries.is_empty()) else { return parcel };
        let mut points = parcel.decode();
        for flat in &mut points {
            let key = stream_key(flat);
            match carries.get(&key) {
                Some(carry) if carry.epoch == flat.point.start() => drop(absorb(&mut flat.point, &carry.before)),
                Some(_) => drop(carries.remove(&key)),
                None => {}
            }
        }
        Batch::of(points).unwrap_or(parcel)
    }

    pub fn forget(&mut self, instance: &str) {
        self.0.remove(instance);
    }
}

/// A `ResourceMetrics` with all but its resource left out.
#[derive(Message)]
struct Addressee {
    #[prost(message, optional, tag = "1")]
    resource: Option<Resource>,
}

/// One parcel for each resource, and whether some point was moved to `horizon.end`.
pub(super) fn merge(
    parcels: impl Iterator<Item = Batch>,
    horizon: Horizon,
    carries: &mut Carries,
) -> (Vec<Batch>, bool) {
    let mut by_owner: IndexMap<(String, Vec<u8>), Vec<Bytes>> = IndexMap::new();
    for piece in parcels.flat_map(|parcel| Envelope::decode(parcel.bytes).unwrap_or_default().resources) {
        by_owner.entry(owner(&piece)).or_default().push(piece);
    }
    let mut moved = false;
    let mut merged = Vec::new();
    // One piece is decoded at a time, because decoded points take several times the room.
    for ((instance, _), pieces) in by_owner {
        let mut streams: IndexMap<Vec<u8>, Stream> = IndexMap::new();
        let mut resource = Arc::default();
        for piece in pieces {
            let resource_metrics = proto::ResourceMetrics::decode(piece).into_iter().collect();
            for flat in flatten(Request { resource_metrics }) {
                resource = flat.resource.clone();
                streams.entry(stream_key(&flat)).or_insert_with(|| Stream::new(&flat)).add(flat.point);
            }
        }
        let mut points = Vec::new();
        let mut containers = Containers::default();
        for (key, mut stream) in streams {
            if let Some(carry) = stream.carry_over_old_restarts(horizon) {
                carries.0.entry(instance.clone()).or_default().insert(key, carry);
            }
            moved |= stream.bring_up_to_date(horizon);
            let (scope, metric) = containers.shared(stream.scope, stream.metric);
            let flat =
                |point| FlatPoint { resource: resource.clone(), scope: scope.clone(), metric: metric.clone(), point };
            points.extend(stream.points.into_iter().map(flat));
        }
        merged.extend(Batch::of(points));
    }
    (merged, moved)
}

/// Backends know a target by its name and instance id, so a new `service.version` must not part its points.
fn owner(piece: &Bytes) -> (String, Vec<u8>) {
    let mut resource =
        Addressee::decode(piece.clone()).ok().and_then(|addressee| addressee.resource).unwrap_or_default();
    resource.attributes.retain(|attribute| attribute.key != names::SERVICE_VERSION);
    let instance = string_attribute(&resource.attributes, names::SERVICE_INSTANCE).unwrap_or_default();
    (instance.to_owned(), resource.encode_to_vec())
}

fn stream_key(flat: &FlatPoint) -> Vec<u8> {
    let mut attributes: Vec<_> = flat.point.attributes().iter().collect();
    attributes.sort_by_key(|attribute| &attribute.key);
    let mut key = flat.scope.encode_length_delimited_to_vec();
    prost::encoding::string::encode(1, &flat.metric.name, &mut key);
    key.push(flat.nature() as u8);
    attributes.into_iter().for_each(|attribute| prost::encoding::message::encode(2, attribute, &mut key));
    key
}

/// Makes equal scopes and metrics one, so that their points are nested together.
#[derive(Default)]
struct Containers {
    scopes: HashMap<Vec<u8>, Arc<proto::ScopeMetrics>>,
    metrics: HashMap<Vec<u8>, Arc<proto::Metric>>,
}

impl Containers {
    fn shared(
        &mut self,
        scope: Arc<proto::ScopeMetrics>,
        metric: Arc<proto::Metric>,
    ) -> (Arc<proto::ScopeMetrics>, Arc<proto::Metric>) {
        let scope = self.scopes.entry(scope.encode_to_vec()).or_insert(scope).clone();
        (scope, self.metrics.entry(metric.encode_to_vec()).or_insert(metric).clone())
    }
}

struct Stream {
    scope: Arc<proto::ScopeMetrics>,
    metric: Arc<proto::Metric>,
    nature: Nature,
    points: Vec<AnyPoint>,
}

impl Stream {
    fn new(flat: &FlatPoint) -> Self {
        Self { scope: flat.scope.clone(), metric: flat.metric.clone(), nature: flat.nature(), points: Vec::new() }
    }

    fn add(&mut self, mut point: AnyPoint) {
        if self.nature != Nature::Level && !point.has_value() {
            return;
        }
        let replaces = match (self.nature, &self.points[..]) {
            (_, []) => false,
            (Nature::Level, _) => true,
            (Nature::Delta, [.., last]) => absorb(&mut point, last),
            (Nature::Cumulative, [earlier @ .., last]) => {
                // A backend measures increases from the point that opens a start, so that one stays.
                let is_first = earlier.last().is_none_or(|before| before.start() != last.start());
                let opens = is_first && (last.value() == 0.0 || last.start() == last.time());
                last.start() == point.start() && !opens
            }
        };
        if replaces {
            self.points.pop();
        }
        self.points.push(point);
    }

    /// Hides the restarts that are too old to tell of, by adding what was counted before them to what came after.
    fn carry_over_old_restarts(&mut self, horizon: Horizon) -> Option<Carry> {
        let mut carry = None;
        let is_old_restart = |pair: &[AnyPoint]| pair[0].start() != pair[1].start() && pair[0].time() < horizon.too_old;
        while let Some(at) =
            self.points.windows(2).position(is_old_restart).filter(|_| self.nature == Nature::Cumulative)
        {
            let before = self.points.remove(at);
            let epoch = self.points[at].start();
            let reaches_the_end = self.points.last().is_some_and(|last| last.start() == epoch);
            for point in self.points[at..].iter_mut().take_while(|point| point.start() == epoch) {
                absorb(point, &before);
            }
            carry = reaches_the_end.then_some(Carry { epoch, before });
        }
        carry
    }

    /// True if the last point had to be moved to the horizon's end.
    fn bring_up_to_date(&mut self, horizon: Horizon) -> bool {
        let is_stale = |point: &AnyPoint| point.time() < horizon.stale.max(horizon.too_old);
        if self.nature == Nature::Level {
            // An old level says nothing about now.
            self.points.retain(|point| !is_stale(point));
            return false;
        }
        let mut next_time = horizon.end + MILLISECOND;
        let moved = self.points.last().is_some_and(is_stale);
        for (from_the_end, point) in self.points.iter_mut().rev().enumerate() {
            if point.time() < horizon.too_old || (from_the_end == 0 && moved) {
                let time = next_time.saturating_sub(MILLISECOND).max(point.time());
                point.set_times(point.start(), time);
            }
            next_time = point.time();
        }
        moved
    }
}
