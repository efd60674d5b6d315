use std::fs::File;
use std::io::{Seek, Write};
use std::time::Duration;

use insta::assert_snapshot;
use tempfile::NamedTempFile;
use whyslow_tui::{Options, Progress};

use crate::harness::{Ui, options};
use crate::runs;

fn watching(content: impl AsRef<[u8]>) -> (NamedTempFile, Ui) {
    // The path is on the screen, so its length must not vary.
    let mut file = tempfile::Builder::new().prefix("output-").rand_bytes(6).tempfile_in("/tmp").unwrap();
    file.write_all(content.as_ref()).unwrap();
    let mut ui = Ui::with(runs::ledger(), Options { output: Some(file.path().into()), ..options() }, Progress::Live);
    ui.keys("6");
    (file, ui)
}

fn append<'a>(mut file: &File, ui: &'a mut Ui, text: &str) -> &'a mut Ui {
    file.write_all(text.as_bytes()).unwrap();
    assert!(ui.app.tick(Duration::from_secs(1)));
    ui
}

fn steps(count: u32) -> String {
    (1..=count).map(|step| format!("step {step}.\n")).collect()
}

#[test]
fn escapes_and_progress_lines() {
    let odd =
        b"\x1b[1;31mwarning\x1b[0m:\tlate\r\n\x1b]0;title\x07bad \xff byte\n10%\r50%\r100%\nsaving 1/3\rsaving 2/3\r";
    let (file, mut ui) = watching([steps(20).as_bytes(), odd].concat());
    assert_snapshot!(ui.both_sizes().replace(file.path().to_str().unwrap(), "/tmp/output-XXXXXX"));
}

#[test]
fn the_end_is_followed_until_the_user_scrolls() {
    let (file, mut ui) = watching(steps(50));
    append(file.as_file(), &mut ui, "one \x1b[3").shows("following");
    append(file.as_file(), &mut ui, "1mtwo\n").shows("one two\n").keys("k");
    append(file.as_file(), &mut ui, "three\n").shows("2 lines below").hides("three").keys("G").shows("three");
    ui.keys("/step 4\n").shows("step 4.\nstep 40.").hides("step 5");
}

#[test]
fn only_the_tail_of_a_huge_file_is_read() {
    let (mut file, mut ui) = watching("first\n");
    file.seek_relative(1 << 36).unwrap();
    append(file.as_file(), &mut ui, "\nlast\n").shows("first\n[").shows("not shown]\nlast\n");
    append(file.as_file(), &mut ui, &steps(30_000)).shows("step 30000.").keys("g").shows("step 20001.").hides("first");
}

#[test]
fn a_file_that_is_emptied_or_removed() {
    let (mut file, mut ui) = watching(steps(5));
    file.as_file().set_len(0).and_then(|()| file.rewind()).unwrap();
    append(file.as_file(), &mut ui, "anew\n").shows("anew").hides("step");
    drop(file);
    assert!(ui.app.tick(Duration::from_secs(1)));
    ui.shows("cannot be read").shows("anew");
}

#[test]
fn long_lines_scroll_sideways() {
    let (_file, mut ui) = watching(format!("start{}end", "-".repeat(90)));
    ui.hides("-end").keys("→→→→→").shows("-end").keys("←←←").shows("start").survives("6kj⇞⇟→gG");
}

#[test]
fn with_no_file_it_says_where_the_output_goes() {
    Ui::new(runs::ledger()).keys("6").shows("goes to the terminal");
}
