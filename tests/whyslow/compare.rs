//! `whyslow compare`

use crate::sandbox::Sandbox;
use crate::trial::{AMPLE_BUDGET, findings, with_doubling};

#[test]
fn a_sleep_that_was_taken_out_is_fixed() {
    let sandbox = Sandbox::alone(&["hot", "sleeper"]);
    with_doubling(|scale| {
        let [sleep, compute] = ["./sleeper; ", "./hot; "].map(|step| step.repeat(scale as usize));
        for (name, job) in [("before", sleep + &compute), ("after", compute)] {
            sandbox.check(&format!("rm -f {name}; whyslow run --budget {AMPLE_BUDGET} -o {name} -- sh -c '{job} :'"));
        }
        sandbox.check("whyslow compare before after --format json -o changes.json");
        let changes = sandbox.json("changes.json");
        let [slept, computed] = ["back_off", "sharpen"]
            .map(|function| findings(&changes).find(|finding| finding["function"] == function)?["change"].as_str());
        assert!(matches!(slept, None | Some("fixed" | "better" | "cannot-tell")), "{changes:#}");
        assert!(matches!(computed, None | Some("unchanged" | "cannot-tell")), "{changes:#}");
        (slept == Some("fixed") && computed.is_some()).then_some(()).ok_or(format!("{changes:#}"))
    });
    assert!(sandbox.check("whyslow compare before after").stdout.contains("The commands differ"));
    assert!(sandbox.check("whyslow compare after after").stdout.starts_with("Nothing changed"));
}

#[test]
fn an_unknown_part_of_a_run_lists_those_there_are() {
    let sandbox = Sandbox::new(&["hot"]);
    sandbox.check("whyslow run -o run -- ./hot");
    for (parts, remedy) in [
        ("--threads hot cold", " (hot)"),
        ("--phases 1 99", "no phase 99; it has 1 (from"),
        ("--ranks 0 1", "has no ranks"),
        ("", "required"),
        ("run --phases 1 1", "cannot be used with"),
    ] {
        let stderr = sandbox.check(&format!("! whyslow compare run {parts}")).stderr;
        assert!(stderr.contains(remedy), "{parts}: {stderr}");
    }
    assert!(sandbox.check("whyslow compare run --phases 1 1").stdout.starts_with("Phase 1"));
}
