//! What the receiver gives.

use crate::pipeline::ledger::Doubt;
use crate::pipeline::{Export, Recorded};
use crate::state::records::SenderRecord;

/// Both lists are in order.
#[derive(Default)]
pub struct ReceiverOutput {
    pub updates: Vec<SenderUpdate>,
    /// Each with the name under which the engine is shown.
    pub health: Vec<(String, SenderHealth)>,
}

/// One sender's points, and the state that they leave behind. The two are to be stored together or not at all.
pub struct SenderUpdate {
    /// The `service.instance.id` of its exports.
    pub instance: String,
    pub exports: Vec<Export>,
    /// The key of its stored record.
    pub key: String,
    /// `None` deletes the record. Always `None` from a receiver without a store.
    pub record: Option<SenderRecord>,
    /// No more points will come under this instance id.
    pub ends_instance: bool,
}

pub enum SenderHealth {
    /// A whole scrape, with the engine's name. Its export has been taken out.
    Scraped(Recorded, Option<String>),
    Failed(String),
    /// So many readings were left out, besides those that whole scrapes report.
    LeftOut(u64, Doubt),
    Forgotten,
}
