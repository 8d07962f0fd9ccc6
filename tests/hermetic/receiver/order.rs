//! Scrapes that come late, twice or with wrong timestamps.

use genai_bridge::support::otlp::Temporality;

use super::rig::*;
use crate::rig::{BOTH, SECOND};
use crate::support::names::OUTPUT;

/// Thirteen scrapes that count 1,200, each stamped as far off as `error` says for its turn.
fn with_wrong_stamps(error: impl Fn(u64) -> i64) {
    for is_live in [true, false] {
        in_every_way(|rig, start| {
            let scrapes = (0..=12).map(|turn| scrape(turn, MILLION + 100 * turn).started(start(0)).off_by(error(turn)));
            if is_live {
                rig.live(0, scrapes);
            } else {
                rig.wait_until(time_of(12));
                rig.burst(scrapes);
            }
            assert_eq!(rig.billed(), 1_200);
        });
    }
}

#[test]
fn one_scrape_with_a_wrong_stamp_costs_nothing() {
    for error in [DAY, -DAY, 127, -127, 45, -45] {
        for wrong in [0, 1, 3, 12] {
            eprintln!("turn {wrong} is off by {error} s");
            with_wrong_stamps(|turn| if turn == wrong { error } else { 0 });
        }
    }
}

#[test]
fn a_clock_that_is_off_or_stepped_for_good_costs_nothing() {
    for error in [DAY, -DAY, 127, -127, -45] {
        eprintln!("off by {error} s");
        with_wrong_stamps(|_| error);
        with_wrong_stamps(|turn| if turn >= 5 { error } else { 0 });
        with_wrong_stamps(|turn| if turn < 5 { error } else { 0 });
    }
}

#[test]
fn a_restart_together_with_a_step_of_the_clock_counts_from_zero() {
    for error in [DAY, -DAY, -400] {
        in_every_way(|rig, start| {
            rig.live(0, (0..5).map(|turn| scrape(turn, MILLION + 100 * turn).started(start(0))));
            rig.live(5, (5..15).map(|turn| scrape(turn, 100 * (turn - 4)).started(start(5)).off_by(error)));
            assert_eq!(rig.billed(), 1_400, "off by {error} s");
        });
    }
}

/// The old process counts 10,000 in turns 0 to 10, and the new one 400 in turns 11 to 14.
fn around_a_restart(turn: u64, start: &dyn Fn(u64) -> u64) -> Scraped {
    match turn {
        0..=10 => scrape(turn, MILLION + 1_000 * turn).started(start(0)),
        _ => scrape(turn, 100 * (turn - 10).min(4)).started(start(11)),
    }
}

#[test]
fn retries_from_before_a_restart_count_once_however_late_and_in_whatever_order() {
    for (seed, last_before_retries) in [(1, 11), (2, 12), (3, 14), (4, 20), (5, 28)] {
        for first_refused in [1, 4, 10] {
            in_every_way(|rig, start| {
                let scraped = |turn| around_a_restart(turn, start);
                rig.live(0, (0..first_refused).map(scraped));
                rig.live(11, (11..=last_before_retries).map(scraped));
                let mut retries: Vec<_> = (0..=11).flat_map(|turn| scraped(turn).pieces()).collect();
                fastrand::Rng::with_seed(seed).shuffle(&mut retries);
                for piece in retries {
                    rig.send(piece);
                    rig.wait(SECOND / 4);
                }
                rig.live(last_before_retries + 1, (last_before_retries + 1..35).map(scraped));
                assert_eq!([rig.billed(), rig.billed_of(OUTPUT)], [10_400; 2], "seed {seed}, from {first_refused}");
            });
        }
    }
}

#[test]
fn late_pieces_that_come_one_by_one_count_once() {
    in_every_way(|rig, start| {
        let scraped = |turn| around_a_restart(turn, start);
        rig.live(0, (0..8).map(scraped));
        rig.live(11, (11..18).map(scraped));
        for (turn, piece) in [(9, 0), (10, 1), (8, 0), (10, 0), (9, 1), (9, 0)] {
            rig.send(scraped(turn).pieces()[piece].clone());
            rig.wait(20 * SECOND);
        }
        assert_eq!([rig.billed(), rig.billed_of(OUTPUT)], [10_400; 2]);
    });
}

