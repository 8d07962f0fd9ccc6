//! The long-running bridge: scrapes a fleet and exports.

mod bridge;
mod fleet;
mod member;
mod recent_addresses;
mod reload;
mod schedule;
mod storage;

pub use bridge::run;
pub use fleet::Fleet;
pub use reload::Reloader;
