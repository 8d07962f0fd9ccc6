//! The client of an engine.

use std::net::SocketAddr;

use serde_json::{Value, json};

use super::PATIENCE;
use super::engine::MODEL;
use crate::support::{RUNTIME, client};

/// The tokens that the client was told of.
#[derive(Clone, Copy)]
pub struct Usage {
    pub input: f64,
    pub output: f64,
    pub cached: f64,
}

fn post(server: SocketAddr, prompt: &str, settings: Value) -> reqwest::Response {
    let messages = json!([{ "role": "user", "content": prompt }]);
    let mut body = json!({ "model": MODEL, "messages": messages, "ignore_eos": true, "temperature": 0 });
    for (name, value) in settings.as_object().unwrap() {
        body[name] = value.clone();
    }
    if body["stream"] == true {
        body["stream_options"] = json!({ "include_usage": true });
    }
    let request = client().post(format!("http://{server}/v1/chat/completions")).timeout(PATIENCE);
    let request = request.header("content-type", "application/json").body(body.to_string());
    RUNTIME.block_on(async { request.send().await.unwrap() })
}

/// The JSON of a plain answer, or of each whole event of a streamed one.
fn parts_of(answer: &str) -> impl Iterator<Item = Value> {
    answer.lines().filter_map(|line| serde_json::from_str(line.trim_start_matches("data: ")).ok())
}

pub fn chat(server: SocketAddr, prompt: &str, settings: Value) -> Usage {
    let answer = RUNTIME.block_on(post(server, prompt, settings).text()).unwrap();
    let last = parts_of(&answer).last().unwrap_or_default();
    let usage = &last["usage"];
    assert!(usage.is_object(), "no usage in {answer}");
    Usage {
        input: usage["prompt_tokens"].as_f64().unwrap(),
        output: usage["completion_tokens"].as_f64().unwrap(),
        cached: usage["prompt_tokens_details"]["cached_tokens"].as_f64().unwrap_or(0.0),
    }
}

/// Its prompt is longer than the model's context.
pub fn refused_chat(server: SocketAddr) {
    assert_eq!(post(server, &"too long ".repeat(1000), json!({ "max_tokens": 2 })).status(), 400);
}

/// Closes the connection in the middle of a streamed answer. Gives how many tokens it had received at least.
pub fn abort_chat(server: SocketAddr, prompt: &str, max_tokens: u64) -> f64 {
    let mut response = post(server, prompt, json!({ "max_tokens": max_tokens, "stream": true }));
    let has_text = |part: &Value| part["choices"][0]["delta"]["content"].as_str().is_some_and(|text| !text.is_empty());
    let mut answer = String::new();
    loop {
        let chunk = RUNTIME.block_on(response.chunk()).unwrap().expect("the answer ended before it was aborted");
        answer += &String::from_utf8_lossy(&chunk);
        let received = parts_of(&answer).filter(has_text).count();
        if received >= 3 {
            return received as f64;
        }
    }
}
