//! Why a request is not taken.

use crate::support::yaml::Size;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("send the receiver's token as `authorization: Bearer ...`")]
    Unauthorised,
    #[error("only OTLP metrics are taken, over gRPC or as a POST to /v1/metrics")]
    NotMetrics,
    #[error("send application/x-protobuf or application/json, plain or with gzip or zstd")]
    Unsupported,
    #[error("the request is larger than receive.max_request ({0}); send smaller batches or raise it")]
    TooLarge(Size),
    #[error("the request has more than {limit} {what}; send smaller batches, for example with `send_batch_max_size`")]
    TooMany { limit: usize, what: &'static str },
    #[error("the request is not valid OTLP: {0}")]
    Malformed(String),
    /// The only one that the sender should try again.
    #[error("{0}; try again")]
    Busy(&'static str),
}

impl From<prost::DecodeError> for Refusal {
    fn from(error: prost::DecodeError) -> Self {
        Self::Malformed(error.to_string())
    }
}
