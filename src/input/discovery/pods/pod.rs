//! A pod, as far as the rules care, whether the API server or service discovery told of it.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::command::Command;
use super::variables::Variables;
use crate::support::time::Nanos;

#[derive(Default)]
pub struct Pod {
    pub uid: String,
    pub name: String,
    pub namespace: String,
    pub node: String,
    /// Its controller's kind and name.
    pub owner: Option<(String, String)>,
    pub labels: Metadata,
    pub annotations: Metadata,
    pub ip: Option<IpAddr>,
    pub host_network: bool,
    pub phase: String,
    /// In seconds since the epoch; 0 if unknown.
    pub created: i64,
    pub terminating: bool,
    /// With sidecars, and without the init containers that end.
    pub containers: Vec<Container>,
}

#[derive(Default)]
pub struct Container {
    pub name: String,
    pub image: String,
    /// The TCP ports that it declares, with their names.
    pub ports: Vec<(u16, String)>,
    /// The first that it declares, of any protocol.
    pub first_port: Option<u16>,
    /// Those that its probes reach over HTTPS.
    pub tls_ports: Vec<u16>,
    pub commands: Vec<Command>,
    /// It has a `command`, so its image's entry point does not run.
    pub replaces_entry_point: bool,
    pub variables: Variables,
    /// Of its current or last run.
    pub start: Option<Nanos>,
    pub stage: Stage,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Stage {
    NotStarted,
    /// Or not known.
    #[default]
    Running,
    Stopped,
}

/// Labels or annotations. Keys are compared as Prometheus spells them, which is all that service discovery gives.
#[derive(Default)]
pub struct Metadata(BTreeMap<String, String>);

impl Metadata {
    /// `None` for an empty value too.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(&plain(key)).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// The values of the keys that end so.
    pub fn with_key_ending<'a>(&'a self, ending: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(key, _)| key.ends_with(ending)).map(|(_, value)| value.trim())
    }
}

impl<K: AsRef<str>> FromIterator<(K, String)> for Metadata {
    fn from_iter<I: IntoIterator<Item = (K, String)>>(entries: I) -> Self {
        Self(entries.into_iter().map(|(key, value)| (plain(key.as_ref()), value)).collect())
    }
}

fn plain(key: &str) -> String {
    key.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

pub fn port_number(text: &str) -> Option<u16> {
    text.trim().parse().ok().filter(|port| *port != 0)
}

impl Pod {
    pub(super) fn setting(&self, name: &str) -> Option<&str> {
        self.annotations.get(&format!("genai-bridge/{name}"))
    }

    pub(super) fn prometheus_port(&self) -> Option<u16> {
        self.annotations.get("prometheus.io/port").and_then(port_number)
    }

    /// On the host's network, a port that the pod does not declare may be any other program's.
    pub(super) fn may_be_pointed_at(&self, port: u16) -> bool {
        !self.host_network || self.containers.iter().any(|container| container.declares(port))
    }
}

impl Container {
    pub fn declares(&self, port: u16) -> bool {
        self.ports.iter().any(|(number, _)| *number == port)
    }

    pub fn port_named(&self, name: &str) -> Option<u16> {
        self.ports.iter().find(|(_, each)| each.eq_ignore_ascii_case(name)).map(|(number, _)| *number)
    }
}
