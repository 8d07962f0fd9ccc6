//! The settings of the OTLP receiver.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::sources::{Origin, Sources, first};
use crate::input::receive::{ReceiverConfig, ServerTls};
use crate::support::net::{Encoding, Header, Secret};
use crate::support::yaml::{Period, Size};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReceiveSection {
    /// Where to take OTLP over gRPC and HTTP. A bare port is on loopback.
    pub address: Option<String>,
    #[schemars(extend("x-security" = true))]
    pub tls: Option<ServerTls>,
    /// What senders must give as `authorization: Bearer ...`.
    pub bearer_token: Option<Secret>,
    /// Of one request, after decompression. Default: 16MiB.
    pub max_request: Option<Size>,
    /// A sender that is silent for so long is forgotten. Default: 15m.
    pub idle: Option<Period>,
}

pub(super) fn receiver_config(
    flag: &Option<String>,
    file: &ReceiveSection,
    sources: &mut Sources,
) -> Option<ReceiverConfig> {
    let section = Origin::file(&["receive"]);
    let Some((origin, address)) = first(("--receive", flag), (&["receive", "address"], &file.address)) else {
        if file.tls.is_some() || file.bearer_token.is_some() {
            sources.report(&section, "the receiver has no address", "add `address`, or give --receive");
        }
        return None;
    };
    let in_folder = |tls: &ServerTls| ServerTls {
        cert_file: sources.folder.join(&tls.cert_file),
        key_file: sources.folder.join(&tls.key_file),
    };
    let tls = file.tls.as_ref().map(in_folder);
    tls.as_ref().and_then(|tls| sources.accept(&section.child("tls"), tls.acceptor(), "give the paths of PEM files"));
    let token = file.bearer_token.clone().map(|token| token.relative_to(&sources.folder));
    let authorization = token.map(|token| Header::authorization(token, Encoding::Prefixed("Bearer ".into())));
    authorization.as_ref().inspect(|header| sources.check_secret(&section.child("bearer_token"), header));
    Some(ReceiverConfig {
        address: sources.socket_address(&origin, &address)?,
        tls,
        authorization,
        max_request: file.max_request.unwrap_or(Size(16 << 20)),
        idle: file.idle.map_or(Duration::from_secs(15 * 60), |idle| idle.0),
    })
}
