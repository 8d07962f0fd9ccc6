//! Where a pipeline's output goes.

use crate::pipeline::Export;
use crate::pipeline::ledger::Ledger;
use crate::support::time::Nanos;

pub trait Sink: Send + Sync {
    /// Takes a target's points, together with the ledger that they leave behind.
    fn submit(&self, instance: &str, export: Option<Export>, ledger: Option<&Ledger>);

    /// Deletes what is kept for a target. Points that were submitted are still sent.
    fn forget(&self, instance: &str);

    /// Points that were submitted may have been moved as late as this, so new ones must not begin earlier.
    fn not_before(&self) -> Nanos {
        0
    }
}
