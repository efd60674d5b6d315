//! The terminal UI, as a user meets it: typed into a shell that has job control, on a terminal that is read back.

use std::time::Duration;

use nix::sys::signal::Signal::{SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP};
use nix::sys::signal::kill;
use nix::sys::termios::Termios;
use nix::unistd::Pid;
use vt100::{Color, MouseProtocolMode, Screen};

use crate::pty::Pty;
use crate::sandbox::{Sandbox, child_named, has_ended, helper_and_job, is_stopped, skip, status_of, wait_until};
use crate::trial::has_finding;

const RUN: &str = "whyslow run --tui -o run.whyslow --json report.json --";
const CTRL_C: &str = "\x03";
const CTRL_Z: &str = "\x1a";
const F11: &str = "\x1b[23~";
const F12: &str = "\x1b[24~";

/// dash leaves the terminal's modes alone, so it hides no failure to restore them.
struct Shell {
    pty: Pty,
    modes: Termios,
    sandbox: Sandbox,
}

impl Shell {
    fn new(sandbox: Sandbox) -> Self {
        let line = format!("PS1='ready> ' {} dash -i", Pty::LEADER.join(" "));
        let pty = Pty::start(&mut sandbox.command(&line), 120, 50);
        pty.wait_for("ready>");
        Self { modes: pty.modes(), pty, sandbox }
    }

    /// The UI on a job that sleeps until the file `stop` exists.
    fn on_sleeper() -> (Self, Pid, Pid) {
        let shell = Self::new(Sandbox::new(&["sleeper"]));
        shell.open(&format!("{RUN} ./sleeper stop"));
        let (whyslow, job) = (shell.whyslow(), shell.job("sleeper"));
        (shell, whyslow, job)
    }

    fn enter(&self, line: &str) {
        self.pty.press(&format!("{line}; echo \"status $?.\"\n"));
    }

    fn open(&self, line: &str) {
        self.enter(line);
        self.await_ui();
    }

    fn await_ui(&self) {
        self.pty
            .wait_until("the UI is drawn", |screen| screen.alternate_screen() && screen.contents().contains("quit"));
        assert_ne!(self.pty.modes(), self.modes);
    }

    fn whyslow(&self) -> Pid {
        child_named(self.pty.leader(), "whyslow")
    }

    fn job(&self, name: &str) -> Pid {
        child_named(child_named(self.whyslow(), "whyslow-helper"), name)
    }

    #[track_caller]
    fn press(&self, keys: &str, expected: &str) -> String {
        self.pty.press(keys);
        self.pty.wait_for(expected)
    }

    fn pause(&self, job: Pid) {
        self.press("P", "job paused");
        wait_until("the job has stopped", || is_stopped(job));
    }

    #[track_caller]
    fn await_restored(&self) {
        self.pty.wait_until("the terminal is restored", |screen| {
            let is_plain = !screen.hide_cursor() && screen.mouse_protocol_mode() == MouseProtocolMode::None;
            !screen.alternate_screen() && is_plain && self.pty.modes() == self.modes
        });
    }

    /// Gives what is on the screen, with its lines joined.
    #[track_caller]
    fn await_status(&self, status: i32) -> String {
        self.await_restored();
        self.pty.wait_for(&format!("status {status}.")).replace('\n', " ")
    }

    /// The job was left to run, and the search to see its end.
    #[track_caller]
    fn check_unattended(&self, job: Pid) {
        self.await_restored();
        assert_runs(job);
        self.sandbox.touch("stop");
        self.pty.wait_for("Saved in");
        self.await_status(0);
        assert_eq!(self.sandbox.json("report.json")["complete"], true);
    }
}

/// For a job that sleeps often.
#[track_caller]
fn assert_runs(job: Pid) {
    let sleeps = || status_of(job, "voluntary_ctxt_switches").parse::<u64>().expect("the job has ended");
    let before = sleeps();
    wait_until("the job runs", || sleeps() > before + 3);
}

fn has_colour(screen: &Screen) -> bool {
    let (rows, columns) = screen.size();
    let mut cells =
        (0..rows.get()).flat_map(|row| (0..columns.get()).filter_map(move |column| screen.cell(row, column)));
    cells.any(|cell| cell.fgcolor() != Color::Default || cell.bgcolor() != Color::Default)
}

