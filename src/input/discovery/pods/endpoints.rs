//! Chooses a pod's endpoints: those that it is annotated with, else those of the servers in its engine containers.

use super::kinds::{Evidence, KNOWN, Kind};
use super::pod::{Container, Pod, port_number};
use super::servers::{MAX_PORTS, Server};
use crate::pipeline::mapping::Role;
use crate::support::text::excerpt;

pub struct Endpoint<'a> {
    pub container: &'a Container,
    pub port: u16,
    pub uses_tls: bool,
    /// By the pod's command line, labels and sidecars.
    pub role: Option<Role>,
    pub has_sending_connector: bool,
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

impl Candidate<'_> {
    fn skip(&self) -> Option<&'static str> {
        self.kind?.skip.as_deref()
    }

    fn is_engine(&self) -> bool {
        self.kind.is_some() && self.skip().is_none()
    }
}

impl<'a> Endpoint<'a> {
    fn of(server: &Server<'a>, port: u16) -> Self {
        let page_tells_role = server.kind.is_some_and(|kind| kind.page_tells_role);
        let role = if page_tells_role { None } else { KNOWN.role_of(&server.evidence) };
        let has_sending_connector = !page_tells_role && KNOWN.has_sending_connector(&server.evidence);
        Self {
            container: server.evidence.container,
            port,
            uses_tls: server.uses_tls(port),
            role,
            has_sending_connector,
        }
    }
}

impl Pod {
    /// `wanted`: an annotation says that the pod is an engine, whatever it looks like.
    pub(super) fn endpoints(&self, wanted: bool) -> Result<Vec<Endpoint<'_>>, Refusal> {
        let candidates = self.candidates();
        if candidates.is_empty() {
            return Err(Refusal::Normal("it has no container".into()));
        }
        let mut endpoints = match self.setting("port") {
            Some(ports) => self.annotated_endpoints(ports, &candidates).map_err(Refusal::Fault)?,
            None => self.recognised_endpoints(&candidates, wanted)?,
        };
        // Of two endpoints on one port, the one with a role is kept.
        endpoints.sort_by_key(|endpoint| (endpoint.port, endpoint.role.is_none()));
        endpoints.dedup_by_key(|endpoint| endpoint.port);
        let unknown = "its engine's port cannot be told; declare it, or annotate the pod with genai-bridge/port";
        if endpoints.is_empty() { Err(Refusal::Fault(unknown.into())) } else { Ok(endpoints) }
    }

    /// Its containers, the likeliest engine first.
    fn candidates(&self) -> Vec<Candidate<'_>> {
        let candidate = |container| Candidate { container, kind: KNOWN.kind_of(&Evidence::of(self, container)) };
        let mut candidates: Vec<_> = self.containers.iter().map(candidate).collect();
        // A proxy is often run from the engine's image, which is on the node already.
        if candidates.iter().any(|each| each.is_engine() && !self.may_only_borrow_image(each)) {
            for each in candidates.iter_mut().filter(|each| each.is_engine() && self.may_only_borrow_image(each)) {
                each.kind = None;
            }
        }
        candidates.sort_by_key(|each| (!each.is_engine(), each.skip().is_some(), each.container.ports.is_empty()));
        // A label names one engine. Were each container taken for it, a proxy's copy of the page would count too.
        if let Some(likeliest) = candidates.first_mut().filter(|likeliest| likeliest.kind.is_none()) {
            likeliest.kind = KNOWN.kind_by_pod_labels(&Evidence::of(self, likeliest.container));
        }
        candidates
    }

    fn may_only_borrow_image(&self, candidate: &Candidate) -> bool {
        let evidence = Evidence::of(self, candidate.container);
        let starts_engine = KNOWN.kinds.iter().any(|kind| evidence.runs(&kind.starts));
        let fits_only_by_image = candidate.kind.is_some_and(|kind| kind.fits_only_by_image(&evidence));
        candidate.container.replaces_entry_point && fits_only_by_image && !starts_engine
    }

    fn servers<'a>(&'a self, candidate: &Candidate<'a>) -> Vec<Server<'a>> {
        Server::all_in(self, candidate.container, candidate.kind)
    }

    fn recognised_endpoints<'a>(
        &'a self,
        candidates: &[Candidate<'a>],
        wanted: bool,
    ) -> Result<Vec<Endpoint<'a>>, Refusal> {
        let likeliest = candidates[0];
        let mut servers: Vec<Server> = if likeliest.is_engine() {
            candidates.iter().filter(|each| each.is_engine()).flat_map(|engine| self.servers(engine)).collect()
        } else if wanted {
            let engine = self.setting("engine").map(str::to_lowercase);
            let kind = KNOWN.kinds.iter().find(|kind| engine.is_some() && kind.engine == engine);
            self.servers(&Candidate { kind, ..likeliest })
        } else {
            let unknown = "no container looks like an engine; if one is, annotate the pod with genai-bridge/port";
            return Err(Refusal::Normal(likeliest.skip().unwrap_or(unknown).into()));
        };
        servers.retain(|server| wanted || !server.is_follower());
        if servers.is_empty() {
            let reason = "it is a further node of a multi-node server, whose leader has the page";
            return Err(Refusal::Normal(reason.into()));
        }
        let mut endpoints = Vec::new();
        for server in &servers {
            let ports = server.ports().map_err(Refusal::Fault)?;
            endpoints.extend(ports.into_iter().map(|port| Endpoint::of(server, port)));
            if endpoints.len() > MAX_PORTS {
                let reason = format!("it has more than {MAX_PORTS} servers or ranks; spread them over more pods");
                return Err(Refusal::Fault(reason));
            }
        }
        Ok(endpoints)
    }

    fn annotated_endpoints<'a>(
        &'a self,
        ports: &str,
        candidates: &[Candidate<'a>],
    ) -> Result<Vec<Endpoint<'a>>, String> {
        if ports.split(',').count() > MAX_PORTS {
            return Err(format!("genai-bridge/port lists more than {MAX_PORTS} ports; list fewer"));
        }
        let mut endpoints = Vec::new();
        for text in ports.split(',') {
            let port = self.annotated_port(text.trim())?;
            let owner = candidates.iter().find(|each| each.skip().is_none() && each.container.declares(port));
            let servers = self.servers(owner.unwrap_or(&candidates[0]));
            let server = servers.iter().find(|server| server.configured_port() == Some(port)).or(servers.first());
            endpoints.extend(server.map(|server| Endpoint::of(server, port)));
        }
        Ok(endpoints)
    }

    fn annotated_port(&self, text: &str) -> Result<u16, String> {
        let named = || self.containers.iter().find_map(|container| container.port_named(text));
        match port_number(text).or_else(named).filter(|_| !text.is_empty()) {
            None => Err(format!("genai-bridge/port needs a port's number or name, not `{}`", excerpt(text))),
            Some(port) if !self.may_be_pointed_at(port) => Err(format!(
                "on the host's network, port {port} may be another program's; declare it as a containerPort"
            )),
            Some(port) => Ok(port),
        }
    }
}
