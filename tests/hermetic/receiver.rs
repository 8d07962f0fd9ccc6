//! The OTLP receiver, fed as a Collector's Prometheus receiver and batch processor would feed it.

mod labels;
mod limits;
mod order;
mod resources;
mod rig;

use std::io::Write;
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use genai_bridge::commands::demo::{Dialect, Simulation};
use genai_bridge::pipeline::plan::{Options, Passthrough};
use genai_bridge::support::otlp::proto::metric::Data;
use genai_bridge::support::otlp::{AnyPoint, FlatPoint, Value, decode_points, nest};
use prost::Message;

use crate::rig::{Rig, SECOND, fixture};
use crate::running::tokens;
use crate::support::names::*;
use crate::support::{
    Answer, Authority, Backend, Folder, Process, client, free_address, in_project, run_bridge, send, wait_until,
};

/// A page's families as they are, without start times, and with the scraper's own series.
fn scraped(instance: &str, page: &str, turn: u64, added: u64) -> Vec<FlatPoint> {
    let samples = page.lines().filter(|line| !line.starts_with('#') && !line.contains("_created")).count();
    let report = format!(
        "up 1\nscrape_duration_seconds 0.1\nscrape_samples_scraped {samples}\nscrape_samples_post_metric_relabeling {samples}\nscrape_series_added {added}\n"
    );
    converted(instance, &[page, &report].concat(), turn)
}

fn converted(instance: &str, page: &str, turn: u64) -> Vec<FlatPoint> {
    static FIRST: std::sync::LazyLock<u64> =
        std::sync::LazyLock::new(|| genai_bridge::support::time::now() - 300 * SECOND);
    let mut rig = Rig::with(Default::default(), Options { passthrough: Passthrough::All, ..Options::default() });
    rig.identity.id = instance.into();
    rig.identity.resource = vec![("service.name".into(), "job".into()), ("team".into(), Value::Integer(7))];
    // No engine is found under a wrong setting, which leaves only the families themselves.
    rig.identity.profile.engine = Some("llamacpp".into());
    let scrape = rig
        .pipeline
        .read(&mut rig.state, &rig.identity, page.as_bytes(), genai_bridge::pipeline::page::Format::Text)
        .unwrap();
    let export = rig.pipeline.record(&mut rig.state, &rig.identity, &scrape.page, rig.context).export.unwrap();
    let mut points = decode_points(&export.bytes).unwrap();
    points.iter_mut().for_each(|flat| flat.point.set_times(0, *FIRST + turn * SECOND));
    points
}

/// A cumulative bridge holds a first scrape from before its start until the next one comes.
fn just_now(mut points: Vec<FlatPoint>) -> Vec<FlatPoint> {
    let now = genai_bridge::support::time::now();
    points.iter_mut().for_each(|flat| flat.point.set_times(0, now));
    points
}

/// What comes for a failed scrape: each series once more, with the no-recorded-value flag and all zeros.
fn failed(instance: &str, page: &str, turn: u64) -> Vec<FlatPoint> {
    let mut points = converted(instance, page, turn);
    for flat in &mut points {
        match &mut flat.point {
            AnyPoint::Number(point) => (point.flags, point.value) = (1, None),
            AnyPoint::Histogram(point) => {
                (point.flags, point.count, point.bucket_counts) = (1, 0, vec![0; point.bucket_counts.len()])
            }
            _ => {}
        }
    }
    points.extend(scraped(instance, "", turn, 0).into_iter().filter(|flat| flat.metric.name != "up"));
    points.extend(converted(instance, "up 0\n", turn));
    points
}

struct Scene {
    address: String,
    backend: Backend,
    folder: Folder,
}

impl Scene {
    fn new() -> Self {
        Self { address: free_address().to_string(), backend: Backend::start(), folder: Folder::new() }
    }

