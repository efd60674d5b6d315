//! Every report and export, made from a run file alone.

use crate::sandbox::{Sandbox, wait_until};
use crate::trial::{Trial, has_finding};

const UNFINISHED: &str = "cut short or is still going";

fn report(sandbox: &Sandbox, format: &str) -> String {
    sandbox.check(&format!("whyslow report job.whyslow --format {format} -o report"));
    sandbox.read("report")
}

#[test]
fn a_run_in_progress_is_reported_and_exported() {
    let sandbox = Sandbox::new(&["hot"]);
    let mut search = sandbox.start("whyslow run -o job.whyslow -- ./hot enough");
    wait_until("a finding is saved", || {
        sandbox.run("whyslow report job.whyslow --format markdown").stdout.contains(". Computing in sharpen\n")
    });
    for format in ["html", "markdown"] {
        let text = report(&sandbox, format);
        assert!(text.contains("sharpen") && text.contains(UNFINISHED), "{text}");
    }
    for format in ["pprof", "folded", "trace", "tau", "sddf", "csv"] {
        let export = format!("whyslow export job.whyslow --format {format} -o {format}");
        sandbox.check(&format!("{export} && find {format} -type f -exec zcat -f {{}} + | grep -qa sharpen"));
    }
    sandbox.touch("enough");
    assert!(search.finish().status.success());
    assert!(!report(&sandbox, "markdown").contains(UNFINISHED));
}

#[test]
fn a_report_needs_neither_the_program_nor_its_source() {
    let sandbox = Sandbox::new(&[]);
    let programs = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs");
    for name in ["hot.c", "common.h"] {
        std::fs::copy(format!("{programs}/{name}"), sandbox.path(name)).unwrap();
    }
    sandbox.check("cc -O2 -g -o hot hot.c");
    Trial::new(&sandbox, "./hot stop").until(|report| has_finding(report, "cpu", &[("/focus/function", "sharpen")]));
    sandbox.check("mv run job.whyslow && rm hot hot.c common.h");
    for format in ["html", "markdown"] {
        let text = report(&sandbox, format);
        assert!(text.contains("Computing in sharpen") && text.contains("NAMED void sharpen(void)"), "{text}");
        let line = format!("whyslow report job.whyslow --format {format}");
        sandbox.check(&format!("{line} | cmp - report"));
        let closed = sandbox.check(&format!("mkfifo {format}; exec 3<>{format} >{format} 3<&-; {line}"));
        assert_eq!(closed.stderr, "");
    }
}
