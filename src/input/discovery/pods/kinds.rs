//! The syntax of `kinds.yaml`, and how a container is matched against it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::command::{Command, Phrase, flag_value};
use super::pod::{Container, Pod};
use crate::pipeline::mapping::{Role, matches_pattern};

/// A unit test shows that the file can be read.
pub static KNOWN: LazyLock<Known> =
    LazyLock::new(|| crate::support::yaml::built_in(include_str!("kinds.yaml")).unwrap_or_default());

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Known {
    pub kinds: Vec<Kind>,
    /// Where sidecars serve a copy of the engine's page without declaring the port.
    pub copy_ports: Vec<u16>,
    /// Variables that platforms give a container, each with the label that has the same value.
    pub variables: BTreeMap<String, String>,
    pub other_programs: OtherPrograms,
    nodes: Nodes,
    /// Labels whose value names a role.
    role_labels: Vec<String>,
    /// How the keys of other labels end that may name a role, or something else.
    general_label_endings: Vec<String>,
    /// The first that holds gives the role.
    roles: Vec<RoleRule>,
    /// Signs of a connector that can send the KV cache to another server.
    sending_connector: Vec<Sign>,
}

/// What tells the ports of a container's other programs from those of its servers.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OtherPrograms {
    /// Parts of a word that show a program which may repeat a server's page.
    pub proxies: Vec<String>,
    /// Programs whose port flag names a server's port, not their own.
    pub clients: Vec<Phrase>,
    pub port_flags: Vec<String>,
    /// Parts of the names of ports that are no server's.
    pub port_names: Vec<String>,
}

/// What tells a pod's place among the nodes of one server.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Nodes {
    rank_flags: Vec<String>,
    group_index_labels: Vec<String>,
    /// These number independent replicas too, so they count only where a rank flag has an unknown value.
    ordinal_labels: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RoleRule {
    role: Role,
    when: Vec<Sign>,
    #[serde(default)]
    unless: Vec<Sign>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Kind {
    /// Commands that start a server of this kind. One of these, or of `when`, is enough.
    pub starts: Vec<Phrase>,
    when: Vec<Sign>,
    /// Any of these says that the pod has such a server, though not in which container.
    pod_labels: BTreeMap<String, Vec<String>>,
    /// Why it is not scraped. Without this it is an engine.
    pub skip: Option<String>,
    /// Signs of a further node of a multi-node server, and of one that has figures of its own nonetheless.
    follows_when: Vec<Sign>,
    follows_unless: Vec<Sign>,
    /// The value of the `engine` annotation that stands for this kind.
    pub engine: Option<String>,
    pub port_flags: Vec<String>,
    pub port_variables: Vec<String>,
    pub port: Option<u16>,
    pub port_names: Vec<String>,
    pub rank_ports: RankPorts,
    pub tls_flags: Vec<Phrase>,
    /// Nothing in the pod gives it a role.
    pub page_tells_role: bool,
}

/// How an engine serves each of its ranks on a port of its own.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RankPorts {
    /// With one of these, the ranks' ports follow the engine's own.
    pub flags: Vec<Phrase>,
    /// The first of these groups that is given has the number of ranks in the pod.
    pub count_flags: Vec<Vec<String>>,
    /// These give a port that is no rank's.
    pub other_port_flags: Vec<String>,
    /// What the name of a rank's declared port is, before its number.
    pub names: Vec<String>,
}

/// Holds if each field that is given has a match.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Sign {
    image: Vec<String>,
    /// A step of the image's path, before its name.
    image_folder: Vec<String>,
    container: Vec<String>,
    port_name: Vec<String>,
    portless: bool,
    runs: Vec<Phrase>,
    /// As `runs`, but not under a condition that cannot be decided.
    surely_runs: Vec<Phrase>,
    /// As `runs`, but also among the container's commands that are not the server's.
    container_runs: Vec<Phrase>,
    /// None of these is in its commands.
    without: Vec<Phrase>,
    labels: BTreeMap<String, Vec<String>>,
    /// The value of one of `role_labels`.
    role_label: Vec<String>,
    /// The value of a label whose key has one of `general_label_endings`.
    general_label: Vec<String>,
    /// A part of the pod's or the container's name.
    named: Vec<String>,
    /// Any of these has one of its values.
    variables: BTreeMap<String, Vec<String>>,
    /// None of these holds.
    unless: Vec<Sign>,
    /// It is not the first node of its group.
    later_node: bool,
    /// Signs of another container of the pod.
    beside: Vec<Sign>,
}

/// What signs are matched against: a container, with all its commands or those of one of its servers.
pub struct Evidence<'a> {
    pub pod: &'a Pod,
    pub container: &'a Container,
    pub commands: Vec<&'a Command>,
}

impl<'a> Evidence<'a> {
    pub fn of(pod: &'a Pod, container: &'a Container) -> Self {
        Self { pod, container, commands: container.commands.iter().collect() }
    }

    pub fn runs(&self, phrases: &[Phrase]) -> bool {
        self.commands.iter().any(|command| command.has_any(phrases))
    }

    pub fn surely_runs(&self, phrases: &[Phrase]) -> bool {
        self.commands.iter().any(|command| command.is_certain && command.has_any(phrases))
    }

    fn shows_any(&self, signs: &[Sign]) -> bool {
        signs.iter().any(|sign| sign.holds(self))
    }

    fn has_label(&self, key: &str, patterns: &[String]) -> bool {
        matches_any(patterns, &self.pod.labels.get(key).unwrap_or_default().to_lowercase())
    }

