//! The labels that a scraper gives a target, and that its `up` series carries.

use std::collections::BTreeSet;

use genai_bridge::support::otlp::{Temporality, string_attribute};

use super::rig::*;
use crate::rig::SECOND;
use crate::support::names::{INPUT, OUTPUT, RUNNING};

/// Of a server that counts 100 tokens in each turn.
fn of_team(team: &'static str, turn: u64, start: u64) -> Scraped {
    let target_labels = if team.is_empty() { Vec::new() } else { vec![("team", team), ("app.tier", "gold")] };
    Scraped { target_labels, ..scrape(turn, MILLION + 100 * turn).started(start) }
}

/// The values that an attribute has had on an instrument's points; empty for a point without it.
fn values<'a>(rig: &'a ReceiverRig, instrument: &str, attribute: &str) -> BTreeSet<&'a str> {
    let points = rig.points.iter().filter(|flat| flat.metric.name == instrument);
    points.map(|flat| string_attribute(flat.point.attributes(), attribute).unwrap_or("")).collect()
}

#[track_caller]
fn assert_only_team(rig: &ReceiverRig, team: &str) {
    for instrument in [INPUT, OUTPUT, RUNNING] {
        assert_eq!(values(rig, instrument, "team"), [team].into(), "{instrument}");
    }
}

#[test]
fn the_targets_labels_are_kept_and_the_engines_own_are_added_away() {
    in_every_way(|rig, start| {
        let with_tenant = |turn| Scraped { own_labels: vec![("tenant", "t")], ..of_team("search", turn, start(0)) };
        rig.live(0, (0..=5).map(with_tenant));
        assert_eq!(rig.billed(), 500);
        assert_only_team(rig, "search");
        assert_eq!(values(rig, INPUT, "app.tier"), ["gold"].into());
        assert_eq!(values(rig, INPUT, "tenant"), [""].into());
    });
}

#[test]
fn they_are_kept_wherever_up_comes_in_a_split_scrape() {
    for order in [[0, 1, 2], [2, 0, 1], [0, 2, 1]] {
        // A batch processor holds the end of a scrape back until its timeout.
        for delay in [0, 10 * SECOND] {
            in_every_way(|rig, start| {
                for turn in 0..=5 {
                    rig.wait_until(time_of(turn));
                    let pieces = of_team("search", turn, start(0)).pieces();
                    rig.send(pieces[order[0]].clone());
                    rig.send(pieces[order[1]].clone());
                    rig.wait(delay);
                    rig.send(pieces[order[2]].clone());
                }
                assert_eq!(rig.billed(), 500, "{order:?}, {delay}");
                assert_only_team(rig, "search");
            });
        }
    }
}

#[test]
fn scrapes_that_lose_up_keep_them_also_across_restarts() {
    in_every_way(|rig, start| {
        let has_store = rig.temporality == Temporality::Delta;
        for turn in 0..=14 {
            rig.wait_until(time_of(turn));
            if turn == 4 && has_store {
                rig.restart();
            }
            let scraped = match turn {
                0..8 => of_team("search", turn, start(0)),
                _ => Scraped { count: 100 * (turn - 7), ..of_team("search", turn, start(8)) },
            };
            rig.send(Scraped { has_report: ![3, 4, 5, 8, 9].contains(&turn), ..scraped }.whole());
        }
        assert_eq!(rig.billed(), 1_400);
        assert_only_team(rig, "search");
    });
}

#[test]
fn a_late_scrape_of_an_ended_process_has_them() {
    in_every_way(|rig, start| {
        rig.live(0, (0..4).map(|turn| of_team("search", turn, start(0))));
        rig.live(5, (5..10).map(|turn| Scraped { count: 100 * (turn - 4), ..of_team("search", turn, start(5)) }));
        rig.burst([of_team("search", 4, start(0))]);
        assert_eq!(rig.billed(), 900);
        assert_only_team(rig, "search");
    });
}

#[test]
fn an_up_that_first_comes_after_minutes_counts_nothing_twice() {
    in_every_way(|rig, start| {
        rig.live(0, (0..=20).map(|turn| Scraped { has_report: turn >= 10, ..of_team("search", turn, start(0)) }));
        assert_eq!(rig.billed(), 2_000);
        assert_eq!(values(rig, INPUT, "team"), ["", "search"].into());
    });
}

/// To the scraper every series is then a new one, with all of the engine's past in it.
#[test]
fn labels_that_change_and_change_back_count_nothing_twice() {
    for (usual, other) in [("blue", "red"), ("", "red"), ("blue", "")] {
        for (changed, without_up) in [(6..15, 0..0), (6..7, 0..0), (1..5, 0..0), (6..15, 6..8)] {
            in_every_way(|rig, start| {
                let scrapes = (0..=20).map(|turn| {
                    let team = if changed.contains(&turn) { other } else { usual };
                    Scraped { has_report: !without_up.contains(&turn), ..of_team(team, turn, start(0)) }
                });
                rig.live(0, scrapes);
                // Each change costs the turn in which it happens.
                let expected = 1_800 - 100 * without_up.clone().count() as u64;
                assert_eq!(rig.billed(), expected, "{usual:?} to {other:?} in {changed:?}, no up in {without_up:?}");
                assert!(rig.notices.contains(&"readings_left_out"), "{:?}", rig.notices);
            });
        }
    }
}

#[test]
fn a_late_scrape_with_the_former_labels_counts_nothing_twice() {
    in_every_way(|rig, start| {
        rig.live(0, (0..4).map(|turn| of_team("blue", turn, start(0))));
        rig.live(5, (5..10).map(|turn| of_team("red", turn, start(0))));
        rig.burst([of_team("blue", 4, start(0))]);
        rig.live(10, [of_team("red", 10, start(0))]);
        assert_eq!(rig.billed(), 800);
    });
}

#[test]
fn a_new_process_with_new_labels_counts_from_zero_if_it_has_a_start_time() {
    in_every_way(|rig, start| {
        rig.live(0, (0..5).map(|turn| of_team("blue", turn, start(0))));
        rig.live(5, (5..10).map(|turn| Scraped { count: 100 * (turn - 4), ..of_team("red", turn, start(5)) }));
        assert_eq!(rig.billed(), if start(5) == 0 { 800 } else { 900 });
    });
}

#[test]
fn two_targets_with_one_resource_are_both_counted() {
    in_every_way(|rig, start| {
        for turn in 0..=10 {
            rig.wait_until(time_of(turn));
            rig.send(of_team("blue", turn, start(0)).whole());
            rig.wait(7 * SECOND);
            rig.send(of_team("red", turn, start(0)).off_by(7).whole());
        }
        assert_eq!(rig.billed(), 2_000);
    });
}
