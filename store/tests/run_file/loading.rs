use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rusqlite::Connection;
use whyslow_store::load;

use crate::{contents, made_up, place, saved};

#[track_caller]
fn check_refused(path: &Path, expected: &str) {
    let folder = path.parent().unwrap();
    let before = contents(folder);
    let message = load(path).unwrap_err().to_string();
    assert!(message.contains(expected) && message.contains(path.to_str().unwrap()), "{message}");
    assert!(contents(folder) == before);
}

fn edit(path: &Path, sql: &str) {
    Connection::open(path).unwrap().execute_batch(sql).unwrap();
}

#[test]
fn what_is_not_a_run_file_is_named_and_left_alone() {
    let (_folder, path) = place();
    check_refused(&path, "does not exist");
    fs::create_dir(&path).unwrap();
    check_refused(&path, "is a folder");
    fs::remove_dir(&path).unwrap();
    fs::write(&path, "").unwrap();
    check_refused(&path, "is an empty file");
    edit(&path, "PRAGMA journal_mode = WAL; CREATE TABLE bookmarks (url)");
    check_refused(&path, "another program's SQLite database");
    fs::write(&path, "{\"format\": 1}").unwrap();
    check_refused(&path, "some other kind of file");
}

#[test]
fn newer_and_inconsistent_files_are_refused() {
    for (sql, expected) in [
        ("PRAGMA user_version = 999", "upgrade whyslow"),
        ("UPDATE profile SET stack = 1000000", "invalid stack"),
        ("UPDATE profile SET lane = 4", "invalid lane"),
        ("UPDATE usage SET focus = json_set(focus, '$.machine', json_object('thread', 4))", "invalid lane"),
        ("UPDATE frames SET function = -1", "is damaged"),
        ("UPDATE cells SET width_s = 0", "invalid histogram"),
        ("UPDATE findings SET history = '{\"width_s\": -1, \"buckets\": []}'", "invalid histogram"),
        ("CREATE VIRTUAL TABLE words USING fts5(word)", "invalid table"),
        ("DELETE FROM summary", "invalid summary"),
        ("DROP TABLE limits; CREATE VIEW limits AS SELECT 0 position, '' sentence", "is damaged"),
    ] {
        let (_folder, path) = saved(&made_up::run(1, 4));
        edit(&path, sql);
        check_refused(&path, expected);
    }
}

#[test]
fn a_generated_column_is_never_worked_out() {
    let run = made_up::run(1, 4);
    let (_folder, path) = saved(&run);
    edit(&path, "ALTER TABLE findings ADD COLUMN trap AS (json('not JSON' || position))");
    assert_eq!(load(&path).unwrap(), run);
}

#[test]
fn a_huge_file_or_journal_is_not_read() {
    for (suffix, expected) in [("", "over 1 GiB"), ("-journal", "invalid journal")] {
        let (_folder, path) = saved(&made_up::run(1, 4));
        let huge = fs::File::options().create(true).append(true).open(format!("{}{suffix}", path.display()));
        huge.unwrap().set_len(2 << 30).unwrap();
        let error = load(&path).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_truncated_copy_is_damaged() {
    let (_folder, path) = saved(&made_up::run(1, 4));
    let bytes = fs::read(&path).unwrap();
    for length in [20, 100, bytes.len() / 2] {
        fs::write(&path, &bytes[..length]).unwrap();
        check_refused(&path, "is damaged");
    }
}

#[test]
fn random_damage_is_an_error_or_a_run_and_never_a_panic() {
    let (_folder, path) = saved(&made_up::run(1, 4));
    let bytes = fs::read(&path).unwrap();
    let used: Vec<usize> = (0..bytes.len()).filter(|&at| bytes[at] != 0).collect();
    let refused = (0..200).filter(|&seed| {
        let (mut rng, mut bytes) = (fastrand::Rng::with_seed(seed), bytes.clone());
        for _ in 0..3 {
            bytes[used[rng.usize(..used.len())]] = rng.u8(..);
        }
        fs::write(&path, bytes).unwrap();
        load(&path).is_err()
    });
    assert!(refused.count() > 20);
}

#[test]
fn a_half_written_save_is_undone_without_writing_to_the_file() {
    let run = made_up::run(1, 100);
    let (folder, path) = saved(&run);
    let whole = fs::read(&path).unwrap();
    let writer = Connection::open(&path).unwrap();
    // The tiny cache sends changed pages to the file before any commit.
    let half_a_save = "PRAGMA synchronous = OFF; PRAGMA cache_size = 1; BEGIN;
        UPDATE profile SET time_s = 7.5; UPDATE cells SET buckets = zeroblob(2048)";
    writer.execute_batch(half_a_save).unwrap();
    let (remains, path) = place();
    for (file, bytes) in contents(folder.path()) {
        let copy = remains.path().join(file.file_name().unwrap());
        fs::write(&copy, bytes).unwrap();
        fs::set_permissions(copy, Permissions::from_mode(0o400)).unwrap();
    }
    assert!(fs::read(&path).unwrap() != whole);
    let before = contents(remains.path());
    assert_eq!(load(&path).unwrap(), run);
    assert!(contents(remains.path()) == before);
}
