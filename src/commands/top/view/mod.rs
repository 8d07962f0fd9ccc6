//! The live view. It has a thread of its own, so that no key waits for a scrape and no scrape for the terminal.

mod detail;
mod screen;
mod state;
mod table;
#[cfg(test)]
mod tests;
mod text;

use std::io::IsTerminal;
use std::sync::mpsc::{Receiver, TryRecvError, sync_channel};
use std::time::Duration;

use anyhow::ensure;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event};
use tokio::signal::unix::{SignalKind, signal};

use super::listing::Listing;
use super::session::Session;
use super::snapshot::Snapshot;
use crate::support::log;
use state::State;

const REFRESH: Duration = Duration::from_secs(1);
const KEY_WAIT: Duration = Duration::from_millis(50);

/// Until the user quits or a signal comes.
pub async fn show(mut session: Session, listing: Listing) -> anyhow::Result<()> {
    ensure!(std::io::stdout().is_terminal(), "the live view needs a terminal; add --once to print a table or JSON");
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (sender, snapshots) = sync_channel(1);
    let first = session.snapshot();
    let mut view = tokio::task::spawn_blocking(move || {
        let held = log::hold();
        let outcome = ratatui::try_init()
            .and_then(|mut terminal| interact(&mut terminal, State::new(listing), first, &snapshots, &held));
        outcome.and(ratatui::try_restore())
    });
    loop {
        tokio::select! {
            // A terminal that has fallen behind misses a snapshot.
            () = session.scrape_for(REFRESH) => drop(sender.try_send(session.snapshot())),
            outcome = &mut view => return Ok(outcome??),
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
        }
    }
    drop(sender);
    Ok(view.await??)
}

fn interact(
    terminal: &mut DefaultTerminal,
    mut state: State,
    mut snapshot: Snapshot,
    snapshots: &Receiver<Snapshot>,
    log: &log::Held,
) -> std::io::Result<()> {
    let mut changed = true;
    while !state.quit {
        if std::mem::take(&mut changed) {
            terminal.draw(|frame| screen::draw(frame, &mut state, &snapshot, log.news().as_deref()))?;
        }
        if event::poll(KEY_WAIT)? {
            changed = true;
            if let Event::Key(key) = event::read()? {
                state.press(key, &snapshot);
            }
        }
        match snapshots.try_recv() {
            Ok(next) if !state.paused => (snapshot, changed) = (next, true),
            Err(TryRecvError::Disconnected) => break,
            _ => {}
        }
    }
    Ok(())
}
