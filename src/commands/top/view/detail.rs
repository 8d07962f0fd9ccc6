//! One row in full: every percentile's range, and the output lengths beside the queue.

use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::text::{fitted, whole_parts};
use crate::commands::top::caps::{Cap, caps};
use crate::commands::top::columns::{Column, Content};
use crate::commands::top::distribution::Bucket;
use crate::commands::top::figures::{Coverage, Figures, PERCENTS, Samples};
use crate::commands::top::format::{self, about};
use crate::commands::top::reading::Spread;
use crate::commands::top::snapshot::Row;
use crate::support::text::printable;

const PROBLEMS_SHOWN: usize = 3;
/// What the two lower panes need besides their bars.
const TAIL_WIDTH: usize = 42;
const QUEUE_WIDTH: usize = 19;

type Parts = Vec<Span<'static>>;

pub fn lines(row: &Row, room: usize) -> Vec<Line<'static>> {
    let names = row.target.iter().map(String::as_str).chain([row.model_name()]).collect::<Vec<_>>().join("  ");
    let about_it = format!("  {}  {}/{} up", printable(&row.kind()), row.up, row.targets);
    let mut lines =
        vec![vec![fitted(&names, room * 2 / 3).trim_end().to_owned().bold(), about_it.into()], numbers(row)];
    for problem in row.problems.iter().take(PROBLEMS_SHOWN) {
        let letters: Vec<char> = printable(problem).chars().collect();
        lines.extend(letters.chunks(room.max(1)).map(|part| vec![String::from_iter(part).yellow()]));
    }
    lines.extend(latencies(&row.figures));
    lines.push(Vec::new());

    let bar_room = (room.saturating_sub(TAIL_WIDTH + QUEUE_WIDTH) / 2).clamp(1, 30);
    let (mut left, mut right) = (tail(&row.figures, bar_room).into_iter(), queue(&row.figures, bar_room).into_iter());
    for _ in 0..left.len().max(right.len()) {
        let mut parts = left.next().unwrap_or_default();
        let used: usize = parts.iter().map(Span::width).sum();
        parts.push(" ".repeat((TAIL_WIDTH + bar_room).saturating_sub(used).max(1)).into());
        lines.push([parts, right.next().unwrap_or_default()].concat());
    }
    lines.into_iter().map(|parts| whole_parts(parts, room).into()).collect()
}

fn numbers(row: &Row) -> Parts {
    let numbers = Column::all().filter(|column| matches!(column.describe().content, Content::Number(..)));
    let part = |column: Column| {
        let (description, text) = (column.describe(), column.text(row, 0));
        let per = if description.unit.ends_with("/s") { "/s" } else { "" };
        format!("{}{per} {text} ", description.title).into()
    };
    numbers.map(part).collect()
}

fn latencies(figures: &Figures) -> Vec<Parts> {
    let line = |name: &str, cells: [String; 3], count: String| -> Parts {
        let cells = cells.map(|cell| format!("{cell:>15}").into());
        [format!("{name:<20}").into()].into_iter().chain(cells).chain([format!("{count:>10}").into()]).collect()
    };
    let header = line("", PERCENTS.map(|percent| format!("p{percent} ")), "SAMPLES".into());
    let each = Column::all().map(Column::describe).filter_map(|description| {
        let Content::Latency(spread) = description.content else { return None };
        let samples = figures.samples(spread);
        let ranges = samples.percentiles.map(|figure| format::figure(figure, format::range));
        let count = (samples.coverage() != Coverage::Unavailable).then(|| about(samples.distribution.count()));
        Some(line(&description.key.replace('_', " "), ranges, count.unwrap_or_default()))
    });
    [header.into_iter().map(Stylize::bold).collect()].into_iter().chain(each).collect()
}

fn tail(figures: &Figures, bar_room: usize) -> Vec<Parts> {
    let lengths = figures.samples(Spread::OutputLength);
    let distribution = &lengths.distribution;
    let (buckets, sum) = (distribution.merged(), distribution.sum.filter(|sum| *sum > 0.0));
    let line = |length: String, bar: Parts, cuts: String, saves: String| {
        [vec![format!("{length:>7} ").into()], bar, vec![format!("{cuts:>11}").into(), format!("{saves:>14}").into()]]
            .concat()
    };
    let mut lines = vec![vec![title("OUTPUT TOKENS", lengths), " and a max_tokens cap there".into()]];
    if buckets.is_empty() {
        return lines;
    }
    let of_all = sum.map_or("SAVES TOKENS".into(), |sum| format!("SAVES OF {}", about(sum)));
    let header = line("LENGTH".into(), vec![format!("{:<1$}", "SHARE", bar_room + 5).into()], "CUTS".into(), of_all);
    lines.push(header.into_iter().map(Stylize::dim).collect());
    for Cap { max_tokens, share_cut, tokens_saved } in caps(distribution) {
        // A bound that only some targets have gets no bar: its requests are in the next.
        let bucket = buckets.iter().find(|bucket| bucket.range.at_most.floor() == max_tokens);
        let bar = bucket.map_or(vec![" ".repeat(bar_room + 5).into()], |bucket| bar(bucket, &buckets, bar_room));
        lines.push(line(format!("≤{max_tokens}"), bar, format::shares(share_cut), format::amounts(tokens_saved)));
    }
    if let Some(last) = buckets.last().filter(|last| last.range.at_most.is_infinite()) {
        let length = if last.range.above.is_finite() { format!(">{}", last.range.above.floor()) } else { "any".into() };
        lines.push(line(length, bar(last, &buckets, bar_room), String::new(), String::new()));
    }
    lines
}

fn queue(figures: &Figures, bar_room: usize) -> Vec<Parts> {
    let peak = format::peak(&figures.waiting_trend).map(|peak| format!(" peak {}", about(peak)));
    let now = format!(" {}", format::figure(figures.waiting, about));
    let waits = figures.samples(Spread::Queue);
    let mut lines = vec![
        vec!["QUEUE DEPTH".bold(), now.into(), peak.unwrap_or_default().into()],
        vec![format::sparkline(&figures.waiting_trend, bar_room + 15).cyan()],
        vec![title("QUEUE WAIT", waits)],
    ];
    let buckets = waits.distribution.merged();
    let line = |bucket: &Bucket| {
        [vec![format!("{:>7} ", format::limit(bucket.range)).into()], bar(bucket, &buckets, bar_room)].concat()
    };
    lines.extend(buckets.iter().map(line));
    lines
}

fn title(name: &str, samples: &Samples) -> Span<'static> {
    format!("{name} {}", format::figure(samples.percentiles[0], |_| String::new())).trim_end().to_owned().bold()
}

/// The bucket's share of all, and a bar that is full for the largest.
fn bar(bucket: &Bucket, all: &[Bucket], room: usize) -> Parts {
    let counts = || all.iter().map(|bucket| bucket.count as f64);
    let eighths = (bucket.count as f64 / counts().fold(1.0, f64::max) * (8 * room) as f64).ceil() as usize;
    let bar = "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8];
    let share = format::percent(bucket.count as f64 / counts().sum::<f64>());
    vec![format!("{share:>4} ").into(), format!("{bar:<room$}").cyan()]
}
