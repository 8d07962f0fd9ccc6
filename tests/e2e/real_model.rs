//! vLLM and SGLang serving a real model on the CPU. What a real Collector receives must be what the client was told.
//!
//! A start takes a minute or more, so each engine starts twice in all, and one test does everything with it.

mod chat;
mod engine;
mod isolation;
mod observers;

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::names::*;
use crate::support::{Folder, bridge, finish, free_address};
use chat::{Usage, abort_chat, chat, refused_chat};
use engine::{Kind, MODEL, Server};
use observers::Observers;

/// Only there to end a failing test: a busy machine may take minutes to start an engine.
const PATIENCE: Duration = Duration::from_secs(15 * 60);

#[test]
fn vllm_with_both_frontends() {
    isolation::run_alone("real_model::vllm_with_both_frontends", || {
        serve_and_restart([Kind::VllmPython, Kind::VllmRust]);
    });
}

#[test]
fn sglang() {
    isolation::run_alone("real_model::sglang", || serve_and_restart([Kind::Sglang, Kind::Sglang]));
}

/// The first server is killed, and the second takes its address. The bridges run throughout.
fn serve_and_restart(kinds: [Kind; 2]) {
    let address = free_address();
    let mut observers = Observers::start(address, kinds[0].provider());
    let mut totals = Totals::default();
    for kind in kinds {
        let server = Server::start(kind, address);
        observers.wait_until_target_is_up(true);
        let mut workload = Workload { server: &server, observers: &observers, totals, at_start: totals };
        workload.check("its start");
        workload.ordinary_requests();
        workload.refused_request();
        workload.request_for_two_answers();
        workload.aborted_request();
        workload.requests_under_top();
        totals = workload.totals;
        drop(server);
        observers.wait_until_target_is_up(false);
    }
    observers.stop_and_compare(&totals);
}

/// What the Collectors must have received.
#[derive(Clone, Copy, Debug, Default)]
struct Totals {
    input: f64,
    output: f64,
    cached: f64,
    finished: f64,
    first_tokens: f64,
    refused: f64,
}

impl Totals {
    fn add(&mut self, usage: Usage) {
        self.input += usage.input;
        self.output += usage.output;
        self.cached += usage.cached;
        self.finished += 1.0;
        self.first_tokens += 1.0;
    }
}

struct Workload<'a> {
    server: &'a Server,
    observers: &'a Observers,
    totals: Totals,
    /// When this server started. Its own counters are the totals less these.
    at_start: Totals,
}

