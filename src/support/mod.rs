//! Plumbing that knows nothing of engines or targets.

pub mod net;
pub mod otlp;
pub mod release;
pub mod time;
pub mod yaml;

pub(crate) mod cache;
pub(crate) mod log;
pub(crate) mod sync;
pub(crate) mod text;
