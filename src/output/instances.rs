//! Which instances have come and gone, so that a merge knows whose streams have ended.

use foldhash::{HashMap, HashSet};

use crate::support::time::Nanos;

/// Times are monotonic.
struct Presence {
    came: Nanos,
    left: Option<Nanos>,
}

#[derive(Default)]
pub(super) struct Instances {
    by_id: HashMap<String, Presence>,
    has_departed: bool,
}

impl Instances {
    pub fn note_points(&mut self, id: &str, monotonic: Nanos) {
        match self.by_id.get_mut(id) {
            Some(presence) => presence.left = None,
            None => {
                self.by_id.insert(id.to_owned(), Presence { came: monotonic, left: None });
            }
        }
    }

    pub fn note_departure(&mut self, id: &str, monotonic: Nanos) {
        if let Some(presence) = self.by_id.get_mut(id) {
            presence.left = Some(monotonic);
            self.has_departed = true;
        }
    }

    pub fn departed(&self) -> HashSet<String> {
        self.select(|presence| presence.left.is_some())
    }

    pub fn came_after(&self, monotonic: Nanos) -> HashSet<String> {
        self.select(|presence| presence.came > monotonic)
    }

    /// Forgets those of `ids` that have departed.
    pub fn remove_departed(&mut self, ids: &HashSet<String>) {
        self.by_id.retain(|id, presence| presence.left.is_none() || !ids.contains(id));
    }

    pub fn remove_departed_before(&mut self, monotonic: Nanos) {
        if self.has_departed {
            self.by_id.retain(|_, presence| presence.left.is_none_or(|left| left >= monotonic));
            self.has_departed = self.by_id.values().any(|presence| presence.left.is_some());
        }
    }

    fn select(&self, holds: impl Fn(&Presence) -> bool) -> HashSet<String> {
        self.by_id.iter().filter(|(_, presence)| holds(presence)).map(|(id, _)| id.clone()).collect()
    }
}
