//! The list of models or targets, with as many columns as the width allows.

use std::cell::Cell;

use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::state::{Scope, State};
use super::text::{fitted, whole_parts, width};
use crate::commands::top::columns::{Column, Content};
use crate::commands::top::format::sparkline;
use crate::commands::top::snapshot::Row;
use crate::support::text::printable;

const HEADER_LINES: usize = 2;
const SHORTEST_NAME: usize = 10;
const LONGEST_NAME: usize = 40;
const TREND_WIDTH: usize = 12;

/// One column on the screen: its two header lines, and then a cell for each row.
type Strip = Vec<Span<'static>>;

pub fn lines(state: &mut State, rows: &[&Row], room: usize, height: usize) -> Vec<Line<'static>> {
    state.page = height.saturating_sub(HEADER_LINES).max(1);
    let selected = state.position(rows).unwrap_or(0);
    let last_page = rows.len().saturating_sub(state.page);
    state.first_shown = state.first_shown.min(last_page).clamp(selected.saturating_sub(state.page - 1), selected);
    let shown = &rows[state.first_shown..rows.len().min(state.first_shown + state.page)];

    let strips = strips(state, shown, room);
    let line = |index: usize| {
        let line = Line::from(whole_parts(strips.iter().map(|strip| strip[index].clone()), room));
        if index + state.first_shown == selected + HEADER_LINES { line.reversed() } else { line }
    };
    (0..HEADER_LINES + shown.len()).map(line).collect()
}

/// Width goes first to the figures and the name, then to one sparkline, the engine, the other percentiles and the rest.
fn strips(state: &State, rows: &[&Row], room: usize) -> Vec<Strip> {
    let total = |strips: &[Strip]| strips.iter().map(|strip| strip[0].width()).sum::<usize>();
    let longest = |read: fn(&Row) -> String| {
        rows.iter().map(|row| width(&printable(&read(row)))).max().unwrap_or(0).clamp(SHORTEST_NAME, LONGEST_NAME)
    };
    let words = |title: &str, style: Style, room: usize, read: &dyn Fn(&Row) -> String| -> Strip {
        let header = [title, ""].map(|text| Span::styled(fitted(text, room) + " ", style));
        header.into_iter().chain(rows.iter().map(|row| Span::raw(fitted(&read(row), room) + " "))).collect()
    };
    let extra = |title, read: fn(&Row) -> String| words(title, Style::new().bold(), longest(read), &read);
    // Reversed with the selected row, a sparkline would hang upside down.
    let trend = |title, read: fn(&Row) -> String| {
        extra(title, read).into_iter().map(|cell| cell.cyan().not_reversed()).collect::<Strip>()
    };

    let mut figures = figures(state, rows, &[state.listing.percentile]);
    let name_room = room.saturating_sub(total(&figures) + 1).clamp(SHORTEST_NAME, longest(|row| row.name().into()));
    let title = if state.scope == Scope::Models { "MODEL" } else { "TARGET" };
    let mut names = vec![words(title, heading(state, Column::Name), name_room, &|row| row.name().into())];
    let mut trends = Vec::new();

    let spare = Cell::new(room.saturating_sub(total(&names) + total(&figures)));
    let affords = |cost: usize| spare.get().checked_sub(cost).map(|left| spare.set(left)).is_some();
    let if_room = |strip: Strip| affords(strip[0].width()).then_some(strip);
    trends.extend(if_room(trend("OUT TREND", |row| sparkline(&row.figures.output_trend, TREND_WIDTH))));
    names.extend(if_room(extra("ENGINE", Row::kind)));
    let all = self::figures(state, rows, &[0, 1, 2]);
    if affords(total(&all) - total(&figures)) {
        figures = all;
    }
    if state.scope == Scope::Targets {
        names.extend(if_room(extra("MODEL", |row| row.model_name().into())));
    }
    trends.extend(if_room(trend("WAIT TREND", |row| sparkline(&row.figures.waiting_trend, TREND_WIDTH))));
    [names, figures, trends].concat()
}

fn figures(state: &State, rows: &[&Row], percentiles: &[usize]) -> Vec<Strip> {
    let strip = |(column, percentile, unit): (Column, usize, String)| {
        let description = column.describe();
        let is_latency = matches!(description.content, Content::Latency(_));
        let is_other = is_latency && percentile != state.listing.percentile;
        let style = if is_other { Style::new().bold() } else { heading(state, column) };
        let header = [description.title, &unit].map(|text| Span::styled(format!("{text} "), style));
        let cell = |row: &&Row| match column.text(row, percentile) {
            text if text.ends_with('!') && row.up < row.targets => text.red(),
            text if text.ends_with('!') || (is_latency && text.starts_with('>')) => text.yellow(),
            text if ["n/a ", "- "].contains(&text.as_str()) => text.dim(),
            text => text.into(),
        };
        let cells: Strip = header.into_iter().chain(rows.iter().map(cell)).collect();
        // The usual widths are kept free, so that columns do not jump as values change.
        let usual = if is_latency { 7 } else { 4 };
        let room = cells.iter().map(Span::width).fold(usual, usize::max) + usize::from(percentiles.len() > 1);
        cells.into_iter().map(|cell| Span::styled(format!("{:>room$}", cell.content), cell.style)).collect()
    };
    Column::with_percentiles(percentiles).into_iter().map(strip).collect()
}

fn heading(state: &State, column: Column) -> Style {
    if state.listing.sort == column { Style::new().bold().black().on_cyan() } else { Style::new().bold() }
}
