//! Gets points to the destination, each once.
//!
//! The [`Outbox`] decides what to send and what an answer means for it, without I/O or a clock.
//! [`Delivery`] drives it: it stores, sends and waits.

mod acknowledgement;
mod batch;
mod clock;
mod compress;
mod counts;
mod delivery;
mod destination;
mod instances;
mod lane;
mod merge;
mod outbox;
mod outcome;
mod own_resource;
mod probe;
mod queue;
mod rejected;
mod report;
mod sending;
mod sink;
mod stream_key;
mod transport;

pub use clock::Now;
pub use counts::Counts;
pub use delivery::{Delivery, Health};
pub use destination::{Caps, Compression, Destination, Protocol};
pub use merge::{MergeJob, Merged};
pub use outbox::{Attempt, NextStep, Outbox, OutboxSettings};
pub use outcome::{ExportOutcome, GRPC_HEADER, Reply};
pub use own_resource::BridgeIdentity;
pub use sink::Sink;
pub use transport::GRPC_METHOD;
