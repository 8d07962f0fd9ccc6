//! The state folder: kills, damage, a second process, and a disk that fails.

use std::fs;
use std::process::Command;
use std::time::Duration;

use genai_bridge::commands::demo::{Dialect, Simulation};

use crate::running::tokens;
use crate::support::names::*;
use crate::support::{Answer, Backend, Engine, Folder, Process, finish, in_project, run_bridge, wait_until};

struct Scene {
    engine: Engine,
    backend: Backend,
    folder: Folder,
}

impl Scene {
    fn new(page: String) -> Self {
        Self { engine: Engine::showing(page), backend: Backend::start(), folder: Folder::new() }
    }

    fn command(&self) -> Command {
        let target =
            format!("targets: [{{ url: '{}', resource: {{ service.instance.id: engine }} }}]", self.engine.url());
        // Small batches leave at once, so that kills fall on every step of a delivery.
        let settings = self
            .folder
            .write("bridge.yaml", target + "\nstate_dir: state\nexport: { temporality: delta, max_batch_bytes: 8kB }");
        run_bridge(&["--config", &settings, "--endpoint", &self.backend.url("grpc"), "--interval", "20ms"])
    }

    fn start(&self) -> Process {
        let bridge = Process::start(&mut self.command());
        self.engine.wait_until_seen();
        bridge
    }

    /// Runs a bridge over a count from 1,000 to 1,007, and stops it.
    fn count_seven(&self) {
        let mut bridge = self.start();
        self.engine.show(tokens(1007));
        self.backend.wait_for_total(INPUT, 7.);
        bridge.stop();
    }

    fn store(&self) -> String {
        self.folder.path("state/state.redb")
    }

    fn kept_files(&self) -> Vec<Vec<u8>> {
        let files = fs::read_dir(self.folder.path("state")).unwrap().map(|entry| entry.unwrap().path());
        files.filter(|path| path.to_str().unwrap().contains("redb.")).map(|path| fs::read(path).unwrap()).collect()
    }
}

#[test]
fn sixty_kills_at_random_moments_lose_nothing() {
    let (mut random, mut simulation) = (fastrand::Rng::with_seed(4), Simulation::new(Dialect::Vllm, 4));
    let scene = Scene::new(simulation.page());
    let mut script = random.fork();
    scene.backend.answer_with(move |_| match script.u8(0..12) {
        0 => Answer::LoseReply,
        1 => Answer::status(503),
        2 => Answer::status(401),
        _ => Answer::Accept,
    });
    let first = scene.start();
    wait_until("stored baselines", || scene.backend.books().total(INPUT).is_some());
    drop(first);

    for round in 0..60 {
        // Some are killed while they start, the others while they work.
        let bridge = if round % 5 == 0 { Process::start(&mut scene.command()) } else { scene.start() };
        for _ in 0..random.u8(1..8) {
            simulation.serve(random.u64(1..5));
            scene.engine.show(simulation.page());
            std::thread::sleep(Duration::from_millis(random.u64(0..30)));
        }
        assert!(!bridge.log().contains("ERROR"), "{}", bridge.log());
        if round % 20 == 19 {
            // The engine restarts too, while no bridge runs.
            scene.backend.wait_for_total(FINISHED, simulation.truth.requests as f64);
            scene.backend.wait_for_total(INPUT, simulation.truth.input_tokens as f64);
            drop(bridge);
            simulation.restart();
            scene.engine.show(simulation.page());
        }
    }
    simulation.serve(3);
    scene.engine.show(simulation.page());
    let _bridge = scene.start();
    let truth = simulation.truth;
    for (name, total) in [
        (INPUT, truth.input_tokens),
        (OUTPUT, truth.output_tokens),
        (FINISHED, truth.requests),
        (TPOT, truth.longer_requests),
    ] {
        scene.backend.wait_for_total(name, total as f64);
    }
}

#[test]
fn unsent_batches_of_a_vanished_engine_outlive_the_process() {
    let scene = Scene::new(tokens(1000));
    scene.backend.always(Answer::status(503));
    let bridge = scene.start();
    scene.engine.show_and_wait(tokens(1007));
    scene.engine.go_down();
    let attempts = scene.backend.received().len();
    wait_until("a commit", || scene.backend.received().len() >= attempts + 2);
    drop(bridge);
    scene.backend.always(Answer::Accept);
    let _bridge = scene.start();
    scene.backend.wait_for_total(INPUT, 7.);
}

