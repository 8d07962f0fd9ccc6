//! Why a plan is as it is, for `inspect`.

use std::collections::BTreeSet;

use serde::Serialize;

use super::signs::Due;
use crate::pipeline::mapping::Role;
use crate::pipeline::page::Kind;

#[derive(Debug, Default)]
pub struct Report {
    pub detected_because: String,
    pub model: Option<String>,
    pub role: Option<Role>,
    /// The releases that fit the page, in words.
    pub releases: String,
    pub findings: Vec<Finding>,
    /// Families that no instrument comes from.
    pub unmapped: Vec<String>,
    /// Those of them that the mapping does not know either.
    pub unknown: Vec<String>,
    /// Labels that no rule mentions, whose series were added together.
    pub added_away: BTreeSet<String>,
}

/// One instrument, or one part of it where its sources stand side by side.
#[derive(Debug, Serialize)]
pub struct Finding {
    pub engine: String,
    pub instrument: String,
    /// The attributes that set this part apart, such as `gen_ai.token.type=input`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub part: String,
    pub status: Status,
    /// The family on the page.
    pub source: Option<String>,
    /// The families that the mapping looks for.
    pub looked_for: Vec<String>,
    /// The types that they may have.
    #[serde(skip)]
    pub kinds: &'static [Kind],
    pub reason: String,
    pub notes: Vec<String>,
    /// The labels that its rule rests on, and that the family on the page lacks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missing_labels: Vec<String>,
    /// When `MissingOnceUsed` and `missing_labels` become faults.
    #[serde(skip)]
    pub due: Due,
}

impl Finding {
    /// What is wrong with the family on the page, if anything.
    pub fn fault(&self) -> Option<String> {
        if self.status == Status::WrongType {
            return Some(self.reason.clone());
        }
        let family = self.source.as_ref().filter(|_| !self.missing_labels.is_empty())?;
        Some(format!("`{family}` lacks the label `{}`", self.missing_labels.join("` or `")))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Mapped,
    /// It has no samples yet.
    Waiting,
    Missing,
    /// Missing if the page shows a finished request, otherwise waiting.
    MissingOnceUsed,
    /// The page has its family, with a type that cannot give it.
    WrongType,
    /// Its only source is an approximation, and those are off.
    Approximate,
    /// Switched off, or not this target's to give.
    Withheld,
    Unavailable,
}
