//! Passthrough, the series limit, the bucket merge, and the encoder.

use genai_bridge::pipeline::plan::Options;
use genai_bridge::support::otlp::{
    self, Attributes, Description, Encoder, Form, MetricBytes, Numbers, Point, Scope, StreamBytes, Temporality,
};
use proptest::prelude::*;
use prost::Message;
use serde_json::{Value, json};

use crate::rig::{BOTH, Rig, fixture, histogram, seeded, translate};
use crate::support::names::*;
use crate::support::{Folder, bridge, finish};

/// The only resource that `translate --passthrough all` makes of the page.
fn passed(page: &str) -> Value {
    let folder = Folder::new();
    let output =
        finish(&mut bridge(&["translate", &folder.write("page", page), "--passthrough", "all", "-o", "json"])).stdout;
    serde_json::from_str::<Value>(&output).unwrap()["resourceMetrics"][0].take()
}

fn metric(page: &str) -> Value {
    passed(page)["scopeMetrics"][0]["metrics"][0].take()
}

#[test]
fn unmapped_passes_only_what_gives_no_instrument() {
    let has = |mode, name| translate(&[&fixture("vllm-0.36.0-dp8")], &["--passthrough", mode]).0.total(name).is_some();
    let names =
        ["vllm:prompt_tokens_total", "vllm:request_params_n", "vllm:lora_requests_info", "vllm:prompt_tokens_created"];
    assert_eq!(names.map(|name| has("unmapped", name)), [false, true, false, false]);
    assert_eq!(names.map(|name| has("all", name)), [true, true, false, false]);
}

#[test]
fn a_counter_keeps_its_name_help_unit_times_and_exemplar() {
    let counter = metric(
        "# TYPE a_seconds counter\n# UNIT a_seconds seconds\n# HELP a_seconds two\\nlines\n\
         a_seconds_total{k=\"v\"} 3 200 # {trace_id=\"000102030405060708090a0b0c0d0e0f\",user=\"u\"} 0.5 150\n\
         a_seconds_created{k=\"v\"} 100\n# EOF\n",
    );
    assert_eq!([&counter["name"], &counter["unit"], &counter["description"]], ["a_seconds_total", "s", "two\nlines"]);
    assert_eq!(counter["metadata"][0], json!({"key": "prometheus.type", "value": {"stringValue": "counter"}}));
    let point = &counter["sum"]["dataPoints"][0];
    assert_eq!([&point["startTimeUnixNano"], &point["timeUnixNano"]], ["100000000000", "200000000000"]);
    assert_eq!(point["exemplars"][0]["traceId"], "000102030405060708090a0b0c0d0e0f");
    assert_eq!(point["exemplars"][0]["filteredAttributes"][0]["key"], "user");
}

#[test]
fn each_type_has_its_form() {
    assert_eq!(metric("a NaN\n")["gauge"]["dataPoints"][0]["asDouble"], "NaN");
    assert_eq!(metric("a -Inf\n")["gauge"]["dataPoints"][0]["asDouble"], "-Infinity");
    assert_eq!(metric("# TYPE a info\na_info{v=\"1\"} 1\n# EOF")["sum"]["isMonotonic"], false);
    let summary = metric("# TYPE a summary\na{quantile=\"0.5\"} 7\na{quantile=\"0.9\"} NaN\na_count 2\n");
    assert_eq!(summary["summary"]["dataPoints"][0]["quantileValues"], json!([{"quantile": 0.5, "value": 7.0}]));
    let no_sum = metric("# TYPE a histogram\na_bucket{le=\"1e0\"} 1\na_bucket{le=\"+Inf\"} 3\na_count 3\n");
    assert_eq!(no_sum["histogram"]["dataPoints"][0]["bucketCounts"], json!(["1", "2"]));
    assert!(no_sum["histogram"]["dataPoints"][0].get("sum").is_none());
    let left_out =
        "# TYPE a gaugehistogram\na_bucket{le=\"+Inf\"} 3\na_gcount 3\n# TYPE b histogram\nb_bucket{le=\"+Inf\"} 1\n";
    assert_eq!(metric(&format!("{left_out}c 1\n"))["name"], "c");
}

#[test]
fn target_info_joins_the_resource_and_scope_labels_name_the_scope() {
    let resource = passed("target_info{region=\"eu\"} 1\na{otel_scope_name=\"lib\",k=\"v\"} 1\n");
    assert_eq!(resource["resource"]["attributes"][0]["key"], "region");
    assert_eq!(resource["scopeMetrics"][0]["scope"]["name"], "lib");
    assert_eq!(
        resource["scopeMetrics"][0]["metrics"][0]["gauge"]["dataPoints"][0]["attributes"].as_array().unwrap().len(),
        1
    );
}

#[test]
fn past_the_series_limit_totals_survive_and_other_instruments_keep_their_place() {
    for temporality in BOTH {
        let mut rig = Rig::with(temporality, Options { max_series: 10, ..Options::default() });
        rig.identity.profile.keep_labels = vec!["tenant".into()];
        rig.scrape("");
        // New tenants sort first, so older ones are pushed into the overflow.
        for round in 1..=5u64 {
            let tenant = |n: u64| format!("sglang:prompt_tokens_total{{tenant=\"{}\"}} {}\n", 999 - n, round - n / 10);
            rig.scrape(&((0..10 * round).map(tenant).collect::<String>() + "sglang:num_running_reqs 4\n"));
        }
        assert_eq!((rig.books.total(INPUT), rig.books.total(RUNNING)), (Some(150.), Some(4.)));
        // A cumulative overflow stream leaves the engine's own total once, when it first takes in a series with a past.
        let overflow_streams = if temporality == Temporality::Delta { 1 } else { 2 };
        assert_eq!(rig.books.select(INPUT, &[("otel.metric.overflow", "true")]).len(), overflow_streams);
    }
}

