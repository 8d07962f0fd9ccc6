//! The flags that stand for settings.

use std::path::PathBuf;

use clap::Args;

use crate::output::{Compression, Protocol};
use crate::pipeline::mapping::Role;
use crate::pipeline::plan::Passthrough;
use crate::support::otlp::Temporality;
use crate::support::release::Release;
use crate::support::yaml::Period;

#[derive(Clone, Default, Args)]
pub struct Flags {
    /// Servers to scrape, such as localhost:8000, in place of the file's targets and discovery
    #[arg(value_name = "URL")]
    pub urls: Vec<String>,
    #[command(flatten)]
    pub translation: TranslationFlags,
    #[command(flatten)]
    pub export: ExportFlags,
    /// Where baselines and unsent batches are kept under delta temporality [default: the platform's state folder]
    #[arg(long, value_name = "DIR")]
    pub state_dir: Option<PathBuf>,
    /// The address for the status page, health checks and the bridge's own metrics [default: 127.0.0.1:9464]
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<String>,
    /// Take OTLP over gRPC and HTTP from a Collector that does the scraping; a bare port is on loopback
    #[arg(long, value_name = "ADDR")]
    pub receive: Option<String>,
    /// For a command that only scrapes: the file's sections for export and the receiver are passed over.
    #[arg(skip)]
    pub scrape_only: bool,
}

#[derive(Clone, Default, Args)]
pub struct TranslationFlags {
    /// A YAML configuration file
    #[arg(long, short, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// A mapping file, or a folder of them, laid over the built-in ones; may be repeated
    #[arg(long, value_name = "PATH")]
    pub mappings: Vec<PathBuf>,
    /// The time between two scrapes of one target [default: 15s]
    #[arg(long)]
    pub interval: Option<Period>,
    /// Whether counts are running totals or increases [default: cumulative]
    #[arg(long, ignore_case = true)]
    pub temporality: Option<Temporality>,
    /// Which families to export under their own names [default: none]
    #[arg(long, ignore_case = true)]
    pub passthrough: Option<Passthrough>,
    /// Use the sources that mappings mark as approximate
    #[arg(long)]
    pub approximations: bool,
    #[command(flatten)]
    pub target: TargetFlags,
}

#[derive(Clone, Default, Args)]
pub struct TargetFlags {
    /// Use only this engine's mapping
    #[arg(long)]
    pub engine: Option<String>,
    /// The model, for pages that name none
    #[arg(long)]
    pub model: Option<String>,
    /// The value of gen_ai.operation.name, such as embeddings
    #[arg(long)]
    pub operation: Option<String>,
    /// The role of a disaggregated worker
    #[arg(long, ignore_case = true)]
    pub role: Option<Role>,
    /// The engine's release, instead of asking the server
    #[arg(long)]
    pub release: Option<Release>,
    /// A label to keep on counters and histograms; may be repeated
    #[arg(long = "keep-label", value_name = "LABEL")]
    pub keep_labels: Vec<String>,
}

#[derive(Clone, Default, Args)]
pub struct ExportFlags {
    /// Where to send OTLP [default: http://localhost:4317, or port 4318 for HTTP]
    #[arg(long, value_name = "URL")]
    pub endpoint: Option<String>,
    /// How to send it [default: grpc]
    #[arg(long, ignore_case = true)]
    pub protocol: Option<Protocol>,
    /// How to compress it [default: gzip]
    #[arg(long, ignore_case = true)]
    pub compression: Option<Compression>,
    /// A vendor's preset, such as datadog; its key comes from GENAI_BRIDGE_KEY or --key-file
    #[arg(long, value_name = "NAME")]
    pub vendor: Option<String>,
    /// The part of the vendor's address that depends on the account
    #[arg(long)]
    pub site: Option<String>,
    /// A file with the vendor's key, read at every request
    #[arg(long, value_name = "FILE")]
    pub key_file: Option<PathBuf>,
}
