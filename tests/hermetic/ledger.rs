//! Time, restarts and totals: one test for each rule.

use genai_bridge::pipeline::Notice;
use genai_bridge::pipeline::ledger::Ledger;
use genai_bridge::support::otlp::Temporality::{Cumulative, Delta};

use crate::rig::{BOTH, Rig, SECOND, histogram};
use crate::support::names::*;

const FAILED: Option<String> = None;

fn tokens(count: u64) -> Option<String> {
    ranks(&[Some(count)])
}

/// One series for each data-parallel rank that is on the page.
fn ranks(counts: &[Option<u64>]) -> Option<String> {
    let line = |(rank, count): (usize, &Option<u64>)| {
        Some(format!("vllm:prompt_tokens_total{{engine=\"{rank}\"}} {}\n", (*count)?))
    };
    Some(
        "# TYPE vllm:prompt_tokens_total counter\n".to_owned()
            + &*counts.iter().enumerate().filter_map(line).collect::<String>(),
    )
}

fn created(count: u64, start: u64) -> Option<String> {
    Some(
        tokens(count)?
            + &*format!(
                "# TYPE vllm:prompt_tokens_created gauge\nvllm:prompt_tokens_created{{engine=\"0\"}} {start}\n"
            ),
    )
}

fn in_process(page: Option<String>, start: f64) -> Option<String> {
    Some(page? + &*format!("process_start_time_seconds {start}\n"))
}

fn queue(counts: &[u64], sum: f64) -> Option<String> {
    Some(histogram("vllm:request_queue_time_seconds", "", &[1.0, 2.0, 5.0][..counts.len() - 1], counts, sum))
}

fn deltas(pages: impl IntoIterator<Item = Option<String>>) -> Vec<f64> {
    Rig::new(Delta).after(pages).released().values(INPUT)
}

fn cumulative(pages: impl IntoIterator<Item = Option<String>>) -> Vec<(f64, f64, f64)> {
    Rig::new(Cumulative).after(pages).released().points(INPUT)
}

#[test]
fn every_good_scrape_is_exported_with_the_engines_own_total() {
    assert_eq!(
        cumulative([tokens(500), tokens(500), tokens(530)]),
        [(1000., 1000., 500.), (1000., 1010., 500.), (1000., 1020., 530.)]
    );
}

#[test]
fn deltas_follow_each_other_without_gap_even_over_a_failed_scrape() {
    let rig = Rig::new(Delta).after([tokens(500), tokens(500), FAILED, tokens(530)]);
    assert_eq!(rig.points(INPUT), [(1000., 1010., 0.), (1010., 1030., 30.)]);
}

#[test]
fn the_start_is_created_then_the_process_then_the_container() {
    let start = |page| {
        let mut rig = Rig::new(Cumulative);
        rig.context.container_start = Some(700 * SECOND);
        rig.after([page]).points(INPUT)[0].0
    };
    assert_eq!(start(in_process(created(5, 900), 800.)), 900.);
    assert_eq!(start(in_process(tokens(5), 800.)), 800.);
    assert_eq!(start(tokens(5)), 700.);
}

#[test]
fn a_start_in_the_future_is_absent_and_no_reset_once_it_has_passed() {
    let pages = || [created(500, 1015), created(510, 1015), created(520, 1015)];
    assert_eq!(cumulative(pages()), [(1000., 1000., 500.), (1000., 1010., 510.), (1000., 1020., 520.)]);
    assert_eq!(deltas(pages()), [10., 10.]);
}

#[test]
fn a_series_born_while_watched_counts_from_zero_after_one_zero_point() {
    let pages = || [Some(String::new()), tokens(40), tokens(45)];
    assert_eq!(cumulative(pages()), [(1000., 1000.001, 0.), (1000., 1010., 40.), (1000., 1020., 45.)]);
    assert_eq!(deltas(pages()), [40., 5.]);
}

#[test]
fn any_other_first_sight_is_a_baseline() {
    assert_eq!(deltas([created(9000, 990), created(9005, 990)]), [5.]);
    assert_eq!(deltas([FAILED, FAILED, tokens(9000), tokens(9005)]), [5.]);
    assert_eq!(deltas([FAILED, FAILED, created(9000, 990), created(9005, 990)]), [5.]);
}

