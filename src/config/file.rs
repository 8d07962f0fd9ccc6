//! The syntax of the configuration file. The comments here become the descriptions of its JSON Schema.

use std::collections::BTreeMap;
use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::discovery::DiscoverySection;
use super::receive::ReceiveSection;
use crate::output::{Compression, Protocol};
use crate::pipeline::mapping::Role;
use crate::pipeline::plan::Passthrough;
use crate::support::net::{Secret, Tls};
use crate::support::otlp::Temporality;
use crate::support::release::Release;
use crate::support::yaml::{OneOrMany, Period, Size};

/// Relative paths start at the file's folder.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "genai-bridge configuration")]
pub struct ConfigFile {
    /// The servers to scrape.
    pub targets: Vec<TargetEntry>,
    /// Where to learn of more servers.
    pub discovery: DiscoverySection,
    /// Takes OTLP from a Collector that does the scraping.
    pub receive: ReceiveSection,
    /// Settings for every target that does not give its own.
    pub defaults: TargetSettings,
    /// The time between two scrapes of one target. Default: 15s.
    pub interval: Option<Period>,
    pub scrape: ScrapeSection,
    /// Mapping files, or folders of them, laid over the built-in ones.
    pub mappings: OneOrMany<PathBuf>,
    /// Which families to export under their own names. Default: none.
    pub passthrough: Option<Passthrough>,
    /// Whether to use the sources that mappings mark as approximate.
    pub approximations: bool,
    pub export: ExportSection,
    /// Where baselines and unsent batches are kept under delta temporality.
    pub state_dir: Option<PathBuf>,
    /// The address for the status page, health checks and the bridge's own metrics. Default: 127.0.0.1:9464.
    pub listen: Option<String>,
}

/// An address, or an address with settings.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum TargetEntry {
    Address(String),
    Full(Box<TargetSettings>),
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TargetSettings {
    /// The scheme defaults to http and the path to /metrics.
    pub url: Option<String>,
    /// Use only this engine's mapping.
    pub engine: Option<String>,
    /// The model, for a page that names none.
    pub model: Option<String>,
    /// The value of `gen_ai.operation.name`.
    pub operation: Option<String>,
    /// The role of a disaggregated worker.
    pub role: Option<Role>,
    /// The engine's release, instead of asking the server.
    pub release: Option<Release>,
    /// Labels to keep on counters and histograms, which are otherwise added away.
    pub keep_labels: Option<OneOrMany<String>>,
    /// Resource attributes.
    pub resource: BTreeMap<String, String>,
    pub tls: Option<Tls>,
    pub bearer_token: Option<Secret>,
    pub basic_auth: Option<BasicAuth>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("x-security" = true))]
pub struct BasicAuth {
    pub username: String,
    pub password: Secret,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ScrapeSection {
    /// For the whole answer. Default: 10s, or the interval if that is shorter, but at least 1s.
    pub timeout: Option<Period>,
    /// Of one page, after decompression. Default: 32MiB.
    pub max_body: Option<Size>,
    /// Of all pages being fetched. Default: twice `max_body`, and at least 64MiB.
    pub max_in_flight: Option<Size>,
    /// Series exported for one target. Default: 20000.
    #[schemars(range(min = 1))]
    pub max_series: Option<usize>,
    /// Of a label's name or value. Default: 16KiB.
    pub max_label_length: Option<Size>,
    /// Whether to ask for compressed pages.
    pub gzip: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ExportSection {
    /// A preset for the other settings of this section.
    pub vendor: Option<String>,
    /// The vendor's key. Default: the variable GENAI_BRIDGE_KEY.
    pub key: Option<Secret>,
    /// The part of the vendor's address that depends on the account.
    pub site: Option<String>,
    /// Default: http://localhost:4317, or port 4318 for HTTP.
    pub endpoint: Option<String>,
    /// Default: grpc.
    pub protocol: Option<Protocol>,
    /// Default: cumulative.
    pub temporality: Option<Temporality>,
    /// Default: gzip.
    pub compression: Option<Compression>,
    #[schemars(extend("x-security" = true))]
    pub headers: IndexMap<String, Secret>,
    pub tls: Tls,
    /// For one request. Default: 10s.
    pub timeout: Option<Period>,
    /// Older points are moved to the present before they are sent. Default: 45m.
    pub max_age: Option<Period>,
    /// Of one request, before compression. Default: 512KiB.
    pub max_batch_bytes: Option<Size>,
    /// Default: 10000.
    #[schemars(range(min = 1))]
    pub max_batch_points: Option<usize>,
    /// Past this, unsent points are merged. Default: 16MiB.
    pub max_queue: Option<Size>,
    /// Histograms with more buckets are merged onto fewer of their own bounds.
    #[schemars(range(min = 2))]
    pub max_buckets: Option<usize>,
    /// For each histogram named, which of the engine's bounds to keep.
    pub bounds: BTreeMap<String, Vec<f64>>,
    /// Whether a gauge that ends gets a no-recorded-value point. Default: true, but false for most vendors.
    pub stale_markers: Option<bool>,
}
