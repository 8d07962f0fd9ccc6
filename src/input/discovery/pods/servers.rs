//! The servers that an engine's container starts, and the ports on which each has a page.

use std::collections::BTreeMap;

use super::command::{Command, flag_value};
use super::kinds::{Evidence, KNOWN, Kind};
use super::pod::{Container, Pod, port_number};

/// The most that one pod is scraped on.
pub const MAX_PORTS: usize = 64;

pub struct Server<'a> {
    pub evidence: Evidence<'a>,
    pub kind: Option<&'static Kind>,
}

impl<'a> Server<'a> {
    /// Several if the container's script plainly starts them on different ports, and otherwise one.
    pub fn all_in(pod: &'a Pod, container: &'a Container, kind: Option<&'static Kind>) -> Vec<Self> {
        let server = |commands| Self { evidence: Evidence { pod, container, commands }, kind };
        let is_start = |command: &Command| kind.is_some_and(|kind| command.has_any(&kind.starts));
        let commands = container.commands.iter();
        if !commands.clone().any(is_start) {
            return vec![server(commands.collect())];
        }
        let mut by_port: BTreeMap<Option<u16>, Vec<&Command>> = BTreeMap::new();
        for start in commands.clone().filter(|command| command.is_certain && is_start(command)) {
            by_port.entry(server(vec![start]).configured_port()).or_default().push(start);
        }
        if by_port.len() < 2 {
            // The flags of other programs, such as their `--port`, are not the engine's.
            return vec![server(commands.filter(|command| command.is_arguments || is_start(command)).collect())];
        }
        // A command without a port may only mention the engine, as `pkill` and `--help` do.
        if !kind.and_then(|kind| kind.port).is_some_and(|usual| container.declares(usual)) {
            by_port.remove(&None);
        }
        by_port.into_values().take(MAX_PORTS + 1).map(server).collect()
    }

    pub fn is_follower(&self) -> bool {
        self.kind.is_some_and(|kind| kind.is_follower(&self.evidence))
    }

    /// Empty if they cannot be told.
    pub fn ports(&self) -> Result<Vec<u16>, String> {
        let Some(kind) = self.kind else { return Ok(self.port().into_iter().collect()) };
        let named = self.ports_named_as_ranks(kind);
        if self.evidence.runs(&kind.rank_ports.flags) {
            let first = self.configured_port().or(named.first().copied()).or_else(|| self.port());
            return first.map_or(Ok(Vec::new()), |first| self.rank_ports(kind, first));
        }
        // Some platforms declare more ranks than they start, so a plain command for one port comes before the names.
        let may_repeat = self.evidence.runs(&kind.starts) && !self.evidence.surely_runs(&kind.starts);
        if !named.is_empty() && (self.configured_port().is_none() || may_repeat) {
            return Ok(named);
        }
        Ok(self.port().into_iter().collect())
    }

    pub fn uses_tls(&self, port: u16) -> bool {
        let probed = &self.evidence.container.tls_ports;
        let Some(kind) = self.kind else { return probed.contains(&port) };
        // The ranks are probed through their supervisor, which has the same certificate.
        let is_rank_probed = !probed.is_empty() && self.evidence.runs(&kind.rank_ports.flags);
        probed.contains(&port) || is_rank_probed || self.evidence.surely_runs(&kind.tls_flags)
    }

    /// The port that the command line or the environment gives the engine.
    pub fn configured_port(&self) -> Option<u16> {
        let kind = self.kind?;
        let variables = &self.evidence.container.variables;
        match flag_value(&self.evidence.commands, &kind.port_flags) {
            Some(value) => port_number(value),
            None => kind.port_variables.iter().find_map(|name| port_number(variables.get(name)?)),
        }
    }

    fn port(&self) -> Option<u16> {
        let Evidence { pod, container, .. } = self.evidence;
        let is_free = |port: &u16| self.is_free(*port);
        let usual = self.kind.and_then(|kind| kind.port);
        let named = || self.kind?.port_names.iter().find_map(|name| container.port_named(name));
        let hinted = pod.prometheus_port().filter(is_free).filter(|port| pod.may_be_pointed_at(*port));
        let only = if let [(port, _)] = container.ports[..] { Some(port) } else { None };
        self.configured_port()
            .filter(is_free)
            .or(usual.filter(|port| container.declares(*port)))
            .or_else(named)
            .or(only)
            .or(hinted)
            // On the host's network, the usual port may be any other program's.
            .or(usual.filter(is_free).filter(|port| pod.may_be_pointed_at(*port)))
    }

    /// False for a port on which another container may repeat the engine's page.
    fn is_free(&self, port: u16) -> bool {
        let Evidence { pod, container, .. } = self.evidence;
        let mut others = pod.containers.iter().filter(|other| other.name != container.name);
        container.declares(port) || !(KNOWN.copy_ports.contains(&port) || others.any(|other| other.declares(port)))
    }

    fn rank_ports(&self, kind: &Kind, first: u16) -> Result<Vec<u16>, String> {
        let commands = &self.evidence.commands;
        let given = kind.rank_ports.count_flags.iter().find_map(|flags| flag_value(commands, flags));
        let ports: Vec<u16> = match given.and_then(|count| count.parse::<usize>().ok()) {
            Some(count) => (first..=u16::MAX).take(count.min(MAX_PORTS + 1)).collect(),
            None => self.declared_rank_ports(kind, first)?,
        };
        Ok(ports.into_iter().filter(|port| self.is_free(*port)).collect())
    }

    /// The declared ports that follow `first` without a gap.
    fn declared_rank_ports(&self, kind: &Kind, first: u16) -> Result<Vec<u16>, String> {
        let Evidence { container, commands, .. } = &self.evidence;
        let value = |flag| flag_value(commands, std::slice::from_ref(flag)).and_then(port_number);
        let others: Vec<u16> = kind.rank_ports.other_port_flags.iter().filter_map(value).collect();
        let is_rank = |port: &u16| container.declares(*port) && !others.contains(port);
        let ports: Vec<u16> = (first..=u16::MAX).take(MAX_PORTS + 1).take_while(is_rank).collect();
        // With only its first rank, the pod would give totals that look right and are too low.
        if ports.len() < 2 {
            return Err("the number of its ranks cannot be told; list their ports in genai-bridge/port".into());
        }
        Ok(ports)
    }

    /// Empty unless rank 0 is among them.
    fn ports_named_as_ranks(&self, kind: &Kind) -> Vec<u16> {
        let mut by_rank = BTreeMap::new();
        for (port, name) in &self.evidence.container.ports {
            let number = kind.rank_ports.names.iter().find_map(|stem| name.strip_prefix(stem.as_str()));
            if let Some(rank) = number.and_then(|number| number.trim_start_matches('-').parse::<u16>().ok()) {
                by_rank.insert(rank, *port);
            }
        }
        if by_rank.contains_key(&0) { by_rank.into_values().collect() } else { Vec::new() }
    }
}
