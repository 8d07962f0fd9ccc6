//! From a page's bytes to an export request: read, translate, enter in the ledger, encode.
//!
//! There is no I/O and no clock here, so every command uses the same code.

mod notice;
mod stages;
mod watch;

pub use notice::Notice;
pub use stages::{Export, Pipeline, Recorded, Scrape};
pub use watch::{Subject, Watch};
