//! The times of functions and lines, and the finding of source files.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use whyslow_analysis::{Freshness, FunctionTable, SourceFile, Spread, Threads, costly_files, line_costs};
use whyslow_consultant::{ProfileRow, View};
use whyslow_metrics::{Frame, Function, HostId, Lane, LaneId, Stack, State, Wait};
use whyslow_store::{RunInfo, SourceNote};

const POOL: u16 = 3;

/// Three threads and a pool. A path is of lines, and line 23 is in the function `f2`.
fn view(rows: impl IntoIterator<Item = (u16, State, Vec<u32>, f64)>) -> View {
    let lane = |tid| Lane {
        host: HostId(0),
        process: "job".into(),
        pid: tid,
        thread: None,
        tid,
        latest: None,
        ended: false,
        ..Lane::default()
    };
    let frame = |line: u32| {
        let function = Arc::new(Function { name: format!("f{}", line / 10), module: "job".into(), runtime: line < 10 });
        Arc::new(Frame { function, file: Some("job.c".into()), line: Some(line) })
    };
    let profile = rows.into_iter().map(|(lane, state, path, time_s)| {
        let stack = Some(Arc::new(Stack::new(path.into_iter().map(frame).collect(), false)));
        ProfileRow { phase: 0, lane: LaneId(lane), state, stack, object: None, time_s, critical_s: 0.0, samples: 1 }
    });
    View { lanes: [Some(1), Some(2), Some(3), None].map(lane).into(), profile: profile.collect(), ..View::default() }
}

#[test]
fn a_spread_is_across_working_threads_and_leaves_out_pools() {
    let view = view([
        (0, State::Blocked(Wait::Join), vec![10, 1], 9.0),
        (1, State::User, vec![20], 4.0),
        (2, State::Spinning(Wait::Barrier), vec![30, 1], 4.0),
        (POOL, State::User, vec![20], 1.0),
        (POOL, State::User, vec![40], 0.5),
        (POOL, State::Blocked(Wait::Condition), vec![40], 500.0),
    ]);
    let table = FunctionTable::new(&view, Threads::Working);
    let costs = table
        .functions
        .iter()
        .map(|row| (&*row.function.name, row.exclusive.cost.computing_s, row.exclusive.cost.waiting_s));
    assert_eq!(costs.collect::<Vec<_>>(), [("f2", 5.0, 0.0), ("f3", 0.0, 4.0), ("f4", 0.5, 0.0)]);
    assert_eq!((table.threads, table.pooled_s), (2, 1.5));
    let spread = Spread { mean_s: 2.0, deviation_s: 2.0, minimum_s: 0.0, maximum_s: 4.0 };
    assert_eq!((table.functions[0].exclusive.spread, table.functions[2].exclusive.spread), (Some(spread), None));
    let all = FunctionTable::new(&view, Threads::All);
    assert_eq!((all.threads, all.total_s), (3, 518.5));
}

#[test]
fn recursion_counts_once() {
    let view = view([(0, State::User, vec![10, 21, 21, 21, 22], 2.0), (0, State::User, vec![10, 21, 21], 1.0)]);
    let recursive = &FunctionTable::new(&view, Threads::Working).functions[0];
    assert_eq!(recursive.inclusive.cost.total_s(), 3.0);
    assert_eq!(recursive.inclusive.costliest_line, Some(("job.c".into(), 21)));
    assert_eq!(recursive.exclusive.costliest_line, Some(("job.c".into(), 22)));
    let line = line_costs(&view, "job.c", Threads::Working)[&21];
    assert_eq!((line.own.total_s(), line.in_calls.total_s()), (1.0, 2.0));
    assert_eq!(costly_files(&view, 0.5), [("job.c", "job")]);
}

#[test]
fn no_time_is_lost_or_counted_twice() {
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let states = [State::User, State::Kernel, State::Blocked(Wait::Lock), State::Blocked(Wait::Sleep)];
        let view = view((0..30).map(|_| {
            let path = (0..rng.usize(..6)).map(|_| rng.u32(..50)).collect();
            let time_s = rng.choice([f64::NAN, -1.0, f64::INFINITY, 0.25, 1.0, 3.0, 8.0]).unwrap();
            (rng.u16(..6), rng.choice(states).unwrap(), path, time_s)
        }));
        for threads in [Threads::Working, Threads::All] {
            let table = FunctionTable::new(&view, threads);
            let placed_s = table.total_s - table.unplaced_s;
            assert_eq!(table.functions.iter().map(|row| row.exclusive.cost.total_s()).sum::<f64>(), placed_s);
            let lines = line_costs(&view, "job.c", threads);
            assert_eq!(lines.values().map(|line| line.own.total_s()).sum::<f64>(), placed_s);
            assert!(lines.values().all(|line| line.total_s() <= placed_s));
            for row in &table.functions {
                assert!((row.exclusive.cost.total_s()..=placed_s).contains(&row.inclusive.cost.total_s()));
                assert!(row.inclusive.spread.is_none_or(|it| (it.minimum_s..=it.maximum_s).contains(&it.mean_s)));
            }
        }
    }
}

#[test]
fn the_longest_tail_wins_unless_another_has_the_fingerprint() {
    let folder = tempfile::tempdir().unwrap();
    let (long, short) = (folder.path().join("src/job.c"), folder.path().join("job.c"));
    fs::create_dir(folder.path().join("src")).unwrap();
    fs::write(&long, "new").unwrap();
    fs::write(&short, "old").unwrap();
    let path = "/nowhere/build/../src/job.c";
    let find = |fingerprint: Option<String>, started_unix_s| {
        let note =
            fingerprint.map(|fingerprint| (path.to_owned(), SourceNote { fingerprint, ..SourceNote::default() }));
        let info = RunInfo { sources: note.into_iter().collect(), started_unix_s, ..RunInfo::default() };
        SourceFile::find(path, &[folder.path().into()], &info).map(|(file, freshness)| (file.path, freshness)).unwrap()
    };
    assert_eq!(find(None, u64::MAX), (long.clone(), Freshness::Trusted));
    assert_eq!(find(None, 1), (long.clone(), Freshness::NewerThanRun));
    assert_eq!(find(Some("other".into()), 1), (long, Freshness::Changed));
    assert_eq!(find(Some(SourceFile::read(&short).unwrap().fingerprint()), 1), (short, Freshness::Trusted));
}

#[test]
fn only_regular_files_of_bounded_size_are_read() {
    let refusal = |path: &Path| SourceFile::read(path).unwrap_err().to_string();
    let folder = tempfile::tempdir().unwrap();
    let (fifo, huge) = (folder.path().join("fifo.c"), folder.path().join("huge.c"));
    assert!(std::process::Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    fs::File::create(&huge).unwrap().set_len(1 << 30).unwrap();
    assert_eq!([refusal(&fifo), refusal(folder.path())], ["it is not a regular file"; 2]);
    assert_eq!(refusal(&huge), "it is larger than 16 MiB");
}