    fn is_later_node(&self) -> bool {
        let Nodes { rank_flags, group_index_labels, ordinal_labels } = &KNOWN.nodes;
        let index = |labels: &[String]| labels.iter().find_map(|key| self.pod.labels.get(key)?.parse::<u32>().ok());
        // A flag in a branch that may not run could be the other nodes'.
        let certain: Vec<&Command> = self.commands.iter().copied().filter(|command| command.is_certain).collect();
        let given = flag_value(&certain, rank_flags).and_then(|rank| rank.parse().ok());
        let mut rank = given.or_else(|| index(group_index_labels));
        if rank.is_none() && flag_value(&self.commands, rank_flags).is_some() {
            rank = index(ordinal_labels);
        }
        rank.is_some_and(|rank| rank > 0)
    }
}

impl Known {
    pub fn kind_of(&self, evidence: &Evidence) -> Option<&Kind> {
        self.kinds.iter().find(|kind| evidence.runs(&kind.starts) || evidence.shows_any(&kind.when))
    }

    pub fn kind_by_pod_labels(&self, evidence: &Evidence) -> Option<&Kind> {
        self.kinds.iter().find(|kind| kind.pod_labels.iter().any(|(key, values)| evidence.has_label(key, values)))
    }

    pub fn role_of(&self, evidence: &Evidence) -> Option<Role> {
        let rule = self.roles.iter().find(|rule| evidence.shows_any(&rule.when) && !evidence.shows_any(&rule.unless));
        rule.map(|rule| rule.role)
    }

    pub fn has_sending_connector(&self, evidence: &Evidence) -> bool {
        evidence.shows_any(&self.sending_connector)
    }
}

impl Kind {
    pub fn fits_only_by_image(&self, evidence: &Evidence) -> bool {
        let mut other_signs = self.when.iter().filter(|sign| sign.image.is_empty() && sign.image_folder.is_empty());
        !evidence.runs(&self.starts) && !other_signs.any(|sign| sign.holds(evidence))
    }

    pub fn is_follower(&self, evidence: &Evidence) -> bool {
        evidence.shows_any(&self.follows_when) && !evidence.shows_any(&self.follows_unless)
    }
}

impl Sign {
    fn holds(&self, evidence: &Evidence) -> bool {
        self.fits_container(evidence.container)
            && self.fits_commands(evidence)
            && self.fits_pod(evidence)
            && !evidence.shows_any(&self.unless)
    }

    fn fits_container(&self, container: &Container) -> bool {
        let path = image_path(&container.image);
        let is_image = |pattern: &String| matches_pattern(pattern, last_steps(path, pattern));
        let is_in_folder = |folder: &String| path.rsplit('/').skip(1).any(|step| step == folder);
        let is_set = |(name, values): (&String, &Vec<String>)| {
            container.variables.get(name).is_some_and(|value| matches_any(values, &value.to_lowercase()))
        };
        (!self.portless || container.ports.is_empty())
            && (self.variables.is_empty() || self.variables.iter().any(is_set))
            && (self.container.is_empty() || matches_any(&self.container, &container.name))
            && (self.image.is_empty() || self.image.iter().any(is_image))
            && (self.image_folder.is_empty() || self.image_folder.iter().any(is_in_folder))
            && (self.port_name.is_empty() || self.port_name.iter().any(|name| container.port_named(name).is_some()))
    }

    fn fits_commands(&self, evidence: &Evidence) -> bool {
        let in_container = |phrases| evidence.container.commands.iter().any(|command| command.has_any(phrases));
        (self.runs.is_empty() || evidence.runs(&self.runs))
            && (self.surely_runs.is_empty() || evidence.surely_runs(&self.surely_runs))
            && (self.container_runs.is_empty() || in_container(&self.container_runs))
            && !evidence.runs(&self.without)
    }

    fn fits_pod(&self, evidence: &Evidence) -> bool {
        let Evidence { pod, container, .. } = evidence;
        let names_role = |key: &String| evidence.has_label(key, &self.role_label);
        let has_general_label = |ending: &String| {
            pod.labels.with_key_ending(ending).any(|value| matches_any(&self.general_label, &value.to_lowercase()))
        };
        let is_in_name = |part: &String| pod.name.contains(part) || container.name.contains(part);
        let mut others = pod.containers.iter().filter(|other| other.name != container.name);
        self.labels.iter().all(|(key, values)| evidence.has_label(key, values))
            && (self.role_label.is_empty() || KNOWN.role_labels.iter().any(names_role))
            && (self.general_label.is_empty() || KNOWN.general_label_endings.iter().any(has_general_label))
            && (self.named.is_empty() || self.named.iter().any(is_in_name))
            && (!self.later_node || evidence.is_later_node())
            && (self.beside.is_empty() || others.any(|other| Evidence::of(pod, other).shows_any(&self.beside)))
    }
}

fn matches_any(patterns: &[String], value: &str) -> bool {
    patterns.iter().any(|pattern| matches_pattern(pattern, value))
}

/// Without the tag and the digest.
fn image_path(image: &str) -> &str {
    let image = image.split('@').next().unwrap_or_default();
    image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(image, |(path, _)| path)
}

/// As many of the last steps of an image's path as `pattern` has, so that a mirror's copy is recognised too.
fn last_steps<'a>(path: &'a str, pattern: &str) -> &'a str {
    path.rmatch_indices('/').nth(pattern.matches('/').count()).map_or(path, |(slash, _)| &path[slash + 1..])
}
