//! An API server with its etcd, on loopback.

use std::net::SocketAddr;
use std::process::Command;

use reqwest::Method;
use serde_json::{Value, json};

use crate::peers::program;
use crate::support::{Folder, Process, free_address, send, wait_for, wait_until};

const ADMIN_TOKEN: &str = "admin-of-the-test-cluster";
/// Admits only pods that meet the `restricted` Pod Security Standard.
pub const HOME: &str = "monitoring";
pub const MODELS: &str = "models";

pub struct Cluster {
    address: SocketAddr,
    etcd: SocketAddr,
    client: reqwest::Client,
    server: Option<Process>,
    _etcd: Process,
    pub folder: Folder,
}

impl Cluster {
    pub fn start() -> Self {
        let (folder, etcd) = (Folder::new(), free_address());
        let key = rcgen::KeyPair::generate().unwrap();
        folder.write("accounts.key", key.serialize_pem());
        folder.write("accounts.pub", key.public_key_pem());
        folder.write("tokens.csv", format!("{ADMIN_TOKEN},admin,1,system:masters\n"));
        let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        folder.write("server.crt", own.cert.pem());
        folder.write("server.key", own.signing_key.serialize_pem());
        let root = reqwest::Certificate::from_der(own.cert.der()).unwrap();
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([root]).build().unwrap();
        let _etcd = Process::start(program("etcd").args([
            &format!("--data-dir={}", folder.path("etcd")),
            &format!("--listen-client-urls=http://{etcd}"),
            &format!("--advertise-client-urls=http://{etcd}"),
            &format!("--listen-peer-urls=http://{}", free_address()),
            "--unsafe-no-fsync",
            "--log-level=error",
        ]));
        let mut cluster = Self { address: free_address(), etcd, client, server: None, _etcd, folder };
        cluster.start_server();
        cluster.kubeconfig("admin", ADMIN_TOKEN);
        for (name, level) in [(HOME, "restricted"), (MODELS, "privileged")] {
            let metadata = json!({ "name": name, "labels": { "pod-security.kubernetes.io/enforce": level } });
            cluster.call(Method::POST, "/api/v1/namespaces", json!({ "metadata": metadata }));
        }
        cluster
    }

    pub fn start_server(&mut self) {
        let file = |flag: &str, name| format!("--{flag}={}", self.folder.path(name));
        self.server = Some(Process::start(program("kube-apiserver").args([
            &format!("--etcd-servers=http://{}", self.etcd),
            &format!("--secure-port={}", self.address.port()),
            &file("tls-cert-file", "server.crt"),
            &file("tls-private-key-file", "server.key"),
            &file("token-auth-file", "tokens.csv"),
            &file("service-account-key-file", "accounts.pub"),
            &file("service-account-signing-key-file", "accounts.key"),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--disable-admission-plugins=ServiceAccount",
        ])));
        wait_until("the API server", || self.ask(Method::GET, "/readyz", Value::Null).is_some_and(|it| it.0 == 200));
    }

    pub fn kill_server(&mut self) {
        self.server = None;
    }

    fn ask(&self, method: Method, path: &str, body: Value) -> Option<(u16, String)> {
        let kind = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request = self.client.request(method, format!("https://{}{path}", self.address)).bearer_auth(ADMIN_TOKEN);
        send(if body.is_null() { request } else { request.header("content-type", kind).body(body.to_string()) })
    }

    /// As the administrator.
    #[track_caller]
    pub fn call(&self, method: Method, path: &str, body: Value) -> Value {
        let (status, text) = wait_for(path, || self.ask(method.clone(), path, body.clone()));
        assert!(status < 300, "{method} {path}: {text}");
        serde_json::from_str(&text).unwrap()
    }

    pub fn get(&self, path: &str) -> Value {
        self.call(Method::GET, path, Value::Null)
    }

    /// Writes one, and gives its path.
    pub fn kubeconfig(&self, name: &str, token: &str) -> String {
        let server = format!("https://{}", self.address);
        let cluster = json!({ "server": server, "certificate-authority": self.folder.path("server.crt") });
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{ "name": "test", "cluster": cluster }],
            "users": [{ "name": "test", "user": { "token": token } }],
            "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "test", "namespace": HOME } }],
        });
        self.folder.write(name, config.to_string())
    }

    /// `helm` or `kubectl`, as the administrator.
    pub fn tool(&self, name: &str) -> Command {
        let mut command = program(name);
        command.env_clear().env("HOME", self.folder.path("")).env("KUBECONFIG", self.folder.path("admin"));
        command
    }
}
