use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use insta::assert_snapshot;
use tempfile::TempDir;
use whyslow_analysis::SourceFile;
use whyslow_metrics::{Frame, Stack, State};
use whyslow_store::{Run, SourceNote};
use whyslow_tui::{Options, Progress};

use crate::harness::{Ui, options};
use crate::runs;

const LEDGER: &str = "#include \"ledger.h\"

static pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER;

static long audit_entries(void)
{
    long sum = 0;
    for (int i = 0; i < count; i++)
\tsum += checksum(entries[i]);
    return sum;
}

static void post_entry(long amount)
{
    pthread_mutex_lock(&ledger_lock);
    entries[count++] = amount + audit_entries();
    pthread_mutex_unlock(&ledger_lock);
}

static void *worker(void *journal)
{
    long amount;
    while (next_amount(&amount)) {
        post_entry(amount);
        fsync(fileno(journal));
    }
    return NULL;
}
";

/// A run whose source has moved into a folder.
struct Moved {
    folder: TempDir,
    file: PathBuf,
    run: Run,
}

impl Moved {
    fn new(content: impl AsRef<[u8]>) -> Self {
        // The path is on the screen, so its length must not vary.
        let folder = tempfile::Builder::new().prefix("moved-").rand_bytes(6).tempdir_in("/tmp").unwrap();
        let file = folder.path().join("ledger.c");
        fs::write(&file, content).unwrap();
        let source = SourceFile::read(&file).unwrap();
        let excerpt = source.lines().filter(|(number, _)| (6..=18).contains(number)).collect();
        let mut run = runs::ledger();
        let note = SourceNote { fingerprint: source.fingerprint(), newer_than_module: false, excerpt };
        run.info.sources.insert(runs::FILE.into(), note);
        Self { folder, file, run }
    }

    fn ui(&self) -> Ui {
        let options = Options { source_dirs: vec![self.folder.path().into()], ..options() };
        let mut ui = Ui::with(self.run.clone(), options, Progress::Ended);
        ui.keys("4");
        ui
    }

    fn snapshot(&self) -> String {
        self.ui().both_sizes().replace(self.folder.path().to_str().unwrap(), "/tmp/moved-XXXXXX")
    }
}

#[test]
fn moved() {
    assert_snapshot!(Moved::new(LEDGER).snapshot());
}

#[test]
fn changed() {
    let moved = Moved::new(LEDGER);
    fs::write(&moved.file, format!("// Edited.\n{LEDGER}")).unwrap();
    assert_snapshot!(moved.snapshot());
    moved
        .ui()
        .keys("e")
        .shows("saved in the run")
        .shows(" 9 ▸         sum += checksum")
        .keys("e")
        .shows("Changed since");
}

#[test]
fn missing() {
    assert_snapshot!(Ui::new(Moved::new(LEDGER).run).keys("4").both_sizes());
    Ui::new(runs::ledger()).keys("4").shows("Only its costs are shown").shows("25 │ …");
}

#[test]
fn edited_after_the_build() {
    let mut moved = Moved::new(LEDGER);
    moved.run.info.sources.values_mut().for_each(|note| note.newer_than_module = true);
    moved.ui().shows("Written after the program was built");
}

#[test]
fn no_line_information_names_the_remedy() {
    let function = Arc::clone(&runs::stack("", "parse:1").frames()[0].function);
    let stack = Stack::new(vec![Arc::new(Frame { function, file: None, line: None })], false);
    let mut run = runs::bare();
    run.view.profile = vec![runs::row(0, State::User, Some(Arc::new(stack)), 1.0)];
    Ui::new(run).keys("4\n]").shows("ledger has no line information").shows("-g");
}

#[test]
fn costly_lines_come_in_order() {
    Moved::new(LEDGER).ui().shows(" 9 ▸").keys("]").shows("15 ▸").keys("]").shows("25 ▸").keys("[[").shows(" 9 ▸");
}

#[test]
fn functions_are_sorted_filtered_and_chosen() {
    let moved = Moved::new(LEDGER);
    let mut ui = moved.ui();
    ui.keys("i").shows("▸worker").shows("24 ▸").keys("i").shows("▸audit_entries");
    ui.click_on(" dev").shows("▾dev").keys("j").shows("▸post_entry").shows("15 ▸");
    ui.hides("main").keys("a").shows("main").shows("exclusive, 3 threads");
    ui.keys("/work\n").shows("▸worker").keys("/\x1b").keys("/nothing\n").shows("No function or file matches");
}

#[test]
fn odd_bytes_stay_text() {
    let moved = Moved::new([b"\r\n".repeat(8).as_slice(), b"a\tb\x1b[2J\xff\r\n"].concat());
    moved.ui().shows("a       b\\u{1b}[2J\u{fffd}\n");
}

#[test]
fn a_real_search_fills_the_table() {
    Ui::new(runs::simulated()).keys("4").shows("▸audit").shows("exclusive, 2 threads");
}

#[test]
fn damaged_runs_and_tiny_screens() {
    let mut moved = Moved::new(LEDGER);
    for run in runs::damaged(&moved.run) {
        moved.run = run;
        moved.ui().survives("4jsi\n]G→[ea⇞\x1bg2\n4");
    }
}