#[test]
fn a_second_process_is_turned_away() {
    let scene = Scene::new(tokens(1));
    let _first = scene.start();
    let second = finish(&mut scene.command());
    assert!(!second.ok && second.stderr.contains("another genai-bridge is using"), "{}", second.stderr);
}

#[test]
fn a_damaged_store_is_kept_and_said_to_be_and_counts_nothing_twice() {
    let damages: [fn(&mut Vec<u8>); 4] = [
        |file| file.clear(),
        |file| file.truncate(file.len() / 2),
        |file| file[..64].fill(7),
        |file| file[4096..].fill(7),
    ];
    for damage in damages {
        let scene = Scene::new(tokens(1000));
        scene.count_seven();
        let mut file = fs::read(scene.store()).unwrap();
        damage(&mut file);
        fs::write(scene.store(), &file).unwrap();

        let bridge = scene.start();
        bridge.wait_for_log("is damaged");
        scene.engine.show(tokens(1010));
        scene.backend.wait_for_total(INPUT, 10.);
        assert!(scene.kept_files() == [file], "the file is not kept as it was");
    }
}

#[test]
fn a_store_of_a_newer_format_is_left_alone() {
    let scene = Scene::new(tokens(1000));
    scene.count_seven();
    let writing = redb::Database::open(scene.store()).unwrap().begin_write().unwrap();
    writing
        .open_table(redb::TableDefinition::<&str, &[u8]>::new("meta"))
        .unwrap()
        .insert("version", &99u32.to_le_bytes()[..])
        .unwrap();
    writing.commit().unwrap();
    let refused = finish(&mut scene.command());
    assert!(
        !refused.ok && refused.stderr.contains("format version 99") && scene.kept_files().is_empty(),
        "{}",
        refused.stderr
    );
}

/// The file holds a baseline of 1,007 tokens and unsent deltas of 7, for the instance `engine`.
#[test]
fn a_store_of_format_version_1_opens_whole() {
    let scene = Scene::new(tokens(1010));
    fs::create_dir(scene.folder.path("state")).unwrap();
    let compressed = fs::File::open(in_project("tests/fixtures/store-v1.redb.zst")).unwrap();
    fs::write(scene.store(), zstd::decode_all(compressed).unwrap()).unwrap();
    let bridge = scene.start();
    scene.backend.wait_for_total(INPUT, 10.);
    assert!(!bridge.log().contains("ERROR"));
}

#[test]
fn a_full_disk_stops_nothing_and_the_next_run_counts_nothing_twice() {
    let scene = Scene::new(tokens(1000));
    scene.count_seven();
    // With a file size limit of zero every write fails, as on a full disk, and renaming still works.
    let (mut limited, bridge) = (Command::new("/bin/sh"), scene.command());
    limited
        .env_clear()
        .args(["-c", "trap '' XFSZ; ulimit -f 0; exec \"$@\"", "sh"])
        .arg(bridge.get_program())
        .args(bridge.get_args());
    let bridge = Process::start(&mut limited);
    bridge.wait_for_log("cannot write the store");
    scene.engine.wait_until_seen();
    scene.engine.show(tokens(1050));
    scene.backend.wait_for_total(INPUT, 50.);
    assert_eq!(bridge.own_metric(&["store_up"]), Some(0.));
    drop(bridge);

    let bridge = scene.start();
    bridge.wait_for_log("could not write its store");
    scene.engine.show(tokens(1051));
    scene.backend.wait_for_total(INPUT, 51.);
}

#[test]
fn a_store_that_can_be_written_again_catches_up() {
    let scene = Scene::new(tokens(1000));
    scene.folder.write("state", "a file where the folder should be");
    let bridge = scene.start();
    bridge.wait_for_log("cannot write the store");
    scene.engine.show(tokens(1007));
    scene.backend.wait_for_total(INPUT, 7.);
    fs::remove_file(scene.folder.path("state")).unwrap();
    bridge.wait_for_log("works again");
    drop(bridge);

    scene.engine.show(tokens(1012));
    let _bridge = scene.start();
    scene.backend.wait_for_total(INPUT, 12.);
}
