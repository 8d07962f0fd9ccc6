//! `genai-bridge check`.

use std::io::Write;
use std::sync::Arc;

use crate::config::{Environment, Flags, Settings};
use crate::pipeline::ledger::{ExportOptions, ScrapeContext};
use crate::pipeline::mapping::{Catalog, MappingExample};
use crate::pipeline::page::{Format, Wanted};
use crate::pipeline::plan::{Options, Profile};
use crate::pipeline::{Pipeline, TargetIdentity, TargetState};
use crate::support::otlp::{Tally, Temporality, decode_points};
use crate::support::yaml::{Diagnostic, Mistakes};

pub(super) fn run(flags: &Flags, out: &mut impl Write) -> anyhow::Result<()> {
    let (settings, catalog, mut mistakes) = Settings::load_what_is_right(flags, &Environment::of_process());
    // A user's file may well change what a built-in example gives.
    let built_in = Arc::new(Catalog::load(&[])?);
    for example in &catalog.examples {
        mistakes.extend(failures(example, if example.built_in { &built_in } else { &catalog }));
    }
    Mistakes::check(mistakes)?;
    let (targets, sources) = settings.map_or((0, 0), |settings| (settings.targets.len(), settings.sources.len()));
    let sources = if sources == 0 { String::new() } else { format!("{sources} discovery sources, ") };
    let engines = catalog.engines.len();
    Ok(writeln!(out, "ok: {targets} targets, {sources}{engines} engines, {} examples passed", catalog.examples.len())?)
}

fn failures(entry: &MappingExample, catalog: &Arc<Catalog>) -> Vec<Diagnostic> {
    let MappingExample { engine, example, index, document, .. } = entry;
    let (tally, missing) = match translate(entry, catalog) {
        Ok(result) => result,
        Err(problem) => {
            return vec![document.mistake(&[&"examples", index, &"page"], problem, "paste lines from a real page")];
        }
    };
    let exported = |name: &str| {
        let exported = engine.as_ref().and_then(|engine| catalog.exported_name(catalog.engines.get(engine)?, name));
        exported.unwrap_or(name).to_owned()
    };
    let total = |name: &str| tally.total(&exported(name));
    let remedy = "see what the page gives with `genai-bridge inspect`, then correct the rule or the example";
    let mut found = Vec::new();
    for (name, expected) in example.gives.iter().filter(|(name, _)| catalog.instruments.contains_key(*name)) {
        let got = total(name);
        if !got.is_some_and(|got| (got - expected).abs() <= expected.abs() * 1e-9) {
            let problem = format!(
                "the example gives {} for `{name}`, not {expected}",
                got.map_or("nothing".into(), |got| got.to_string())
            );
            found.push(document.mistake(&[&"examples", index, &"gives", name], problem, remedy));
        }
    }
    for (position, name) in example.lacks.iter().enumerate().filter(|(_, name)| total(name).is_some()) {
        found.push(document.mistake(
            &[&"examples", index, &"lacks", &position],
            format!("the example does give `{name}`"),
            remedy,
        ));
    }
    for (position, name) in example.misses.iter().enumerate().filter(|(_, name)| !missing.contains(&exported(name))) {
        let problem = format!("the example raises no alarm for `{name}`");
        found.push(document.mistake(&[&"examples", index, &"misses", &position], problem, remedy));
    }
    found
}

/// What the example's page gives, and the instruments that it raises the alarm for.
fn translate(entry: &MappingExample, catalog: &Arc<Catalog>) -> anyhow::Result<(Tally, Vec<String>)> {
    let example = &entry.example;
    let style = ExportOptions { temporality: Temporality::Cumulative, stale_markers: false };
    let mut pipeline = Pipeline::reading(Wanted::All, catalog.clone(), Options::default(), style);
    let profile = Profile { release: example.release.clone(), role: example.role, ..Profile::default() };
    let (identity, mut state) = (TargetIdentity { profile, ..TargetIdentity::default() }, TargetState::default());
    let scrape = pipeline.read(&mut state, &identity, example.page.as_bytes(), Format::Text)?;
    anyhow::ensure!(scrape.page.dropped.lines == 0, "the example's page has a mistake: {}", scrape.page.dropped);

    let mut tally = Tally::default();
    let recorded = pipeline.record(&mut state, &identity, &scrape.page, ScrapeContext::at(crate::support::time::now()));
    if let Some(export) = recorded.export {
        decode_points(&export.bytes)?.iter().for_each(|flat| tally.add(flat));
    }
    Ok((tally, recorded.missing))
}