#[test]
fn a_run_is_watched_explored_and_then_reported() {
    let shell = Shell::new(Sandbox::new(&["sleeper"]));
    shell.open(&format!("{RUN} sh -c 'cat; echo to-$((1+1)); echo err-$((2+1)) >&2; ./sleeper stop; exit 7'"));
    assert!(!shell.pty.wait_for("saves").contains("to-2"));
    shell.pty.wait_for("Sleeping in back_off");
    assert!(has_colour(&shell.pty.screen()));
    shell.press("6", "err-3");

    shell.sandbox.touch("stop");
    shell.pty.wait_for("finished");
    assert_eq!(shell.sandbox.json("report.json")["complete"], true);
    shell.press("2", "Sleeping in back_off");
    shell.pty.press("q");
    let text = shell.await_status(7);
    let places = ["run.output.txt", "to-2 err-3", "Sleeping in back_off"].map(|part| text.find(part).expect(&text));
    assert!(places.is_sorted(), "{text}");
    assert_eq!(shell.sandbox.check("stat -c %a run.output.txt").stdout, "600\n");
}

#[test]
fn the_ui_follows_the_terminals_size_and_the_mouse() {
    let (shell, ..) = Shell::on_sleeper();
    for (columns, rows) in [(80, 24), (3, 2), (150, 60)] {
        shell.pty.resize(columns, rows);
        let has_key_bar = |screen: &Screen| screen.rows(0, columns).last().is_some_and(|row| row.contains("quit"));
        shell.pty.wait_until("the key bar is the last row", |screen| columns < 80 || has_key_bar(screen));
    }
    shell.pty.wait_for("back_off");
    let column = shell.pty.screen().rows(0, 150).nth(1).and_then(|tabs| tabs.find("Findings")).unwrap() + 1;
    shell.press(&format!("\x1b[<0;{column};2M\x1b[<0;{column};2m"), "[2 Findings]");
}

#[test]
fn steering_reaches_the_search() {
    let (shell, ..) = Shell::on_sleeper();
    shell.pty.wait_for("back_off");
    shell.press("b7\r", "of 7% budget");
    shell.press("n", "phase 2");
    shell.press("p", "search paused");
    shell.press("p", "live");
    shell.sandbox.check("echo mine >run.report.txt");
    shell.press("w", "run.report-2.txt");
    assert!(shell.sandbox.read("run.report-2.txt").contains("sleeper"));
    assert_eq!(shell.sandbox.read("run.report.txt"), "mine\n");
    shell.sandbox.touch("stop");
    shell.pty.wait_for("finished");
    assert_eq!(shell.sandbox.json("report.json")["overhead"]["budget"], 0.07);
}

#[test]
fn a_pause_stops_the_whole_job_and_is_no_finding() {
    let shell = Shell::new(Sandbox::new(&["sleeper"]));
    shell.sandbox.check("for name in child orphan frozen; do cp sleeper $name; done");
    shell.open(&format!("{RUN} sh -c './child stop & (./orphan stop &); (./frozen stop &); wait'"));
    let (root, orphan, frozen) = (shell.job("sh"), shell.job("orphan"), shell.job("frozen"));
    let (child, whyslow) = (child_named(root, "child"), shell.whyslow());
    shell.pty.wait_for("saves");

    shell.pause(root);
    wait_until("the rest has stopped", || is_stopped(child) && is_stopped(orphan));
    assert!(!is_stopped(whyslow));
    shell.pty.idle(Duration::from_secs(2));
    shell.press("P", "live");
    [child, orphan].into_iter().for_each(assert_runs);
    shell.press("w", "run.report.txt");
    let report = shell.sandbox.read("run.report.txt");
    assert!(report.contains("paused on request") && !report.contains("stopped"), "{report}");

    kill(frozen, SIGSTOP).unwrap();
    wait_until("it has stopped", || is_stopped(frozen));
    shell.pause(root);
    shell.press("P", "live");
    assert_runs(child);
    assert!(is_stopped(frozen), "whyslow continued a process that it had not stopped");
    kill(frozen, SIGCONT).unwrap();
    shell.sandbox.touch("stop");
    shell.pty.wait_for("finished");
    let report = shell.sandbox.json("report.json");
    assert!(has_finding(&report, "wait/sleep", &[]), "{report:#}");
}

#[test]
fn quitting_can_leave_the_job_running() {
    let (shell, _, job) = Shell::on_sleeper();
    shell.pause(job);
    shell.pty.press("ql");
    let text = shell.await_status(124);
    assert!(text.contains(&format!("process {job}")) && text.contains("run.output.txt"), "{text}");
    assert!(!text.contains("failed"), "{text}");
    assert_runs(job);
}

/// As under `ssh -t`, where the terminal goes when whyslow does.
#[test]
fn a_job_that_is_left_outlives_the_session_that_whyslow_led() {
    let sandbox = Sandbox::new(&["sleeper"]);
    let mut pty = Pty::start(&mut sandbox.command(&format!("{} {RUN} ./sleeper stop", Pty::LEADER.join(" "))), 80, 24);
    let job = child_named(child_named(pty.leader(), "whyslow-helper"), "sleeper");
    pty.wait_for("quit");
    pty.press("ql");
    pty.wait_until("whyslow has ended", |_| has_ended(pty.leader()));
    pty.hang_up();
    assert_runs(job);
}

