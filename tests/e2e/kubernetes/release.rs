//! An installed chart, and its bridges as processes with what the API server holds for their pods.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;
use serde_json::{Value, json};

use super::cluster::{Cluster, HOME};
use crate::support::{Finished, Process, bridge, finish, in_project};

pub const NAME: &str = "genai-bridge";

pub fn helm_install(cluster: &Cluster, arguments: &[&str]) -> Finished {
    let mut helm = cluster.tool("helm");
    helm.args(["upgrade", "--install", NAME]).arg(in_project("helm/genai-bridge"));
    finish(helm.args(["--set", "image.repository=registry.example.com/genai-bridge"]).args(arguments))
}

pub struct Release {
    /// The StatefulSet or DaemonSet.
    pub workload: Value,
    /// With the token of the chart's ServiceAccount.
    pub kubeconfig: String,
    pub notes: String,
    /// Replacements in the configuration, for what only a cluster's DNS knows.
    pub addresses: Vec<(String, String)>,
}

impl Release {
    /// Or upgrades.
    pub fn install(cluster: &Cluster, values: Value) -> Self {
        Self::install_with(cluster, &["--values", &cluster.folder.write("values.json", values.to_string())])
    }

    pub fn install_with(cluster: &Cluster, arguments: &[&str]) -> Self {
        let helm = helm_install(cluster, arguments);
        assert!(helm.ok, "{}", helm.stderr);
        let all = |kind| cluster.get(&format!("/apis/apps/v1/namespaces/{HOME}/{kind}"))["items"].take();
        let workloads = [all("statefulsets"), all("daemonsets")];
        let [workload] = &workloads.iter().flat_map(|list| list.as_array().unwrap()).collect::<Vec<_>>()[..] else {
            panic!("not one workload: {workloads:?}")
        };
        let account = workload["spec"]["template"]["spec"]["serviceAccountName"].as_str().unwrap();
        let path = format!("/api/v1/namespaces/{HOME}/serviceaccounts/{account}/token");
        let token = cluster.call(Method::POST, &path, json!({ "spec": {} }));
        let kubeconfig = cluster.kubeconfig("account", token["status"]["token"].as_str().unwrap());
        Self { workload: (*workload).clone(), kubeconfig, notes: helm.stdout, addresses: Vec::new() }
    }

    /// The manifest that the controller would make.
    pub fn pod(&self, name: &str) -> Value {
        let mut pod = self.workload["spec"]["template"].clone();
        (pod["metadata"]["name"], pod["metadata"]["namespace"]) = (name.into(), HOME.into());
        pod["spec"]["nodeName"] = "gpu-1".into();
        for claim in self.workload["spec"]["volumeClaimTemplates"].as_array().into_iter().flatten() {
            let volume = json!({ "name": claim["metadata"]["name"], "persistentVolumeClaim": { "claimName": name } });
            pod["spec"]["volumes"].as_array_mut().unwrap().push(volume);
        }
        pod
    }

    /// Writes the pod's volumes, or brings them up to date, in a folder that stands for its root.
    /// Gives a function that moves the paths in a text there.
    pub fn mount(&self, cluster: &Cluster, name: &str) -> impl Fn(&str) -> String + use<> {
        let (pod, root, addresses) = (self.pod(name), cluster.folder.path(name), self.addresses.clone());
        let relocate = move |text: &str| {
            let text = text.replace("/etc/genai", &format!("{root}/etc/genai"));
            let text = text.replace("/var/lib/genai", &format!("{root}/var/lib/genai"));
            addresses.iter().fold(text, |text, (from, to)| text.replace(from, to))
        };
        for mount in pod["spec"]["containers"][0]["volumeMounts"].as_array().unwrap() {
            let volumes = pod["spec"]["volumes"].as_array().unwrap();
            let volume = volumes.iter().find(|volume| volume["name"] == mount["name"]).unwrap();
            let folder = format!("{name}{}", mount["mountPath"].as_str().unwrap());
            std::fs::create_dir_all(cluster.folder.path(&folder)).unwrap();
            for (kind, object) in
                [("configmaps", &volume["configMap"]["name"]), ("secrets", &volume["secret"]["secretName"])]
            {
                let Some(object) = object.as_str() else { continue };
                let object = cluster.get(&format!("/api/v1/namespaces/{HOME}/{kind}/{object}"));
                for (file, text) in object["data"].as_object().unwrap() {
                    let text = text.as_str().unwrap();
                    let bytes =
                        if kind == "secrets" { BASE64_STANDARD.decode(text).unwrap() } else { relocate(text).into() };
                    cluster.folder.write(&format!("{folder}/{file}"), bytes);
                }
            }
        }
        relocate
    }

    /// The container's arguments and environment, with `subcommand` in place of its own if given.
    pub fn command(&self, cluster: &Cluster, name: &str, subcommand: Option<&str>) -> Command {
        let (pod, relocate) = (self.pod(name), self.mount(cluster, name));
        let container = &pod["spec"]["containers"][0];
        let mut arguments = container["args"].as_array().unwrap().iter().map(|each| relocate(each.as_str().unwrap()));
        let own = arguments.next().unwrap();
        let mut command = bridge(&[subcommand.unwrap_or(&own)]);
        command.args(arguments).env("KUBECONFIG", &self.kubeconfig);
        for variable in container["env"].as_array().unwrap() {
            let field = variable["valueFrom"]["fieldRef"]["fieldPath"].as_str().unwrap();
            let value = field.split('.').fold(&pod, |value, key| &value[key]);
            command.env(variable["name"].as_str().unwrap(), value.as_str().unwrap());
        }
        command
    }

    /// Returns when the bridge passes the chart's probes.
    pub fn start(&self, cluster: &Cluster, name: &str) -> Process {
        let process = Process::start(self.command(cluster, name, None).args(["--listen", "127.0.0.1:0"]));
        for probe in ["livenessProbe", "readinessProbe"] {
            let path = self.pod(name)["spec"]["containers"][0][probe]["httpGet"]["path"].take();
            crate::support::wait_until(probe, || process.page(path.as_str().unwrap()).0 == 200);
        }
        process
    }
}

pub fn status(bridge: &Process) -> Value {
    serde_json::from_str(&bridge.page("/status.json").1).unwrap()
}

/// The names of the targets whose last scrape was good, in order.
pub fn scraped(bridge: &Process) -> Vec<String> {
    let status = status(bridge);
    let targets = status["targets"].as_array().unwrap().iter();
    let good = targets.filter(|target| target["state"] == "up" || target["state"] == "warning");
    let mut names: Vec<_> = good.map(|target| target["name"].as_str().unwrap().to_owned()).collect();
    names.sort();
    names
}
