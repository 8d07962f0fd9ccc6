//! Chooses a pod's endpoints: those that it is annotated with, else one for each engine container.

use super::kinds::{KNOWN, Kind};
use super::pod::{Container, Pod};
use crate::support::text::excerpt;

const MAX_ANNOTATED_PORTS: usize = 64;

pub struct Endpoint<'a> {
    pub container: &'a Container,
    pub kind: Option<&'static Kind>,
    pub port: u16,
}

pub enum Refusal {
    /// There is nothing to scrape, or not yet.
    Normal(String),
    Fault(String),
}

#[derive(Clone, Copy)]
struct Candidate<'a> {
    container: &'a Container,
    kind: Option<&'static Kind>,
}

impl<'a> Candidate<'a> {
    fn skip(&self) -> Option<&'static str> {
        self.kind?.skip.as_deref()
    }

    fn is_engine(&self) -> bool {
        self.kind.is_some() && self.skip().is_none()
    }

    fn at(self, port: u16) -> Endpoint<'a> {
        Endpoint { container: self.container, kind: self.kind, port }
    }
}

impl Pod {
    /// `wanted`: an annotation says that the pod is an engine, whatever it looks like.
    pub(super) fn endpoints(&self, wanted: bool) -> Result<Vec<Endpoint<'_>>, Refusal> {
        let candidate = |container| Candidate { container, kind: KNOWN.kind_of(self, container) };
        let mut candidates: Vec<_> = self.containers.iter().map(candidate).collect();
        candidates.sort_by_key(|each| (!each.is_engine(), each.skip().is_some(), each.container.ports.is_empty()));
        let Some(&likeliest) = candidates.first() else { return Err(Refusal::Normal("it has no container".into())) };

        let mut endpoints = Vec::new();
        if let Some(ports) = self.setting("port") {
            for (index, text) in ports.split(',').map(str::trim).enumerate() {
                let port = self.annotated_port(text, index).map_err(Refusal::Fault)?;
                let owner = candidates.iter().find(|each| each.skip().is_none() && each.container.declares(port));
                endpoints.push(owner.unwrap_or(&likeliest).at(port));
            }
        } else if likeliest.is_engine() {
            let engines = candidates.iter().filter(|each| each.is_engine());
            endpoints.extend(engines.filter_map(|engine| Some(engine.at(self.port_of(engine)?))));
        } else if wanted {
            let engine = self.setting("engine").map(str::to_lowercase);
            let kind = KNOWN.kinds.iter().find(|kind| engine.is_some() && kind.engine == engine);
            let engine = Candidate { kind, ..likeliest };
            endpoints.extend(self.port_of(&engine).map(|port| engine.at(port)));
        } else {
            let unknown = "no container looks like an engine; if one is, annotate the pod with genai-bridge/port";
            return Err(Refusal::Normal(likeliest.skip().unwrap_or(unknown).into()));
        }
        endpoints.sort_by_key(|endpoint| endpoint.port);
        endpoints.dedup_by_key(|endpoint| endpoint.port);
        let unknown = "its engine's port cannot be told; declare it, or annotate the pod with genai-bridge/port";
        if endpoints.is_empty() { Err(Refusal::Fault(unknown.into())) } else { Ok(endpoints) }
    }

    fn annotated_port(&self, text: &str, index: usize) -> Result<u16, String> {
        if index >= MAX_ANNOTATED_PORTS {
            return Err(format!("genai-bridge/port lists more than {MAX_ANNOTATED_PORTS} ports; list fewer"));
        }
        let named = || self.containers.iter().find_map(|container| container.port_named(text));
        match number(text).or_else(named).filter(|_| !text.is_empty()) {
            None => Err(format!("genai-bridge/port needs a port's number or name, not `{}`", excerpt(text))),
            Some(port) if !self.may_be_pointed_at(port) => Err(format!(
                "on the host's network, port {port} may be another program's; declare it as a containerPort"
            )),
            Some(port) => Ok(port),
        }
    }

    fn may_be_pointed_at(&self, port: u16) -> bool {
        !self.host_network || self.containers.iter().any(|container| container.declares(port))
    }

    fn port_of(&self, Candidate { container, kind }: &Candidate) -> Option<u16> {
        let is_free = |port: &u16| {
            let mut others = self.containers.iter().filter(|other| other.name != container.name);
            container.declares(*port) || !(KNOWN.copy_ports.contains(port) || others.any(|other| other.declares(*port)))
        };
        let usual = kind.and_then(|kind| kind.port);
        let named = || (*kind)?.port_names.iter().find_map(|name| container.port_named(name));
        let hinted = self.prometheus_port().filter(is_free).filter(|port| self.may_be_pointed_at(*port));
        let only = if let [(port, _)] = container.ports[..] { Some(port) } else { None };
        kind.and_then(|kind| configured_port(container, kind))
            .filter(is_free)
            .or(usual.filter(|port| container.declares(*port)))
            .or_else(named)
            .or(only)
            .or(hinted)
            // On the host's network, the usual port may be any other program's.
            .or(usual.filter(is_free).filter(|port| self.may_be_pointed_at(*port)))
    }

    pub(super) fn prometheus_port(&self) -> Option<u16> {
        self.annotations.get("prometheus.io/port").and_then(number)
    }
}

/// The port that the command line or the environment gives the engine.
fn configured_port(container: &Container, kind: &Kind) -> Option<u16> {
    let variable = |name: &str| number(container.variables.get(name)?);
    let value =
        |word: &str| number(word).or_else(|| variable(word.strip_prefix('$')?.trim_matches(['(', ')', '{', '}'])));
    match container.words.windows(2).rfind(|pair| kind.port_flags.contains(&pair[0])) {
        Some(pair) => value(&pair[1]),
        None => kind.port_variables.iter().find_map(|name| variable(name)),
    }
}

fn number(text: &str) -> Option<u16> {
    text.trim().parse().ok().filter(|port| *port != 0)
}
