//! Tests on public data that is not part of the project. `GENAI_BRIDGE_REFERENCE` names its folder.

#[path = "../support/mod.rs"]
mod support;

use std::path::PathBuf;

use support::names::*;
use support::{Books, Finished, bridge, finish};

fn reference(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("GENAI_BRIDGE_REFERENCE").expect("set GENAI_BRIDGE_REFERENCE")).join(path)
}

fn translate(path: &str, passthrough: &str) -> Finished {
    finish(bridge(&["translate", "--output", "json", "--passthrough", passthrough]).arg(reference(path)))
}

#[test]
fn valid_open_metrics_cases_lose_no_line_and_invalid_ones_do_not_crash() {
    let verdicts = std::fs::read_to_string(reference("specs/openmetrics-tests/verdicts.tsv")).unwrap();
    let mut valid = 0;
    for (case, should_parse) in verdicts.lines().skip(1).filter_map(|line| line.split_once('\t')) {
        let Finished { ok, stdout, stderr } =
            translate(&format!("specs/openmetrics-tests/parsers/{case}/metrics"), "all");
        Books::from_lines(&stdout).assert_sound();
        if should_parse == "true" {
            assert!(ok && !stderr.contains("dropped"), "{case}: {stderr}");
            valid += 1;
        }
    }
    assert_eq!(valid, 44);
}

/// The figures were read off each page's text.
#[test]
fn public_pages_give_their_own_figures() {
    let names = [INPUT, OUTPUT, FINISHED, TTFT, DURATION, TPOT, GAPS, RUNNING];
    let pages: [(&str, [i64; 8]); 8] = [
        ("vllm-theokirby-vllmtop", [57_351_109, 1_799_939, 12_218, 12_218, 12_218, 12_218, 1_787_721, 0]),
        ("nim-datadog", [109, 174, 5, 5, 5, -1, 169, 1]),
        ("ray-vllm-datadog", [58, 300, 1, 1, 1, -1, 299, 0]),
        ("sglang-docs-current", [8_128_902, 7_557_572, -1, 11_008, 11_228, -1, -1, 162]),
        ("sglang-docs-2024-11", [506_780, 424_549, -1, 2124, 2104, -1, -1, -1]),
        ("sglang-tp2-sgtop-excerpt", [97_303 + 3_976_032, 2652 + 111_635, 150, 150, 150, -1, 112_366, -1]),
        ("tgi-datadog-excerpt", [-1, -1, 109, -1, -1, -1, -1, 0]),
        ("trtllm-llmd-router-excerpt", [-1; 8]),
    ];
    for (page, expected) in pages {
        let finished = translate(&format!("public/{page}.prom"), "none");
        let books = Books::from_lines(&finished.stdout);
        books.assert_sound();
        assert!(!books.streams.is_empty() && !finished.stderr.contains("dropped"), "{page}: {}", finished.stderr);
        assert_eq!(
            names.map(|name| books.total(name).map_or(-1, |total| total as i64)),
            expected,
            "{page}; -1 is absent"
        );
    }
}
