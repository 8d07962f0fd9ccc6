//! Decides which process answered a scrape: the one before, a restarted one, or some other server.
//!
//! `observation` is what a page shows of its process, and `comparison` how two of those differ. `pace` says how much
//! counting is ordinary. `judgement` has the rules for one page, `departed` remembers the processes that no longer
//! answer, and `tracker` holds pages until later ones settle the doubt.

mod comparison;
mod departed;
mod judgement;
mod observation;
mod pace;
mod tracker;

pub(super) use judgement::Step;
pub use observation::Observation;
pub(super) use pace::modest_count;
pub(super) use tracker::{HeldPage, ProcessTracker, Release, Released};
