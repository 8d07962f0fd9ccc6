//! The destination's URL.

use url::{Host, Url};

use super::environment::Environment;
use super::file::ExportSection;
use super::flags::ExportFlags;
use super::preset::Preset;
use super::sources::{Origin, Sources, first};
use crate::output::Protocol;
use crate::support::net::{Tls, parse_url};

const METRICS_PATH: &str = "/v1/metrics";

/// `has_key` is whether requests carry credentials.
pub(super) fn endpoint(
    flags: &ExportFlags,
    file: &ExportSection,
    preset: Option<&Preset>,
    protocol: Protocol,
    has_key: bool,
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
    if !text.contains("://")
        && is_secure_by_default(
            &text,
            has_key || (variable.is_some() && protocol == Protocol::Grpc),
            protocol,
            file,
            environment,
        )
    {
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
    needs_care: bool,
    protocol: Protocol,
    file: &ExportSection,
    environment: &Environment,
) -> bool {
    if let Some((_, insecure)) = environment.exporter("INSECURE").filter(|_| protocol == Protocol::Grpc) {
        return !insecure.eq_ignore_ascii_case("true");
    }
    let is_local = parse_url(text).is_ok_and(|url| match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        _ => url.host_str() == Some("localhost"),
    });
    let has_certificates = file.tls != Tls::default() || environment.exporter("CERTIFICATE").is_some();
    has_certificates || (needs_care && !is_local)
}
