//! Each program, configured as a careful user would for the job.

use std::process::Command;

use genai_bridge::pipeline::mapping::{Catalog, InstrumentKind};
use serde_json::{Value, json};

use crate::fleet::{Fleet, SERVER_NAME, Spec};
use crate::sink::Sink;
use crate::support::{Folder, Process, bridge, free_address};

const RENAMING: &[&str] = &["metrics_transform", "metric_start_time", "batch"];

#[derive(Clone, Copy, PartialEq)]
pub enum Job {
    /// Only the families that give instruments.
    Mapped,
    /// Every other family too.
    Everything,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Contender {
    Bridge(Job, &'static [&'static str]),
    Collector(Job),
    Vmagent(Job),
    BareFetch,
    /// Behind a Collector that does the scraping.
    ReceivingBridge(Job),
    ReceivingCollector(Job),
}

pub struct Stage {
    pub spec: Spec,
    pub fleet: Fleet,
    pub sink: Sink,
    pub folder: Folder,
}

impl Contender {
    pub fn sends_deltas(self) -> bool {
        matches!(self, Self::Bridge(_, flags) if flags.contains(&"delta"))
    }

    /// The process to measure comes first.
    pub fn start(self, stage: &Stage) -> Vec<Process> {
        let Stage { fleet, sink, folder, .. } = stage;
        let scraper = |job| json!({ "prometheus": { "config": stage.scrape_configuration(job) } });
        let hop = free_address();
        let subject = match self {
            Self::Bridge(job, flags) => stage.bridge(job, stage.targets(), flags),
            Self::ReceivingBridge(job) => stage.bridge(job, json!([]), &["--receive", &hop.to_string()]),
            Self::Collector(job) => stage.collector("subject", scraper(job), RENAMING, sink.address),
            Self::ReceivingCollector(_) => {
                let receiver =
                    json!({ "otlp": { "protocols": { "grpc": { "endpoint": hop, "max_recv_msg_size_mib": 16 } } } });
                stage.collector("subject", receiver, RENAMING, sink.address)
            }
            Self::Vmagent(job) => Process::start(peer("vmagent").args([
                format!(
                    "-promscrape.config={}",
                    folder.write("scrape.yaml", stage.scrape_configuration(job).to_string())
                ),
                format!("-remoteWrite.url=http://{}/write", sink.address),
                format!("-remoteWrite.tmpDataPath={}", folder.path("queue")),
                format!("-httpListenAddr={}", free_address()),
            ])),
            Self::BareFetch => {
                let urls: String =
                    fleet.addresses.iter().map(|address| format!("http://{address}/metrics\n")).collect();
                Process::start(
                    Command::new(std::env::current_exe().unwrap()).args(["--bare-fetch", &folder.write("urls", urls)]),
                )
            }
        };
        match self {
            Self::ReceivingBridge(job) | Self::ReceivingCollector(job) => {
                vec![subject, stage.collector("front", scraper(job), &["batch"], hop)]
            }
            _ => vec![subject],
        }
    }
}

fn peer(name: &str) -> Command {
    Command::new(format!("{}/bin/{name}", std::env::var("GENAI_BRIDGE_PEERS").expect("run this with benches/run")))
}

/// Each exact source of vLLM and SGLang, its instrument, and whether that is a histogram.
fn renames() -> Vec<(String, String, bool)> {
    let catalog = Catalog::load(&[]).unwrap();
    let mut renames = Vec::new();
    for engine in ["vllm", "sglang"].map(|name| &catalog.engines[name]) {
        for (instrument, rule) in &engine.rules {
            for source in rule.sources().iter().filter(|source| !source.approximate) {
                let family = [if source.absolute { "" } else { &engine.prefixes()[0] }, &source.family].concat();
                renames.push((
                    family,
                    instrument.clone(),
                    catalog.instruments[instrument].kind == InstrumentKind::Histogram,
                ));
            }
        }
    }
    renames.dedup();
    renames
}

impl Stage {
    fn targets(&self) -> Value {
        let scheme = if self.spec.tls { "https" } else { "http" };
        self.fleet.addresses.iter().map(|address| format!("{scheme}://{address}")).collect()
    }

    fn bridge(&self, job: Job, targets: Value, flags: &[&str]) -> Process {
        let tls =
            json!({ "ca_file": self.folder.write("ca.pem", self.fleet.authority.pem()), "server_name": SERVER_NAME });
        let settings = json!({
            "targets": targets,
            "defaults": if self.spec.tls { json!({ "tls": tls }) } else { json!({}) },
            "interval": format!("{}s", self.spec.interval().as_secs()),
            "passthrough": if job == Job::Everything { "unmapped" } else { "none" },
            "listen": "127.0.0.1:0",
            "export": { "endpoint": self.sink.address },
        });
        let mut command = bridge(&["run", "--config", &self.folder.write("bridge.yaml", settings.to_string())]);
        Process::start(command.args(flags).env("XDG_STATE_HOME", self.folder.path("")))
    }

    fn scrape_configuration(&self, job: Job) -> Value {
        let pattern = |(family, _, is_histogram): (String, String, bool)| {
            if is_histogram { family + "_(bucket|sum|count)" } else { family }
        };
        let keep = json!({ "action": "keep", "source_labels": ["__name__"], "regex": renames().into_iter().map(pattern).collect::<Vec<_>>().join("|") });
        json!({ "scrape_configs": [{
            "job_name": "engines",
            "scrape_interval": format!("{}s", self.spec.interval().as_secs()),
            "static_configs": [{ "targets": self.fleet.addresses }],
            "metric_relabel_configs": if job == Job::Mapped { vec![keep] } else { Vec::new() },
        }] })
    }

    fn collector(
        &self,
        name: &str,
        receivers: Value,
        processors: &[&str],
        destination: std::net::SocketAddr,
    ) -> Process {
        let rename = |(family, instrument, _)| json!({ "include": family, "action": "update", "new_name": instrument });
        let transforms: Vec<_> = renames().into_iter().map(rename).collect();
        let receiver = receivers.as_object().unwrap().keys().next().unwrap();
        let configuration = json!({
            "receivers": receivers,
            "processors": { "metrics_transform": { "transforms": transforms }, "metric_start_time": {}, "batch": {} },
            "exporters": { "otlp_grpc": { "endpoint": destination, "tls": { "insecure": true } } },
            "service": {
                "telemetry": { "metrics": { "level": "none" } },
                "pipelines": { "metrics": { "receivers": [receiver], "processors": processors, "exporters": ["otlp_grpc"] } },
            },
        });
        Process::start(
            peer("otelcol").args(["--config", &self.folder.write(&format!("{name}.yaml"), configuration.to_string())]),
        )
    }
}
