//! The servers that an engine's container starts, and the ports on which each has a page.

use std::collections::{BTreeMap, BTreeSet};

use super::command::{Command, flag_value};
use super::kinds::{Evidence, KNOWN, Kind};
use super::pod::{Container, Pod, port_number};

/// The most that one pod is scraped on.
pub const MAX_PORTS: usize = 64;

pub struct Server<'a> {
    pub evidence: Evidence<'a>,
    pub kind: Option<&'static Kind>,
    /// Not empty if it stands for several servers whose ports the script does not show.
    spare_ports: Vec<u16>,
}

fn starts_engine(command: &Command) -> bool {
    KNOWN.kinds.iter().any(|kind| command.has_any(&kind.starts))
}

impl<'a> Server<'a> {
    /// Those of the container's own kind, and those of other engines that its script starts beside them.
    pub fn all_in(pod: &'a Pod, container: &'a Container, kind: Option<&'static Kind>) -> Vec<Self> {
        let mut servers = Self::of_kind(pod, container, kind);
        let evidence = Evidence::of(pod, container);
        let Some(own) = kind.filter(|kind| !kind.page_tells_role && evidence.runs(&kind.starts)) else {
            return servers;
        };
        for other in KNOWN.kinds.iter().filter(|other| !std::ptr::eq(*other, own)) {
            let is_start = |command: &Command| command.has_any(&other.starts) && !command.has_any(&own.starts);
            if container.commands.iter().any(|command| command.is_certain && is_start(command)) {
                servers.extend(Self::of_kind(pod, container, Some(other)).into_iter().filter(Self::shows_port));
            }
        }
        servers
    }

    /// Several if the container's script starts them on different ports, and otherwise one.
    fn of_kind(pod: &'a Pod, container: &'a Container, kind: Option<&'static Kind>) -> Vec<Self> {
        let server = |commands| Self { evidence: Evidence { pod, container, commands }, kind, spare_ports: Vec::new() };
        let is_start = |command: &Command| kind.is_some_and(|kind| command.has_any(&kind.starts));
        let commands = container.commands.iter();
        if !commands.clone().any(is_start) {
            return vec![server(commands.collect())];
        }
        // The flags of other programs, such as their `--port`, are not the engine's.
        let is_own = |command: &&Command| is_start(command) || (command.is_arguments && !starts_engine(command));
        let whole = server(commands.clone().filter(is_own).collect());

        let mut by_port: BTreeMap<Option<u16>, Vec<&Command>> = BTreeMap::new();
        for start in commands.clone().filter(|command| command.is_certain && is_start(command)) {
            by_port.entry(server(vec![start]).configured_port()).or_default().push(start);
        }
        let has_several_ports = by_port.len() > 1;
        let mut servers: Vec<Self> = by_port.into_values().take(MAX_PORTS + 2).map(server).collect();
        servers.retain(Self::shows_port);

        if whole.may_hide_ports() {
            servers.retain(|each| each.configured_port().is_some() || each.port_value().is_none());
            let taken: Vec<u16> = servers.iter().filter_map(Self::port).collect();
            let is_open = |command: &&'a Command| {
                let alone = server(vec![*command]);
                let is_placed = alone.configured_port().is_some() || alone.port_value().is_none();
                !(command.is_certain && is_start(command) && is_placed)
            };
            let mut rest = server(commands.filter(is_own).filter(is_open).collect());
            rest.spare_ports = whole.declared_server_ports();
            rest.spare_ports.retain(|port| !taken.contains(port));
            if !rest.spare_ports.is_empty() {
                servers.push(rest);
                return servers;
            }
        }
        if has_several_ports { servers } else { vec![whole] }
    }

    /// A command without a port may only mention the engine, as `pkill` and `--help` do.
    fn shows_port(&self) -> bool {
        let usual = self.kind.and_then(|kind| kind.port);
        self.configured_port().is_some() || usual.is_some_and(|usual| self.evidence.container.declares(usual))
    }

    /// As it is written, which may be a variable.
    fn port_value(&self) -> Option<&'a str> {
        flag_value(&self.evidence.commands, &self.kind?.port_flags)
    }

    /// Whether these commands may start several servers, on ports that cannot all be read from them.
    fn may_hide_ports(&self) -> bool {
        let Some(kind) = self.kind else { return false };
        let Evidence { container, commands, .. } = &self.evidence;
        let has_ranks = self.evidence.runs(&kind.rank_ports.flags) || !self.ports_named_as_ranks(kind).is_empty();
        if has_ranks || container.ports.len() < 2 || !container.commands.iter().any(|each| each.is_in_background) {
            return false;
        }
        let mut certain_starts = 0;
        let mut values = BTreeSet::new();
        let mut is_any_open = false;
        for start in commands.iter().filter(|command| command.has_any(&kind.starts)) {
            if start.varies_in(&kind.port_flags) || start.varies_in(&kind.port_variables) {
                return true;
            }
            let value = flag_value(&[start], &kind.port_flags);
            is_any_open |= value.is_some_and(|value| !start.is_certain || port_number(value).is_none());
            // An `echo` has neither a port nor a `&`.
            if value.is_some() || start.is_in_background {
                values.insert(value);
                if start.is_certain {
                    certain_starts += 1;
                }
            }
        }
        is_any_open && (certain_starts > 1 || values.len() > 1)
    }

    /// The container's commands that start something other than an engine or its client.
    fn other_programs(&self) -> impl Iterator<Item = &'a Command> {
        let is_other = |command: &&Command| !starts_engine(command) && !command.has_any(&KNOWN.other_programs.clients);
        self.evidence.container.commands.iter().filter(is_other)
    }

    /// The declared ports, without those that their name or a command gives to something else.
    fn declared_server_ports(&self) -> Vec<u16> {
        let Some(kind) = self.kind else { return Vec::new() };
        let container = self.evidence.container;
        let mut others = BTreeSet::new();
        for command in container.commands.iter().filter(|command| !command.has_any(&KNOWN.other_programs.clients)) {
            let is_own = command.has_any(&kind.starts);
            let flags = if is_own { &kind.rank_ports.other_port_flags } else { &KNOWN.other_programs.port_flags };
            others.extend(flag_value(&[command], flags).and_then(port_number));
        }
        let has_other_name = |name: &str| KNOWN.other_programs.port_names.iter().any(|part| name.contains(part));
        let ports = container.ports.iter().filter(|(port, name)| !others.contains(port) && !has_other_name(name));
        ports.map(|(port, _)| *port).collect()
    }

    fn runs_proxy_on_unknown_port(&self) -> bool {
        let known = &KNOWN.other_programs;
        let has_port = |command| flag_value(&[command], &known.port_flags).and_then(port_number).is_some();
        let mut programs = self.other_programs().filter(|command| !command.is_arguments || command.is_in_background);
        programs.any(|command| command.mentions_any(&known.proxies) && !has_port(command))
    }

    pub fn is_follower(&self) -> bool {
        self.kind.is_some_and(|kind| kind.is_follower(&self.evidence))
    }

    /// Empty if they cannot be told.
    pub fn ports(&self) -> Result<Vec<u16>, String> {
        let Some(kind) = self.kind else { return Ok(self.port().into_iter().collect()) };
        if !self.spare_ports.is_empty() {
            if self.runs_proxy_on_unknown_port() {
                return Err("its servers' ports cannot be told from its proxy's; list them in genai-bridge/port".into());
            }
            return Ok(self.spare_ports.clone());
        }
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
