//! Notices one server that is listed under two names, such as by host name and by address.
//!
//! Two targets whose pages come from the same socket and path may still be two virtual hosts. So the one that answered
//! later is exported only once its pages have disagreed with those of all earlier ones for some scrapes in a row.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use foldhash::HashMap;
use url::Url;

use super::member::Key;
use crate::pipeline::ledger::Observation;

/// One server disagrees with itself for two scrapes when it restarts.
const DISAGREEMENTS_TO_DIFFER: u8 = 3;

/// Where a page really came from.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Origin {
    socket: SocketAddr,
    path_and_query: Box<str>,
}

impl Origin {
    pub fn new(mut socket: SocketAddr, url: &Url) -> Self {
        socket.set_ip(match socket.ip().to_canonical() {
            IpAddr::V6(ip) if ip.is_loopback() => Ipv4Addr::LOCALHOST.into(),
            ip => ip,
        });
        let path_and_query = format!("{}?{}", url.path().trim_end_matches('/'), url.query().unwrap_or_default());
        Self { socket, path_and_query: path_and_query.into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Alias {
    /// The target is a server of its own.
    None,
    /// It is too early to tell.
    Undecided,
    /// It is the same server as this target.
    Of(Key),
    /// It was the same server as a target that is now gone.
    Formerly,
}

impl Alias {
    /// Whether the target's points are kept back.
    pub fn is_withheld(self) -> bool {
        self != Self::None
    }
}

struct Sharer {
    key: Key,
    /// Its last two pages, the later last. Kept only while the origin is shared.
    pages: Vec<Observation>,
    /// The count of the origin's pages at its last one.
    turn: u64,
    alias: Alias,
    disagreements: u8,
}

#[derive(Default)]
pub(super) struct Aliases {
    /// In the order in which they first answered from there.
    by_origin: HashMap<Origin, Vec<Sharer>>,
    turn: u64,
}

impl Aliases {
    /// Takes note of a target's page. `observe` is called only if another target has the same origin.
    pub fn judge(&mut self, key: Key, origin: &Origin, observe: impl FnOnce() -> Observation) -> Alias {
        if !self.by_origin.contains_key(origin) {
            self.by_origin.insert(origin.clone(), Vec::with_capacity(1));
        }
        let Some(sharers) = self.by_origin.get_mut(origin) else { return Alias::None };
        let position = sharers.iter().position(|sharer| sharer.key == key).unwrap_or_else(|| {
            let alias = if sharers.is_empty() { Alias::None } else { Alias::Undecided };
            sharers.push(Sharer { key, pages: Vec::new(), turn: 0, alias, disagreements: 0 });
            sharers.len() - 1
        });
        if sharers.iter().all(|sharer| sharer.alias == Alias::None) {
            return Alias::None;
        }

        let (earlier, rest) = sharers.split_at_mut(position);
        let Some(this) = rest.first_mut() else { return Alias::None };
        this.pages.drain(..this.pages.len().saturating_sub(1));
        this.pages.push(observe());
        let alias = this.compare_with(earlier);
        self.turn += 1;
        this.turn = self.turn;
        alias
    }

    /// The target is gone, or now answers from somewhere else.
    pub fn remove(&mut self, key: Key, origin: &Origin) {
        let Some(sharers) = self.by_origin.get_mut(origin) else { return };
        sharers.retain(|sharer| sharer.key != key);
        if sharers.is_empty() {
            self.by_origin.remove(origin);
        }
    }
}

impl Sharer {
    fn compare_with(&mut self, earlier: &[Self]) -> Alias {
        if self.alias == Alias::None {
            return Alias::None;
        }
        if let Alias::Of(original) = self.alias {
            match earlier.iter().find(|other| other.key == original) {
                None => {
                    self.alias = if earlier.is_empty() { Alias::None } else { Alias::Undecided };
                    return Alias::Formerly;
                }
                // It will count all that it missed when it answers again.
                Some(other) if other.turn < self.turn => return self.alias,
                Some(_) => {}
            }
        }
        if earlier.is_empty() {
            self.alias = Alias::None;
        } else if let Some(other) = earlier.iter().find(|other| self.agrees_with(other)) {
            self.alias = Alias::Of(other.key);
            self.disagreements = 0;
        } else if self.pages.len() == 2 {
            self.disagreements += 1;
            if self.disagreements < DISAGREEMENTS_TO_DIFFER {
                return Alias::Undecided;
            }
            self.alias = Alias::None;
        }
        self.alias
    }

    /// Each one's latest page is set against the other's page before its latest, which was surely scraped earlier.
    fn agrees_with(&self, other: &Self) -> bool {
        match (&self.pages[..], &other.pages[..]) {
            ([own_before, own_latest], [other_before, other_latest]) => {
                own_latest.could_follow(other_before) && other_latest.could_follow(own_before)
            }
            _ => false,
        }
    }
}
