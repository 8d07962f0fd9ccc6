//! One GET request.

use std::io::Read;
use std::net::SocketAddr;
use std::sync::Mutex;
use std::time::Duration;

use flate2::bufread::MultiGzDecoder;
use foldhash::HashMap;
use http::HeaderMap;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING};
use reqwest::{Client, ClientBuilder, Response};
use serde::de::IgnoredAny;
use url::Url;

use super::budget::Budget;
use super::failure::Failure;
use crate::pipeline::page::Format;
use crate::support::net::{Connector, Header, Resolver, Tls, same_origin_redirects};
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

impl Body {
    /// Whether the page is known to be whole. A reply that only the closing of its connection ends may stop anywhere,
    /// even in the middle of a number, so its text has to show that it is at an end.
    fn is_whole(&self) -> bool {
        let is_chunked = |encoding: &http::HeaderValue| encoding.as_bytes().to_ascii_lowercase().ends_with(b"chunked");
        let last_line = self.bytes.rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
        last_line.is_empty()
            || last_line.trim_ascii() == b"# EOF"
            || self.headers.contains_key(CONTENT_LENGTH)
            || self.headers.get_all(TRANSFER_ENCODING).iter().any(is_chunked)
            || is_gzip(&self.headers)
            // The reader has its own message for JSON, which leads to the real page.
            || serde_json::from_slice::<IgnoredAny>(&self.bytes).is_ok()
    }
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
        let body = self.get(url, access, TEXT_FORMAT, self.limits.timeout).await?;
        if !body.is_whole() {
            return Err(Failure::CutOff("it has no Content-Length, and its last line has no line feed".into()));
        }
        Ok(body)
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
        match tokio::time::timeout(timeout.0, download).await {
            Ok(outcome) => outcome,
            Err(_) if url.domain().is_some_and(|name| Resolver::system(None).is_looking_up(name)) => {
                Err(Failure::Unreachable(format!("DNS gave no answer within {timeout}")))
            }
            Err(_) => Err(Failure::TimedOut(timeout)),
        }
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
            // The client's own decompression would remove the headers that say how the reply's end is marked.
            builder.no_gzip().dns_resolver(Resolver::system(real_host.clone()))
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
                if is_gzip(&headers) {
                    bytes = decompress(&bytes, max_body)?;
                }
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

fn is_gzip(headers: &HeaderMap) -> bool {
    headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding.as_bytes().eq_ignore_ascii_case(b"gzip"))
}

fn decompress(compressed: &[u8], max_body: Size) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    let mut decoder = MultiGzDecoder::new(compressed).take((max_body.0 as u64).saturating_add(1));
    decoder.read_to_end(&mut bytes).map_err(|error| Failure::CutOff(format!("gzip: {error}")))?;
    if bytes.len() > max_body.0 {
        return Err(Failure::TooLarge(max_body));
    }
    Ok(bytes)
}
