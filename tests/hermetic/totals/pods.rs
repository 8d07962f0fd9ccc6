//! Pods that a stand-in API server lists.

use std::io::Read;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::pages::{MILLION, STEP, rising, sglang};
use super::trial::{Trial, settle, under_both_temporalities};
use crate::support::names::INPUT;
use crate::support::{Reply, ScriptedEngine, serve_by_hand};

/// It answers lists, and leaves watches silent.
pub struct ApiServer {
    pods: Arc<Mutex<Vec<Value>>>,
    /// The bridge's settings for it.
    pub settings: String,
}

impl ApiServer {
    pub fn start(trial: &Trial) -> Self {
        let pods: Arc<Mutex<Vec<Value>>> = Arc::default();
        let listed = pods.clone();
        let address = serve_by_hand(move |request, stream| {
            if request.contains("watch=") {
                return stream.read(&mut [0]).map(drop);
            }
            let items = listed.lock().unwrap().clone();
            let list = json!({ "kind": "PodList", "metadata": { "resourceVersion": "1" }, "items": items });
            Reply::ok(list.to_string()).header("content-type", "application/json").write_to(stream)
        });
        let kubeconfig = json!({
            "current-context": "test",
            "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "test", "namespace": "test" } }],
            "clusters": [{ "name": "test", "cluster": { "server": format!("http://{address}") } }],
            "users": [{ "name": "test", "user": {} }],
        });
        let path = trial.folder.write("kubeconfig", kubeconfig.to_string());
        Self { pods, settings: format!("discovery: {{ kubernetes: {{ kubeconfig: '{path}' }} }}") }
    }

    fn add_pod(&self, name: &str, engine: &ScriptedEngine, started: SystemTime) {
        let port = engine.address.port().to_string();
        let command = ["python3", "-m", "sglang.launch_server", "--enable-metrics", "--port", &port];
        let spec = json!({ "containers": [{ "name": "engine", "image": "sglang", "command": command }] });
        self.add(name, json!({}), spec, engine.address.ip(), started);
    }

    /// The pod's container `engine` has run since `started`.
    pub fn add(&self, name: &str, labels: Value, spec: Value, ip: IpAddr, started: SystemTime) {
        let state = json!({ "running": { "startedAt": humantime::format_rfc3339_seconds(started).to_string() } });
        self.pods.lock().unwrap().push(json!({
            "metadata": { "name": name, "uid": name, "namespace": "test", "resourceVersion": "1", "labels": labels },
            "spec": spec,
            "status": { "phase": "Running", "podIP": ip, "containerStatuses": [{ "name": "engine", "state": state }] },
        }));
    }
}

#[test]
fn a_pod_that_starts_while_the_bridge_is_down() {
    const COUNTED_UNSEEN: u64 = 9193;
    under_both_temporalities(|mut trial| {
        let cluster = ApiServer::start(&trial);
        let old = ScriptedEngine::playing(rising(MILLION, 5).map(|tokens| sglang(0, tokens)));
        cluster.add_pod("old", &old, SystemTime::now() - Duration::from_secs(3600));
        trial.start(&cluster.settings);
        settle(&old);
        trial.stop();

        // A container's start has whole seconds.
        std::thread::sleep(Duration::from_secs(2));
        let new = ScriptedEngine::playing(rising(COUNTED_UNSEEN, 5).map(|tokens| sglang(1, tokens)));
        cluster.add_pod("new", &new, SystemTime::now());
        old.add("/metrics", rising(MILLION + 8 * STEP, 2).map(|tokens| sglang(0, tokens)));
        trial.start(&cluster.settings);
        settle(&new);
        settle(&old);

        let seen = 10 * STEP + 5 * STEP;
        if trial.temporality == "delta" {
            trial.stop_and_expect(INPUT, seen + COUNTED_UNSEEN);
            return;
        }
        // With no store the bridge cannot know that it never sent this stream, so a zero point could bill it twice.
        // The stream still carries the engine's own total.
        trial.stop_and_expect(INPUT, seen);
        let total = trial.backend.books().total_of(INPUT, &[("k8s.pod.name", "new")]);
        assert_eq!(total, Some((COUNTED_UNSEEN + 5 * STEP) as f64));
    });
}
