//! Asks a server what its page does not tell: its release and its model.
//!
//! An answer may hold the server's API key, so only the one field that the mapping names leaves this file.

use std::time::Duration;

use serde_json::Value;
use tracing::warn;
use url::{Position, Url};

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
    /// Where engines have their pages, apart from `/metrics`.
    page_paths: Vec<String>,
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
        release.or(model)?;
        let page_paths = catalog.other_paths().map(str::to_owned).collect();
        Some(Self { release: release.cloned(), model: model.cloned(), page_paths })
    }

    /// `None` if that leaves no question.
    pub fn only(self, release: bool, model: bool) -> Option<Self> {
        let open = Self { release: self.release.filter(|_| release), model: self.model.filter(|_| model), ..self };
        (open.release.is_some() || open.model.is_some()).then_some(open)
    }

    pub async fn ask(&self, fetcher: &Fetcher, page: &Url, access: &Access) -> Answers {
        let release = async {
            let Some(question) = &self.release else { return Ok(None) };
            let answer = fetch(fetcher, &self.url_of(question, page), access).await?;
            Ok::<_, Failure>(text_at(&answer, &question.field).and_then(|text| text.parse().ok()))
        };
        let model = async {
            let Some(question) = &self.model else { return Ok(None) };
            if let Some(model) = model_in_query(page) {
                return Ok(Some(model));
            }
            let answer = fetch(fetcher, &self.url_of(question, page), access).await?;
            let model = only_model(&answer, &question.field);
            if model.is_none() && text_at(&answer, &question.field).is_some() {
                warn!(
                    "{} lists several models and its page names none, so its points have no model; \
                     set the target's `model`, or scrape each model with `?model=`",
                    &page[Position::BeforeHost..Position::AfterPort]
                );
            }
            Ok::<_, Failure>(model.map(str::to_owned))
        };
        let (release, model) = tokio::join!(release, model);
        Answers {
            release_was_busy: release.is_err(),
            model_was_busy: model.is_err(),
            release: release.ok().flatten(),
            model: model.ok().flatten(),
        }
    }

    /// Behind a gateway, `/a/metrics` has its `/a/version`.
    fn url_of(&self, question: &Question, page: &Url) -> Url {
        let path = page.path().trim_end_matches('/');
        let mut endings = self.page_paths.iter().map(String::as_str).chain(["/metrics"]);
        let base = endings.find_map(|ending| path.strip_suffix(ending)).unwrap_or_default();
        let mut url = page.clone();
        url.set_path(&[base, &question.path].concat());
        url.set_query(None);
        url
    }
}

/// An error is one that may pass; a server that will not tell gives `null`.
async fn fetch(fetcher: &Fetcher, url: &Url, access: &Access) -> Result<Value, Failure> {
    match fetcher.get(url, access, "application/json", TIMEOUT).await {
        Ok(body) => Ok(serde_json::from_slice(&body.bytes).unwrap_or_default()),
        Err(Failure::Status(status)) if !status.is_server_error() => Ok(Value::Null),
        Err(failure) => Err(failure),
    }
}

fn is_usable(text: &str) -> bool {
    (1..=LONGEST_ANSWER).contains(&text.len())
}

fn text_at<'a>(answer: &'a Value, pointer: &str) -> Option<&'a str> {
    answer.pointer(pointer)?.as_str().filter(|text| is_usable(text))
}

/// A server of several models gives the page of the one that `?model=` names.
fn model_in_query(page: &Url) -> Option<String> {
    let (_, model) = page.query_pairs().find(|(name, _)| name == "model")?;
    is_usable(&model).then(|| model.into_owned())
}

/// A pointer to the first entry of a list stands for the list's only model, because the page may be that of any entry.
/// Adapters, which name that model as their `parent`, are not further models.
fn only_model<'a>(answer: &'a Value, pointer: &str) -> Option<&'a str> {
    let steps: Vec<&str> = pointer.split('/').collect();
    let Some(index) = steps.iter().position(|step| *step == "0") else { return text_at(answer, pointer) };
    let entries = answer.pointer(&steps[..index].join("/"))?.as_array()?;
    let field: String = steps[index + 1..].iter().map(|step| format!("/{step}")).collect();
    let base = entries.iter().find(|entry| text_at(entry, "/parent").is_none()).or(entries.first())?;
    let model = text_at(base, &field)?;
    let belongs = |entry| text_at(entry, &field) == Some(model) || text_at(entry, "/parent") == Some(model);
    entries.iter().all(belongs).then_some(model)
}
