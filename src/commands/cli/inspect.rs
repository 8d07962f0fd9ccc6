//! `genai-bridge inspect`.

use std::collections::BTreeSet;
use std::io::Write;

use serde::Serialize;

use super::pages::Session;
use super::{Output, table};
use crate::config::{Environment, Translation, TranslationFlags};
use crate::pipeline::Notice;
use crate::pipeline::ledger::ScrapeContext;
use crate::pipeline::mapping::Role;
use crate::pipeline::page::{Page, canonical};
use crate::pipeline::plan::{Finding, Report, Status};
use crate::support::text::{closest_name, printable};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A file, a URL or `-`
    page: String,
    /// Fail if an expected instrument or label is missing, a family has the wrong type, or no engine is found
    #[arg(long)]
    strict: bool,
    #[arg(long, short, value_enum, default_value_t, ignore_case = true)]
    output: Output,
    #[command(flatten)]
    settings: TranslationFlags,
}

#[derive(Serialize)]
struct Inspection {
    engine: Option<String>,
    detected_because: String,
    /// From the setting or the server.
    release: Option<String>,
    fitting_releases: String,
    model: Option<String>,
    role: Option<Role>,
    instruments: Vec<Entry>,
    missing: Vec<String>,
    labels_added_away: BTreeSet<String>,
    unmapped: Vec<String>,
    dropped: u64,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct Entry {
    #[serde(flatten)]
    finding: Finding,
    /// For a missing instrument, the unmapped family that is most like its source.
    resembles: Option<String>,
}

pub(super) async fn run(arguments: Arguments, out: &mut impl Write) -> anyhow::Result<()> {
    let translation = Translation::load(&arguments.settings, &Environment::of_process())?;
    let mut session = Session::new(&translation, &arguments.page)?;
    let (_, scrape) = session.read(&arguments.page).await?;
    let Session { pipeline, state, identity, .. } = &mut session;
    let recorded = pipeline.record(state, identity, &scrape.page, ScrapeContext::at(crate::support::time::now()));
    let Report { detected_because, model, role, releases, findings, unmapped, unknown, added_away } =
        pipeline.explain(state, identity, &scrape.page);

    let mut notices = recorded.notices;
    if state.awaits_role() {
        notices.push(Notice::AwaitsRole);
    }
    let inspection = Inspection {
        engine: scrape.plan.engine.clone(),
        detected_because,
        release: state.profile(identity).release.map(|release| release.to_string()),
        fitting_releases: releases,
        model,
        role,
        instruments: findings.into_iter().map(|finding| entry(finding, &unknown, &scrape.page)).collect(),
        missing: recorded.missing,
        labels_added_away: added_away,
        unmapped,
        dropped: recorded.dropped,
        warnings: notices
            .iter()
            .filter(|notice| !matches!(notice, Notice::Missing(_)))
            .map(Notice::to_string)
            .collect(),
    };
    match arguments.output {
        Output::Json => writeln!(out, "{}", serde_json::to_string_pretty(&inspection)?)?,
        Output::Table => inspection.print(out)?,
    }
    if arguments.strict { inspection.require_completeness() } else { Ok(()) }
}

fn entry(mut finding: Finding, unknown: &[String], page: &Page) -> Entry {
    let is_due = finding.due.is_due(page);
    if finding.status == Status::MissingOnceUsed && is_due {
        finding.status = Status::Missing;
    } else if finding.status == Status::MissingOnceUsed {
        finding.status = Status::Waiting;
        finding.reason = "it appears with the first request that gives it a sample".into();
    }
    if !is_due {
        finding.missing_labels.clear();
    }
    // A renamed family keeps its type.
    let fits = |name: &&str| page.shape.named(&canonical(name)).any(|family| finding.kinds.contains(&family.kind));
    let candidates = || unknown.iter().map(String::as_str).filter(fits);
    let sources = finding.looked_for.iter().filter(|_| finding.status == Status::Missing);
    let best = sources.filter_map(|source| closest_name(source, candidates())).max_by(|a, b| a.0.total_cmp(&b.0));
    Entry { resembles: best.map(|(_, name)| name.to_owned()), finding }
}

impl Entry {
    fn name(&self) -> String {
        let Finding { instrument, part, .. } = &self.finding;
        part.rsplit_once('=').map_or(instrument.clone(), |(_, value)| format!("{instrument} ({value})"))
    }

