//! When to ask a server for its release and its model, and what it has answered.

use crate::input::scrape::{Answers, Questions};
use crate::pipeline::TargetState;
use crate::support::release::Release;

/// How often a server that is too busy to answer is asked, for each of its starts. The model gets more tries because
/// counts wait for it: under cumulative temporality a stream with it and one without could both count the same tokens.
const TRIES_FOR_RELEASE: u8 = 3;
const TRIES_FOR_MODEL: u8 = 20;

#[derive(Default)]
pub(super) struct Inquiry {
    /// The engine that the server showed when it was first asked. `None` if it is to be asked anew.
    engine: Option<String>,
    tries: u8,
    release: Option<Release>,
    model: Option<String>,
    awaits_release: bool,
    awaits_model: bool,
}

impl Inquiry {
    pub fn is_about(&self, engine: &str) -> bool {
        self.engine.as_deref() == Some(engine)
    }

    /// Forgets the answers of the process before.
    pub fn begin(&mut self, engine: &str, state: &mut TargetState) {
        *self = Self { engine: Some(engine.to_owned()), awaits_release: true, awaits_model: true, ..Self::default() };
        state.learn(None, None);
    }

    /// Those of the `possible` questions that are still open.
    pub fn open_questions(&mut self, possible: impl FnOnce() -> Option<Questions>) -> Option<Questions> {
        if !self.awaits_release && !self.awaits_model {
            return None;
        }
        let open = possible().and_then(|questions| questions.only(self.awaits_release, self.awaits_model));
        if open.is_none() {
            self.awaits_release = false;
            self.awaits_model = false;
        }
        open
    }

    pub fn learn(&mut self, answers: Answers, state: &mut TargetState) {
        self.tries = self.tries.saturating_add(1);
        self.awaits_release = answers.release_was_busy && self.tries < TRIES_FOR_RELEASE;
        self.awaits_model = answers.model_was_busy && self.tries < TRIES_FOR_MODEL;
        self.release = answers.release.or(self.release.take());
        self.model = answers.model.or(self.model.take());
        state.learn(self.release.clone(), self.model.clone());
    }

    pub fn awaits_model(&self) -> bool {
        self.awaits_model
    }
}
