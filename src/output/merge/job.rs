//! One merge of a queue's unsent batches.

use bytes::Bytes;
use foldhash::HashSet;
use indexmap::IndexMap;
use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;

use super::instance::{FreshTimes, Instance, StreamView};
use super::overflow::Overflow;
use crate::output::batch::Batch;
use crate::output::own_resource::BridgeIdentity;
use crate::support::otlp::{Envelope, Nature, Request, flatten, names, proto, string_attribute};
use crate::support::time::Nanos;

/// A cumulative stream keeps 16 lifetimes apart, and an overflow stream, which gains one at each merge, two.
const MAX_SAMPLES: usize = 32;
const MAX_OVERFLOW_SAMPLES: usize = 4;

/// All that a merge needs to know of the outbox.
pub struct MergeRules {
    pub bridge: BridgeIdentity,
    /// The points are other senders'.
    pub is_forwarded: bool,
    /// Another bridge may go on with the streams of a target that this one has given up.
    pub targets_are_shared: bool,
    /// The bytes that streams which have ended may take. For other senders it covers all streams.
    pub room: usize,
    /// The instances that will send no more points.
    pub departed: HashSet<String>,
    /// The instances of which the destination has had no point from this run.
    pub never_sent: HashSet<String>,
    /// The wall time of the last request that the destination may have stored.
    pub last_sent: Nanos,
    pub fresh: FreshTimes,
    /// Whether points are moved to fresh times. That waits until they are about to be sent.
    pub moves_points: bool,
    /// The time for new overflow points.
    pub overflow_time: Nanos,
}

/// Work that takes time in proportion to the queue. Its result goes to [`crate::output::Outbox::finish_merge`].
pub struct MergeJob {
    pub(in crate::output) batches: Vec<Batch>,
    pub(in crate::output) rules: MergeRules,
}

#[derive(Default)]
pub struct Merged {
    pub(in crate::output) batches: Vec<Batch>,
    /// Points whose counts are lost.
    pub(in crate::output) lost: usize,
    /// Points whose counts went to overflow streams.
    pub(in crate::output) overflowed: usize,
    /// The departed instances of which nothing is left in the batches.
    pub(in crate::output) gone: HashSet<String>,
}

impl MergeJob {
    pub fn run(self) -> Merged {
        let Self { batches, rules } = self;
        let mut merger = Merger {
            rules: &rules,
            room: rules.room,
            overflow: Overflow::new(&rules.bridge, (rules.room / 2048).max(128)),
            merged: Merged { gone: rules.departed.clone(), ..Merged::default() },
        };
        let (mut overflow_instances, others): (IndexMap<_, _>, IndexMap<_, _>) =
            by_instance(batches).into_iter().partition(|(id, _)| merger.overflow.is_own_instance(id));
        for resource in overflow_instances.values().flatten() {
            let resource_metrics = proto::ResourceMetrics::decode(resource.clone()).into_iter().collect();
            for flat in flatten(Request { resource_metrics }) {
                merger.overflow.note_queued(&flat);
            }
        }
        // One instance is decoded at a time, because decoded points take several times the room.
        for (id, resources) in others {
            merger.merge_instance(&id, resources);
        }

        let Merger { overflow, mut merged, .. } = merger;
        for (id, resources) in by_instance(overflow.into_batch(rules.overflow_time)) {
            overflow_instances.entry(id).or_default().extend(resources);
        }
        for resources in overflow_instances.into_values() {
            let mut instance = Instance::merge(resources, MAX_OVERFLOW_SAMPLES, false);
            if rules.moves_points {
                instance.move_to(rules.fresh);
            }
            merged.batches.extend(instance.into_batches());
        }
        if rules.moves_points {
            // So many points that they reach back before the fresh times must not be moved again and again.
            for batch in &mut merged.batches {
                batch.oldest = batch.oldest.max(rules.fresh.earliest);
            }
        }
        merged
    }
}

struct Merger<'a> {
    rules: &'a MergeRules,
    /// What is left of [`MergeRules::room`].
    room: usize,
    overflow: Overflow<'a>,
    merged: Merged,
}

