//! Readers of format 1, and its migration to today's records. These types must never change.

pub mod ledger;
pub mod outbox;
pub mod sender;
