//! Turns the targets of the flags or the file into targets to scrape.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexMap;
use tracing::warn;

use super::file::{ConfigFile, TargetEntry, TargetSettings};
use super::flags::TargetFlags;
use super::sources::{Origin, Sources};
use crate::input::discovery::Target;
use crate::input::scrape::Access;
use crate::pipeline::mapping::{Catalog, Role};
use crate::pipeline::plan::Profile;
use crate::support::net::{Encoding, Header};
use crate::support::otlp::{Value, names};
use crate::support::text::{printable, suggestion};

/// What a target has unless its own settings say otherwise.
#[derive(Clone, Default)]
pub struct TargetDefaults {
    pub profile: Profile,
    pub resource: BTreeMap<String, String>,
    pub access: Arc<Access>,
}

impl TargetDefaults {
    pub(super) fn new(flags: &TargetFlags, file: &ConfigFile, catalog: &Catalog, sources: &mut Sources) -> Self {
        let mut from_environment = Self { resource: sources.environment.resource(), ..Self::default() };
        if from_environment.resource.remove(names::SERVICE_INSTANCE).is_some() {
            warn!("ignoring service.instance.id in OTEL_RESOURCE_ATTRIBUTES: each target needs an id of its own");
        }
        let origin = Origin::file(&["defaults"]);
        let shared_id = file.defaults.resource.contains_key(names::SERVICE_INSTANCE).then(|| origin.child("resource"));
        if let Some(origin) = shared_id.or(file.defaults.url.as_ref().map(|_| origin.child("url"))) {
            sources.report(&origin, "an address or instance id cannot be a default", "give it to one target");
        }
        let TargetFlags { engine, model, operation, role, release, keep_labels } = flags.clone();
        let keep_labels = (!keep_labels.is_empty()).then_some(crate::support::yaml::OneOrMany::Many(keep_labels));
        let from_flags =
            TargetSettings { engine, model, operation, role, release, keep_labels, ..TargetSettings::default() };
        let from_file = from_environment.with(&file.defaults, &origin, catalog, sources);
        from_file.with(&from_flags, &Origin::named("--engine"), catalog, sources)
    }

    pub fn target(&self, address: &str) -> Result<Target, String> {
        let mut target = Target::at(address, self.access.clone())?;
        target.identity.profile = self.profile.clone();
        target.identity.resource.extend(self.attributes());
        if let Some(id) = self.resource.get(names::SERVICE_INSTANCE) {
            target.identity.id.clone_from(id);
            target.has_chosen_id = true;
        }
        Ok(target)
    }

    /// Fills in what discovery left open.
    pub fn complete(&self, mut target: Target) -> Target {
        let own = target.identity.profile;
        let usual = self.profile.clone();
        // A default of `none` switches recognition off. Any other only fills in: as the role of all pods, `decode`
        // would make the prefill workers count their requests a second time.
        let role_by_pod = target.role_by_pod.filter(|_| usual.role != Some(Role::None));
        target.identity.profile = Profile {
            engine: own.engine.or(usual.engine),
            model: own.model.or(usual.model),
            operation: own.operation.or(usual.operation),
            role: own.role.or(role_by_pod).or(usual.role),
            has_sending_connector: own.has_sending_connector,
            ..usual
        };
        // The bridge's own pod may be named in OTEL_RESOURCE_ATTRIBUTES, so later attributes, which win, are the target's.
        target.identity.resource.splice(..0, self.attributes());
        target.access = match target.access.authorization.clone() {
            None => self.access.clone(),
            authorization => Access { authorization, tls: self.access.tls.clone() }.into(),
        };
        target
    }

    pub fn attributes(&self) -> impl Iterator<Item = (String, Value)> {
        self.resource.iter().map(|(key, value)| (key.clone(), value.as_str().into()))
    }

