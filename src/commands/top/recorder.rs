//! Stands where the exporter would, and keeps each target's recent past.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use foldhash::HashMap;

use super::history::{History, Usage, Window};
use super::reading::Vocabulary;
use crate::output::Sink;
use crate::pipeline::Export;
use crate::pipeline::ledger::Ledger;
use crate::pipeline::mapping::Catalog;
use crate::support::otlp::decode_points;
use crate::support::sync::locked;
use crate::support::time::{self, Nanos};

pub struct Recorder {
    vocabulary: Vocabulary,
    started: Nanos,
    /// `None` keeps everything since the start.
    length: Option<Duration>,
    /// By instance id and model.
    histories: Mutex<HashMap<String, BTreeMap<String, History>>>,
}

impl Recorder {
    pub fn new(catalog: &Catalog, length: Option<Duration>) -> Self {
        Self { vocabulary: Vocabulary::new(catalog), started: time::now(), length, histories: Mutex::default() }
    }

    pub fn window(&self) -> Window {
        let end = time::now();
        Window { start: self.length.map_or(self.started, |length| end.saturating_sub(time::nanos(length))), end }
    }

    /// By model. A target that has shown nothing yet has one, with no name.
    pub fn usage(&self, instance: &str, window: Window) -> Vec<(String, Usage)> {
        match locked(&self.histories).get(instance).filter(|models| !models.is_empty()) {
            Some(models) => models.iter().map(|(model, history)| (model.clone(), history.usage(window))).collect(),
            None => vec![Default::default()],
        }
    }
}

impl Sink for Recorder {
    fn submit(&self, instance: &str, export: Option<Export>, _: Option<(&str, &Ledger)>) {
        let window = self.window();
        let points = export.and_then(|export| decode_points(&export.bytes).ok()).unwrap_or_default();
        let mut readings = self.vocabulary.read(&points, window.start);
        let mut histories = locked(&self.histories);
        let models = histories.entry(instance.to_owned()).or_default();
        // A target that is down still belongs to its models.
        let answered = !readings.is_empty();
        readings.keys().for_each(|model| _ = models.entry(model.clone()).or_default());
        models.retain(|model, history| {
            let reading = readings.remove(model);
            let is_shown = reading.is_some();
            history.enter(reading.unwrap_or_default(), window);
            is_shown || !answered || !history.is_empty()
        });
    }

    fn forget(&self, instance: &str) {
        locked(&self.histories).remove(instance);
    }
}
