//! Each preset against a server that enforces what the vendor documents.

use std::process::Command;

use genai_bridge::config::{Environment, Flags, Settings};

use crate::rig::fixture;
use crate::support::names::*;
use crate::support::{Answer, Backend, Engine, Folder, Process, Received, bridge, finish, run_bridge};

#[derive(Clone, Copy)]
struct Rules {
    vendor: &'static str,
    path: &'static str,
    /// For the key `id:secret`.
    key: (&'static str, &'static str),
    /// The temporality that it refuses.
    refuses: &'static str,
    max_bytes: usize,
    max_points: usize,
    max_buckets: usize,
    honours_stale_markers: bool,
}

const USUAL: Rules = Rules {
    vendor: "",
    path: "/v1/metrics",
    key: ("", ""),
    refuses: "",
    max_bytes: 4_000_000,
    max_points: usize::MAX,
    max_buckets: usize::MAX,
    honours_stale_markers: false,
};

impl Rules {
    fn breach(&self, received: &Received) -> Option<&'static str> {
        let books = received.books();
        let points = || books.streams.values().flatten();
        let as_tags = received.header("dd-otel-metric-config").contains(r#""resource_attributes_as_tags": true"#);
        let rules = [
            (received.uri != self.path, "path"),
            (received.header(self.key.0) != self.key.1, "key"),
            (
                received.header("content-type") != "application/x-protobuf"
                    || received.header("content-encoding") != "gzip",
                "encoding",
            ),
            (books.streams.keys().any(|stream| stream.kind == self.refuses), "temporality"),
            (received.bytes > self.max_bytes || points().count() > self.max_points, "size"),
            (points().any(|point| point.buckets.len() > self.max_buckets), "buckets"),
            (
                !self.honours_stale_markers && points().any(|point| point.value.is_none()),
                "a marker would be stored as zero",
            ),
            (
                self.vendor == "datadog" && points().any(|point| point.bounds.first() > Some(&0.)),
                "the minimum would be the first bucket's upper bound",
            ),
            (self.vendor == "datadog" && !as_tags, "replicas would overwrite each other"),
        ];
        rules.into_iter().find(|(broken, _)| *broken).map(|(_, rule)| rule)
    }

    /// Enough replicas for a second's points to be over the smaller caps.
    fn a_name_and_a_key_deliver_the_totals(self) {
        const REPLICAS: usize = 60;
        let (backend, folder, engine) = (Backend::start(), Folder::new(), Engine::showing(""));
        backend.answer_with(move |received| {
            self.breach(received).map_or(Answer::Accept, |rule| Answer::Refuse(400, rule.into()))
        });
        let mut command: Command =
            run_bridge(&["--vendor", self.vendor, "--endpoint", &backend.url("http"), "--interval", "1s"]);
        command.args((0..REPLICAS).map(|replica| format!("{}/metrics?replica={replica}", engine.url())));
        let mut bridge =
            Process::start(command.env("GENAI_BRIDGE_KEY", "id:secret").env("XDG_STATE_HOME", folder.path("")));
        crate::support::wait_until("first scrapes", || bridge.own_metric(&["target_up"]) == Some(REPLICAS as f64));
        engine.show(fixture("sglang-1.0.1"));
        backend.wait_for_total(INPUT, 284_244. * REPLICAS as f64);
        engine.answer("/metrics", 503, "");
        crate::support::wait_until("failed scrapes", || bridge.own_metric(&["target_up"]) == Some(0.));
        bridge.stop();
        assert_eq!(backend.received().iter().find_map(|received| self.breach(received)), None);
        assert_eq!(backend.books().total(QUEUE), Some(334. * REPLICAS as f64));
    }
}

macro_rules! vendors {
    ($($test:ident: $vendor:literal { $($field:ident: $value:expr),* })*) => {
        $(#[test]
        fn $test() {
            Rules { vendor: $vendor, $($field: $value,)* ..USUAL }.a_name_and_a_key_deliver_the_totals();
        })*
    };
}

