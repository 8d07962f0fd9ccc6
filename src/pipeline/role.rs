//! Tells from its counts whether a server is a prefill worker, a decode worker, or neither.
//!
//! A prefill worker is asked for one token, and a decode worker then counts the same request again. While a page
//! could be either a prefill worker's or a whole server's, its counts wait: a later page holds all that this one does.

use super::page::Page;
use super::plan::{AnswerSeries, CountedRole, RoleSigns};

/// Fewer answers than this may be a warm-up or a health check, and no sign of what the server is for.
const ANSWERS_TO_TELL: f64 = 10.0;

#[derive(Clone, Copy, Default)]
struct Answers {
    all: f64,
    one_token: f64,
}

impl Answers {
    fn read(signs: &RoleSigns, page: &Page) -> Self {
        let mut answers = Self::default();
        for series in &signs.answers {
            let more = Self::of_series(series, page);
            answers.all += more.all;
            answers.one_token += more.one_token;
        }
        answers
    }

    fn of_series(series: &AnswerSeries, page: &Page) -> Self {
        let Some(all) = page.value(series.slot).filter(|count| count.is_finite()) else { return Self::default() };
        // Embeddings have no tokens at all, and so fall in the same bucket as answers of one.
        if series.generated_tokens.is_some_and(|slot| page.value(slot) == Some(0.0)) {
            return Self { all, one_token: 0.0 };
        }
        let one_token = match series.bound_of_one {
            Some(position) => page.buckets(series.slot, position + 1)[position],
            // Each longer answer adds at least one token more than the count, which gives a lower limit.
            None => page.sum(series.slot).map(|tokens| 2.0 * all - tokens),
        };
        Self { all, one_token: one_token.unwrap_or(0.0).max(0.0) }
    }

    /// All of them, if the server has restarted since `earlier`.
    fn since(self, earlier: Self) -> Self {
        if self.all < earlier.all || self.one_token < earlier.one_token {
            return self;
        }
        Self { all: self.all - earlier.all, one_token: self.one_token - earlier.one_token }
    }

    fn nine_in_ten_have_one_token(self) -> bool {
        self.all > 0.0 && 10.0 * self.one_token >= 9.0 * self.all
    }

    fn most_are_longer(self) -> bool {
        2.0 * self.one_token < self.all
    }

    fn are_enough(self) -> bool {
        self.all >= ANSWERS_TO_TELL
    }

    fn are_a_prefill_workers(self) -> bool {
        self.are_enough() && self.nine_in_ten_have_one_token()
    }
}

#[derive(Default)]
pub(super) struct RoleReading {
    pub role: CountedRole,
    /// Whether the page's counts must wait for a later page.
    pub must_wait: bool,
    /// Whether the page also fits another role, so that only a setting can make the totals sure.
    pub is_in_doubt: bool,
    /// Whether the process had another role before, under which some of its counts were left to other workers.
    pub ends_a_role: bool,
}

#[derive(Default)]
pub(super) struct RoleReader {
    /// As on the last page that told a role, and whose counts did not wait.
    answers: Answers,
    role: CountedRole,
    /// Whether the process has given many longer answers from caches that it received. Short ones, such as health
    /// checks, then never make it a prefill worker.
    has_decoded: bool,
    /// Whether it was a prefill worker before its answers fell. That is mostly a restart, but may be a partial page.
    was_prefill: bool,
}

