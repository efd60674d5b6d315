//! The calls behind system time.

use crate::back_end::BackEnd;
use crate::sandbox::{Sandbox, skip};
use crate::trial::{Trial, has_finding};

fn back_ends() -> Vec<BackEnd> {
    let mut back_ends = BackEnd::available();
    if !Sandbox::new(&[]).check("whyslow doctor").stdout.contains("ok  breakpoints") {
        skip("in part: this machine has no breakpoints for ordinary users", true);
        back_ends.retain(|&back_end| back_end == BackEnd::Stops);
    }
    back_ends
}

#[test]
fn small_writes_are_found_in_a_static_program_too() {
    for back_end in back_ends() {
        for build in ["true", "cc -O2 -static -o dribble dribble.c"] {
            let sandbox = Sandbox::alone(&["dribble", "refuse"]);
            std::fs::write(sandbox.path("dribble.c"), include_str!("../programs/dribble.c")).unwrap();
            std::fs::write(sandbox.path("common.h"), include_str!("../programs/common.h")).unwrap();
            sandbox.check(build);
            let details =
                [("/focus/function", "log_token"), ("/focus/object", "tokens.log"), ("/evidence/bytes_per_call", "9")];
            Trial::new(&sandbox, "./dribble")
                .on(back_end)
                .until(|report| has_finding(report, "cpu/kernel/small-io", &details));
        }
    }
}

#[test]
fn system_time_goes_to_the_dear_call_and_not_the_frequent_one() {
    for back_end in back_ends() {
        let sandbox = Sandbox::alone(&["dribble", "refuse"]);
        let verdict = Trial::new(&sandbox, "./dribble noise")
            .on(back_end)
            .forbid(|report| {
                report.to_string().contains("ask_parent") || has_finding(report, "cpu/kernel/small-io", &[])
            })
            .until(|report| has_finding(report, "cpu/kernel", &[("/focus/function", "draw_noise")]));
        assert!(!verdict.stderr.contains("ask_parent"), "{back_end:?}: {}", verdict.stderr);
    }
}