vendors! {
    datadog: "datadog" { key: ("dd-api-key", "id:secret"), refuses: "cumulative", max_bytes: 500_000 }
    dynatrace: "Dynatrace" { path: "/api/v2/otlp/v1/metrics", key: ("authorization", "Api-Token id:secret"), refuses: "cumulative", max_points: 15_000 }
    new_relic: "new-relic" { key: ("api-key", "id:secret"), max_bytes: 1_000_000 }
    honeycomb: "honeycomb" { key: ("x-honeycomb-team", "id:secret") }
    grafana_cloud: "grafana-cloud" { path: "/otlp/v1/metrics", key: ("authorization", "Basic aWQ6c2VjcmV0"), refuses: "delta", honours_stale_markers: true }
    elastic: "elastic" { key: ("authorization", "ApiKey id:secret"), refuses: "cumulative" }
    splunk: "splunk" { path: "/v2/datapoint/otlp", key: ("x-sf-token", "id:secret"), max_buckets: 30 }
    signoz: "signoz" { key: ("signoz-ingestion-key", "id:secret") }
}

#[test]
fn addresses_come_from_the_preset_and_the_site_not_from_a_stray_variable() {
    let url = |vendor: &str, site: Option<&str>, endpoint: Option<&str>| {
        let mut flags = Flags { state_dir: Some("unused".into()), ..Flags::default() };
        (flags.export.vendor, flags.export.site, flags.export.endpoint) =
            (Some(vendor.into()), site.map(Into::into), endpoint.map(Into::into));
        let variables = [
            ("OTEL_EXPORTER_OTLP_HEADERS", "dd-api-key=k,authorization=k"),
            ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://localhost:1"),
        ];
        let environment: Environment =
            variables.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        Settings::load(&flags, &environment).unwrap().destination.url.to_string()
    };
    assert_eq!(url("datadog", None, None), "https://otlp.datadoghq.com/v1/metrics");
    assert_eq!(url("dynatrace", Some("abc"), None), "https://abc.live.dynatrace.com/api/v2/otlp/v1/metrics");
    assert_eq!(url("grafana-cloud", None, Some("gateway.example/otlp")), "https://gateway.example/otlp/v1/metrics");
    assert_eq!(url("elastic", None, Some("https://es.example/_otlp")), "https://es.example/_otlp/v1/metrics");
    assert_eq!(url("prometheus", None, Some("localhost:9090")), "http://localhost:9090/api/v1/otlp/v1/metrics");
}

#[test]
fn the_key_of_an_overridden_endpoint_does_not_reach_the_vendor() {
    let mut flags = Flags { state_dir: Some("unused".into()), ..Flags::default() };
    flags.export.vendor = Some("newrelic".into());
    let variables = [
        ("OTEL_EXPORTER_OTLP_HEADERS", "API-Key=k,authorization=other"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://localhost:1"),
    ];
    let environment: Environment =
        variables.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    let headers = Settings::load(&flags, &environment).unwrap().destination.headers;
    assert_eq!(headers.iter().map(|header| header.name.as_str()).collect::<Vec<_>>(), ["api-key"]);
}

#[test]
fn what_a_vendor_would_lose_is_refused() {
    let refusal =
        |arguments: &[&str]| finish(bridge(&["check", "--state-dir", "unused", "--vendor"]).args(arguments)).stderr;
    assert!(refusal(&["datadog"]).contains("GENAI_BRIDGE_KEY"));
    assert!(refusal(&["datadog", "--temporality", "cumulative"]).contains("does not take cumulative"));
    assert!(refusal(&["datadog", "--interval", "500ms"]).contains("one point every 1s"));
    assert!(refusal(&["dynatrace", "--protocol", "grpc"]).contains("does not take grpc"));
    assert!(refusal(&["dynatrace"]).contains("--site"));
}
