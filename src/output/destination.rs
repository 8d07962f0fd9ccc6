//! Where points go, and the settings for sending them.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use crate::pipeline::ledger::ExportOptions;
use crate::support::net::{Header, Tls};

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema, clap::ValueEnum)]
pub enum Protocol {
    #[default]
    #[serde(rename = "grpc")]
    Grpc,
    #[serde(rename = "http/protobuf")]
    #[value(name = "http/protobuf")]
    HttpProtobuf,
    #[serde(rename = "http/json")]
    #[value(name = "http/json")]
    HttpJson,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    #[default]
    Gzip,
    Zstd,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Caps {
    /// Of one request, before compression.
    pub batch_bytes: usize,
    pub batch_points: usize,
    /// Past this, queued points are merged.
    pub queue_bytes: usize,
    /// No older point is sent.
    pub max_age: Duration,
}

impl Default for Caps {
    fn default() -> Self {
        Self {
            batch_bytes: 512 << 10,
            batch_points: 10_000,
            queue_bytes: 16 << 20,
            max_age: Duration::from_secs(45 * 60),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Destination {
    /// For HTTP, with its path.
    pub url: Url,
    pub protocol: Protocol,
    pub compression: Compression,
    pub headers: Vec<Header>,
    pub tls: Tls,
    pub timeout: Duration,
    pub style: ExportOptions,
    pub caps: Caps,
    /// Points of one stream that are closer than this overwrite each other there.
    pub resolution: Duration,
}