    fn command(&self, temporality: &str, receive: &str) -> Command {
        let settings =
            self.folder.write("bridge.yaml", format!("receive: {{ address: '{}', {receive} }}", self.address));
        let mut command =
            run_bridge(&["--config", &settings, "--endpoint", &self.backend.url("grpc"), "--temporality", temporality]);
        command.env("XDG_STATE_HOME", self.folder.path("state"));
        command
    }

    fn start(&self, temporality: &str) -> Process {
        started(&mut self.command(temporality, ""))
    }

    fn request(&self, body: Vec<u8>) -> reqwest::RequestBuilder {
        self.request_as("application/x-protobuf", body)
    }

    fn request_as(&self, kind: &str, body: Vec<u8>) -> reqwest::RequestBuilder {
        client().post(format!("http://{}/v1/metrics", self.address)).header("content-type", kind).body(body)
    }

    #[track_caller]
    fn post(&self, points: &[FlatPoint]) {
        assert_eq!(send(self.request(nest(points.to_vec()).encode_to_vec())).unwrap().0, 200);
    }
}

fn started(command: &mut Command) -> Process {
    let bridge = Process::start(command);
    bridge.wait_for_log("receiving OTLP");
    bridge
}

#[test]
fn scrapes_that_are_split_mixed_reordered_and_repeated_give_the_true_totals() {
    for (seed, temporality) in [(1, "delta"), (2, "cumulative")] {
        let (scene, mut random) = (Scene::new(), fastrand::Rng::with_seed(seed));
        let bridge = scene.start(temporality);
        let mut engines = [("a", Dialect::Vllm), ("b", Dialect::Sglang)]
            .map(|(name, dialect)| (name, Simulation::new(dialect, seed)));
        for round in 0..6 {
            let mut points = Vec::new();
            for (name, simulation) in &mut engines {
                if round == 3 {
                    points.extend(failed(name, &simulation.page(), 3 * round));
                    simulation.restart();
                }
                for (turn, requests) in [(1, round.min(1) * 3), (2, 25)] {
                    simulation.serve(requests);
                    points.extend(scraped(name, &simulation.page(), 3 * round + turn, 1000));
                }
            }
            random.shuffle(&mut points);
            for batch in points.chunks(17) {
                (0..random.u8(1..3)).for_each(|_| scene.post(batch));
            }
        }
        let truth = |read: fn(&genai_bridge::commands::demo::Truth) -> u64| {
            engines.iter().map(|(_, each)| read(&each.truth)).sum::<u64>() as f64
        };
        scene.backend.wait_for_total(INPUT, truth(|truth| truth.input_tokens));
        scene.backend.wait_for_total(QUEUE, truth(|truth| truth.requests));
        scene.backend.wait_for_total(TPOT, truth(|truth| truth.longer_requests));
        let books = scene.backend.books();
        assert_eq!(
            books.total_of(RUNNING, &[("service.name", "job"), ("team", "7")]),
            Some(truth(|truth| truth.running))
        );
        assert_eq!((books.total("up"), bridge.own_metric(&["target_up"])), (None, Some(2.)));
    }
}

#[test]
fn pieces_that_never_came_or_come_late_make_no_spike() {
    let scene = Scene::new();
    let _bridge = scene.start("delta");
    let page = |count: u64| {
        format!("{}# TYPE vllm:generation_tokens counter\nvllm:generation_tokens {count}\n", tokens(count))
    };
    let without_output = |points: Vec<FlatPoint>| {
        points.into_iter().partition::<Vec<_>, _>(|flat| !flat.metric.name.contains("generation"))
    };
    scene.post(&without_output(scraped("a", &page(9000), 1, 2)).0);
    scene.post(&scraped("a", &page(9010), 2, 0));
    let (early, late) = without_output(scraped("a", &page(9015), 3, 0));
    scene.post(&early);
    scene.post(&scraped("a", &page(9016), 4, 0));
    // The page on which a large count appears is held until three more bear it out.
    scene.post(&scraped("a", &page(9016), 5, 0));
    scene.backend.wait_for_total(INPUT, 16.);
    scene.post(&late);
    scene.post(&scraped("a", &page(9020), 6, 0));
    scene.backend.wait_for_total(INPUT, 20.);
    scene.backend.wait_for_total(OUTPUT, 10.);
}

