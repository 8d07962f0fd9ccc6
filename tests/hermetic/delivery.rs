//! The destination: protocols, TLS, headers, variables, and each kind of answer.

use std::process::Command;
use std::time::Duration;

use crate::rig::fixture;
use crate::running::tokens;
use crate::support::names::*;
use crate::support::{Answer, Authority, Backend, Engine, Folder, Process, Received, run_bridge, serve, wait_until};

const PROTOCOLS: [&str; 3] = ["grpc", "http/protobuf", "http/json"];

/// An engine that has counted 1,000 tokens before the bridge, and a backend for its deltas.
struct Scene {
    engine: Engine,
    backend: Backend,
    folder: Folder,
    protocol: &'static str,
}

impl Scene {
    fn new(protocol: &'static str) -> Self {
        Self { engine: Engine::showing(tokens(1000)), backend: Backend::start(), folder: Folder::new(), protocol }
    }

    fn command(&self, export: &str) -> Command {
        let settings =
            self.folder.write("bridge.yaml", format!("state_dir: state\nexport: {{ temporality: delta, {export} }}"));
        run_bridge(&[&self.engine.url(), "--config", &settings])
    }

    fn start(&self, export: &str) -> Process {
        let mut command = self.command(export);
        self.go(command.args(["--protocol", self.protocol, "--endpoint", &self.backend.url(self.protocol)]))
    }

    /// Starts the bridge, and then has the engine count 7 tokens.
    fn go(&self, command: &mut Command) -> Process {
        let bridge = Process::start(command);
        self.engine.wait_until_seen();
        self.engine.show(tokens(1007));
        bridge
    }

    fn wait_for_requests(&self, count: usize) {
        wait_until("requests", || self.backend.received().len() >= count);
    }
}

/// Side by side, because each takes some seconds of waiting.
fn for_each<T: Send>(cases: impl IntoIterator<Item = T>, test: impl Fn(T) + Sync) {
    std::thread::scope(|scope| cases.into_iter().for_each(|case| drop(scope.spawn(|| test(case)))));
}

#[test]
fn every_protocol_with_every_compression() {
    for_each(
        PROTOCOLS.into_iter().flat_map(|protocol| ["gzip", "zstd", "none"].map(|each| (protocol, each))),
        |(protocol, compression)| {
            let scene = Scene::new(protocol);
            let _bridge = scene.start(&format!("compression: {compression}"));
            scene.backend.wait_for_total(INPUT, 7.);
            let request = &scene.backend.received()[0];
            let (header, uri) =
                if protocol == "grpc" { ("grpc-encoding", "") } else { ("content-encoding", "/v1/metrics") };
            assert_eq!((request.header(header), request.uri.as_str()), (compression.trim_end_matches("none"), uri));
            assert!(request.header("user-agent").starts_with("genai-bridge/"));
        },
    );
}

#[test]
fn tls_with_a_private_authority_or_the_systems_and_a_client_certificate() {
    for_each(
        [("grpc", "OTEL_EXPORTER_OTLP_CERTIFICATE"), ("http/protobuf", "SSL_CERT_FILE"), ("grpc", "")],
        |(protocol, roots)| {
            let (scene, authority) = (Scene::new(protocol), Authority::new());
            let (plain, alpn) =
                if protocol == "grpc" { (scene.backend.grpc, "h2") } else { (scene.backend.http, "http/1.1") };
            let endpoint = format!("https://{}", authority.front(plain, "127.0.0.1", true, alpn));
            let (certificate, key) = authority.issue("bridge");
            let mut command = scene.command("");
            command
                .args(["--protocol", protocol, "--endpoint", &endpoint])
                .env("SSL_CERT_FILE", scene.folder.write("other.pem", Authority::new().pem()));
            command.env("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", scene.folder.write("cert.pem", certificate));
            command.env("OTEL_EXPORTER_OTLP_METRICS_CLIENT_KEY", scene.folder.write("key.pem", key));
            if roots.is_empty() {
                scene.go(&mut command).wait_for_log("invalid peer certificate");
                return assert!(scene.backend.received().is_empty());
            }
            let _bridge = scene.go(command.env(roots, scene.folder.write("ca.pem", authority.pem())));
            scene.backend.wait_for_total(INPUT, 7.);
        },
    );
}

