//! Reading pages: both formats, bad lines, and the layout cache.

use std::sync::Arc;

use genai_bridge::pipeline::page::{Format, Page, Reader, Unreadable, Wanted};
use proptest::prelude::*;

use crate::rig::{fixture, histogram, seeded, translate};
use crate::support::names::*;

fn reader(everything: bool) -> Reader {
    let some = ["vllm_prompt_tokens_total", "vllm_e2e_request_latency_seconds", "sglang_num_running_reqs"];
    Reader::new(if everything { Wanted::All } else { Wanted::only(some.map(String::from)) }, 100)
}

fn read(page: impl AsRef<[u8]>) -> Result<Page, Unreadable> {
    reader(true).read(&mut None, page.as_ref(), Format::Text)
}

/// `name{labels}=value` for every series.
fn series(page: &Page) -> Vec<String> {
    let all = page.shape.families.iter().flat_map(|family| family.series.iter().map(move |series| (family, series)));
    let line = |(family, series): (&genai_bridge::pipeline::page::Family, &genai_bridge::pipeline::page::Series)| {
        let labels: Vec<_> = series.labels.iter().map(|(name, value)| format!("{name}:{value}")).collect();
        Some(format!("{}{{{}}}={}", family.name, labels.join(","), page.value(series.slot)?))
    };
    all.filter_map(line).collect()
}

#[track_caller]
fn gives(page: &str, expected: &[&str], dropped: u64) {
    let page = read(page).unwrap();
    assert_eq!((series(&page), page.dropped.lines), (expected.iter().map(ToString::to_string).collect(), dropped));
}

