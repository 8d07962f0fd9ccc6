//! The columns that rows are shown and sorted by.

use std::cmp::Ordering;

use super::figures::{Figure, Figures, PERCENTS};
use super::format;
use super::reading::Spread;
use super::snapshot::Row;

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Column {
    #[default]
    Name,
    Up,
    Input,
    Output,
    Ttft,
    Itl,
    Queue,
    Duration,
    Running,
    Waiting,
    Kv,
    Hits,
    Errors,
}

/// What a column holds, and for a number how it is written.
pub(super) enum Content {
    Name,
    Health,
    Number(fn(&Figures) -> Figure<f64>, fn(f64) -> String),
    Latency(Spread),
}

pub(super) struct Description {
    pub title: &'static str,
    /// Under the title, where no percentile stands.
    pub unit: &'static str,
    /// In JSON.
    pub key: &'static str,
    pub content: Content,
}

impl Column {
    pub(super) fn all() -> impl Iterator<Item = Self> + Clone {
        <Self as clap::ValueEnum>::value_variants().iter().copied()
    }

    pub(super) fn describe(self) -> Description {
        use Content::{Health, Latency, Name, Number};
        use format::{about, percent};
        let (title, unit, key, content) = match self {
            Self::Name => ("NAME", "", "name", Name),
            Self::Up => ("UP", "", "up", Health),
            Self::Input => ("IN", "tok/s", "input_tokens_per_second", Number(|f| f.input_rate, about)),
            Self::Output => ("OUT", "tok/s", "output_tokens_per_second", Number(|f| f.output_rate, about)),
            Self::Ttft => ("TTFT", "", "time_to_first_token", Latency(Spread::FirstToken)),
            Self::Itl => ("ITL", "", "inter_token_latency", Latency(Spread::InterToken)),
            Self::Queue => ("QUEUE", "", "queue_wait", Latency(Spread::Queue)),
            Self::Duration => ("DUR", "", "duration", Latency(Spread::Duration)),
            Self::Running => ("RUN", "", "running", Number(|f| f.running, about)),
            Self::Waiting => ("WAIT", "", "waiting", Number(|f| f.waiting, about)),
            Self::Kv => ("KV", "max", "kv_cache_utilization", Number(|f| f.kv_cache, percent)),
            Self::Hits => ("HIT", "", "cache_hit_rate", Number(|f| f.cache_hits, percent)),
            Self::Errors => ("ERR", "", "error_rate", Number(|f| f.errors, percent)),
        };
        Description { title, unit, key, content }
    }

    /// Each column after the name, with what stands under its title; a latency once for each of `percentiles`,
    /// which are positions in [`PERCENTS`].
    pub(super) fn with_percentiles(percentiles: &[usize]) -> Vec<(Self, usize, String)> {
        let repeat = |column: Self| match column.describe() {
            Description { content: Content::Latency(_), .. } => {
                percentiles.iter().map(|at| (column, *at, format!("p{}", PERCENTS[*at]))).collect()
            }
            Description { unit, .. } => vec![(column, 0, unit.to_owned())],
        };
        Self::all().skip(1).flat_map(repeat).collect()
    }

    /// Ends in a mark or a space, as [`format::figure`] does.
    pub(super) fn text(self, row: &Row, percentile: usize) -> String {
        match self.describe().content {
            Content::Name => format!("{} ", row.name()),
            Content::Health => format!("{}/{}{}", row.up, row.targets, if row.problems.is_empty() { ' ' } else { '!' }),
            Content::Number(read, write) => format::figure(read(&row.figures), write),
            Content::Latency(spread) => {
                format::figure(row.figures.samples(spread).percentiles[percentile], format::limit)
            }
        }
    }

    /// Names rise; otherwise the highest or the least healthy comes first. Rows without a value are always last.
    pub(super) fn compare(self, a: &Row, b: &Row, percentile: usize, reversed: bool) -> Ordering {
        let weight = |row: &Row| match self.describe().content {
            Content::Name => Some((0.0, 0.0)),
            Content::Health => Some(((row.targets - row.up) as f64, row.problems.len() as f64)),
            Content::Number(read, _) => read(&row.figures).value.map(|value| (value, 0.0)),
            Content::Latency(spread) => {
                row.figures.samples(spread).percentiles[percentile].value.map(|range| (range.at_most, range.above))
            }
        };
        let (Some(first), Some(second)) = (weight(a), weight(b)) else {
            return weight(a).is_none().cmp(&weight(b).is_none());
        };
        let order =
            second.0.total_cmp(&first.0).then(second.1.total_cmp(&first.1)).then_with(|| a.name().cmp(b.name()));
        if reversed { order.reverse() } else { order }
    }
}
