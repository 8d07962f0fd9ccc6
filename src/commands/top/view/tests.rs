//! The screen and the keys, on a fleet that is made up.

use std::time::Duration;

use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::KeyCode::{self, Char, Down, End, Enter, Esc, Left, Right, Tab};

use super::screen::draw;
use super::state::State;
use crate::commands::top::distribution::Distribution;
use crate::commands::top::figures::Figures;
use crate::commands::top::history::Usage;
use crate::commands::top::reading::{Level, Spread};
use crate::commands::top::snapshot::{Row, Snapshot};
use crate::commands::top::{Column, Listing};

fn row(target: Option<String>, model: &str, waiting: Option<f64>) -> Row {
    let mut usage = Usage::default();
    usage.levels[Level::Waiting as usize] = waiting;
    usage.spreads[Spread::FirstToken as usize] = Some(Distribution::new(&[0.1, 0.25], &[60, 36, 4], None));
    usage.spreads[Spread::OutputLength as usize] = Some(Distribution::new(&[10.0, 100.0], &[0, 3, 1], Some(1150.0)));
    let (engines, roles, problems) = (vec!["engine".into()], Vec::new(), Vec::new());
    Row { target, model: model.into(), engines, roles, up: 1, targets: 1, problems, figures: Figures::of(&[&usage]) }
}

/// Each target's queue is as long as its number, but the first gives none.
fn fleet(models: [&str; 2], size: usize) -> Snapshot {
    let target = |n: usize| row(Some(format!("pod-{n:03}")), models[n % 2], (n > 0).then_some(n as f64));
    Snapshot {
        watched: Duration::from_secs(60),
        up: size,
        down: 0,
        pending: 0,
        fleet: Figures::of(&[]),
        models: models.map(|model| row(None, model, None)).into(),
        targets: (0..size).map(target).collect(),
    }
}

fn after(keys: &[KeyCode], snapshot: &Snapshot) -> State {
    let mut state = State::new(Listing::new(Column::Name, String::new()));
    keys.iter().for_each(|key| state.press((*key).into(), snapshot));
    state
}

/// Its lines, with single spaces.
fn screen(state: &mut State, snapshot: &Snapshot, width: u16, height: u16) -> Vec<String> {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| draw(frame, state, snapshot, Some("news\u{1b}[2J"))).unwrap();
    let buffer = terminal.backend().buffer();
    let line = |y| (0..width).map(|x| buffer[(x, y)].symbol()).collect::<String>();
    (0..height).map(|y| line(y).split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn eighty_columns_hold_every_figure_and_more_hold_every_percentile() {
    let snapshot = fleet(["a", "b"], 2);
    let narrow = screen(&mut after(&[], &snapshot), &snapshot, 80, 24);
    assert_eq!(narrow[2], "MODEL UP IN OUT TTFT ITL QUEUE DUR RUN WAIT KV HIT ERR");
    assert_eq!(narrow[4], "a 1/1 n/a n/a ≤250ms n/a n/a n/a n/a n/a n/a n/a n/a");
    assert!(screen(&mut after(&[Char('p')], &snapshot), &snapshot, 80, 24)[4].contains(" >250ms "));
    assert!(screen(&mut after(&[], &snapshot), &snapshot, 200, 24)[4].contains("≤100ms ≤250ms >250ms"));
}

#[test]
fn keys_sort_filter_and_scroll() {
    let snapshot = fleet(["even", "odd"], 1000);
    let shows = |keys: &[KeyCode], line: usize, name: &str| {
        let lines = screen(&mut after(keys, &snapshot), &snapshot, 80, 24);
        assert!(lines[line].starts_with(name), "{keys:?}: {lines:#?}");
    };
    let by_waiting = [Tab, Left, Left, Left, Left];
    shows(&by_waiting, 4, "pod-999");
    shows(&[&by_waiting[..], &[Char('r')]].concat(), 4, "pod-001");
    shows(&[&by_waiting[..], &[End]].concat(), 21, "pod-000");
    shows(&[Tab, Right, Left], 4, "pod-000");
    shows(&[Tab, Char('/'), Char('7'), Char('7'), Char(' '), Char('E'), Char('V'), Enter], 4, "pod-770");
    shows(&[Down, Enter, Char('t')], 5, "pod-003");
    shows(&[Down, Char('t'), Esc], 4, "even");
    assert!(!after(&[Char('/'), Char('q')], &snapshot).quit && after(&[Char('q')], &snapshot).quit);
}

#[test]
fn the_detail_shows_ranges_and_caps_and_never_another_row() {
    let snapshot = fleet(["a", "b"], 3);
    let mut state = after(&[Tab, End, Enter], &snapshot);
    let lines = screen(&mut state, &snapshot, 80, 24);
    assert!(lines[2].starts_with("pod-002 a"));
    assert!(lines.contains(&"time to first token ≤100ms 100ms–250ms >250ms 100".into()), "{lines:#?}");
    assert!(lines.iter().any(|line| line.starts_with("≤100 75% █") && line.ends_with("25% 750–1.1k")), "{lines:#?}");
    assert!(screen(&mut state, &fleet(["a", "b"], 2), 80, 24)[2].contains("gone"));
}

#[test]
fn no_size_and_no_name_breaks_the_screen() {
    let mut snapshot = fleet(["\u{1b}]0;x\u{7}\n", &"模型".repeat(200)], 30);
    snapshot.models[0].problems.push("\u{1b}[31m".repeat(50));
    let empty = Snapshot { models: Vec::new(), targets: Vec::new(), ..fleet(["a", "b"], 0) };
    for keys in [&[][..], &[Enter, End], &[End, Enter], &[Tab, End], &[Char('?')], &[Char('/'), Char('\u{1b}')]] {
        for snapshot in [&snapshot, &empty] {
            let mut state = after(keys, snapshot);
            for (width, height) in [0, 1, 2, 11, 45, 80, 300].into_iter().flat_map(|w| [0, 1, 5, 7, 24].map(|h| (w, h)))
            {
                assert!(!screen(&mut state, snapshot, width, height).concat().contains(char::is_control));
            }
        }
    }
}
