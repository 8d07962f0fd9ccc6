//! Steps of the bridge's wall clock.

use genai_bridge::support::otlp::Temporality;
use genai_bridge::support::time::SECOND;

use super::world::{ACCEPT, BOTH, HOUR, Response, TOKENS, World, refuse};

const DAY: i64 = 24 * HOUR as i64;

/// Three scrapes of 100 tokens, a second apart, under a wrong clock.
fn three_wrong_seconds(world: &mut World, error: i64) {
    world.clock_error = error;
    for _ in 0..3 {
        world.scrape(100.0);
        world.run_for(SECOND);
    }
    world.clock_error = 0;
}

#[track_caller]
fn assert_nothing_is_in_the_future(world: &World) {
    assert!(world.outbox.not_before() <= world.true_time());
    assert!(world.books.streams.values().flatten().all(|point| point.time <= world.true_time()));
}

#[test]
fn a_clock_that_is_a_day_off_for_three_seconds_costs_nothing() {
    let answers = [ACCEPT, refuse(503), refuse(504), Response { stores: true, ..refuse(504) }];
    for temporality in BOTH {
        for (error, answer) in [DAY, -DAY].into_iter().flat_map(|error| answers.map(|answer| (error, answer))) {
            let mut world = World::new(temporality);
            world.serve(1, 0.0);
            world.always(answer);
            world.serve(2, 100.0);
            three_wrong_seconds(&mut world, error);
            world.serve(2, 100.0);
            assert_eq!((world.recover(), world.lost()), (700.0, 0), "{temporality:?} {error} {}", answer.status);
            assert_nothing_is_in_the_future(&world);
        }
    }
}

#[test]
fn a_restart_during_the_step_or_after_it_costs_nothing() {
    for error in [DAY, -DAY] {
        for restarts_during_the_step in [false, true] {
            let mut world = World::new(Temporality::Delta);
            world.always(refuse(504));
            world.serve(2, 100.0);
            if restarts_during_the_step {
                world.clock_error = error;
                world.restart_bridge();
            }
            three_wrong_seconds(&mut world, error);
            world.commit();
            world.restart_bridge();
            world.serve(2, 100.0);
            world.always(ACCEPT);
            world.run_for(120 * SECOND);
            assert_eq!((world.books.billed(TOKENS), world.lost()), (700.0, 0), "{error} {restarts_during_the_step}");
            assert_nothing_is_in_the_future(&world);
        }
    }
}

#[test]
fn points_that_were_queued_under_a_clock_that_stayed_wrong_follow_it_back() {
    for temporality in BOTH {
        for error in [DAY, -DAY] {
            let mut world = World::new(temporality);
            world.serve(1, 0.0);
            world.always(refuse(503));
            world.serve(2, 100.0);
            world.clock_error = error;
            world.serve(20, 100.0);
            world.clock_error = 0;
            world.serve(2, 100.0);
            world.always(ACCEPT);
            world.run_for(120 * SECOND);
            assert_eq!((world.books.billed(TOKENS), world.lost()), (2400.0, 0), "{temporality:?} {error}");
            assert_nothing_is_in_the_future(&world);
        }
    }
}
