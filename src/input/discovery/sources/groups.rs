//! The target groups of Prometheus service discovery, which files and HTTP servers share.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::input::discovery::finding::{Finding, Skipped};
use crate::input::discovery::pods::{Pod, profile};
use crate::input::discovery::target::Target;
use crate::support::otlp::names;

type Labels = BTreeMap<String, String>;

const OWN_PREFIX: &str = "genai_bridge_";

#[derive(Deserialize, JsonSchema)]
pub(super) struct Group {
    targets: Option<Vec<String>>,
    labels: Option<Labels>,
}

pub(super) fn findings(groups: Vec<Group>, pod_labels: &[String]) -> Vec<Finding> {
    let (mut found, mut pods) = (Vec::new(), BTreeMap::<String, Pod>::new());
    for (index, group) in groups.into_iter().enumerate() {
        let labels = group.labels.unwrap_or_default();
        for (position, address) in group.targets.iter().flatten().enumerate() {
            if let Some(pod) = Pod::from_labels(address, &labels) {
                match pods.get_mut(&pod.uid) {
                    Some(known) => known.add_containers(pod.containers),
                    None => drop(pods.insert(pod.uid.clone(), pod)),
                }
                continue;
            }
            found.push(match target(address, &labels) {
                Ok(target) => Finding::Target(target.into(), None),
                // The address may hold a password.
                Err(why) => Finding::Skipped(Skipped::new(
                    &format!("target {} of group {}", position + 1, index + 1),
                    &why,
                    true,
                )),
            });
        }
    }
    found.extend(pods.values().flat_map(|pod| pod.findings(pod_labels)));
    found
}

fn target(address: &str, labels: &Labels) -> Result<Target, String> {
    let label = |name: &str| labels.get(name).map(|value| value.trim()).filter(|value| !value.is_empty());
    let address = match label("__scheme__") {
        Some(scheme) if !address.contains("://") => format!("{scheme}://{}", address.trim()),
        _ => address.to_owned(),
    };
    let mut url = crate::support::net::parse_url(&address)
        .map_err(|why| format!("not a valid address ({why}); write host:port"))?;
    if let Some(path) = label("__metrics_path__") {
        url.set_path(path);
    }
    for (name, value) in labels.iter().filter_map(|(name, value)| Some((name.strip_prefix("__param_")?, value))) {
        url.query_pairs_mut().append_pair(name, value);
    }
    let mut target = Target::at(url.as_str(), Arc::default())?;
    target.identity.profile = profile(|setting| label(&format!("{OWN_PREFIX}{setting}")))?;
    let is_attribute = |name: &str| !name.starts_with("__") && !name.starts_with(OWN_PREFIX) && name != "instance";
    for (name, value) in labels.iter().filter(|(name, value)| is_attribute(name) && !value.is_empty()) {
        let name = if name == "job" { names::SERVICE_NAME } else { name };
        target.identity.resource.push((name.to_owned(), value.as_str().into()));
    }
    Ok(target)
}
