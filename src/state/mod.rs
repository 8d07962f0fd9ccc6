//! Keeps baselines and unsent batches on disk, so that a killed bridge loses no delta.
//!
//! The rule: `state.redb` exists only while it is in step with what was sent. Points leave only after the commit that
//! holds them and their baselines. When a write fails, the file is renamed before anything more is sent, because
//! its old baselines would make the next run count again what this one sends from then on.

mod folder;
mod format;

pub use folder::{Store, StoreStatus};
pub use format::{Changes, Contents, FORMAT_VERSION, RecordKey, Records, Table};