impl Merger<'_> {
    fn merge_instance(&mut self, id: &str, resources: Vec<Bytes>) {
        let rules = self.rules;
        let mut instance = Instance::merge(resources, MAX_SAMPLES, rules.is_forwarded);
        let has_departed = rules.departed.contains(id);
        if has_departed || rules.is_forwarded {
            self.room = self.room.saturating_sub(instance.container_bytes());
        }
        instance.retain(|view| self.stays(&view, has_departed, rules.never_sent.contains(id)));
        if rules.moves_points {
            if rules.targets_are_shared && !instance.ends_within(rules.fresh) {
                // At a fresh time an old total could follow another bridge's newer one, and pass for a restart.
                self.merged.lost += instance.drop_old_totals(rules.fresh);
            }
            instance.move_to(rules.fresh);
        }
        let batches = instance.into_batches();
        if !batches.is_empty() {
            self.merged.gone.remove(id);
        }
        self.merged.batches.extend(batches);
    }

    /// Whether the stream keeps its place. If not, its counts go to an overflow stream where that is safe.
    ///
    /// Streams that are still scraped always stay: there are no more of them than the bridge holds anyway.
    fn stays(&mut self, view: &StreamView, has_departed: bool, was_never_sent: bool) -> bool {
        let rules = self.rules;
        let stream = view.stream;
        let Some(last) = stream.last() else { return false };
        let is_silent = stream.nature != Nature::Cumulative && last.time() < rules.fresh.earliest;
        let has_ended = has_departed || is_silent || last.time() < view.last_scrape || !last.has_value();
        if !has_ended && !rules.is_forwarded {
            return true;
        }
        if let Some(left) = self.room.checked_sub(view.bytes()) {
            self.room = left;
            return true;
        }
        self.room = 0;

        if stream.nature == Nature::Cumulative {
            // If a stream that the destination knows ever goes on, its next total holds these counts again.
            if rules.is_forwarded || (rules.targets_are_shared && has_departed) {
                self.merged.lost += stream.samples.len();
                return false;
            }
            let first = &stream.samples[0].point;
            let opens_here = first.value() == 0.0 || first.start() > rules.last_sent;
            if !was_never_sent && !opens_here {
                return true;
            }
        }
        match self.add_to_overflow(view) {
            Some(()) if stream.nature == Nature::Level => {}
            Some(()) => self.merged.overflowed += stream.samples.len(),
            None => self.merged.lost += stream.samples.len(),
        }
        false
    }

    /// `None` if some of the stream's counts found no place.
    fn add_to_overflow(&mut self, view: &StreamView) -> Option<()> {
        for increase in view.stream.increases()? {
            if increase.value() != 0.0 && !self.overflow.add(view.flat_point(increase)) {
                return None;
            }
        }
        Some(())
    }
}

/// What can safely be sent at another time, of batches that the destination may have: the last point of each
/// cumulative stream. An earlier one would pass for a restart, and a delta would count twice.
///
/// Also gives the number of points whose counts are lost if the destination does not have them.
pub fn keep_last_totals(batches: Vec<Batch>) -> (Vec<Batch>, usize) {
    let mut kept = Vec::new();
    let mut lost = 0;
    for resources in by_instance(batches).into_values() {
        let mut instance = Instance::merge(resources, MAX_SAMPLES, false);
        lost += instance.keep_last_totals();
        kept.extend(instance.into_batches());
    }
    (kept, lost)
}

/// A `ResourceMetrics` with all but its resource left out.
#[derive(Message)]
struct ResourceOnly {
    #[prost(message, optional, tag = "1")]
    resource: Option<Resource>,
}

/// The encoded `ResourceMetrics` of each `service.instance.id`, in order.
fn by_instance(batches: impl IntoIterator<Item = Batch>) -> IndexMap<String, Vec<Bytes>> {
    let mut instances: IndexMap<String, Vec<Bytes>> = IndexMap::new();
    for batch in batches {
        for encoded in Envelope::decode(batch.bytes).unwrap_or_default().resources {
            let resource = ResourceOnly::decode(encoded.clone()).unwrap_or_default().resource.unwrap_or_default();
            let id = string_attribute(&resource.attributes, names::SERVICE_INSTANCE).unwrap_or_default();
            instances.entry(id.to_owned()).or_default().push(encoded);
        }
    }
    instances
}