#[test]
fn a_retry_that_comes_soon_stays_on_the_servers_own_streams() {
    in_every_way(|rig, start| {
        let scraped = |turn| around_a_restart(turn, start);
        rig.live(0, (0..10).map(scraped));
        rig.live(11, [scraped(11)]);
        rig.wait(7 * SECOND);
        rig.burst([scraped(10)]);
        rig.live(12, (12..18).map(scraped));
        assert_eq!(rig.billed(), 10_400);
        assert!(
            !rig.points.iter().flat_map(|flat| flat.point.attributes()).any(|each| each.key == "genai_bridge.late")
        );
    });
}

#[test]
fn a_process_whose_scrapes_all_come_late_counts_from_zero() {
    for temporality in BOTH {
        let mut rig = ReceiverRig::new(temporality);
        let of_process = |first: u64, turn, count| scrape(turn, count).started(time_of(first) - SECOND);
        rig.live(0, (0..3).map(|turn| of_process(0, turn, MILLION + 100 * turn)));
        rig.live(6, (6..9).map(|turn| of_process(6, turn, 10 * turn)));
        rig.burst([of_process(4, 5, 700), of_process(0, 3, MILLION + 300), of_process(4, 4, 500)]);
        assert_eq!(rig.billed(), 300 + 700 + 80);
    }
}

#[test]
fn a_bad_page_is_no_restart_that_a_late_scrape_could_add_to() {
    for retry_after in [6, 7, 12] {
        in_every_way(|rig, start| {
            let scraped = |turn| scrape(turn, if turn == 6 { 0 } else { MILLION + 100 * turn }).started(start(0));
            rig.live(0, (0..4).map(scraped));
            rig.live(6, (6..=retry_after).map(scraped));
            rig.wait(10 * SECOND);
            rig.burst([scraped(5), scraped(4)]);
            rig.live(retry_after + 1, (retry_after + 1..=15).map(scraped));
            assert_eq!(rig.billed(), 1_500);
        });
    }
}

#[test]
fn first_scrapes_that_come_soon_after_a_later_one_count() {
    in_every_way(|rig, start| {
        rig.wait_until(time_of(12));
        rig.burst([12, 3, 0, 10].map(|turn| around_a_restart(turn, start)));
        rig.live(13, (13..18).map(|turn| around_a_restart(turn, start)));
        assert_eq!(rig.billed(), 10_400);
    });
}

#[test]
fn first_scrapes_that_come_much_later_count_under_delta_and_are_reported_under_cumulative() {
    for first_on_time in [5, 11] {
        in_every_way(|rig, start| {
            let scraped = |turn| around_a_restart(turn, start);
            rig.live(first_on_time, (first_on_time..18).map(scraped));
            rig.burst([3, 10, 0, 4, 0].map(scraped));
            if rig.temporality == Temporality::Delta {
                assert_eq!(rig.billed(), 10_400);
            } else {
                assert_eq!(rig.billed(), if first_on_time == 5 { 5_400 } else { 300 });
                assert!(rig.left_out > 0);
            }
        });
    }
}

#[test]
fn retries_across_a_restart_of_the_bridge_never_count_twice() {
    in_every_way(|rig, start| {
        let scraped = |turn| around_a_restart(turn, start);
        rig.live(0, (0..5).map(scraped));
        rig.restart();
        rig.wait_until(time_of(9));
        rig.burst([9, 3, 6, 4].map(scraped));
        rig.live(10, (10..20).map(scraped));
        rig.restart();
        rig.live(20, (20..23).map(scraped));
        rig.burst([8, 10, 11].map(scraped));
        assert_eq!(rig.billed(), 10_400);
    });
}

#[test]
fn a_store_keeps_what_late_scrapes_of_an_ended_process_need() {
    let mut rig = ReceiverRig::new(Temporality::Delta);
    let scraped = |turn| around_a_restart(turn, &|_| 0);
    rig.live(0, (0..3).map(scraped));
    rig.live(11, (11..13).map(scraped));
    rig.restart();
    rig.burst([scraped(7)]);
    rig.restart();
    rig.live(13, (13..18).map(scraped));
    rig.restart();
    rig.burst([10, 7].map(scraped));
    assert_eq!(rig.billed(), 10_400);
}

