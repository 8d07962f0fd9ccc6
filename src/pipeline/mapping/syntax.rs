//! The syntax of a mapping file. The comments here become the descriptions of its JSON Schema.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::condition::{Condition, Filter};
use crate::support::release::Release;
use crate::support::yaml::OneOrMany;

pub type LabelRules = IndexMap<String, LabelRule>;

/// Describes an engine, or changes a known one: `labels`, `rules` and `hints` merge by key, and other keys replace.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "genai-bridge mapping")]
pub struct MappingFile {
    /// The value of `gen_ai.provider.name`.
    pub engine: Option<String>,
    /// What the engine's family names start with. `:` and `_` match each other.
    pub prefixes: Option<OneOrMany<String>>,
    /// How to recognise a page whose families have no prefix.
    pub unprefixed: Option<Unprefixed>,
    /// `true` if its families never repeat another engine's figures, so that both are read where a page has both.
    pub shares_pages: Option<bool>,
    /// Deployments in which the engine's page differs from the usual one.
    pub variants: Option<Vec<Variant>>,
    /// Pages that only repeat other servers' figures.
    pub reject: Option<Vec<Rejection>>,
    /// How to recognise this engine's workers, whose pages show another engine's families.
    pub workers: Option<Workers>,
    /// Signs of a disaggregated worker. A target that has counted one of these and has no role gets a warning.
    pub needs_role_when: Option<OneOrMany<Condition>>,
    /// How to tell a prefill or decode worker from its counts.
    pub disaggregation: Option<Disaggregation>,
    /// How to tell from request counts that a server generates nothing.
    pub embeddings: Option<Embeddings>,
    /// Any of these, above zero, shows a finished request.
    pub used_when: Option<OneOrMany<Condition>>,
    /// Any of these shows a server that has all its families from the start.
    pub complete_when: Option<OneOrMany<Condition>>,
    /// Known families that no rule reads. They show which releases fit a page, and are never taken for a renamed source.
    pub landmarks: Option<IndexMap<String, Landmark>>,
    /// The labels that rules rest on. A page without one of them raises the alarm.
    pub expected_labels: Option<Vec<ExpectedLabel>>,
    /// What tells one process of the engine from another, besides `process_start_time_seconds` and `_created` times.
    pub identity: Option<ProcessIdentity>,
    /// Where the server tells its release.
    pub ask_release: Option<Question>,
    /// Where the server tells its model, for pages that name none.
    pub ask_model: Option<Question>,
    /// The path to try next after the default path answers 404 or JSON.
    pub path: Option<String>,
    /// Advice for a target that answers with this HTTP status; `200` is for a page without engine families.
    pub hints: IndexMap<String, String>,
    /// Families that passthrough leaves out.
    pub never_pass: Option<OneOrMany<String>>,
    /// What each label means, in every family.
    pub labels: LabelRules,
    /// Where each instrument comes from.
    pub rules: IndexMap<String, Rule>,
    /// New instruments, and changes to known ones for all engines.
    pub instruments: IndexMap<String, InstrumentEntry>,
    /// Run by `genai-bridge check`.
    pub examples: Vec<Example>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct InstrumentEntry {
    pub kind: Option<InstrumentKind>,
    pub unit: Option<String>,
    pub description: Option<String>,
    /// Left to the one server that answers the client, so that a request counts once.
    pub client_facing: Option<bool>,
    /// Not exported for a target that generates nothing, such as one that only embeds.
    pub generative: Option<bool>,
    /// A point with these attribute values also gets `error.type`.
    pub error_when: Option<BTreeMap<String, String>>,
    /// `false` switches the instrument off.
    pub enabled: Option<bool>,
    /// The name to export it under.
    pub rename: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum InstrumentKind {
    Counter,
    Gauge,
    Histogram,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    /// Among sources with the same `attributes`, the first that the page has wins.
    pub from: Option<OneOrMany<Source>>,
    /// `false` switches the instrument off for this engine.
    pub enabled: Option<bool>,
    /// The name to export it under, for this engine.
    pub rename: Option<String>,
    /// Shown by `inspect`.
    pub note: Option<String>,
}

impl Rule {
    pub fn sources(&self) -> &[Source] {
        self.from.as_deref().unwrap_or_default()
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Source {
    /// The name after the prefix. A counter matches with and without `_total`.
    pub family: String,
    /// `true` if the name is complete and takes no prefix.
    #[serde(default)]
    pub absolute: bool,
    /// For a counter, what to count from a family that is not one.
    pub take: Option<Take>,
    /// Only the series with these label values.
    #[serde(default, rename = "where")]
    pub filter: Filter,
    /// Label rules for this source alone.
    #[serde(default)]
    pub labels: LabelRules,
    /// Attributes to set on every point.
    #[serde(default)]
    pub attributes: BTreeMap<String, String>,
    /// Multiplies values, sums and bounds: 0.001 turns milliseconds into seconds.
    pub scale: Option<f64>,
    /// Takes out as many samples of zero as this bucket of another histogram counts.
    pub minus_zeros: Option<Bucket>,
    /// For a counter, another family whose series are added to this one's.
    pub plus: Option<String>,
    /// For a counter, series that are not exported while they are zero.
    pub omit_zero: Option<OmitZero>,
    /// The first release known to have it.
    pub since: Option<Release>,
    /// The last release known to have it.
    pub until: Option<Release>,
    /// The name means something else in other releases: use it only when the release is known and in range.
    #[serde(default)]
    pub needs_release: bool,
    #[serde(default)]
    pub appears: Appears,
    /// With `appears: after_request`: only some requests bring it, and any of these shows that one of them has come.
    #[serde(default)]
    pub appears_once: Vec<Ratio>,
    /// Used only with `approximations: true`.
    #[serde(default)]
    pub approximate: bool,
    /// Approximate only on workers with these roles.
    #[serde(default)]
    pub approximate_on: OneOrMany<Role>,
    /// The roles that export it, in place of the default. A target without a role always does.
    pub roles: Option<OneOrMany<Role>>,
    /// Shown by `inspect`.
    pub note: Option<String>,
}

impl Source {
    /// Whether every release that has served a request has it.
    pub fn is_always_there(&self) -> bool {
        self.since.is_none() && self.until.is_none() && !self.approximate && self.appears <= Appears::AfterRequest
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Take {
    /// The `_sum` of a histogram or summary.
    Sum,
    /// The `_count` of a histogram or summary.
    Count,
    /// A running total that is typed as a gauge.
    Gauge,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Appears {
    /// On every page.
    #[default]
    AtStart,
    /// By the time that a request has finished.
    AfterRequest,
    /// After something that may never happen, such as a preemption.
    AfterEvent,
    /// Only with a flag or in some deployments.
    Optionally,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Prefill,
    Encode,
    Decode,
    Worker,
    // A server that answers its clients itself, whatever its page suggests. Its points get no `inference.role`.
    None,
}

impl Role {
    pub const ALL: [Self; 5] = [Self::Prefill, Self::Encode, Self::Decode, Self::Worker, Self::None];

    pub fn name(self) -> &'static str {
        match self {
            Self::Prefill => "prefill",
            Self::Encode => "encode",
            Self::Decode => "decode",
            Self::Worker => "worker",
            Self::None => "none",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|role| role.name().eq_ignore_ascii_case(name))
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Bucket {
    pub family: String,
    pub le: f64,
}

/// Exactly one of `rename`, `rank`, `replica` and `drop`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LabelRule {
    /// Becomes this attribute.
    pub rename: Option<String>,
    /// Tells apart workers with different requests. Gauges keep it as this integer attribute; counts are added.
    pub rank: Option<String>,
    /// Tells apart copies of one figure, which count once.
    pub replica: Option<ReplicaReducer>,
    /// Is left out, and the series are added, gauges too.
    pub drop: Option<DropReducer>,
    /// With `rename`: new values for old. The first match wins, `2*` matches a start, and `""` is no label.
    pub values: IndexMap<String, String>,
    /// With `rename`: the attribute's type.
    #[serde(rename = "type")]
    pub value_type: ValueType,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ReplicaReducer {
    Max,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DropReducer {
    Sum,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ValueType {
    #[default]
    String,
    Boolean,
    Integer,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Landmark {
    pub since: Option<Release>,
    pub until: Option<Release>,
    /// An idle server may show it before any family that a rule reads.
    pub before_sources: bool,
}

/// Holds if `count` is more than `above` times `per`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ratio {
    pub count: Condition,
    pub per: Condition,
    pub above: f64,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OmitZero {
    /// The series whose zero would be mistaken for a measurement.
    #[serde(rename = "where")]
    pub filter: Filter,
    /// Shows a server that does measure it.
    pub unless: Option<Condition>,
}

/// It applies to the sources that rename, rank, merge or filter by the label.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExpectedLabel {
    pub label: String,
    /// The families that have it, as their sources name them. Default: all that take the prefix.
    pub families: Option<OneOrMany<String>>,
    /// The families that do not.
    #[serde(default)]
    pub except: OneOrMany<String>,
    /// The first release known to have it.
    pub since: Option<Release>,
    /// Only some deployments have it, so it is missed only where an unknown label seems to have taken its place.
    #[serde(default)]
    pub optional: bool,
}

/// It applies to a page with one of `prefixes`, if given, on which `when` holds, if given.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Variant {
    pub prefixes: Option<OneOrMany<String>>,
    pub when: Option<Condition>,
    /// Rules for the labels that it adds.
    pub labels: LabelRules,
    /// The only instruments that may count as missing.
    pub expects: Option<Vec<String>>,
    /// The histograms' sums are estimates, and are not exported.
    pub estimated_sums: bool,
    /// The series that client-facing instruments come from, where a request is counted in several.
    pub client_facing_where: Filter,
    /// Copies of a figure differ in more labels than those with `replica`, so they cannot be matched with each
    /// other. Of the series with one `rank`, only those with the lowest `replica` labels count.
    pub first_replicas_only: bool,
    /// Families that mean something else here, and give nothing.
    pub ignores: OneOrMany<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Disaggregation {
    /// A server is a candidate only if it has a series of one of these.
    pub connectors: Vec<Connector>,
    /// Counts prompt tokens whose cache came from outside the engine, by transfer or from offloading.
    pub loaded_tokens: Option<Condition>,
    /// Counts all prompt tokens, of which a decode worker loads nearly all.
    pub prompt_tokens: Option<Condition>,
    /// Counts generated tokens, with the labels of `answer_tokens`. A server that has none is no prefill worker.
    pub generated_tokens: Option<Condition>,
    /// The histogram of the tokens in each answer.
    pub answer_tokens: Condition,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Connector {
    /// Counts transfers of the KV cache.
    pub transfers: Condition,
    /// Its other families. A page that has one of them without `transfers` raises the alarm.
    #[serde(default)]
    pub shown_by: OneOrMany<Condition>,
    /// `true` if the worker that sends counts them, and not the one that receives.
    #[serde(default)]
    pub counted_by_sender: bool,
}

/// Things that are fixed when the engine starts. Family names are those after the prefix.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProcessIdentity {
    /// A gauge that gives the start, in seconds since 1970.
    pub start: Option<String>,
    /// A response header that differs from one start to the next.
    pub header: Option<String>,
    /// Gauges whose values differ from one start to the next.
    pub gauges: OneOrMany<String>,
    /// For each label that holds a process id, the families that have it.
    pub labels: IndexMap<String, OneOrMany<String>>,
}

impl ProcessIdentity {
    pub fn families(&self) -> impl Iterator<Item = &String> {
        self.start.iter().chain(self.gauges.iter()).chain(self.labels.values().flat_map(|families| families.iter()))
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Unprefixed {
    /// All must hold.
    pub when: OneOrMany<Condition>,
    /// If given, one of these must hold too.
    pub any: Option<Vec<Condition>>,
    /// None may hold. They show another server that uses the same names.
    #[serde(default)]
    pub unless: OneOrMany<Condition>,
    /// The only instruments that may count as missing on such a page.
    pub expects: Option<Vec<String>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rejection {
    pub when: Condition,
    /// What the page is, and what to scrape instead.
    pub say: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Workers {
    /// Any of these shows a worker.
    pub when: OneOrMany<Condition>,
    /// The first that holds gives the role; otherwise it is `worker`.
    #[serde(default)]
    pub roles: Vec<RoleSign>,
    /// Rules for the labels that the worker adds to the engine's families.
    #[serde(default)]
    pub labels: LabelRules,
    /// The only instruments that may count as missing on a worker.
    pub expects: Option<Vec<String>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RoleSign {
    pub when: Condition,
    pub role: Role,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Embeddings {
    /// Counts embedding requests.
    pub when: Condition,
    /// Counts the requests of other operations that generate nothing, by the operation's name.
    #[serde(default)]
    pub others: IndexMap<String, Condition>,
    /// Counts generating requests.
    pub unless: Condition,
}

impl Embeddings {
    /// Each operation that generates nothing, and what counts its requests.
    pub fn operations(&self) -> impl Iterator<Item = (&str, &Condition)> {
        let others = self.others.iter().map(|(name, condition)| (name.as_str(), condition));
        [("embeddings", &self.when)].into_iter().chain(others)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Question {
    /// On the target's own address; the answer is JSON.
    pub path: String,
    /// A JSON pointer into the answer, such as `/data/0/id`.
    pub field: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Example {
    pub page: String,
    pub release: Option<Release>,
    pub role: Option<Role>,
    /// Each instrument's value or count, added over its points.
    #[serde(default)]
    pub gives: IndexMap<String, f64>,
    /// Instruments that must not come out.
    #[serde(default)]
    pub lacks: OneOrMany<String>,
    /// Instruments that must raise the alarm.
    #[serde(default)]
    pub misses: OneOrMany<String>,
}
