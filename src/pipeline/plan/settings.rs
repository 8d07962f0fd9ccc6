//! What a translation depends on besides the page and the mappings.

use std::collections::BTreeMap;

use crate::pipeline::mapping::Role;
use crate::support::release::Release;

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Deserialize, schemars::JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Passthrough {
    /// Only the mapped instruments
    #[default]
    None,
    /// Also the families that no instrument comes from
    Unmapped,
    /// Also every family
    All,
}

/// The same for all targets.
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    pub passthrough: Passthrough,
    pub approximations: bool,
    /// Streams exported for one target.
    pub max_series: usize,
    pub max_label_length: usize,
    pub max_buckets: Option<usize>,
    /// Histograms whose bounds are all positive are exported with a first bound of 0.
    pub zero_bound: bool,
    /// By exported name: which of the engine's bounds to keep.
    pub bounds: BTreeMap<String, Vec<f64>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            passthrough: Passthrough::None,
            approximations: false,
            max_series: 20_000,
            max_label_length: 16 * 1024,
            max_buckets: None,
            zero_bound: false,
            bounds: BTreeMap::new(),
        }
    }
}

/// What is known of one target, from its settings, from its pod or from asking it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Profile {
    pub engine: Option<String>,
    pub model: Option<String>,
    pub operation: Option<String>,
    pub role: Option<Role>,
    /// Whether its pod starts it with a connector that can send the KV cache, which its page may not show.
    pub has_sending_connector: bool,
    pub release: Option<Release>,
    /// Labels to keep on counters and histograms.
    pub keep_labels: Vec<String>,
}

/// What an engine's counts have shown of it. Settings win over this.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Traits {
    /// What it serves, if it generates nothing.
    pub operation: Option<String>,
    pub role: CountedRole,
    /// Whether a series that is omitted at zero has counted something.
    pub has_counted_omitted: bool,
}

/// By the engine's prefix on the page. An engine without an entry has the default traits.
pub type TraitsByEngine = BTreeMap<String, Traits>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum CountedRole {
    /// It answers its clients itself.
    #[default]
    None,
    /// It has a transfer connector, and has answered too few requests to tell.
    Unknown,
    Prefill,
    Decode,
}
