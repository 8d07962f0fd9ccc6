//! One page from bytes to encoded OTLP, beside `prometheus-parse` only parsing it: `cargo bench --bench page`.

mod common;

use std::hint::black_box;
use std::sync::Arc;

use common::{Template, fixture};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use genai_bridge::pipeline::ledger::{ExportOptions, ScrapeContext};
use genai_bridge::pipeline::mapping::Catalog;
use genai_bridge::pipeline::page::Format;
use genai_bridge::pipeline::plan::{Options, Passthrough};
use genai_bridge::pipeline::{Pipeline, TargetIdentity, TargetState};
use genai_bridge::support::otlp::Temporality;

/// Pages in a row before the numbers start over, with a failed scrape in between as at a restart.
const RUN: u64 = 32;

fn pipeline(catalog: &Arc<Catalog>, passthrough: Passthrough) -> Pipeline {
    let style = ExportOptions { temporality: Temporality::Cumulative, stale_markers: true };
    Pipeline::new(catalog.clone(), Options { passthrough, ..Options::default() }, style)
}

fn scrape(pipeline: &mut Pipeline, state: &mut TargetState, page: &[u8]) -> usize {
    let identity = TargetIdentity::default();
    let scrape = pipeline.read(state, &identity, page, Format::Text).unwrap();
    let recorded =
        pipeline.record(state, &identity, &scrape.page, ScrapeContext::at(genai_bridge::support::time::now()));
    assert!(recorded.notices.is_empty());
    black_box(recorded.export).unwrap().points
}

fn pages(criterion: &mut Criterion) {
    let catalog = Arc::new(Catalog::load(&[]).unwrap());
    for name in ["vllm-0.36.0", "sglang-1.0.1", "vllm-0.36.0-dp8"] {
        let template = Template::new(&fixture(name));
        let render = |work| {
            let mut page = Vec::new();
            template.render(work, &mut page);
            page
        };
        let pages: Vec<Vec<u8>> = (1..=RUN).map(render).collect();
        let mut group = criterion.benchmark_group(format!("{name} ({} kB)", pages[0].len() / 1000));
        group.throughput(Throughput::Bytes(pages[0].len() as u64));

        let text = str::from_utf8(&pages[0]).unwrap();
        let parse = || prometheus_parse::Scrape::parse(text.lines().map(|line| Ok(line.to_owned()))).unwrap();
        group.bench_function("prometheus-parse", |bencher| bencher.iter(parse));
        for (label, passthrough) in [("warm", Passthrough::None), ("warm with passthrough", Passthrough::Unmapped)] {
            let (mut pipeline, mut state, mut turns) =
                (pipeline(&catalog, passthrough), TargetState::default(), (0..pages.len()).cycle());
            let mut next = || {
                let turn = turns.next().unwrap();
                if turn == 0 {
                    pipeline.fail(&mut state, ScrapeContext::at(genai_bridge::support::time::now()));
                }
                scrape(&mut pipeline, &mut state, &pages[turn])
            };
            group.bench_function(label, |bencher| bencher.iter(&mut next));
        }
        let cold = || scrape(&mut pipeline(&catalog, Passthrough::None), &mut TargetState::default(), &pages[0]);
        group.bench_function("cold", |bencher| bencher.iter(cold));
    }
}

criterion_group!(benches, pages);
criterion_main!(benches);
