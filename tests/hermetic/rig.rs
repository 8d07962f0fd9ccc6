//! One target on the pure pipeline, with a clock that the test sets.

use std::sync::{Arc, LazyLock};

use genai_bridge::pipeline::ledger::{ExportOptions, ScrapeContext};
use genai_bridge::pipeline::mapping::Catalog;
use genai_bridge::pipeline::page::Format;
use genai_bridge::pipeline::plan::Options;
use genai_bridge::pipeline::{Export, Pipeline, Recorded, TargetIdentity, TargetState};
use genai_bridge::support::otlp::{Request, Temporality};
use prost::Message;

use crate::support::{Books, bridge, finish, in_project};

pub static CATALOG: LazyLock<Arc<Catalog>> = LazyLock::new(|| Catalog::load(&[]).unwrap().into());
pub const BOTH: [Temporality; 2] = [Temporality::Cumulative, Temporality::Delta];
pub const SECOND: u64 = 1_000_000_000;

pub fn fixture(name: &str) -> String {
    std::fs::read_to_string(in_project(&format!("tests/fixtures/pages/{name}.prom"))).unwrap()
}

/// What `genai-bridge translate` makes of these pages, and what it logs.
pub fn translate(pages: &[&str], flags: &[&str]) -> (Books, String) {
    let folder = crate::support::Folder::new();
    let files = pages.iter().enumerate().map(|(index, page)| folder.write(&format!("{index}.prom"), page));
    let finished = finish(bridge(&["translate", "--output", "json"]).args(files).args(flags));
    assert!(finished.ok, "{}", finished.stderr);
    let books = Books::from_lines(&finished.stdout);
    books.assert_sound();
    (books, finished.stderr)
}

/// A histogram series from each bucket's own count; the last is `+Inf`'s.
pub fn histogram(name: &str, labels: &str, bounds: &[f64], counts: &[u64], sum: f64) -> String {
    let (mut page, mut running) = (format!("# TYPE {name} histogram\n"), 0);
    for (bound, count) in bounds.iter().map(f64::to_string).chain(["+Inf".into()]).zip(counts) {
        running += count;
        page += &format!("{name}_bucket{{le=\"{bound}\",{labels}}} {running}\n");
    }
    page + &*format!("{name}_count{{{labels}}} {running}\n{name}_sum{{{labels}}} {sum}\n")
}

pub struct Rig {
    pub pipeline: Pipeline,
    pub identity: TargetIdentity,
    pub state: TargetState,
    pub books: Books,
    /// Its time is that of the next scrape: 1,000 s at first, and 10 s later each time.
    pub context: ScrapeContext,
}

impl Rig {
    pub fn new(temporality: Temporality) -> Self {
        Self::with(temporality, Options::default())
    }

    pub fn with(temporality: Temporality, options: Options) -> Self {
        Self {
            pipeline: Pipeline::new(CATALOG.clone(), options, ExportOptions { temporality, stale_markers: true }),
            identity: TargetIdentity { id: "target".into(), ..TargetIdentity::default() },
            state: TargetState::default(),
            books: Books::default(),
            context: ScrapeContext::at(1000 * SECOND),
        }
    }

    pub fn scrape(&mut self, page: &str) -> Recorded {
        let scrape = self.pipeline.read(&mut self.state, &self.identity, page.as_bytes(), Format::Text).unwrap();
        let mut recorded = self.pipeline.record(&mut self.state, &self.identity, &scrape.page, self.context);
        self.enter(recorded.export.take());
        recorded
    }

    pub fn fail(&mut self) {
        let export = self.pipeline.fail(&mut self.state, self.context);
        self.enter(export);
    }

    /// As at the end of `translate`: what is held is let go.
    pub fn released(mut self) -> Self {
        let export = self.pipeline.release_held(&mut self.state, self.context);
        self.enter(export);
        self
    }

    /// `None` is a failed scrape.
    pub fn after(mut self, pages: impl IntoIterator<Item = Option<String>>) -> Self {
        for page in pages {
            match page {
                Some(page) => drop(self.scrape(&page)),
                None => self.fail(),
            }
        }
        self
    }

    /// Start and time in seconds, and value, of each point of the only stream with this name.
    #[track_caller]
    pub fn points(&self, name: &str) -> Vec<(f64, f64, f64)> {
        let seconds = |nanos: u64| (nanos / 1_000_000) as f64 / 1e3;
        self.books
            .points(name)
            .iter()
            .map(|point| (seconds(point.start), seconds(point.time), point.value.unwrap()))
            .collect()
    }

    #[track_caller]
    pub fn values(&self, name: &str) -> Vec<f64> {
        self.points(name).into_iter().map(|(_, _, value)| value).collect()
    }

    fn enter(&mut self, export: Option<Export>) {
        if let Some(export) = export {
            let request = Request::decode(&*export.bytes).unwrap();
            assert_eq!(genai_bridge::support::otlp::flatten(request.clone()).len(), export.points);
            self.books.enter(&request);
        }
        self.books.assert_sound();
        self.context.time += 10 * SECOND;
    }
}

/// The same cases at every run.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