    fn status(&self) -> String {
        match self.finding.status {
            Status::Missing => "MISSING".to_owned(),
            Status::WrongType => "WRONG TYPE".to_owned(),
            _ if !self.finding.missing_labels.is_empty() => "LABEL MISSING".to_owned(),
            status => format!("{status:?}").to_lowercase(),
        }
    }

    /// Why `--strict` fails on it.
    fn complaint(&self) -> Option<String> {
        let name = self.name();
        match self.finding.status {
            Status::Missing => Some(format!("{name} is missing: {}", self.detail())),
            Status::WrongType => Some(format!("{name} has a source of the wrong type: {}", self.detail())),
            _ => self.finding.fault().map(|fault| format!("{name} is incomplete: {fault}")),
        }
    }

    fn detail(&self) -> String {
        let Finding { status, source, looked_for, reason, .. } = &self.finding;
        match (status, source, &self.resembles) {
            (Status::Mapped, Some(source), _) => self.finding.fault().unwrap_or_else(|| source.clone()),
            (Status::WrongType, ..) => reason.clone(),
            (_, Some(source), _) => format!("{source}: {reason}"),
            (Status::Missing, None, Some(near)) => {
                format!("no {}; the unmapped {near} is most like it", looked_for.join(" or "))
            }
            (Status::Missing, None, None) => format!("no {}: {reason}", looked_for.join(" or ")),
            _ => reason.clone(),
        }
    }
}

impl Inspection {
    fn print(&self, out: &mut impl Write) -> std::io::Result<()> {
        if let Some(engine) = &self.engine {
            let release = self
                .release
                .clone()
                .unwrap_or_else(|| format!("unknown (give --release); the page fits: {}", self.fitting_releases));
            writeln!(out, "Engine:  {engine}, because {}\nRelease: {release}", printable(&self.detected_because))?;
            writeln!(out, "Model:   {}", printable(self.model.as_deref().unwrap_or("none, or several")))?;
            self.role.map_or(Ok(()), |role| writeln!(out, "Role:    {}", role.name()))?;
            for entries in self.instruments.chunk_by(|a, b| a.finding.engine == b.finding.engine) {
                if entries.len() < self.instruments.len() {
                    write!(out, "\nFrom {}:", entries[0].finding.engine)?;
                }
                let rows = entries.iter().map(|entry| vec![entry.name(), entry.status(), entry.detail()]);
                writeln!(out, "\n{}", table::plain(&["INSTRUMENT", "STATUS", "SOURCE"], &[], rows))?;
            }
        } else {
            writeln!(out, "Engine:  none")?;
        }
        let notes = self.instruments.iter().flat_map(|Entry { finding, .. }| {
            finding.notes.iter().map(|note| format!("{}: {note}", finding.instrument))
        });
        let mut notes: Vec<String> = notes.collect();
        notes.dedup();
        let added_away = self.labels_added_away.iter().cloned().collect();
        let sections = [
            ("Notes", &notes),
            ("Labels added away (keep one with --keep-label)", &added_away),
            ("Unmapped families (export them with --passthrough unmapped)", &self.unmapped),
            ("Warnings", &self.warnings),
        ];
        for (title, lines) in sections.into_iter().filter(|(_, lines)| !lines.is_empty()) {
            writeln!(out, "\n{title}:")?;
            lines.iter().try_for_each(|line| writeln!(out, "  {}", printable(line)))?;
        }
        Ok(())
    }

    fn require_completeness(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.engine.is_some(),
            "no instrument can come from this page: {}",
            printable(&self.warnings.join("; "))
        );
        let lines: Vec<String> =
            self.instruments.iter().filter_map(Entry::complaint).map(|line| printable(&line)).collect();
        anyhow::ensure!(
            lines.is_empty(),
            "{}\nIf a family or a label was renamed, add its new name in a file for --mappings",
            lines.join("\nerror: ")
        );
        Ok(())
    }
}
