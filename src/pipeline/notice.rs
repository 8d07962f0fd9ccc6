//! What can be amiss with a page that was read.

use std::fmt;

use crate::pipeline::ledger::Doubt;
use crate::pipeline::page::Dropped;

#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    NoEngine { setting: Option<String>, hints: String },
    Skipped(String),
    RepeatedPrefix(String),
    Missing(Shortfall),
    LoadBalancer,
    ReadingsLeftOut(Doubt),
    DuplicateTarget(String),
    SharedInstanceId,
    NeedsRole,
    AwaitsRole,
    RoleInDoubt,
    DroppedLines(Dropped),
    InvalidSeries(u64),
    Overflow { series: usize, limit: usize },
}

impl Notice {
    /// A short name for the kind of trouble.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::NoEngine { .. } => "no_engine",
            Self::Skipped(_) | Self::RepeatedPrefix(_) => "skipped",
            Self::Missing(_) => "missing_instruments",
            Self::LoadBalancer => "load_balancer",
            Self::ReadingsLeftOut(_) => "readings_left_out",
            Self::DuplicateTarget(_) => "duplicate_target",
            Self::NeedsRole | Self::AwaitsRole | Self::RoleInDoubt => "needs_role",
            Self::SharedInstanceId => "shared_instance_id",
            Self::DroppedLines(_) => "dropped_lines",
            Self::InvalidSeries(_) => "invalid_series",
            Self::Overflow { .. } => "series_limit",
        }
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoEngine { setting: Some(engine), .. } => {
                write!(f, "the page has no families of the engine `{engine}`; correct or remove the `engine` setting")
            }
            Self::NoEngine { setting: None, hints } => write!(
                f,
                "the page has no families of a known engine ({hints}); check the port, or add a mapping with --mappings"
            ),
            Self::Skipped(why) => write!(f, "skipping the page: {why}"),
            Self::RepeatedPrefix(prefix) => write!(
                f,
                "skipping the families that start with `{prefix}`: they may repeat those that the page has for the \
                 same model under another prefix; if they are another server's, scrape each server directly"
            ),
            Self::Missing(shortfall) => shortfall.fmt(f),
            Self::LoadBalancer => f.write_str(
                "several servers take turns at this address, as behind a load balancer; its counters and histograms \
                 are stopped: scrape each server directly",
            ),
            Self::ReadingsLeftOut(doubt) => write!(
                f,
                "left a reading out in doubt, so totals may be too low: {doubt}; if this recurs, check that the \
                 address is one server's, and that no proxy cuts or caches its pages"
            ),
            Self::DuplicateTarget(other) => {
                write!(
                    f,
                    "it is the same server as {other}, and is exported only under that name; remove one of the two"
                )
            }
            Self::SharedInstanceId => f.write_str(
                "several servers have this service.instance.id, and Prometheus would mix their totals up; give each \
                 its own, or add `k8s.pod.name` or `host.name` to their resources",
            ),
            Self::NeedsRole => f.write_str(
                "the server counts KV transfers but has no role, so a disaggregated request may count twice; \
                 set the target's `role` to prefill or decode",
            ),
            Self::AwaitsRole => f.write_str(
                "the server has a KV transfer connector and its answers do not tell yet whether it is a prefill \
                 worker, so its counts wait; to end the wait, set the target's `role` to prefill, decode or none",
            ),
            Self::RoleInDoubt => f.write_str(
                "many answers have one token, as a prefill worker's do, but the page leaves the role in doubt, so \
                 requests may count twice or not at all; set the target's `role` to prefill, decode or none, and \
                 if the page joins several servers, scrape each directly",
            ),
            Self::DroppedLines(dropped) => write!(f, "{dropped}; the rest of the page was used"),
            Self::InvalidSeries(count) => write!(
                f,
                "dropped {count} series with impossible numbers, such as a negative count or buckets that do not \
                 add up; the rest of the page was used"
            ),
            Self::Overflow { series, limit } => write!(
                f,
                "{series} series are past scrape.max_series ({limit}): their counts go to overflow points and \
                 their gauges are left out; raise the limit or keep fewer labels"
            ),
        }
    }
}

/// What a page lacks of all that its engine should show.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shortfall {
    /// The instruments whose families are not on the page.
    pub absent: Vec<String>,
    /// What is wrong with families that are.
    pub faults: Vec<String>,
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.absent.is_empty() {
            write!(f, "expected instruments are missing: {}; ", self.absent.join(", "))?;
        }
        for fault in &self.faults {
            write!(f, "{fault}; ")?;
        }
        f.write_str(
            "an upgrade may have renamed or changed a family or a label, \
             so run `genai-bridge inspect` on the page and add the new name with --mappings",
        )
    }
}