#[test]
fn the_standard_variables_apply_below_the_file() {
    let cases = [("OTEL_EXPORTER_OTLP_ENDPOINT", "/base/v1/metrics"), ("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", "/base")];
    for_each(cases, |(variable, uri)| {
        let scene = Scene::new("http/json");
        let mut command = scene.command("compression: none, headers: { x-b: { env: B, prefix: 'From ' } }");
        command.env(variable, scene.backend.url("http") + "/base").env("B", "file").envs([
            ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
            ("OTEL_EXPORTER_OTLP_METRICS_PROTOCOL", "HTTP/JSON"),
            ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
            ("OTEL_EXPORTER_OTLP_TIMEOUT", "soon"),
            ("OTEL_EXPORTER_OTLP_HEADERS", "X-A=Basic a+b%3D=, x-b=variable"),
            ("OTEL_METRIC_EXPORT_INTERVAL", "200"),
        ]);
        let bridge = scene.go(&mut command);
        scene.backend.wait_for_total(INPUT, 7.);
        let request = &scene.backend.received()[0];
        assert_eq!(
            ["x-a", "x-b", "content-encoding"].map(|name| request.header(name)),
            ["Basic a+b==", "From file", ""]
        );
        assert_eq!(request.uri, uri);
        bridge.wait_for_log("ignoring OTEL_EXPORTER_OTLP_TIMEOUT");
        wait_until("own metrics", || {
            scene.backend.books().total_of("genai_bridge.export.points", &[("outcome", "sent")]) > Some(0.)
        });
    });
}

#[test]
fn exports_go_through_the_proxy_and_scrapes_do_not() {
    let (scene, destination) = (Scene::new("http/protobuf"), format!("http://{}", crate::support::free_address()));
    let mut command = scene.command("protocol: http/protobuf");
    let _bridge = scene.go(command.args(["--endpoint", &destination]).env("HTTP_PROXY", scene.backend.url("http")));
    scene.backend.wait_for_total(INPUT, 7.);
    assert_eq!(scene.backend.received()[0].uri, destination + "/v1/metrics");
}

#[test]
fn a_request_is_resent_unchanged_and_no_sooner_than_asked() {
    for_each(PROTOCOLS, |protocol| {
        let scene = Scene::new(protocol);
        let answers = [Answer::status(503), Answer::Accept, Answer::LoseReply, Answer::Throttle(2)];
        scene.backend.next(answers);
        let _bridge = scene.start("");
        scene.wait_for_requests(6);
        scene.backend.wait_for_total(INPUT, 7.);
        let received = scene.backend.received();
        let probes: Vec<bool> = received[..6].iter().map(Received::is_probe).collect();
        assert_eq!(probes, [false, true, false, true, true, false]);
        assert!(received[5].request == received[2].request);
        assert!(received[4].at - received[3].at >= Duration::from_secs(2));
    });
}

#[test]
fn after_a_refusal_the_totals_arrive_once_the_key_is_right() {
    for_each([("grpc", 401), ("http/protobuf", 401), ("http/json", 500)], |(protocol, status)| {
        let scene = Scene::new(protocol);
        scene.backend.answer_with(move |received| match received.header("x-key") {
            "new-secret" => Answer::Accept,
            key => Answer::Refuse(status, format!("{key} has expired")),
        });
        scene.folder.write("key", "old-secret\n");
        let mut bridge = scene.start("headers: { x-key: { file: key } }");
        // The engine vanishes meanwhile.
        scene.engine.wait_until_seen();
        scene.engine.go_down();
        scene.wait_for_requests(3);
        scene.folder.write("key", "new-secret\n");
        scene.backend.wait_for_total(INPUT, 7.);

        let received = scene.backend.received();
        assert!(received.windows(2).all(|pair| pair[0].request != pair[1].request));
        bridge.stop();
        assert!(bridge.log().matches("has expired").count() == 1 && !bridge.log().contains("-secret"));
    });
}

