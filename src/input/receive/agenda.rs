//! When each sender next needs a look: to close a scrape, or to be forgotten.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::sender::Sender;
use crate::support::time::Nanos;

/// Senders by a time, and then by a rank.
#[derive(Default)]
struct Deadlines {
    in_order: BTreeSet<((Nanos, u64), u64)>,
    by_sender: HashMap<u64, (Nanos, u64)>,
}

impl Deadlines {
    fn set(&mut self, sender: u64, deadline: Option<(Nanos, u64)>) {
        if let Some(old) = self.by_sender.remove(&sender) {
            self.in_order.remove(&(old, sender));
        }
        if let Some(deadline) = deadline {
            self.by_sender.insert(sender, deadline);
            self.in_order.insert((deadline, sender));
        }
    }

    fn first(&self) -> Option<Nanos> {
        self.in_order.first().map(|((time, _), _)| *time)
    }

    fn pop_until(&mut self, limit: Nanos) -> Option<u64> {
        let (_, sender) = self.in_order.first().copied().filter(|((time, _), _)| *time <= limit)?;
        self.set(sender, None);
        Some(sender)
    }
}

/// All times that it takes and gives are by the monotonic clock.
#[derive(Default)]
pub(super) struct Agenda {
    idle: Nanos,
    closings: Deadlines,
    /// By the listening time, which stands still while requests cannot be taken: that is no silence of the senders.
    expiries: Deadlines,
    deaf_until: Nanos,
    deaf_in_total: Nanos,
}

impl Agenda {
    pub fn new(idle: Nanos) -> Self {
        Self { idle, ..Self::default() }
    }

    pub fn idle(&self) -> Nanos {
        self.idle
    }

    /// Of scrapes that are due together, the one with the oldest timestamp goes first: they may be one server's.
    pub fn set_closing(&mut self, sender: &Sender) {
        let stamp = sender.assembler.oldest().map(|scrape| scrape.stamp);
        self.closings.set(sender.resource.key, sender.due().zip(stamp));
    }

    pub fn note_heard(&mut self, sender: u64, now: Nanos) {
        self.expiries.set(sender, Some((self.listening_time(now).saturating_add(self.idle), 0)));
    }

    pub fn note_deafness(&mut self, from: Nanos, until: Nanos) {
        self.deaf_in_total += until.saturating_sub(from.max(self.deaf_until));
        self.deaf_until = self.deaf_until.max(until);
    }

    pub fn pop_closing(&mut self, now: Nanos) -> Option<u64> {
        self.closings.pop_until(now)
    }

    pub fn pop_expired(&mut self, now: Nanos) -> Option<u64> {
        self.expiries.pop_until(self.listening_time(now))
    }

    pub fn next_due(&self) -> Option<Nanos> {
        let expiry = self.expiries.first().map(|expiry| expiry.saturating_add(self.deaf_in_total));
        self.closings.first().into_iter().chain(expiry).min()
    }

    fn listening_time(&self, now: Nanos) -> Nanos {
        now.max(self.deaf_until).saturating_sub(self.deaf_in_total)
    }
}
