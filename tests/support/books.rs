//! Keeps what a strict backend would, and notes each breach of the OTLP data model. It uses none of the bridge's code.

use std::collections::{BTreeMap, BTreeSet};

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use serde_json::Value;

pub type Attributes = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stream {
    pub name: String,
    pub instance: String,
    pub attributes: Attributes,
    /// `gauge`, `delta` or `cumulative`.
    pub kind: &'static str,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Point {
    pub start: u64,
    pub time: u64,
    /// A histogram's count. `None` with the no-recorded-value flag.
    pub value: Option<f64>,
    pub sum: Option<f64>,
    pub bounds: Vec<f64>,
    pub buckets: Vec<f64>,
}

#[derive(Clone, Default)]
pub struct Books {
    pub streams: BTreeMap<Stream, Vec<Point>>,
    /// The latest attributes of each instance's resource.
    pub resources: BTreeMap<String, Attributes>,
    pub faults: BTreeSet<String>,
    /// Points that arrived a second time, unchanged.
    pub repeats: usize,
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn number(value: &Value) -> Option<f64> {
    text(value).parse().ok()
}

fn attributes(holder: &Value) -> Attributes {
    let value = |attribute: &Value| text(attribute["value"].as_object().unwrap().values().next().unwrap());
    list(&holder["attributes"]).iter().map(|attribute| (text(&attribute["key"]), value(attribute))).collect()
}

impl Books {
    /// From OTLP/JSON with one request a line.
    pub fn from_lines(lines: &str) -> Self {
        let mut books = Self::default();
        lines.lines().for_each(|line| books.enter_json(&serde_json::from_str(line).unwrap()));
        books
    }

    pub fn enter(&mut self, request: &ExportMetricsServiceRequest) {
        self.enter_json(&serde_json::to_value(request).unwrap());
    }

    pub fn enter_json(&mut self, request: &Value) {
        for group in list(&request["resourceMetrics"]) {
            let resource = attributes(&group["resource"]);
            if !resource.contains_key("service.name") || !resource.contains_key("service.instance.id") {
                self.faults.insert(format!("a resource lacks its name or id: {resource:?}"));
            }
            let instance = resource.get("service.instance.id").cloned().unwrap_or_default();
            for metric in list(&group["scopeMetrics"]).iter().flat_map(|scope| list(&scope["metrics"])) {
                self.enter_metric(&instance, metric);
            }
            self.resources.insert(instance, resource);
        }
    }

    fn enter_metric(&mut self, instance: &str, metric: &Value) {
        let shapes = ["gauge", "sum", "histogram", "exponentialHistogram", "summary"];
        let shape = shapes.into_iter().find(|shape| metric[shape].is_object()).unwrap();
        let (name, data) = (text(&metric["name"]), &metric[shape]);
        let kind = match shape {
            "gauge" => "gauge",
            _ if data["aggregationTemporality"] == 1 => "delta",
            _ => "cumulative",
        };
        if list(&data["dataPoints"]).is_empty() {
            self.faults.insert(format!("{name} has no points"));
        }
        for raw in list(&data["dataPoints"]) {
            let nanos = |key: &str| text(&raw[key]).parse().unwrap_or(0);
            let numbers = |key: &str| list(&raw[key]).iter().filter_map(number).collect();
            let value = ["count", "asInt", "asDouble"].into_iter().find_map(|key| number(&raw[key])).unwrap_or(0.0);
            let point = Point {
                start: nanos("startTimeUnixNano"),
                time: nanos("timeUnixNano"),
                value: (raw["flags"] != 1).then_some(value),
                sum: number(&raw["sum"]),
                bounds: numbers("explicitBounds"),
                buckets: numbers("bucketCounts"),
            };
            let stream =
                Stream { name: name.clone(), instance: instance.to_owned(), attributes: attributes(raw), kind };
            let points = self.streams.entry(stream).or_default();
            if points.iter().rev().take_while(|known| known.time >= point.time).any(|known| *known == point) {
                self.repeats += 1;
                continue;
            }
            let faults = breaches(shape, kind, data["isMonotonic"] == true, points.last(), &point);
            self.faults.extend(faults.into_iter().map(|fault| format!("{name}: {fault}")));
            points.push(point);
        }
    }

