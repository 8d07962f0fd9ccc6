//! Turns a watch's events into findings. A pod is judged as it arrives, and only the verdict is kept.

use foldhash::{HashMap, HashSet};
use kube::runtime::watcher::Event;

use super::running::Findings;
use crate::input::discovery::finding::Finding;
use crate::input::discovery::pods::{ApiPod, Pod};
use crate::support::time::Nanos;

/// A container is owned if it started in this watch's sight, and has been its target ever since.
pub(super) struct Tracker {
    pod_labels: Vec<String>,
    began: Nanos,
    /// Without a selector, a pod cannot have come from another bridge by a change of its labels.
    sees_every_pod: bool,
    /// By pod, the starts of its containers when it was last seen.
    starts: HashMap<String, Vec<Nanos>>,
    /// The pods of the list that is being read.
    listed: HashSet<String>,
    has_listed: bool,
}

impl Tracker {
    pub fn new(pod_labels: Vec<String>, sees_every_pod: bool, began: Nanos) -> Self {
        let (starts, listed) = Default::default();
        Self { pod_labels, began, sees_every_pod, starts, listed, has_listed: false }
    }

    /// True if the findings changed.
    pub fn enter(&mut self, event: Event<ApiPod>, findings: &mut Findings) -> bool {
        match event {
            Event::Init => {
                self.listed.clear();
                false
            }
            Event::InitApply(pod) => {
                self.listed.extend(pod.metadata.uid.clone());
                self.apply(pod.into(), findings)
            }
            Event::InitDone => {
                let listed = std::mem::take(&mut self.listed);
                self.starts.retain(|uid, _| listed.contains(uid));
                findings.retain(|uid, _| listed.contains(uid));
                self.has_listed = true;
                true
            }
            Event::Apply(pod) => self.apply(pod.into(), findings),
            Event::Delete(pod) => {
                let uid = pod.metadata.uid.unwrap_or_default();
                self.starts.remove(&uid);
                findings.remove(&uid).is_some()
            }
        }
    }

    fn apply(&mut self, pod: Pod, findings: &mut Findings) -> bool {
        let starts = pod.containers.iter().filter_map(|container| container.start).collect();
        let former_starts = self.starts.insert(pod.uid.clone(), starts);
        let is_fresh = |start: Nanos| {
            let unseen = |former: &Vec<Nanos>| !former.contains(&start);
            start > self.began && former_starts.as_ref().map_or(self.has_listed && self.sees_every_pod, unseen)
        };
        let (old, mut new) = (findings.get(&pod.uid), pod.findings(&self.pod_labels));
        for finding in &mut new {
            let Finding::Target(target, _) = finding else { continue };
            let still_owned = |old: &Finding| {
                matches!(old, Finding::Target(old, _)
                    if old.owned_since_start && old.url == target.url && old.container_start == target.container_start)
            };
            target.is_exclusive = self.sees_every_pod;
            target.owned_since_start =
                target.container_start.is_some_and(is_fresh) || old.into_iter().flatten().any(still_owned);
        }
        let changed = old != Some(&new);
        findings.insert(pod.uid, new);
        changed
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::support::time::SECOND;

    /// The watch begins at second 10.
    fn pod(start: Option<u8>, scrape: bool) -> ApiPod {
        let running = |second| json!({ "running": { "startedAt": format!("1970-01-01T00:00:{second}Z") } });
        let status = json!({ "name": "c", "state": start.map_or(json!({}), running) });
        let pod = json!({
            "metadata": { "uid": "u", "annotations": { "genai-bridge/scrape": scrape.to_string() } },
            "spec": { "containers": [{ "name": "c", "ports": [{ "containerPort": 8000 }] }] },
            "status": { "phase": "Running", "podIP": "10.0.0.1", "containerStatuses": [status] },
        });
        serde_json::from_value(pod).unwrap()
    }

    fn is_owned_after(sees_every_pod: bool, events: &[Event<ApiPod>]) -> bool {
        let (mut tracker, mut findings) = (Tracker::new(Vec::new(), sees_every_pod, 10 * SECOND), Findings::new());
        for event in events {
            tracker.enter(event.clone(), &mut findings);
        }
        matches!(&findings["u"][..], [Finding::Target(target, _)] if target.owned_since_start)
    }

    #[test]
    fn owns_only_what_nobody_else_can_have_counted() {
        use Event::{Apply, Delete, Init, InitApply, InitDone};
        let (pending, new, old) = (|| pod(None, true), || pod(Some(20), true), || pod(Some(10), true));
        assert!(is_owned_after(false, &[InitDone, Apply(pending()), Apply(new()), Apply(new())]));
        assert!(is_owned_after(false, &[InitApply(old()), InitDone, Apply(new())]), "restarted");
        assert!(is_owned_after(true, &[InitDone, Init, InitApply(new()), InitDone]), "born in an outage");

        assert!(!is_owned_after(true, &[InitApply(new()), InitDone]), "its node's clock is ahead");
        assert!(!is_owned_after(true, &[InitApply(pending()), InitDone, Apply(old())]), "its status came late");
        assert!(!is_owned_after(false, &[InitDone, Apply(new())]), "it came by a change of labels");
        let after_start =
            |more: &[_]| is_owned_after(false, &[&[InitDone, Apply(pending()), Apply(new())], more].concat());
        assert!(!after_start(&[Delete(new()), Apply(new())]));
        assert!(!after_start(&[Apply(pod(Some(20), false)), Apply(new())]));
    }

    #[test]
    fn a_new_list_forgets_pods_only_when_it_is_whole() {
        let (mut tracker, mut findings) = (Tracker::new(Vec::new(), true, 0), Findings::new());
        assert!(tracker.enter(Event::Apply(pod(Some(20), true)), &mut findings));
        assert!(!tracker.enter(Event::Apply(pod(Some(20), true)), &mut findings), "nothing that matters changed");
        tracker.enter(Event::Init, &mut findings);
        assert_eq!(findings.len(), 1);
        tracker.enter(Event::InitDone, &mut findings);
        assert!(findings.is_empty() && tracker.starts.is_empty());
    }
}
