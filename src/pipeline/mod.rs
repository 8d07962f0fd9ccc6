//! From a page's bytes to an export request: read, translate, enter in the ledger, encode.
//!
//! There is no I/O and no clock here, so every command uses the same code.

pub mod ledger;
pub mod mapping;
pub mod page;
pub mod plan;

mod doubts;
mod export;
mod notice;
mod observed;
mod role;
mod stages;
mod target;

pub use export::Export;
pub use notice::Notice;
pub use stages::{Pipeline, Recorded, Scrape};
pub use target::{TargetIdentity, TargetState};
