//! The headers of export requests: a preset's, the variable's, the file's, and the vendor's key.

use http::HeaderName;

use super::environment::pairs;
use super::file::ExportSection;
use super::flags::ExportFlags;
use super::preset::Preset;
use super::sources::{Origin, Sources, first};
use crate::support::net::{Encoding, Header, Secret, SecretSource};

const KEY_VARIABLE: &str = "GENAI_BRIDGE_KEY";

struct Given {
    origin: Origin,
    name: String,
    secret: Secret,
    encoding: Encoding,
}

impl Given {
    fn plain(origin: Origin, name: &str, secret: Secret) -> Self {
        Self { origin, name: name.trim().to_lowercase(), secret, encoding: Encoding::Prefixed(String::new()) }
    }
}

/// Of two with one name, the later is sent.
pub(super) fn headers(
    flags: &ExportFlags,
    file: &ExportSection,
    preset: Option<&Preset>,
    sources: &mut Sources,
) -> Vec<Header> {
    let mut all = Vec::new();
    if let Some(Preset { origin, vendor, .. }) = preset {
        all.extend(
            vendor
                .headers
                .iter()
                .map(|(name, value)| Given::plain(origin.clone(), name, Secret::Literal(value.clone()))),
        );
    }
    all.extend(from_variable(preset, sources));
    for (name, secret) in &file.headers {
        all.push(Given::plain(
            Origin::file(&["export", "headers", name]),
            name,
            secret.clone().relative_to(&sources.folder),
        ));
    }
    all.extend(key(flags, file, preset, &all, sources));

    let header = |Given { origin, name, secret, encoding }| {
        let name = HeaderName::try_from(name).map_err(|_| "a header's name has a character that HTTP does not allow");
        let header = Header { name: sources.accept(&origin, name, "use letters, digits and `-`")?, secret, encoding };
        sources.check_secret(&origin, &header);
        Some(header)
    };
    all.into_iter().filter_map(header).collect()
}

fn from_variable(preset: Option<&Preset>, sources: &Sources) -> Vec<Given> {
    let Some(variable) = sources.environment.exporter("HEADERS") else { return Vec::new() };
    let given = pairs(variable).into_iter().flatten();
    let given = given.map(|(name, value)| Given::plain(Origin::named(variable.0), &name, Secret::Literal(value)));
    // They may hold the key of the endpoint in the other variable, which a preset with an address of its own overrides.
    let overriding =
        preset.filter(|preset| preset.vendor.endpoint.is_some() && sources.environment.exporter("ENDPOINT").is_some());
    given.filter(|given| overriding.is_none_or(|preset| given.name == preset.vendor.key.header)).collect()
}

fn key(
    flags: &ExportFlags,
    file: &ExportSection,
    preset: Option<&Preset>,
    others: &[Given],
    sources: &mut Sources,
) -> Option<Given> {
    let in_file = file.key.clone().map(|key| key.relative_to(&sources.folder));
    let key = first(("--key-file", &flags.key_file.clone().map(Secret::in_file)), (&["export", "key"], &in_file));
    let Some(Preset { name, origin, vendor }) = preset else {
        sources.report(&key?.0, "a key is given, but no vendor", "add --vendor, or put the key in `export.headers`");
        return None;
    };
    let in_variable = Secret::From(SecretSource { env: Some(KEY_VARIABLE.into()), ..SecretSource::default() });
    let key = key.or(sources.environment.get(KEY_VARIABLE).map(|_| (Origin::named(KEY_VARIABLE), in_variable)));
    if key.is_none() && !vendor.key.optional && others.iter().all(|other| other.name != vendor.key.header) {
        sources.report(origin, format!("{name} needs a key"), format!("set {KEY_VARIABLE}, or give --key-file"));
    }
    let encoding = if vendor.key.basic { Encoding::Basic } else { Encoding::Prefixed(vendor.key.prefix.clone()) };
    key.map(|(origin, secret)| Given { origin, name: vendor.key.header.clone(), secret, encoding })
}