#[test]
fn batches_are_capped_and_split_again_on_a_size_refusal() {
    for_each(PROTOCOLS, |protocol| {
        let scene = Scene::new(protocol);
        scene.backend.answer_with(|received| if received.points() > 5 { Answer::status(413) } else { Answer::Accept });
        scene.engine.show(fixture("vllm-0.36.0-idle"));
        let mut command = scene.command("max_batch_points: 20, max_batch_bytes: 6000");
        let _bridge =
            Process::start(command.args(["--protocol", protocol, "--endpoint", &scene.backend.url(protocol)]));
        scene.engine.wait_until_seen();
        scene.engine.show(fixture("vllm-0.36.0"));
        scene.backend.wait_for_total(INPUT, 118_936.);
        scene.backend.wait_for_total(TTFT, 220.);
        assert!(scene.backend.received().iter().all(|received| received.points() <= 20 && received.bytes <= 6000));
    });
}

#[test]
fn only_invalid_points_are_dropped_and_they_are_counted_and_logged() {
    for_each(PROTOCOLS, |protocol| {
        let scene = Scene::new(protocol);
        scene.backend.next([Answer::Partly(1), Answer::status(400)]);
        let bridge = scene.start("");
        bridge.wait_for_log("1 points were rejected as invalid and are dropped: bad points");
        wait_until("the refused batch to come again", || scene.backend.batches().len() >= 3);
        scene.backend.wait_for_total(INPUT, 7.);
        assert_eq!(bridge.own_metric(&["export_points", "rejected"]), Some(1.));
    });
}

#[test]
fn a_stream_that_is_always_refused_costs_only_its_own_points() {
    for_each([("grpc", 400), ("http/protobuf", 400), ("http/json", 500)], |(protocol, status)| {
        let scene = Scene::new(protocol);
        let page = |count| [tokens(count), tokens(count).replace("prompt", "generation")].concat();
        scene.backend.answer_with(move |received| match received.books().total(OUTPUT) {
            Some(_) => Answer::Refuse(status, "no such metric".into()),
            None => Answer::Accept,
        });
        scene.engine.show(page(1000));
        let mut command = scene.command("");
        let bridge = Process::start(command.args(["--protocol", protocol, "--endpoint", &scene.backend.url(protocol)]));
        scene.engine.wait_until_seen();
        scene.engine.show_and_wait(page(1100));
        assert!(bridge.wait_for_log("rejected as invalid and are dropped").contains("no such metric"));
        scene.engine.show(page(1200));
        scene.backend.wait_for_total(INPUT, 200.);
    });
}

/// The engine counts 2,700 tokens in nine steps, and the backend gives `answer` during all but the first and last.
fn count_through(scene: &Scene, answer: Answer) -> Process {
    let bridge = scene.start("");
    scene.engine.show(tokens(1300));
    scene.backend.wait_for_total(INPUT, 300.);
    scene.backend.always(answer);
    let before = scene.backend.received().len();
    for step in 2..=8 {
        scene.engine.show_and_wait(tokens(1000 + 300 * step));
    }
    scene.wait_for_requests(before + 3);
    scene.backend.always(Answer::Accept);
    scene.engine.show(tokens(3700));
    scene.backend.wait_for_total(INPUT, 2700.);
    bridge
}

#[test]
fn a_sign_in_page_is_no_acceptance() {
    for_each(["http/protobuf", "http/json"], |protocol| {
        count_through(&Scene::new(protocol), Answer::SignInPage).wait_for_log("not OTLP's answer");
    });
}

