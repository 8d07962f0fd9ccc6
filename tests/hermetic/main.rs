//! The tests that need nothing but Rust.

#[path = "../support/mod.rs"]
mod support;

mod blindness;
mod commands;
mod conversion;
mod delivery;
mod discovery;
mod engines;
mod files;
mod generated;
mod inspect;
mod ledger;
mod mixed_pages;
mod outbox;
mod reading;
mod receiver;
mod rig;
mod roles;
mod running;
mod scraping;
mod secrets;
mod stalls;
mod store;
mod top;
mod totals;
mod vendors;
