//! `genai-bridge top`: the fleet over a sliding window, with no backend.
//!
//! ```text
//! Fleet -> recorder -> reading -> history -> figures -> snapshot -> view | report
//! ```
//!
//! Nothing is interpolated: a percentile is the range that the buckets prove, and what a target does not give is
//! unavailable, never zero.

mod caps;
mod columns;
mod distribution;
mod figures;
mod format;
mod history;
mod listing;
mod reading;
mod recorder;
mod report;
mod session;
mod snapshot;
mod view;

pub use columns::Column;
pub use listing::Listing;
pub use report::{json, tables};
pub use session::Session;
pub use view::show;
