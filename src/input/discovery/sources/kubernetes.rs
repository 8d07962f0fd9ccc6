//! Watches the pods of one namespace, or of all.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use kube::api::ApiResource;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, Config};
use tokio::time::{sleep, timeout};

use super::running::Feed;
use super::tracker::Tracker;
use crate::input::discovery::pods::ApiPod;
use crate::support::net::{FIRST_BACKOFF, LONGEST_BACKOFF, backoff};
use crate::support::text::{excerpt, root_cause};
use crate::support::time;

const PAGE_SIZE: u32 = 250;
/// A watch that resumes says nothing until a pod changes. One that cannot connect has failed again by this time.
const QUIET: Duration = Duration::from_secs(40);

#[derive(Clone, Debug, PartialEq)]
pub struct Watch {
    /// `None` for the bridge's own; [`Self::ALL`] for every one.
    pub namespace: Option<String>,
    pub selector: Option<String>,
    pub node: Option<String>,
    pub kubeconfig: Option<PathBuf>,
}

impl Watch {
    pub const ALL: &str = "*";

    pub(super) fn name(&self) -> String {
        let place = match self.namespace.as_deref() {
            None => "the bridge's namespace".into(),
            Some(Self::ALL) => "all namespaces".into(),
            Some(namespace) => format!("namespace {namespace}"),
        };
        let selector = self.selector.as_ref().map(|selector| format!(" with {selector}")).unwrap_or_default();
        format!("pods in {place}{selector}")
    }

    pub(super) async fn run(self, pod_labels: Vec<String>, feed: Arc<Feed>) {
        let api = loop {
            match self.connect().await {
                Ok(api) => break api,
                Err(error) => feed.fail(error.into()),
            }
            sleep(LONGEST_BACKOFF).await;
        };
        let config = watcher::Config {
            label_selector: self.selector.clone(),
            field_selector: self.node.as_ref().map(|node| format!("spec.nodeName={node}")),
            ..watcher::Config::default().page_size(PAGE_SIZE)
        };
        let mut events = watcher(api, config).boxed();
        let mut tracker = Tracker::new(pod_labels, self.selector.is_none(), time::now());
        let (mut failures, mut is_listed) = (0, false);
        loop {
            match timeout(QUIET, events.next()).await {
                Ok(None) => return,
                Ok(Some(Ok(event))) => {
                    is_listed = !matches!(event, Event::Init | Event::InitApply(_));
                    feed.update(|findings| tracker.enter(event, findings));
                }
                // The server has forgotten our place, which is routine. A new list follows.
                Ok(Some(Err(watcher::Error::WatchError(status)))) if status.code == 410 => sleep(FIRST_BACKOFF).await,
                Ok(Some(Err(error))) => {
                    feed.fail(format!("{}. The known targets are kept", explain(&error)));
                    failures += 1;
                    sleep(backoff(failures)).await;
                    continue;
                }
                Err(_) if !is_listed => feed.fail("the API server is not answering; check the network to it".into()),
                Err(_) => {}
            }
            if is_listed {
                failures = 0;
                feed.succeed();
            }
        }
    }

    /// The library's errors may quote the kubeconfig, which holds keys.
    async fn connect(&self) -> Result<Api<ApiPod>, &'static str> {
        let config = match &self.kubeconfig {
            None => Config::infer().await.map_err(
                |_| "there is neither a usable kubeconfig nor a ServiceAccount token; set KUBECONFIG or `kubeconfig`",
            )?,
            Some(path) => {
                let unusable = |_| "the kubeconfig cannot be read, or has no current context; try it with kubectl";
                let file = Kubeconfig::read_from(path).map_err(unusable)?;
                Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.map_err(unusable)?
            }
        };
        let client = Client::try_from(config)
            .map_err(|_| "the cluster's certificates, credentials or proxy cannot be used; try them with kubectl")?;
        let pods = ApiResource::erase::<k8s_openapi::api::core::v1::Pod>(&());
        Ok(match self.namespace.as_deref() {
            None => Api::default_namespaced_with(client, &pods),
            Some(Self::ALL) => Api::all_with(client, &pods),
            Some(namespace) => Api::namespaced_with(client, namespace, &pods),
        })
    }
}

fn explain(error: &watcher::Error) -> String {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    let (WatchError(status)
    | InitialListFailed(kube::Error::Api(status))
    | WatchStartFailed(kube::Error::Api(status))
    | WatchFailed(kube::Error::Api(status))) = error
    else {
        return format!("cannot reach the API server ({}); check the network to it", root_cause(error));
    };
    let remedy = match status.code {
        400 => "correct the selector",
        401 => "check the token",
        403 => "grant `list` and `watch` on pods there",
        _ => "check the API server",
    };
    format!("the API server answers {} ({}); {remedy}", status.code, excerpt(&status.message))
}
