//! Reads configuration and mapping files, and reports all their mistakes at once.
//!
//! A file is checked against the JSON Schema of the type that it becomes, so the schema that editors use and
//! the checks are one thing. Parts with a mistake are left out, and the rest goes on to the checks of meaning.

mod conform;
mod diagnostic;
mod document;
mod scalars;
mod secrecy;
mod tree;

pub use diagnostic::{Diagnostic, Mistakes};
pub use document::{Document, built_in, schema_for};
pub use scalars::{OneOrMany, Period, Size};
