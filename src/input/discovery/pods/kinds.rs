//! The syntax of `kinds.yaml`, and how a container is matched against it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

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
    /// By label and value.
    pub roles: BTreeMap<String, BTreeMap<String, Role>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Kind {
    /// Any one is enough.
    when: Vec<Sign>,
    /// Why it is not scraped. Without this it is an engine.
    pub skip: Option<String>,
    /// The value of the `engine` annotation that stands for this kind.
    pub engine: Option<String>,
    pub port_flags: Vec<String>,
    pub port_variables: Vec<String>,
    pub port: Option<u16>,
    pub port_names: Vec<String>,
    /// No label gives it a role.
    pub page_tells_role: bool,
}

/// Holds if each list that is given has a match.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Sign {
    image: Vec<String>,
    container: Vec<String>,
    runs: Vec<String>,
    labels: BTreeMap<String, Vec<String>>,
    portless: bool,
}

impl Known {
    pub fn kind_of(&self, pod: &Pod, container: &Container) -> Option<&Kind> {
        self.kinds.iter().find(|kind| kind.when.iter().any(|sign| sign.holds(pod, container)))
    }

    pub fn role_of(&self, pod: &Pod) -> Option<Role> {
        self.roles.iter().find_map(|(label, roles)| roles.get(&pod.labels.get(label)?.to_lowercase()).copied())
    }
}

impl Sign {
    fn holds(&self, pod: &Pod, container: &Container) -> bool {
        let any = |patterns: &[String], fits: &dyn Fn(&str) -> bool| {
            patterns.is_empty() || patterns.iter().any(|pattern| fits(pattern))
        };
        let runs = |phrase: &str| {
            let words = phrase.split(' ');
            container.words.windows(words.clone().count()).any(|window| window.iter().eq(words.clone()))
        };
        let has_label = |(key, values): (&String, &Vec<String>)| {
            any(values, &|pattern| matches_pattern(pattern, pod.labels.get(key).unwrap_or_default()))
        };
        (!self.portless || container.ports.is_empty())
            && any(&self.container, &|pattern| matches_pattern(pattern, &container.name))
            && any(&self.image, &|pattern| matches_pattern(pattern, image_name(&container.image, pattern)))
            && any(&self.runs, &runs)
            && self.labels.iter().all(has_label)
    }
}

/// As many of the last steps of the image's path as `pattern` has, so that a mirror's copy is recognised too.
fn image_name<'a>(image: &'a str, pattern: &str) -> &'a str {
    let image = image.split('@').next().unwrap_or_default();
    let path = image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(image, |(path, _)| path);
    path.rmatch_indices('/').nth(pattern.matches('/').count()).map_or(path, |(slash, _)| &path[slash + 1..])
}