#[test]
fn a_backend_that_stores_but_answers_500_gets_one_batch_twice_and_unchanged() {
    for_each(PROTOCOLS, |protocol| {
        let scene = Scene::new(protocol);
        let _bridge = count_through(&scene, Answer::StoreAndFail);
        let batches = scene.backend.batches();
        assert_eq!(batches.windows(2).filter(|pair| pair[0].request == pair[1].request).count(), 1);
    });
}

#[test]
fn a_backend_that_calls_everything_invalid_for_a_while_costs_nothing() {
    for_each(PROTOCOLS, |protocol| drop(count_through(&Scene::new(protocol), Answer::status(400))));
}

#[test]
fn a_request_body_that_is_too_large_for_a_400_is_split() {
    for_each(["http: request body too large", ""], |message| {
        let scene = Scene::new("http/protobuf");
        scene.backend.answer_with(move |received| match received.bytes {
            ..3000 => Answer::Accept,
            _ => Answer::Refuse(400, message.into()),
        });
        let page = |count: u64| -> String {
            (0..25).map(|model| tokens(count).replace("\"m\"", &format!("\"model-{model}\""))).collect()
        };
        scene.engine.show(page(1_000_000));
        let mut command = scene.command("protocol: http/protobuf");
        let bridge = Process::start(command.args(["--endpoint", &scene.backend.url("http")]));
        scene.engine.wait_until_seen();
        scene.engine.show(page(1_000_300));
        scene.backend.wait_for_total(INPUT, 7500.);
        assert_eq!(bridge.own_metric(&["export_points", "rejected"]), Some(0.));
    });
}

#[test]
fn status_details_that_are_not_base64_stop_nothing() {
    let scene = Scene::new("grpc");
    let headers =
        [("content-type", "application/grpc"), ("grpc-status", "14"), ("grpc-status-details-bin", "not base64!")];
    let address = serve(axum::Router::new().fallback(async move || headers));
    let mut bridge = scene.go(scene.command("").args(["--endpoint", &format!("http://{address}")]));
    wait_until("a second failure", || bridge.own_metric(&["export_failures"]) >= Some(2.));
    assert!(bridge.stop().success() && bridge.log().contains("Unavailable"));

    let _bridge = scene.start("");
    scene.backend.wait_for_total(INPUT, 7.);
}

#[test]
fn a_long_outage_ends_with_the_true_total_in_points_that_are_young_enough() {
    let scene = Scene::new("grpc");
    scene.backend.always(Answer::status(503));
    let bridge = scene.start("max_age: 2s, max_queue: 2kB");
    scene.engine.wait_until_seen();
    scene.engine.go_down();
    scene.engine.show_and_wait(tokens(30));
    scene.engine.go_down();
    scene.wait_for_requests(5);
    assert!(
        bridge.own_metric(&["queue_size"]) < Some(4000.) && bridge.own_metric(&["export_points", "merged"]) > Some(0.)
    );
    let recovered = genai_bridge::support::time::now();
    scene.backend.always(Answer::Accept);
    scene.backend.wait_for_total(INPUT, 37.);
    assert!(scene.backend.books().points(INPUT).iter().all(|point| point.time > recovered - 2_500_000_000));
}

#[test]
fn new_models_at_every_scrape_of_an_outage_fill_no_more_than_the_queue() {
    let scene = Scene::new("http/protobuf");
    scene.backend.always(Answer::status(503));
    let bridge = scene.start("max_queue: 64kB");
    for scrape in 0..40 {
        let series = |model| tokens(10).replace("\"m\"", &format!("\"{scrape}-{model}-{}\"", "x".repeat(100)));
        scene.engine.show_and_wait(tokens(1007) + (0..150).map(series).collect::<String>().as_str());
    }
    bridge.wait_for_log("otel.metric.overflow");
    // One point for each of the 6,000 streams would take 1.4 MB.
    assert!(bridge.own_metric(&["queue_size"]) < Some(600_000.));
    scene.backend.always(Answer::Accept);
    scene.backend.wait_for_total(INPUT, 60_007.);
}
