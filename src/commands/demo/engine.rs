//! A simulated inference server that knows its own true totals. Its page has the traps of the real one.

use std::collections::BTreeMap;
use std::fmt::Write;

const SECONDS: &[f64] = &[0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 20.0];
const TOKENS: &[f64] = &[1.0, 10.0, 50.0, 100.0, 500.0, 1000.0, 5000.0];
const VLLM_TIMINGS: [&str; 7] = [
    "time_to_first_token_seconds",
    "e2e_request_latency_seconds",
    "inter_token_latency_seconds",
    "request_time_per_output_token_seconds",
    "request_queue_time_seconds",
    "request_prefill_time_seconds",
    "request_decode_time_seconds",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    /// Two data-parallel engines. An answer of one token records a time per token of zero.
    Vllm,
    /// Four tensor-parallel ranks, each of which reports the same queue.
    Sglang,
}

/// What the clients saw, across restarts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Truth {
    pub requests: u64,
    /// Those with two tokens or more.
    pub longer_requests: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub running: u64,
}

/// The bucket bounds of a server's histograms.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub seconds: &'static [f64],
    pub tokens: &'static [f64],
}

/// Its first token comes after the wait and 0.2 ms for each input token.
#[derive(Clone, Copy, Default)]
pub struct Request {
    pub input: u64,
    pub output: u64,
    pub cached: u64,
    /// In seconds.
    pub queued: f64,
    pub per_token: f64,
    /// Only SGLang's page tells this.
    pub streaming: bool,
    /// Only vLLM's page tells this.
    pub failed: bool,
}

#[derive(Clone)]
enum Series {
    Counter(f64),
    Gauge(f64),
    Histogram { bounds: &'static [f64], counts: Vec<u64>, sum: f64 },
}

#[derive(Clone)]
pub struct Simulation {
    pub truth: Truth,
    dialect: Dialect,
    /// As a label.
    model: String,
    bounds: Bounds,
    random: fastrand::Rng,
    /// By family and labels.
    families: BTreeMap<&'static str, BTreeMap<String, Series>>,
}

impl Simulation {
    pub fn new(dialect: Dialect, seed: u64) -> Self {
        Self::of_model(dialect, seed, "demo-8b", Bounds { seconds: SECONDS, tokens: TOKENS })
    }

