//! The dashboard and the alert rules, in a real Prometheus, promtool and Helm.

mod chart;
mod fleet;
mod panels;
mod queries;

use std::path::Path;

use crate::peers::program;
use crate::support::{finish, in_project};

const DASHBOARD: &str = "helm/genai-bridge/files/dashboard.json";
const RULES: &str = "helm/genai-bridge/files/alerts.yaml";

fn read(path: &str) -> String {
    std::fs::read_to_string(in_project(path)).unwrap()
}

/// Whether these test files pass, and what promtool says.
fn test_rules(files: &[impl AsRef<Path>]) -> (bool, String) {
    let finished = finish(program("promtool").args(["test", "rules"]).args(files.iter().map(AsRef::as_ref)));
    (finished.ok, finished.stdout + finished.stderr.as_str())
}

#[test]
fn every_alert_rule_passes_its_promtool_tests() {
    let files: Vec<_> =
        std::fs::read_dir(in_project("tests/alerts")).unwrap().map(|file| file.unwrap().path()).collect();
    let (passed, output) = test_rules(&files);
    assert!(passed, "{output}");
    let tests: String = files.iter().map(|file| std::fs::read_to_string(file).unwrap()).collect();
    for alert in read(RULES).lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        assert!(tests.contains(&format!("alertname=\"{alert}\"")), "{alert} has no test");
    }
}
