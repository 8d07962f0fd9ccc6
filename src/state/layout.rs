//! The tables of format 2, and how a record is written in them.
//!
//! - `meta`: `version`, four bytes, little-endian; `run`, a `RunRecord`.
//! - `ledgers`: a server's key to its `LedgerRecord`.
//! - `senders`: the key of a resource that sends to the receiver, to its `SenderRecord`.
//! - `batches`: a `BatchKey` to its `BatchRecord`.
//!
//! A record is in postcard, followed by the eight bytes of its XXH3 hash, little-endian. Postcard reads much that is
//! damaged without complaint, and a baseline that is wrong would be billed.

use redb::TableDefinition;
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64;

pub const FORMAT_VERSION: u32 = 2;

pub(super) type RecordTable = TableDefinition<'static, &'static str, &'static [u8]>;

pub(super) const META: RecordTable = TableDefinition::new("meta");
pub(super) const LEDGERS: RecordTable = TableDefinition::new("ledgers");
pub(super) const SENDERS: RecordTable = TableDefinition::new("senders");
pub(super) const BATCHES: TableDefinition<(bool, u64), &[u8]> = TableDefinition::new("batches");

pub(super) const VERSION_KEY: &str = "version";
pub(super) const RUN_KEY: &str = "run";

/// A record in postcard.
pub fn encode(record: &impl Serialize) -> Vec<u8> {
    // Plain data always has an encoding, and a record without one would be found unreadable.
    postcard::to_extend(record, Vec::with_capacity(4096)).unwrap_or_default()
}

pub(super) fn with_checksum(encoded: &[u8]) -> Vec<u8> {
    [encoded, &xxh3_64(encoded).to_le_bytes()].concat()
}

pub(super) fn without_checksum(stored: &[u8]) -> Option<&[u8]> {
    let (encoded, checksum) = stored.split_last_chunk()?;
    (xxh3_64(encoded) == u64::from_le_bytes(*checksum)).then_some(encoded)
}

/// `None` unless `encoded` is exactly one record.
pub(super) fn decode<T: DeserializeOwned>(encoded: &[u8]) -> Option<T> {
    let (record, rest) = postcard::take_from_bytes(encoded).ok()?;
    rest.is_empty().then_some(record)
}
