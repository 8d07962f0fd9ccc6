//! One address to scrape, and who is behind it.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use url::{Host, Position, Url};

use crate::input::scrape::Access;
use crate::pipeline::TargetIdentity;
use crate::pipeline::mapping::Role;
use crate::pipeline::plan::stable_id;
use crate::support::net::{Encoding, Header, Secret, parse_url, take_credentials};
use crate::support::otlp::Value;
use crate::support::time::Nanos;

const DEFAULT_PATH: &str = "/metrics";
pub(super) const NAMESPACE: &str = "k8s.namespace.name";
pub(super) const POD_NAME: &str = "k8s.pod.name";

#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub identity: TargetIdentity,
    /// Without credentials, which are in `access`.
    pub url: Url,
    pub access: Arc<Access>,
    pub container_start: Option<Nanos>,
    /// No other bridge, and no earlier run of this one, can have counted this container.
    pub owned_since_start: bool,
    /// Bridges take turns with it, so another may have counted it since this one stored its baselines.
    pub shared: bool,
    /// It is a pod that no other bridge can have had: this one watches all pods of its namespace, and shares none.
    pub is_exclusive: bool,
    /// A pod is known by its instance id, which no setting changes, and not by its address, which others get later.
    pub is_pod: bool,
    /// Its instance id comes from a setting, which may later be given to another address.
    pub has_chosen_id: bool,
    /// What its pod's command line, labels and sidecars say. Settings come before it.
    pub role_by_pod: Option<Role>,
}

pub fn machine_name() -> String {
    gethostname::gethostname().to_string_lossy().into_owned()
}

/// Takes `user:password` out of the URL, and makes it the authorization.
pub fn move_credentials(url: &mut Url, access: &mut Arc<Access>) {
    if let Some(pair) = take_credentials(url) {
        Arc::make_mut(access).authorization = Some(Header::authorization(Secret::Literal(pair), Encoding::Basic));
    }
}

impl Target {
    /// A target known only by its address, as a user wrote it.
    pub fn at(address: &str, mut access: Arc<Access>) -> Result<Self, String> {
        let mut url = parse_url(address)?;
        if url.path() == "/" {
            url.set_path(DEFAULT_PATH);
        }
        move_credentials(&mut url, &mut access);
        let port = url.port_or_known_default().unwrap_or_default();
        let resource = vec![
            ("server.address".into(), url.host_str().unwrap_or_default().trim_matches(['[', ']']).into()),
            ("server.port".into(), Value::Integer(port.into())),
            ("url.scheme".into(), url.scheme().into()),
        ];
        let identity = TargetIdentity { id: server_name(&url, machine_name), resource, ..TargetIdentity::default() };
        Ok(Self {
            identity,
            url,
            access,
            container_start: None,
            owned_since_start: false,
            shared: false,
            is_exclusive: false,
            is_pod: false,
            has_chosen_id: false,
            role_by_pod: None,
        })
    }

    /// For people: a pod's namespace and name, else the instance id.
    pub fn name(&self) -> String {
        let attribute = |name| self.identity.resource.iter().rfind(|(key, _)| key == name).map(|(_, value)| value);
        let pod = attribute(NAMESPACE).zip(attribute(POD_NAME));
        pod.map_or_else(|| self.identity.id.clone(), |(namespace, name)| format!("{namespace}/{name}"))
    }

    /// What its stored state is kept under. It depends neither on the settings nor on the name of the bridge's machine.
    pub fn server_key(&self) -> String {
        if self.is_pod { self.identity.id.clone() } else { server_name(&self.url, || "localhost".into()) }
    }

    /// Equal for two targets that are one server. A pod's port has one server behind it, whatever the path.
    pub(super) fn server(&self, is_pod: bool) -> String {
        let (url, is_plain) = (&self.url, has_default_path(&self.url) && self.url.query().is_none());
        let rest = if is_pod || is_plain { "" } else { &url[Position::BeforePath..] };
        format!("{}:{}{rest}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default())
    }

    /// The same server with another path; `None` if the user chose the path.
    pub(super) fn url_at(&self, path: &str) -> Option<Url> {
        let mut url = Some(self.url.clone()).filter(has_default_path)?;
        url.set_path(path);
        Some(url)
    }
}

fn has_default_path(url: &Url) -> bool {
    url.path().trim_end_matches('/') == DEFAULT_PATH
}

/// `host:port`, and whatever else tells apart servers behind one port. Loopback is called `own_name`.
fn server_name(url: &Url, own_name: impl FnOnce() -> String) -> String {
    let port = url.port_or_known_default().unwrap_or_default();
    let host = match url.host() {
        Some(Host::Domain("localhost") | Host::Ipv4(Ipv4Addr::LOCALHOST | Ipv4Addr::UNSPECIFIED)) => own_name(),
        Some(Host::Ipv6(Ipv6Addr::LOCALHOST | Ipv6Addr::UNSPECIFIED)) => own_name(),
        _ => url.host_str().unwrap_or_default().to_owned(),
    };
    let path = if has_default_path(url) { "" } else { url.path() };
    // A query may hold a key.
    let query = url.query().map(|query| format!("?{:016x}", stable_id([query]))).unwrap_or_default();
    format!("{host}:{port}{path}{query}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_unique_stable_and_free_of_secrets() {
        let id = |address| Target::at(address, Arc::default()).unwrap().identity.id;
        assert_eq!(id("gpu-1:8000"), "gpu-1:8000");
        assert_eq!(id("https://user:hunter2@GPU-1/metrics/"), "gpu-1:443");
        assert_eq!(id("[::1]:8000"), format!("{}:8000", machine_name()));
        assert_eq!(id("localhost:8000"), id("127.0.0.1:8000"));
        assert_eq!(id("gw/a/metrics"), "gw:80/a/metrics");
        assert_ne!(id("gw/metrics?model=a"), id("gw/metrics?model=b"));
        assert!(!id("gw/metrics?key=hunter2").contains("hunter2"));
    }
}
