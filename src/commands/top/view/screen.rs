//! The whole screen: the fleet's summary, the list or a detail, a line of news, and the keys.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span, Text};

use super::state::{Scope, State};
use super::text::whole_parts;
use super::{detail, table};
use crate::commands::top::format::{self, about};
use crate::commands::top::snapshot::{Row, Snapshot};
use crate::support::text::printable;

const HELP: &str = "\
↑ ↓ PgUp PgDn Home End   move, or scroll a detail
Enter                    open or close the row's detail
Tab                      switch between models and targets
t                        list the targets of the row's model
← →   r                  sort by another column; reverse
p                        p50, p95 or p99
/                        filter by target, model, engine or role
Esc                      back, or clear the filter
Space   q                pause; quit

TTFT   time to first token, without requests marked as not streaming
ITL    inter-token latency      QUEUE  queue wait      DUR  duration
KV     the fullest KV cache     HIT    cached share of prompt tokens
ERR    errors among finished requests, aborts aside

≤250ms   the percentile is in the bucket that ends at 250ms
>20s     it is beyond the last bucket
!        a scrape fails or has a warning; the detail says why";

pub fn draw(frame: &mut Frame, state: &mut State, snapshot: &Snapshot, last_log_line: Option<&str>) {
    let heights = [Constraint::Length(2), Constraint::Fill(1), Constraint::Length(2)];
    let [top, middle, bottom] = Layout::vertical(heights).areas(frame.area());
    let (room, height) = (usize::from(middle.width), usize::from(middle.height));
    let rows = state.rows(snapshot);
    let position = state.position(&rows);
    let selected = rows.get(position.unwrap_or(0)).copied();

    let body = match (state.detail, selected.filter(|_| position.is_some())) {
        _ if state.help => HELP.lines().chain([format::LEGEND]).map(Line::from).collect(),
        (Some(scrolled), Some(row)) => {
            let mut lines = detail::lines(row, room);
            let scrolled = scrolled.min(lines.len().saturating_sub(height));
            state.detail = Some(scrolled);
            lines.split_off(scrolled)
        }
        (Some(_), None) => vec!["This row is gone. Esc goes back.".into()],
        (None, _) => table::lines(state, &rows, room, height),
    };
    let problem = selected.filter(|_| state.detail.is_none()).and_then(|row| row.problems.first());
    let news = match (problem, last_log_line) {
        _ if body.len() > height => "↓ more below".cyan(),
        (Some(problem), _) => printable(problem).yellow(),
        (None, Some(line)) => printable(line).dim(),
        (None, None) => format::LEGEND.dim(),
    };
    let header = [summary(state, snapshot), place(state, &rows, position)];
    frame.render_widget(Text::from_iter(header.map(|parts| whole_parts(parts, room))), top);
    frame.render_widget(Text::from(body), middle);
    frame.render_widget(Text::from_iter([news, keys(state)]), bottom);
}

fn summary(state: &State, snapshot: &Snapshot) -> Vec<Span<'static>> {
    let fleet = &snapshot.fleet;
    let if_any = |count: usize, what: &str| if count > 0 { format!("{count} {what}  ") } else { String::new() };
    vec![
        if state.paused { "PAUSED  ".yellow().bold() } else { "".into() },
        format!("{} up  ", snapshot.up).bold(),
        if_any(snapshot.down, "down").red().bold(),
        if_any(snapshot.pending, "pending").into(),
        format!("last {}  ", humantime::format_duration(std::time::Duration::from_secs(snapshot.watched.as_secs())))
            .into(),
        format!("out/s {}", format::figure(fleet.output_rate, about)).into(),
        format::sparkline(&fleet.output_trend, 12).cyan(),
        format!("  waiting {}", format::figure(fleet.waiting, about)).into(),
        format::sparkline(&fleet.waiting_trend, 12).cyan(),
    ]
}

fn place(state: &State, rows: &[&Row], position: Option<usize>) -> Vec<Span<'static>> {
    if state.detail.is_some() || state.help {
        return Vec::new();
    }
    let (kind, of) = match &state.scope {
        Scope::Models => ("model", None),
        Scope::Targets => ("target", None),
        Scope::TargetsOf(_) => ("target", rows.first().map(|row| format!(" for {}", printable(row.model_name())))),
    };
    let number = position.map_or(rows.len().min(1), |position| position + 1);
    let filter = (!state.listing.filter.is_empty()).then(|| format!("  filter: {}", printable(&state.listing.filter)));
    vec![
        format!("{kind} {number} of {}", rows.len()).dim(),
        filter.unwrap_or_default().yellow(),
        of.unwrap_or_default().dim(),
        if state.listing.reversed { "  reversed".dim() } else { "".into() },
    ]
}

fn keys(state: &State) -> Span<'static> {
    match state {
        State { typing: true, .. } => format!("/{}█  Enter keep  Esc clear", printable(&state.listing.filter)).into(),
        State { help: true, .. } => "Any key goes back".dim(),
        State { detail: Some(_), .. } => "Esc back  ↑↓ scroll  t its targets  Space pause  ? help  q quit".dim(),
        _ => "Enter detail  Tab switch list  ←→ sort  p percentile  / filter  ? help  q quit".dim(),
    }
}
