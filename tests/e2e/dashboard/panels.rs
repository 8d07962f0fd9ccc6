//! Runs the dashboard's queries with its variables filled in, as Grafana would.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{DASHBOARD, read};
use crate::peers::Prometheus;

/// Of every range: longer than the test, so a rate times this is all that was counted.
pub const RANGE_SECONDS: f64 = 600.0;

#[derive(Clone)]
pub struct Dashboard<'a> {
    prometheus: &'a Prometheus,
    json: Value,
    variables: BTreeMap<String, String>,
}

impl<'a> Dashboard<'a> {
    /// With every variable as it is on opening.
    pub fn open(prometheus: &'a Prometheus) -> Self {
        let json: Value = serde_json::from_str(&read(DASHBOARD)).unwrap();
        let ranges = ["$__rate_interval", "$__range"].map(|name| (name.to_owned(), format!("{RANGE_SECONDS}s")));
        let mut dashboard = Self { prometheus, json: json.clone(), variables: ranges.into() };
        for variable in json["templating"]["list"].as_array().unwrap() {
            let name = variable["name"].as_str().unwrap();
            dashboard = match (variable["current"]["value"].as_str(), variable["allValue"].as_str()) {
                (Some("$__all"), Some(all)) => dashboard.with(&format!("{{{name}:regex}}"), all),
                (Some("$__all"), None) => dashboard.choosing(name, &dashboard.options(name)),
                (Some(value), _) => dashboard.with(name, value),
                (None, _) => dashboard,
            };
        }
        dashboard
    }

    pub fn with(&self, variable: &str, value: &str) -> Self {
        let mut changed = self.clone();
        changed.variables.insert(format!("${variable}"), value.to_owned());
        changed
    }

    /// Grafana's `regex` format: a backslash before each special character, and nothing done about quotes.
    pub fn choosing(&self, variable: &str, values: &[String]) -> Self {
        let escape = |c: char| if r"\^$*+?.()|[]{}/".contains(c) { format!("\\{c}") } else { c.to_string() };
        let escaped: Vec<String> = values.iter().map(|value| value.chars().map(escape).collect()).collect();
        self.with(&format!("{{{variable}:regex}}"), &format!("({})", escaped.join("|")))
    }

    /// What a variable's `label_values(selector, label)` offers.
    pub fn options(&self, name: &str) -> Vec<String> {
        let variable = self.json["templating"]["list"].as_array().unwrap().iter().find(|each| each["name"] == name);
        let arguments = variable.unwrap()["query"].as_str().unwrap().strip_prefix("label_values(").unwrap();
        let (selector, label) = arguments.trim_end_matches(')').rsplit_once(", ").unwrap();
        self.series(&format!("group by ({label}) ({selector})"), &format!("{{{{{label}}}}}")).into_keys().collect()
    }

    /// Each query's panel, text and legend.
    pub fn queries(&self) -> impl Iterator<Item = [&str; 3]> {
        self.json["panels"].as_array().unwrap().iter().flat_map(|panel| {
            let targets = panel["targets"].as_array().into_iter().flatten();
            targets.map(|target| {
                [&panel["title"], &target["expr"], &target["legendFormat"]].map(|text| text.as_str().unwrap())
            })
        })
    }

    /// By legend, with single spaces.
    pub fn series(&self, query: &str, legend: &str) -> BTreeMap<String, f64> {
        let query = self.variables.iter().fold(query.to_owned(), |query, (name, value)| query.replace(name, value));
        let named = |series: &Value| {
            let words = legend.split(' ').filter_map(|word| match word.strip_prefix("{{") {
                Some(label) => series["metric"][label.trim_end_matches('}')].as_str(),
                None => Some(word),
            });
            (words.collect::<Vec<_>>().join(" "), series["value"][1].as_str().unwrap().parse().unwrap())
        };
        let result = self.prometheus.query(&query);
        let series: BTreeMap<_, _> = result.iter().map(named).collect();
        assert_eq!(series.len(), result.len(), "two lines have one legend: {query}");
        series
    }

    /// The panel shows these lines and no others, each within 2% of its value times `scale`.
    #[track_caller]
    pub fn shows(&self, title: &str, scale: f64, expected: &[(&str, f64)]) {
        let queries: Vec<_> = self.queries().filter(|[each, ..]| each.split(", p$").next() == Some(title)).collect();
        assert!(!queries.is_empty(), "there is no panel `{title}`");
        let shown: BTreeMap<_, _> = queries.iter().flat_map(|[_, query, legend]| self.series(query, legend)).collect();
        let is_shown = |(legend, value): &(&str, f64)| {
            shown.get(*legend).is_some_and(|shown| (shown - value * scale).abs() <= value * scale * 0.02)
        };
        assert!(shown.len() == expected.len() && expected.iter().all(is_shown), "{title}: {shown:?}, not {expected:?}");
    }
}
