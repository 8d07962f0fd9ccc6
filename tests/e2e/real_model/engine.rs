//! Starts the engines, and says where their counting differs.

use std::net::SocketAddr;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::PATIENCE;
use super::isolation::with_own_processes;
use crate::peers::installed;
use crate::support::{Folder, Process, get, in_project, wait_for};

pub const MODEL: &str = "smol";

const VLLM_FLAGS: &str = "--max-num-seqs 1 --max-model-len 1024 --max-num-batched-tokens 256 --enforce-eager \
    --enable-prompt-tokens-details --compilation-config {\"custom_ops\":[\"none\"]}";
/// Its warm-up request would be counted, and no client is told of it.
const SGLANG_FLAGS: &str = "--max-running-requests 1 --context-length 1024 --max-total-tokens 4096 --device cpu \
    --attention-backend torch_native --disable-overlap-schedule --enable-metrics --enable-cache-report \
    --skip-server-warmup";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    VllmPython,
    VllmRust,
    Sglang,
}

impl Kind {
    pub fn provider(self) -> &'static str {
        match self {
            Self::VllmPython | Self::VllmRust => "vllm",
            Self::Sglang => "sglang",
        }
    }

    /// SGLang sends itself one more, to put the prompt into its cache.
    pub fn requests_for_two_answers(self) -> f64 {
        if self == Self::Sglang { 3.0 } else { 2.0 }
    }

    pub fn counts_a_disconnect_as_finished(self) -> bool {
        self != Self::VllmPython
    }

    pub fn cached_tokens_family(self) -> &'static str {
        if self == Self::Sglang { "cached_tokens_total" } else { "prompt_tokens_cached_total" }
    }

    fn add_program(self, command: &mut Command) {
        if self == Self::Sglang {
            command.arg(installed("sglang/bin/python")).args(["-m", "sglang.launch_server", "--model-path"]);
            command.arg(installed("model")).args(SGLANG_FLAGS.split(' '));
            command.envs([("SGLANG_USE_CPU_ENGINE", "1"), ("SGLANG_HOST_IP", "127.0.0.1")]);
            return;
        }
        command.arg(installed("vllm/bin/vllm")).arg("serve").arg(installed("model")).args(VLLM_FLAGS.split(' '));
        command.envs([
            ("VLLM_TARGET_DEVICE", "cpu"),
            ("VLLM_HOST_IP", "127.0.0.1"),
            ("VLLM_NO_USAGE_STATS", "1"),
            ("VLLM_CPU_KVCACHE_SPACE", "1"),
            ("VLLM_CPU_OMP_THREADS_BIND", "nobind"),
            ("VLLM_USE_RUST_FRONTEND", if self == Self::VllmRust { "1" } else { "0" }),
        ]);
    }
}

/// Killed when dropped. If the test has failed, its last page is shown.
pub struct Server {
    pub kind: Kind,
    pub address: SocketAddr,
    process: Process,
    _home: Folder,
}

impl Server {
    pub fn start(kind: Kind, address: SocketAddr) -> Self {
        let home = Folder::new();
        // As in a container, a restarted engine has the same process ids as before.
        let mut command = with_own_processes();
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).stdin(Stdio::null());
        command.args(["sh", "-c", r#"exec "$@" >&2"#, "sh"]);
        kind.add_program(&mut command);
        command.args(["--host", "127.0.0.1", "--port", &address.port().to_string()]);
        command.args(["--served-model-name", MODEL, "--dtype", "float32"]);
        command.env("HOME", home.path("")).env("TMPDIR", home.path(""));
        command.env("PYTHONPATH", in_project("tests/e2e/engines").join(kind.provider()));
        command.envs([
            ("GLOO_SOCKET_IFNAME", "lo"),
            ("DO_NOT_TRACK", "1"),
            ("HF_HUB_OFFLINE", "1"),
            ("OMP_NUM_THREADS", "1"),
            ("TORCHDYNAMO_DISABLE", "1"),
        ]);
        let mut server = Self { kind, address, process: Process::start(&mut command), _home: home };
        server.wait_until_ready();
        server
    }

    /// It does not ask `/health`, which SGLang answers by generating a token.
    fn wait_until_ready(&mut self) {
        let started = Instant::now();
        while get(&format!("http://{}/v1/models", self.address)).is_none_or(|(status, _)| status != 200) {
            assert!(!self.process.has_ended() && started.elapsed() < PATIENCE, "{:?} did not start", self.kind);
            std::thread::sleep(Duration::from_secs(1));
        }
        eprintln!("{:?} was ready after {:.0?}", self.kind, started.elapsed());
    }

    fn page(&self) -> Option<String> {
        get(&format!("http://{}/metrics", self.address)).map(|(_, page)| page)
    }

    /// The sum of a family's series on the engine's own page.
    pub fn counter(&self, family: &str) -> f64 {
        let start = format!("{}:{family}{{", self.kind.provider());
        let page = wait_for("the engine's page", || self.page());
        let lines = page.lines().filter(|line| line.starts_with(&start));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- page of {:?}\n{}--- end of the page", self.kind, self.page().unwrap_or_default());
        }
    }
}
