//! The bridge, a real Collector and a real vmagent on one fleet of fake engines. Run it with `benches/run`.
//!
//! Each contender runs alone. A row fails unless the sink ends with the fleet's true total of input tokens.

#[path = "../common/mod.rs"]
mod common;
#[path = "../../tests/support/mod.rs"]
mod support;

mod bare_fetch;
mod contenders;
mod fleet;
mod measure;
mod sink;
mod startup;

use std::time::Duration;

use clap::Parser;
use contenders::{Contender, Job};
use fleet::{Pages, Spec};
use measure::{Figures, measure};

#[derive(Parser)]
struct Arguments {
    /// Run only the groups with these names
    groups: Vec<String>,
    /// Run only the rows whose names contain this
    #[arg(long, default_value = "")]
    row: String,
    /// How long to measure each row. A minute includes one export of the bridge's own metrics
    #[arg(long, default_value_t = 60)]
    seconds: u64,
    #[arg(long, hide = true)]
    bench: bool,
    #[arg(long, hide = true)]
    bare_fetch: Option<String>,
}

type Row = (&'static str, Contender, Spec);

fn groups() -> Vec<(&'static str, Vec<Row>)> {
    let usual = Spec { targets: 1000, pages: Pages::Usual, tls: false, gzip: false };
    let bridge = |job, flags| Contender::Bridge(job, flags);
    let plain = bridge(Job::Mapped, &[]);
    let rivals = |job| {
        vec![
            ("genai-bridge", bridge(job, &[]), usual),
            ("Collector", Contender::Collector(job), usual),
            ("vmagent", Contender::Vmagent(job), usual),
        ]
    };
    let hops = |job| {
        vec![
            ("genai-bridge", Contender::ReceivingBridge(job), usual),
            ("Collector", Contender::ReceivingCollector(job), usual),
        ]
    };
    let paths = vec![
        ("1,000 targets", plain, usual),
        ("10,000 targets", plain, Spec { targets: 10_000, ..usual }),
        ("one target", plain, Spec { targets: 1, ..usual }),
        ("a model name for each target", plain, Spec { pages: Pages::OwnModel, ..usual }),
        ("a tenth of the pages change", plain, Spec { pages: Pages::Changing, ..usual }),
        ("delta, with the store", bridge(Job::Mapped, &["--temporality", "delta"]), usual),
        ("HTTP/protobuf", bridge(Job::Mapped, &["--protocol", "http/protobuf"]), usual),
        ("HTTP/JSON", bridge(Job::Mapped, &["--protocol", "http/json"]), usual),
        ("TLS scrapes", plain, Spec { tls: true, ..usual }),
        ("gzipped pages", plain, Spec { gzip: true, ..usual }),
        ("eight ranks, 200 targets", plain, Spec { targets: 200, pages: Pages::EightRanks, ..usual }),
        ("100 adapters, 200 targets", plain, Spec { targets: 200, pages: Pages::Adapters(100), ..usual }),
        ("1,000 adapters, 200 targets", plain, Spec { targets: 200, pages: Pages::Adapters(1000), ..usual }),
    ];
    vec![
        ("mapped", [rivals(Job::Mapped), vec![("bare fetch", Contender::BareFetch, usual)]].concat()),
        ("everything", rivals(Job::Everything)),
        ("paths", paths),
        ("receiver-mapped", hops(Job::Mapped)),
        ("receiver-everything", hops(Job::Everything)),
    ]
}

fn main() {
    let arguments = Arguments::parse();
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    if let Some(file) = arguments.bare_fetch {
        return bare_fetch::run(&file);
    }
    let is_chosen = |group: &str| arguments.groups.is_empty() || arguments.groups.iter().any(|each| each == group);
    for (group, rows) in groups().into_iter().filter(|(group, _)| is_chosen(group)) {
        println!("\n{group}\n\n{}", Figures::HEADER);
        let mut first = None;
        for (name, contender, spec) in rows.into_iter().filter(|(name, ..)| name.contains(&arguments.row)) {
            let figures = measure(contender, spec, Duration::from_secs(arguments.seconds));
            println!("{}", figures.row(name, first.get_or_insert(figures)));
        }
    }
    if is_chosen("startup") {
        startup::run();
    }
}
