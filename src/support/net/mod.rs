//! What scraping and exporting share: addresses, TLS and credentials.

mod address;
mod backoff;
mod client;
mod resolver;
mod secret;

pub use address::{parse_url, take_credentials, without_secrets};
pub use backoff::{FIRST_BACKOFF, LONGEST_BACKOFF, backoff};
pub use client::{Connector, Tls, same_origin_redirects};
pub use resolver::Resolver;
pub use secret::{Encoding, Header, Secret, SecretSource};
