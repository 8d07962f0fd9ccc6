//! Resources whose attributes come and go, and servers that share an instance id.

use genai_bridge::support::otlp::{Temporality, string_attribute};

use super::rig::*;
use crate::rig::{BOTH, SECOND};
use crate::support::names::INPUT;

const POD: &str = "k8s.pod.name";

#[test]
fn a_resource_that_loses_an_attribute_and_regains_it_is_one_server() {
    for (is_sidecar, is_live) in [(false, true), (false, false), (true, true), (true, false)] {
        for without in [6..15, 6..7, 1..4, 0..5] {
            in_every_way(|rig, start| {
                let scrapes = (0..=20).map(|turn| {
                    let scraped = scrape(turn, MILLION + 100 * turn).started(start(0));
                    let scraped = if is_sidecar { scraped.of_sidecar() } else { scraped };
                    if without.contains(&turn) { scraped } else { scraped.with(POD, "a") }
                });
                if is_live {
                    rig.live(0, scrapes);
                } else {
                    rig.wait_until(time_of(20));
                    rig.burst(scrapes);
                }
                assert_eq!(rig.billed(), 2_000, "sidecar: {is_sidecar}, live: {is_live}, without: {without:?}");
                let last = rig.points.iter().rfind(|flat| flat.metric.name == INPUT).unwrap();
                assert_eq!(string_attribute(last.resource_attributes(), POD), Some("a"));
            });
        }
    }
}

#[test]
fn an_attribute_may_be_lost_in_a_restart() {
    for is_sidecar in [false, true] {
        in_every_way(|rig, start| {
            rig.live(
                0,
                (0..20).map(|turn| {
                    let scraped = match turn {
                        0..6 => scrape(turn, MILLION + 100 * turn).started(start(0)),
                        _ => scrape(turn, 100 * (turn - 5)).started(start(6)),
                    };
                    let scraped = if is_sidecar { scraped.of_sidecar() } else { scraped };
                    if (6..12).contains(&turn) { scraped } else { scraped.with(POD, "a") }
                }),
            );
            assert_eq!(rig.billed(), 1_900);
        });
    }
}

#[test]
fn an_attribute_that_changes_and_changes_back_counts_nothing_twice() {
    in_every_way(|rig, start| {
        let team = |turn| if (6..15).contains(&turn) { "red" } else { "blue" };
        rig.live(0, (0..=20).map(|turn| scrape(turn, MILLION + 100 * turn).started(start(0)).with("team", team(turn))));
        assert_eq!(rig.billed(), 2_000);
    });
}

/// Two servers with the same instance id, each of which counts 2,000. The second is scraped `phase` seconds later.
fn side_by_side(rig: &mut ReceiverRig, phase: u64, lead: u64, describe: impl Fn(usize, u64, Scraped) -> Scraped) {
    for turn in 0..=20 {
        rig.wait_until(time_of(turn));
        rig.burst([describe(0, turn, scrape(turn, MILLION + 100 * turn).of_sidecar())]);
        rig.wait(phase * SECOND);
        rig.burst([describe(1, turn, scrape(turn, MILLION + lead + 100 * turn).of_sidecar().off_by(phase as i64))]);
    }
}

#[test]
fn sidecars_stay_apart_even_while_they_lack_their_pods_names() {
    for temporality in BOTH {
        for (phase, lead) in [(0, 0), (0, MILLION), (7, 50), (14, MILLION)] {
            for without in [[0..0, 0..0], [5..10, 0..0], [0..0, 5..10]] {
                let mut rig = ReceiverRig::new(temporality);
                side_by_side(&mut rig, phase, lead, |pod, turn, scraped| {
                    if without[pod].contains(&turn) { scraped } else { scraped.with(POD, ["a", "b"][pod]) }
                });
                assert_eq!(Vec::from_iter(&rig.shown), ["a/localhost:8000", "b/localhost:8000"]);
                assert_eq!(rig.billed(), 4_000, "{temporality:?} {phase} {lead} {without:?}");
            }
        }
    }
}

#[test]
fn sidecars_that_all_lack_their_pods_names_are_told_apart_by_their_counts() {
    for temporality in BOTH {
        for phase in [0, 7] {
            let mut rig = ReceiverRig::new(temporality);
            side_by_side(&mut rig, phase, MILLION, |pod, turn, scraped| {
                if (5..10).contains(&turn) { scraped } else { scraped.with(POD, ["a", "b"][pod]) }
            });
            assert_eq!(rig.billed(), 4_000, "{temporality:?} {phase}");
        }
    }
}

#[test]
fn a_sidecar_with_fewer_attributes_is_not_taken_for_its_neighbour() {
    for temporality in BOTH {
        for (phase, lead, named) in [(0, 0, 0), (0, 50, 1), (7, 50, 0), (7, MILLION, 1), (7, MILLION, 0)] {
            let mut rig = ReceiverRig::new(temporality);
            side_by_side(
                &mut rig,
                phase,
                lead,
                |pod, _, scraped| if pod == named { scraped.with(POD, "a") } else { scraped },
            );
            assert_eq!(rig.billed(), 4_000, "{temporality:?} {phase} {lead} {named}");
        }
    }
}

#[test]
fn servers_that_cannot_be_given_ids_of_their_own_stay_apart_with_a_warning() {
    let mut rig = ReceiverRig::new(Temporality::Cumulative);
    side_by_side(&mut rig, 7, 50, |pod, _, scraped| scraped.with("rack", ["a", "b"][pod]));
    assert_eq!(rig.shown.len(), 2);
    assert!(rig.notices.contains(&"shared_instance_id"));
    assert_eq!(rig.read(INPUT, |_| true), 4_000);
}
