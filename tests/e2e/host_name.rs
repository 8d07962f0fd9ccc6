//! The bridge under another host name. util-linux's `unshare` gives it one without root, by way of a user namespace.

use std::process::Command;

use crate::support::names::INPUT;
use crate::support::{Backend, Folder, Process, Reply, ScriptedEngine};

fn page(tokens: u64) -> Reply {
    Reply::ok(format!("# TYPE vllm:prompt_tokens_total counter\nvllm:prompt_tokens_total {tokens}\n"))
}

#[test]
fn a_localhost_target_keeps_its_state_under_a_new_host_name() {
    let (backend, folder, engine) = (Backend::start(), Folder::new(), ScriptedEngine::playing([]));
    for (host, counts) in [("first-host", [1_000_000, 1_000_100]), ("second-host", [1_050_100, 1_050_200])] {
        engine.add("/metrics", counts.map(page));
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--uts", "sh", "-c", r#"hostname "$0" && exec "$@""#, host]);
        command.args([env!("CARGO_BIN_EXE_genai-bridge"), "run", &format!("localhost:{}", engine.address.port())]);
        command.args(["--interval", "100ms", "--listen", "127.0.0.1:0", "--temporality", "delta"]);
        command.args(["--endpoint", &backend.url("grpc"), "--state-dir", &folder.path("state")]);
        let mut bridge = Process::start(&mut command);
        engine.wait_for_repeats(5);
        assert!(bridge.stop().success());
        assert!(backend.books().resources.contains_key(&format!("{host}:{}", engine.address.port())));
    }
    backend.books().assert_sound();
    assert_eq!(backend.books().billed(INPUT), 50_200.);
}
