//! Takes OTLP from a Collector that does the scraping.
//!
//! A scrape may arrive in pieces, mixed with other targets', out of order, twice, or with a wrong timestamp. The pieces
//! are put together again into a page, and the pages of one server are put in the order of scraping. From there they go
//! the way of any scraped page. Resources that are no engines are forwarded as they came.
//!
//! The [`Receiver`] does all this without I/O or a clock. The [`Intake`] drives it, and the [`Listener`] is its port.

mod agenda;
mod assembler;
mod comparison;
mod first_scrape;
mod history;
mod intake;
mod late;
mod limits;
mod listener;
mod matching;
mod receiver;
mod refusal;
mod render;
mod request;
mod resource;
mod scrape;
mod sender;
mod server_state;
mod target_labels;
mod timeline;
mod tls;
mod translator;
mod updates;
mod wire;

pub use intake::{HealthObserver, Intake};
pub use listener::{Listener, ReceiverConfig};
pub use receiver::Receiver;
pub use refusal::Refusal;
pub use tls::ServerTls;
pub use translator::{ReceiverTime, ReceiverTranslation};
pub use updates::{ReceiverOutput, SenderHealth, SenderUpdate};
