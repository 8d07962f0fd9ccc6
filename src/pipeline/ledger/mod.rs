//! One target's accounts: start times, resets, running totals and deltas.
//!
//! Guarantees, for every stream:
//! - what a source counted between two good scrapes is exported once;
//! - what it counted before the bridge could know of it is never exported as a delta;
//! - a cumulative total never falls under one start time, and deltas never overlap.
//!
//! There is no I/O and no clock here. A serialised ledger is part of the stored format.

mod balancer;
mod baseline;
mod binding;
mod book;
mod round;
mod total;

pub use book::{ExportOptions, Ledger, Outcome, ScrapeContext, Scratch};
