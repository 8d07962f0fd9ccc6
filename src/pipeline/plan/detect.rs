//! Which engine a page comes from.

use crate::pipeline::mapping::{Catalog, Engine, Workers, full_name};
use crate::pipeline::page::{Shape, canonical};

pub(super) struct Detected<'a> {
    pub name: &'a str,
    pub engine: &'a Engine,
    pub prefix: &'a str,
    /// The engine, and its rules for workers, that answers the clients in this one's place.
    pub front: Option<(&'a str, &'a Workers)>,
    pub because: String,
}

/// The mapping and prefix with the most sources on the page; of equals, the one with the longer prefix.
pub(super) fn detect<'a>(catalog: &'a Catalog, shape: &Shape, setting: Option<&str>) -> Option<Detected<'a>> {
    let front = front_of(catalog, shape);
    // A worker's page is its engine's, even if the setting names the frontend.
    let setting = setting.filter(|setting| front.is_none_or(|(front, _)| front != *setting));
    let mut best: Option<((usize, usize), &String, &Engine, &str)> = None;
    for (name, engine) in catalog.engines.iter().filter(|(name, _)| setting.is_none_or(|setting| setting == *name)) {
        for prefix in engine.prefixes().iter().map(String::as_str).chain([""]) {
            let on_page = |family: &str| shape.named(&full_name(prefix, family, false)).next().is_some();
            let sources = || engine.sources().filter(|source| !source.absolute && on_page(&source.family)).count();
            let fits = match (prefix, &engine.unprefixed) {
                ("", _) if setting.is_some() => sources() > 0,
                ("", Some(unprefixed)) => unprefixed.when.iter().all(|condition| condition.holds(shape, "")),
                ("", None) => false,
                _ => !shape.starting_with(&canonical(prefix)).is_empty(),
            };
            if !fits {
                continue;
            }
            let score = (sources(), prefix.len());
            if best.as_ref().is_none_or(|(highest, ..)| score > *highest) {
                best = Some((score, name, engine, prefix));
            }
        }
    }
    let (_, name, engine, prefix) = best?;
    let mut because = match prefix {
        "" => "the page has its families without a prefix".to_owned(),
        _ => format!("{} families start with `{prefix}`", shape.starting_with(&canonical(prefix)).len()),
    };
    if setting.is_some() {
        because += ", and the target's setting names it";
    }
    if let Some((front, workers)) = front {
        because += &format!("; `{}` shows a worker behind a {front} frontend", workers.when.family);
    }
    Some(Detected { name, engine, prefix, front, because })
}

fn front_of<'a>(catalog: &'a Catalog, shape: &Shape) -> Option<(&'a str, &'a Workers)> {
    let mut fronts =
        catalog.engines.iter().filter_map(|(name, engine)| Some((name.as_str(), engine.workers.as_ref()?)));
    fronts.find(|(_, workers)| workers.when.holds(shape, ""))
}
