//! The tests against real programs. `tests/e2e/run` installs those and runs this; a missing one fails its test.

#[path = "../support/mod.rs"]
mod support;

mod peers;

mod collector;
mod dashboard;
mod datadog;
mod hop;
mod host_name;
mod kubernetes;
mod live_engines;
mod prometheus;
mod real_model;
mod victoria_metrics;
