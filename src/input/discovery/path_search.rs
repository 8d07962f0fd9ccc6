//! Looks for a target's page on the paths that the mappings suggest, if the default path has none.

use http::StatusCode;
use url::Url;

use super::target::Target;
use crate::input::scrape::Failure;
use crate::pipeline::mapping::Catalog;
use crate::pipeline::page::Unreadable;

/// It stays with a path for as long as that has a page.
#[derive(Default)]
pub enum PathSearch {
    #[default]
    OwnPath,
    OtherPath {
        /// Among the paths that the mappings suggest.
        position: usize,
        /// What the target's own path gave.
        own_failure: Failure,
    },
}

impl PathSearch {
    /// Where to ask for the page; `None` for the target's own URL.
    pub fn other_url(&self, target: &Target, catalog: &Catalog) -> Option<Url> {
        let Self::OtherPath { position, .. } = self else { return None };
        target.url_at(catalog.other_paths().nth(*position)?)
    }

    /// Moves on to the next path, and gives `None` if that is to be tried at once.
    /// Otherwise it gives the failure to report, which is that of the target's own path if no other has a page.
    pub fn move_on(&mut self, failure: Failure, target: &Target, catalog: &Catalog) -> Option<Failure> {
        match self {
            Self::OwnPath => match failure {
                Failure::Unreadable(Unreadable::Json) | Failure::Status(StatusCode::NOT_FOUND) => {
                    *self = Self::OtherPath { position: 0, own_failure: failure };
                }
                _ => return Some(failure),
            },
            Self::OtherPath { position, .. } if has_no_page(&failure) => *position += 1,
            Self::OtherPath { .. } => return Some(failure),
        }
        if self.other_url(target, catalog).is_some() {
            return None;
        }
        match std::mem::take(self) {
            Self::OtherPath { own_failure, .. } => Some(own_failure),
            Self::OwnPath => None,
        }
    }
}

fn has_no_page(failure: &Failure) -> bool {
    match failure {
        Failure::Status(status) => status.is_client_error(),
        Failure::Unreadable(unreadable) => *unreadable != Unreadable::CutOff,
        _ => false,
    }
}
