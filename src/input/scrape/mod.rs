//! Fetches pages, within limits that keep one target from harming another.

mod budget;
mod failure;
mod fetch;
mod headers;
mod questions;

pub use failure::Failure;
pub use fetch::{Access, Body, Fetcher, Limits};
pub use questions::{Answers, Questions};
