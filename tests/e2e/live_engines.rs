//! Real requests to live engines. The totals at the OTLP end must be those that the client was told.

use std::net::SocketAddr;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::peers::{installed, program};
use crate::support::names::*;
use crate::support::{Backend, Folder, Process, client, free_address, get, run_bridge, send, wait_until};

/// Sends chats of several lengths, streamed and not. Gives the prompt and completion tokens of their `usage`.
fn chat(server: SocketAddr, model: &str) -> (f64, f64) {
    let request = |turn: usize| {
        let mut body = json!({
            "model": model, "messages": [{ "role": "user", "content": "tell me more ".repeat(turn * 3) }],
            "max_tokens": turn * turn, "ignore_eos": true, "temperature": 0, "stream": turn.is_multiple_of(2),
        });
        if turn.is_multiple_of(2) {
            body["stream_options"] = json!({ "include_usage": true });
        }
        let post =
            client().post(format!("http://{server}/v1/chat/completions")).header("content-type", "application/json");
        let (status, answer) = send(post.body(body.to_string())).unwrap();
        assert_eq!(status, 200, "{answer}");
        let parts =
            answer.lines().filter_map(|line| serde_json::from_str::<Value>(line.trim_start_matches("data: ")).ok());
        let usage = parts.map(|mut part| part["usage"].take()).rfind(Value::is_object).unwrap();
        (usage["prompt_tokens"].as_f64().unwrap(), usage["completion_tokens"].as_f64().unwrap())
    };
    (1..=6).map(request).fold((0., 0.), |sum, usage| (sum.0 + usage.0, sum.1 + usage.1))
}

fn watch(servers: &[SocketAddr], backend: &Backend, folder: &Folder) -> Process {
    let mut command = run_bridge(&[
        "--endpoint",
        &backend.url("grpc"),
        "--temporality",
        "delta",
        "--state-dir",
        &folder.path("state"),
    ]);
    let bridge = Process::start(command.args(servers.iter().map(ToString::to_string)));
    wait_until("first scrapes", || bridge.own_metric(&["target_up"]) == Some(servers.len() as f64));
    bridge
}

#[test]
fn llama_server() {
    let (address, backend, folder) = (free_address(), Backend::start(), Folder::new());
    let mut command = program("llama-server");
    command.arg("--model").arg(installed("tiny.gguf")).args(["--port", &address.port().to_string()]);
    let _server =
        Process::start(command.args("--host 127.0.0.1 --alias tiny --metrics --offline --threads 1".split(' ')));
    wait_until("llama-server", || get(&format!("http://{address}/health")).is_some_and(|(status, _)| status == 200));

    // What it counted before the bridge came is a baseline.
    chat(address, "tiny");
    let _bridge = watch(&[address], &backend, &folder);
    let (_, output) = chat(address, "tiny");
    backend.wait_for_total(OUTPUT, output);
    let books = backend.books();
    assert_eq!(
        books.total_of(OUTPUT, &[("gen_ai.request.model", "tiny"), ("gen_ai.provider.name", "llamacpp")]),
        Some(91.)
    );
    assert_eq!(books.total(INPUT), None, "its prompt counter leaves out cached tokens");
}

#[test]
fn dynamo_frontend_and_mocker() {
    let (frontend, worker, backend, folder) = (free_address(), free_address(), Backend::start(), Folder::new());
    let dynamo = |module: &str| {
        let mut command = Command::new(installed("dynamo/bin/python"));
        command.args(["-m", module]).stdin(Stdio::null()).stdout(Stdio::null()).env("HOME", folder.path(""));
        command.env("DYN_DISCOVERY_BACKEND", "file").env("DYN_FILE_KV", folder.path("kv"));
        command.envs(
            ["DYN_TCP_RPC_HOST", "DYN_TCP_RESPONSE_STREAM_HOST", "DYN_SYSTEM_HOST"].map(|name| (name, "127.0.0.1")),
        );
        // Without a broker's address the worker opens event sockets on every interface.
        command.env(
            "DYN_ZMQ_BROKER_URL",
            format!("xsub=ipc://{} , xpub=ipc://{}", folder.path("xsub"), folder.path("xpub")),
        );
        command
    };
    let _frontend = Process::start(dynamo("dynamo.frontend").args([
        "--http-host",
        "127.0.0.1",
        "--http-port",
        &frontend.port().to_string(),
    ]));
    let mut mocker = dynamo("dynamo.mocker");
    mocker.args(["--model-name", "small", "--engine-type", "vllm", "--model-path"]).arg(installed("tokenizer"));
    let _worker = Process::start(mocker.env("DYN_SYSTEM_PORT", worker.port().to_string()));
    wait_until("the model", || {
        get(&format!("http://{frontend}/v1/models")).is_some_and(|(_, models)| models.contains("small"))
    });

    let bridge = watch(&[frontend, worker], &backend, &folder);
    let (input, output) = chat(frontend, "small");
    for (name, truth) in
        [(INPUT, input), (OUTPUT, output), (FINISHED, 6.), (TTFT, 6.), (DURATION, 6.), (GAPS, output - 6.)]
    {
        backend.wait_for_total(name, truth);
    }
    wait_until("the worker's gauges", || backend.books().total_of(RUNNING, &[("inference.role", "worker")]).is_some());
    assert_eq!(backend.books().total_of(TTFT, &[("gen_ai.provider.name", "dynamo")]), backend.books().total(TTFT));
    assert_eq!(bridge.own_metric(&["target_missing_instruments"]), Some(0.));
}
