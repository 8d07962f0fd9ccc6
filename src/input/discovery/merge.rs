//! Makes one list of targets out of all findings.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::finding::{Finding, Skipped, Tenant};
use super::leases::{Lease, Leases};
use super::target::Target;
use crate::config::TargetDefaults;

#[derive(Default, Serialize)]
pub struct Survey {
    pub sources: Vec<SourceHealth>,
    /// Faults first.
    pub skipped: Vec<Skipped>,
    /// Targets that the allocator has not given to this bridge.
    pub elsewhere: usize,
    /// Targets that it has given to this bridge, and that another may still be scraping.
    pub waiting: usize,
}

#[derive(Serialize)]
pub struct SourceHealth {
    pub name: String,
    /// At least once.
    pub answered: bool,
    pub error: Option<String>,
}

pub(super) fn merge<'a>(
    fixed: &[Target],
    findings: impl Iterator<Item = &'a mut Finding>,
    leases: Option<&Leases>,
    defaults: &TargetDefaults,
) -> (Vec<Target>, Survey) {
    let (mut survey, mut candidates) = (Survey::default(), Vec::new());
    for finding in findings {
        match finding {
            Finding::Target(target, tenant) => candidates.push((target, *tenant)),
            Finding::Skipped(skipped) => survey.skipped.push(skipped.clone()),
        }
    }
    // Plain addresses first: were a pod to take over from one, it would count from zero what that had counted.
    candidates.sort_by_key(|(_, tenant)| tenant.map(|tenant| Reverse(tenant.recency)));

    let mut targets = fixed.to_vec();
    let mut ids: HashSet<&str> = fixed.iter().map(|target| &*target.identity.id).collect();
    let mut servers: HashMap<String, &Target> = fixed.iter().map(|target| (target.server(false), target)).collect();
    for (target, tenant) in candidates {
        if ids.contains(&*target.identity.id) {
            continue;
        }
        let server = target.server(tenant.is_some());
        if let Some(holder) = servers.get(&server) {
            // It may have been scraped until now, and may get the address back.
            target.owned_since_start = false;
            target.is_exclusive = false;
            let reason = format!("its address is scraped as {}", holder.name());
            survey.skipped.push(Skipped::new(&target.name(), &reason, false));
            continue;
        }
        let target: &Target = target;
        ids.insert(&target.identity.id);
        servers.insert(server, target);
        match leases.zip(tenant).map(|(leases, Tenant { allocated_as, .. })| leases.get(&allocated_as)) {
            None => targets.push(defaults.complete(target.clone())),
            Some(Some(Lease::HeldUntil(_))) => {
                let shared = Target { shared: true, owned_since_start: false, is_exclusive: false, ..target.clone() };
                targets.push(defaults.complete(shared));
            }
            Some(Some(Lease::WaitingSince(_))) => survey.waiting += 1,
            Some(None) => survey.elsewhere += 1,
        }
    }
    survey.skipped.sort_by(|a, b| (b.is_fault, &a.name).cmp(&(a.is_fault, &b.name)));
    (targets, survey)
}