#[test]
fn quitting_can_keep_the_search_going() {
    let (shell, _, job) = Shell::on_sleeper();
    shell.pty.press("qs");
    shell.check_unattended(job);
    assert_eq!(shell.sandbox.run_files(), ["run.whyslow"]);
    assert!(!shell.sandbox.path("run.output.txt").exists(), "an empty output file was left");
}

#[test]
fn a_search_that_was_paused_goes_on_when_the_ui_closes() {
    let (shell, _, job) = Shell::on_sleeper();
    shell.press("p", "search paused");
    shell.press("qs", "searching on");
    shell.check_unattended(job);
    assert!(!whyslow_store::load(shell.sandbox.path("run.whyslow")).unwrap().view.summary.paused);
}

#[test]
fn modes_that_the_job_sets_outlast_neither_it_nor_the_ui() {
    let shell = Shell::new(Sandbox::new(&["sleeper"]));
    shell.open(&format!("{RUN} sh -c 'stty -F /dev/tty -echo; ./sleeper stop; stty -F /dev/tty sane'"));
    shell.sandbox.touch("stop");
    shell.pty.wait_for("finished");
    shell.pty.press("q");
    shell.await_status(0);
}

#[test]
fn the_terminal_is_restored_after_a_spell_in_the_background() {
    let (shell, whyslow, job) = Shell::on_sleeper();
    kill(whyslow, SIGSTOP).unwrap();
    shell.pty.wait_for(&format!("status {}.", 128 + SIGSTOP as i32));
    shell.enter("bg");
    shell.pty.wait_until("the screen is given back", |screen| !screen.alternate_screen());
    shell.open("fg");
    shell.pty.press("qs");
    shell.check_unattended(job);
}

#[test]
fn quitting_can_end_the_job() {
    let (shell, _, job) = Shell::on_sleeper();
    shell.pause(job);
    shell.pty.press(&format!("{CTRL_C}e"));
    assert!(shell.await_status(128 + SIGTERM as i32).contains("ended by SIGTERM"));
}

#[test]
fn a_signal_closes_the_ui_and_reaches_even_a_paused_job() {
    for signal in [SIGTERM, SIGHUP, SIGINT] {
        let (shell, whyslow, job) = Shell::on_sleeper();
        shell.pause(job);
        kill(whyslow, signal).unwrap();
        shell.await_restored();
        shell.pty.wait_for(&format!("ended by {signal}"));
        assert_eq!(shell.sandbox.json("report.json")["complete"], true);
    }
}

#[test]
fn a_paused_job_runs_on_when_whyslow_is_killed() {
    let (shell, whyslow, job) = Shell::on_sleeper();
    let pauser = child_named(whyslow, "whyslow-pauser");
    shell.pause(job);
    kill(whyslow, SIGKILL).unwrap();
    wait_until("the pauser has ended", || has_ended(pauser));
    assert_runs(job);
}

#[test]
fn after_a_panic_on_any_thread_the_search_goes_on() {
    if !cfg!(debug_assertions) {
        return skip("only a debug build can be made to panic", false);
    }
    for key in [F12, F11] {
        let (shell, _, job) = Shell::on_sleeper();
        shell.pause(job);
        shell.press(key, "whyslow has a bug");
        shell.check_unattended(job);
    }
}

#[test]
fn ctrl_z_stops_both_and_fg_redraws() {
    let (shell, whyslow, job) = Shell::on_sleeper();
    shell.pty.press(CTRL_Z);
    shell.await_status(128 + SIGTSTP as i32);
    wait_until("both have stopped", || is_stopped(whyslow) && is_stopped(job));
    shell.enter("bg");
    assert_runs(job);
    shell.await_status(0);
    shell.open("fg");

    // With the UI closed, it is the terminal that sends the signal.
    shell.press("qs", "searching on");
    shell.pty.press(CTRL_Z);
    wait_until("both have stopped", || is_stopped(whyslow) && is_stopped(job));
}

#[test]
fn a_stalled_terminal_holds_up_neither_the_job_nor_the_files() {
    let (shell, ..) = Shell::on_sleeper();
    shell.pty.stall();
    shell.pty.press("2");
    shell.sandbox.touch("stop");
    shell.sandbox.await_file("report.json");
    assert!(!shell.pty.screen().contents().contains("finished"));
}

#[test]
fn streams_that_were_redirected_stay_so() {
    let shell = Shell::new(Sandbox::new(&[]));
    shell.sandbox.check("echo mine >run.output.txt");
    shell.open(&format!("echo qqq | {RUN} sh -c 'cat; seq 100 >&2' >out"));
    shell.pty.wait_for("finished");
    shell.pty.press("q");
    let text = shell.await_status(0);
    assert!(text.contains("run.output-2.txt") && text.contains("99 100") && !text.contains("50 51"), "{text}");
    assert_eq!([shell.sandbox.read("out"), shell.sandbox.read("run.output.txt")], ["qqq\n", "mine\n"]);
}

