//! The OpenTelemetry Target Allocator, which says whose turn a pod is.
//!
//! It spreads the ports of one pod over several bridges, so its labels would show each only a part of the pod, and
//! two could each find an endpoint in theirs. Only its addresses are used; the pod watch knows the rest.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::Deserialize;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::http::Poll;
use super::running::{Feed, Running};
use crate::input::discovery::leases::{Address, Leases};
use crate::support::net::{Connector, without_secrets};
use crate::support::sync::locked;

const EXPIRE_EVERY: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, PartialEq)]
pub struct Allocator {
    /// Its URL names this bridge.
    pub poll: Poll,
    pub handover: Duration,
    /// Whether to go on while the allocator is silent. Two bridges that send one running total count nothing twice.
    pub outlasts_outage: bool,
}

#[derive(Deserialize)]
struct Group {
    targets: Vec<String>,
}

impl Allocator {
    pub(in crate::input::discovery) fn start(self, changed: &Arc<Notify>) -> (Running, Arc<Mutex<Leases>>) {
        let leases = Arc::new(Mutex::new(Leases::new(self.handover)));
        let (name, shared) = (format!("the allocator at {}", without_secrets(&self.poll.url)), leases.clone());
        let run = |feed: Arc<Feed>| async move {
            tokio::join!(self.keep_asking(&shared, &feed), keep_expiring(&shared, &feed));
        };
        (Running::start(name, changed, run), leases)
    }

    async fn keep_asking(&self, leases: &Mutex<Leases>, feed: &Feed) {
        let mut connector = Connector::default();
        loop {
            let asked = Instant::now();
            match self.poll.fetch::<Group>(&mut connector, self.handover / 3).await {
                Ok(groups) => {
                    let share = groups.iter().flat_map(|group| &group.targets).filter_map(|text| address(text));
                    feed.update(|_| locked(leases).grant(&share.collect(), asked, Instant::now()));
                    feed.succeed();
                }
                Err(error) => {
                    feed.update(|_| locked(leases).interrupt());
                    let fate = if self.outlasts_outage {
                        locked(leases).prolong(Instant::now());
                        "The known targets are kept"
                    } else {
                        "Scraping stops after `handover`, because another bridge may take the targets"
                    };
                    feed.fail(format!("{error}. {fate}"));
                }
            }
            sleep(self.poll.refresh).await;
        }
    }
}

async fn keep_expiring(leases: &Mutex<Leases>, feed: &Feed) {
    loop {
        sleep(EXPIRE_EVERY).await;
        feed.update(|_| locked(leases).expire(Instant::now()));
    }
}

fn address(text: &str) -> Option<Address> {
    let with_port = text.parse().map(|address: SocketAddr| (address.ip(), Some(address.port())));
    with_port.or_else(|_| text.parse().map(|ip| (ip, None))).ok()
}
