//! The places that targets are learned from.

mod allocator;
mod files;
mod groups;
mod http;
mod kubernetes;
mod running;
mod tracker;

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::Notify;

pub use allocator::Allocator;
pub use files::{FileVersion, file_version};
pub use http::Poll;
pub use kubernetes::Watch;
pub(super) use running::Running;

use crate::support::net::without_secrets;

/// Each has the keys of the pod labels that become resource attributes.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Kubernetes(Watch, Vec<String>),
    /// A file, or a pattern for several.
    Files(PathBuf, Vec<String>),
    Http(Poll, Vec<String>),
}

impl Source {
    pub(super) fn start(self, changed: &Arc<Notify>) -> Running {
        match self {
            Self::Kubernetes(watch, labels) => Running::start(watch.name(), changed, |feed| watch.run(labels, feed)),
            Self::Files(pattern, labels) => {
                Running::start(pattern.display().to_string(), changed, |feed| files::run(pattern, labels, feed))
            }
            Self::Http(poll, labels) => {
                Running::start(without_secrets(&poll.url), changed, |feed| poll.run(labels, feed))
            }
        }
    }
}
