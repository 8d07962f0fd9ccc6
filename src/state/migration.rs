//! Turns a store of format 1 into one of format 2, within the caller's transaction.

use bytes::Bytes;
use redb::{ReadableTable, TableDefinition, WriteTransaction};
use tracing::warn;

use super::fault::Fault;
use super::layout::{BATCHES, LEDGERS, META, RUN_KEY, RecordTable, SENDERS, decode, encode, with_checksum};
use super::v1;

const V1_BATCHES: TableDefinition<u64, &[u8]> = TableDefinition::new("parcels");
const V1_HEAD_KEY: &str = "head";

/// Gives the number of batches that could not be read.
pub(super) fn migrate_from_v1(transaction: &WriteTransaction) -> Result<usize, Fault> {
    migrate_records(transaction, LEDGERS, |old| Some(encode(&decode::<v1::ledger::LedgerV1>(old)?.migrate())))?;
    migrate_records(transaction, SENDERS, |old| Some(encode(&decode::<v1::sender::SenderV1>(old)?.migrate())))?;

    let mut requests = Vec::new();
    for row in transaction.open_table(V1_BATCHES)?.iter()? {
        let (id, request) = row?;
        requests.push((id.value(), Bytes::copy_from_slice(request.value())));
    }
    transaction.delete_table(V1_BATCHES)?;
    let mut meta = transaction.open_table(META)?;
    let head = meta.remove(V1_HEAD_KEY)?.and_then(|head| decode(head.value()));
    if head.is_none() {
        warn!("the store's list of the batches that were sent is damaged, so all are sent again as they are");
    }
    let outbox = v1::outbox::migrate(head, requests);
    meta.insert(RUN_KEY, &*with_checksum(&encode(&outbox.run)))?;
    let mut batches = transaction.open_table(BATCHES)?;
    for (key, record) in &outbox.batches {
        batches.insert((key.is_forwarded, key.position), &*with_checksum(&encode(record)))?;
    }
    Ok(outbox.lost)
}

/// A record that cannot be read is left empty, so that loading finds it and reports it like any other.
fn migrate_records(
    transaction: &WriteTransaction,
    definition: RecordTable,
    migrate: impl Fn(&[u8]) -> Option<Vec<u8>>,
) -> Result<(), Fault> {
    let mut table = transaction.open_table(definition)?;
    let mut keys = Vec::new();
    for row in table.iter()? {
        keys.push(row?.0.value().to_owned());
    }
    for key in keys {
        let migrated = table.get(key.as_str())?.and_then(|old| migrate(old.value()));
        table.insert(key.as_str(), &*migrated.map(|record| with_checksum(&record)).unwrap_or_default())?;
    }
    Ok(())
}
