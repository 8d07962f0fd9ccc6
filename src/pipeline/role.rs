//! Tells from its counts whether a server with a transfer connector is a prefill worker, a decode worker, or neither.
//!
//! A prefill worker is asked for one token, and a decode worker then counts the same request again. While a page
//! could be either a prefill worker's or a whole server's, its counts wait: a later page holds all that this one does.

use super::page::Page;
use super::plan::{CountedRole, RoleSigns};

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
        for (slot, bound_of_one) in &signs.answer_tokens {
            let Some(count) = page.value(*slot).filter(|count| count.is_finite()) else { continue };
            let one_token = match bound_of_one {
                Some(position) => page.buckets(*slot, position + 1)[*position],
                // Each longer answer adds at least one token more than the count, which gives a lower limit.
                None => page.sum(*slot).map(|tokens| 2.0 * count - tokens),
            };
            answers.all += count;
            answers.one_token += one_token.unwrap_or(0.0).max(0.0);
        }
        answers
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
}

pub(super) struct RoleReading {
    pub role: CountedRole,
    /// Whether the page's counts must wait for a later page.
    pub must_wait: bool,
}

#[derive(Default)]
pub(super) struct RoleReader {
    /// As on the last page that told a role, and whose counts did not wait.
    answers: Answers,
}

impl RoleReader {
    pub fn read(&mut self, signs: &RoleSigns, page: &Page) -> RoleReading {
        let answers = Answers::read(signs, page);
        let receives = receives_transfers(signs, page);
        let role = if receives {
            CountedRole::Decode
        } else if answers.all < ANSWERS_TO_TELL && !answers.most_are_longer() {
            CountedRole::Unknown
        } else if answers.nine_in_ten_have_one_token() {
            CountedRole::Prefill
        } else if answers.most_are_longer() && (signs.received.has_counted(page) || signs.sent.has_counted(page)) {
            CountedRole::Decode
        } else {
            CountedRole::None
        };
        let must_wait = match role {
            _ if receives => false,
            CountedRole::Prefill => false,
            // A page of zeros has nothing to wait with, and is the baseline for those that follow.
            CountedRole::Unknown => signs.waiting.has_counted(page),
            // A prefill worker that gave some long answers at its start takes a while to reach nine in ten.
            CountedRole::None | CountedRole::Decode => answers.since(self.answers).nine_in_ten_have_one_token(),
        };
        if !must_wait && role != CountedRole::Unknown {
            self.answers = answers;
        } else if answers.all == 0.0 {
            self.answers = Answers::default();
        }
        RoleReading { role, must_wait }
    }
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
