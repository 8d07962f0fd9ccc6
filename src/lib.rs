//! Turns the Prometheus metrics of LLM inference servers into OpenTelemetry GenAI instruments.
//!
//! ```text
//! discovery -> scrape --+-> exposition -> translate -> ledger -> otlp -> export -> store
//!              receive -+                    ^ mapping
//! ```
//!
//! The `pipeline`, from `exposition` to `otlp`, is pure. `run` and `top` drive it for a fleet, and `cli` for single pages.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

pub mod cli;
pub mod config;
pub mod demo;
pub mod discovery;
pub mod export;
pub mod exposition;
pub mod ledger;
pub mod mapping;
pub mod net;
pub mod otlp;
pub mod pipeline;
pub mod receive;
pub mod release;
pub mod run;
pub mod scrape;
pub mod store;
pub mod time;
pub mod top;
pub mod translate;
pub mod yaml;

mod cache;
mod log;
mod sync;
mod text;
