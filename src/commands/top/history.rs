//! One model on one target, over the window.

use std::collections::VecDeque;

use super::reading::{Count, Counts, Level, Levels, Reading, Spreads};
use crate::pipeline::mapping::Role;
use crate::support::time::{Nanos, SECOND};

/// Readings are joined into slices of at least this part of the window, so that a long window takes no more memory.
const SLICES: Nanos = 30;
pub const TREND_CELLS: usize = 24;

/// From the window's start to its end, with `None` where nothing is known.
pub type Trend = [Option<f64>; TREND_CELLS];

#[derive(Clone, Copy)]
pub struct Window {
    pub start: Nanos,
    pub end: Nanos,
}

#[derive(Default)]
pub struct History {
    slices: VecDeque<Reading>,
    role: Option<Role>,
    /// From the last scrape: a target that is down has no rates and no levels, whatever it had before.
    counts: Counts,
    levels: Levels,
}

/// What a history adds up to.
#[derive(Default)]
pub struct Usage {
    pub role: Option<Role>,
    pub totals: Counts,
    /// A second.
    pub rates: Counts,
    pub spreads: Spreads,
    pub levels: Levels,
    pub output_trend: Trend,
    pub waiting_trend: Trend,
}

impl History {
    /// Enters a scrape; a failed one is an empty reading.
    pub fn enter(&mut self, reading: Reading, window: Window) {
        self.role = reading.role.or(self.role);
        // While the ledger holds a page its gauges come alone, and later its counts may. Neither ends the other.
        let has_counts = reading.counts.iter().any(Option::is_some);
        let has_levels = reading.levels.iter().any(Option::is_some);
        if has_counts || !has_levels {
            self.counts = reading.counts;
        }
        if has_levels || !has_counts {
            self.levels = reading.levels;
        }
        self.slices.retain(|slice| period(slice).0 >= window.start);
        let Some((start, _)) = reading.period else { return };
        let shortest = window.end.saturating_sub(window.start) / SLICES;
        let has_room = |last: &&mut Reading| period(last).1 == start && start.saturating_sub(period(last).0) < shortest;
        match self.slices.back_mut().filter(has_room) {
            Some(last) => last.extend(&reading),
            None => self.slices.push_back(reading),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.slices.is_empty() && self.levels.iter().all(Option::is_none)
    }

    pub fn usage(&self, window: Window) -> Usage {
        let slices: Vec<&Reading> = self.slices.iter().filter(|slice| period(slice).0 >= window.start).collect();
        let mut whole = Reading::default();
        slices.iter().for_each(|slice| whole.extend(slice));
        let watched: f64 = slices.iter().map(|slice| seconds(slice)).sum();
        let rate =
            |index: usize| Some(self.counts[index].and(whole.counts[index])? / watched).filter(|_| watched > 0.0);
        let (output, waiting) = (Count::Output as usize, Level::Waiting as usize);
        let output_in = |slice: &Reading| Some(slice.counts[output]? / seconds(slice)).filter(|rate| rate.is_finite());
        let latest_output = self.counts[output].and(slices.last().and_then(|slice| output_in(slice)));
        Usage {
            role: self.role,
            rates: std::array::from_fn(rate),
            output_trend: trend(&slices, window, output_in, latest_output),
            waiting_trend: trend(&slices, window, |slice| slice.levels[waiting], self.levels[waiting]),
            totals: whole.counts,
            spreads: whole.spreads,
            levels: self.levels,
        }
    }
}

fn period(slice: &Reading) -> (Nanos, Nanos) {
    slice.period.unwrap_or_default()
}

fn seconds(slice: &Reading) -> f64 {
    period(slice).1.saturating_sub(period(slice).0) as f64 / SECOND as f64
}

/// Targets are scraped in turn. So that their sum does not sag at the ends, the first slice and the latest value
/// reach as far as one slice's length beyond what was read.
fn trend(slices: &[&Reading], window: Window, read: impl Fn(&Reading) -> Option<f64>, latest: Option<f64>) -> Trend {
    let step = window.end.saturating_sub(window.start) / TREND_CELLS as Nanos;
    std::array::from_fn(|cell| {
        let time = window.start + step * (cell as Nanos + 1);
        let index = slices.partition_point(|slice| period(slice).1 < time);
        let Some(slice) = slices.get(index) else { return latest.filter(|_| index > 0) };
        let (start, end) = period(slice);
        let reach = if index == 0 { end.saturating_sub(start) } else { 0 };
        read(slice).filter(|_| time + reach >= start)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const OUTPUT: usize = Count::Output as usize;

    fn minute_until(second: u64) -> Window {
        Window { start: second.saturating_sub(60) * SECOND, end: second * SECOND }
    }

    /// A scrape at the end of each of these seconds, with so many tokens.
    fn generate(history: &mut History, seconds: std::ops::Range<u64>, tokens: f64) {
        for second in seconds {
            let mut reading = Reading { period: Some((second * SECOND, (second + 1) * SECOND)), ..Reading::default() };
            reading.counts[OUTPUT] = Some(tokens);
            history.enter(reading, minute_until(second + 1));
        }
    }

    #[test]
    fn a_rate_is_over_the_time_watched_and_forgets_what_left_the_window() {
        let mut history = History::default();
        generate(&mut history, 100..110, 500.0);
        assert_eq!(history.usage(minute_until(110)).rates[OUTPUT], Some(500.0));
        generate(&mut history, 110..170, 20.0);
        let usage = history.usage(minute_until(170));
        assert_eq!((usage.rates[OUTPUT], usage.totals[OUTPUT]), (Some(20.0), Some(1200.0)));
        assert_eq!(usage.output_trend, [Some(20.0); TREND_CELLS]);
        assert_eq!(history.slices.len(), 30);
    }

    #[test]
    fn a_target_that_is_down_has_no_rate_and_the_gap_does_not_dilute_the_next() {
        let mut history = History::default();
        generate(&mut history, 100..111, 500.0);
        history.enter(Reading::default(), minute_until(112));
        assert_eq!(history.usage(minute_until(112)).rates[OUTPUT], None);
        generate(&mut history, 130..140, 500.0);
        let usage = history.usage(minute_until(140));
        assert_eq!((usage.rates[OUTPUT], usage.output_trend[15]), (Some(500.0), None));
    }
}
