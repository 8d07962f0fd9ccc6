//! The queued streams of one instance.
//!
//! Backends know an instance by its `service.instance.id`, whatever its other attributes are, so all of its points are
//! put in order together.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use indexmap::IndexMap;
use prost::Message;

use super::stream::{Sample, Stream, continues};
use crate::output::batch::{Batch, have_one_resource};
use crate::output::stream_key::{decode_attributes, encode_attributes};
use crate::support::otlp::{AnyPoint, FlatPoint, Nature, Request, flatten, proto};
use crate::support::time::{MILLISECOND, Nanos};

/// Decoded points take several times the room of encoded ones, so only this many are made at once.
const POINTS_AT_ONCE: usize = 1_000;

/// The times between which a destination takes points.
#[derive(Clone, Copy)]
pub struct FreshTimes {
    pub earliest: Nanos,
    pub latest: Nanos,
    /// Where an instance's points end if its last one is outside those.
    pub end: Nanos,
    /// Earlier merges have moved points to times up to this one.
    pub moved_until: Nanos,
}

impl FreshTimes {
    fn contains(self, time: Nanos) -> bool {
        (self.earliest..=self.latest).contains(&time)
    }
}

/// Gives equal values one number, and one copy.
#[derive(Default)]
struct Interner<T> {
    values: IndexMap<Vec<u8>, Arc<T>>,
    /// Neighbouring points share their containers, so most need no look-up.
    last: Option<(Arc<T>, usize)>,
}

impl<T: Message> Interner<T> {
    fn number_of(&mut self, value: &Arc<T>) -> usize {
        if let Some((last, number)) = &self.last
            && Arc::ptr_eq(last, value)
        {
            return *number;
        }
        let entry = self.values.entry(value.encode_to_vec());
        let number = entry.index();
        entry.or_insert_with(|| value.clone());
        self.last = Some((value.clone(), number));
        number
    }
}

#[derive(PartialEq, Eq, Hash)]
struct StreamKey {
    resource: usize,
    scope: usize,
    metric: usize,
    attributes: Vec<u8>,
}

#[derive(Default)]
struct Containers {
    resources: Interner<proto::ResourceMetrics>,
    scopes: Interner<proto::ScopeMetrics>,
    metrics: Interner<proto::Metric>,
}

impl Containers {
    fn flat_point(&self, key: &StreamKey, mut point: AnyPoint) -> FlatPoint {
        *point.attributes_mut() = decode_attributes(&key.attributes);
        FlatPoint {
            resource: self.resources.values[key.resource].clone(),
            scope: self.scopes.values[key.scope].clone(),
            metric: self.metrics.values[key.metric].clone(),
            point,
        }
    }
}

/// One stream, for those who decide whether it stays.
pub(super) struct StreamView<'a> {
    pub stream: &'a Stream,
    /// The time of the last point that its resource counted in.
    pub last_scrape: Nanos,
    key: &'a StreamKey,
    containers: &'a Containers,
}

impl StreamView<'_> {
    /// About the room that it takes in the queue.
    pub fn bytes(&self) -> usize {
        let numbers = |point: &AnyPoint| match point {
            AnyPoint::Number(point) => point.encoded_len(),
            AnyPoint::Histogram(point) => point.encoded_len(),
            AnyPoint::Exponential(point) => point.encoded_len(),
            AnyPoint::Summary(point) => point.encoded_len(),
        };
        self.stream.samples.iter().map(|sample| self.key.attributes.len() + numbers(&sample.point)).sum()
    }

    /// `point` with this stream's attributes and containers.
    pub fn flat_point(&self, point: AnyPoint) -> FlatPoint {
        self.containers.flat_point(self.key, point)
    }
}

#[derive(Default)]
pub(super) struct Instance {
    containers: Containers,
    streams: IndexMap<StreamKey, Stream>,
}

impl Instance {
    /// Merges encoded `ResourceMetrics`, which are in the order of the queue.
    ///
    /// The bridge's own points enter the queue in order. Other senders' may not, and a late total must not pass for a
    /// restart, so `is_forwarded` leaves those out.
    pub fn merge(resources: Vec<Bytes>, max_samples: usize, is_forwarded: bool) -> Self {
        let mut instance = Self::default();
        for (arrival, resource) in resources.into_iter().enumerate() {
            let resource_metrics = proto::ResourceMetrics::decode(resource).into_iter().collect();
            for flat in flatten(Request { resource_metrics }) {
                let stream = instance.stream_of(&flat);
                let mut point = flat.point;
                let is_late = stream.last().is_some_and(|last| point.time() <= last.time());
                if is_forwarded && is_late && stream.nature == Nature::Cumulative {
                    continue;
                }
                *point.attributes_mut() = Vec::new();
                stream.add(Sample { arrival, point }, max_samples);
            }
        }
        instance
    }

    fn stream_of(&mut self, flat: &FlatPoint) -> &mut Stream {
        let key = StreamKey {
            resource: self.containers.resources.number_of(&flat.resource),
            scope: self.containers.scopes.number_of(&flat.scope),
            metric: self.containers.metrics.number_of(&flat.metric),
            attributes: encode_attributes(flat.point.attributes()),
        };
        // A summary's count and sum are cumulative.
        let nature = if matches!(flat.point, AnyPoint::Summary(_)) { Nature::Cumulative } else { flat.nature() };
        self.streams.entry(key).or_insert_with(|| Stream::new(nature))
    }

    /// About the room that its resources, scopes and metrics take without their points.
    pub fn container_bytes(&self) -> usize {
        let Containers { resources, scopes, metrics } = &self.containers;
        resources.values.keys().chain(scopes.values.keys()).chain(metrics.values.keys()).map(Vec::len).sum()
    }

