//! `genai-bridge demo`: simulated servers, the real pipeline and an OTLP/gRPC receiver, all on loopback.

mod engine;
mod fleet;
mod session;

pub use engine::{Bounds, Dialect, Request, Simulation, Truth};
pub use fleet::serve_fleet;
pub use session::run;
