//! The calls behind system time.

use crate::answers::{BackEnd, has_finding};
use crate::sandbox::{Sandbox, skip};

fn back_ends() -> Vec<BackEnd> {
    let mut back_ends = BackEnd::available();
    if !Sandbox::new(&[]).check("whyslow doctor").stdout.contains("ok  breakpoints") {
        skip("in part: this machine has no breakpoints for ordinary users", true);
        back_ends.retain(|&back_end| back_end == BackEnd::Stops);
    }
    back_ends
}

/// Stops are dear: at the usual budget they would need a longer job to confirm a call site.
fn search(back_end: BackEnd) -> String {
    format!("{} whyslow run{}", back_end.wrapper(), if back_end == BackEnd::Stops { " --budget 10" } else { "" })
}

#[test]
fn small_writes_are_found_in_a_static_program_too() {
    for back_end in back_ends() {
        for build in ["true", "cc -O2 -static -o dribble dribble.c"] {
            let sandbox = Sandbox::alone(&["dribble", "refuse"]);
            std::fs::write(sandbox.path("dribble.c"), include_str!("../programs/dribble.c")).unwrap();
            std::fs::write(sandbox.path("common.h"), include_str!("../programs/common.h")).unwrap();
            let line = format!("{build}; {} --json report.json -- ./dribble", search(back_end));
            let text = sandbox.check(&line).stderr;
            let details =
                [("/focus/function", "log_token"), ("/focus/object", "tokens.log"), ("/evidence/bytes_per_call", "9")];
            assert!(has_finding(&sandbox.json("report.json"), "cpu/kernel/small-io", &details), "{back_end:?}: {text}");
        }
    }
}

#[test]
fn system_time_goes_to_the_dear_call_and_not_the_frequent_one() {
    for back_end in back_ends() {
        let sandbox = Sandbox::alone(&["dribble", "refuse"]);
        let text = sandbox.check(&format!("{} --json report.json -- ./dribble noise", search(back_end))).stderr;
        let report = sandbox.json("report.json");
        assert!(has_finding(&report, "cpu/kernel", &[("/focus/function", "draw_noise")]), "{back_end:?}: {text}");
        assert!(
            !text.contains("ask_parent") && !has_finding(&report, "cpu/kernel/small-io", &[]),
            "{back_end:?}: {text}"
        );
    }
}
