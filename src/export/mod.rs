//! Gets points to the destination, each once.
//!
//! The [`Outbox`] decides what to send and what an answer means for it, without I/O or a clock.
//! [`Delivery`] drives it: it stores, sends and waits.

mod compress;
mod delivery;
mod destination;
mod merge;
mod outbox;
mod parcel;
mod sending;
mod sink;
mod sum;
mod transport;
mod verdict;

pub use delivery::{Delivery, Health};
pub use destination::{Caps, Compression, Destination, Protocol};
pub use outbox::{Counts, Outbox, Snapshot};
pub use parcel::{Fate, Parcel};
pub use sink::Sink;
pub use transport::{GRPC_HEADER, GRPC_METHOD};
pub use verdict::Verdict;
