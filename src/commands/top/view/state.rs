//! What the user has chosen to see, and the keys that change it.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use crate::commands::top::columns::Column;
use crate::commands::top::figures::PERCENTS;
use crate::commands::top::listing::Listing;
use crate::commands::top::snapshot::{Row, Snapshot};

#[derive(Clone, PartialEq)]
pub enum Scope {
    Models,
    Targets,
    TargetsOf(String),
}

/// A row's target and model, which stay the same while rows move.
type Identity = (Option<String>, String);

pub struct State {
    pub listing: Listing,
    pub scope: Scope,
    /// `None` for whichever row is first.
    selected: Option<Identity>,
    /// How far the selected row's detail is scrolled, if it is open.
    pub detail: Option<usize>,
    /// The first row on the screen, and how many fit; drawing keeps these.
    pub first_shown: usize,
    pub page: usize,
    pub typing: bool,
    pub help: bool,
    pub paused: bool,
    pub quit: bool,
}

impl State {
    pub fn new(listing: Listing) -> Self {
        Self {
            listing,
            scope: Scope::Models,
            selected: None,
            detail: None,
            first_shown: 0,
            page: 1,
            typing: false,
            help: false,
            paused: false,
            quit: false,
        }
    }

    pub fn rows<'a>(&self, snapshot: &'a Snapshot) -> Vec<&'a Row> {
        match &self.scope {
            Scope::Models => self.listing.arrange(&snapshot.models),
            Scope::Targets => self.listing.arrange(&snapshot.targets),
            Scope::TargetsOf(model) => self.listing.arrange(snapshot.targets.iter().filter(|row| row.model == *model)),
        }
    }

    /// `None` if no row was chosen, or it is gone.
    pub fn position(&self, rows: &[&Row]) -> Option<usize> {
        let (target, model) = self.selected.as_ref()?;
        rows.iter().position(|row| row.target == *target && row.model == *model)
    }

    pub fn press(&mut self, key: KeyEvent, snapshot: &Snapshot) {
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            self.quit |= key.code == KeyCode::Char('c');
        } else if self.typing {
            self.edit_filter(key.code);
        } else if !std::mem::take(&mut self.help) || key.code == KeyCode::Char('q') {
            self.command(key.code, &self.rows(snapshot));
        }
    }

    fn edit_filter(&mut self, key: KeyCode) {
        match key {
            KeyCode::Char(letter) => self.listing.filter.push(letter),
            KeyCode::Backspace => _ = self.listing.filter.pop(),
            KeyCode::Esc => self.listing.filter.clear(),
            _ => {}
        }
        self.typing = !matches!(key, KeyCode::Enter | KeyCode::Esc);
    }

    fn command(&mut self, key: KeyCode, rows: &[&Row]) {
        let page = self.page as isize;
        match key {
            KeyCode::Char('q') => self.quit = true,
            KeyCode::Char('?') => self.help = true,
            KeyCode::Char(' ') => self.paused ^= true,
            KeyCode::Up | KeyCode::Char('k') => self.step(-1, rows),
            KeyCode::Down | KeyCode::Char('j') => self.step(1, rows),
            KeyCode::PageUp => self.step(-page, rows),
            KeyCode::PageDown => self.step(page, rows),
            KeyCode::Home => self.step(isize::MIN, rows),
            KeyCode::End => self.step(isize::MAX, rows),
            KeyCode::Tab if self.scope == Scope::Models => self.list(Scope::Targets),
            KeyCode::Tab => self.list(Scope::Models),
            KeyCode::Char('t') => {
                if let Some(row) = rows.get(self.position(rows).unwrap_or(0)) {
                    self.list(Scope::TargetsOf(row.model.clone()));
                }
            }
            KeyCode::Esc | KeyCode::Enter if self.detail.is_some() => self.detail = None,
            _ if self.detail.is_some() => {}
            KeyCode::Enter => {
                self.step(0, rows);
                self.detail = rows.first().map(|_| 0);
            }
            KeyCode::Esc if !self.listing.filter.is_empty() => self.listing.filter.clear(),
            KeyCode::Esc => self.list(Scope::Models),
            KeyCode::Char('/') => self.typing = true,
            KeyCode::Char('p') => self.listing.percentile = (self.listing.percentile + 1) % PERCENTS.len(),
            KeyCode::Char('r') => (self.listing.reversed, self.selected) = (!self.listing.reversed, None),
            KeyCode::Right | KeyCode::Char('l') => self.sort_by_next(1),
            KeyCode::Left | KeyCode::Char('h') => self.sort_by_next(Column::all().count() - 1),
            _ => {}
        }
    }

    fn step(&mut self, by: isize, rows: &[&Row]) {
        if let Some(scrolled) = &mut self.detail {
            *scrolled = scrolled.saturating_add_signed(by);
            return;
        }
        let position = self.position(rows).unwrap_or(0).saturating_add_signed(by);
        self.selected = rows.get(position).or(rows.last()).map(|row| (row.target.clone(), row.model.clone()));
    }

    fn list(&mut self, scope: Scope) {
        (self.scope, self.selected, self.detail) = (scope, None, None);
    }

    fn sort_by_next(&mut self, steps: usize) {
        let next = Column::all().cycle().skip_while(|column| *column != self.listing.sort).nth(steps);
        (self.listing.sort, self.listing.reversed, self.selected) = (next.unwrap_or_default(), false, None);
    }
}