    pub fn of_model(dialect: Dialect, seed: u64, model: &str, bounds: Bounds) -> Self {
        let mut simulation = Self {
            truth: Truth::default(),
            dialect,
            model: format!(r#"model_name="{}""#, model.replace('\\', r"\\").replace('"', r#"\""#)),
            bounds,
            random: fastrand::Rng::with_seed(seed),
            families: BTreeMap::new(),
        };
        simulation.restart();
        simulation
    }

    pub fn restart(&mut self) {
        self.families.clear();
        self.serve(0);
    }

    /// Finishes so many requests, and moves the gauges.
    pub fn serve(&mut self, requests: u64) {
        (0..requests).for_each(|_| self.finish_any_request());
        let (running, waiting, cache) =
            (self.random.u64(1..16), self.random.u64(0..5), self.random.u64(10..90) as f64 / 100.0);
        self.show_load(running, waiting, cache);
    }

    /// Sets the gauges of each rank.
    pub fn show_load(&mut self, running: u64, waiting: u64, cache: f64) {
        let (names, ranks) = match self.dialect {
            Dialect::Vllm => (["num_requests_running", "num_requests_waiting", "kv_cache_usage_perc"], 2),
            Dialect::Sglang => (["num_running_reqs", "num_queue_reqs", "token_usage"], 4),
        };
        for (name, value) in names.into_iter().zip([running as f64, waiting as f64, cache]) {
            let series = (0..ranks).map(|rank| (self.labels_of_rank(rank), Series::Gauge(value)));
            self.families.insert(name, series.collect());
        }
        self.truth.running = if self.dialect == Dialect::Vllm { 2 * running } else { running };
        if self.dialect == Dialect::Vllm {
            (0..2).for_each(|engine| self.start_at_zero(&self.labels_of_rank(engine)));
        } else {
            let slots = [("kv_used_tokens", cache), ("kv_evictable_tokens", 0.1), ("kv_available_tokens", 0.9 - cache)];
            for (name, share) in slots {
                let series = (self.labels_of_rank(0), Series::Gauge((share * 1e5).round()));
                self.families.insert(name, [series].into());
            }
        }
    }

    fn labels_of_rank(&self, rank: u8) -> String {
        let model = &self.model;
        match self.dialect {
            Dialect::Vllm => format!(r#"engine="{rank}",{model}"#),
            Dialect::Sglang => format!(r#"engine_type="unified",{model},moe_ep_rank="0",pp_rank="0",tp_rank="{rank}""#),
        }
    }

    /// vLLM shows its series before their first use.
    fn start_at_zero(&mut self, labels: &str) {
        let Bounds { seconds, tokens } = self.bounds;
        for name in ["prompt_tokens_total", "generation_tokens_total", "num_preemptions_total"] {
            self.add(name, labels, 0);
        }
        self.add("request_success_total", &format!(r#"finished_reason="stop",{labels}"#), 0);
        for name in VLLM_TIMINGS {
            self.observe(name, labels, seconds, 0.0, 0);
        }
        for name in ["request_prompt_tokens", "request_generation_tokens"] {
            self.observe(name, labels, tokens, 0.0, 0);
        }
    }

    pub fn page(&self) -> String {
        let prefix = if self.dialect == Dialect::Vllm { "vllm:" } else { "sglang:" };
        let mut page = String::new();
        for (name, family) in &self.families {
            for (position, (labels, series)) in family.iter().enumerate() {
                // Writing to a string cannot fail.
                let _ = series.write(&mut page, &format!("{prefix}{name}"), labels, position == 0);
            }
        }
        page
    }

    fn finish_any_request(&mut self) {
        let input = self.random.u64(20..2000);
        let output = if self.random.u8(0..8) == 0 { 1 } else { self.random.u64(2..400) };
        let (queued, per_token) = (self.random.f64() * 0.2, 0.012 + self.random.f64() * 0.03);
        let streaming = self.dialect == Dialect::Vllm || self.random.u8(0..4) > 0;
        self.finish(Request { input, output, queued, per_token, streaming, ..Request::default() });
    }

    pub fn finish(&mut self, Request { input, output, cached, queued, per_token, streaming, failed }: Request) {
        let (model, Bounds { seconds, tokens }) = (self.model.clone(), self.bounds);
        let first_token = queued + input as f64 * 0.0002;
        let decoding = per_token * output.saturating_sub(1) as f64;
        let labels = &match self.dialect {
            Dialect::Vllm => format!(r#"engine="{}",{model}"#, self.random.u8(0..2)),
            Dialect::Sglang => format!(r#"is_streaming="{streaming}",{model}"#),
        };
        self.add("prompt_tokens_total", labels, input);
        self.add("generation_tokens_total", labels, output);
        if cached > 0 {
            let name = if self.dialect == Dialect::Vllm { "prompt_tokens_cached_total" } else { "cached_tokens_total" };
            self.add(name, labels, cached);
        }
        self.observe("time_to_first_token_seconds", labels, seconds, first_token, 1);
        self.observe("e2e_request_latency_seconds", labels, seconds, first_token + decoding, 1);
        self.observe("inter_token_latency_seconds", labels, seconds, per_token, output.saturating_sub(1));
        let token_histograms = if self.dialect == Dialect::Vllm {
            let ordinary = if output > 300 { "length" } else { "stop" };
            let reason = if failed { "error" } else { ordinary };
            self.add("request_success_total", &format!(r#"finished_reason="{reason}",{labels}"#), 1);
            self.observe(
                "request_time_per_output_token_seconds",
                labels,
                seconds,
                if output > 1 { per_token } else { 0.0 },
                1,
            );
            self.observe("request_queue_time_seconds", labels, seconds, queued, 1);
            self.observe("request_prefill_time_seconds", labels, seconds, first_token - queued, 1);
            self.observe("request_decode_time_seconds", labels, seconds, decoding, 1);
            ["request_prompt_tokens", "request_generation_tokens"]
        } else {
            self.add("num_requests_total", labels, 1);
            self.observe("request_time_per_output_token_seconds", labels, seconds, per_token, u64::from(output > 1));
            (0..4).for_each(|rank| self.observe("queue_time_seconds", &self.labels_of_rank(rank), seconds, queued, 1));
            ["prompt_tokens_histogram", "generation_tokens_histogram"]
        };
        for (name, length) in token_histograms.into_iter().zip([input, output]) {
            self.observe(name, labels, tokens, length as f64, 1);
        }
        self.truth.requests += 1;
        self.truth.longer_requests += u64::from(output > 1);
        self.truth.input_tokens += input;
        self.truth.output_tokens += output;
    }

    fn series(&mut self, name: &'static str, labels: &str, blank: Series) -> &mut Series {
        self.families.entry(name).or_default().entry(labels.to_owned()).or_insert(blank)
    }

    fn add(&mut self, name: &'static str, labels: &str, amount: u64) {
        if let Series::Counter(total) = self.series(name, labels, Series::Counter(0.0)) {
            *total += amount as f64;
        }
    }

    fn observe(&mut self, name: &'static str, labels: &str, bounds: &'static [f64], value: f64, times: u64) {
        let blank = Series::Histogram { bounds, counts: vec![0; bounds.len() + 1], sum: 0.0 };
        if let Series::Histogram { counts, sum, .. } = self.series(name, labels, blank) {
            counts[bounds.partition_point(|bound| *bound < value)] += times;
            *sum += value * times as f64;
        }
    }
}

impl Series {
    fn write(&self, page: &mut String, name: &str, labels: &str, declare: bool) -> std::fmt::Result {
        let kind = match self {
            Self::Counter(_) => "counter",
            Self::Gauge(_) => "gauge",
            Self::Histogram { .. } => "histogram",
        };
        if declare {
            writeln!(page, "# TYPE {name} {kind}")?;
        }
        match self {
            Self::Counter(value) | Self::Gauge(value) => writeln!(page, "{name}{{{labels}}} {value:?}"),
            Self::Histogram { bounds, counts, sum } => {
                let mut running = 0;
                for (bound, count) in bounds.iter().map(|bound| format!("{bound:?}")).chain(["+Inf".into()]).zip(counts)
                {
                    running += count;
                    writeln!(page, r#"{name}_bucket{{le="{bound}",{labels}}} {running}.0"#)?;
                }
                writeln!(page, "{name}_count{{{labels}}} {running}.0\n{name}_sum{{{labels}}} {sum:?}")
            }
        }
    }
}
