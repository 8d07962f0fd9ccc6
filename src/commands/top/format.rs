//! Numbers as short text. The ends of a range are rounded outwards, so that it stays true.

use super::caps::Between;
use super::distribution::Range;
use super::figures::{Coverage, Figure};

pub const LEGEND: &str = "n/a unavailable   - no requests   * from only some targets";

#[derive(Clone, Copy)]
pub enum Round {
    Down,
    Nearest,
    Up,
}

/// With one decimal below ten.
fn rounded(value: f64, round: Round) -> f64 {
    let scale = if value.abs() < 10.0 { 10.0 } else { 1.0 };
    // Changing the unit leaves dust, which must not be rounded outwards.
    let scaled = (value * scale * 1e6).round() / 1e6;
    let whole = match round {
        Round::Down => scaled.floor(),
        Round::Nearest => scaled.round(),
        Round::Up => scaled.ceil(),
    };
    whole / scale
}

pub fn seconds(value: f64, round: Round) -> String {
    let (scale, unit) = match value.abs() {
        0.0 | 1.0.. => (1.0, "s"),
        0.001.. => (1e3, "ms"),
        _ => (1e6, "µs"),
    };
    format!("{}{unit}", rounded(value * scale, round))
}

pub fn amount(value: f64, round: Round) -> String {
    let units = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (scale, unit) = units.into_iter().find(|(scale, _)| value.abs() >= *scale).unwrap_or((1.0, ""));
    format!("{}{unit}", rounded(value / scale, round))
}

pub fn about(value: f64) -> String {
    amount(value, Round::Nearest)
}

/// Only nothing reads as 0%, and only everything as 100%.
pub fn percent(share: f64) -> String {
    match rounded(share * 100.0, Round::Nearest) {
        0.0 if share > 0.0 => "<.1%".into(),
        100.0 if share < 1.0 => ">99%".into(),
        percent => format!("{percent}%"),
    }
}

/// The top of a range of seconds, or its bottom if it has no top.
pub fn limit(range: Range) -> String {
    match (range.above.is_finite(), range.at_most.is_finite()) {
        (_, true) => format!("≤{}", seconds(range.at_most, Round::Up)),
        (true, false) => format!(">{}", seconds(range.above, Round::Down)),
        (false, false) => "any".into(),
    }
}

/// Both ends of a range of seconds, where it has them.
pub fn range(range: Range) -> String {
    match range.above.is_finite() && range.at_most.is_finite() {
        true => format!("{}–{}", seconds(range.above, Round::Down), seconds(range.at_most, Round::Up)),
        false => limit(range),
    }
}

pub fn amounts(Between { least, most }: Between) -> String {
    let (low, high) = (amount(least, Round::Down), amount(most, Round::Up));
    match most.is_finite() {
        true if low == high => low,
        true => format!("{low}–{high}"),
        false => format!("≥{low}"),
    }
}

pub fn shares(Between { least, most }: Between) -> String {
    match least == most {
        true => percent(least),
        false => format!("{}–{}%", rounded(least * 100.0, Round::Down), rounded(most * 100.0, Round::Up)),
    }
}

/// The last character is the mark of a partial figure, or a space.
pub fn figure<T>(figure: Figure<T>, write: impl Fn(T) -> String) -> String {
    let text = figure.value.map_or("-".into(), write);
    match figure.coverage {
        Coverage::Unavailable => "n/a ".into(),
        Coverage::Partial => text + "*",
        Coverage::Full => text + " ",
    }
}

/// From zero to the highest value, in `width` characters. Each shows the highest of the cells that it stands for.
pub fn sparkline(trend: &[Option<f64>], width: usize) -> String {
    // No full block, which would touch the row above.
    const BARS: [char; 7] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇'];
    let top = peak(trend).unwrap_or_default().max(f64::MIN_POSITIVE);
    let bar = |position: usize| {
        let (from, to) = (position * trend.len() / width, (position + 1) * trend.len() / width);
        let value = peak(trend.get(from..to.max(from + 1))?)?;
        BARS.get((value / top * 6.0).ceil() as usize).copied()
    };
    (0..width).map(|position| bar(position).unwrap_or(' ')).collect()
}

pub fn peak(trend: &[Option<f64>]) -> Option<f64> {
    trend.iter().flatten().copied().reduce(f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_never_narrowed() {
        let check = |above, at_most, text| assert_eq!(range(Range { above, at_most }), text);
        check(0.07, 0.075, "70ms–75ms");
        check(0.00129, 0.01201, "1.2ms–13ms");
        check(f64::NEG_INFINITY, 0.0, "≤0s");
        check(2.59, f64::INFINITY, ">2.5s");
        assert_eq!(amounts(Between { least: 1999.0, most: 20_001.0 }), "1.9k–21k");
        assert_eq!(amounts(Between { least: 7.0, most: f64::INFINITY }), "≥7");
    }

    #[test]
    fn a_rare_error_does_not_read_as_none() {
        assert_eq!([0.0, 0.0001, 0.012, 0.9999, 1.0].map(percent), ["0%", "<.1%", "1.2%", ">99%", "100%"]);
    }

    #[test]
    fn a_sparkline_tells_a_gap_from_zero() {
        assert_eq!(sparkline(&[None, Some(0.0), Some(1.0), Some(7.0)], 4), " ▁▂▇");
    }
}
