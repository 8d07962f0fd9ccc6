//! Where pages come from: `discovery` finds targets, `scrape` fetches their pages, and `receive` takes the scrapes
//! that a Collector made.

pub mod discovery;
pub mod receive;
pub mod scrape;
