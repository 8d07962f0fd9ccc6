//! One server whose pages are cut off, wrong, empty, odd or huge.

use super::pages::{MILLION, STEP, old_sglang, rising, seconds_ago, vllm, vllm_text};
use super::trial::{Trial, settle, target, under_both_temporalities};
use crate::support::names::INPUT;
use crate::support::{Reply, ScriptedEngine};

/// Nine steps of traffic, with `bad` in place of the page after the fourth.
fn with_one_bad_page(page: impl Fn(u64) -> Reply, bad: Reply) -> ScriptedEngine {
    let mut replies: Vec<Reply> = rising(MILLION, 9).map(page).collect();
    replies[5] = bad;
    ScriptedEngine::playing(replies)
}

#[test]
fn a_reply_without_a_length_that_ends_in_the_middle_of_a_number() {
    under_both_temporalities(|mut trial| {
        let started = seconds_ago(3600.);
        let whole = vllm_text(started, MILLION + 5 * STEP);
        let cut = Reply::ok(&whole[..whole.len() - 4]).without_length();
        let engine = with_one_bad_page(|tokens| vllm(started, tokens).without_length(), cut);
        trial.start(&target(&engine));
        settle(&engine);
        trial.stop_and_expect(INPUT, 900);
        assert!(trial.bridge().log().contains("cut off"));
    });
}

fn check_a_page_that_shows_zero(page: impl Fn(u64) -> Reply + Sync) {
    under_both_temporalities(|mut trial| {
        let engine = with_one_bad_page(&page, page(0));
        trial.start(&target(&engine));
        settle(&engine);
        let left_out = trial.readings_left_out();
        trial.stop_and_expect(INPUT, 900);
        assert!(left_out > 0.);
    });
}

#[test]
fn a_page_that_shows_zero_under_an_unchanged_start() {
    let started = seconds_ago(3600.);
    check_a_page_that_shows_zero(|tokens| vllm(started, tokens));
}

#[test]
fn a_page_that_shows_zero_and_has_no_identity() {
    check_a_page_that_shows_zero(old_sglang);
}

#[test]
fn an_empty_first_page_before_one_with_an_old_start() {
    under_both_temporalities(|mut trial| {
        let started = seconds_ago(3600.);
        let pages = rising(MILLION, 5).map(|tokens| vllm(started, tokens));
        let engine = ScriptedEngine::playing([Reply::ok("")].into_iter().chain(pages));
        trial.start(&target(&engine));
        settle(&engine);
        trial.stop_and_expect(INPUT, 500);
    });
}

#[test]
fn a_passed_through_counter_that_wobbles_is_no_balancer() {
    under_both_temporalities(|mut trial| {
        let started = seconds_ago(3600.);
        let page = |(tokens, wobbling): (u64, u64)| {
            Reply::ok(format!("{}# TYPE other_total counter\nother_total {wobbling}\n", vllm_text(started, tokens)))
        };
        let engine = ScriptedEngine::playing(rising(MILLION, 11).zip([900, 10].into_iter().cycle()).map(page));
        trial.start(&format!("{}\npassthrough: unmapped", target(&engine)));
        settle(&engine);
        assert!(!trial.warns_of("load_balancer"));
        trial.stop_and_expect(INPUT, 1100);
        assert!(trial.backend.books().streams.keys().any(|stream| stream.name.starts_with("other")));
    });
}

fn histogram(name: &str, count: u64) -> String {
    let bucket = |bound: &str| format!("{name}_bucket{{model_name=\"m\",le=\"{bound}\"}} {count}\n");
    let totals = format!("{name}_sum{{model_name=\"m\"}} {count}\n{name}_count{{model_name=\"m\"}} {count}\n");
    format!("# TYPE {name} histogram\n{}{}{totals}", bucket("1"), bucket("+Inf"))
}

#[test]
fn a_counter_x_total_beside_a_histogram_x() {
    for counter_comes_first in [true, false] {
        under_both_temporalities(|mut trial| {
            let started = seconds_ago(3600.);
            let page = |tokens: u64| {
                // One such pair is mapped, and the other is passed through.
                let mut families = [
                    vllm_text(started, tokens),
                    format!("# TYPE x_total counter\nx_total{{model_name=\"m\"}} {tokens}\n"),
                    histogram("x", tokens / STEP),
                    histogram("vllm:prompt_tokens", tokens / STEP),
                ];
                if !counter_comes_first {
                    families.reverse();
                }
                Reply::ok(families.concat())
            };
            let engine = ScriptedEngine::playing(rising(MILLION, 5).map(page));
            trial.start(&format!("{}\npassthrough: unmapped", target(&engine)));
            settle(&engine);
            trial.stop_and_expect(INPUT, 500);
            let books = trial.backend.books();
            assert_eq!((books.billed("x_total"), books.billed("x")), (500., 5.));
        });
    }
}

/// A bridge that worked on the huge page between the others would scrape both targets equally often.
#[test]
fn a_huge_page_does_not_set_the_pace_for_a_healthy_one() {
    const HEALTHY_STEPS: u64 = 60;
    // Other lines each time, so that nothing learnt from one page makes the next cheap.
    let huge_page = |version: u64| {
        let line =
            |series: u64| format!("vllm:generation_tokens_total{{model_name=\"m\",n=\"{version}-{series}\"}} 1\n");
        let lines: String = (0..200_000).map(line).collect();
        Reply::ok(format!("# TYPE vllm:generation_tokens_total counter\n{lines}"))
    };
    let huge_pages = [huge_page(0), huge_page(1)];
    for temporality in ["cumulative", "delta"] {
        let mut trial = Trial::new(temporality);
        let started = seconds_ago(3600.);
        let huge = ScriptedEngine::playing(huge_pages.iter().cycle().take(HEALTHY_STEPS as usize).cloned());
        let healthy = ScriptedEngine::playing(rising(MILLION, HEALTHY_STEPS).map(|tokens| vllm(started, tokens)));
        trial.start(&format!("targets: ['{}', '{}']", huge.url(), healthy.url()));
        settle(&healthy);
        assert!((1..healthy.scrapes() / 2).contains(&huge.scrapes()), "{} of {}", huge.scrapes(), healthy.scrapes());
        trial.stop_and_expect(INPUT, HEALTHY_STEPS * STEP);
    }
}

#[test]
fn six_stale_pages_under_an_unchanged_start() {
    under_both_temporalities(|mut trial| {
        let started = seconds_ago(3600.);
        let mut counts: Vec<u64> = rising(MILLION, 9).collect();
        counts.splice(6..6, [MILLION + STEP; 6]);
        let engine = ScriptedEngine::playing(counts.into_iter().map(|tokens| vllm(started, tokens)));
        trial.start(&target(&engine));
        settle(&engine);
        trial.stop_and_expect(INPUT, 900);
    });
}
