//! Reads and writes the database, wherever it is kept.

use std::collections::BTreeMap;
use std::path::Path;

use redb::backends::InMemoryBackend;
use redb::{Database, ReadableTable, WriteTransaction};
use tracing::{error, info, warn};

use super::contents::{Changes, Contents, RunDescription, Table};
use super::fault::Fault;
use super::layout::{
    BATCHES, FORMAT_VERSION, LEDGERS, META, RUN_KEY, RecordTable, SENDERS, VERSION_KEY, decode, encode, with_checksum,
    without_checksum,
};
use super::markers::Voided;
use super::migration::migrate_from_v1;
use super::records::{BatchKey, BatchRecord, RunRecord};
use crate::support::text::excerpt;

const CACHE_BYTES: usize = 2 << 20;

pub(super) struct Tables {
    database: Database,
    /// As it is stored.
    run: RunRecord,
}

/// The records of one table that a run starts with.
struct Loaded<T> {
    records: Vec<(String, T)>,
    unreadable: usize,
    voided: usize,
}

impl Tables {
    pub fn create(path: &Path) -> Result<Self, Fault> {
        Self::initialize(Database::builder().set_cache_size(CACHE_BYTES).create(path)?)
    }

    pub fn in_memory() -> Result<Self, Fault> {
        Self::initialize(Database::builder().set_cache_size(CACHE_BYTES).create_with_backend(InMemoryBackend::new())?)
    }

    pub fn open(path: &Path) -> Result<Self, Fault> {
        let database = Database::builder().set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true).open(path)?;
        Ok(Self { database, run: RunRecord::default() })
    }

    fn initialize(database: Database) -> Result<Self, Fault> {
        let transaction = database.begin_write()?;
        write_run(&transaction, &RunRecord::default())?;
        transaction.commit()?;
        Ok(Self { database, run: RunRecord::default() })
    }

    /// Reads what a run starts with. One transaction migrates an older format, and deletes what is unreadable or void.
    pub fn load(&mut self, description: &RunDescription, voided: &Voided) -> Result<Contents, Fault> {
        let transaction = self.database.begin_write()?;
        let version = read_version(&transaction)?;
        let mut unreadable_batches = 0;
        if version == 1 {
            unreadable_batches = migrate_from_v1(&transaction)?;
        }
        let ledgers = load_records(&transaction, LEDGERS, |key| voided.has_server(key), decode)?;
        // Senders that no receiver listens to take their points elsewhere.
        let senders_are_void = voided.has_all() || !description.has_receiver;
        let senders = load_records(&transaction, SENDERS, |_| senders_are_void, decode)?;
        let batches = load_batches(&transaction, &mut unreadable_batches)?;
        let mut run = read_run(&transaction)?;
        if ledgers.unreadable > 0 || !voided.is_empty() || run.pod_sources != description.pod_sources {
            run.pod_sources = None;
        }
        write_run(&transaction, &run)?;
        transaction.commit()?;
        self.run = run;

        if version != FORMAT_VERSION {
            info!("the store had format version {version}, and now has version {FORMAT_VERSION}");
        }
        if unreadable_batches > 0 {
            error!("{unreadable_batches} unsent batches in the store are damaged, and their points are lost");
        }
        let counted_past = ledgers.voided + if voided.has_all() { senders.voided } else { 0 };
        if counted_past > 0 {
            warn!(
                "a run under cumulative temporality has exported what {counted_past} servers counted since their \
                 baselines were stored, so those baselines are void and this run starts from new ones"
            );
        }
        let mut contents = Contents {
            ledgers: ledgers.records.into_iter().collect(),
            senders: senders.records.into_iter().map(|(_, sender)| sender).collect(),
            last_run: run.pod_sources.and(Some(run.written_at)),
            ..Contents::default()
        };
        contents.outbox.batches = batches;
        contents.outbox.not_before = run.not_before;
        contents.outbox.written_at = run.written_at;
        Ok(contents)
    }

    /// One transaction and one sync, or none if nothing differs.
    pub fn write(&mut self, changes: &Changes, pod_sources: Option<u64>) -> Result<(), Fault> {
        let has_nothing = changes.records.is_empty() && changes.batches.is_empty();
        if has_nothing && changes.not_before == self.run.not_before {
            return Ok(());
        }
        let transaction = self.database.begin_write()?;
        self.finish_writing(transaction, changes, pod_sources)
    }

    /// Like [`Self::write`], for `changes` that hold every batch there is.
    pub fn rewrite(&mut self, changes: &Changes, pod_sources: Option<u64>) -> Result<(), Fault> {
        let transaction = self.database.begin_write()?;
        transaction.delete_table(BATCHES)?;
        self.finish_writing(transaction, changes, pod_sources)
    }

    fn finish_writing(
        &mut self,
        transaction: WriteTransaction,
        changes: &Changes,
        pod_sources: Option<u64>,
    ) -> Result<(), Fault> {
        let run = RunRecord { written_at: changes.time, not_before: changes.not_before, pod_sources };
        write_run(&transaction, &run)?;
        write_records(&transaction, changes)?;
        write_batches(&transaction, changes)?;
        transaction.commit()?;
        self.run = run;
        Ok(())
    }
}

