//! A pod as the API server sends it. The fields that are not named here are never built.

use k8s_openapi::api::core::v1::{ContainerPort, ContainerState, EnvVar, HTTPGetAction};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::kinds::KNOWN;
use super::pod::{Container, Pod, Stage};
use super::script;
use super::variables::Variables;
use crate::support::time;

pub type ApiPod = kube::core::Object<Spec, Status>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    node_name: String,
    host_network: bool,
    containers: Vec<ContainerSpec>,
    init_containers: Vec<ContainerSpec>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerSpec {
    name: String,
    image: String,
    command: Vec<String>,
    args: Vec<String>,
    env: Vec<EnvVar>,
    env_from: Vec<IgnoredAny>,
    ports: Vec<ContainerPort>,
    restart_policy: String,
    startup_probe: Probe,
    readiness_probe: Probe,
    liveness_probe: Probe,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Probe {
    http_get: Option<HTTPGetAction>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    phase: String,
    #[serde(rename = "podIP")]
    pod_ip: String,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    state: ContainerState,
    last_state: ContainerState,
}

impl From<ApiPod> for Pod {
    fn from(pod: ApiPod) -> Self {
        let (metadata, spec, status) = (pod.metadata, pod.spec, pod.status.unwrap_or_default());
        let sidecars = spec.init_containers.into_iter().filter(|container| container.restart_policy == "Always");
        let controller = metadata.owner_references.into_iter().flatten().find(|owner| owner.controller == Some(true));
        let mut pod = Self {
            uid: metadata.uid.unwrap_or_default(),
            name: metadata.name.unwrap_or_default(),
            namespace: metadata.namespace.unwrap_or_default(),
            node: spec.node_name,
            owner: controller.map(|owner| (owner.kind, owner.name)),
            labels: metadata.labels.into_iter().flatten().collect(),
            annotations: metadata.annotations.into_iter().flatten().collect(),
            ip: status.pod_ip.parse().ok(),
            host_network: spec.host_network,
            created: metadata.creation_timestamp.map_or(0, |created| created.0.as_second()),
            terminating: metadata.deletion_timestamp.is_some(),
            containers: Vec::new(),
            phase: status.phase.clone(),
        };
        pod.containers =
            spec.containers.into_iter().chain(sidecars).map(|spec| container(spec, &pod, &status)).collect();
        pod
    }
}

fn variables(spec: &ContainerSpec, pod: &Pod) -> Variables {
    let mut variables = Variables::default();
    variables.has_unlisted = !spec.env_from.is_empty();
    if !pod.host_network {
        variables.set("HOSTNAME", Some(pod.name.clone()));
    }
    for (name, label) in &KNOWN.variables {
        if let Some(value) = pod.labels.get(label) {
            variables.set(name, Some(value.to_owned()));
        }
    }
    for EnvVar { name, value, value_from } in &spec.env {
        let value = match value_from {
            None => Some(variables.expand(value.as_deref().unwrap_or_default())),
            Some(source) => {
                let field = source.field_ref.as_ref().and_then(|field| pod_field(pod, &field.field_path));
                field.filter(|value| variables.make_room_for(value.len())).map(str::to_owned)
            }
        };
        variables.set(name, value);
    }
    variables
}

/// The value of a path of the downward API, such as `metadata.labels['app']`.
fn pod_field<'a>(pod: &'a Pod, path: &str) -> Option<&'a str> {
    match path.strip_suffix("']").and_then(|path| path.split_once("['")) {
        Some(("metadata.labels", key)) => pod.labels.get(key),
        Some(("metadata.annotations", key)) => pod.annotations.get(key),
        _ => (path == "metadata.name").then_some(pod.name.as_str()),
    }
}

fn container(spec: ContainerSpec, pod: &Pod, status: &Status) -> Container {
    let mut variables = variables(&spec, pod);
    let replaces_entry_point = !spec.command.is_empty();
    let commands = script::commands(&[spec.command, spec.args].concat(), &mut variables);
    let number = |port: &ContainerPort| u16::try_from(port.container_port).ok();
    let tcp = spec.ports.iter().filter(|port| port.protocol.as_deref().is_none_or(|protocol| protocol == "TCP"));
    let mut container = Container {
        ports: tcp.filter_map(|port| Some((number(port)?, port.name.clone().unwrap_or_default()))).collect(),
        first_port: spec.ports.first().and_then(number),
        commands,
        replaces_entry_point,
        variables,
        name: spec.name,
        image: spec.image,
        ..Container::default()
    };
    let probes = [spec.startup_probe, spec.readiness_probe, spec.liveness_probe].into_iter();
    let secure = probes.filter_map(|probe| probe.http_get).filter(|get| get.scheme.as_deref() == Some("HTTPS"));
    let probed = |get: HTTPGetAction| match get.port {
        IntOrString::Int(number) => number.try_into().ok(),
        IntOrString::String(name) => container.port_named(&name),
    };
    container.tls_ports = secure.filter_map(probed).collect();

    let mut statuses = status.container_statuses.iter().chain(&status.init_container_statuses);
    if let Some(ContainerStatus { state, last_state, .. }) = statuses.find(|status| status.name == container.name) {
        let (stage, start) = match (&state.running, state.terminated.as_ref().or(last_state.terminated.as_ref())) {
            (Some(running), _) => (Stage::Running, running.started_at.as_ref()),
            (None, Some(ended)) => (Stage::Stopped, ended.started_at.as_ref()),
            (None, None) => (Stage::NotStarted, None),
        };
        container.stage = stage;
        container.start = start.and_then(|start| time::from_seconds(start.0.as_second() as f64));
    }
    container
}
