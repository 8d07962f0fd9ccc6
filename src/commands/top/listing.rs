//! Which rows are listed, and in what order.

use super::columns::Column;
use super::snapshot::Row;

#[derive(Clone)]
pub struct Listing {
    pub(super) sort: Column,
    pub(super) reversed: bool,
    /// The position in `PERCENTS` of the one that latencies are sorted by.
    pub(super) percentile: usize,
    pub(super) filter: String,
}

impl Listing {
    pub fn new(sort: Column, filter: String) -> Self {
        Self { sort, reversed: false, percentile: 1, filter }
    }

    /// The rows that have every word of the filter in their target, model, engines or roles.
    pub(super) fn arrange<'a>(&self, rows: impl IntoIterator<Item = &'a Row>) -> Vec<&'a Row> {
        let filter = self.filter.to_lowercase();
        let matches = |row: &&Row| {
            let text = format!("{} {} {}", row.name(), row.model, row.kind()).to_lowercase();
            filter.split_whitespace().all(|word| text.contains(word))
        };
        let mut rows: Vec<&Row> = rows.into_iter().filter(|row| filter.is_empty() || matches(row)).collect();
        rows.sort_by(|a, b| self.sort.compare(a, b, self.percentile, self.reversed));
        rows
    }
}
