//! One GET request.

use std::net::SocketAddr;
use std::sync::Mutex;
use std::time::Duration;

use foldhash::HashMap;
use http::HeaderMap;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, ClientBuilder, Response};
use url::Url;

use super::budget::Budget;
use super::failure::Failure;
use crate::pipeline::page::Format;
use crate::support::net::{Connector, Header, Tls, same_origin_redirects};
use crate::support::sync::locked;
use crate::support::text::root_cause;
use crate::support::yaml::{Period, Size};

/// Some client libraries garble names in OpenMetrics, and some pick it if it is mentioned at all.
const TEXT_FORMAT: &str = "text/plain; version=0.0.4";
const LARGEST_PREALLOCATION: usize = 512 * 1024;

/// What a target asks of those who scrape it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Access {
    pub tls: Tls,
    pub authorization: Option<Header>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub timeout: Period,
    /// After decompression.
    pub max_body: Size,
    pub max_in_flight: Size,
    /// Whether to ask for a compressed page, which costs the engine time. One is always understood.
    pub gzip: bool,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            timeout: Period(Duration::from_secs(10)),
            max_body: Size(32 << 20),
            max_in_flight: Size(64 << 20),
            gzip: false,
        }
    }
}

pub struct Body {
    pub bytes: Vec<u8>,
    /// As the server declared it.
    pub format: Format,
    pub headers: HeaderMap,
    /// The socket that answered.
    pub peer: Option<SocketAddr>,
}

/// The TLS settings of an HTTPS target, and its real host if its URL is rewritten to `server_name`.
type ClientKey = Option<(Tls, Option<String>)>;

pub struct Fetcher {
    limits: Limits,
    budget: Budget,
    connectors: Mutex<HashMap<ClientKey, Connector>>,
}

impl Fetcher {
    pub fn new(limits: Limits) -> Self {
        Self { limits, budget: Budget::new(limits.max_in_flight.0), connectors: Mutex::default() }
    }

    pub async fn page(&self, url: &Url, access: &Access) -> Result<Body, Failure> {
        self.get(url, access, TEXT_FORMAT, self.limits.timeout).await
    }

    pub(super) async fn get(&self, url: &Url, access: &Access, accept: &str, timeout: Period) -> Result<Body, Failure> {
        let timeout = Period(timeout.0.min(self.limits.timeout.0));
        let download = async {
            let (client, url) = self.client(url, &access.tls)?;
            let encoding = if self.limits.gzip { "gzip" } else { "identity" };
            let mut request = client.get(url).header(ACCEPT, accept).header(ACCEPT_ENCODING, encoding);
            if let Some(header) = &access.authorization {
                request = request.header(&header.name, header.reveal().map_err(Failure::Setup)?.0);
            }
            self.receive(request.send().await.map_err(classify)?).await
        };
        tokio::time::timeout(timeout.0, download).await.unwrap_or(Err(Failure::TimedOut(timeout)))
    }

    /// Forgets the clients that were made for single hosts.
    pub fn sweep(&self) {
        locked(&self.connectors).retain(|key, _| !matches!(key, Some((_, Some(_)))));
    }

    fn client(&self, url: &Url, tls: &Tls) -> Result<(Client, Url), Failure> {
        let mut url = url.clone();
        let secure = url.scheme() == "https";
        let mut real_host = None;
        if let Some(name) = tls.server_name.as_ref().filter(|_| secure) {
            real_host = url.host_str().map(|host| host.trim_matches(['[', ']']).to_owned());
            url.set_host(Some(name)).map_err(|_| Failure::Setup("`server_name` is not a host name".into()))?;
        }
        // Engines close idle connections within seconds, and a pooled one holds a large buffer.
        let configure = |builder: ClientBuilder| {
            let builder =
                builder.http1_only().no_proxy().pool_max_idle_per_host(0).tcp_nodelay(false).tcp_keepalive(None);
            let builder = builder.redirect(same_origin_redirects(&[301, 302, 303, 307, 308]));
            real_host.iter().fold(builder, |builder, host| builder.dns_resolver(AlwaysTo(host.clone())))
        };
        let key = secure.then(|| (tls.clone(), real_host.clone()));
        let tls = if secure { tls } else { &Tls::default() };
        let client = locked(&self.connectors).entry(key).or_default().client(tls, secure, configure);
        Ok((client.map_err(Failure::Setup)?, url))
    }

    async fn receive(&self, mut response: Response) -> Result<Body, Failure> {
        if !response.status().is_success() {
            return Err(Failure::Status(response.status()));
        }
        let content_type =
            response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let is_open_metrics = content_type.to_ascii_lowercase().starts_with("application/openmetrics-text");
        let format = if is_open_metrics { Format::OpenMetrics } else { Format::Text };

        let Limits { max_body, max_in_flight, .. } = self.limits;
        let announced = response.content_length().map_or(0, |length| length.try_into().unwrap_or(usize::MAX));
        if announced > max_body.0 {
            return Err(Failure::TooLarge(max_body));
        }
        let lease = self.budget.lease();
        let mut bytes = Vec::with_capacity(announced.min(LARGEST_PREALLOCATION));
        loop {
            let chunk = tokio::select! {
                biased;
                chunk = response.chunk() => chunk.map_err(classify)?,
                () = lease.revoked() => return Err(Failure::Crowded(max_in_flight)),
            };
            let Some(chunk) = chunk else {
                let headers = std::mem::take(response.headers_mut());
                return Ok(Body { bytes, format, headers, peer: response.remote_addr() });
            };
            if bytes.len() + chunk.len() > max_body.0 {
                return Err(Failure::TooLarge(max_body));
            }
            if !lease.grow(chunk.len()) {
                return Err(Failure::Crowded(max_in_flight));
            }
            bytes.extend_from_slice(&chunk);
        }
    }
}

fn classify(error: reqwest::Error) -> Failure {
    let is_connect = error.is_connect();
    let cause = root_cause(&error.without_url());
    match ["certificate", "alert", "corrupt message", "handshake"].iter().any(|word| cause.contains(word)) {
        true => Failure::Tls(cause),
        false if is_connect => Failure::Unreachable(cause),
        false => Failure::CutOff(cause),
    }
}

/// Resolves every name to this host.
struct AlwaysTo(String);

impl Resolve for AlwaysTo {
    fn resolve(&self, _: Name) -> Resolving {
        let host = self.0.clone();
        Box::pin(async move { Ok(Box::new(tokio::net::lookup_host((host, 0)).await?) as Addrs) })
    }
}
