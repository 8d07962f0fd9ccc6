//! The vendor presets of `vendors.yaml`.

use indexmap::IndexMap;
use serde::Deserialize;

use crate::output::Protocol;
use crate::support::otlp::Temporality;
use crate::support::yaml::{Period, Size};

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Vendor {
    /// With `{site}` in it if `site` is given; `None` if every account has an address of its own.
    pub endpoint: Option<String>,
    pub path: Option<String>,
    pub site: Option<Site>,
    pub key: Key,
    pub headers: IndexMap<String, String>,
    pub temporality: Temporality,
    /// The vendor refuses the other one.
    pub only_temporality: bool,
    /// Those that it takes, the preferred one first.
    pub protocols: Vec<Protocol>,
    pub stale_markers: bool,
    pub max_batch_bytes: Size,
    pub max_batch_points: usize,
    pub max_buckets: Option<usize>,
    /// The vendor needs to be told that a histogram's first bucket begins at 0.
    pub zero_bound: bool,
    /// Points of one stream that are closer than this overwrite each other.
    pub resolution: Option<Period>,
}

impl Default for Vendor {
    fn default() -> Self {
        Self {
            endpoint: None,
            path: None,
            site: None,
            key: Key::default(),
            headers: IndexMap::new(),
            temporality: Temporality::Cumulative,
            only_temporality: false,
            protocols: vec![Protocol::HttpProtobuf, Protocol::HttpJson, Protocol::Grpc],
            stale_markers: false,
            max_batch_bytes: Size(490_000),
            max_batch_points: 1_000,
            max_buckets: None,
            zero_bound: false,
            resolution: None,
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Site {
    pub default: Option<String>,
    pub means: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Key {
    pub header: String,
    pub prefix: String,
    /// The key is `user:password`.
    pub basic: bool,
    /// An installation of one's own needs none.
    pub optional: bool,
}

pub fn vendors() -> anyhow::Result<IndexMap<String, Vendor>> {
    crate::support::yaml::built_in(include_str!("vendors.yaml"))
}