#[test]
fn names_labels_and_numbers() {
    gives("a 1", &["a{}=1"], 0);
    gives("  a  { x = \"1\" , y=\"\", }\t1.5e+011  ", &["a{x:1}=150000000000"], 0);
    gives("{\"a.b\",\"c.d\"=\"e\"} -Inf\n", &["a.b{c.d:e}=-inf"], 0);
    gives("# TYPE \"a.b\" counter\n{\"a.b_total\"} 2\n# EOF", &["a.b_total{}=2"], 0);
    gives(r#"a{x="q\"\\\z} # \n"} 1"#, &["a{x:q\"\\\\z} # \n}=1"], 0);
    gives("# TYPE e:a counter\ne_a_total 3\ne_a_created 5\n# EOF\n", &["e:a_total{}=3"], 0);
    gives("# TYPE a_count counter\na_count 1\n# TYPE a summary\na_sum 2\n", &["a_count{}=1"], 0);
    gives("a 1 # {trace_id=\"x\"} 2 3\nb 2 5 # broken", &["a{}=1", "b{}=2"], 0);
}

#[test]
fn a_bad_line_is_dropped_and_counted_and_the_rest_survives() {
    let long = format!("b{{x=\"{}\"}} 1", "y".repeat(101));
    for bad in [
        "b{x=1} 1",
        "b{x=\"1\" 1",
        "b one",
        "b 1 2 3",
        "b",
        "9b 1",
        "b{x=\"1\",x=\"2\"} 1",
        "a 2",
        "# TYPE b flavour",
        &long,
    ] {
        gives(&format!("a 1\n{bad}\nc 3\n"), &["a{}=1", "c{}=3"], 1);
    }
    assert_eq!(read(b"a 1\nb{x=\"\xff\"} 1\n").unwrap().dropped.first, Some((2, "it is not UTF-8")));
}

#[test]
fn a_series_may_repeat_with_timestamps_which_are_seconds_only_in_open_metrics() {
    gives("a 1 10\na 3 30\na 2 20\n", &["a{}=3"], 0);
    let time = |text| read(text).map(|page| page.timestamp(page.shape.families[0].series[0].slot)).unwrap();
    assert_eq!((time("a 1 1500\n"), time("a 1 1.5\n# EOF")), (Some(1_500_000_000), Some(1_500_000_000)));
}

#[test]
fn what_is_no_page_is_told_apart() {
    assert_eq!(read("[{\"iter\": 1}]").err(), Some(Unreadable::Json));
    assert_eq!(read("<html>\n<body>502 Bad Gateway</body>").err(), Some(Unreadable::NotMetrics));
    assert_eq!(reader(true).read(&mut None, b"a 1\n", Format::OpenMetrics).err(), Some(Unreadable::CutOff));
    assert_eq!(read("\n".repeat(1_000_001)).err(), Some(Unreadable::TooManyLines));
    assert!(read("").is_ok());
}

#[test]
fn a_malformed_series_costs_only_itself() {
    let good = histogram("vllm:e2e_request_latency_seconds", "model_name=\"good\"", &[1.0], &[2, 3], 9.);
    let bad = good.replace("good", "bad");
    let breaks = [
        ("} 2\n", "} 7\n"),
        ("_count{model_name=\"bad\"} 5", "_count{model_name=\"bad\"} 6"),
        ("+Inf", "2"),
        ("} 2\n", "} NaN\n"),
    ];
    for (from, to) in breaks {
        let (books, log) = translate(&[&(bad.replace(from, to) + &*good + "vllm:prompt_tokens_total -1\n")], &[]);
        assert_eq!((books.total(DURATION), books.total(INPUT)), (Some(5.), None));
        assert!(log.contains("dropped 2 series"), "{log}");
    }
}

#[test]
fn a_page_as_people_save_it_gives_the_same() {
    let clean = fixture("vllm-0.6.6");
    let expected = series(&read(&clean).unwrap());
    let saved = [
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', " \n\n"),
        clean.trim_end().to_owned(),
    ];
    let reversed = clean.lines().rev().collect::<Vec<_>>().join("\n");
    for page in saved.iter().chain([&reversed]).map(|page| read(page).unwrap()) {
        assert_eq!((series(&page), page.dropped.lines), (expected.clone(), 0));
    }
}

#[test]
fn another_pid_or_family_order_shares_the_shape() {
    let page = fixture("sglang-1.0.1");
    let mut families: Vec<_> = page.split("# TYPE").skip(1).collect();
    families.reverse();
    let replica = format!("# TYPE{}", families.join("# TYPE")).replace("pid=\"", "pid=\"9");
    let mut reader = reader(false);
    let [first, second] = [page, replica].map(|page| reader.read(&mut None, page.as_bytes(), Format::Text).unwrap());
    assert!(Arc::ptr_eq(&first.shape, &second.shape));
}

const BASE: &str = "# HELP vllm:prompt_tokens_total Some words\n# TYPE vllm:prompt_tokens_total counter\n\
    vllm:prompt_tokens_total{engine=\"0\"} 12.0\nvllm:prompt_tokens_total{engine=\"1\"} 1e3 1700\n\
    # TYPE vllm:prompt_tokens_created gauge\nvllm:prompt_tokens_created{engine=\"0\"} 1.7e9\n\
    # TYPE unused summary\nunused{quantile=\"0.5\"} 1\nunused_sum 2\nunused_count 3\n\n\
    # TYPE vllm:e2e_request_latency_seconds histogram\nvllm:e2e_request_latency_seconds_bucket{le=\"1\"} 1 # {a=\"b\"} 1\n\
    vllm:e2e_request_latency_seconds_bucket{le=\"+Inf\"} 2\nvllm:e2e_request_latency_seconds_count 2\n\
    vllm:num_requests_running 4\n";

/// Removes up to 60 bytes somewhere, and puts in a telling token or a piece of the page.
fn edit() -> impl Strategy<Value = (usize, usize, Vec<u8>)> {
    let tokens = [
        "",
        "\n",
        " ",
        "{",
        "}",
        "\"",
        "\\",
        "#",
        "7",
        "x",
        ":",
        "\r",
        "_total",
        "_count",
        " {a=\"b\"}",
        "\n# EOF\n",
        "é",
    ];
    let piece = (0..BASE.len(), 0..120usize)
        .prop_map(|(from, length)| BASE.as_bytes()[from..BASE.len().min(from + length)].to_vec());
    let insert = prop_oneof![3 => prop::sample::select(tokens.to_vec()).prop_map(Vec::from), 1 => piece, 1 => any::<u8>().prop_map(|byte| vec![byte])];
    (any::<usize>(), prop_oneof![Just(0), Just(1), 0..60usize], insert)
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn a_warm_read_equals_a_cold_one_under_any_edit(everything: bool, edits in prop::collection::vec(edit(), 1..6)) {
        let (mut warm, mut layout, mut page) = (reader(everything), None, BASE.as_bytes().to_vec());
        warm.read(&mut layout, &page, Format::Text).unwrap();
        for (at, removed, inserted) in edits {
            let at = at % (page.len() + 1);
            page.splice(at..page.len().min(at + removed), inserted);
            let cold = reader(everything).read(&mut None, &page, Format::Text);
            prop_assert_eq!(format!("{:?}", warm.read(&mut layout, &page, Format::Text)), format!("{cold:?}"));
        }
    }

    #[test]
    fn a_label_and_a_value_survive_being_written(label in "\\PC{1,20}|[\\\\\"\n}{# ,=]{1,8}", value in prop::num::f64::NORMAL) {
        let escaped = label.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        prop_assert_eq!(series(&read(format!("a{{x=\"{escaped}\"}} {value:e}\n")).unwrap()), [format!("a{{x:{label}}}={value}")]);
    }
}
