//! Enters a page whose process is known, and writes the points of its counters and histograms.
//!
//! Each source series has a `baseline`, which gives its increase. An exported `stream` adds up the increases of its
//! sources (`inflow`), and writes them as deltas or as a `cumulative` total. The `book` holds all of one target's.

mod baseline;
mod book;
mod cumulative;
mod inflow;
mod stream;

pub use book::Scratch;
pub(super) use book::{CountBook, Entry};
