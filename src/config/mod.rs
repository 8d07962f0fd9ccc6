//! Settings, from flags, the YAML file, `OTEL_*` variables and defaults, in that order of precedence.

mod destination;
mod discovery;
mod endpoint;
mod environment;
mod file;
mod flags;
mod headers;
mod preset;
mod receive;
mod settings;
mod sources;
mod targets;
mod vendors;

pub use environment::Environment;
pub use file::ConfigFile;
pub use flags::{ExportFlags, Flags, TargetFlags, TranslationFlags};
pub use settings::{Listen, Settings, Translation};
pub use targets::TargetDefaults;
pub use vendors::{Vendor, vendors};
