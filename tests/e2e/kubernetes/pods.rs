//! What a controller and a kubelet would do to pods.

use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, SystemTime};

use reqwest::Method;
use serde_json::{Value, json};

use super::cluster::{Cluster, MODELS};

pub struct Pod<'a> {
    cluster: &'a Cluster,
    path: String,
    /// As it was created.
    object: Value,
}

/// A vLLM container that serves on the port of `address`.
pub fn vllm(address: SocketAddr) -> Value {
    json!({
        "name": "server", "image": "vllm/vllm-openai:v0.11.0", "args": ["--port", address.port().to_string()],
        "ports": [{ "containerPort": 5557, "name": "nixl" }, { "containerPort": address.port() }],
    })
}

pub fn manifest(name: &str, container: Value) -> Value {
    json!({
        "metadata": { "name": name, "namespace": MODELS, "labels": { "app": "engine" } },
        "spec": { "nodeName": "gpu-1", "containers": [container] },
    })
}

/// The address of the pod with this number.
pub fn loopback(number: usize) -> String {
    format!("127.1.{}.{}:0", number / 250, number % 250 + 1)
}

/// Container starts are whole seconds, so this puts the next one after all that has happened.
pub fn pass_a_second() {
    std::thread::sleep(Duration::from_secs(1));
}

impl<'a> Pod<'a> {
    pub fn create(cluster: &'a Cluster, manifest: Value) -> Self {
        let text = |key: &str| manifest["metadata"][key].as_str().unwrap().to_owned();
        let (pods, name) = (format!("/api/v1/namespaces/{}/pods", text("namespace")), text("name"));
        Self { cluster, object: cluster.call(Method::POST, &pods, manifest), path: format!("{pods}/{name}") }
    }

    pub fn run(cluster: &'a Cluster, manifest: Value, ip: IpAddr) -> Self {
        let pod = Self::create(cluster, manifest);
        pod.start_containers(ip);
        pod
    }

    pub fn uid(&self) -> &str {
        self.object["metadata"]["uid"].as_str().unwrap()
    }

    /// Or restarts them.
    pub fn start_containers(&self, ip: IpAddr) {
        self.report_start(ip, SystemTime::now());
    }

    pub fn report_start(&self, ip: IpAddr, start: SystemTime) {
        let start = humantime::format_rfc3339_seconds(start).to_string();
        let running = |container: &Value| {
            json!({
                "name": container["name"], "image": container["image"], "imageID": "", "ready": true, "restartCount": 0,
                "state": { "running": { "startedAt": start } },
            })
        };
        let statuses: Vec<_> = self.object["spec"]["containers"].as_array().unwrap().iter().map(running).collect();
        let status =
            json!({ "phase": "Running", "podIP": ip, "podIPs": [{ "ip": ip }], "containerStatuses": statuses });
        self.cluster.call(Method::PATCH, &format!("{}/status", self.path), json!({ "status": status }));
    }

    pub fn change_metadata(&self, metadata: Value) {
        self.cluster.call(Method::PATCH, &self.path, json!({ "metadata": metadata }));
    }

    /// With a grace period the pod stays terminating, because no kubelet ends it.
    pub fn delete(&self, grace_seconds: u32) {
        self.cluster.call(Method::DELETE, &format!("{}?gracePeriodSeconds={grace_seconds}", self.path), Value::Null);
    }
}
