//! The state folder: kills, damage, a second process, and a disk that fails.

use std::fs;
use std::process::Command;
use std::time::Duration;

use genai_bridge::commands::demo::Dialect;
use genai_bridge::state::{Changes, Coverage, MemoryStore, RunDescription, Table};
use redb::ReadableTable;

use crate::running::tokens;
use crate::support::names::*;
use crate::support::{
    Answer, Backend, Engine, Folder, Process, TimedEngine, finish, in_project, run_bridge, wait_until,
};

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
        self.command_for(&self.engine, "engine")
    }

    fn command_for(&self, engine: &Engine, instance: &str) -> Command {
        let target =
            format!("targets: [{{ url: '{}', resource: {{ service.instance.id: {instance} }} }}]", engine.url());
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

    fn install(&self, fixture: &str) {
        fs::create_dir_all(self.folder.path("state")).unwrap();
        let compressed = fs::File::open(in_project(&format!("tests/fixtures/{fixture}.redb.zst"))).unwrap();
        fs::write(self.store(), zstd::decode_all(compressed).unwrap()).unwrap();
    }

    /// Changes the first record of a table.
    fn damage<K: redb::Key + 'static>(&self, table: &str, damage: impl Fn(&mut Vec<u8>)) {
        let writing = redb::Database::open(self.store()).unwrap().begin_write().unwrap();
        let mut table = writing.open_table(redb::TableDefinition::<K, &[u8]>::new(table)).unwrap();
        let (key, mut record) = {
            let (key, record) = table.first().unwrap().unwrap();
            (K::as_bytes(&key.value()).as_ref().to_vec(), record.value().to_vec())
        };
        damage(&mut record);
        table.insert(K::from_bytes(&key), &*record).unwrap();
        drop(table);
        writing.commit().unwrap();
    }

    fn kept_files(&self) -> Vec<Vec<u8>> {
        let files = fs::read_dir(self.folder.path("state")).unwrap().map(|entry| entry.unwrap().path());
        files.filter(|path| path.to_str().unwrap().contains("redb.")).map(|path| fs::read(path).unwrap()).collect()
    }
}

#[test]
fn sixty_kills_at_random_moments_lose_nothing() {
    let mut random = fastrand::Rng::with_seed(4);
    let mut engine = TimedEngine::new(Dialect::Vllm, 4);
    let scene = Scene { engine: engine.server.clone(), backend: Backend::start(), folder: Folder::new() };
    let fail_one_request_in = |count: u8, mut script: fastrand::Rng| {
        scene.backend.answer_with(move |_| match script.u8(0..3 * count) {
            0 => Answer::LoseReply,
            1 => Answer::status(503),
            2 => Answer::status(401),
            _ => Answer::Accept,
        });
    };
    fail_one_request_in(4, random.fork());
    let first = scene.start();
    wait_until("stored baselines", || scene.backend.books().total(INPUT).is_some());
    drop(first);

    for round in 0..60 {
        // Some are killed while they start, the others while they work.
        let bridge = if round % 5 == 0 { Process::start(&mut scene.command()) } else { scene.start() };
        for _ in 0..random.u8(1..8) {
            engine.serve_unwatched(random.u64(1..5));
            std::thread::sleep(Duration::from_millis(random.u64(0..30)));
        }
        assert!(!bridge.log().contains("ERROR"), "{}", bridge.log());
        if round % 20 == 19 {
            // The kills leave a backlog of hundreds of batches, and each failure costs a wait.
            fail_one_request_in(40, random.fork());
            scene.backend.wait_for_total(FINISHED, engine.truth().requests as f64);
            scene.backend.wait_for_total(INPUT, engine.truth().input_tokens as f64);
            drop(bridge);
            fail_one_request_in(4, random.fork());
            // The engine restarts too, while no bridge runs.
            engine.restart_unwatched();
            engine.serve_unwatched(0);
        }
    }
    engine.serve_unwatched(3);
    fail_one_request_in(40, random.fork());
    let _bridge = scene.start();
    let truth = engine.truth();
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
    scene.install("store-v1");
    let bridge = scene.start();
    scene.backend.wait_for_total(INPUT, 10.);
    assert!(!bridge.log().contains("ERROR"));
}

