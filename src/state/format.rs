//! The tables of the store.
//!
//! - `meta`: `version`, four bytes, little-endian; `head`, a [`Head`] in postcard.
//! - `ledgers`: instance id to its ledger in postcard.
//! - `senders`: the hash of a resource that sends to the receiver, to its [`SenderState`].
//! - `parcels`: id to an OTLP export request in protobuf.

use std::path::Path;

use foldhash::{HashMap, HashSet};
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};
use serde::{Deserialize, Serialize};

use crate::input::receive::SenderState;
use crate::output::{Batch, BatchState, Snapshot};
use crate::pipeline::ledger::Ledger;
use crate::support::otlp::decode_points;
use crate::support::time::Nanos;

pub const FORMAT_VERSION: u32 = 1;

const META: TableDefinition<&str, &[u8]> = TableDefinition::new("meta");
const LEDGERS: TableDefinition<&str, &[u8]> = TableDefinition::new("ledgers");
const SENDERS: TableDefinition<&str, &[u8]> = TableDefinition::new("senders");
const PARCELS: TableDefinition<u64, &[u8]> = TableDefinition::new("parcels");
const CACHE_BYTES: usize = 2 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Table {
    Ledgers,
    Senders,
}

pub type RecordKey = (Table, String);

/// `None` deletes one.
pub type Records = HashMap<RecordKey, Option<Vec<u8>>>;

#[derive(Default)]
pub struct Changes {
    pub records: Records,
    pub outbox: Snapshot,
}

#[derive(Default)]
pub struct Contents {
    pub ledgers: HashMap<String, Ledger>,
    pub senders: Vec<SenderState>,
    pub outbox: Snapshot,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Head {
    not_before: Nanos,
    /// The parcels at the front of the queue, in order. The rest are open and follow by id.
    batches: Vec<(u64, BatchState)>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("{0}")]
    Disk(std::io::Error),
    #[error("{0}")]
    Damaged(String),
    #[error("it has format version {0}")]
    Newer(u32),
}

impl<E: Into<redb::Error>> From<E> for Fault {
    fn from(error: E) -> Self {
        use std::io::ErrorKind::{InvalidData, UnexpectedEof};
        match error.into() {
            redb::Error::Io(error) if !matches!(error.kind(), InvalidData | UnexpectedEof) => Self::Disk(error),
            error => Self::Damaged(error.to_string()),
        }
    }
}

fn damaged(error: impl ToString) -> Fault {
    Fault::Damaged(error.to_string())
}

pub(super) struct Tables {
    database: Database,
    parcels: HashSet<u64>,
    head: Option<Head>,
}

impl Tables {
    pub fn create(path: &Path) -> Result<Self, Fault> {
        let database = Database::builder().set_cache_size(CACHE_BYTES).create(path)?;
        let mut tables = Self { database, parcels: HashSet::default(), head: None };
        tables.write(&Changes::default())?;
        Ok(tables)
    }

    pub fn open(path: &Path) -> Result<(Self, Contents), Fault> {
        let database = Database::builder().set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true).open(path)?;
        let reading = database.begin_read()?;
        let meta = reading.open_table(META)?;
        let entry =
            |key| Ok::<_, Fault>(meta.get(key)?.ok_or_else(|| damaged(format!("it has no {key}")))?.value().to_vec());
        match entry("version")?.try_into().map(u32::from_le_bytes) {
            Ok(FORMAT_VERSION) => {}
            Ok(version) if version > FORMAT_VERSION => return Err(Fault::Newer(version)),
            _ => return Err(damaged("its format version is unreadable")),
        }
        let head: Head = postcard::from_bytes(&entry("head")?).map_err(damaged)?;

        let mut contents = Contents::default();
        for row in reading.open_table(LEDGERS)?.iter()? {
            let (id, ledger) = row?;
            contents.ledgers.insert(id.value().to_owned(), Ledger::restore(ledger.value()).map_err(damaged)?);
        }
        for row in reading.open_table(SENDERS)?.iter()? {
            contents.senders.push(SenderState::restore(row?.1.value()).map_err(damaged)?);
        }
        let places: HashMap<_, _> =
            head.batches.iter().enumerate().map(|(place, (id, fate))| (*id, (place, *fate))).collect();
        let place = |id: u64| places.get(&id).copied().unwrap_or((usize::MAX, BatchState::Open));
        for row in reading.open_table(PARCELS)?.iter()? {
            let (id, bytes) = row?;
            let points = decode_points(bytes.value()).map_err(damaged)?;
            let oldest = points.iter().map(|flat| flat.point.time()).min().unwrap_or_default();
            let parcel = Batch::new(bytes.value().to_vec(), points.len(), oldest);
            contents.outbox.parcels.push(Batch { id: id.value(), fate: place(id.value()).1, ..parcel });
        }
        contents.outbox.parcels.sort_by_key(|parcel| (place(parcel.id).0, parcel.id));
        contents.outbox.not_before = head.not_before;
        let parcels = contents.outbox.parcels.iter().map(|parcel| parcel.id).collect();
        drop((meta, reading));
        Ok((Self { database, parcels, head: Some(head) }, contents))
    }

    /// One transaction and one sync, or none if nothing differs.
    pub fn write(&mut self, changes: &Changes) -> Result<(), Fault> {
        let Snapshot { parcels, not_before } = &changes.outbox;
        let batches =
            parcels.iter().filter(|parcel| parcel.fate != BatchState::Open).map(|parcel| (parcel.id, parcel.fate));
        let head = Head { not_before: *not_before, batches: batches.collect() };
        let ids: HashSet<u64> = parcels.iter().map(|parcel| parcel.id).collect();
        if changes.records.is_empty() && ids == self.parcels && self.head.as_ref() == Some(&head) {
            return Ok(());
        }

        let writing = self.database.begin_write()?;
        {
            let mut table = writing.open_table(META)?;
            table.insert("version", &FORMAT_VERSION.to_le_bytes()[..])?;
            table.insert("head", &*postcard::to_stdvec(&head).map_err(damaged)?)?;
            let (mut ledgers, mut senders) = (writing.open_table(LEDGERS)?, writing.open_table(SENDERS)?);
            for ((shelf, key), record) in &changes.records {
                let table = if *shelf == Table::Ledgers { &mut ledgers } else { &mut senders };
                match record {
                    Some(record) => table.insert(key.as_str(), record.as_slice())?,
                    None => table.remove(key.as_str())?,
                };
            }
            let mut table = writing.open_table(PARCELS)?;
            for id in self.parcels.difference(&ids) {
                table.remove(id)?;
            }
            for parcel in parcels.iter().filter(|parcel| !self.parcels.contains(&parcel.id)) {
                table.insert(parcel.id, &*parcel.bytes)?;
            }
        }
        writing.commit()?;
        (self.parcels, self.head) = (ids, Some(head));
        Ok(())
    }
}
