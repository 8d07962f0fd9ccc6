//! Which pods are engines, and where their pages are. `kinds.yaml` has all that is known of particular programs.

mod api;
mod judge;
mod kinds;
mod labels;
mod pod;
mod ports;
#[cfg(test)]
mod tests;

pub(super) use api::ApiPod;
pub(super) use judge::profile;
pub(super) use pod::Pod;
