//! Programs under test.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use super::{get, wait_for};

/// The binary, with none of the caller's environment.
pub fn bridge(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_genai-bridge"));
    command.args(arguments).env_clear().stdin(Stdio::null());
    command
}

/// `genai-bridge run` on a free port, with frequent scrapes unless `arguments` say otherwise.
pub fn run_bridge(arguments: &[&str]) -> Command {
    let mut command = bridge(&["run", "--listen", "127.0.0.1:0"]);
    if !arguments.contains(&"--interval") {
        command.args(["--interval", "100ms"]);
    }
    command.args(arguments);
    command
}

pub struct Finished {
    pub ok: bool,
    pub stdout: String,
    pub stderr: String,
}

pub fn finish(command: &mut Command) -> Finished {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    let finished = Finished { ok: output.status.success(), stdout: text(output.stdout), stderr: text(output.stderr) };
    assert!(output.status.code().is_some() && !finished.stderr.contains("panicked"), "it crashed: {}", finished.stderr);
    finished
}

/// Killed when dropped; its log is shown if the test has failed.
pub struct Process {
    child: Child,
    log: Arc<Mutex<String>>,
    reader: Option<JoinHandle<()>>,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let (log, stderr) = (Arc::new(Mutex::new(String::new())), BufReader::new(child.stderr.take().unwrap()));
        let reader = std::thread::spawn({
            let log = log.clone();
            move || stderr.lines().map_while(Result::ok).for_each(|line| *log.lock().unwrap() += &(line + "\n"))
        });
        Self { child, log, reader: Some(reader) }
    }

    /// For a command whose standard error the test has set itself.
    pub fn with_own_log(command: &mut Command) -> Self {
        Self { child: command.spawn().unwrap(), log: Arc::default(), reader: None }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// The first line of the log that has `text`.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) -> String {
        wait_for(&format!("`{text}` in the log"), || {
            self.log().lines().find(|line| line.contains(text)).map(str::to_owned)
        })
    }

    /// The `host:port` of a bridge's `--listen` server.
    pub fn status_address(&self) -> String {
        self.wait_for_log("own metrics are at").rsplit("http://").next().unwrap().to_owned()
    }

    /// A page of that server.
    pub fn page(&self, path: &str) -> (u16, String) {
        get(&format!("http://{}{path}", self.status_address())).unwrap()
    }

    /// The values on a bridge's `/metrics` whose lines have all of `parts`, added.
    pub fn own_metric(&self, parts: &[&str]) -> Option<f64> {
        let page = self.page("/metrics").1;
        let lines = page.lines().filter(|line| !line.starts_with('#') && parts.iter().all(|part| line.contains(part)));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).reduce(|a, b| a + b)
    }

    pub fn signal(&self, name: &str) {
        assert!(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.id())]).status().unwrap().success());
    }

    /// Sends SIGTERM, and waits for the end and for the whole log.
    pub fn stop(&mut self) -> ExitStatus {
        self.signal("TERM");
        self.wait_for_exit()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn wait_for_exit(&mut self) -> ExitStatus {
        let status = wait_for("the process to end", || self.child.try_wait().unwrap());
        self.reader.take().map(JoinHandle::join);
        status
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- log of process {}\n{}", self.id(), self.log());
        }
    }
}