#[test]
fn an_engine_that_starts_while_the_bridge_waits_for_it_counts_from_zero() {
    assert_eq!(deltas([FAILED, FAILED, created(70, 1012)]), [70.]);
}

#[test]
fn a_pod_owned_since_its_start_counts_from_zero() {
    let owned = |temporality| {
        let mut rig = Rig::new(temporality);
        (rig.context.container_start, rig.context.owned_since_start) = (Some(950 * SECOND), true);
        rig.after([tokens(70)]).points(INPUT)
    };
    assert_eq!(owned(Delta), [(950., 1000., 70.)]);
    assert_eq!(owned(Cumulative), [(950., 999.999, 0.), (950., 1000., 70.)]);
}

#[test]
fn a_series_that_returns_is_compared_with_its_last_value() {
    let pages = || [tokens(100), Some(String::new()), tokens(130)];
    assert_eq!(deltas(pages()), [30.]);
    assert_eq!(cumulative(pages()), [(1000., 1000., 100.), (1000., 1020., 130.)]);
}

#[test]
fn a_series_that_was_unreadable_at_first_is_no_spike_later() {
    for garbled in ["vllm:prompt_tokens_total{engine=\"0\"} 9x00", "vllm:prompt_tokens_total{engine=0} 9000"] {
        assert_eq!(
            deltas([Some(format!("# TYPE vllm:prompt_tokens_total counter\n{garbled}\n")), tokens(9010), tokens(9015)]),
            [5.]
        );
    }
}

#[test]
fn a_reset_counts_from_zero_if_its_start_is_after_the_previous_good_scrape() {
    // The count does not even have to fall.
    assert_eq!(deltas([created(100, 900), created(150, 1005)]), [150.]);
    assert_eq!(deltas([in_process(tokens(100), 900.), in_process(tokens(30), 1005.)]), [30.]);
    assert_eq!(
        cumulative([created(100, 900), created(30, 1005)]),
        [(900., 1000., 100.), (1005., 1005., 0.), (1005., 1010., 30.)]
    );
}

#[test]
fn a_fall_with_no_start_counts_from_zero_once_three_later_pages_go_on_from_it() {
    let pages = || [100, 30, 40, 50, 60].map(tokens);
    assert_eq!(Rig::new(Delta).after(pages()).points(INPUT), [(1000., 1040., 60.)]);
    let rig = Rig::new(Cumulative).after(pages());
    assert_eq!(rig.values(INPUT), [100., 0., 30., 40., 50., 60.]);
    assert!(Rig::new(Delta).after(pages().into_iter().take(4)).books.total(INPUT).is_none(), "it is still held");
}

#[test]
fn a_fall_to_an_extraordinary_level_or_an_older_start_is_a_baseline() {
    assert_eq!(deltas([tokens(5_000_000), tokens(2_000_000), tokens(2_000_005)]), [5.]);
    assert_eq!(deltas([created(100, 900), FAILED, created(7000, 500), created(7005, 500)]), [5.]);
}

