//! Outages of hours, and what single answers may cost.

use std::collections::BTreeMap;

use genai_bridge::output::{Caps, ExportOutcome, NextStep};
use genai_bridge::support::otlp::Temporality;
use genai_bridge::support::time::{Nanos, SECOND};

use super::world::{ACCEPT, BOTH, HOUR, INTERVAL, Response, Sample, Script, TOKENS, World, export, refuse};
use crate::support::Books;

const AN_HOUR: u64 = HOUR / INTERVAL;
const STORE_BUT_FAIL: Response = Response { stores: true, status: 500, body: "" };

/// A world whose backend has the engine's first point.
fn started(temporality: Temporality) -> World {
    let mut world = World::new(temporality);
    world.serve(1, 0.0);
    world
}

#[test]
fn one_odd_answer_in_the_third_hour_of_an_outage_costs_nothing() {
    for temporality in BOTH {
        for odd in [refuse(504), refuse(400), STORE_BUT_FAIL, Response { stores: false, ..ACCEPT }] {
            let mut world = started(temporality);
            world.always(refuse(503));
            world.serve(600, 4000.0);
            world.next([odd], refuse(503));
            world.serve(400, 4000.0);
            assert_eq!(world.recover(), 4_000_000.0, "{temporality:?} {}", odd.status);
            assert_eq!(world.lost(), 0);
        }
    }
}

#[test]
fn four_hours_of_any_answer_cost_at_most_the_first_interval() {
    let sign_in = Response { stores: false, status: 200, body: "<html>Sign in</html>" };
    let cases = [(refuse(401), 0.0), (refuse(413), 0.0), (sign_in, 0.0), (refuse(400), 1.0), (refuse(504), 1.0)];
    for temporality in BOTH {
        for (answer, lost_deltas) in cases {
            let mut world = started(temporality);
            world.always(answer);
            world.serve(1000, 4000.0);
            let lost = if temporality == Temporality::Delta { lost_deltas } else { 0.0 };
            assert_eq!(world.recover(), 4_000_000.0 - 4000.0 * lost, "{temporality:?} {}", answer.status);
            assert_eq!(world.lost() as f64, lost);
        }
    }
}

#[test]
fn a_backend_that_stores_but_fails_and_adds_repeats_gets_one_interval_twice() {
    let mut world = started(Temporality::Delta);
    world.always(STORE_BUT_FAIL);
    world.serve(9, 300.0);
    assert_eq!(world.recover(), 2700.0);
    assert_eq!(world.added, 3000.0);
}

#[test]
fn a_backlog_that_gets_no_answer_is_kept_for_a_backend_that_takes_old_points() {
    for (stores, backend_max_age, billed) in [(false, 48 * HOUR, 720.0), (true, 48 * HOUR, 720.0), (true, HOUR, 720.0)]
    {
        let mut world = started(Temporality::Delta);
        world.backend_max_age = backend_max_age;
        world.always(refuse(503));
        world.serve(AN_HOUR, 1.0);
        world.next([ACCEPT, Response { stores, ..refuse(504) }], refuse(503));
        world.serve(2 * AN_HOUR, 1.0);
        assert_eq!(world.recover(), billed);
    }
}

#[test]
fn totals_of_unknown_fate_are_not_sent_again_at_other_times() {
    let mut world = started(Temporality::Cumulative);
    world.always(refuse(503));
    world.serve(4, 100.0);
    world.restart_engine();
    world.serve(4, 100.0);
    world.next([ACCEPT, Response { stores: true, ..refuse(504) }], refuse(503));
    world.serve(2 * AN_HOUR, 1.0);
    assert_eq!(world.recover(), 800.0 + 480.0);
}

