//! Batches in the order of sending, and what the store has yet to learn of them.

use std::collections::{BTreeMap, VecDeque};

use super::batch::Batch;

/// Positions grow both ways from here, so that a batch can be put first without moving the others in the store.
const FIRST_POSITION: u64 = 1 << 62;

pub(super) struct Queue {
    /// With their positions, which rise.
    batches: VecDeque<(u64, Batch)>,
    next_position: u64,
    bytes: usize,
    points: usize,
    /// By position; `None` for one that was removed. Absent without a store.
    changes: Option<BTreeMap<u64, Option<Batch>>>,
}

impl Queue {
    /// `stored` is in order, and `None` without a store.
    pub fn new(stored: Option<VecDeque<(u64, Batch)>>) -> Self {
        let changes = stored.is_some().then(BTreeMap::new);
        let batches = stored.unwrap_or_default();
        Self {
            next_position: batches.back().map_or(FIRST_POSITION, |(position, _)| position + 1),
            bytes: batches.iter().map(|(_, batch)| batch.bytes.len()).sum(),
            points: batches.iter().map(|(_, batch)| batch.points).sum(),
            batches,
            changes,
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn points(&self) -> usize {
        self.points
    }

    pub fn len(&self) -> usize {
        self.batches.len()
    }

    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Batch> {
        self.batches.iter().map(|(_, batch)| batch)
    }

    pub fn first(&self) -> Option<&Batch> {
        self.iter().next()
    }

    pub fn position_of(&self, index: usize) -> Option<u64> {
        self.batches.get(index).map(|(position, _)| *position)
    }

    pub fn push_back(&mut self, batch: Batch) {
        let position = self.next_position;
        self.next_position += 1;
        self.note_added(position, &batch);
        self.batches.push_back((position, batch));
    }

    /// Puts `batches` before all others, in their order.
    pub fn push_front(&mut self, batches: impl IntoIterator<Item = Batch, IntoIter: DoubleEndedIterator>) {
        for batch in batches.into_iter().rev() {
            let position = self.position_of(0).unwrap_or(self.next_position) - 1;
            self.note_added(position, &batch);
            self.batches.push_front((position, batch));
        }
    }

    pub fn pop_front(&mut self) -> Option<Batch> {
        let (position, batch) = self.batches.pop_front()?;
        self.bytes -= batch.bytes.len();
        self.points -= batch.points;
        if let Some(changes) = &mut self.changes {
            changes.insert(position, None);
        }
        Some(batch)
    }

    pub fn pop_while(&mut self, mut holds: impl FnMut(&Batch) -> bool) -> Vec<Batch> {
        let mut popped = Vec::new();
        while self.first().is_some_and(&mut holds) {
            popped.extend(self.pop_front());
        }
        popped
    }

    /// Puts `replacement` in the place of `count` batches, of which the first is at `position`.
    pub fn replace(&mut self, position: u64, count: usize, replacement: Vec<Batch>) {
        let mut earlier = Vec::new();
        while self.position_of(0).is_some_and(|first| first < position) {
            earlier.extend(self.pop_front());
        }
        for _ in 0..count {
            self.pop_front();
        }
        self.push_front(replacement);
        self.push_front(earlier);
    }

    /// Changes what is known of the first batch, but not its points.
    pub fn update_first(&mut self, update: impl FnOnce(&mut Batch)) {
        let Some((position, batch)) = self.batches.front_mut() else { return };
        let was_in_doubt = batch.state.is_in_doubt();
        update(batch);
        if let Some(changes) = &mut self.changes
            && batch.state.is_in_doubt() != was_in_doubt
        {
            changes.insert(*position, Some(batch.clone()));
        }
    }

    pub fn mark_unsent_as_backlog(&mut self) {
        for (_, batch) in &mut self.batches {
            batch.is_backlog |= !batch.state.is_in_doubt();
        }
    }

    pub fn take_changes(&mut self) -> BTreeMap<u64, Option<Batch>> {
        self.changes.as_mut().map(std::mem::take).unwrap_or_default()
    }

    fn note_added(&mut self, position: u64, batch: &Batch) {
        self.bytes += batch.bytes.len();
        self.points += batch.points;
        if let Some(changes) = &mut self.changes {
            changes.insert(position, Some(batch.clone()));
        }
    }
}
