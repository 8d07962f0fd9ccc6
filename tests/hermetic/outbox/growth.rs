//! New streams and pods during an outage: memory stays bounded, and totals stay whole.

use genai_bridge::output::Caps;
use genai_bridge::support::otlp::Temporality;
use genai_bridge::support::time::SECOND;

use super::world::{BOTH, INTERVAL, Sample, TOKENS, World, export, refuse};

const QUEUE: usize = 128 << 10;
const MODEL: &str = "gen_ai.request.model";

fn in_an_outage(temporality: Temporality) -> World {
    let mut world = World::with_caps(temporality, Caps { queue_bytes: QUEUE, ..Caps::default() });
    world.serve(1, 0.0);
    world.always(refuse(503));
    world
}

/// The points of a stream that begins at `first` and counts 10 tokens.
fn short_stream(world: &World, labels: Vec<(&'static str, String)>, first: f64) -> Vec<Sample> {
    let time = world.now().wall;
    let samples = match world.temporality {
        Temporality::Delta => vec![Sample::new(time - SECOND, time, 10.0)],
        Temporality::Cumulative => vec![Sample::new(1, time - SECOND, first), Sample::new(1, time, first + 10.0)],
    };
    samples.into_iter().map(|sample| Sample { labels: labels.clone(), ..sample }).collect()
}

#[track_caller]
fn assert_bounded_and_linear(world: &World) {
    assert!(world.pushed_bytes > 10 * QUEUE);
    assert!(world.most_bytes < 4 * QUEUE, "{} bytes were queued", world.most_bytes);
    assert!(world.merged_bytes < 3 * world.pushed_bytes, "{} bytes were merged", world.merged_bytes);
    assert_eq!(world.lost(), 0);
}

#[test]
fn new_label_values_end_in_overflow_streams_that_keep_the_model() {
    for temporality in BOTH {
        let mut world = in_an_outage(temporality);
        for scrape in 0..400 {
            let labels = |user| vec![(MODEL, format!("model-{}", user % 2)), ("user", format!("{scrape}-{user}"))];
            let samples: Vec<Sample> = (0..30).flat_map(|user| short_stream(&world, labels(user), 0.0)).collect();
            world.push("busy", export("busy", temporality, &samples));
            world.serve(1, 1.0);
        }
        assert_eq!(world.recover(), 120_400.0);
        assert_eq!(world.books.billed_of(TOKENS, &[(MODEL, "model-1"), ("k8s.namespace.name", "shop")]), 60_000.0);
        assert_eq!(world.books.billed_of(TOKENS, &[("service.instance.id", "engine")]), 400.0);
        assert!(world.books.billed_of(TOKENS, &[("otel.metric.overflow", "true")]) > 0.0);
        assert_bounded_and_linear(&world);
    }
}

#[test]
fn new_pods_and_new_models_keep_their_totals() {
    for temporality in BOTH {
        let mut world = in_an_outage(temporality);
        for pod in 0..9000 {
            let instance = format!("pod-{pod}");
            let samples = short_stream(&world, vec![(MODEL, format!("model-{pod}"))], 1_000_000.0);
            world.push(&instance, export(&instance, temporality, &samples));
            world.outbox.forget(&instance, world.now());
            world.run_for(2 * SECOND);
        }
        assert_eq!(world.recover(), 90_000.0);
        assert_bounded_and_linear(&world);
    }
}

#[test]
fn a_stream_that_the_destination_knows_is_never_counted_in_an_overflow_stream() {
    let mut world = in_an_outage(Temporality::Cumulative);
    for pod in 0..2000 {
        let instance = format!("pod-{pod}");
        world.push(&instance, export(&instance, world.temporality, &short_stream(&world, Vec::new(), 0.0)));
        world.outbox.forget(&instance, world.now());
        if pod == 1000 {
            // The engine is found when the room is used up, and is given up again.
            world.serve(3, 100.0);
            world.outbox.forget("engine", world.now());
        }
        world.run_for(2 * SECOND);
    }
    assert_eq!(world.recover(), 20_300.0);
    world.serve(1, 100.0);
    assert_eq!(world.finish(), 20_400.0);
}

#[test]
fn other_senders_streams_are_bounded_too() {
    let mut world = in_an_outage(Temporality::Cumulative);
    for scrape in 0..400 {
        let time = world.now().wall;
        for (temporality, metric) in [(Temporality::Delta, "app.delta"), (Temporality::Cumulative, "app.total")] {
            let sample = |user| Sample {
                metric,
                labels: vec![("user", format!("{scrape}-{user}"))],
                ..Sample::new(time - INTERVAL, time, 1.0)
            };
            let samples: Vec<Sample> = (0..30).map(sample).collect();
            world.push("app", export("app", temporality, &samples).forwarded());
        }
        world.serve(1, 1.0);
    }
    assert_eq!((world.recover(), world.books.billed("app.delta")), (400.0, 12_000.0));
    assert!(world.most_bytes < 4 * QUEUE, "{} bytes were queued", world.most_bytes);
}
