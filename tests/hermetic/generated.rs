//! The files in `docs/` that come from the code and the mappings. `UPDATE_DOCS=1 cargo test generated` rewrites them.

use genai_bridge::pipeline::mapping::{Appears, Source};

use crate::rig::CATALOG;
use crate::support::{bridge, finish, in_project};

#[track_caller]
fn is_current(file: &str, expected: &str) {
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(in_project(file), expected).unwrap();
    }
    assert!(
        std::fs::read_to_string(in_project(file)).unwrap() == expected,
        "{file} is out of date; run with UPDATE_DOCS=1"
    );
}

#[test]
fn schemas() {
    for kind in ["config", "mapping"] {
        is_current(&format!("docs/schemas/{kind}.json"), &finish(&mut bridge(&["schema", kind])).stdout);
    }
}

fn releases(source: &Source) -> String {
    match (&source.since, &source.until) {
        (Some(since), Some(until)) => format!("{since} to {until}"),
        (Some(since), None) => format!("from {since}"),
        (None, Some(until)) => format!("to {until}"),
        (None, None) => "all".into(),
    }
}

fn row(instrument: &str, source: &Source) -> String {
    let remarks = [
        (source.approximate, "approximate, off by default"),
        (!source.approximate_on.is_empty(), "approximate on some roles"),
        (source.needs_release, "only when the release is known"),
        (source.appears == Appears::Optionally, "not in every deployment"),
    ];
    let remarks: Vec<_> = remarks.into_iter().filter(|(applies, _)| *applies).map(|(_, remark)| remark).collect();
    let part: String = source.attributes.values().map(|value| format!(" ({value})")).collect();
    format!("| `{instrument}`{part} | `{}` | {} | {} |\n", source.family, releases(source), remarks.join("; "))
}

#[test]
fn support_table() {
    let mut page = "# Instruments by engine and release\n\n\
        Generated from `mappings/`. Family names are without the engine's prefix. Where an instrument has several rows\n\
        for one part, the first family on the page wins. \"All\" means every release that was examined;\n\
        [instruments](instruments.md#what-was-verified) says which those are.\n"
        .to_owned();
    for (name, engine) in &CATALOG.engines {
        page += format!("\n## {name}\n\n| Instrument | Family | Releases | Remarks |\n|---|---|---|---|\n").as_str();
        let mut notes = String::new();
        for (instrument, rule) in &engine.rules {
            page.extend(rule.sources().iter().map(|source| row(instrument, source)));
            let all = rule.note.iter().chain(rule.sources().iter().filter_map(|source| source.note.as_ref()));
            notes.extend(all.map(|note| format!("- `{instrument}`: {note}\n")));
        }
        page += format!("\n{notes}").as_str();
    }
    is_current("docs/support.md", &page);
}
