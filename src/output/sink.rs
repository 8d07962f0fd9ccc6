//! Where a pipeline's output goes.

use crate::pipeline::Export;
use crate::pipeline::ledger::Ledger;
use crate::support::time::Nanos;

pub trait Sink: Send + Sync {
    /// Takes the points of the target with this `service.instance.id`, together with the ledger that they leave behind
    /// and the server that it belongs to.
    fn submit(&self, instance: &str, export: Option<Export>, ledger: Option<(&str, &Ledger)>);

    /// No more points will have this instance id. Those that were submitted are still sent.
    fn forget(&self, instance: &str);

    /// Deletes a server's stored ledger.
    fn forget_ledger(&self, _server: &str) {}

    /// Points that were submitted may have been moved as late as this, so new ones must not begin earlier.
    fn not_before(&self) -> Nanos {
        0
    }
}
