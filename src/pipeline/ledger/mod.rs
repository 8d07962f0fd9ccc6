//! One target's accounts: turns the running counts on its pages into increases, and those into points.
//!
//! Three promises, under both temporalities:
//! 1. No total exceeds what the servers really counted.
//! 2. The totals of one server are exact, but for what no scrape could see.
//! 3. A reading that is left out in doubt is reported.
//!
//! A page goes through three steps. `process` decides which process answered, and holds the page while that is in
//! doubt. `counts` compares each series with its baseline, which is its last reading, and writes the counters and
//! histograms. `gauges` writes the gauges, which never wait.
//!
//! # Example
//!
//! An engine with no start time on its page is scraped every 15 s, under delta temporality:
//!
//! | Page | Tokens    | Decision                                              | Exported |
//! |------|-----------|-------------------------------------------------------|----------|
//! | 1    | 1,000,000 | The first page is the baseline                        |          |
//! | 2    | 1,000,100 | An ordinary rise                                      | 100      |
//! | 3    | 0         | A fall: held                                          |          |
//! | 4    | 1,000,300 | Back where it fell from, so page 3 was bad            | 200      |
//! | 5    | 40        | A fall: held                                          |          |
//! | 6, 7 | 140, 240  | They go on from page 5, and are held with it          |          |
//! | 8    | 340       | Three later pages bear out a restart: count from zero | 340      |
//!
//! There is no I/O and no clock here: every time comes in a [`ScrapeContext`].

mod accounts;
mod clock;
mod context;
mod counts;
mod gauges;
mod outcome;
mod page_counts;
mod process;

pub use accounts::{Ledger, Writer};
pub use context::{ExportOptions, ScrapeContext};
pub use counts::Scratch;
pub use outcome::{Doubt, Outcome};
pub use process::Observation;
