//! The status page as HTML. `maud` escapes every value.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::status::{State, Status, TargetStatus};
use crate::input::discovery::Survey;
use crate::output::Health;
use crate::support::yaml::Size;

/// Of one table. The JSON has them all.
const MAX_ROWS: usize = 2000;

pub(super) fn render(status: &Status) -> String {
    let Status { version, ready, targets, discovery, export } = status;
    let count = |state| targets.iter().filter(|target| target.state == state).count();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "genai-bridge status" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { "genai-bridge " small { (version) } }
                p {
                    @if *ready { b.up { "Ready" } } @else { b.down { "Not ready" } }
                    " · " (count(State::Up)) " up · " (count(State::Warning)) " with warnings · "
                    (count(State::Down)) " down · " (discovery.skipped.len()) " skipped · "
                    a href="status.json" { "JSON" } " · " a href="metrics" { "own metrics" }
                }
                (queue(export))
                (sources(discovery))
                (table("Targets", &["Target", "State", "Engine", "Last scrape", "Trouble"], targets, target))
                (table("Skipped", &["Pod or entry", "Why"], &discovery.skipped, |skipped| html! {
                    td.name { (skipped.name) } td.warning[skipped.is_fault] { (skipped.reason) }
                }))
            }
        }
    };
    page.into_string()
}

fn table<T>(title: &str, columns: &[&str], rows: &[T], cells: impl Fn(&T) -> Markup) -> Markup {
    html! {
        h2 { (title) " " small { (rows.len()) } }
        @if rows.is_empty() { p { "None." } } @else {
            table {
                tr { @for column in columns { th { (column) } } }
                @for row in rows.iter().take(MAX_ROWS) { tr { (cells(row)) } }
            }
        }
        @if rows.len() > MAX_ROWS { p { "These are the first " (MAX_ROWS) "; the JSON has them all." } }
    }
}

fn target(target: &TargetStatus) -> Markup {
    let state = match target.state {
        State::Down => "down",
        State::Warning => "warning",
        State::Pending => "pending",
        State::Up => "up",
    };
    html! {
        td.name title=(target.id) { (target.name) br; small { (target.url) } }
        td.short.(state) { (state) }
        td.short { (target.engine.as_deref().unwrap_or("–")) }
        td.short {
            @if let Some(age) = target.seconds_since_scrape {
                (format!("{age:.0} s ago")) br; small { (format!("took {:.0} ms", target.scrape_seconds * 1e3)) }
            } @else { "not yet" }
        }
        td {
            @for trouble in target.error.iter().chain(&target.warnings) { div { (trouble) } }
            @if target.readings_left_out > 0 {
                div { "readings left out in doubt since the start: " (target.readings_left_out) }
            }
            @if !target.missing_instruments.is_empty() {
                div { "missing instruments: " (target.missing_instruments.join(", ")) }
            }
        }
    }
}

fn queue(export: &Health) -> Markup {
    let counts = export.points;
    html! {
        h2 { "Export" }
        p {
            (export.queued_points) " points queued (" (Size(export.queued_bytes)) ") · " (counts.sent) " sent · "
            (counts.merged) " merged · " (counts.rejected) " rejected · " (counts.expired) " expired · "
            (export.failed_requests) " failed requests"
        }
        @if let Some(error) = &export.error { p.down { (error) } }
        @if export.store_works == Some(false) { p.down { "The state folder cannot be written; see the log." } }
    }
}

fn sources(survey: &Survey) -> Markup {
    html! {
        @if !survey.sources.is_empty() {
            (table("Discovery", &["Source", "State"], &survey.sources, |source| html! {
                td.name { (source.name) }
                @if let Some(error) = &source.error { td.down.lines { (error) } }
                @else if source.answered { td.up { "up" } }
                @else { td { "no answer yet" } }
            }))
        }
        @if survey.waiting + survey.elsewhere > 0 {
            p { (survey.waiting) " targets are being handed over to this bridge; " (survey.elsewhere) " are not its share." }
        }
    }
}
