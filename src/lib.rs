//! Turns the Prometheus metrics of LLM inference servers into OpenTelemetry GenAI instruments.
//!
//! ```text
//! input -> pipeline -> output -> state
//! ```
//!
//! `input` gets pages, `pipeline` turns them into points without I/O or a clock, `output` delivers the points, and
//! `state` keeps what a restart must not lose. `commands` put these together.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

pub mod commands;
pub mod config;
pub mod health;
pub mod input;
pub mod output;
pub mod pipeline;
pub mod state;
pub mod support;
