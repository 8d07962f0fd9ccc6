//! Finds the server that a scrape is from when it comes under resource attributes that have no server of their own.
//!
//! A processor that adds attributes may fail for a while, or be slow to learn of a new pod. Counting the two sets of
//! attributes apart would count the time in between twice.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::resource::{Overlap, SenderResource, is_loopback};
use super::scrape::{ClosedScrape, has_counts};
use super::sender::Sender;
use crate::support::time::{Nanos, SECOND};

/// How many servers a scrape is compared with, beginning with those that share its rarest attributes.
const MAX_CANDIDATES: usize = 1_000;

pub(super) enum Match {
    /// The key of the sender that has the server.
    Found(u64),
    /// The scrape may be from one of the servers that are missing theirs, but its counts do not say which.
    Unclear,
    NewServer,
}

/// What speaks for a scrape being from a certain server, the weakest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Evidence {
    /// The server has no scrape of its own at that time.
    Silent,
    /// Also, the counts look like its restart.
    Restarted,
    /// Also, the counts go on from its own.
    CountsFit,
    /// Both have the same instance id, and one that no other server has.
    SameId,
}

/// The senders that have an engine's server, by their attributes.
#[derive(Default)]
pub(super) struct ServerIndex {
    by_attribute: HashMap<u64, BTreeSet<u64>>,
}

impl ServerIndex {
    pub fn insert(&mut self, resource: &SenderResource) {
        for attribute in resource.attribute_hashes() {
            self.by_attribute.entry(attribute).or_default().insert(resource.key);
        }
    }

    pub fn remove(&mut self, resource: &SenderResource) {
        for attribute in resource.attribute_hashes() {
            if let Some(keys) = self.by_attribute.get_mut(&attribute) {
                keys.remove(&resource.key);
                if keys.is_empty() {
                    self.by_attribute.remove(&attribute);
                }
            }
        }
    }

    pub fn find(&self, sender: &Sender, closed: &ClosedScrape, senders: &HashMap<u64, Box<Sender>>) -> Match {
        if !has_counts(&closed.scrape.series) {
            let owner = sender.last_match.and_then(|last| last.owner);
            let has_server = |key: &u64| senders.get(key).is_some_and(|owner| owner.server.has_counts());
            return owner.filter(has_server).map_or(Match::NewServer, Match::Found);
        }
        let mut candidates = Vec::new();
        for owner in self.candidates(&sender.resource).iter().filter_map(|key| senders.get(key)) {
            if let Some(evidence) = evidence(sender, closed, owner) {
                candidates.push((evidence, owner));
            }
        }
        let distance = |owner: &Sender| owner.server.history.progress_to(&closed.scrape.series).distance();
        let fitting = candidates.iter().filter(|(evidence, _)| *evidence >= Evidence::CountsFit);
        if let Some((_, owner)) = fitting.min_by(|a, b| distance(a.1).total_cmp(&distance(b.1))) {
            return Match::Found(owner.resource.key);
        }
        if let [(Evidence::Restarted, owner)] = candidates[..] {
            return Match::Found(owner.resource.key);
        }
        let lacks_attributes_of = |owner: &Sender| sender.resource.overlap_with(&owner.resource) == Overlap::Lacks;
        if candidates.iter().any(|(_, owner)| lacks_attributes_of(owner)) { Match::Unclear } else { Match::NewServer }
    }

    fn candidates(&self, resource: &SenderResource) -> BTreeSet<u64> {
        let mut lists: Vec<_> = resource.attribute_hashes().filter_map(|hash| self.by_attribute.get(&hash)).collect();
        lists.sort_by_key(|keys| keys.len());
        lists.into_iter().flatten().take(MAX_CANDIDATES).copied().collect()
    }
}

fn evidence(sender: &Sender, closed: &ClosedScrape, owner: &Sender) -> Option<Evidence> {
    let differs = sender.resource.overlap_with(&owner.resource) == Overlap::Differs;
    let id = &sender.identity.id;
    let has_same_unique_id = *id == owner.identity.id && !is_loopback(id);
    if differs && !has_same_unique_id {
        return None;
    }
    if !differs && has_same_unique_id && sender.resource.unique_id().is_some() {
        return Some(Evidence::SameId);
    }

    // The scrapes of two servers are never more than half an interval apart.
    let interval = owner.assembler.interval().or(closed.interval);
    let too_near = interval.map_or(SECOND, |interval| interval / 4 * 3);
    let is_concurrent = |stamp: Nanos| owner.assembler.has_scrape_near(stamp, too_near);
    let previous = sender.last_match.filter(|last| last.owner.is_none_or(|key| key == owner.resource.key));
    if is_concurrent(closed.scrape.stamp) || previous.is_some_and(|last| is_concurrent(last.stamp)) {
        return None;
    }
    if owner.server.recognises(closed) {
        return (!differs || interval.is_some()).then_some(Evidence::CountsFit);
    }
    // With other attributes and other counts, it is another server that was given the same address.
    if differs {
        return None;
    }
    let progress = owner.server.history.progress_to(&closed.scrape.series);
    let has_restarted = progress.is_newer_process() || (progress.seems_restarted() && !progress.is_other_process());
    Some(if has_restarted { Evidence::Restarted } else { Evidence::Silent })
}
