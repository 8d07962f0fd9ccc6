//! What there is to scrape.

mod inventory;
mod target;

pub use inventory::{Discovery, Inventory};
pub use target::{Target, machine_name};