#[test]
fn restarts_in_a_long_outage_need_no_carry() {
    for restarts in [1, 3, 200] {
        let caps = Caps { queue_bytes: 4000, ..Caps::default() };
        let mut world = World::with_caps(Temporality::Cumulative, caps);
        // The destination never had the stream's first point.
        world.always(refuse(503));
        world.serve(1, 0.0);
        for _ in 0..restarts {
            world.serve(3, 100.0);
            world.restart_engine();
        }
        world.serve(2 * AN_HOUR, 1.0);
        let truth = 300.0 * f64::from(restarts) + 480.0;
        assert_eq!(world.recover(), truth);
        assert!(world.most_bytes < 5000, "{} bytes were queued", world.most_bytes);

        world.restart_bridge();
        world.serve(2, 10.0);
        assert_eq!(world.finish(), truth + 20.0);
        assert_eq!(world.books.points(TOKENS).last().unwrap().value, Some(500.0), "the engine's own total");
    }
}

#[test]
fn an_old_total_of_a_target_that_another_bridge_may_have_is_not_moved() {
    let mut world = World::new(Temporality::Cumulative);
    world.settings.targets_are_shared = true;
    world.restart_bridge();
    world.serve(1, 0.0);
    world.always(refuse(503));
    world.serve(4, 100.0);
    world.outbox.forget("engine", world.now());
    world.run_for(2 * HOUR);
    assert_eq!(world.recover(), 0.0);
    assert_eq!(world.lost(), 1);
}

#[test]
fn a_kill_at_any_time_of_an_outage_loses_no_committed_delta() {
    let mut world = started(Temporality::Delta);
    world.backend_max_age = 48 * HOUR;
    world.next([Response { stores: true, ..refuse(504) }], refuse(503));
    for _ in 0..6 {
        world.serve(100, 10.0);
        world.commit();
        world.restart_bridge();
    }
    assert_eq!(world.recover(), 6000.0);
}

fn push_forwarded(world: &mut World, total: f64) {
    let time = world.now().wall;
    let delta = Sample { metric: "app.delta", ..Sample::new(time - INTERVAL, time, 1.0) };
    let cumulative = Sample { metric: "app.total", ..Sample::new(1, time, total) };
    world.push("app", export("app", Temporality::Delta, &[delta]).forwarded());
    world.push("app", export("app", Temporality::Cumulative, &[cumulative]).forwarded());
}

#[test]
fn a_forwarded_point_that_always_fails_holds_nothing_back() {
    let mut world = started(Temporality::Cumulative);
    world.answer_with(|request| {
        assert_eq!(request.resources.len(), 1, "two senders share a request");
        if request.total("app.delta").is_some() { refuse(500) } else { ACCEPT }
    });
    for step in 1..=14 {
        push_forwarded(&mut world, f64::from(step));
        world.scrape(100.0);
        world.run_for(SECOND);
        assert_eq!(world.books.billed(TOKENS), 100.0 * f64::from(step));
        world.run_for(INTERVAL - SECOND);
    }
    assert_eq!((world.finish(), world.books.billed("app.total"), world.lost()), (1400.0, 13.0, 14));
}

fn scrape_fleet(world: &mut World, servers: usize) {
    let time = world.now().wall;
    let start = (time - INTERVAL).max(world.outbox.not_before());
    for server in 0..servers {
        let samples = [TOKENS, "refused"].map(|metric| Sample { metric, ..Sample::new(start, time, 1.0) });
        let instance = format!("server-{server}");
        world.push(&instance, export(&instance, Temporality::Delta, &samples));
    }
    world.run_for(INTERVAL);
}

#[test]
fn a_refused_metric_of_a_whole_fleet_is_searched_for_once() {
    let mut world = World::new(Temporality::Delta);
    world.answer_with(|request| if request.total("refused").is_some() { refuse(400) } else { ACCEPT });
    for _ in 0..4 {
        scrape_fleet(&mut world, 50);
    }
    let requests = world.requests;
    for _ in 0..10 {
        scrape_fleet(&mut world, 50);
    }
    assert_eq!(world.requests - requests, 10 * 3, "the others, the refused ones and a probe at each scrape");
    assert_eq!((world.finish(), world.lost()), (700.0, 700));
}

