//! What `top --once` prints.

use serde_json::{Value, json};

use super::caps::caps;
use super::columns::{Column, Content, Description};
use super::figures::{Coverage, PERCENTS, Samples};
use super::format;
use super::listing::Listing;
use super::reading::Spread;
use super::snapshot::{Row, Snapshot};
use crate::commands::cli::table;

pub fn tables(snapshot: &Snapshot, listing: &Listing) -> String {
    let models = one_table(&["MODEL"], &listing.arrange(&snapshot.models));
    let targets = one_table(&["TARGET", "MODEL"], &listing.arrange(&snapshot.targets));
    format!(
        "{models}\n\n{targets}\n\nOver {:.1}s.   {}   ! see the log",
        snapshot.watched.as_secs_f64(),
        format::LEGEND
    )
}

fn one_table(names: &[&str], rows: &[&Row]) -> String {
    let columns = Column::with_percentiles(&[0, 1, 2]);
    let titles =
        columns.iter().map(|(column, _, unit)| format!("{} {unit}", column.describe().title).trim().to_owned() + " ");
    let header: Vec<String> = names.iter().chain(&["ENGINE"]).map(ToString::to_string).chain(titles).collect();
    let cells = |row: &&Row| {
        let names = row.target.iter().cloned().chain([row.model_name().to_owned(), row.kind()]);
        names.chain(columns.iter().map(|(column, percentile, _)| column.text(row, *percentile))).collect()
    };
    let numeric: Vec<usize> = (names.len() + 1..header.len()).collect();
    table::plain(&header.iter().map(String::as_str).collect::<Vec<_>>(), &numeric, rows.iter().map(cells))
}

pub fn json(snapshot: &Snapshot, listing: &Listing) -> Value {
    let list = |rows| listing.arrange(rows).into_iter().map(row).collect::<Value>();
    json!({
        "seconds": snapshot.watched.as_secs_f64(),
        "models": list(&snapshot.models),
        "targets": list(&snapshot.targets),
    })
}

fn row(row: &Row) -> Value {
    let figures = &row.figures;
    let mut object = json!({
        "target": row.target,
        "model": Some(&row.model).filter(|model| !model.is_empty()),
        "engines": row.engines,
        "roles": row.roles,
        "up": row.up,
        "targets": row.targets,
        "problems": row.problems,
        "input_tokens": figures.input_tokens,
        "output_tokens": figures.output_tokens,
    });
    let mut coverages = Vec::new();
    let mut set = |key: &'static str, value: Value, coverage: Coverage| {
        object[key] = if coverage == Coverage::Unavailable { Value::Null } else { value };
        coverages.push((key, coverage));
    };
    for Description { key, content, .. } in Column::all().map(Column::describe) {
        match content {
            Content::Name | Content::Health => {}
            Content::Number(read, _) => set(key, json!(read(figures).value), read(figures).coverage),
            Content::Latency(spread) => set(key, samples(figures.samples(spread)), figures.samples(spread).coverage()),
        }
    }
    let lengths = figures.samples(Spread::OutputLength);
    let mut tail = samples(lengths);
    (tail["buckets"], tail["caps"]) = (json!(lengths.distribution.merged()), json!(caps(&lengths.distribution)));
    set("output_length", tail, lengths.coverage());
    for (key, wanted) in [("unavailable", Coverage::Unavailable), ("partial", Coverage::Partial)] {
        object[key] = coverages.iter().filter(|(_, coverage)| *coverage == wanted).map(|(key, _)| *key).collect();
    }
    object
}

fn samples(samples: &Samples) -> Value {
    let mut object = json!({ "count": samples.distribution.count() as u64 });
    for (percent, figure) in PERCENTS.iter().zip(samples.percentiles) {
        object[format!("p{percent}")] = json!(figure.value);
    }
    object
}
