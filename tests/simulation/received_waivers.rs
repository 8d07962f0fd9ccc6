//! The histories that docs/collector.md lists as beyond any receiver. They are known by what happened to the Collector's
//! requests, never by what the bridge made of them.

use std::collections::BTreeSet;

use genai_bridge::support::otlp::Temporality;
use genai_bridge::support::time::Nanos;

use crate::collector::SentScrape;
use crate::page::Defect;
use crate::scenario::Scenario;

#[derive(Default)]
pub struct Waivers {
    pub may_exceed: Option<&'static str>,
    /// Only if the bridge has said so.
    pub may_fall_short: Option<&'static str>,
}

pub fn find(scrapes: &[SentScrape], scenario: &Scenario) -> Waivers {
    let mut waivers = Waivers::default();
    let answered: Vec<&SentScrape> = scrapes.iter().filter(|scrape| scrape.page.is_some()).collect();
    let is_cumulative = scenario.temporality == Temporality::Cumulative;

    let first_good = answered.iter().find(|scrape| defect(scrape).is_none());
    if first_good.is_some_and(|first| first.is_late && (is_cumulative || first.is_split)) {
        waivers.may_fall_short = Some("a server's first scrape came late");
    }
    if is_cumulative {
        let runs: BTreeSet<Nanos> = scrapes.iter().flat_map(|scrape| scrape.runs.iter().copied()).collect();
        for run in runs {
            judge_inherited_scrapes(&answered, run, &mut waivers);
        }
    }
    for pair in answered.windows(2) {
        let is_disordered = |scrape: &&SentScrape| scrape.is_late || scrape.has_wrong_timestamp;
        if defect(pair[0]) == Some(Defect::TooHigh) && pair.iter().any(is_disordered) {
            waivers.may_exceed = Some("a count that was too high was contradicted only out of order");
        }
    }
    waivers
}

/// Looks at the scrapes that were made before a cumulative run started, and that reached it.
fn judge_inherited_scrapes(answered: &[&SentScrape], run: Nanos, waivers: &mut Waivers) {
    let first_own = answered.iter().find(|scrape| scrape.time >= run).and_then(|scrape| process(scrape));
    for inherited in answered.iter().filter(|scrape| scrape.time < run && scrape.runs.contains(&run)) {
        if process(inherited) != first_own {
            waivers.may_fall_short = Some("a cumulative run got scrapes of a process that had ended before it");
        }
        if defect(inherited).is_some_and(|defect| defect != Defect::Empty) {
            waivers.may_exceed = Some("a cumulative run got a bad page from before its start");
        }
    }
}

fn defect(scrape: &SentScrape) -> Option<Defect> {
    scrape.page.as_ref()?.defect
}

fn process(scrape: &SentScrape) -> Option<usize> {
    scrape.page.as_ref().map(|page| page.process)
}
