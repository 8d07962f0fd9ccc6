//! Tells the log and the status page how the export fares.

use tracing::{error, info, warn};

use super::counts::Counts;
use super::delivery::DeliveryState;
use super::destination::Protocol;
use super::outbox::Attempt;
use super::outcome::{ExportOutcome, Reply};
use crate::support::log::Repeats;
use crate::support::net::without_secrets;

#[derive(Default)]
pub(super) struct Reporter {
    repeats: Repeats,
    /// As they were at the last report.
    counts: Counts,
    /// What the destination last said against points, which is why they are dropped if it comes to that.
    objection: String,
}

impl Reporter {
    pub fn report_reply(&mut self, state: &mut DeliveryState, attempt: &Attempt, reply: &Reply) {
        let place = || without_secrets(&state.destination.url);
        if !attempt.is_probe {
            self.objection.clone_from(&reply.detail);
        }
        if let Some((kind, problem)) = failure(reply, state.destination.protocol) {
            if self.repeats.is_news(kind) {
                warn!("export to {}: {problem}", place());
            }
            state.health.error = Some(problem);
            state.health.failed_requests += 1;
            return;
        }
        if attempt.is_probe || !matches!(reply.outcome, ExportOutcome::Accepted { .. }) {
            return;
        }
        if self.repeats.settle(&["outage", "refused", "invalid"]) {
            info!("export to {} works again", place());
        }
        let is_whole = reply.outcome == ExportOutcome::Accepted { rejected: 0 };
        if is_whole && !reply.detail.is_empty() && self.repeats.is_news("warning") {
            warn!("export to {}: accepted with a warning: {}", place(), reply.detail);
        }
        if attempt.is_overdue && self.repeats.is_news("overdue") {
            warn!(
                "export to {}: {} points that had got no clear answer were sent again although they are older than \
                 export.max_age. They were accepted, but a backend that drops old points in silence has lost them",
                place(),
                attempt.points
            );
        }
        state.health.error = None;
    }

    pub fn report_losses(&mut self, state: &DeliveryState) {
        let counts = state.outbox.counts();
        let before = std::mem::replace(&mut self.counts, counts);
        let place = || without_secrets(&state.destination.url);
        if counts.rejected > before.rejected && self.repeats.is_news("rejected") {
            let count = counts.rejected - before.rejected;
            warn!("export to {}: {count} points were rejected as invalid and are dropped: {}", place(), self.objection);
        }
        if counts.expired > before.expired && self.repeats.is_news("expired") {
            error!(
                "export to {}: dropped {} points that could not be sent within export.max_age and export.max_queue, \
                 and whose counts might be repeated if they were added to others",
                place(),
                counts.expired - before.expired
            );
        }
        if counts.overflowed > before.overflowed && self.repeats.is_news("overflow") {
            warn!(
                "export to {}: the queue has no room for more streams that have ended, so their counts are added to \
                 streams with otel.metric.overflow=true. Raise export.max_queue to keep them apart",
                place()
            );
        }
    }
}

/// The kind of failure, and its cause and remedy.
fn failure(reply: &Reply, protocol: Protocol) -> Option<(&'static str, String)> {
    let detail = &reply.detail;
    let (kind, cause, remedy) = match reply.outcome {
        ExportOutcome::Accepted { .. } => return None,
        // The request was over the bridge's own cap, and never left.
        ExportOutcome::TooLarge if detail.is_empty() => return None,
        ExportOutcome::TooLarge => (
            "size",
            format!("a request was too large ({detail}); splitting it"),
            "Lower export.max_batch_bytes to avoid this",
        ),
        ExportOutcome::Exhausted => (
            "outage",
            format!("a request was too large or over a quota ({detail}); keeping the points and retrying"),
            "Check the quota, or lower export.max_batch_bytes",
        ),
        ExportOutcome::Invalid | ExportOutcome::OutOfOrder => (
            "invalid",
            format!("a request was called invalid ({detail}); keeping its points until those at fault are found"),
            "Check --temporality and --vendor",
        ),
        ExportOutcome::Busy { .. } | ExportOutcome::Unknown { .. } => {
            let remedy = match protocol {
                Protocol::Grpc => "Check --endpoint, and that it speaks OTLP over gRPC, usually on port 4317",
                _ => "Check --endpoint, and that it speaks OTLP over HTTP, usually on port 4318",
            };
            ("outage", format!("{detail}; keeping the points and retrying"), remedy)
        }
        ExportOutcome::Refused => (
            "refused",
            format!("refused ({detail}); keeping the totals until that is put right"),
            "Check the key, the endpoint's path, --protocol and --compression",
        ),
    };
    Some((kind, format!("{cause}. {remedy}")))
}