#[test]
fn start_times_are_kept_but_a_scrapers_restart_is_no_reset() {
    let scene = Scene::new();
    let _bridge = scene.start("cumulative");
    let with_start = |instance, count, turn, start_turn: u64| {
        let mut points = scraped(instance, &tokens(count), turn, 1);
        let time = points[0].point.time();
        let start = time - (turn - start_turn) * SECOND;
        points
            .iter_mut()
            .filter(|flat| flat.metric.name.contains("tokens"))
            .for_each(|flat| flat.point.set_times(start, time));
        scene.post(&points);
        start
    };
    let start = with_start("a", 500, 9, 1);
    with_start("a", 500, 10, 1);
    scene.backend.wait_for_total(INPUT, 500.);
    assert_eq!(scene.backend.books().points(INPUT)[0].start / 1000, start / 1000);
    for (count, turn, start_turn) in [(100, 1, 1), (110, 2, 1), (120, 3, 3), (130, 4, 3)] {
        with_start("b", count, turn, start_turn);
    }
    scene.backend.wait_for_total(INPUT, 630.);
}

#[test]
fn other_resources_pass_untouched_and_once() {
    let scene = Scene::new();
    let _bridge = scene.start("cumulative");
    let mut own = converted("app", "# TYPE \"shop.orders\" counter\n{\"shop.orders\"} 3\n", 1);
    if let Some(Data::Sum(sum)) = &mut std::sync::Arc::make_mut(&mut own[0].metric).data {
        sum.aggregation_temporality = 1;
    }
    let node = |turn| scraped("node", "node_load1 0.5\nprompt_tokens_total 4\n", turn, 2);
    let sent = [own.clone(), node(1), node(2)];
    [&own, &own, &sent[1], &sent[2], &sent[2]].into_iter().for_each(|points| scene.post(points));
    scene.post(&just_now(scraped("engine", &tokens(5), 1, 1)));
    wait_until("the engine's points", || scene.backend.books().total(INPUT).is_some());

    let mut arrived: Vec<_> =
        scene.backend.received().into_iter().flat_map(|received| received.request.resource_metrics).collect();
    arrived.pop();
    assert_eq!(arrived, sent.into_iter().flat_map(|points| nest(points).resource_metrics).collect::<Vec<_>>());
}

#[test]
fn an_engines_other_families_follow_passthrough() {
    let scene = Scene::new();
    let _bridge = started(scene.command("cumulative", "").args(["--passthrough", "unmapped"]));
    scene.post(&just_now(scraped("a", &fixture("vllm-0.36.0-server-rust"), 1, 0)));
    scene.backend.wait_for_total(INPUT, 18_685.);
    let books = scene.backend.books();
    assert_eq!(["up", "vllm:prompt_tokens_total"].map(|name| books.total(name)), [Some(1.), None]);
    assert!(books.total("vllm:request_params_n") > Some(0.));
}

#[test]
fn an_acknowledged_piece_survives_a_kill() {
    let scene = Scene::new();
    scene.backend.always(Answer::status(503));
    let bridge = scene.start("delta");
    scene.post(&scraped("a", &tokens(1000), 1, 1));
    let second = scraped("a", &tokens(1007), 2, 0);
    let (counter, rest): (Vec<_>, Vec<_>) = second.into_iter().partition(|flat| flat.metric.name.contains("tokens"));
    scene.post(&counter);
    drop(bridge);

    scene.backend.always(Answer::Accept);
    let _bridge = scene.start("delta");
    scene.post(&rest);
    scene.backend.wait_for_total(INPUT, 7.);
}

