//! The rows of the whole fleet at one moment.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::figures::Figures;
use super::history::{Usage, Window};
use super::recorder::Recorder;
use crate::health::{HealthRegistry, TargetHealth};
use crate::support::sync::locked;

pub struct Row {
    /// The instance id; `None` in a model's row.
    pub target: Option<String>,
    /// Empty if unknown.
    pub model: String,
    pub engines: Vec<String>,
    pub roles: Vec<&'static str>,
    pub up: usize,
    pub targets: usize,
    /// Failed scrapes first, then warnings.
    pub problems: Vec<String>,
    pub figures: Figures,
}

pub struct Snapshot {
    /// The part of the window that has been watched.
    pub watched: Duration,
    pub up: usize,
    pub down: usize,
    /// Targets that have yet to be tried.
    pub pending: usize,
    pub fleet: Figures,
    pub models: Vec<Row>,
    /// One for each model of each target.
    pub targets: Vec<Row>,
}

struct Member<'a> {
    id: &'a str,
    health: &'a TargetHealth,
    model: String,
    usage: Usage,
}

impl Snapshot {
    pub fn take(registry: &HealthRegistry, recorder: &Recorder, running_for: Duration) -> Self {
        let (healths, window) = (locked(&registry.targets), recorder.window());
        let mut members = Vec::new();
        for (id, health) in healths.iter() {
            let models = recorder.usage(id, window).into_iter();
            members.extend(models.map(|(model, usage)| Member { id, health, model, usage }));
        }
        let mut models: BTreeMap<&str, Vec<&Member>> = BTreeMap::new();
        members.iter().for_each(|member| models.entry(&member.model).or_default().push(member));
        let count = |holds: fn(&TargetHealth) -> bool| healths.values().filter(|health| holds(health)).count();
        let Window { start, end } = window;
        Self {
            watched: running_for.min(Duration::from_nanos(end.saturating_sub(start))),
            up: count(is_up),
            down: count(|health| health.error.is_some()),
            pending: count(|health| health.last_scrape.is_none()),
            fleet: Figures::of(&members.iter().map(|member| &member.usage).collect::<Vec<_>>()),
            models: models.into_iter().map(|(model, members)| Row::of(None, model, &members)).collect(),
            targets: members.iter().map(|member| Row::of(Some(member.id), &member.model, &[member])).collect(),
        }
    }
}

fn is_up(health: &TargetHealth) -> bool {
    health.last_scrape.is_some() && health.error.is_none()
}

impl Row {
    fn of(target: Option<&str>, model: &str, members: &[&Member]) -> Self {
        let engines: BTreeSet<_> = members.iter().filter_map(|member| member.health.engine.as_ref()).collect();
        let roles: BTreeSet<_> = members.iter().filter_map(|member| Some(member.usage.role?.name())).collect();
        let errors = members.iter().filter_map(|m| Some(format!("{}: {}", m.id, m.health.error.as_ref()?)));
        let warnings = members.iter().flat_map(|m| m.health.notices.iter().map(|notice| format!("{}: {notice}", m.id)));
        Self {
            target: target.map(str::to_owned),
            model: model.to_owned(),
            engines: engines.into_iter().cloned().collect(),
            roles: roles.into_iter().collect(),
            up: members.iter().filter(|member| is_up(member.health)).count(),
            targets: members.len(),
            problems: errors.chain(warnings).collect(),
            figures: Figures::of(&members.iter().map(|member| &member.usage).collect::<Vec<_>>()),
        }
    }

    pub fn name(&self) -> &str {
        self.target.as_deref().unwrap_or(self.model_name())
    }

    pub fn model_name(&self) -> &str {
        if self.model.is_empty() { "(unknown)" } else { &self.model }
    }

    /// Such as `vllm prefill`.
    pub fn kind(&self) -> String {
        [self.engines.join(","), self.roles.join(",")].join(" ").trim().to_owned()
    }
}