/// A scene with a store of format 1, in which the instance `engine` has a baseline of 1,030 tokens. Deltas of 7 got no
/// answer, in one request with an application's 2 orders. Deltas of 23, and 100 of the instance `other`, were not sent.
fn scene_with_unsent_batches() -> Scene {
    let scene = Scene::new(tokens(1040));
    scene.install("store-v1-unsent");
    scene
}

#[test]
fn unsent_batches_of_format_version_1_arrive_and_those_in_doubt_unchanged() {
    let scene = scene_with_unsent_batches();
    let bridge = scene.start();
    scene.backend.wait_for_total(INPUT, 140.);
    scene.backend.wait_for_total("app.orders", 2.);
    let batches: Vec<_> = scene.backend.batches().iter().map(|received| received.books()).collect();
    assert_eq!((batches[0].total(INPUT), batches[0].total("app.orders")), (Some(7.), None));
    let in_doubt = batches[0].streams.values().flatten();
    assert!(in_doubt.map(|point| point.time / 1_000_000_000).all(|second| second.abs_diff(1_799_076_905) <= 1));
    assert!(!bridge.log().contains("ERROR"));
}

#[test]
fn a_kill_during_the_migration_loses_nothing() {
    for milliseconds in (0..60).step_by(4) {
        let scene = scene_with_unsent_batches();
        scene.backend.always(Answer::status(503));
        let killed = Process::start(&mut scene.command());
        std::thread::sleep(Duration::from_millis(milliseconds));
        drop(killed);
        scene.backend.always(Answer::Accept);
        let bridge = scene.start();
        scene.backend.wait_for_total(INPUT, 140.);
        assert!(!bridge.log().contains("ERROR"));
    }
}

#[test]
fn one_bad_record_of_format_version_1_costs_that_record() {
    let cut_short = |record: &mut Vec<u8>| record.truncate(record.len() - 3);
    // The tables' first records are the ledger of `engine`, the batch in doubt, and the list of what was sent.
    for (table, total) in [("ledgers", 131.), ("parcels", 134.), ("meta", 141.)] {
        let scene = scene_with_unsent_batches();
        match table {
            "parcels" => scene.damage::<u64>(table, cut_short),
            _ => scene.damage::<&str>(table, cut_short),
        }
        let bridge = scene.start();
        bridge.wait_for_log("damaged");
        scene.engine.show(tokens(1041));
        scene.backend.wait_for_total(INPUT, total);
        assert!(scene.kept_files().is_empty());
    }
}

#[test]
fn one_bad_record_costs_that_record() {
    let flip_a_bit = |record: &mut Vec<u8>| record[12] ^= 1;
    for (table, total) in [("ledgers", 131.), ("batches", 134.), ("meta", 141.)] {
        let scene = scene_with_unsent_batches();
        scene.backend.always(Answer::status(503));
        scene.engine.show(tokens(1030));
        let migrating = scene.start();
        wait_until("a commit", || scene.backend.received().len() >= 3);
        drop(migrating);
        match table {
            "batches" => scene.damage::<(bool, u64)>(table, flip_a_bit),
            _ => scene.damage::<&str>(table, flip_a_bit),
        }
        scene.backend.always(Answer::Accept);
        scene.engine.show(tokens(1040));
        let bridge = scene.start();
        bridge.wait_for_log("damaged");
        scene.engine.show(tokens(1041));
        scene.backend.wait_for_total(INPUT, total);
        assert!(scene.kept_files().is_empty());
    }
}

fn wait_until_billed(backend: &Backend, truth: f64) {
    wait_until("the total", || backend.books().billed(INPUT) >= truth);
    assert_eq!(backend.books().billed(INPUT), truth);
}

/// A run that finds the state folder by default.
fn run_by_default(scene: &Scene, engine: &Engine, backend: &Backend, temporality: &str) -> Process {
    let mut command = run_bridge(&[&engine.url(), "--endpoint", &backend.url("grpc"), "--temporality", temporality]);
    let bridge = Process::start(command.env("XDG_STATE_HOME", scene.folder.path("state")));
    engine.wait_until_seen();
    bridge
}

