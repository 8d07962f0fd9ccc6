//! What the tests share: the binary as a process, fake engines, and a strict OTLP backend. All bind to loopback.

// Each test binary uses its own part of this.
#![allow(dead_code, unused_imports)]

mod backend;
mod books;
mod engine;
pub mod names;
mod process;
mod script;
mod timed_engine;
mod tls;

use std::net::{SocketAddr, TcpListener};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

pub use backend::{Answer, Backend, Received};
pub use books::{Books, Point, Stream};
pub use engine::Engine;
pub use process::{Finished, Process, bridge, finish, run_bridge};
pub use script::{Reply, ScriptedEngine, serve_by_hand};
pub use timed_engine::TimedEngine;
pub use tls::Authority;

/// Runs the fake servers, so that the tests themselves can block.
pub static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());

/// Waits for `probe` to give something. The limit is only there to end a failing test.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(90), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// A loopback address on which nothing listens. Its port is below those that the kernel hands out, so it stays free.
pub fn free_address() -> SocketAddr {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let port = || 20_000 + (std::process::id() * 500 + TAKEN.fetch_add(1, Ordering::Relaxed)) % 12_000;
    wait_for("a free port", || TcpListener::bind(("127.0.0.1", port() as u16)).ok()?.local_addr().ok())
}

/// Serves `router` on `address` for the rest of the test run.
pub fn serve_at(address: &str, router: axum::Router) -> SocketAddr {
    let listener = RUNTIME.block_on(tokio::net::TcpListener::bind(address)).unwrap();
    let address = listener.local_addr().unwrap();
    RUNTIME.spawn(axum::serve(listener, router).into_future());
    address
}

pub fn serve(router: axum::Router) -> SocketAddr {
    serve_at("127.0.0.1:0", router)
}

pub fn client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

/// The status and body of a request; `None` if nothing answers.
pub fn send(request: reqwest::RequestBuilder) -> Option<(u16, String)> {
    RUNTIME.block_on(async {
        let response = request.timeout(Duration::from_secs(60)).send().await.ok()?;
        Some((response.status().as_u16(), response.text().await.ok()?))
    })
}

pub fn get(url: &str) -> Option<(u16, String)> {
    send(client().get(url))
}

/// A file or folder of the project.
pub fn in_project(path: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A temporary folder.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    /// Replaces the file in one step, and gives its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path(".new"), contents).unwrap();
        std::fs::rename(self.path(".new"), self.path(name)).unwrap();
        self.path(name)
    }
}
