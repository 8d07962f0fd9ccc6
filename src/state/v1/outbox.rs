//! The unsent batches in format 1: a table of export requests by id, and a head that says which were sent.

use bytes::Bytes;
use prost::Message;
use serde::Deserialize;

use crate::state::records::{BatchKey, BatchRecord, RunRecord};
use crate::support::otlp::{Envelope, FlatPoint, Request, flatten, names, proto};
use crate::support::time::Nanos;

/// Leaves room to put batches before the first.
const FIRST_POSITION: u64 = 1 << 62;

#[derive(Deserialize)]
pub struct HeadV1 {
    not_before: Nanos,
    /// The batches at the front of the queue, in order. The rest are open and follow by id.
    batches: Vec<(u64, BatchStateV1)>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
enum BatchStateV1 {
    Open,
    Sealed,
    InDoubt,
}

#[derive(Default)]
pub struct MigratedOutbox {
    pub run: RunRecord,
    pub batches: Vec<(BatchKey, BatchRecord)>,
    /// The number of requests that could not be read.
    pub lost: usize,
}

/// `requests` are in the order of their ids. Without a head, any of them may have been sent.
pub fn migrate(head: Option<HeadV1>, mut requests: Vec<(u64, Bytes)>) -> MigratedOutbox {
    let front = head.as_ref().map_or(&[][..], |head| &head.batches);
    let places: foldhash::HashMap<u64, (usize, BatchStateV1)> =
        front.iter().enumerate().map(|(place, (id, state))| (*id, (place, *state))).collect();
    requests.sort_by_key(|(id, _)| places.get(id).map_or(usize::MAX, |(place, _)| *place));

    let mut migrated = MigratedOutbox::default();
    migrated.run.not_before = head.as_ref().map_or(0, |head| head.not_before);
    // Format 1 has no time of writing, and no record of its sources. The latest time in it stands in for the first.
    migrated.run.written_at = migrated.run.not_before.max(1);
    for (position, (id, request)) in (FIRST_POSITION..).zip(requests) {
        let is_in_doubt = head.is_none() || places.get(&id).is_some_and(|(_, state)| *state == BatchStateV1::InDoubt);
        let Ok([own, forwarded]) = part_by_sender(request) else {
            migrated.lost += 1;
            continue;
        };
        migrated.run.written_at = migrated.run.written_at.max(own.times.iter().copied().max().unwrap_or(0));
        for (is_forwarded, part) in [(false, own), (true, forwarded)] {
            let Some(oldest) = part.times.iter().copied().min() else { continue };
            let request = part.envelope.encode_to_vec().into();
            let record = BatchRecord { request, points: part.times.len() as u64, oldest, is_in_doubt };
            migrated.batches.push((BatchKey { is_forwarded, position }, record));
        }
    }
    migrated
}

#[derive(Default)]
struct Part {
    envelope: Envelope,
    /// Of each point.
    times: Vec<Nanos>,
}

/// The bridge's own resources, and other senders'. Format 1 mixed them, and only the scope tells them apart.
fn part_by_sender(request: Bytes) -> Result<[Part; 2], prost::DecodeError> {
    let mut own = Part::default();
    let mut forwarded = Part::default();
    for resource in Envelope::decode(request)?.resources {
        let points = flatten(Request { resource_metrics: vec![proto::ResourceMetrics::decode(resource.clone())?] });
        let is_own = |flat: &FlatPoint| flat.scope.scope.as_ref().is_some_and(|scope| scope.name == names::PRODUCT);
        let part = if points.iter().any(is_own) { &mut own } else { &mut forwarded };
        part.envelope.resources.push(resource);
        part.times.extend(points.iter().map(|flat| flat.point.time()));
    }
    Ok([own, forwarded])
}
