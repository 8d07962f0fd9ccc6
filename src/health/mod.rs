//! What is known of the targets and the destination, and the ways to see it: the status page and own metrics.

mod own_metrics;
mod page;
mod registry;
pub mod server;
mod status;
mod telemetry;

pub use registry::{HealthRegistry, TargetHealth};
pub use telemetry::Telemetry;
