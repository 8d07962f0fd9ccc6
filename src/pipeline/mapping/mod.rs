//! Mapping files: which family of which engine gives which instrument.

mod catalog;
mod condition;
mod syntax;
mod validate;

pub use catalog::{Catalog, Engine, Instrument, MappingExample, files_in};
pub use condition::{Condition, Filter, full_name, matches_pattern};
pub use syntax::*;
