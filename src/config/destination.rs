//! Works out the destination. A vendor's preset ranks below the flags and the file, and above the variables.

use std::time::Duration;

use clap::ValueEnum;
use http::HeaderName;
use url::Url;

use super::environment::pairs;
use super::file::ExportSection;
use super::flags::ExportFlags;
use super::sources::{Origin, Sources, first};
use super::vendors::{Vendor, vendors};
use crate::export::{Caps, Destination, Protocol};
use crate::ledger::Style;
use crate::net::{Encoding, Header, Secret, SecretSource, Tls, parse_url, take_credentials};
use crate::otlp::Temporality;
use crate::text::suggestion;

const KEY_VARIABLE: &str = "GENAI_BRIDGE_KEY";
const METRICS_PATH: &str = "/v1/metrics";

pub(super) struct Preset {
    name: String,
    origin: Origin,
    pub vendor: Vendor,
}

impl Preset {
    pub fn chosen(flag: &Option<String>, file: &ExportSection, sources: &mut Sources) -> Option<Self> {
        let (origin, given) = first(("--vendor", flag), (&["export", "vendor"], &file.vendor))?;
        let mut all = sources.accept(&origin, vendors(), "report this as a bug")?;
        let bare = |name: &str| name.to_lowercase().replace([' ', '-', '_'], "");
        let found =
            all.keys().position(|name| bare(name) == bare(&given)).and_then(|index| all.shift_remove_index(index));
        if found.is_none() {
            sources.report(
                &origin,
                format!("unknown vendor `{given}`"),
                suggestion(&given, all.keys().map(String::as_str)),
            );
        }
        found.map(|(name, vendor)| Self { name, origin, vendor })
    }

    fn endpoint(&self, site: Option<(Origin, String)>, sources: &mut Sources) -> Option<(Origin, String)> {
        let template = self.vendor.endpoint.as_ref()?;
        let Some(about) = &self.vendor.site else { return Some((self.origin.clone(), template.clone())) };
        let (origin, site) = site.or(about.default.clone().map(|site| (self.origin.clone(), site)))?;
        if !site.chars().all(|c| c.is_ascii_alphanumeric() || c == '.' || c == '-') {
            sources.report(
                &origin,
                "the site is not part of a host name",
                format!("give {}, or use --endpoint", about.means),
            );
        }
        Some((origin, template.replace("{site}", &site)))
    }
}

pub(super) fn style(
    flag: Option<Temporality>,
    file: &ExportSection,
    preset: Option<&Preset>,
    sources: &mut Sources,
) -> Style {
    let given = first(("--temporality", &flag), (&["export", "temporality"], &file.temporality));
    if let Some(((origin, temporality), Preset { name, vendor, .. })) = given.as_ref().zip(preset)
        && vendor.only_temporality
        && *temporality != vendor.temporality
    {
        sources.report(
            origin,
            format!("{name} does not take {} temporality", name_of(temporality)),
            "leave it to the preset",
        );
    }
    let temporality = given.map(|(_, temporality)| temporality).or(preset.map(|preset| preset.vendor.temporality));
    Style {
        temporality: temporality.or_else(|| sources.environment.temporality()).unwrap_or_default(),
        stale_markers: file.stale_markers.unwrap_or(preset.is_none_or(|preset| preset.vendor.stale_markers)),
    }
}

pub(super) fn destination(
    flags: &ExportFlags,
    file: &ExportSection,
    preset: Option<&Preset>,
    style: Style,
    sources: &mut Sources,
) -> Option<Destination> {
    let (environment, vendor) = (sources.environment, preset.map(|preset| &preset.vendor));
    let protocol = protocol(flags, file, preset, sources);
    let (tls, mut headers) = (tls(file, sources), headers(flags, file, preset, sources));
    let mut url = endpoint(flags, file, preset, protocol, sources)?;
    headers
        .extend(take_credentials(&mut url).map(|pair| Header::authorization(Secret::Literal(pair), Encoding::Basic)));
    if url.scheme() == "http" && file.tls != Tls::default() {
        sources.report(
            &Origin::file(&["export", "tls"]),
            "TLS is set up, but the endpoint is plain http",
            "start the endpoint with https://",
        );
    }

    let defaults = Caps::default();
    let caps = Caps {
        batch_bytes: file
            .max_batch_bytes
            .or(vendor.map(|vendor| vendor.max_batch_bytes))
            .map_or(defaults.batch_bytes, |size| size.0),
        batch_points: file
            .max_batch_points
            .or(vendor.map(|vendor| vendor.max_batch_points))
            .unwrap_or(defaults.batch_points),
        queue_bytes: file.max_queue.map_or(defaults.queue_bytes, |size| size.0),
        max_age: file.max_age.map_or(defaults.max_age, |age| age.0),
    };
    let compression = flags.compression.or(file.compression).or(vendor.map(|_| Default::default()));
    Some(Destination {
        url,
        protocol,
        compression: compression.or_else(|| environment.choice("COMPRESSION")).unwrap_or_default(),
        headers,
        tls,
        timeout: file
            .timeout
            .map(|timeout| timeout.0)
            .or_else(|| environment.timeout())
            .unwrap_or(Duration::from_secs(10)),
        style,
        caps,
        resolution: vendor.and_then(|vendor| vendor.resolution).map_or(Duration::ZERO, |resolution| resolution.0),
    })
}

