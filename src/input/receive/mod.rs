//! Takes OTLP from a Collector that does the scraping.
//!
//! A scrape may arrive in pieces, mixed with other targets', out of order, or twice. The pieces are put together again
//! into a page, which then goes the way of any scraped page. Resources that are no engines are forwarded as they came.

mod intake;
mod partial;
mod render;
mod sender;
mod server;
mod station;
mod tls;
mod wire;

pub use intake::Intake;
pub use server::{Listener, ReceiverConfig};
pub use station::{HealthObserver, SenderState};
pub use tls::ServerTls;