    fn with(&self, settings: &TargetSettings, origin: &Origin, catalog: &Catalog, sources: &mut Sources) -> Self {
        let TargetSettings { engine, model, operation, role, release, keep_labels, resource, .. } = settings.clone();
        let engine = engine.map(|name| name.to_lowercase());
        if let Some(name) = engine.as_ref().filter(|name| !catalog.engines.contains_key(*name)) {
            let remedy = suggestion(name, catalog.engines.keys().map(String::as_str));
            sources.report(&origin.child("engine"), format!("unknown engine `{name}`"), remedy);
        }
        let Self { profile, resource: mut all_resource, access } = self.clone();
        all_resource.extend(resource);
        let profile = Profile {
            engine: engine.or(profile.engine),
            model: model.or(profile.model),
            operation: operation.map(|name| name.to_lowercase()).or(profile.operation),
            role: role.or(profile.role),
            has_sending_connector: profile.has_sending_connector,
            release: release.or(profile.release),
            keep_labels: keep_labels.map_or(profile.keep_labels, |labels| labels.to_vec()),
        };
        Self { profile, resource: all_resource, access: access_with(access, settings, origin, sources) }
    }
}

pub(super) fn access_with(
    mut access: Arc<Access>,
    settings: &TargetSettings,
    origin: &Origin,
    sources: &mut Sources,
) -> Arc<Access> {
    if let Some(tls) = &settings.tls {
        let tls = tls.clone().relative_to(&sources.folder);
        sources.accept(&origin.child("tls"), tls.check(), "give the paths of PEM files");
        Arc::make_mut(&mut access).tls = tls;
    }
    let (key, secret, encoding) = match (settings.bearer_token.clone(), settings.basic_auth.clone()) {
        (None, None) => return access,
        (Some(token), None) => ("bearer_token", token, Encoding::Prefixed("Bearer ".into())),
        (None, Some(basic)) => ("basic_auth", basic.password, Encoding::Password(basic.username)),
        (Some(_), Some(_)) => {
            sources.report(&origin.child("basic_auth"), "both `bearer_token` and `basic_auth` are given", "keep one");
            return access;
        }
    };
    let header = Header::authorization(secret.relative_to(&sources.folder), encoding);
    sources.check_secret(&origin.child(key), &header);
    Arc::make_mut(&mut access).authorization = Some(header);
    access
}

pub(super) fn targets(
    urls: &[String],
    file: &ConfigFile,
    defaults: &TargetDefaults,
    catalog: &Catalog,
    sources: &mut Sources,
) -> Vec<Target> {
    let mut targets: IndexMap<String, Target> = IndexMap::new();
    let mut add = |origin: Origin, address: &str, defaults: &TargetDefaults, sources: &mut Sources| {
        let target = defaults.target(address).map_err(|why| format!("not a valid address: {why}"));
        let Some(target) =
            sources.accept(&origin, target, "write host:port, or a URL such as http://host:8000/metrics")
        else {
            return;
        };
        let id = printable(&target.identity.id);
        match targets.get(&target.identity.id) {
            None => drop(targets.insert(target.identity.id.clone(), target)),
            Some(first)
                if first.identity.profile == target.identity.profile
                    && !defaults.resource.contains_key(names::SERVICE_INSTANCE) =>
            {
                warn!("{id} is listed twice; scraping it once, with its first settings");
            }
            Some(_) => sources.report(
                &origin,
                format!("two different targets have the instance id {id}"),
                "remove one, or give each its own `service.instance.id`",
            ),
        }
    };
    for (index, url) in urls.iter().enumerate() {
        add(Origin::named(format!("target {}", index + 1)), url, defaults, sources);
    }
    for (index, entry) in file.targets.iter().enumerate().filter(|_| urls.is_empty()) {
        let origin = Origin::file(&["targets", &index.to_string()]);
        match entry {
            TargetEntry::Address(address) => add(origin, address, defaults, sources),
            TargetEntry::Full(settings) => match &settings.url {
                Some(address) => {
                    add(origin.child("url"), address, &defaults.with(settings, &origin, catalog, sources), sources)
                }
                None => sources.report(&origin, "the target has no address", "add `url: host:port`"),
            },
        }
    }
    targets.into_values().collect()
}
