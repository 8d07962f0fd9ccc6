//! What a source makes of one pod or one listed address.

use std::sync::Arc;

use serde::Serialize;

use super::leases::Address;
use super::target::Target;
use crate::support::text::excerpt;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Finding {
    /// The target lacks the defaults, so that a reload of those needs no new answer from the source.
    Target(Box<Target>, Option<Tenant>),
    Skipped(Skipped),
}

/// The pod behind a target.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Tenant {
    /// Of two pods with one address, the greater has it now: when it was created, and whether it is staying.
    pub recency: (i64, bool),
    /// The Target Allocator deals out each port of a pod by itself. Whoever gets this one scrapes the target.
    pub allocated_as: Address,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Skipped {
    pub name: Arc<str>,
    pub reason: Arc<str>,
    /// It looks like something to scrape, and someone has to act.
    pub is_fault: bool,
}

impl Skipped {
    pub(super) fn new(name: &str, reason: &str, is_fault: bool) -> Self {
        Self { name: excerpt(name).into(), reason: excerpt(reason).into(), is_fault }
    }
}
