//! The long-running bridge: scrapes a fleet, exports, and tells of its own health.

mod board;
mod bridge;
mod fleet;
mod member;
mod own_metrics;
mod page;
mod reload;
mod schedule;
mod server;
mod status;
mod telemetry;
mod vacancies;

pub use board::{Board, TargetHealth};
pub use bridge::run;
pub use fleet::Fleet;
pub use reload::Reloader;