    /// Keeps the streams for which `stays` holds. It is asked in the order in which they first appeared.
    pub fn retain(&mut self, mut stays: impl FnMut(StreamView) -> bool) {
        let mut last_scrapes = vec![0; self.containers.resources.values.len()];
        for (key, stream) in self.streams.iter().filter(|(_, stream)| stream.nature != Nature::Level) {
            let time = stream.last().map_or(0, AnyPoint::time);
            last_scrapes[key.resource] = last_scrapes[key.resource].max(time);
        }
        let containers = &self.containers;
        self.streams.retain(|key, stream| {
            stays(StreamView { stream, last_scrape: last_scrapes[key.resource], key, containers })
        });
    }

    /// Keeps only the last point of each cumulative stream. Gives the number of dropped points whose counts the last
    /// ones may not make up for.
    pub fn keep_last_totals(&mut self) -> usize {
        let mut lost = 0;
        for stream in self.streams.values_mut() {
            let count = stream.samples.len();
            match stream.nature {
                Nature::Level => stream.samples.clear(),
                Nature::Delta => {
                    lost += count;
                    stream.samples.clear();
                }
                Nature::Cumulative => {
                    lost += count.saturating_sub(1);
                    stream.samples.drain(..count.saturating_sub(1));
                }
            }
        }
        lost
    }

    /// Whether the last point that counts is fresh.
    pub fn ends_within(&self, fresh: FreshTimes) -> bool {
        self.counting_order().last().is_some_and(|(_, time)| fresh.contains(*time))
    }

    /// Drops the cumulative points that are not fresh, and gives the number of those that ended a lifetime.
    pub fn drop_old_totals(&mut self, fresh: FreshTimes) -> usize {
        let mut lost = 0;
        for stream in self.streams.values_mut().filter(|stream| stream.nature == Nature::Cumulative) {
            for (index, sample) in stream.samples.iter().enumerate() {
                let goes_on = stream.samples.get(index + 1).is_some_and(|next| continues(&sample.point, &next.point));
                if !goes_on && !fresh.contains(sample.point.time()) {
                    lost += 1;
                }
            }
            stream.samples.retain(|sample| fresh.contains(sample.point.time()));
        }
        lost
    }

    /// Gives all points times that the destination takes. If a point that counts is outside them, all such points move
    /// to just before the last one, a millisecond apart and in the same order.
    pub fn move_to(&mut self, fresh: FreshTimes) {
        for stream in self.streams.values_mut().filter(|stream| stream.nature == Nature::Level) {
            // An old level says nothing about now.
            stream.samples.retain(|sample| fresh.contains(sample.point.time()));
        }
        let order = self.counting_order();
        let Some((_, last_time)) = order.last().copied() else { return };
        if order.iter().all(|(_, time)| fresh.contains(*time)) {
            return;
        }
        let end = if fresh.contains(last_time) { last_time } else { fresh.end };
        let new_times: HashMap<(usize, Nanos), Nanos> = (order.into_iter().rev().zip(0..))
            .map(|(place, steps_back)| (place, end.saturating_sub(steps_back * MILLISECOND)))
            .collect();
        let has_one_resource = self.containers.resources.values.len() == 1;
        for stream in self.streams.values_mut() {
            let follows_another_delta = !has_one_resource || stream.samples.len() > 1;
            for sample in &mut stream.samples {
                if stream.nature != Nature::Level {
                    let time = new_times[&(sample.arrival, sample.point.time())];
                    let mut start = sample.point.start().min(time);
                    if stream.nature == Nature::Delta && follows_another_delta {
                        // The delta before it has moved too, and the two must not overlap.
                        start = time.saturating_sub(MILLISECOND);
                    } else if stream.nature == Nature::Delta && start < fresh.moved_until {
                        // An earlier merge may have moved the delta before it.
                        start = fresh.moved_until.min(time.saturating_sub(MILLISECOND));
                    }
                    sample.point.set_times(start, time);
                }
                // From here on the times alone give the order.
                sample.arrival = 0;
            }
        }
    }

    /// Each arrival and time at which some point counts, in order.
    fn counting_order(&self) -> Vec<(usize, Nanos)> {
        let counting = self.streams.values().filter(|stream| stream.nature != Nature::Level);
        let samples = counting.flat_map(|stream| &stream.samples);
        let mut order: Vec<_> = samples.map(|sample| (sample.arrival, sample.point.time())).collect();
        order.sort_unstable();
        order.dedup();
        order
    }

    /// Batches of which none reaches back before the one before it; see [`Batch::decode`].
    pub fn into_batches(self) -> Vec<Batch> {
        let mut samples: Vec<(&StreamKey, &Sample)> = Vec::new();
        for (key, stream) in &self.streams {
            samples.extend(stream.samples.iter().map(|sample| (key, sample)));
        }
        samples.sort_by_key(|(_, sample)| (sample.arrival, sample.point.time()));
        let mut batches = Vec::new();
        let mut points: Vec<FlatPoint> = Vec::new();
        for (key, sample) in samples {
            let flat = self.containers.flat_point(key, sample.point.clone());
            let follows_on =
                |last: &FlatPoint| have_one_resource(last, &flat) && last.point.time() <= flat.point.time();
            if points.len() >= POINTS_AT_ONCE || !points.last().is_none_or(follows_on) {
                batches.extend(Batch::of(std::mem::take(&mut points)));
            }
            points.push(flat);
        }
        batches.extend(Batch::of(points));
        batches
    }
}
