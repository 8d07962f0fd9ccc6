//! Keeps baselines and unsent batches on disk, so that a killed bridge loses no delta.
//!
//! The rule: a baseline in `state.redb` is used only while it is in step with what was sent. Points leave only after
//! the commit that holds them and their baselines. When a write fails, the file is renamed before anything more is
//! sent, because its old baselines would make the next run count again what this one sends from then on. A run that
//! keeps no store leaves markers for the same reason.

pub mod records;
pub mod v1;

mod contents;
mod fault;
mod folder;
mod layout;
mod markers;
mod memory;
mod migration;
mod tables;

pub use contents::{Changes, Contents, OutboxContents, RecordKey, Records, RunDescription, Table};
pub use folder::{Store, StoreStatus};
pub use layout::{FORMAT_VERSION, encode};
pub use markers::Coverage;
pub use memory::MemoryStore;
