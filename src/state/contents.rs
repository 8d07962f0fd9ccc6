//! What goes into the store, and what comes out of it.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::records::{BatchKey, BatchRecord, LedgerRecord, SenderRecord};
use crate::support::time::Nanos;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Table {
    Ledgers,
    Senders,
}

pub type RecordKey = (Table, String);

/// Each is a record of its table's type, in postcard. `None` deletes one.
pub type Records = HashMap<RecordKey, Option<Vec<u8>>>;

/// What one transaction writes.
#[derive(Default)]
pub struct Changes {
    pub records: Records,
    /// `None` deletes one.
    pub batches: BTreeMap<BatchKey, Option<BatchRecord>>,
    pub not_before: Nanos,
    /// The wall time.
    pub time: Nanos,
}

#[derive(Clone, Default)]
pub struct OutboxContents {
    pub batches: BTreeMap<BatchKey, BatchRecord>,
    pub not_before: Nanos,
    /// The wall time of the last commit; 0 for a new store.
    pub written_at: Nanos,
}

#[derive(Default)]
pub struct Contents {
    pub ledgers: HashMap<String, LedgerRecord>,
    pub senders: Vec<SenderRecord>,
    pub outbox: OutboxContents,
    /// The wall time of the earlier run's last commit, if no run can have counted a pod that started after it.
    pub last_run: Option<Nanos>,
}

/// What the store must know of the run that opens it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunDescription {
    /// The scheme, host and port that it exports to.
    pub destination: String,
    /// A hash of its Kubernetes sources. `None` if it has none, or shares their pods with other bridges.
    pub pod_sources: Option<u64>,
    pub has_receiver: bool,
}
