//! `genai-bridge demo`: simulated servers, the real pipeline and an OTLP/gRPC receiver, all on loopback.

mod engine;
mod session;

pub use engine::{Dialect, Simulation, Truth};
pub use session::run;
