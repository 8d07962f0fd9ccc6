//! What the store holds, in format 2, as plain data.
//!
//! These types are the format: postcard writes their fields in order, with no names, so any change to them needs a new
//! format version and a migration. The live types convert to and from them, and may change freely.

mod ledger;
mod outbox;
mod sender;

pub use ledger::*;
pub use outbox::{BatchKey, BatchRecord, RunRecord};
pub use sender::*;
