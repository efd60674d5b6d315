use std::io::{BufRead, BufReader};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use rusqlite::Connection;
use whyslow_consultant::Event;
use whyslow_metrics::Measurement;
use whyslow_store::{Error, Follower, Run, RunFile, load};

use crate::{contents, made_up, place, saved};

#[test]
fn each_save_loads_as_it_was() {
    let (_folder, path) = place();
    let mut file = RunFile::create(&path).unwrap();
    assert_eq!(load(&path).unwrap(), Run::default());
    for seed in 0..100 {
        let run = made_up::run(seed, seed as usize % 12);
        file.save(&run).unwrap();
        assert_eq!(load(&path).unwrap(), run, "seed {seed}");
    }
}

#[test]
fn the_file_is_private_stops_growing_and_has_nothing_beside_it() {
    let (folder, path) = place();
    let mut file = RunFile::create(&path).unwrap();
    let sizes: Vec<u64> = (0..30)
        .map(|seed| {
            file.save(&made_up::run(seed, 40)).unwrap();
            fs::metadata(&path).unwrap().len()
        })
        .collect();
    assert!(sizes[29] < sizes[0] * 5 / 4, "{sizes:?}");
    assert_eq!(contents(folder.path()).len(), 1);
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    file.discard();
    assert_eq!(contents(folder.path()), []);
}

#[test]
fn create_replaces_nothing() {
    let (folder, _) = place();
    let at = |name| folder.path().join(name);
    fs::write(at("file"), "mine").unwrap();
    fs::write(at("other-journal"), "mine too").unwrap();
    symlink(at("nowhere"), at("link")).unwrap();
    let before = contents(folder.path());
    for name in ["file", "other", "link", "."] {
        assert!(matches!(RunFile::create(at(name)), Err(Error::Exists(_))), "{name}");
    }
    assert!(matches!(RunFile::create(at("no/folder")), Err(Error::Create { .. })));
    assert_eq!(contents(folder.path()), before);
}

#[test]
fn numbers_that_are_not_finite_do_not_lose_the_run() {
    let mut run = made_up::run(1, 4);
    run.view.summary.overhead.observed = f64::INFINITY;
    run.view.findings[0].gain = f64::NAN;
    run.view.profile[0].time_s = f64::NAN;
    run.view.decisions[0].event =
        Event::Instrument { measurement: Measurement::CpuStacks, rate: None, predicted_cost: f64::NAN };
    let (_folder, path) = saved(&run);
    let view = load(path).unwrap().view;
    assert!(view.findings[0].gain.is_nan() && view.profile[0].time_s.is_nan());
    assert_eq!(view.experiments, run.view.experiments);
}

#[test]
fn a_reader_that_keeps_its_lock_costs_only_that_save() {
    let (_folder, path) = place();
    let mut file = RunFile::create(&path).unwrap();
    let run = Run { view: made_up::run(1, 4).view, ..Run::default() };
    let reader = Connection::open(&path).unwrap();
    reader.execute_batch("BEGIN; SELECT * FROM run").unwrap();
    assert!(matches!(file.save(&run), Err(Error::Locked { .. })));
    drop(reader);
    assert_eq!(load(&path).unwrap(), Run::default());
    file.save(&run).unwrap();
    assert_eq!(load(&path).unwrap(), run);
}

const WRITER_PATH: &str = "WHYSLOW_TEST_RUN_FILE";

fn small_and_large() -> [Run; 2] {
    [made_up::run(1, 5), made_up::run(2, 150)]
}

/// Runs the named test again as a process that saves until it is killed or a save fails. `setup` is shell code.
fn writer(test: &str, setup: &str, path: &Path) -> Child {
    let mut child = Command::new("sh")
        .args(["-c", &format!("{setup}; exec \"$0\" --exact --nocapture saving::{test}")])
        .arg(env::current_exe().unwrap())
        .env(WRITER_PATH, path)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    assert_eq!(lines.next().unwrap().unwrap(), "saved");
    child
}

/// In the process that [`writer`] starts, saves and never returns.
fn serve_as_writer() {
    let Some(path) = env::var_os(WRITER_PATH) else { return };
    let (mut file, runs) = (RunFile::create(path).unwrap(), small_and_large());
    file.save(&runs[0]).unwrap();
    eprintln!("saved");
    let failure = runs.iter().cycle().take(10_000).find_map(|run| file.save(run).err());
    std::process::exit(i32::from(!matches!(failure, Some(Error::Save { .. }))));
}

#[test]
fn a_kill_in_mid_save_leaves_a_whole_save() {
    serve_as_writer();
    for delay_ms in 0..12 {
        let (folder, path) = place();
        let mut writer = writer("a_kill_in_mid_save_leaves_a_whole_save", ":", &path);
        let deadline = Instant::now() + Duration::from_secs(60);
        while !path.with_extension("whyslow-journal").exists() && Instant::now() < deadline {
            std::thread::yield_now();
        }
        // Only varies the instant of the kill.
        std::thread::sleep(Duration::from_millis(delay_ms));
        writer.kill().unwrap();
        writer.wait().unwrap();
        let before = contents(folder.path());
        assert!(small_and_large().contains(&load(&path).unwrap()));
        assert!(contents(folder.path()) == before);
    }
}

#[test]
fn running_out_of_room_keeps_the_last_save() {
    serve_as_writer();
    let [small, _] = small_and_large();
    let (_sized, path) = saved(&small);
    let blocks = fs::metadata(path).unwrap().len() / 512 + 100;
    let (folder, path) = place();
    let setup = format!("trap '' XFSZ; ulimit -f {blocks}");
    assert!(writer("running_out_of_room_keeps_the_last_save", &setup, &path).wait().unwrap().success());
    assert_eq!(load(&path).unwrap(), small);
    assert_eq!(contents(folder.path()).len(), 1);
}

#[test]
fn a_writer_and_its_followers_know_of_each_other() {
    let (_folder, path) = place();
    let mut file = RunFile::create(&path).unwrap();
    assert!(!file.is_followed());
    let (mut follower, first) = Follower::open(&path).unwrap();
    assert_eq!(first, Run::default());
    assert!(file.is_followed() && follower.has_writer());

    let runs = small_and_large();
    file.save(&runs[0]).unwrap();
    assert_eq!(follower.reload().unwrap().as_ref(), Some(&runs[0]));
    assert_eq!(follower.reload().unwrap(), None);
    assert!(file.is_followed() && follower.has_writer(), "SQLite's unlocking released one of the locks");

    file.finish(&runs[1]).unwrap();
    assert!(!follower.has_writer());
    assert_eq!(follower.reload().unwrap().as_ref(), Some(&runs[1]));
}
