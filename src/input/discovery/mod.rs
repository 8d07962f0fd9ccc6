//! What there is to scrape.
//!
//! Each of the `sources` runs as a task and keeps its findings up to date, with the rules of `pods` for what it learns
//! about a pod. The `inventory` merges them.
//!
//! Guarantees:
//! - one server is one target, however many sources list it;
//! - a source that fails keeps what it last found;
//! - bridges that share pods through the Target Allocator never count the same increase.

mod finding;
mod inventory;
mod leases;
mod merge;
mod path_search;
mod pods;
mod sources;
mod target;

pub use finding::Skipped;
pub use inventory::{Discovery, Inventory};
pub use merge::{SourceHealth, Survey};
pub use path_search::PathSearch;
pub use sources::{Allocator, FileVersion, Poll, Source, Watch, file_version};
pub use target::{Target, machine_name, move_credentials};