#[test]
fn a_cumulative_stream_that_cannot_carry_the_engines_total_goes_on_as_another() {
    let counts = [5_000_000, 5_000_010].into_iter().chain((0..=10).map(|step| 2_000_000 + 5 * step));
    let books = Rig::new(Cumulative).after(counts.map(tokens)).books;
    let values = |has_epoch| {
        let streams = books.select(INPUT, &[]);
        let (_, points) = streams
            .iter()
            .find(|(stream, _)| stream.attributes.contains_key("genai_bridge.epoch") == has_epoch)
            .unwrap();
        points.iter().map(|point| point.value.unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(values(false), [5_000_000., 5_000_010.]);
    assert_eq!(values(true), [0., 5., 10., 15., 20., 25., 30., 35., 40., 45., 50.]);
}

#[test]
fn a_lower_count_under_the_same_start_is_a_bad_page_until_later_pages_go_on_from_it() {
    let billed = |counts: &[u64]| {
        let pages = || counts.iter().map(|count| created(*count, 900));
        let [cumulative, delta] = BOTH.map(|temporality| Rig::new(temporality).after(pages()).books.billed(INPUT));
        assert_eq!(cumulative, delta);
        delta
    };
    assert_eq!(billed(&[1_000_000, 0, 1_000_200]), 200.);
    assert_eq!(billed(&[1_000_000, 0, 0, 0, 0, 0, 0, 1_000_200]), 200.);
    assert_eq!(billed(&[1_000_000, 10_001, 1_000_200]), 200.);
    assert_eq!(billed(&[1_000_000, 50, 150, 250]), 250.);
}

#[test]
fn a_burst_is_held_for_three_pages_and_then_arrives_in_full() {
    let pages = [100, 110, 5_000_000, 5_000_010, 5_000_020, 5_000_030].map(tokens);
    assert_eq!(Rig::new(Delta).after(pages).points(INPUT), [(1000., 1010., 10.), (1010., 1050., 4_999_920.)]);
}

#[test]
fn a_held_burst_outlives_the_bridge_and_the_engine() {
    let before = Rig::new(Delta).after([100, 110, 90_000].map(tokens));
    let mut rig = Rig::new(Delta);
    rig.state.ledger = Ledger::from_record(before.state.ledger.to_record());
    rig.context = before.context;
    assert_eq!(rig.after([5, 6, 7, 8].map(tokens)).books.total(INPUT), Some(89_890. + 8.));

    let gone = Rig::new(Delta).after([tokens(100), tokens(110), tokens(90_000), FAILED, FAILED, FAILED, FAILED]);
    assert_eq!(gone.values(INPUT), [10., 89_890.]);
}

#[test]
fn a_start_is_read_against_the_engines_own_clock() {
    let mut rig = Rig::new(Delta);
    for (count, start) in [(1_000_000, 100), (700_000, 885), (900_000, 895)] {
        rig.context.engine_time = Some(rig.context.time - 120 * SECOND);
        rig.scrape(&created(count, start).unwrap());
    }
    assert_eq!(rig.values(INPUT), [700_000., 900_000.]);
}

#[test]
fn counts_that_go_on_under_a_new_identity_without_a_start_were_kept_over_the_restart() {
    let page = |count, mark| Some(format!("sglang:prompt_tokens_total {count}\nsglang:startup_time_seconds {mark}\n"));
    assert_eq!(deltas([page(1_000_000, 41.5), page(1_000_040, 38.25), page(1_000_050, 38.25)]), [50.]);
    assert_eq!(deltas([page(1_000_000, 41.5), page(40, 38.25), page(50, 38.25)]), [50.]);
}

#[test]
fn a_failed_scrape_a_moved_container_start_or_a_wavering_process_start_is_no_reset() {
    let mut rig = Rig::new(Delta).after([in_process(tokens(100), 900.), FAILED, in_process(tokens(110), 900.5)]);
    rig.context.container_start = Some(1025 * SECOND);
    assert_eq!(rig.after([in_process(tokens(115), 900.)]).values(INPUT), [10., 5.]);
}

#[test]
fn a_container_start_explains_a_fall() {
    let mut rig = Rig::new(Delta).after([tokens(100)]);
    rig.context.container_start = Some(1004 * SECOND);
    assert_eq!(rig.after([tokens(30)]).values(INPUT), [30.]);
}

#[test]
fn changed_bounds_are_a_reset_and_never_subtracted() {
    let pages = || [in_process(queue(&[1, 1], 2.), 900.), FAILED, in_process(queue(&[5, 5, 5], 20.), 1012.)];
    assert_eq!(Rig::new(Delta).after(pages()).books.points(QUEUE)[0].buckets, [5., 5., 5.]);
    assert_eq!(Rig::new(Cumulative).after(pages()).books.total(QUEUE), Some(17.));
    let unproven = [queue(&[1, 1], 2.), queue(&[5, 5, 5], 20.), queue(&[6, 5, 5], 21.)];
    assert_eq!(Rig::new(Delta).after(unproven).books.total(QUEUE), Some(1.));
}

#[test]
fn after_a_restart_a_series_that_returns_higher_still_counts_from_zero() {
    let pages = [ranks(&[Some(100), Some(2)]), FAILED, ranks(&[Some(10), None]), ranks(&[Some(10), Some(3)])];
    assert_eq!(deltas(pages), [10., 3.]);
}

#[test]
fn servers_that_take_turns_stop_the_counts_but_not_the_gauges() {
    for temporality in BOTH {
        let mut rig = Rig::new(temporality);
        let page = |count: u64| tokens(count).unwrap() + "vllm:num_requests_running 3\n";
        let verdicts: Vec<bool> = (0..12)
            .map(|turn| rig.scrape(&page([9000, 100][turn % 2] + turn as u64)).notices.contains(&Notice::LoadBalancer))
            .collect();
        assert_eq!(verdicts.iter().position(|verdict| *verdict), Some(6));
        assert!(verdicts[6..].iter().all(|verdict| *verdict));
        assert!(rig.points(INPUT).iter().all(|(_, time, _)| *time <= 1060.));
        assert_eq!(rig.points(RUNNING).len(), 12);

        // One server is left.
        let rig = rig.after((0..45).map(|turn| Some(page(200 + turn))));
        let mut points = rig.books.select(INPUT, &[]).into_iter().flat_map(|(_, points)| points);
        assert!(points.any(|point| point.time == 1560 * SECOND));
        assert!(rig.books.billed(INPUT) <= 12. + 45.);
    }
}

#[test]
fn series_that_return_one_by_one_after_a_restart_are_no_load_balancer() {
    let mut rig = Rig::new(Delta).after([ranks(&[Some(50); 6])]);
    for back in 1..=6 {
        assert!(!rig.scrape(&ranks(&vec![Some(1); back]).unwrap()).notices.contains(&Notice::LoadBalancer));
    }
}

#[test]
fn a_sum_of_series_bills_each_once_when_one_is_away_one_is_reset_or_all_are() {
    let pages = [
        [Some(100), Some(200)],
        [Some(110), None],
        [Some(5), Some(230)],
        [Some(6), Some(240)],
        [Some(7), Some(250)],
        [Some(1), Some(2)],
    ];
    for temporality in BOTH {
        let rig = Rig::new(temporality).after(pages.map(|counts| ranks(&counts))).released();
        assert_eq!(rig.books.billed(INPUT), 10. + 7. + 50. + 3.);
    }
}

#[test]
fn a_subtraction_is_clamped_and_its_remainder_carried_forward() {
    let page = |counts: &[u64], short: u64| {
        let per_token = histogram("vllm:request_time_per_output_token_seconds", "", &[0.01], counts, counts[1] as f64);
        Some(per_token + &*histogram("vllm:request_generation_tokens", "", &[1.0], &[short, 50], 900.))
    };
    // The second page was written between the two observations of three short answers.
    let pages = || [page(&[0, 0], 0), page(&[1, 4], 3), page(&[5, 6], 3)];
    let buckets = |temporality| {
        Rig::new(temporality).after(pages()).books.points(TPOT).iter().map(|p| p.buckets.clone()).collect::<Vec<_>>()
    };
    assert_eq!(buckets(Delta), [[0., 4.], [2., 2.]]);
    assert_eq!(buckets(Cumulative), [[0., 0.], [0., 4.], [2., 6.]]);
}

#[test]
fn a_sum_that_fell_or_is_negative_is_left_out_until_a_reset() {
    for bad in [3., -40.] {
        let pages = || {
            [
                queue(&[1, 0], 5.),
                queue(&[2, 0], 6.),
                queue(&[3, 0], bad),
                queue(&[4, 0], 50.),
                FAILED,
                queue(&[1, 0], 0.5),
            ]
        };
        let sums = |temporality| {
            Rig::new(temporality)
                .after(pages())
                .released()
                .books
                .points(QUEUE)
                .iter()
                .map(|p| p.sum)
                .collect::<Vec<_>>()
        };
        assert_eq!(sums(Delta), [Some(1.), None, None, Some(0.5)]);
        assert_eq!(sums(Cumulative), [Some(5.), Some(6.), None, None, Some(0.), Some(0.5)]);
    }
}

#[test]
fn a_sum_that_is_ahead_of_its_count_waits_for_it() {
    let rig = Rig::new(Delta).after([queue(&[1, 0], 1.), queue(&[1, 0], 1.5), queue(&[2, 0], 1.5)]);
    assert_eq!(rig.books.points(QUEUE).iter().map(|point| point.sum).collect::<Vec<_>>(), [Some(0.), Some(0.5)]);
}

#[test]
fn a_falling_bucket_is_no_reset_and_the_count_stays_exact() {
    for temporality in BOTH {
        let rig = Rig::new(temporality).after([
            queue(&[0, 0, 0], 0.),
            queue(&[5, 5, 0], 9.),
            queue(&[3, 8, 0], 10.),
            queue(&[9, 8, 0], 11.),
        ]);
        assert_eq!(rig.books.total(QUEUE), Some(17.));
    }
}

#[test]
fn replicas_count_once_even_when_the_one_ahead_goes_missing() {
    let page = |replicas: &[(u64, f64)]| {
        let each = |(rank, (count, sum)): (usize, &(u64, f64))| {
            histogram("sglang:queue_time_seconds", &format!("tp_rank=\"{rank}\""), &[], &[*count], *sum)
        };
        Some(replicas.iter().enumerate().map(each).collect())
    };
    let pages = || {
        [
            page(&[(0, 0.), (0, 0.)]),
            page(&[(9, 4.), (10, 5.)]),
            page(&[(9, 4.)]),
            page(&[(11, 4.9), (10, 5.)]),
            page(&[(12, 6.), (12, 6.1)]),
        ]
    };
    for temporality in BOTH {
        let books = Rig::new(temporality).after(pages()).books;
        assert_eq!((books.total(QUEUE), books.sum_of(QUEUE, &[])), (Some(12.), Some(6.)));
    }
}

#[test]
fn an_alias_that_stands_in_for_a_while_counts_nothing_twice() {
    let family = |name, count| histogram(name, "", &[], &[count], 0.);
    let old = |count| Some(family("vllm:time_per_output_token_seconds", count));
    let both = |count| Some(family("vllm:inter_token_latency_seconds", count) + &*old(count)?);
    let total =
        Rig::new(Delta).after([both(100), both(110), old(120), old(130), both(140), both(150)]).books.total(GAPS);
    assert_eq!(total, Some(30.));
    assert_eq!(Rig::new(Delta).after([both(100), old(110), both(120)]).books.total(GAPS), Some(20.));
}

#[test]
fn a_failed_scrape_exports_no_zeros_and_ends_each_gauge_once() {
    let page = || Some(tokens(5)? + "vllm:num_requests_running 3\n");
    let books = Rig::new(Cumulative).after([page(), FAILED, FAILED, page(), tokens(5), tokens(5)]).books;
    assert_eq!(
        books.points(RUNNING).iter().map(|point| point.value).collect::<Vec<_>>(),
        [Some(3.), None, Some(3.), None]
    );
    assert!(books.points(INPUT).iter().all(|point| point.value == Some(5.)));
}

#[test]
fn a_clock_that_is_set_back_a_little_keeps_points_in_order() {
    let mut rig = Rig::new(Delta).after([tokens(1), tokens(2)]);
    rig.context.time -= 50 * SECOND;
    assert_eq!(rig.after([tokens(4), tokens(8)]).values(INPUT), [1., 2., 4.]);
}

#[test]
fn timestamps_follow_the_clock_back_from_a_day_ahead_also_in_the_next_run() {
    let mut before = Rig::new(Delta).after([tokens(1)]);
    before.context.time += 86_400 * SECOND;
    let before = before.after([tokens(2)]);
    let mut rig = Rig::new(Delta);
    rig.state.ledger = Ledger::from_record(before.state.ledger.to_record());
    rig.context.time = 1020 * SECOND;
    assert_eq!(rig.after([tokens(4), tokens(8)]).points(INPUT), [(1019.999, 1020.001, 2.), (1020.001, 1030., 4.)]);
}

#[test]
fn changed_settings_neither_lose_nor_repeat_counts() {
    for temporality in BOTH {
        let page = |count| Some(tokens(count)? + &*histogram("vllm:iteration_tokens_total", "", &[], &[count], 0.));
        let mut rig = Rig::new(temporality).after([page(0), page(100)]);
        (rig.identity.profile.model, rig.identity.profile.release) = (Some("m".into()), "0.30.0".parse().ok());
        rig.state.start_over();
        let books = rig.after([page(110), page(115)]).books;
        assert_eq!(books.billed(INPUT), 115.);
        assert_eq!(books.total(ITERATION), Some(if temporality == Delta { 5. } else { 115. }));
    }
}

#[test]
fn a_restored_ledger_carries_on() {
    for (next, delta) in [(130, 30.), (20, 20.)] {
        let before = Rig::new(Delta).after([tokens(100)]);
        let mut rig = Rig::new(Delta);
        (rig.state.ledger, rig.context) = (Ledger::from_record(before.state.ledger.to_record()), before.context);
        assert_eq!(rig.after([tokens(next)]).released().values(INPUT), [delta]);
    }
}