#[test]
fn delta_then_cumulative_then_delta_again_counts_nothing_twice() {
    for has_default_folder in [true, false] {
        let scene = Scene::new(tokens(1_000_000));
        let mut truth = 0;
        for (temporality, steps) in [("delta", 1), ("cumulative", 10), ("delta", 1)] {
            let mut bridge = if has_default_folder {
                run_by_default(&scene, &scene.engine, &scene.backend, temporality)
            } else {
                Process::start(scene.command().args(["--temporality", temporality]))
            };
            scene.engine.wait_until_seen();
            for _ in 0..steps {
                truth += if temporality == "delta" { 1000 } else { 50_100 };
                scene.engine.show_and_wait(tokens(1_000_000 + truth));
            }
            wait_until_billed(&scene.backend, truth as f64);
            bridge.stop();
            assert_eq!(bridge.log().contains("are void"), truth == 503_000);
        }
        assert_eq!(scene.backend.books().billed(INPUT), 503_000.);
    }
}

#[test]
fn a_cumulative_run_voids_only_the_baselines_of_its_own_targets() {
    let scene = Scene::new(tokens(1000));
    scene.count_seven();
    let other = Engine::showing(tokens(5));
    let mut bridge = Process::start(scene.command_for(&other, "other").args(["--temporality", "cumulative"]));
    other.wait_until_seen();
    bridge.stop();

    scene.engine.show(tokens(1020));
    let _bridge = scene.start();
    wait_until_billed(&scene.backend, 20.);
}

#[test]
fn bridges_for_two_backends_run_side_by_side_with_the_default_folder() {
    let scene = Scene::new(tokens(1000));
    let other_backend = Backend::start();
    let mut delta = run_by_default(&scene, &scene.engine, &scene.backend, "delta");
    let cumulative = [(); 2].map(|()| run_by_default(&scene, &scene.engine, &other_backend, "cumulative"));
    for bridge in &cumulative {
        bridge.wait_for_log("scraping 1 target");
    }
    scene.engine.show(tokens(1007));
    scene.backend.wait_for_total(INPUT, 7.);
    delta.stop();

    scene.engine.show(tokens(1020));
    let _delta = run_by_default(&scene, &scene.engine, &scene.backend, "delta");
    scene.backend.wait_for_total(INPUT, 20.);
}

#[test]
fn a_cumulative_run_makes_no_state_folder() {
    let scene = Scene::new(tokens(1000));
    let _bridge = run_by_default(&scene, &scene.engine, &scene.backend, "cumulative");
    assert!(!fs::exists(scene.folder.path("state")).unwrap());
}

#[test]
fn a_target_that_was_removed_comes_back_with_new_baselines() {
    let scene = Scene::new(tokens(1000));
    scene.count_seven();
    let other = Engine::showing(tokens(5));
    let mut bridge = Process::start(&mut scene.command_for(&other, "other"));
    other.wait_until_seen();
    bridge.stop();

    // Whoever had the target meanwhile has exported this.
    scene.engine.show(tokens(1500));
    let _bridge = scene.start();
    scene.engine.show(tokens(1503));
    scene.backend.wait_for_total(INPUT, 10.);
}

#[test]
fn the_last_runs_time_is_given_only_if_no_other_run_can_have_counted_a_later_pod() {
    let watching = |pod_sources| RunDescription { pod_sources, ..RunDescription::default() };
    let after_a_run = |pod_sources, ledger: Option<Vec<u8>>| {
        let mut store = MemoryStore::new().unwrap();
        assert_eq!(store.open(&watching(pod_sources)).unwrap().last_run, None);
        let records = [((Table::Ledgers, "pod".to_owned()), ledger)].into_iter().collect();
        store.commit(Changes { records, time: 77, ..Changes::default() }).unwrap();
        store
    };
    assert_eq!(after_a_run(Some(1), None).open(&watching(Some(1))).unwrap().last_run, Some(77));
    assert_eq!(after_a_run(Some(1), None).open(&watching(Some(2))).unwrap().last_run, None);
    assert_eq!(after_a_run(None, None).open(&watching(None)).unwrap().last_run, None);

    let mut counted_past = after_a_run(Some(1), None);
    counted_past.mark_counted(&Coverage::default());
    for mut store in [counted_past, after_a_run(Some(1), Some(vec![255]))] {
        // The second start is after a kill, with no commit in between.
        for _ in 0..2 {
            assert_eq!(store.open(&watching(Some(1))).unwrap().last_run, None);
        }
    }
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
