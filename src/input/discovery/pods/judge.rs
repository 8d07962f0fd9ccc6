//! Turns a pod into targets, or into the reason why it has none.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use super::endpoints::{Endpoint, Refusal};
use super::pod::{Pod, Stage};
use crate::input::discovery::finding::{Finding, Skipped, Tenant};
use crate::input::discovery::target::{NAMESPACE, POD_NAME, Target};
use crate::pipeline::mapping::Role;
use crate::pipeline::plan::Profile;
use crate::support::text::excerpt;

const LONGEST_SETTING: usize = 1024;

/// A target's settings, from annotations or labels.
pub fn profile<'a>(setting: impl Fn(&str) -> Option<&'a str>) -> Result<Profile, String> {
    let text = |name: &str| match setting(name) {
        Some(value) if value.len() > LONGEST_SETTING => {
            Err(format!("its {name} is longer than {LONGEST_SETTING} bytes; shorten it"))
        }
        value => Ok(value.map(str::to_owned)),
    };
    // Scraped with no role, a prefill worker would count its requests a second time.
    let unknown = |name| format!("its role must be prefill, encode, decode, worker or none, not `{}`", excerpt(name));
    Ok(Profile {
        engine: text("engine")?.map(|name| name.to_lowercase()),
        model: text("model")?,
        operation: text("operation")?.map(|name| name.to_lowercase()),
        role: setting("role").map(|name| Role::named(name).ok_or_else(|| unknown(name))).transpose()?,
        ..Profile::default()
    })
}

impl Pod {
    pub(in crate::input::discovery) fn findings(&self, pod_labels: &[String]) -> Vec<Finding> {
        self.targets(pod_labels).unwrap_or_else(|refusal| {
            let (Refusal::Normal(reason) | Refusal::Fault(reason)) = &refusal;
            let name = format!("{}/{}", self.namespace, self.name);
            vec![Finding::Skipped(Skipped::new(&name, reason, matches!(refusal, Refusal::Fault(_))))]
        })
    }

    fn targets(&self, pod_labels: &[String]) -> Result<Vec<Finding>, Refusal> {
        let normal = |reason: &str| Err(Refusal::Normal(reason.into()));
        let wanted = match self.setting("scrape").map(str::to_lowercase).as_deref() {
            Some("false") => return normal("genai-bridge/scrape is false"),
            Some("true") => true,
            Some(_) => return Err(Refusal::Fault("genai-bridge/scrape must be true or false".into())),
            None => self.setting("engine").is_some(),
        };
        let mut endpoints = self.endpoints(wanted)?;
        // Neither readiness nor termination matters: a draining engine still counts. But an IP is reused at once.
        endpoints.retain(|endpoint| !(self.terminating && endpoint.container.stage == Stage::Stopped));
        if endpoints.is_empty() || matches!(&*self.phase, "Succeeded" | "Failed") {
            return normal("it has ended");
        }
        endpoints.retain(|endpoint| endpoint.container.stage != Stage::NotStarted);
        let Some(ip) = self.ip.filter(|_| !endpoints.is_empty() && self.phase != "Pending") else {
            return normal("it has not started yet");
        };
        endpoints.iter().map(|endpoint| self.target(ip, endpoint, pod_labels).map_err(Refusal::Fault)).collect()
    }

    fn target(&self, ip: IpAddr, endpoint: &Endpoint, pod_labels: &[String]) -> Result<Finding, String> {
        let Endpoint { container, port, uses_tls, role, has_sending_connector } = *endpoint;
        // These describe the page on their own port, which a service mesh may have made its own.
        let prometheus_fits = self.prometheus_port().is_none_or(|given| given == port);
        let setting = |name: &str| {
            self.setting(name).or(self.annotations.get(&format!("prometheus.io/{name}")).filter(|_| prometheus_fits))
        };
        let usual_scheme = if uses_tls { "https" } else { "http" };
        let scheme = setting("scheme").unwrap_or(usual_scheme).to_lowercase();
        if scheme != "http" && scheme != "https" {
            return Err("its scheme annotation must be http or https".into());
        }
        let mut target = Target::at(&format!("{scheme}://{}", SocketAddr::new(ip, port)), Arc::default())?;
        if let Some(path) = setting("path") {
            if path.len() > LONGEST_SETTING || path.contains("://") {
                return Err(format!(
                    "its path annotation must be a path of at most {LONGEST_SETTING} bytes, not a URL"
                ));
            }
            // Set piece by piece, so that no text can change the host.
            let (path, query) = path.split_once('?').map_or((path, None), |(path, query)| (path, Some(query)));
            target.url.set_path(path);
            target.url.set_query(query);
        }
        target.identity.profile = profile(|name| self.setting(name))?;
        target.identity.profile.has_sending_connector = has_sending_connector;
        target.role_by_pod = role;
        target.identity.id = format!("{}:{port}", self.uid);
        target.identity.resource.extend(self.attributes(&container.name, pod_labels));
        target.is_pod = true;
        target.container_start = container.start;

        let listed_port = if container.declares(port) { Some(port) } else { container.first_port };
        let tenant = Tenant { recency: (self.created, !self.terminating), allocated_as: (ip, listed_port) };
        Ok(Finding::Target(target.into(), Some(tenant)))
    }

    fn attributes(&self, container: &str, pod_labels: &[String]) -> Vec<(String, crate::support::otlp::Value)> {
        let own = [
            (NAMESPACE, &*self.namespace),
            (POD_NAME, &self.name),
            ("k8s.pod.uid", &self.uid),
            ("k8s.node.name", &self.node),
            ("k8s.container.name", container),
        ];
        let mut attributes: Vec<(String, &str)> = own.map(|(key, value)| (key.to_owned(), value)).into();
        if let Some((kind, name)) = &self.owner {
            if matches!(&**kind, "ReplicaSet" | "StatefulSet" | "DaemonSet" | "Job") {
                attributes.push((format!("k8s.{}.name", kind.to_lowercase()), name));
            }
            let hash = self.labels.get("pod-template-hash").filter(|_| kind == "ReplicaSet");
            let deployment = hash.and_then(|hash| name.strip_suffix(hash)?.strip_suffix('-'));
            attributes.extend(deployment.map(|name| ("k8s.deployment.name".into(), name)));
        }
        let chosen = pod_labels.iter().filter_map(|key| Some((format!("k8s.pod.label.{key}"), self.labels.get(key)?)));
        let known = attributes.into_iter().chain(chosen).filter(|(_, value)| !value.is_empty());
        known.map(|(key, value)| (key, value.into())).collect()
    }
}
