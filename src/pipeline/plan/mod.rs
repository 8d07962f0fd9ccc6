//! Compiles the shape of a page and the mappings into a [`Plan`]: which numbers make which points.
//!
//! This runs when a page gains or loses a series, not at every scrape. It has no state and reads no values.

mod choose;
mod compile;
mod detect;
mod draft;
mod expect;
mod identity;
mod labels;
mod lost_labels;
mod model;
mod passthrough;
mod report;
mod rules;
mod settings;
mod signs;

pub use compile::compile;
pub use model::{Feed, IdentitySlots, Input, Metric, Plan, Reading, Replica, Source, Stream, stable_id};
pub use passthrough::unit_word;
pub use report::{Finding, Report, Status};
pub use settings::{CountedRole, Options, Passthrough, Profile, Traits, TraitsByEngine};
pub use signs::{AnswerSeries, RoleSigns, Signs};
