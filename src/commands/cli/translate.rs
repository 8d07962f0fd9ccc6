//! `genai-bridge translate`.

use std::io::Write;

use anyhow::Context;
use tracing::warn;

use super::pages::Session;
use super::{Output, table};
use crate::config::{Environment, Translation, TranslationFlags};
use crate::pipeline::ledger::ScrapeContext;
use crate::pipeline::{Export, Notice};
use crate::support::log::Repeats;
use crate::support::otlp::{Tally, decode_points, to_json};
use crate::support::text::printable;
use crate::support::time::{self, nanos};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Files, URLs or `-`; they are taken as --interval apart and ending now
    #[arg(value_name = "PAGE", required = true)]
    pages: Vec<String>,
    /// A table of the totals, or OTLP/JSON with one export request a line
    #[arg(long, short, value_enum, default_value_t, ignore_case = true)]
    output: Output,
    #[command(flatten)]
    settings: TranslationFlags,
}

pub(super) async fn run(arguments: Arguments, out: &mut impl Write) -> anyhow::Result<()> {
    let Arguments { pages, output, settings } = arguments;
    let translation = Translation::load(&settings, &Environment::of_process())?;
    let mut session = Session::new(&translation, pages.first().context("no page is given")?)?;
    let end = time::now();
    let interval = nanos(translation.interval);
    let mut tally = Tally::default();
    let mut repeats = Repeats::default();
    let mut failures = Vec::new();
    let mut show = |export: Option<Export>| -> anyhow::Result<()> {
        match (export, output) {
            (Some(export), Output::Json) => writeln!(out, "{}", to_json(&export.bytes)?)?,
            (Some(export), Output::Table) => decode_points(&export.bytes)?.iter().for_each(|flat| tally.add(flat)),
            (None, _) => {}
        }
        Ok(())
    };

    for (argument, later) in pages.iter().zip((0..pages.len() as u64).rev()) {
        let time = end.saturating_sub(interval.saturating_mul(later));
        let export = match session.read(argument).await {
            Ok((name, scrape)) => {
                let context = ScrapeContext { header_mark: session.header_mark, ..ScrapeContext::at(time) };
                let recorded = session.pipeline.record(&mut session.state, &session.identity, &scrape.page, context);
                for notice in recorded.notices.iter().filter(|notice| repeats.is_news(notice.kind())) {
                    warn!("{name}: {}", printable(&notice.to_string()));
                }
                recorded.export
            }
            // It is a failed scrape; the other pages still count.
            Err(failure) => {
                failures.push(format!("{failure:#}"));
                session.pipeline.fail(&mut session.state, ScrapeContext::at(time))
            }
        };
        show(export)?;
    }
    show(session.pipeline.release_held(&mut session.state, ScrapeContext::at(end)))?;
    if let Some(doubt) = session.state.doubts.unreported() {
        warn!("{}", Notice::ReadingsLeftOut(doubt));
    }
    if session.state.awaits_role() {
        warn!("{}", Notice::AwaitsRole);
    }
    if !tally.0.is_empty() {
        write!(out, "{}", table::totals(&tally))?;
    }
    anyhow::ensure!(failures.is_empty(), failures.join("\nerror: "));
    Ok(())
}
