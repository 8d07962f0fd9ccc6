//! The OTLP wire format.
//!
//! Engine metrics are written straight to protobuf by the [`Encoder`]. Whatever is rare (JSON, merging, splitting)
//! decodes those bytes into the generated types.

mod attributes;
mod encoder;
mod json;
pub mod names;
mod points;
mod tally;

pub use attributes::{Attributes, Value, string_attribute};
pub use encoder::{Description, Encoder, Form, MetricBytes, Numbers, Point, Scope, StreamBytes, resource_bytes};
pub use json::to_json;
pub use opentelemetry_proto::tonic::collector::metrics::v1::{
    ExportMetricsServiceRequest as Request, ExportMetricsServiceResponse as Response,
};
pub use opentelemetry_proto::tonic::common::v1 as common;
pub use opentelemetry_proto::tonic::metrics::v1 as proto;
pub use points::{AnyPoint, FlatPoint, Nature, decode_points, flatten, nest};
pub use tally::{Row, Tally};

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Deserialize, schemars::JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Temporality {
    #[default]
    Cumulative,
    Delta,
}

/// The data point flag for a series that has ended.
pub const NO_RECORDED_VALUE: u32 = 1;

/// A request with its resources left encoded.
#[derive(prost::Message)]
pub struct Envelope {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub resources: Vec<bytes::Bytes>,
}
