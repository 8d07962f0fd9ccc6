//! Starts the programs that `tests/e2e/install` has put in place.

use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::support::{Books, Folder, Process, free_address, get, wait_until};

/// A file under the folder of installed peers.
pub fn installed(path: &str) -> PathBuf {
    let folder = std::env::var_os("GENAI_BRIDGE_PEERS").expect("run these tests with tests/e2e/run");
    let path = PathBuf::from(folder).join(path);
    assert!(path.exists(), "{} is missing; run tests/e2e/install", path.display());
    path
}

pub fn program(name: &str) -> Command {
    let mut command = Command::new(installed(&format!("bin/{name}")));
    command.stdin(Stdio::null());
    command
}

/// A Collector with this configuration, once it is ready.
pub fn collector(folder: &Folder, name: &str, configuration: &str) -> Process {
    let file = folder.write(name, configuration);
    let process =
        Process::start(program("otelcol").args(["--config", &file, "--set", "service.telemetry.metrics.level=none"]));
    process.wait_for_log("Everything is ready");
    process
}

/// A Collector that writes what it receives over OTLP to a file.
pub struct FileCollector {
    pub grpc: SocketAddr,
    pub http: SocketAddr,
    folder: Folder,
    process: Process,
}

impl FileCollector {
    pub fn start() -> Self {
        let (folder, grpc, http) = (Folder::new(), free_address(), free_address());
        let configuration = format!(
            "receivers: {{ otlp: {{ protocols: {{ grpc: {{ endpoint: '{grpc}' }}, http: {{ endpoint: '{http}' }} }} }} }}\n\
             exporters: {{ file: {{ path: '{}', flush_interval: 100ms }} }}\n\
             service: {{ pipelines: {{ metrics: {{ receivers: [otlp], exporters: [file] }} }} }}",
            folder.path("out.json")
        );
        let process = collector(&folder, "collector.yaml", &configuration);
        wait_until("the Collector to listen", || {
            [grpc, http].iter().all(|address| TcpStream::connect(address).is_ok())
        });
        Self { grpc, http, folder, process }
    }

    pub fn books(&self) -> Books {
        written_books(&self.file())
    }

    /// The path of what it has received, as OTLP/JSON with one request a line.
    pub fn file(&self) -> String {
        self.folder.path("out.json")
    }

    /// After this its file is complete.
    pub fn stop(&mut self) {
        assert!(self.process.stop().success());
    }
}

/// What a Collector's file exporter has written so far, without a last line that is still being written.
pub fn written_books(path: &str) -> Books {
    let text = std::fs::read_to_string(path).unwrap_or_default();
    Books::from_lines(&text[..text.rfind('\n').unwrap_or(0)])
}

/// A Prometheus that takes OTLP.
pub struct Prometheus {
    pub url: String,
    _process: Process,
    _folder: Folder,
}

impl Prometheus {
    pub fn start() -> Self {
        Self::start_at(free_address(), "")
    }

    pub fn start_at(address: SocketAddr, configuration: &str) -> Self {
        let folder = Folder::new();
        let process = Process::start(program("prometheus").args([
            "--web.enable-otlp-receiver",
            &format!("--web.listen-address={address}"),
            &format!("--config.file={}", folder.write("prometheus.yaml", configuration)),
            &format!("--storage.tsdb.path={}", folder.path("data")),
        ]));
        let url = format!("http://{address}");
        wait_until("Prometheus to be ready", || {
            get(&format!("{url}/-/ready")).is_some_and(|(status, _)| status == 200)
        });
        Self { url, _process: process, _folder: folder }
    }

    /// The `result` of an instant query.
    pub fn query(&self, query: &str) -> Vec<serde_json::Value> {
        instant_query(&self.url, query)
    }

    /// The value of a query's first series.
    pub fn value(&self, query: &str) -> Option<f64> {
        self.query(query).first()?["value"][1].as_str()?.parse().ok()
    }
}

/// The `result` of an instant query to a server with the query API of Prometheus.
pub fn instant_query(server: &str, query: &str) -> Vec<serde_json::Value> {
    let url = url::Url::parse_with_params(&format!("{server}/api/v1/query"), [("query", query)]).unwrap();
    let (status, body) = get(url.as_str()).unwrap();
    assert_eq!(status, 200, "{query}: {body}");
    serde_json::from_str::<serde_json::Value>(&body).unwrap()["data"]["result"].as_array().unwrap().clone()
}
