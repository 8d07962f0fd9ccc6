//! Which releases fit a page, and so which instruments it ought to give.

use std::fmt;

use crate::pipeline::mapping::{Engine, Source};
use crate::support::release::Release;

/// Open at an end that is `None`.
pub(super) struct Fitting<'a> {
    oldest: Option<&'a Release>,
    newest: Option<&'a Release>,
}

impl<'a> Fitting<'a> {
    pub fn new(engine: &'a Engine, known: Option<&'a Release>, on_page: impl Fn(&str, bool) -> bool) -> Self {
        if known.is_some() {
            return Self { oldest: known, newest: known };
        }
        // A family with several entries is there from the earliest of them.
        let is_earliest = |source: &Source| {
            let earlier = |other: &Source| match (&other.since, &source.since) {
                (Some(other), Some(own)) => other.compare(own).is_lt(),
                (other, own) => other.is_none() && own.is_some(),
            };
            !engine.sources().any(|other| other.family == source.family && earlier(other))
        };
        let sources = engine.sources().filter(|s| !s.needs_release && on_page(&s.family, s.absolute) && is_earliest(s));
        let landmarks = engine.landmarks.iter().flatten().filter(|(family, _)| on_page(family, false));
        let ranges: Vec<_> = sources
            .map(|s| (&s.since, &s.until))
            .chain(landmarks.map(|(_, range)| (&range.since, &range.until)))
            .collect();

        let oldest = ranges.iter().filter_map(|(since, _)| since.as_ref()).max_by(|a, b| a.compare(b));
        let newest = ranges.iter().filter_map(|(_, until)| until.as_ref()).min_by(|a, b| a.compare(b));
        // An old name beside newer ones is an alias that somebody kept.
        Self { oldest, newest: newest.filter(|newest| newest.is_within(oldest, None)) }
    }

    pub fn all_are_from(&self, since: &Release) -> bool {
        self.oldest.is_some_and(|oldest| oldest.is_within(Some(since), None))
    }

    /// Whether each of these releases has one of `sources`.
    pub fn all_have(&self, sources: &[&'a Source]) -> bool {
        let mut reached = self.oldest;
        for _ in sources {
            let begun = |source: &&&Source| match (&source.since, reached) {
                (Some(since), Some(reached)) => since.compare(reached).is_le(),
                (since, _) => since.is_none(),
            };
            for source in sources.iter().filter(begun).collect::<Vec<_>>() {
                let Some(until) = &source.until else { return true };
                if self.newest.is_some_and(|newest| newest.compare(until).is_le()) {
                    return true;
                }
                reached = Some(reached.filter(|reached| reached.compare(until).is_ge()).unwrap_or(until));
            }
        }
        false
    }
}

impl fmt::Display for Fitting<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.oldest, self.newest) {
            (Some(oldest), Some(newest)) if oldest == newest => write!(f, "{oldest}"),
            (Some(oldest), Some(newest)) => write!(f, "{oldest} to {newest}"),
            (Some(oldest), None) => write!(f, "{oldest} or later"),
            (None, Some(newest)) => write!(f, "{newest} or earlier"),
            (None, None) => write!(f, "any"),
        }
    }
}
