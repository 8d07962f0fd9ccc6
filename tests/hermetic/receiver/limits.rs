//! Requests that are small to send and costly to take.

use genai_bridge::support::otlp::proto::metric::Data;
use genai_bridge::support::otlp::proto::{Histogram, HistogramDataPoint};
use genai_bridge::support::otlp::{Request, Temporality, Value};
use prost::Message;

use super::Scene;
use super::rig::*;
use crate::support::send;

/// `content` as the field with these numbers, the outermost first.
fn nested(numbers: &[u32], content: Vec<u8>) -> Vec<u8> {
    let wrap = |content: Vec<u8>, number: &u32| {
        let mut field = Vec::new();
        prost::encoding::bytes::encode(*number, &content, &mut field);
        field
    };
    numbers.iter().rev().fold(content, wrap)
}

#[track_caller]
fn assert_refused(request: Vec<u8>, reason: &str) {
    let mut rig = ReceiverRig::new(Temporality::Delta);
    let refusal = rig.receiver.accept(request.into(), rig.now).unwrap_err().to_string();
    assert!(refusal.contains(reason), "{refusal}");
    assert!(rig.receiver.take_output().updates.is_empty());
}

#[test]
fn too_many_empty_things_of_any_kind_are_refused() {
    let many = |outer: &[u32], number, count| nested(outer, nested(&[number], Vec::new()).repeat(count));
    assert_refused(many(&[], 1, 20_001), "more than 20000 resources");
    assert_refused(many(&[1], 2, 250_001), "more than 250000 scopes and metrics");
    assert_refused(many(&[1, 2], 2, 250_000), "more than 250000 scopes and metrics");
    for kind in [5, 7, 9, 10, 11] {
        assert_refused(many(&[1, 2, 2, kind], 1, 250_001), "more than 250000 points");
    }
    let lists: [(&[u32], u32); 4] = [(&[1, 1], 1), (&[1, 2, 2, 5, 1], 7), (&[1, 2, 2, 9, 1], 8), (&[1, 1, 1, 2, 5], 1)];
    for (outer, number) in lists {
        assert_refused(many(outer, number, 1_000_001), "more than 1000000 attributes");
    }
    assert_refused(nested(&[1, 2, 2, 10, 1, 8, 2], vec![0; 2_000_001]), "more than 2000000 buckets");
    assert_refused(nested(&[[1, 1, 1, 2].as_slice(), &[5, 1].repeat(60)].concat(), Vec::new()), "nested too deeply");
}

#[test]
fn a_request_at_the_limit_of_points_is_forwarded() {
    let mut rig = ReceiverRig::new(Temporality::Cumulative);
    rig.send(nested(&[1, 2, 2, 5], nested(&[1], Vec::new()).repeat(250_000)));
    rig.wait(INTERVAL);
    assert_eq!(rig.points.len(), 250_000);
}

#[test]
fn a_thousand_scrapes_of_an_engine_count_and_are_stored_once_but_more_are_refused() {
    let request = |scrapes: u64| (0..scrapes).flat_map(|turn| scrape(turn, MILLION + turn).whole()).collect();
    assert_refused(request(1_001), "more than 1000 scrapes (timestamps) of one engine");

    let mut rig = ReceiverRig::new(Temporality::Delta);
    rig.wait_until(time_of(1_000));
    rig.send(request(1_000));
    assert_eq!(rig.records_written, 1);
    assert_eq!(rig.billed(), 999);
}

#[test]
fn long_labels_times_many_buckets_are_refused() {
    let mut request = Request::decode(scrape(0, 1).whole().as_slice()).unwrap();
    let point = HistogramDataPoint {
        attributes: vec![Value::Text("x".repeat(100_000)).under("model_name")],
        bucket_counts: vec![0; 2_001],
        explicit_bounds: (0..2_000).map(f64::from).collect(),
        ..Default::default()
    };
    let histogram = Histogram { data_points: vec![point], aggregation_temporality: 2 };
    request.resource_metrics[0].scope_metrics[0].metrics[0].data = Some(Data::Histogram(histogram));
    assert_refused(request.encode_to_vec(), "written out as pages");
}

#[test]
fn the_port_refuses_too_many_points_for_good_in_protobuf_and_in_json() {
    let scene = Scene::new();
    let _bridge = scene.start("cumulative");
    let protobuf = nested(&[1, 2, 2, 5], nested(&[1], Vec::new()).repeat(7_000_000));
    let points = vec!["{}"; 250_001].join(",");
    let json = format!(
        r#"{{"resourceMetrics":[{{"scopeMetrics":[{{"metrics":[{{"gauge":{{"dataPoints":[{points}]}}}}]}}]}}]}}"#
    );
    for (kind, body) in [("application/x-protobuf", protobuf), ("application/json", json.into_bytes())] {
        let request = scene.request_as(kind, zstd::encode_all(body.as_slice(), 1).unwrap());
        let (status, message) = send(request.header("content-encoding", "zstd")).unwrap();
        assert_eq!(status, 413);
        assert!(message.contains("more than 250000 points"), "{message}");
    }
}
