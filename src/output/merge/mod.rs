//! Merges unsent points: gives up time resolution, and then detail, but never totals.
//!
//! A merge shares nothing with the outbox while it runs, so it can run on another thread.

mod instance;
mod job;
mod overflow;
mod stream;
mod sum;

pub(super) use instance::FreshTimes;
pub use job::{MergeJob, Merged};
pub(super) use job::{MergeRules, keep_last_totals};
pub(super) use sum::zero_like;