impl RoleReader {
    pub fn read(&mut self, signs: &RoleSigns, page: &Page) -> RoleReading {
        if !self.can_tell_role(signs) {
            // Some connectors show no families, so this may be a prefill worker as well as a classifier.
            let is_in_doubt = each_series(signs, page).any(Answers::are_a_prefill_workers);
            return RoleReading { is_in_doubt, ..RoleReading::default() };
        }
        let answers = Answers::read(signs, page);
        let has_restarted = answers.all < self.answers.all;
        if has_restarted {
            *self = Self { was_prefill: self.has_been_prefill(), ..Self::default() };
        }
        let receives = receives_transfers(signs, page);
        if receives && answers.are_enough() && answers.most_are_longer() {
            self.has_decoded = true;
        }
        let role = self.role(signs, page, answers, receives);
        let must_wait = match role {
            CountedRole::Prefill => false,
            CountedRole::Decode if receives => false,
            // A page of zeros has nothing to wait with, and is the baseline for those that follow.
            CountedRole::Unknown => signs.waiting.has_counted(page),
            // A prefill worker that gave some long answers at its start takes a while to reach nine in ten.
            CountedRole::None | CountedRole::Decode => answers.since(self.answers).nine_in_ten_have_one_token(),
        };
        let is_in_doubt = match role {
            CountedRole::Unknown => answers.are_enough(),
            CountedRole::Prefill => {
                // The connector in a pod may only fill a cache store, as a classifier's does.
                !signs.page_shows_connector
                    || !answers.nine_in_ten_have_one_token()
                    || (receives && share_received(signs, page, answers) >= 0.1)
                    || each_series(signs, page).any(|each| each.are_enough() && each.most_are_longer())
            }
            CountedRole::None | CountedRole::Decode => each_series(signs, page).any(Answers::are_a_prefill_workers),
        };
        let mut ends_a_role = false;
        if !must_wait && role != CountedRole::Unknown {
            let previous = if self.was_prefill { CountedRole::Prefill } else { self.role };
            ends_a_role = role != previous && previous != CountedRole::None;
            self.was_prefill = false;
            self.answers = answers;
            self.role = role;
        }
        RoleReading { role, must_wait, is_in_doubt, ends_a_role }
    }

    fn can_tell_role(&self, signs: &RoleSigns) -> bool {
        if signs.page_shows_connector {
            return true;
        }
        // A server whose pages never count its answers would wait for ever. But one page without them, after those of
        // a prefill worker, must not release what was left to the decode workers.
        signs.pod_shows_connector && (!signs.answers.is_empty() || self.has_been_prefill())
    }

    fn has_been_prefill(&self) -> bool {
        self.was_prefill || self.role == CountedRole::Prefill
    }

    fn role(&self, signs: &RoleSigns, page: &Page, answers: Answers, receives: bool) -> CountedRole {
        if answers.most_are_longer() {
            let transfers = receives || signs.received.has_counted(page) || signs.sent.has_counted(page);
            return if transfers { CountedRole::Decode } else { CountedRole::None };
        }
        // Where transfers go both ways, a prefill worker receives the earlier turns of some conversations.
        let share_needed = if answers.nine_in_ten_have_one_token() { 0.9 } else { 0.5 };
        if receives && (self.has_decoded || share_received(signs, page, answers) >= share_needed) {
            CountedRole::Decode
        } else if answers.are_a_prefill_workers() || self.role == CountedRole::Prefill {
            CountedRole::Prefill
        } else {
            CountedRole::Unknown
        }
    }
}

/// A page that joins several servers has a series for each.
fn each_series(signs: &RoleSigns, page: &Page) -> impl Iterator<Item = Answers> {
    signs.answers.iter().map(|series| Answers::of_series(series, page))
}

fn receives_transfers(signs: &RoleSigns, page: &Page) -> bool {
    let has_loaded = signs.loaded_tokens.has_counted(page);
    if signs.received.has_counted(page) {
        // Some connectors can be made to push, and the sender then counts the transfers but loads nothing.
        return has_loaded || signs.loaded_tokens.is_empty();
    }
    // Where only senders count transfers, a receiver shows as a server that loads tokens and has sent nothing.
    !signs.sent.is_empty() && !signs.sent.has_counted(page) && has_loaded
}

/// How much of a receiver's work came by transfer: the lower of the shares of requests and of prompt tokens.
fn share_received(signs: &RoleSigns, page: &Page, answers: Answers) -> f64 {
    let mut share: f64 = 1.0;
    if signs.received.has_counted(page) && answers.all > 0.0 {
        share = share.min(signs.received.total(page) / answers.all);
    }
    if signs.loaded_tokens.has_counted(page) && signs.prompt_tokens.has_counted(page) {
        share = share.min(signs.loaded_tokens.total(page) / signs.prompt_tokens.total(page));
    }
    share
}
