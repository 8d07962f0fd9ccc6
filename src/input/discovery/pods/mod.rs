//! Which pods are engines, and where their pages are. `kinds.yaml` has all that is known of particular programs.

mod api;
mod command;
mod endpoints;
mod judge;
mod kinds;
mod labels;
mod pod;
mod script;
mod servers;
mod shell;
#[cfg(test)]
mod tests;
mod variables;

pub(super) use api::ApiPod;
pub(super) use judge::profile;
pub(super) use pod::Pod;
