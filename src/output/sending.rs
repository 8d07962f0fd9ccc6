//! The loop that sends: waits for a batch, makes one attempt, and waits again.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tracing::{error, info, warn};

use super::batch::Batch;
use super::delivery::Delivery;
use super::destination::{Destination, Protocol};
use super::outcome::ExportOutcome;
use super::transport::{Reply, Transport};
use crate::state::StoreStatus;
use crate::support::log::Repeats;
use crate::support::net::{FIRST_BACKOFF, backoff, without_secrets};
use crate::support::sync::locked;
use crate::support::time;

/// How long a batch waits to grow.
const LINGER: Duration = Duration::from_millis(800);
/// Long enough for every refused point to be replaced by a later one.
const AFTER_REFUSAL: Duration = Duration::from_millis(1100);

impl Delivery {
    pub(super) async fn keep_sending(&self) {
        let mut transport = Transport::new(locked(&self.state).destination.clone());
        let (mut failures, mut repeats) = (0, Repeats::default());
        while self.wait_for_batch(failures > 0).await {
            let (batch, destination, expired) = {
                let mut state = locked(&self.state);
                let before = state.outbox.counts().expired;
                (
                    state.outbox.begin_attempt(time::now()),
                    state.destination.clone(),
                    state.outbox.counts().expired - before,
                )
            };
            if expired > 0 {
                error!("dropped {expired} delta points whose request got no answer and is now too old to send again");
            }
            let Some(batch) = batch else { continue };
            if !Arc::ptr_eq(&destination, &transport.destination) {
                transport = Transport::new(destination);
            }
            let mut reply = match self.commit().await {
                StoreStatus::Current | StoreStatus::Behind => transport.send(&batch.bytes).await,
                StoreStatus::Stuck => Reply {
                    verdict: ExportOutcome::Busy { wait: None },
                    detail: "held back until the store works".into(),
                },
            };
            reply.verdict = locked(&self.state).outbox.settle(reply.verdict, time::now());
            // The sooner the store knows the fate, the less a crash can repeat.
            self.commit().await;

            let wait = match reply.verdict {
                ExportOutcome::Accepted { .. } | ExportOutcome::Invalid | ExportOutcome::TooLarge => None,
                ExportOutcome::Busy { wait } | ExportOutcome::Unknown { wait } => Some(wait.unwrap_or_default()),
                ExportOutcome::Refused => Some(AFTER_REFUSAL),
            };
            self.report(&transport.destination, &batch, &reply, &mut repeats);
            failures = wait.map_or(0, |_| failures + 1);
            if let Some(wait) = wait {
                self.back_off(wait, failures).await;
            }
        }
    }

    /// False once closed with nothing left.
    async fn wait_for_batch(&self, overdue: bool) -> bool {
        let look = || {
            let state = locked(&self.state);
            (state.outbox.is_empty(), state.closing, state.outbox.has_full_batch())
        };
        while let (true, closing, _) = look() {
            if closing {
                return false;
            }
            self.has_work.notified().await;
        }
        let fill = async {
            while let (_, false, false) = look() {
                self.has_work.notified().await;
            }
        };
        // Running out of time is the usual way on.
        let _ = timeout(if overdue { Duration::ZERO } else { LINGER }, fill).await;
        true
    }

    /// Waits as long as the destination asked, and then a growing time that a shutdown cuts short.
    async fn back_off(&self, asked: Duration, failures: u32) {
        let jittered = backoff(failures);
        let shortest = jittered.min(FIRST_BACKOFF);
        sleep(asked + shortest).await;
        let closed = async {
            while !locked(&self.state).closing {
                self.has_work.notified().await;
            }
        };
        let _ = timeout(jittered - shortest, closed).await;
    }

    fn report(&self, destination: &Destination, batch: &Batch, reply: &Reply, repeats: &mut Repeats) {
        let (place, trouble) = (without_secrets(&destination.url), trouble(reply, batch.points, destination.protocol));
        if let Some((_, problem)) = trouble.as_ref().filter(|(kind, _)| repeats.is_news(kind)) {
            warn!("export to {place}: {problem}");
        }
        let accepted = matches!(reply.verdict, ExportOutcome::Accepted { .. });
        if accepted && repeats.settle(&["outage", "refused"]) {
            info!("export to {place} works again");
        }
        let health = &mut locked(&self.state).health;
        health.error = trouble.filter(|_| !accepted).map(|(_, problem)| problem);
        health.failed_requests += u64::from(health.error.is_some());
    }
}

/// The kind of trouble, and its cause and remedy.
fn trouble(Reply { verdict, detail }: &Reply, points: usize, protocol: Protocol) -> Option<(&'static str, String)> {
    const DROPPED: &str = "points were rejected as invalid and are dropped";
    let (kind, cause, remedy) = match verdict {
        ExportOutcome::Accepted { rejected: 0 } | ExportOutcome::TooLarge if detail.is_empty() => return None,
        ExportOutcome::Accepted { rejected: 0 } => {
            return Some(("warning", format!("accepted with a warning: {detail}")));
        }
        ExportOutcome::Accepted { rejected } => return Some(("rejected", format!("{rejected} {DROPPED}: {detail}"))),
        ExportOutcome::Invalid => {
            ("rejected", format!("{points} {DROPPED} ({detail})"), "Check --temporality and --vendor")
        }
        ExportOutcome::TooLarge => (
            "size",
            format!("a request was too large ({detail}); splitting it"),
            "Lower export.max_batch_bytes to avoid this",
        ),
        ExportOutcome::Busy { .. } | ExportOutcome::Unknown { .. } => {
            let remedy = match protocol {
                Protocol::Grpc => "Check --endpoint, and that it speaks OTLP over gRPC, usually on port 4317",
                _ => "Check --endpoint, and that it speaks OTLP over HTTP, usually on port 4318",
            };
            ("outage", format!("{detail}; keeping the points and retrying"), remedy)
        }
        ExportOutcome::Refused => {
            let remedy = "Check the key, the endpoint's path, --protocol and --compression";
            ("refused", format!("refused ({detail}); keeping the totals until that is put right"), remedy)
        }
    };
    Some((kind, format!("{cause}. {remedy}")))
}
