//! Tables for the terminal.

use std::fmt::Write;

use comfy_table::{CellAlignment, Table, presets};
use indexmap::IndexMap;

use crate::support::otlp::{Attributes, Row, Tally, names};
use crate::support::text::printable;

/// Columns with two spaces between them; those in `numeric` are aligned to the right.
pub fn plain(header: &[&str], numeric: &[usize], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect::<Vec<_>>()));
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if numeric.contains(&index) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

/// One table for each instance. What all its points have in common stands above it.
pub fn totals(tally: &Tally) -> String {
    let mut instances: IndexMap<&str, Vec<(&str, &Attributes, &Row)>> = IndexMap::new();
    for ((instance, name, attributes), row) in &tally.0 {
        instances.entry(instance).or_default().push((name, attributes, row));
    }
    let mut text = String::new();
    for mut rows in instances.into_values() {
        rows.sort_by_key(|(name, attributes, _)| (*name, *attributes));
        let mut common = Attributes::new();
        for key in [names::PROVIDER, names::MODEL, names::OPERATION, names::ROLE] {
            let mut values = rows.iter().filter_map(|(_, attributes, _)| attributes.get(key));
            common.extend(
                values
                    .next()
                    .filter(|first| values.all(|other| other == *first))
                    .map(|value| (key.to_owned(), value.clone())),
            );
        }
        let lines = rows.iter().map(|(name, attributes, row)| {
            let own = attributes.iter().filter(|(key, _)| !common.contains_key(*key));
            let mean = row.sum.filter(|_| row.value > 0.0).map(|sum| sum / row.value);
            let [value, sum, mean] =
                [Some(row.value), row.sum, mean].map(|number| number.map(rounded).unwrap_or_default());
            vec![(*name).to_owned(), value, sum, mean, row.unit.clone(), pairs(own)]
        });
        let table = plain(&["INSTRUMENT", "VALUE/COUNT", "SUM", "MEAN", "UNIT", "ATTRIBUTES"], &[1, 2, 3], lines);
        let gap = if text.is_empty() { "" } else { "\n" };
        let _ = writeln!(text, "{gap}{}\n{table}", printable(&pairs(common.iter())));
    }
    text
}

fn pairs<'a>(attributes: impl Iterator<Item = (&'a String, &'a crate::support::otlp::Value)>) -> String {
    attributes.map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" ")
}

/// Whole numbers in full; others with three decimals, or three significant digits if they are small.
fn rounded(number: f64) -> String {
    if number.fract() == 0.0 || !number.is_finite() {
        return number.to_string();
    }
    let decimals = (2.0 - number.abs().log10().floor()).clamp(3.0, 12.0) as usize;
    format!("{number:.decimals$}")
}
