//! Which engines a page comes from.

use crate::pipeline::mapping::{Catalog, Condition, Engine, Unprefixed, Variant, Workers, full_name};
use crate::pipeline::page::{Shape, canonical};

pub(super) struct Detected<'a> {
    pub name: &'a str,
    pub engine: &'a Engine,
    pub prefix: &'a str,
    /// How many of its sources the page has under that prefix.
    pub sources: usize,
    pub variants: Vec<&'a Variant>,
    /// The engine, and its rules for workers, that answers the clients in this one's place.
    pub front: Option<(&'a str, &'a Workers)>,
    pub because: String,
}

/// First the mapping and prefix with the most sources on the page, or of equals the one with the longer prefix.
/// Then the other engines that share the page with it, and its own other prefixes.
pub(super) fn detect<'a>(catalog: &'a Catalog, shape: &Shape, setting: Option<&str>) -> Vec<Detected<'a>> {
    let front = front_of(catalog, shape);
    // A worker's page is its engine's, even if the setting names the frontend.
    let setting = setting.filter(|setting| front.is_none_or(|(front, _)| front != *setting));
    let mut candidates = Vec::new();
    for (name, engine) in catalog.engines.iter().filter(|(name, _)| setting.is_none_or(|setting| setting == *name)) {
        for prefix in engine.prefixes().iter().map(String::as_str).chain([""]) {
            candidates.extend(candidate(name, engine, prefix, shape, setting.is_some()));
        }
    }
    candidates.sort_by_key(|candidate| std::cmp::Reverse((candidate.sources, candidate.prefix.len())));

    let mut found: Vec<Detected> = Vec::new();
    for candidate in candidates {
        let adds_nothing = candidate.sources == 0 && found.iter().any(|other| other.name == candidate.name);
        if !adds_nothing && found.iter().all(|other| can_share_a_page(other, &candidate)) {
            found.push(candidate);
        }
    }

    // A frontend on the page itself has counted the requests of the engines beside it.
    let front_on_page = found.iter().find_map(|each| Some((each.name, each.engine.workers.as_ref()?)));
    if let Some((front, workers)) = front.or(front_on_page) {
        for worker in found.iter_mut().filter(|each| each.name != front) {
            worker.front = Some((front, workers));
            worker.because += &format!("; the page shows a worker behind a {front} frontend");
        }
    }
    found
}

fn candidate<'a>(
    name: &'a str,
    engine: &'a Engine,
    prefix: &'a str,
    shape: &Shape,
    is_set: bool,
) -> Option<Detected<'a>> {
    let on_page = |family: &str| shape.named(&full_name(prefix, family, false)).next().is_some();
    let sources = || engine.sources().filter(|source| !source.absolute && on_page(&source.family)).count();
    let families = shape.starting_with(&canonical(prefix)).len();
    let fits = match (prefix, &engine.unprefixed) {
        ("", _) if is_set => sources() > 0,
        ("", Some(unprefixed)) => fits_unprefixed(unprefixed, shape),
        ("", None) => false,
        _ => families > 0,
    };
    if !fits {
        return None;
    }
    let mut because = match prefix {
        "" => "the page has its families without a prefix".to_owned(),
        _ => format!("{families} families start with `{prefix}`"),
    };
    if is_set {
        because += ", and the target's setting names it";
    }
    let variants = engine.variants.iter().flatten().filter(|variant| applies(variant, shape, prefix)).collect();
    Some(Detected { name, engine, prefix, sources: sources(), variants, front: None, because })
}

fn fits_unprefixed(unprefixed: &Unprefixed, shape: &Shape) -> bool {
    let holds = |condition: &Condition| condition.holds(shape, "");
    unprefixed.when.iter().all(holds)
        && unprefixed.any.as_ref().is_none_or(|any| any.iter().any(holds))
        && !unprefixed.unless.iter().any(holds)
}

fn applies(variant: &Variant, shape: &Shape, prefix: &str) -> bool {
    let has_prefix = |prefixes: &[String]| prefixes.iter().any(|each| canonical(each) == canonical(prefix));
    variant.prefixes.as_deref().is_none_or(has_prefix)
        && variant.when.as_ref().is_none_or(|condition| condition.holds(shape, prefix))
}

/// No family may be read twice, so neither prefix may be the start of the other. That also rules out a page without
/// a prefix, whose figures may be those of the engine that it wraps.
fn can_share_a_page(a: &Detected, b: &Detected) -> bool {
    let prefix_a = canonical(a.prefix);
    let prefix_b = canonical(b.prefix);
    let overlap = prefix_a.starts_with(&prefix_b) || prefix_b.starts_with(&prefix_a);
    a.engine.shares_pages == Some(true) && b.engine.shares_pages == Some(true) && !overlap
}

fn front_of<'a>(catalog: &'a Catalog, shape: &Shape) -> Option<(&'a str, &'a Workers)> {
    let mut fronts =
        catalog.engines.iter().filter_map(|(name, engine)| Some((name.as_str(), engine.workers.as_ref()?)));
    fronts.find(|(_, workers)| workers.when.iter().any(|sign| sign.holds(shape, "")))
}