/// `metric_start_time` gives each series the time of the first scrape that the Collector made of it.
#[test]
fn a_collectors_restart_is_no_reset_even_if_its_first_scrape_is_lost() {
    for temporality in BOTH {
        for (first_heard, heard_again) in [(0, 6), (0, 8), (2, 6), (2, 8)] {
            let mut rig = ReceiverRig::new(temporality);
            let scraped = |turn, since| scrape(turn, MILLION + 100 * turn).started(time_of(since));
            rig.live(first_heard, (first_heard..6).map(|turn| scraped(turn, 0)));
            rig.live(heard_again, (heard_again..=12).map(|turn| scraped(turn, 6)));
            assert_eq!(rig.billed(), 1_200 - 100 * first_heard, "{temporality:?} {first_heard} {heard_again}");
        }
    }
}

#[test]
fn time_in_which_requests_were_refused_is_no_silence() {
    in_every_way(|rig, start| {
        let scraped = |turn| scrape(turn, MILLION + 10 * turn).started(start(0));
        rig.live(0, (0..10).map(scraped));
        while rig.now.wall < time_of(150) {
            rig.receiver.note_refusal(rig.now.monotonic);
            rig.wait(45 * SECOND);
        }
        assert_eq!(rig.shown.len(), 1);
        rig.live(155, (155..=290).map(scraped));
        assert_eq!(rig.billed(), 2_900);
        assert!(rig.shown.is_empty());
    });
}

#[test]
fn a_step_of_the_bridges_clock_forgets_nobody() {
    in_every_way(|rig, start| {
        for turn in 0..=12 {
            rig.burst([scrape(turn, MILLION + 100 * turn).started(start(0))]);
            let true_wall = rig.now.wall;
            if turn == 4 {
                rig.now.wall += DAY as u64 * SECOND;
            }
            rig.wait(INTERVAL);
            rig.now.wall = true_wall + INTERVAL;
            assert_eq!(rig.shown.len(), 1);
        }
        assert_eq!(rig.billed(), 1_200);
    });
}

#[test]
fn a_repeat_after_its_sender_was_forgotten_is_no_baseline() {
    let mut rig = ReceiverRig::new(Temporality::Delta);
    let scraped = |turn| scrape(turn, MILLION + 100 * turn.min(5));
    rig.live(0, (0..=5).map(scraped));
    rig.wait_until(time_of(80));
    rig.burst([2, 80, 81].map(scraped));
    assert_eq!(rig.billed(), 500);
}

/// Restarts, lost acknowledgements, delays of pieces and of whole scrapes, and one wrong stamp, in any mix.
#[test]
fn random_histories_give_the_true_total() {
    for seed in 0..60 {
        in_every_way(|rig, start| {
            let mut random = fastrand::Rng::with_seed(seed);
            let restart = random.u64(8..30);
            let wrong_stamp = random.u64(3..40);
            let mut arrivals = Vec::new();
            let mut count = MILLION;
            let mut truth = 0;
            for turn in 0..50 {
                let rise = if turn == 0 { 0 } else { random.u64(50..200) };
                count = if turn == restart { rise } else { count + rise };
                truth += rise;
                let mut scraped = scrape(turn, count).started(start(if turn < restart { 0 } else { restart }));
                let is_delayed = (3..40).contains(&turn) && turn != wrong_stamp && random.u8(0..3) == 0;
                if turn == wrong_stamp {
                    scraped = scraped.off_by(if random.bool() { DAY } else { -DAY });
                }
                let requests = if random.bool() { scraped.pieces().to_vec() } else { vec![scraped.whole()] };
                for request in requests {
                    let delay = if is_delayed { random.u64(0..120 * SECOND) } else { 0 };
                    if random.u8(0..10) == 0 {
                        arrivals.push((time_of(turn) + delay + random.u64(0..60 * SECOND), request.clone()));
                    }
                    arrivals.push((time_of(turn) + delay, request));
                }
            }
            arrivals.sort_by_key(|(time, _)| *time);
            for (time, request) in arrivals {
                rig.wait_until(time);
                rig.send(request);
            }
            let billed = [rig.billed(), rig.billed_of(OUTPUT)];
            assert_eq!(
                billed, [truth; 2],
                "seed {seed}: restart {restart}, wrong stamp {wrong_stamp}, left out {}",
                rig.left_out
            );
        });
    }
}
