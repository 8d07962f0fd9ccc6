//! The chart installs the very files that the other tests check.

use serde_json::{Value, json};

use super::{DASHBOARD, RULES, read, test_rules};
use crate::peers::program;
use crate::support::{Folder, finish, in_project};

/// The rendered object of this kind that has `field`.
fn rendered(values: Value, kind: &str, field: &str) -> Option<Value> {
    let folder = Folder::new();
    let mut helm = program("helm");
    helm.args(["template", "--set", "image.repository=example/genai-bridge"]);
    helm.args(["--values", &folder.write("values.json", values.to_string())]).arg(in_project("helm/genai-bridge"));
    let finished = finish(&mut helm);
    assert!(finished.ok, "{}", finished.stderr);
    let objects: Vec<Value> = serde_saphyr::from_multiple(&finished.stdout).unwrap();
    objects.into_iter().find(|object| object["kind"] == kind && object.pointer(field).is_some())
}

fn rule_object(alerts: Value) -> Option<Value> {
    rendered(json!({ "alerts": alerts }), "PrometheusRule", "/spec")
}

#[test]
fn chart_installs_the_dashboard_only_when_asked() {
    let config_map = |dashboard| rendered(json!({ "dashboard": dashboard }), "ConfigMap", "/data/genai-bridge.json");
    assert_eq!(config_map(json!({})), None);
    let object = config_map(json!({ "enabled": true, "annotations": { "grafana_folder": "LLM" } })).unwrap();
    assert_eq!(object["data"]["genai-bridge.json"], read(DASHBOARD));
    assert_eq!(object["metadata"]["labels"]["grafana_dashboard"], "1");
    assert_eq!(object["metadata"]["annotations"]["grafana_folder"], "LLM");
}

#[test]
fn chart_installs_the_rules_only_when_asked() {
    assert_eq!(rule_object(json!({})), None);
    let object = rule_object(json!({ "enabled": true, "labels": { "release": "monitoring" } })).unwrap();
    assert_eq!(object["spec"], serde_saphyr::from_str::<Value>(&read(RULES)).unwrap());
    assert_eq!(object["metadata"]["labels"]["release"], "monitoring");
}

#[test]
fn chart_thresholds_each_silence_their_own_alerts() {
    let cases = [
        ("firstTokenP95Seconds", 0.75, "first_token", &["GenAIFirstTokenSlow"][..]),
        ("queueGrowthRequests", 2e6, "serving", &["GenAIQueueGrowing"]),
        ("kvCacheUtilization", 0.99, "serving", &["GenAIKVCacheSaturated"]),
        ("errorRatio", 0.2, "serving", &["GenAIRequestsFailing", "GenAIServerErrors"]),
        ("tokenSpendFactor", 10.0, "spend", &["GenAITokenSpendUnusual"]),
    ];
    for (threshold, value, tests, alerts) in cases {
        let folder = Folder::new();
        let object = rule_object(json!({ "enabled": true, "thresholds": { threshold: value } })).unwrap();
        let rules = folder.write("rules.yaml", object["spec"].to_string());
        let mut tests: Value = serde_saphyr::from_str(&read(&format!("tests/alerts/{tests}.yaml"))).unwrap();
        tests["rule_files"] = json!([rules]);
        for test in tests["tests"].as_array_mut().unwrap() {
            expect_silence(test, alerts);
        }
        let (passed, output) = test_rules(&[folder.write("tests.yaml", tests.to_string())]);
        assert!(passed, "{threshold}: {output}");
    }
}

/// Changes a committed test, in which `alerts` may fire, to expect that they do not.
fn expect_silence(test: &mut Value, alerts: &[&str]) {
    for (list, names, expected) in
        [("promql_expr_test", "expr", "exp_samples"), ("alert_rule_test", "alertname", "exp_alerts")]
    {
        for check in test.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            if alerts.iter().any(|alert| check[names].as_str().unwrap().contains(alert)) {
                check[expected] = json!([]);
            }
        }
    }
}