fn read_version(transaction: &WriteTransaction) -> Result<u32, Fault> {
    let meta = transaction.open_table(META)?;
    let version = meta.get(VERSION_KEY)?.and_then(|stored| stored.value().try_into().ok()).map(u32::from_le_bytes);
    match version {
        Some(version @ 1..=FORMAT_VERSION) => Ok(version),
        Some(version) if version > FORMAT_VERSION => Err(Fault::Newer(version)),
        _ => Err(Fault::Damaged("its format version is unreadable".into())),
    }
}

fn read_run(transaction: &WriteTransaction) -> Result<RunRecord, Fault> {
    let meta = transaction.open_table(META)?;
    let run = meta.get(RUN_KEY)?.and_then(|stored| decode(without_checksum(stored.value())?));
    Ok(run.unwrap_or_else(|| {
        error!("the store's record of the last run is damaged; its baselines and batches are still used");
        RunRecord::default()
    }))
}

fn write_run(transaction: &WriteTransaction, run: &RunRecord) -> Result<(), Fault> {
    let mut meta = transaction.open_table(META)?;
    meta.insert(VERSION_KEY, &FORMAT_VERSION.to_le_bytes()[..])?;
    meta.insert(RUN_KEY, &*with_checksum(&encode(run)))?;
    Ok(())
}

/// Deletes the records that are void or unreadable, and gives the others.
fn load_records<T>(
    transaction: &WriteTransaction,
    table: RecordTable,
    is_void: impl Fn(&str) -> bool,
    read: impl Fn(&[u8]) -> Option<T>,
) -> Result<Loaded<T>, Fault> {
    let mut loaded = Loaded { records: Vec::new(), unreadable: 0, voided: 0 };
    transaction.open_table(table)?.retain(|key, stored| {
        if is_void(key) {
            loaded.voided += 1;
            return false;
        }
        let Some(record) = without_checksum(stored).and_then(&read) else {
            error!("the stored record of {} is damaged, so it starts from new baselines", excerpt(key));
            loaded.unreadable += 1;
            return false;
        };
        loaded.records.push((key.to_owned(), record));
        true
    })?;
    Ok(loaded)
}

/// Deletes the batches that are unreadable, and gives the others.
fn load_batches(
    transaction: &WriteTransaction,
    unreadable: &mut usize,
) -> Result<BTreeMap<BatchKey, BatchRecord>, Fault> {
    let mut batches = BTreeMap::new();
    transaction.open_table(BATCHES)?.retain(|(is_forwarded, position), stored| {
        let Some(record) = without_checksum(stored).and_then(decode) else {
            *unreadable += 1;
            return false;
        };
        batches.insert(BatchKey { is_forwarded, position }, record);
        true
    })?;
    Ok(batches)
}

fn write_records(transaction: &WriteTransaction, changes: &Changes) -> Result<(), Fault> {
    let mut ledgers = transaction.open_table(LEDGERS)?;
    let mut senders = transaction.open_table(SENDERS)?;
    for ((table, key), record) in &changes.records {
        let table = if *table == Table::Ledgers { &mut ledgers } else { &mut senders };
        match record {
            Some(record) => table.insert(key.as_str(), &*with_checksum(record))?,
            None => table.remove(key.as_str())?,
        };
    }
    Ok(())
}

fn write_batches(transaction: &WriteTransaction, changes: &Changes) -> Result<(), Fault> {
    let mut table = transaction.open_table(BATCHES)?;
    for (key, record) in &changes.batches {
        let key = (key.is_forwarded, key.position);
        match record {
            Some(record) => table.insert(key, &*with_checksum(&encode(record)))?,
            None => table.remove(key)?,
        };
    }
    Ok(())
}
