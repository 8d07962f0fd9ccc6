//! A bridge with its backend and its state folder.

use crate::support::{Backend, Books, Folder, Process, ScriptedEngine, run_bridge, wait_until};

/// A reading in doubt is held for up to three later pages, and a page has been dealt with when the next is asked for.
const PAGES_TO_SETTLE: usize = 5;

pub struct Trial {
    pub backend: Backend,
    pub folder: Folder,
    pub temporality: &'static str,
    bridge: Option<Process>,
}

pub fn under_both_temporalities(history: impl Fn(Trial) + Sync) {
    std::thread::scope(|scope| {
        for temporality in ["cumulative", "delta"] {
            let history = &history;
            let test = std::thread::current().name().unwrap_or_default().to_owned();
            let thread = std::thread::Builder::new().name(format!("{test} ({temporality})"));
            thread.spawn_scoped(scope, move || history(Trial::new(temporality))).unwrap();
        }
    });
}

/// The setting that scrapes `engine`.
pub fn target(engine: &ScriptedEngine) -> String {
    format!("targets: ['{}']", engine.url())
}

/// Returns once the script has run out and no reading can still be held.
#[track_caller]
pub fn settle(engine: &ScriptedEngine) {
    engine.wait_for_repeats(PAGES_TO_SETTLE);
}

impl Trial {
    pub fn new(temporality: &'static str) -> Self {
        Self { backend: Backend::start(), folder: Folder::new(), temporality, bridge: None }
    }

    pub fn bridge(&self) -> &Process {
        self.bridge.as_ref().unwrap()
    }

    pub fn start(&mut self, settings: &str) {
        self.start_limited(settings, "");
    }

    /// `limits` are further keys of `scrape`.
    pub fn start_limited(&mut self, settings: &str, limits: &str) {
        let config = self.write_settings(settings, limits);
        let mut command = run_bridge(&["--config", &config, "--interval", "50ms", "--temporality", self.temporality]);
        command.args(["--endpoint", &self.backend.url("grpc")]).env("XDG_STATE_HOME", self.folder.path("state"));
        self.bridge = Some(Process::start(&mut command));
    }

    /// With a timeout so long that a busy machine cannot lose a reply of the script.
    fn write_settings(&self, settings: &str, limits: &str) -> String {
        self.folder.write("bridge.yaml", format!("{settings}\nscrape: {{ timeout: 60s, {limits} }}\n"))
    }

    pub fn reload(&self, settings: &str) {
        let reloads = || self.bridge().log().matches("reloaded").count();
        let before = reloads();
        self.write_settings(settings, "");
        self.bridge().signal("HUP");
        wait_until("the reload", || reloads() > before);
    }

    /// All that the backend has, once the bridge has ended.
    #[track_caller]
    pub fn stop(&mut self) -> Books {
        assert!(self.bridge.as_mut().unwrap().stop().success());
        assert!(!self.bridge().log().contains("panicked"));
        let books = self.backend.books();
        books.assert_sound();
        books
    }

    #[track_caller]
    pub fn stop_and_expect(&mut self, name: &str, truth: u64) {
        let books = self.stop();
        assert_eq!(books.billed(name), truth as f64, "{}", history(&books, name));
    }

    pub fn warns_of(&self, reason: &str) -> bool {
        self.bridge().own_metric(&["genai_bridge_target_warning", reason]) >= Some(1.)
    }

    pub fn readings_left_out(&self) -> f64 {
        self.bridge().own_metric(&["genai_bridge_target_readings_left_out_total"]).unwrap_or(0.)
    }
}

/// The values of each stream, for a failing test's message.
pub fn history(books: &Books, name: &str) -> String {
    let mut text = String::new();
    for (stream, points) in books.select(name, &[]) {
        let mut values: Vec<f64> = points.iter().filter_map(|point| point.value).collect();
        if stream.kind == "delta" {
            values.retain(|value| *value != 0.);
        } else {
            values.dedup();
        }
        text += &format!("\n{} {:?} {}: {values:?}", stream.instance, stream.attributes, stream.kind);
    }
    text
}
