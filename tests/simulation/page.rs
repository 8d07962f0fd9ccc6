//! One answer of a server: what it shows, and what was true when it was given.

use std::fmt::Write;

use genai_bridge::support::time::{Nanos, SECOND};

use crate::scenario::Identity;

/// What is billed: output tokens, and requests by the count of a histogram.
pub type Totals = [u64; 2];
pub const INSTRUMENTS: [&str; 2] = ["inference.usage.output_tokens", "gen_ai.server.request.duration"];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    /// By data-parallel rank.
    pub tokens: [u64; 2],
    pub requests: u64,
}

impl Counts {
    pub fn totals(self) -> Totals {
        [self.tokens[0] + self.tokens[1], self.requests]
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Defect {
    Zeros,
    Empty,
    /// It ends in the middle of its first count.
    CutOff,
    /// A cache serves an earlier page.
    Stale,
    LacksRank,
    /// One count has a digit too many.
    TooHigh,
}

#[derive(Clone, Debug)]
pub struct Page {
    pub identity: Identity,
    /// Its process, numbered through the history.
    pub process: usize,
    /// The start of that process, by the engine's clock.
    pub start: Nanos,
    pub truth: Counts,
    pub shown: Counts,
    pub defect: Option<Defect>,
    /// A counter that no mapping reads.
    pub passed_through: u64,
}

pub enum Series {
    Counter { name: String, rank: Option<usize>, value: u64 },
    Histogram { name: String, count: u64 },
    Gauge { name: String, label: Option<(&'static str, &'static str)>, value: f64 },
}

impl Page {
    /// The `_created` time of every series.
    pub fn created(&self) -> Option<Nanos> {
        (self.identity == Identity::Created).then_some(self.start + SECOND / 4)
    }

    pub fn series(&self) -> Vec<Series> {
        let gauge = |name: &str, label, value| Series::Gauge { name: name.into(), label, value };
        let counter = |name: &str, rank, value| Series::Counter { name: name.into(), rank, value };
        let histogram = |name: &str| Series::Histogram { name: name.into(), count: self.shown.requests };
        let [tokens, _] = self.shown.totals();
        let mut series = Vec::new();
        if self.identity.has_start() {
            series.push(gauge("process_start_time_seconds", None, self.start as f64 / 1e9));
        }
        match self.identity {
            Identity::Header => {
                series.push(gauge("llamacpp:requests_processing", None, 1.0));
                series.push(counter("llamacpp:tokens_predicted_total", None, tokens));
            }
            Identity::Fingerprint | Identity::ReusedPids => {
                series.push(gauge("sglang:num_running_reqs", None, 1.0));
                series.push(match self.identity {
                    Identity::Fingerprint => gauge("sglang:startup_time_seconds", None, 30.0 + self.process as f64),
                    _ => gauge("sglang:num_paused_reqs", Some(("pid", "7")), 0.0),
                });
                // SGLang shows these after its first request.
                if self.truth.requests > 0 {
                    series.push(counter("sglang:generation_tokens_total", None, tokens));
                    series.push(histogram("sglang:e2e_request_latency_seconds"));
                }
            }
            Identity::Created | Identity::ProcessStart | Identity::Nothing => {
                series.push(gauge("vllm:num_requests_running", None, 1.0));
                let ranks = if self.defect == Some(Defect::LacksRank) { 1 } else { 2 };
                for rank in 0..ranks {
                    series.push(counter("vllm:generation_tokens_total", Some(rank), self.shown.tokens[rank]));
                }
                series.push(histogram("vllm:e2e_request_latency_seconds"));
            }
        }
        series.push(counter("bytes_read_total", None, self.passed_through));

        let first_count = series.iter().position(|each| matches!(each, Series::Counter { .. })).unwrap();
        match (self.defect, &mut series[first_count]) {
            (Some(Defect::Empty), _) => series.clear(),
            (Some(Defect::CutOff), Series::Counter { value, .. }) => {
                *value /= 100;
                series.truncate(first_count + 1);
            }
            (Some(Defect::TooHigh), Series::Counter { value, .. }) => *value = *value * 10 + 3_000_000,
            _ => {}
        }
        series
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        let mut created_lines = String::new();
        let created = self.created().filter(|_| self.defect != Some(Defect::CutOff)).map(|time| time as f64 / 1e9);
        let mut note_created = |name: &str, labels: &str| {
            if let Some(created) = created {
                writeln!(created_lines, "{}_created{{{labels}}} {created}", name.trim_end_matches("_total")).unwrap();
            }
        };
        for series in self.series() {
            match series {
                Series::Counter { name, rank, value } => {
                    let labels = rank.map(|rank| format!("engine=\"{rank}\"")).unwrap_or_default();
                    writeln!(text, "# TYPE {name} counter\n{name}{{{labels}}} {value}").unwrap();
                    note_created(&name, &labels);
                }
                Series::Histogram { name, count } => {
                    writeln!(text, "# TYPE {name} histogram\n{name}_bucket{{le=\"1\"}} {}", count / 2).unwrap();
                    writeln!(text, "{name}_bucket{{le=\"+Inf\"}} {count}\n{name}_count {count}\n{name}_sum {count}")
                        .unwrap();
                    note_created(&name, "");
                }
                Series::Gauge { name, label, value } => {
                    let labels = label.map(|(key, value)| format!("{key}=\"{value}\"")).unwrap_or_default();
                    writeln!(text, "# TYPE {name} gauge\n{name}{{{labels}}} {value}").unwrap();
                }
            }
        }
        text + created_lines.as_str()
    }
}
