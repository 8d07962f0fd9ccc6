//! The smallest pages that carry each engine's token count and whatever identifies its process.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::support::Reply;

pub const MILLION: u64 = 1_000_000;
/// The tokens that a busy engine counts between two scrapes.
pub const STEP: u64 = 100;

/// `start`, and the count after each of so many steps.
pub fn rising(start: u64, steps: u64) -> impl Iterator<Item = u64> {
    (0..=steps).map(move |step| start + step * STEP)
}

/// In seconds since the Unix epoch.
pub fn seconds_ago(seconds: f64) -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64() - seconds
}

pub fn vllm_text(started: f64, tokens: u64) -> String {
    format!(
        "# TYPE vllm:prompt_tokens_created gauge\n\
         vllm:prompt_tokens_created{{model_name=\"m\"}} {started}\n\
         # TYPE vllm:prompt_tokens_total counter\n\
         vllm:prompt_tokens_total{{model_name=\"m\"}} {tokens}\n"
    )
}

pub fn vllm(started: f64, tokens: u64) -> Reply {
    Reply::ok(vllm_text(started, tokens))
}

fn sglang_tokens(tokens: u64) -> String {
    format!("# TYPE sglang:prompt_tokens_total counter\nsglang:prompt_tokens_total{{model_name=\"m\"}} {tokens}\n")
}

/// SGLang tells how long it took to start, which differs from one process to the next.
pub fn sglang(process: u64, tokens: u64) -> Reply {
    let startup = format!(
        "# TYPE sglang:startup_time_seconds gauge\n\
         sglang:startup_time_seconds{{model_name=\"m\",phase=\"load_weight\"}} 11.48291{process}\n\
         sglang:startup_time_seconds{{model_name=\"m\",phase=\"scheduler_e2e\"}} 38.90512{process}\n"
    );
    Reply::ok(format!("{}{startup}", sglang_tokens(tokens)))
}

/// Before 0.5.17 nothing on the page identifies the process.
pub fn old_sglang(tokens: u64) -> Reply {
    Reply::ok(sglang_tokens(tokens))
}

/// It counts output tokens. Despite its name, the header is not a Unix time.
pub fn llamacpp(process: u64, tokens: u64) -> Reply {
    Reply::ok(format!("# TYPE llamacpp:tokens_predicted_total counter\nllamacpp:tokens_predicted_total {tokens}\n"))
        .header("Process-Start-Time-Unix", 428_523_424 + process * 7_000_000)
}
