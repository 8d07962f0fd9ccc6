//! The long-running bridge: scrapes a fleet and exports.

mod aliases;
mod bridge;
mod fleet;
mod inquiry;
mod member;
mod page_job;
mod recent_addresses;
mod reload;
mod roster;
mod schedule;
mod storage;

pub use bridge::run;
pub use fleet::Fleet;
pub use reload::Reloader;
pub use roster::StoredTargets;