#[test]
fn attach_leaves_the_job_alone() {
    let mut shell = Shell::new(Sandbox::new(&["sleeper"]));
    let job = shell.sandbox.start("./sleeper stop");
    let attach = format!("whyslow attach {} --tui", job.pid());
    shell.open(&attach);
    shell.pause(job.pid());
    kill(shell.whyslow(), SIGTERM).unwrap();
    assert!(shell.await_status(0).contains("Saved in"));
    assert_runs(job.pid());

    shell.open(&attach);
    shell.pause(job.pid());
    shell.pty.hang_up();
    assert_runs(job.pid());
}

#[test]
fn the_shell_that_whyslow_runs_in_cannot_be_paused() {
    let shell = Shell::new(Sandbox::new(&[]));
    shell.open("whyslow attach $$ --tui");
    shell.press("P", "cannot be paused");
    assert!(!is_stopped(shell.pty.leader()));
}

#[test]
fn watch_follows_a_live_run_to_its_end() {
    let shell = Shell::new(Sandbox::new(&["sleeper"]));
    let mut run = shell.sandbox.start("whyslow run -o run.whyslow -- ./sleeper stop");
    helper_and_job(&run, "sleeper");
    shell.open("whyslow watch run.whyslow");
    shell.pty.wait_for("back_off");
    shell.pty.wait_for("live");
    shell.sandbox.touch("stop");
    shell.pty.wait_for("finished");
    assert!(run.finish().status.success());
    shell.pty.press("q");
    shell.await_status(0);

    shell.open("NO_COLOR=1 whyslow watch run.whyslow --source-dir .");
    shell.pty.wait_for("finished");
    shell.pty.wait_for("back_off");
    assert!(!has_colour(&shell.pty.screen()));
    kill(shell.whyslow(), SIGTERM).unwrap();
    shell.await_restored();
}

#[test]
fn watch_tells_when_the_writer_is_killed() {
    let shell = Shell::new(Sandbox::new(&["sleeper"]));
    let run = shell.sandbox.start("whyslow run -o run.whyslow -- ./sleeper stop");
    helper_and_job(&run, "sleeper");
    shell.open("whyslow watch run.whyslow");
    shell.pty.wait_for("live");
    run.signal(SIGKILL);
    shell.pty.wait_for("cut short");
}

#[test]
fn watch_tells_when_the_file_is_removed() {
    let shell = Shell::new(Sandbox::new(&["sleeper"]));
    let run = shell.sandbox.start("whyslow run -o run.whyslow -- ./sleeper stop");
    helper_and_job(&run, "sleeper");
    shell.open("whyslow watch run.whyslow");
    shell.sandbox.check("rm run.whyslow");
    shell.pty.wait_for("moved or removed");
    kill(shell.whyslow(), SIGQUIT).unwrap();
    shell.await_status(0);
}

#[test]
fn without_a_usable_terminal_the_job_is_not_started() {
    let shell = Shell::new(Sandbox::new(&[]));
    let outcome = shell.sandbox.run("setsid --wait whyslow run --tui -- touch ran");
    assert_eq!(outcome.status.code(), Some(125));
    assert!(outcome.stderr.contains("no terminal") && outcome.stderr.contains("leave out --tui"), "{outcome:?}");
    shell.enter("TERM=dumb whyslow run --tui -- touch ran");
    assert!(shell.await_status(125).contains("TERM is"));
    shell.enter("whyslow run --tui -- touch ran & wait $!");
    shell.pty.wait_for("run it in the foreground");
    assert!(!shell.sandbox.path("ran").exists() && shell.sandbox.run_files().is_empty());

    let outcome = shell.sandbox.run("whyslow run -o run -- true 2>/dev/null; setsid --wait whyslow watch run");
    assert!(outcome.status.code() == Some(1) && outcome.stderr.contains("whyslow report"), "{outcome:?}");
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_probe_is_added_and_removed_in_a_live_job() {
    let shell = Shell::new(Sandbox::new(&["ticker"]));
    shell.open(&format!("{RUN} ./ticker stop > verdict"));
    shell.press("7Atick@arg0\r", "arg0=3");
    shell.press("x", "and removed at");
    shell.press("Vrate/double\r", "It was 2.5 when last read.");
    shell.sandbox.touch("stop");
    shell.pty.wait_for("The job has ended");
    shell.pty.press("q");
    shell.await_status(0);
    assert_eq!(shell.sandbox.read("verdict"), "right\n");
    let probe = &shell.sandbox.json("report.json")["probes"][0];
    assert!(probe["function"] == "tick" && probe["calls"].as_u64() > Some(0), "{probe}");
}