#[test]
fn without_a_working_store_senders_are_told_to_retry() {
    let scene = Scene::new();
    scene.folder.write("state", "a file where the folder should be");
    let _bridge = scene.start("delta");
    assert_eq!(send(scene.request(nest(scraped("a", &tokens(1), 1, 1)).encode_to_vec())).unwrap().0, 503);
}

#[test]
fn an_idle_sender_is_forgotten() {
    let scene = Scene::new();
    let bridge = started(&mut scene.command("cumulative", "idle: 1s"));
    scene.post(&scraped("a", "vllm:num_requests_running 3\n", 1, 1));
    wait_until("the gauge to end", || {
        scene.backend.books().select(RUNNING, &[]).iter().any(|(_, points)| points.len() == 2)
    });
    assert_eq!(bridge.own_metric(&["genai_bridge_targets"]), Some(0.));
}

#[test]
fn bad_requests_are_refused_for_good() {
    let scene = Scene::new();
    let _bridge = started(&mut scene.command("cumulative", "max_request: 100kB"));
    let status = |request| send(request).unwrap().0;
    let bomb = zstd::encode_all(&vec![0; 1 << 20][..], 1).unwrap();
    let typed = |kind, body: &str| scene.request_as(kind, body.into());
    assert_eq!(status(scene.request(bomb).header("content-encoding", "zstd")), 413);
    assert_eq!(status(scene.request(vec![0; 100_100])), 413);
    assert_eq!(status(scene.request(vec![0xff; 10])), 400);
    assert_eq!(status(typed("text/plain", "")), 415);
    assert_eq!(
        status(typed(
            "application/json",
            r#"{"resourceMetrics":[{"scopeMetrics":[{"metrics":[{"name":"a","sum":7}]}]}]}"#
        )),
        400
    );
    assert_eq!(status(client().get(format!("http://{}/v1/traces", scene.address))), 404);
}

/// Another bridge is the client, because it speaks every protocol.
#[test]
fn every_protocol_with_tls_and_a_token() {
    let (scene, authority) = (Scene::new(), Authority::new());
    let (certificate, key) = authority.issue("127.0.0.1");
    let (certificate, key, roots) = (
        scene.folder.write("cert.pem", certificate),
        scene.folder.write("key.pem", key),
        scene.folder.write("ca.pem", authority.pem()),
    );
    let receive = format!("tls: {{ cert_file: {certificate}, key_file: {key} }}, bearer_token: hunter2");
    let bridge = started(&mut scene.command("cumulative", &receive));
    let client = |protocol: &str, token: &str| {
        let engine = crate::support::Engine::showing(tokens(5));
        let mut command =
            run_bridge(&[&engine.url(), "--protocol", protocol, "--endpoint", &format!("https://{}", scene.address)]);
        Process::start(
            command
                .env("OTEL_EXPORTER_OTLP_CERTIFICATE", &roots)
                .env("OTEL_EXPORTER_OTLP_HEADERS", format!("authorization=Bearer {token}")),
        )
    };
    let strangers = [client("grpc", "wrong"), client("http/protobuf", "wrong")];
    let _clients = ["grpc", "http/protobuf", "http/json"].map(|protocol| client(protocol, "hunter2"));
    strangers.iter().for_each(|stranger| drop(stranger.wait_for_log("send the receiver's token")));
    scene.backend.wait_for_total(INPUT, 15.);
    assert!(!bridge.log().contains("hunter2"));
}