impl Workload<'_> {
    fn ask(&mut self, prompt: &str, settings: Value) -> Usage {
        let usage = chat(self.server.address, prompt, settings);
        self.totals.add(usage);
        usage
    }

    #[track_caller]
    fn check(&self, step: &str) {
        eprintln!("{:?}, after {step}: expecting {:?}", self.server.kind, self.totals);
        self.observers.wait_for_totals(&self.totals);
        self.observers.assert_no_alarm();
        inspect_finds_nothing_wrong(self.server);
    }

    fn ordinary_requests(&mut self) {
        // This comes first, because an engine that has only given single tokens lacks some families.
        assert_eq!(self.ask("Hello.", json!({ "max_tokens": 1 })).output, 1.0);
        self.check("a one-token answer");
        self.ask("Name a river.", json!({ "max_tokens": 6 }));
        self.check("a plain answer");
        self.ask("Name a town.", json!({ "max_tokens": 7, "stream": true }));
        self.check("a streamed answer");

        // vLLM caches whole blocks, which are 128 tokens long on the CPU.
        let long_prompt = "tell me more ".repeat(40);
        self.ask(&long_prompt, json!({ "max_tokens": 2 }));
        assert!(self.ask(&long_prompt, json!({ "max_tokens": 3 })).cached >= 128.0);
        self.check("a cached prompt");
    }

    fn refused_request(&mut self) {
        refused_chat(self.server.address);
        self.totals.refused += 1.0;
        self.check("a refusal");
    }

    /// The client is told of the prompt once, but the engine processes it for each answer.
    fn request_for_two_answers(&mut self) {
        let usage = self.ask("Name a tree.", json!({ "max_tokens": 4, "n": 2, "temperature": 1 }));
        assert_eq!(usage.output, 8.0);
        let further_requests = self.server.kind.requests_for_two_answers() - 1.0;
        self.totals.input += usage.input * further_requests;
        self.totals.finished += further_requests;
        self.totals.first_tokens += further_requests;
        self.take_cached_tokens_from_the_page();
        self.check("two answers");
    }

    fn aborted_request(&mut self) {
        const PROMPT: &str = "Tell a long story.";
        const MAX_TOKENS: f64 = 900.0;
        let received = abort_chat(self.server.address, PROMPT, MAX_TOKENS as u64);
        // The engine runs one request at a time, so the aborted one is over when this one is answered.
        let same_prompt = self.ask(PROMPT, json!({ "max_tokens": 2 }));
        self.totals.input += same_prompt.input;
        self.totals.first_tokens += 1.0;
        if self.server.kind.counts_a_disconnect_as_finished() {
            self.totals.finished += 1.0;
        }
        self.take_cached_tokens_from_the_page();

        // Only the engine knows how far it got before it noticed.
        let generated = self.at_start.output + self.server.counter("generation_tokens_total") - self.totals.output;
        assert!((received..=MAX_TOKENS).contains(&generated), "{generated} tokens, of which {received} were received");
        self.totals.output += generated;
        self.check("an abort");
    }

    /// For requests whose `usage` leaves out some of the engine's work.
    fn take_cached_tokens_from_the_page(&mut self) {
        // An engine may count a request after it has answered.
        self.observers.wait_for_total(FINISHED, self.totals.finished);
        let cached = self.at_start.cached + self.server.counter(self.server.kind.cached_tokens_family());
        assert!(cached >= self.totals.cached, "the client was told of more cached tokens than the page has");
        self.totals.cached = cached;
    }

    /// Sends like requests for as long as `top` watches, and again if none of them fell into its window.
    fn requests_under_top(&mut self) {
        let address = self.server.address;
        let started = Instant::now();
        loop {
            let top = std::thread::spawn(move || top_once(address));
            let mut sent = 0.0;
            let usage = loop {
                let usage = self.ask("Name a colour.", json!({ "max_tokens": 2, "stream": true }));
                sent += 1.0;
                if top.is_finished() {
                    break usage;
                }
            };
            let report = top.join().unwrap();
            self.check("top");

            let row = &report["targets"][0];
            assert_eq!(row["model"], MODEL, "{report}");
            assert_eq!(row["engines"], json!([self.server.kind.provider()]), "{report}");
            assert_eq!(row["problems"], json!([]), "{report}");
            let prompts = row["input_tokens"].as_f64().unwrap() / usage.input;
            let output = row["output_tokens"].as_f64().unwrap();
            assert!(prompts.fract() == 0.0 && prompts <= sent && output <= sent * usage.output, "{sent}: {report}");
            if prompts > 0.0 && output > 0.0 && row["time_to_first_token"]["count"].as_f64() > Some(0.0) {
                return;
            }
            assert!(started.elapsed() < PATIENCE, "top never saw a request: {report}");
        }
    }
}

/// The output of a command that must succeed, however slowly the engine answers.
#[track_caller]
fn report_of(arguments: &[&str], address: SocketAddr) -> Value {
    let folder = Folder::new();
    let configuration = folder.write("bridge.yaml", observers::PATIENT_SCRAPES);
    let url = format!("http://{address}/metrics");
    let finished = finish(bridge(arguments).args([&url, "--config", &configuration, "--output", "json"]));
    assert!(finished.ok, "{}\n{}", finished.stdout, finished.stderr);
    serde_json::from_str(&finished.stdout).unwrap()
}

fn top_once(address: SocketAddr) -> Value {
    report_of(&["top", "--once", "--window", "4s", "--interval", "1s"], address)
}

#[track_caller]
fn inspect_finds_nothing_wrong(server: &Server) {
    let report = report_of(&["inspect", "--strict"], server.address);
    assert_eq!(report["engine"], server.kind.provider());
    assert_eq!(report["warnings"], json!([]));
}
