//! Works out the destination. A vendor's preset ranks below the flags and the file, and above the variables.

use std::time::Duration;

use clap::ValueEnum;

use super::endpoint::endpoint;
use super::file::ExportSection;
use super::flags::ExportFlags;
use super::headers::headers;
use super::preset::Preset;
use super::sources::{Origin, Sources, first};
use crate::output::{Caps, Destination, Protocol};
use crate::pipeline::ledger::ExportOptions;
use crate::support::net::{Encoding, Header, Secret, Tls, take_credentials};
use crate::support::otlp::Temporality;

pub(super) fn style(
    flag: Option<Temporality>,
    file: &ExportSection,
    preset: Option<&Preset>,
    sources: &mut Sources,
) -> ExportOptions {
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
    ExportOptions {
        temporality: temporality.or_else(|| sources.environment.temporality()).unwrap_or_default(),
        stale_markers: file.stale_markers.unwrap_or(preset.is_none_or(|preset| preset.vendor.stale_markers)),
    }
}

pub(super) fn destination(
    flags: &ExportFlags,
    file: &ExportSection,
    preset: Option<&Preset>,
    style: ExportOptions,
    sources: &mut Sources,
) -> Option<Destination> {
    let (environment, vendor) = (sources.environment, preset.map(|preset| &preset.vendor));
    let protocol = protocol(flags, file, preset, sources);
    let (tls, mut headers) = (tls(file, sources), headers(flags, file, preset, sources));
    let mut url = endpoint(flags, file, preset, protocol, !headers.is_empty(), sources)?;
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
