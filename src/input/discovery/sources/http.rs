//! Prometheus HTTP service discovery.

use std::sync::Arc;
use std::time::Duration;

use http::header::ACCEPT;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use reqwest::ClientBuilder;
use serde::de::DeserializeOwned;
use url::Url;

use super::groups::{Group, findings};
use super::running::Feed;
use crate::input::scrape::Access;
use crate::support::net::{Connector, same_origin_redirects};
use crate::support::text::root_cause;
use crate::support::yaml::Size;

const MAX_ANSWER: Size = Size(64 << 20);
const TIMEOUT: Duration = Duration::from_secs(10);
/// A list that is seldom read is still asked for this soon after a failure.
const RETRY: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq)]
pub struct Poll {
    /// Without credentials, which are in `access`.
    pub url: Url,
    pub access: Arc<Access>,
    pub refresh: Duration,
}

impl Poll {
    pub(super) async fn run(self, pod_labels: Vec<String>, feed: Arc<Feed>) {
        let mut connector = Connector::default();
        loop {
            let wait = match self.fetch::<Group>(&mut connector, TIMEOUT).await {
                Ok(groups) => {
                    feed.replace([(String::new(), findings(groups, &pod_labels))].into());
                    feed.succeed();
                    self.refresh
                }
                Err(error) => {
                    feed.fail(format!("{error}. The known targets are kept"));
                    self.refresh.min(RETRY)
                }
            };
            tokio::time::sleep(wait).await;
        }
    }

    pub(super) async fn fetch<T: DeserializeOwned>(
        &self,
        connector: &mut Connector,
        timeout: Duration,
    ) -> Result<Vec<T>, String> {
        let configure = |builder: ClientBuilder| {
            builder.no_proxy().pool_max_idle_per_host(0).redirect(same_origin_redirects(&[301, 302, 303, 307, 308]))
        };
        let client = connector.client(&self.access.tls, self.url.scheme() == "https", configure)?;
        let mut request = client.get(self.url.clone()).timeout(timeout).header(ACCEPT, "application/json");
        request = request.header("x-prometheus-refresh-interval-seconds", self.refresh.as_secs().max(1));
        if let Some(header) = &self.access.authorization {
            request = request.header(&header.name, header.reveal()?.0);
        }
        let response = request.send().await.map_err(|error| {
            format!("no answer ({}); check the address, and that the server runs", root_cause(&error.without_url()))
        })?;
        if response.status() != http::StatusCode::OK {
            return Err(format!("the server answers {}; check the path and the credentials", response.status()));
        }
        let body = Limited::new(reqwest::Body::from(response), MAX_ANSWER.0).collect().await;
        let body = body.map_err(|error| match error.is::<LengthLimitError>() {
            true => format!("the answer is larger than {MAX_ANSWER}; list fewer targets"),
            false => format!("the answer was cut off ({}); check the server", root_cause(&*error)),
        })?;
        // The parser's own message would quote the answer, which may hold a password.
        serde_json::from_str(&encoding_rs::UTF_8.decode(&body.to_bytes()).0).map_err(|error| {
            format!(
                r#"the answer is not a list of target groups (line {}, column {}); serve [{{"targets": ["host:port"]}}]"#,
                error.line(),
                error.column()
            )
        })
    }
}