#[test]
fn destinations_that_pass_probes_and_fail_much_else_cost_nothing() {
    for status in [400, 401, 429, 500] {
        let mut count = 0;
        let every_other = move |_: &Books| {
            count += 1;
            if count % 2 == 1 { refuse(status) } else { ACCEPT }
        };
        let mut random = fastrand::Rng::with_seed(status.into());
        let at_random = move |_: &Books| if random.u8(0..10) < 4 { refuse(status) } else { ACCEPT };
        let scripts: [Script; 2] = [Box::new(every_other), Box::new(at_random)];
        for script in scripts {
            let mut world = World::new(Temporality::Delta);
            world.answer_with(script);
            for _ in 0..100 {
                scrape_fleet(&mut world, 2);
            }
            assert!(world.books.billed(TOKENS) > 150.0, "{status} stalls the export");
            assert_eq!((world.recover(), world.lost()), (200.0, 0), "{status}");
        }
    }
}

#[test]
fn a_destination_that_takes_only_its_own_metrics_is_still_probed() {
    let mut world = started(Temporality::Delta);
    world.always(refuse(503));
    world.serve(4, 100.0);
    world.answer_with(|request| if request.total(TOKENS).is_some() { ACCEPT } else { refuse(400) });
    assert_eq!(world.finish(), 400.0);
}

/// Refuses a request that reaches back before a resource's last one, as Prometheus does for `target_info`.
fn in_order_only(lose_reply_to: usize) -> impl FnMut(&Books) -> Response {
    let mut latest: BTreeMap<String, Nanos> = BTreeMap::new();
    let mut count = 0;
    move |request| {
        let times =
            || request.streams.iter().flat_map(|(stream, points)| points.iter().map(move |each| (stream, each)));
        if times().any(|(stream, point)| latest.get(&stream.instance).is_some_and(|time| point.time < *time)) {
            return Response { body: "out of order sample", ..refuse(400) };
        }
        for (stream, point) in times() {
            let time = latest.entry(stream.instance.clone()).or_default();
            *time = point.time.max(*time);
        }
        count += 1;
        Response { status: if count == lose_reply_to { 504 } else { 200 }, ..ACCEPT }
    }
}

#[test]
fn the_pieces_of_a_merged_resource_arrive_in_the_order_of_time() {
    for (scrapes, lose_reply_to) in [(20, 0), (20, 3), (300, 0), (300, 3)] {
        let caps = Caps { batch_points: 7, queue_bytes: 20_000, ..Caps::default() };
        let mut world = World::with_caps(Temporality::Cumulative, caps);
        world.always(refuse(503));
        for scrape in 0..scrapes {
            // Each of ten streams ends at another time.
            let sample = |model: u32| Sample {
                labels: vec![("model", model.to_string())],
                ..Sample::new(1, world.now().wall, f64::from(scrape))
            };
            let samples: Vec<Sample> = (0..10).filter(|model| scrape < scrapes - model).map(sample).collect();
            world.push("engine", export("engine", Temporality::Cumulative, &samples));
            world.run_for(INTERVAL);
        }
        world.answer_with(in_order_only(lose_reply_to));
        assert_eq!((world.finish(), world.lost()), (f64::from(10 * scrapes - 55), 0));
    }
}

#[test]
fn an_exhausted_resource_is_retried_with_backoff() {
    let mut world = World::new(Temporality::Delta);
    world.always(refuse(503));
    for _ in 0..3 {
        scrape_fleet(&mut world, 100);
    }
    // First it refuses everything, and then all but the probes.
    for passes_probes in [false, true] {
        let end = world.monotonic + 120 * SECOND;
        let mut batches = 0;
        while world.monotonic < end {
            match world.outbox.next_step(world.now()) {
                NextStep::Send(attempt) if attempt.is_probe && passes_probes => {
                    world.outbox.settle(ExportOutcome::Accepted { rejected: 0 }, world.now());
                }
                NextStep::Send(_) => {
                    batches += 1;
                    world.outbox.settle(ExportOutcome::Exhausted, world.now());
                }
                NextStep::Wait(wait) => world.monotonic += wait.as_nanos() as Nanos,
                NextStep::Merge(_) | NextStep::Idle => panic!("there is nothing to send"),
            }
            assert!(batches < 30, "too many requests in two minutes");
        }
    }
    assert_eq!((world.recover(), world.lost()), (300.0, 0));
}