    /// The streams with this name whose attributes, or whose resource's, include `having`.
    pub fn select(&self, name: &str, having: &[(&str, &str)]) -> Vec<(&Stream, &Vec<Point>)> {
        let has = |stream: &Stream, key: &str, value: &str| {
            stream.attributes.get(key).or(self.resources[&stream.instance].get(key)).is_some_and(|each| each == value)
        };
        let fits = |stream: &Stream| stream.name == name && having.iter().all(|(key, value)| has(stream, key, value));
        self.streams.iter().filter(|(stream, _)| fits(stream)).collect()
    }

    /// The points of the only stream with this name.
    #[track_caller]
    pub fn points(&self, name: &str) -> &[Point] {
        match self.select(name, &[])[..] {
            [(_, points)] => points,
            ref others => panic!("{name} has {} streams", others.len()),
        }
    }

    /// Gauges: the latest values, added. Others: all that was counted, across restarts.
    pub fn total(&self, name: &str) -> Option<f64> {
        self.total_of(name, &[])
    }

    pub fn total_of(&self, name: &str, having: &[(&str, &str)]) -> Option<f64> {
        self.add_up(name, having, |point| point.value)
    }

    pub fn sum_of(&self, name: &str, having: &[(&str, &str)]) -> Option<f64> {
        self.add_up(name, having, |point| point.sum)
    }

    /// What a user would bill: deltas added, and cumulative streams as Prometheus reads them. There a stream's first
    /// point is a baseline, a rise counts, and after a fall the whole value counts. Start times mean nothing.
    pub fn billed(&self, name: &str) -> f64 {
        self.billed_of(name, &[])
    }

    pub fn billed_of(&self, name: &str, having: &[(&str, &str)]) -> f64 {
        let mut billed = 0.0;
        for (stream, points) in self.select(name, having) {
            let values: Vec<f64> = points.iter().filter_map(|point| point.value).collect();
            if stream.kind == "delta" {
                billed += values.iter().sum::<f64>();
                continue;
            }
            for pair in values.windows(2) {
                billed += if pair[1] >= pair[0] { pair[1] - pair[0] } else { pair[1] };
            }
        }
        billed
    }

    fn add_up(&self, name: &str, having: &[(&str, &str)], read: fn(&Point) -> Option<f64>) -> Option<f64> {
        let of_stream = |(stream, points): (&Stream, &Vec<Point>)| -> f64 {
            let values = points.iter().filter_map(|point| Some((point.start, read(point)?)));
            match stream.kind {
                "gauge" => points.last().and_then(read).unwrap_or(0.0),
                "delta" => values.map(|(_, value)| value).sum(),
                _ => values
                    .fold(BTreeMap::new(), |mut last, (start, value)| {
                        last.insert(start, value);
                        last
                    })
                    .values()
                    .sum(),
            }
        };
        self.select(name, having).into_iter().map(of_stream).reduce(|a, b| a + b)
    }

    #[track_caller]
    pub fn assert_sound(&self) {
        assert!(self.faults.is_empty(), "{:#?}", self.faults);
    }
}

fn breaches(shape: &str, kind: &str, monotonic: bool, last: Option<&Point>, point: &Point) -> Vec<&'static str> {
    let is_histogram = shape == "histogram" && point.value.is_some();
    let buckets_agree =
        Some(point.buckets.iter().sum()) == point.value && point.buckets.len() == point.bounds.len() + 1;
    let counts = (monotonic || is_histogram) && point.value.is_some();
    let fell = |last: &Point| {
        point.value < last.value
            || (last.bounds == point.bounds && last.buckets.iter().zip(&point.buckets).any(|(a, b)| b < a))
    };
    let rules = [
        (
            is_histogram && !(buckets_agree && point.bounds.is_sorted_by(|a, b| a < b)),
            "buckets, bounds and count disagree",
        ),
        (is_histogram && point.value == Some(0.0) && point.sum.is_some_and(|sum| sum != 0.0), "a sum without a count"),
        (counts && point.value < Some(0.0), "a negative count"),
        (kind != "gauge" && !(0 < point.start && point.start <= point.time), "the start is missing or after the point"),
        (last.is_some_and(|last| point.time <= last.time), "points out of order"),
        (kind == "delta" && last.is_some_and(|last| point.start < last.time), "deltas overlap"),
        (
            kind == "cumulative" && counts && last.is_some_and(|last| last.start == point.start && fell(last)),
            "a total fell but kept its start",
        ),
    ];
    rules.into_iter().filter(|(broken, _)| *broken).map(|(_, fault)| fault).collect()
}