#[test]
fn wrong_stamps_and_late_retries_reach_the_backend_with_their_true_totals() {
    for temporality in ["delta", "cumulative"] {
        let scene = Scene::new();
        let _bridge = scene.start(temporality);
        let to_present = ((genai_bridge::support::time::now() - rig::time_of(20)) / SECOND) as i64;
        let post = |instance, turn, count, error: i64| {
            let scraped = rig::scrape(turn, count).with("service.instance.id", instance).off_by(to_present + error);
            assert_eq!(send(scene.request(scraped.whole())).unwrap().0, 200);
        };
        for turn in 0..=12 {
            let count = rig::MILLION + 100 * turn;
            post("once ahead", turn, count, if turn == 3 { rig::DAY } else { 0 });
            post("ahead", turn, count, rig::DAY);
            post("behind", turn, count, -rig::DAY);
        }
        // A cumulative bridge leaves out late scrapes from before its start, so these are made after it.
        let first_stamp = genai_bridge::support::time::now();
        let post_restarted = |turn: u64, count| {
            let mut scraped = rig::scrape(turn, count).with("service.instance.id", "restarted");
            scraped.stamp = first_stamp + turn * SECOND / 3;
            assert_eq!(send(scene.request(scraped.whole())).unwrap().0, 200);
        };
        post_restarted(0, rig::MILLION);
        for turn in 11..=14 {
            post_restarted(turn, 100 * (turn - 10));
        }
        let wait_for_billed = |instance, truth| {
            let billed = || scene.backend.books().billed_of(INPUT, &[("service.instance.id", instance)]);
            wait_until(instance, || billed() >= truth);
            assert_eq!(billed(), truth, "{instance}");
        };
        wait_for_billed("restarted", 400.);
        for turn in [4, 10, 7] {
            post_restarted(turn, rig::MILLION + 1_000 * turn);
        }
        wait_for_billed("restarted", 10_400.);
        for instance in ["once ahead", "ahead", "behind"] {
            wait_for_billed(instance, 1_200.);
        }
        scene.backend.books().assert_sound();
    }
}

#[test]
fn a_sender_that_is_refused_for_longer_than_idle_is_not_forgotten() {
    let scene = Scene::new();
    let _bridge = started(&mut scene.command("delta", "idle: 1s, max_request: 10kB"));
    let status =
        |turn, count| send(scene.request(nest(scraped("a", &tokens(count), turn, 0)).encode_to_vec())).unwrap().0;
    assert_eq!(status(1, 1_000_000), 200);

    // Bodies that never end take all the room for requests.
    let stall = |_| {
        let mut stream = TcpStream::connect(&scene.address).unwrap();
        let head = "POST /v1/metrics HTTP/1.1\r\ncontent-type: application/json\r\ncontent-length: 10001\r\n\r\n";
        stream.write_all(&[head.as_bytes(), &[b' '; 10_000]].concat()).unwrap();
        stream
    };
    let mut stalled = Vec::new();
    wait_until("a refusal", || {
        // One of them is itself refused if it meets the request below, so each try brings more.
        stalled.extend([(); 4].map(stall));
        std::thread::sleep(Duration::from_millis(200));
        status(1, 1_000_000) == 503
    });
    std::thread::sleep(Duration::from_secs(8));
    drop(stalled);
    wait_until("room", || status(10, 1_000_900) == 200);
    scene.backend.wait_for_total(INPUT, 900.);
}

/// See `tests/fixtures/README.md` for what the store holds.
#[test]
fn senders_in_a_store_of_format_1_carry_on() {
    let scene = Scene::new();
    let compressed = std::fs::File::open(in_project("tests/fixtures/store-v1-senders.redb.zst")).unwrap();
    scene.folder.write("state.redb", zstd::decode_all(compressed).unwrap());
    let _bridge = started(scene.command("delta", "").args(["--state-dir", &scene.folder.path("")]));
    let post = |body| assert_eq!(send(scene.request(body)).unwrap().0, 200);
    let scraped = |turn, count| rig::scrape(turn, rig::MILLION + count).started(rig::time_of(0) - 7 * 86_400 * SECOND);

    let [_, output_tokens, rest] = scraped(2, 300).pieces();
    post(output_tokens);
    post(rest);
    scene.backend.wait_for_total(INPUT, 300.);
    post(scraped(0, 0).whole());
    post(scraped(3, 700).whole());
    scene.backend.wait_for_total("node_forks_total", 5.);
    scene.backend.wait_for_total(INPUT, 700.);
    scene.backend.wait_for_total(OUTPUT, 700.);
}
