//! The tests that need nothing but Rust.

#[path = "../support/mod.rs"]
mod support;

mod commands;
mod discovery;
mod top;
