//! The `discovery` section, and the sources that it stands for.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::file::{BasicAuth, ConfigFile, TargetSettings};
use super::sources::{Origin, Sources};
use super::targets::access_with;
use crate::input::discovery::{Allocator, Poll, Source, Watch, machine_name, move_credentials};
use crate::input::scrape::Access;
use crate::support::net::{Secret, Tls, parse_url};
use crate::support::otlp::Temporality;
use crate::support::yaml::{OneOrMany, Period};

const LIST_REFRESH: Duration = Duration::from_secs(30);
const HANDOVER: Duration = Duration::from_secs(30);
const SHORTEST_HANDOVER: Period = Period(Duration::from_secs(3));
/// The allocator moves targets at most every five seconds, and no move may pass unseen.
const LONGEST_ALLOCATOR_REFRESH: Duration = Duration::from_secs(3);
const COLLECTOR_ID: &str = "collector_id";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DiscoverySection {
    /// Watch pods. `{}` watches the bridge's own namespace.
    pub kubernetes: Option<KubernetesSection>,
    /// Prometheus file service discovery: JSON or YAML files, or patterns with `*`.
    pub files: OneOrMany<PathBuf>,
    /// Prometheus HTTP service discovery.
    pub http: OneOrMany<HttpEntry>,
    /// Pod labels to export, each as the resource attribute `k8s.pod.label.KEY`.
    pub pod_labels: OneOrMany<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct KubernetesSection {
    /// `"*"` for all. Default: the bridge's own.
    pub namespaces: OneOrMany<String>,
    /// A label selector, as for `kubectl get -l`.
    pub selector: Option<String>,
    /// Only the pods of this node: a name, or `{ env: NAME }`.
    pub node: Option<Secret>,
    /// Default: KUBECONFIG or ~/.kube/config, else the pod's ServiceAccount.
    #[schemars(extend("x-security" = true))]
    pub kubeconfig: Option<PathBuf>,
    /// Scrape only the pods that an OpenTelemetry Target Allocator gives to this bridge.
    pub allocator: Option<AllocatorSection>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AllocatorSection {
    /// Such as `http://allocator:8080/jobs/JOB/targets`.
    pub url: String,
    /// The name of this bridge's pod, or `{ env: NAME }`. Default: the host's name.
    pub collector_id: Option<Secret>,
    /// How long a pod stays with its old bridge, and its new one waits. The same on every bridge. Default: 30s.
    pub handover: Option<Period>,
}

/// An address, or an address with settings.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum HttpEntry {
    Address(String),
    Full(Box<HttpSettings>),
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpSettings {
    pub url: String,
    /// The time between two requests. Default: 30s.
    pub refresh: Option<Period>,
    pub tls: Option<Tls>,
    pub bearer_token: Option<Secret>,
    pub basic_auth: Option<BasicAuth>,
}

pub(super) fn discovery_sources(section: &DiscoverySection, sources: &mut Sources) -> Vec<Source> {
    let (origin, labels) = (Origin::file(&["discovery"]), || section.pod_labels.to_vec());
    let mut found = Vec::new();
    if let Some(kubernetes) = &section.kubernetes {
        let watches = watches(kubernetes, &origin.child("kubernetes"), sources);
        found.extend(watches.into_iter().map(|watch| Source::Kubernetes(watch, labels())));
    }
    for (index, path) in section.files.iter().enumerate() {
        let (origin, path) = (origin.child("files").child(&index.to_string()), sources.folder.join(path));
        if path.is_dir() {
            sources.report(&origin, "this is a folder", "add a pattern, such as /*.json");
        } else if let Some(pattern) = path.to_str().filter(|text| text.contains('*')) {
            sources.accept(&origin, glob::Pattern::new(pattern), "write a pattern such as targets/*.json");
        }
        found.push(Source::Files(path, labels()));
    }
    for (index, entry) in section.http.iter().enumerate() {
        let settings = match entry {
            HttpEntry::Address(url) => HttpSettings { url: url.clone(), ..HttpSettings::default() },
            HttpEntry::Full(settings) => (**settings).clone(),
        };
        let poll = poll(settings, &origin.child("http").child(&index.to_string()), sources);
        found.extend(poll.map(|poll| Source::Http(poll, labels())));
    }
    found
}

pub(super) fn allocator(file: &ConfigFile, temporality: Temporality, sources: &mut Sources) -> Option<Allocator> {
    let section = file.discovery.kubernetes.as_ref()?.allocator.as_ref()?;
    let origin = Origin::file(&["discovery", "kubernetes", "allocator"]);
    if !(file.targets.is_empty() && file.discovery.files.is_empty() && file.discovery.http.is_empty()) {
        let problem = "the allocator shares out only pods, so every bridge would count the other targets";
        sources.report(&origin, problem, "give `targets`, `files` and `http` to a bridge of their own");
    }
    let handover = section.handover.map_or(HANDOVER, |period| period.0);
    if handover < SHORTEST_HANDOVER.0 {
        sources.report(
            &origin.child("handover"),
            "the hand-over is too short",
            format!("write {SHORTEST_HANDOVER} or more"),
        );
    }
    let id = name(&section.collector_id, &origin.child(COLLECTOR_ID), sources).unwrap_or_else(machine_name);
    let refresh = Some(Period(LONGEST_ALLOCATOR_REFRESH.min(handover / 6)));
    let settings = HttpSettings { url: section.url.clone(), refresh, ..HttpSettings::default() };
    let mut poll = poll(settings, &origin, sources)?;
    if !poll.url.path().ends_with("/targets") {
        sources.report(&origin.child("url"), "this is not the address of a job", "end it with /jobs/JOB/targets");
    }
    poll.url.query_pairs_mut().append_pair(COLLECTOR_ID, &id);
    Some(Allocator { poll, handover, outlasts_outage: temporality == Temporality::Cumulative })
}

fn watches(section: &KubernetesSection, origin: &Origin, sources: &mut Sources) -> Vec<Watch> {
    let mut namespaces: Vec<_> = section.namespaces.iter().map(|name| Some(name.trim().to_lowercase())).collect();
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    if let Some(bad) = namespaces.iter().flatten().find(|name| *name != Watch::ALL && !is_name(name)) {
        let remedy = r#"write a list such as [team-a, team-b], or "*" for all"#;
        sources.report(&origin.child("namespaces"), format!("`{bad}` is not a namespace"), remedy);
    }
    if namespaces.is_empty() {
        namespaces.push(None);
    }
    let selector = section.selector.as_deref().map(str::trim).filter(|selector| !selector.is_empty());
    let node = name(&section.node, &origin.child("node"), sources);
    let kubeconfig = section.kubeconfig.as_ref().map(|path| sources.folder.join(path));
    let all = Watch { namespace: None, selector: selector.map(str::to_owned), node, kubeconfig };
    namespaces.into_iter().map(|namespace| Watch { namespace, ..all.clone() }).collect()
}

fn name(given: &Option<Secret>, origin: &Origin, sources: &mut Sources) -> Option<String> {
    let name = given.clone()?.relative_to(&sources.folder).reveal();
    sources.accept(origin, name, "give the name, or `{ env: NAME }` for a variable that holds it")
}

fn poll(settings: HttpSettings, origin: &Origin, sources: &mut Sources) -> Option<Poll> {
    let HttpSettings { url, refresh, tls, bearer_token, basic_auth } = settings;
    if tls.as_ref().is_some_and(|tls| tls.server_name.is_some()) {
        sources.report(&origin.child("tls"), "`server_name` is only for targets", "put the name in the URL");
    }
    let credentials = TargetSettings { tls, bearer_token, basic_auth, ..TargetSettings::default() };
    let mut access = access_with(Arc::<Access>::default(), &credentials, origin, sources);
    let (origin, url) = (origin.child("url"), parse_url(&url).map_err(|why| format!("not a valid address: {why}")));
    let mut url = sources.accept(&origin, url, "write a URL such as http://inventory:8080/targets")?;
    if url.query_pairs().any(|(key, _)| key == COLLECTOR_ID) {
        let problem = "read as a plain list, a Target Allocator's share would be counted twice whenever a target moves";
        sources.report(&origin, problem, "give the URL without `collector_id` as `discovery.kubernetes.allocator.url`");
    }
    move_credentials(&mut url, &mut access);
    Some(Poll { url, access, refresh: refresh.map_or(LIST_REFRESH, |period| period.0) })
}
