//! `whyslow compare`

use crate::sandbox::Sandbox;

#[test]
fn a_sleep_that_was_taken_out_is_fixed() {
    let sandbox = Sandbox::alone(&["hot", "sleeper"]);
    sandbox.check("whyslow run -o before -- sh -c './sleeper; ./hot' && whyslow run -o after -- sh -c './hot; :'");
    sandbox.check("whyslow compare before after --format json -o changes.json");
    let changes = sandbox.json("changes.json");
    let change_in = |function: &str| {
        let finding = changes["findings"].as_array().unwrap().iter().find(|finding| finding["function"] == function);
        finding.unwrap_or_else(|| panic!("no {function} in {changes:#}"))["change"].as_str().unwrap()
    };
    assert_eq!(change_in("back_off"), "fixed", "{changes:#}");
    assert!(["unchanged", "cannot-tell"].contains(&change_in("sharpen")), "{changes:#}");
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
