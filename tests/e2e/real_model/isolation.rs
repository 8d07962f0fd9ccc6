//! Runs a test in Linux namespaces of its own, which util-linux's `unshare` makes without root.
//!
//! SGLang opens one internal port on every interface, whatever it is told, so the only interface there is loopback.
//! No process of an engine outlives the test either.

use std::process::Command;
use std::sync::{Mutex, PoisonError};

const IS_INSIDE: &str = "GENAI_BRIDGE_TEST_IS_ISOLATED";

/// An engine takes over 4 GB of memory and a whole core.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

/// A command whose processes all end when it does. Its arguments are those of `unshare`.
pub fn with_own_processes() -> Command {
    let mut command = Command::new("unshare");
    command.args(["--pid", "--fork", "--kill-child", "--mount-proc"]);
    command
}

/// Starts this test binary again inside the namespaces, for the test with this full name, and runs `test` there.
pub fn run_alone(name: &str, test: impl FnOnce()) {
    if std::env::var_os(IS_INSIDE).is_some() {
        return test();
    }
    let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    let mut command = with_own_processes();
    // Debian keeps `ip` in a folder that is only on root's path.
    command.args([
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        r#"PATH=$PATH:/usr/sbin ip link set lo up && exec "$@""#,
        "sh",
    ]);
    command.arg(std::env::current_exe().unwrap()).args(["--exact", name, "--nocapture"]).env(IS_INSIDE, "1");
    let output = command.output().unwrap();
    let summary = String::from_utf8_lossy(&output.stdout);
    eprintln!("{}{summary}", String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && summary.contains(" 1 passed"), "{name} failed; its output is above");
}
