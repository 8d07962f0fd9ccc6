//! Which targets the fleet has, and what becomes of their state when they come, go or change.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tracing::warn;

use super::member::{Key, Member};
use super::recent_addresses::RecentAddresses;
use crate::health::HealthRegistry;
use crate::input::discovery::Target;
use crate::output::Sink;
use crate::pipeline::ledger::Ledger;
use crate::state::records::LedgerRecord;
use crate::support::sync::locked;
use crate::support::text::printable;
use crate::support::time::{self, Nanos};

/// What an earlier run left in the store.
#[derive(Default)]
pub struct StoredTargets {
    /// By server.
    pub ledgers: HashMap<String, LedgerRecord>,
    /// When that run ended, if it would have known of every pod that had started by then.
    pub last_run: Option<Nanos>,
}

/// The differences that an inventory makes.
#[derive(Default)]
pub(super) struct Turnover {
    pub arrived: Vec<Key>,
    /// Still among the members, until they are removed.
    pub leaving: Vec<Key>,
}

pub(super) struct Roster {
    pub members: HashMap<Key, Box<Member>>,
    last_key: Key,
    /// Kept until their targets are found or known to be gone.
    stored: StoredTargets,
    recent_addresses: RecentAddresses,
    sink: Arc<dyn Sink>,
    registry: Arc<HealthRegistry>,
}

impl Roster {
    pub fn new(stored: StoredTargets, sink: Arc<dyn Sink>, registry: Arc<HealthRegistry>) -> Self {
        let recent_addresses = RecentAddresses::default();
        Self { members: HashMap::default(), last_key: 0, stored, recent_addresses, sink, registry }
    }

    /// State follows the server, whatever instance id its points get.
    pub fn update(&mut self, targets: Vec<Target>) -> Turnover {
        let mut former: HashMap<Arc<str>, Key> =
            self.members.iter().map(|(key, member)| (member.server.clone(), *key)).collect();
        let mut servers = HashSet::default();
        let mut changed = Vec::new();
        let mut newcomers = Vec::new();
        for target in targets {
            let server = unique_server(&target, &mut servers);
            match former.remove(&server).and_then(|key| Some((key, self.members.get_mut(&key)?))) {
                Some((_, member)) if *member.target == target => member.is_leaving = false,
                Some((key, _)) => changed.push((key, target)),
                None => newcomers.push((server, target)),
            }
        }

        let leaving: Vec<Key> = former.into_values().collect();
        let renamed = changed.iter().filter(|(key, target)| self.members[key].id() != target.identity.id);
        let giving_up_id = leaving.iter().chain(renamed.map(|(key, _)| key));
        let freed_ids: HashSet<String> = giving_up_id.map(|key| self.members[key].id().to_owned()).collect();
        locked(&self.registry.targets).retain(|id, _| !freed_ids.contains(&**id));
        for key in &leaving {
            let member = &self.members[key];
            self.recent_addresses.add(&member.target, member.last_good, time::monotonic());
        }
        self.recent_addresses.sweep(time::monotonic());

        for (key, target) in changed {
            let Some(member) = self.members.get_mut(&key) else { continue };
            if member.id() != target.identity.id {
                self.sink.forget(member.id());
                member.note_new_id();
            }
            member.target = target.into();
            member.is_leaving = false;
            member.start_over();
            member.introduce(&self.registry);
        }
        let arrived = newcomers.into_iter().map(|(server, target)| self.admit(server, target)).collect();
        Turnover { arrived, leaving }
    }

    /// Every source has answered, so the stored servers that were not listed are gone.
    pub fn forget_unlisted(&mut self) {
        for (server, record) in std::mem::take(&mut self.stored).ledgers {
            if !record.tracker.held.is_empty() {
                warn!(
                    "{}: the server is gone, so the pages that the last run held back are left out",
                    printable(&server)
                );
            }
            self.sink.forget_ledger(&server);
        }
    }

    fn admit(&mut self, server: Arc<str>, target: Target) -> Key {
        let record = self.take_stored(&server, &target).filter(|_| !target.shared);
        let uncounted_after = match &record {
            None => self.stored.last_run,
            // The last run saw the container start, and stopped before it got a page from it.
            Some(record) => (record.tracker.is_owned && record.tracker.current.is_none()).then_some(0),
        };
        let predecessor_last_good = self.recent_addresses.last_good_at(&target);

        let mut member = Member::new(server, target, record.map(Ledger::from_record).unwrap_or_default());
        member.uncounted_after = uncounted_after;
        member.predecessor_last_good = predecessor_last_good;
        member.introduce(&self.registry);
        self.last_key += 1;
        self.members.insert(self.last_key, member.into());
        self.last_key
    }

    fn take_stored(&mut self, server: &str, target: &Target) -> Option<LedgerRecord> {
        if let Some(record) = self.stored.ledgers.remove(server) {
            return Some(record);
        }
        let id = &target.identity.id;
        self.stored.ledgers.get(id).filter(|record| record.is_keyed_by_instance_id)?;
        let record = self.stored.ledgers.remove(id)?;
        // Both changes are in one commit, so a kill leaves the record under one key or the other.
        self.sink.submit(id, None, Some((server, &Ledger::from_record(record.clone()))));
        self.sink.forget_ledger(id);
        Some(record)
    }
}

/// Two targets may have one address and differ in their credentials.
fn unique_server(target: &Target, taken: &mut HashSet<Arc<str>>) -> Arc<str> {
    let mut server: Arc<str> = target.server_key().into();
    if taken.contains(&server) {
        server = format!("{server} as {}", target.identity.id).into();
    }
    taken.insert(server.clone());
    server
}