#[test]
fn buckets_merge_exactly_onto_bounds_of_the_engines_own() {
    let series =
        |labels, bounds: &[f64]| histogram("vllm:e2e_request_latency_seconds", labels, bounds, &[1, 2, 4, 8, 16], 1.);
    let merged = |options, page: String| {
        let point = Rig::with(Temporality::Cumulative, options).after([Some(page)]).books.points(DURATION)[0].clone();
        (point.bounds, point.buckets)
    };
    let page = || series("", &[1., 2., 3., 4.]);
    assert_eq!(
        merged(Options { max_buckets: Some(3), ..Options::default() }, page()),
        (vec![2., 4.], vec![3., 12., 16.])
    );
    let bounds = [(DURATION.to_owned(), vec![0.5, 3.0])].into();
    assert_eq!(merged(Options { bounds, ..Options::default() }, page()), (vec![3.], vec![7., 24.]));
    let differing = page() + &*series("engine=\"1\"", &[2., 4., 6., 8.]);
    assert_eq!(merged(Options::default(), differing), (vec![2., 4.], vec![4., 14., 44.]));
}

#[test]
fn a_zero_bound_adds_an_empty_bucket_and_changes_no_count() {
    let exported = |max_buckets, name, page: String| {
        let options = Options { zero_bound: true, max_buckets, ..Options::default() };
        let point = Rig::with(Temporality::Cumulative, options).after([Some(page)]).books.points(name)[0].clone();
        (point.bounds, point.buckets)
    };
    let durations = |bounds: &[f64]| histogram("vllm:e2e_request_latency_seconds", "", bounds, &[1, 2, 4, 8], 1.);
    assert_eq!(exported(None, DURATION, durations(&[1., 2., 3.])), (vec![0., 1., 2., 3.], vec![0., 1., 2., 4., 8.]));
    assert_eq!(exported(None, DURATION, durations(&[0., 2., 3.])), (vec![0., 2., 3.], vec![1., 2., 4., 8.]));
    assert_eq!(exported(Some(3), DURATION, durations(&[1., 2., 3.])), (vec![0., 3.], vec![0., 7., 8.]));

    // The zeros of one-token answers are still taken from the engine's first bucket.
    let page = histogram("vllm:request_time_per_output_token_seconds", "", &[0.01], &[3, 7], 1.)
        + &*histogram("vllm:request_generation_tokens", "", &[1.], &[2, 8], 50.);
    assert_eq!(exported(None, TPOT, page), (vec![0., 0.01], vec![0., 1., 7.]));
}

fn attributes() -> impl Strategy<Value = Attributes> {
    let value = prop_oneof![
        ".{0,200}".prop_map(otlp::Value::Text),
        any::<i64>().prop_map(otlp::Value::Integer),
        any::<bool>().prop_map(otlp::Value::Boolean)
    ];
    prop::collection::btree_map(".{1,10}", value, 0..4)
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn the_reference_decoder_reads_what_the_encoder_wrote(
        points in prop::collection::vec((attributes(), 1..u64::MAX, any::<Option<i32>>(), prop::collection::vec(any::<u32>(), 1..40)), 1..20),
        is_histogram: bool,
    ) {
        let form = if is_histogram { Form::Histogram } else { Form::Counter };
        let mut encoder = Encoder::new(Temporality::Delta);
        let mut expected = Vec::new();
        for (attributes, time, sum, counts) in points {
            let (sum, buckets) = (sum.map(f64::from), counts.iter().copied().map(f64::from).collect::<Vec<_>>());
            let bounds: Vec<f64> = (1..counts.len()).map(|bound| bound as f64).collect();
            let numbers = if is_histogram { Numbers::Histogram { sum, buckets: &buckets } } else { Numbers::Value(buckets[0]) };
            encoder.point(&StreamBytes::new(form, &attributes, &bounds), Point { start: time / 2, time, numbers, exemplars: &[] });

            let bucket_counts: Vec<u64> = counts.into_iter().map(u64::from).collect();
            let mut point = match is_histogram {
                true => otlp::AnyPoint::Histogram(otlp::proto::HistogramDataPoint {
                    attributes: attributes.iter().map(|(key, value)| value.under(key)).collect(),
                    count: bucket_counts.iter().sum(), sum, bucket_counts, explicit_bounds: bounds, ..Default::default()
                }),
                false => otlp::AnyPoint::Number(otlp::proto::NumberDataPoint {
                    attributes: attributes.iter().map(|(key, value)| value.under(key)).collect(),
                    value: Some(buckets[0].into()), ..Default::default()
                }),
            };
            point.set_times(time / 2, time);
            expected.push(point);
        }
        let description = Description { name: "m".into(), text: String::new(), unit: "s".into(), form, prometheus_type: None };
        encoder.end_metric(&MetricBytes::new(description, Scope::default().bytes()));
        let (bytes, _) = encoder.finish(&otlp::resource_bytes(&Attributes::new())).unwrap();

        let decoded = otlp::flatten(otlp::Request::decode(&*bytes).unwrap());
        prop_assert!(decoded.iter().all(|flat| flat.metric.name == "m" && flat.nature() == otlp::Nature::Delta));
        prop_assert_eq!(&decoded[0].scope.schema_url, "https://opentelemetry.io/schemas/1.41.1");
        prop_assert_eq!(decoded.into_iter().map(|flat| flat.point).collect::<Vec<_>>(), expected);
    }
}
