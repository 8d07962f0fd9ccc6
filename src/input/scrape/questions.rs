//! Asks a server what its page does not tell: its release and its model.
//!
//! An answer may hold the server's API key, so only the one field that the mapping names leaves this file.

use std::time::Duration;

use url::Url;

use super::failure::Failure;
use super::fetch::{Access, Fetcher};
use crate::pipeline::mapping::{Catalog, Question};
use crate::pipeline::plan::{Plan, Profile};
use crate::support::release::Release;
use crate::support::yaml::Period;

/// The page waits for the answers, so that its points have their final attributes.
const TIMEOUT: Period = Period(Duration::from_secs(2));
const LONGEST_ANSWER: usize = 1024;

pub struct Questions {
    release: Option<Question>,
    model: Option<Question>,
}

#[derive(Default)]
pub struct Answers {
    pub release: Option<Release>,
    pub model: Option<String>,
    /// The server was too busy to answer, and may do so later.
    pub release_was_busy: bool,
    pub model_was_busy: bool,
}

impl Questions {
    /// What the settings and the page leave open, and the mapping knows how to ask.
    pub fn about(catalog: &Catalog, plan: &Plan, settings: &Profile) -> Option<Self> {
        let engine = catalog.engines.get(plan.engine.as_ref()?)?;
        let release = engine.ask_release.as_ref().filter(|_| settings.release.is_none());
        let model = engine.ask_model.as_ref().filter(|_| plan.lacks_model && settings.model.is_none());
        release.or(model).map(|_| Self { release: release.cloned(), model: model.cloned() })
    }

    /// `None` if that leaves no question.
    pub fn only(self, release: bool, model: bool) -> Option<Self> {
        let open = Self { release: self.release.filter(|_| release), model: self.model.filter(|_| model) };
        (open.release.is_some() || open.model.is_some()).then_some(open)
    }

    pub async fn ask(&self, fetcher: &Fetcher, page: &Url, access: &Access) -> Answers {
        let ask = async |question: &Option<Question>| match question {
            Some(question) => answer(fetcher, page, access, question).await,
            None => Ok(None),
        };
        let (release, model) = tokio::join!(ask(&self.release), ask(&self.model));
        Answers {
            release_was_busy: release.is_err(),
            model_was_busy: model.is_err(),
            release: release.ok().flatten().and_then(|text| text.parse().ok()),
            model: model.ok().flatten(),
        }
    }
}

/// An error is one that may pass; a server that will not tell gives `None`.
async fn answer(
    fetcher: &Fetcher,
    page: &Url,
    access: &Access,
    question: &Question,
) -> Result<Option<String>, Failure> {
    // Behind a gateway, `/a/metrics` has its `/a/version`.
    let base = page.path().trim_end_matches('/').strip_suffix("/metrics").unwrap_or_default();
    let mut url = page.clone();
    url.set_path(&[base, &question.path].concat());
    url.set_query(None);
    match fetcher.get(&url, access, "application/json", TIMEOUT).await {
        Ok(body) => {
            let json: serde_json::Value = serde_json::from_slice(&body.bytes).unwrap_or_default();
            let field = json.pointer(&question.field).and_then(|field| field.as_str());
            Ok(field.filter(|text| (1..=LONGEST_ANSWER).contains(&text.len())).map(str::to_owned))
        }
        Err(Failure::Status(status)) if !status.is_server_error() => Ok(None),
        Err(failure) => Err(failure),
    }
}
