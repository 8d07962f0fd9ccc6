//! Gets points to the destination, each once.
//!
//! The [`Outbox`] decides what to send and what an answer means for it, without I/O or a clock.
//! [`Delivery`] drives it: it stores, sends and waits.

mod batch;
mod compress;
mod delivery;
mod destination;
mod merge;
mod outbox;
mod outcome;
mod sending;
mod sink;
mod sum;
mod transport;

pub use batch::{Batch, BatchState};
pub use delivery::{Delivery, Health};
pub use destination::{Caps, Compression, Destination, Protocol};
pub use outbox::{Counts, Outbox, Snapshot};
pub use outcome::ExportOutcome;
pub use sink::Sink;
pub use transport::{GRPC_HEADER, GRPC_METHOD};
