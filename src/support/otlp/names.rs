//! The attribute names that the bridge itself sets or reads.

pub const PROVIDER: &str = "gen_ai.provider.name";
pub const MODEL: &str = "gen_ai.request.model";
pub const OPERATION: &str = "gen_ai.operation.name";
pub const ROLE: &str = "inference.role";
pub const ERROR_TYPE: &str = "error.type";
pub const OVERFLOW: &str = "otel.metric.overflow";
pub const EPOCH: &str = "genai_bridge.epoch";

pub const SERVICE_NAME: &str = "service.name";
pub const SERVICE_INSTANCE: &str = "service.instance.id";
pub const SERVICE_VERSION: &str = "service.version";

pub const PRODUCT: &str = env!("CARGO_PKG_NAME");
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const SCHEMA_URL: &str = "https://opentelemetry.io/schemas/1.41.1";