fn name_of(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

fn protocol(flags: &ExportFlags, file: &ExportSection, preset: Option<&Preset>, sources: &mut Sources) -> Protocol {
    match (first(("--protocol", &flags.protocol), (&["export", "protocol"], &file.protocol)), preset) {
        (Some((origin, protocol)), Some(Preset { name, vendor, .. })) if !vendor.protocols.contains(&protocol) => {
            sources.report(&origin, format!("{name} does not take {}", name_of(&protocol)), "leave it to the preset");
            protocol
        }
        (Some((_, protocol)), _) => protocol,
        (None, Some(preset)) => preset.vendor.protocols.first().copied().unwrap_or_default(),
        (None, None) => sources.environment.choice("PROTOCOL").unwrap_or_default(),
    }
}

fn endpoint(
    flags: &ExportFlags,
    file: &ExportSection,
    preset: Option<&Preset>,
    protocol: Protocol,
    sources: &mut Sources,
) -> Option<Url> {
    let environment = sources.environment;
    let site = first(("--site", &flags.site), (&["export", "site"], &file.site));
    if let Some((origin, _)) = site.as_ref().filter(|_| preset.is_none_or(|preset| preset.vendor.site.is_none())) {
        sources.report(origin, "a site is given, but no vendor that has sites", "add --vendor, or use --endpoint");
    }
    let given = first(("--endpoint", &flags.endpoint), (&["export", "endpoint"], &file.endpoint));
    let given = given.or_else(|| preset?.endpoint(site, sources));
    let variable = environment.exporter("ENDPOINT").filter(|_| given.is_none());
    let (origin, mut text) = match (given, variable, preset) {
        (Some(given), ..) => given,
        (None, Some((name, value)), _) => (Origin::named(name), value.to_owned()),
        (None, None, Some(Preset { name, origin, vendor })) => {
            let remedy = vendor.site.as_ref().map(|site| format!("give --site ({}) or --endpoint", site.means));
            sources.report(
                origin,
                format!("{name}'s address depends on the account"),
                remedy.as_deref().unwrap_or("give --endpoint"),
            );
            return None;
        }
        (None, None, None) => (
            Origin::named("the default"),
            format!("localhost:{}", if protocol == Protocol::Grpc { 4317 } else { 4318 }),
        ),
    };
    if !text.contains("://") && is_secure_by_default(&text, variable.is_some(), protocol, file, preset, sources) {
        text = format!("https://{}", text.trim());
    }
    let parsed = parse_url(&text).map_err(|why| format!("not a valid endpoint: {why}"));
    let mut url = sources.accept(&origin, parsed, "write a URL such as http://collector:4317")?;

    let base = url.path().trim_end_matches('/').to_owned();
    let usual = preset.and_then(|preset| preset.vendor.path.as_deref()).unwrap_or(METRICS_PATH);
    match (protocol, variable) {
        (Protocol::Grpc, _) if base.is_empty() => {}
        (Protocol::Grpc, _) => sources.report(
            &origin,
            "the endpoint has a path, which gRPC does not take",
            "remove it, or add --protocol http/protobuf",
        ),
        (_, Some((name, _))) if name.contains("METRICS") => {}
        (_, None) if base.ends_with(METRICS_PATH) || base.ends_with(usual) => url.set_path(&base),
        _ if usual.starts_with(&base) => url.set_path(usual),
        _ => url.set_path(&(base + METRICS_PATH)),
    }
    Some(url)
}

/// For an endpoint without a scheme. A key must not cross a network in the clear just because `https://` was left out.
fn is_secure_by_default(
    text: &str,
    from_variable: bool,
    protocol: Protocol,
    file: &ExportSection,
    preset: Option<&Preset>,
    sources: &Sources,
) -> bool {
    let environment = sources.environment;
    if let Some((_, insecure)) = environment.exporter("INSECURE").filter(|_| protocol == Protocol::Grpc) {
        return !insecure.eq_ignore_ascii_case("true");
    }
    let is_local = parse_url(text).is_ok_and(|url| match url.host() {
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        _ => url.host_str() == Some("localhost"),
    });
    let has_key = !file.headers.is_empty()
        || environment.exporter("HEADERS").is_some()
        || preset.is_some_and(|preset| !preset.vendor.key.optional)
        || environment.get(KEY_VARIABLE).is_some()
        || file.key.is_some();
    let has_certificates = file.tls != Tls::default() || environment.exporter("CERTIFICATE").is_some();
    has_certificates || (!is_local && (has_key || (from_variable && protocol == Protocol::Grpc)))
}

fn tls(file: &ExportSection, sources: &mut Sources) -> Tls {
    let variable = |suffix| sources.environment.exporter(suffix).map(|(_, path)| path.into());
    let Tls { ca_file, cert_file, key_file, server_name } = file.tls.clone().relative_to(&sources.folder);
    let tls = Tls {
        ca_file: ca_file.or_else(|| variable("CERTIFICATE")),
        cert_file: cert_file.or_else(|| variable("CLIENT_CERTIFICATE")),
        key_file: key_file.or_else(|| variable("CLIENT_KEY")),
        server_name: None,
    };
    let origin = Origin::file(&["export", "tls"]);
    if server_name.is_some() {
        sources.report(
            &origin.child("server_name"),
            "`server_name` is for targets only",
            "use that name in the endpoint",
        );
    }
    if tls != Tls::default() {
        sources.accept(&origin, tls.check(), "give the paths of PEM files");
    }
    tls
}

/// Of two with one name, the later is sent.
fn headers(flags: &ExportFlags, file: &ExportSection, preset: Option<&Preset>, sources: &mut Sources) -> Vec<Header> {
    let plain = || Encoding::Prefixed(String::new());
    let mut all = Vec::new();
    if let Some(Preset { origin, vendor, .. }) = preset {
        all.extend(
            vendor
                .headers
                .iter()
                .map(|(name, value)| (origin.clone(), name.clone(), Secret::Literal(value.clone()), plain())),
        );
    }
    if let Some(variable) = sources.environment.exporter("HEADERS") {
        let given = pairs(variable).into_iter().flatten();
        all.extend(given.map(|(name, value)| (Origin::named(variable.0), name, Secret::Literal(value), plain())));
    }
    for (name, secret) in &file.headers {
        all.push((
            Origin::file(&["export", "headers", name]),
            name.clone(),
            secret.clone().relative_to(&sources.folder),
            plain(),
        ));
    }

    let in_file = file.key.clone().map(|key| key.relative_to(&sources.folder));
    let key = first(("--key-file", &flags.key_file.clone().map(Secret::in_file)), (&["export", "key"], &in_file));
    match (preset, key) {
        (None, None) => {}
        (None, Some((origin, _))) => {
            sources.report(&origin, "a key is given, but no vendor", "add --vendor, or put the key in `export.headers`")
        }
        (Some(Preset { name, origin, vendor }), key) => {
            let from_variable =
                || Secret::From(SecretSource { env: Some(KEY_VARIABLE.into()), ..SecretSource::default() });
            let key = key.or_else(|| {
                sources.environment.get(KEY_VARIABLE).map(|_| (Origin::named(KEY_VARIABLE), from_variable()))
            });
            let encoding =
                if vendor.key.basic { Encoding::Basic } else { Encoding::Prefixed(vendor.key.prefix.clone()) };
            match key {
                Some((origin, secret)) => all.push((origin, vendor.key.header.clone(), secret, encoding)),
                None if vendor.key.optional
                    || all.iter().any(|(_, given, ..)| given.eq_ignore_ascii_case(&vendor.key.header)) => {}
                None => sources.report(
                    origin,
                    format!("{name} needs a key"),
                    format!("set {KEY_VARIABLE}, or give --key-file"),
                ),
            }
        }
    }

    let header = |(origin, name, secret, encoding): (Origin, String, Secret, Encoding)| {
        let name =
            HeaderName::try_from(name.trim()).map_err(|_| "a header's name has a character that HTTP does not allow");
        let header = Header { name: sources.accept(&origin, name, "use letters, digits and `-`")?, secret, encoding };
        sources.check_secret(&origin, &header);
        Some(header)
    };
    all.into_iter().filter_map(header).collect()
}
