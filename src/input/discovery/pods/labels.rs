//! A pod as the `__meta_kubernetes_*` labels of service discovery tell of it: one entry for each container port.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use super::pod::{Container, Metadata, Pod};

const PREFIX: &str = "__meta_kubernetes_pod_";

impl Pod {
    /// The pod with this entry's container and port only; `None` if the entry is not a pod's.
    pub fn from_labels(address: &str, labels: &BTreeMap<String, String>) -> Option<Self> {
        let get = |name: &str| labels.get(&format!("{PREFIX}{name}")).filter(|value| !value.is_empty()).cloned();
        let under = |kind: &str| -> Metadata {
            let prefix = format!("{PREFIX}{kind}_");
            labels.iter().filter_map(|(key, value)| Some((key.strip_prefix(&prefix)?, value.clone()))).collect()
        };
        let (name, namespace) = (get("name")?, labels.get("__meta_kubernetes_namespace").cloned().unwrap_or_default());
        let socket = address.trim().parse::<SocketAddr>().ok();
        let ip = get("ip").and_then(|ip| ip.parse().ok()).or(socket.map(|socket| socket.ip()));

        let port = get("container_port_number").and_then(|port| port.parse().ok());
        let port = port.or(socket.map(|socket| socket.port()));
        let is_tcp = get("container_port_protocol").is_none_or(|protocol| protocol == "TCP");
        let ports = port.filter(|_| is_tcp).map(|port| (port, get("container_port_name").unwrap_or_default()));
        // Labels do not tell a sidecar from an init container that has ended, but the latter has no use for a port.
        let has_ended = get("container_init").is_some_and(|init| init == "true") && port.is_none();
        let container = Container {
            name: get("container_name").unwrap_or_default(),
            image: get("container_image").unwrap_or_default(),
            ports: ports.into_iter().collect(),
            first_port: port,
            ..Container::default()
        };
        Some(Self {
            uid: get("uid").unwrap_or_else(|| format!("{namespace}/{name}")),
            name,
            namespace,
            node: get("node_name").unwrap_or_default(),
            owner: get("controller_kind").zip(get("controller_name")),
            labels: under("label"),
            annotations: under("annotation"),
            ip: ip.or_else(|| address.trim().parse().ok()),
            host_network: get("host_ip").is_some_and(|host| Some(host) == get("ip")),
            phase: get("phase").unwrap_or_default(),
            containers: (!has_ended).then_some(container).into_iter().collect(),
            ..Self::default()
        })
    }

    /// Adds what another entry says. The result does not depend on the order of the entries.
    pub fn add_containers(&mut self, containers: Vec<Container>) {
        for container in containers {
            match self.containers.iter_mut().find(|known| known.name == container.name) {
                Some(known) => {
                    known.ports.extend(container.ports);
                    known.ports.sort();
                    known.ports.dedup();
                    known.first_port = known.first_port.min(container.first_port);
                }
                None => self.containers.push(container),
            }
        }
        self.containers.sort_by(|a, b| a.name.cmp(&b.name));
    }
}
