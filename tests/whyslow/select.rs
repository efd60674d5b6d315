//! `--select`

use std::fs;

use serde_json::Value;

use crate::sandbox::Sandbox;
use crate::trial::{Trial, findings};

#[test]
fn the_time_of_what_is_left_out_goes_to_its_nearest_included_caller() {
    let sandbox = Sandbox::alone(&["layers"]);
    let windows =
        "\u{feff}# From TAU\r\nbegin_exclude_list \r\n\tvoid free_slots(void) C\r\n\"#absent\"\r\nEND_EXCLUDE_LIST";
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let only_main = "BEGIN_INCLUDE_LIST\nint main(void) C\nEND_INCLUDE_LIST\nBEGIN_FILE_INCLUDE_LIST\nlay*.c\nEND_FILE_INCLUDE_LIST";
    for (file, function, unmatched) in
        [(utf16, "compact", Some("`#absent` (line 4).")), (only_main.into(), "main", None)]
    {
        fs::write(sandbox.path("select.tau"), file).unwrap();
        let is_expected = |finding: &Value| finding["hypothesis"] == "cpu" && finding["focus"]["function"] == function;
        let is_misplaced = |finding: &Value| finding["focus"]["function"].as_str().is_some_and(|name| name != function);
        let report = Trial::new(&sandbox, "./layers")
            .options("--select select.tau")
            .forbid(|report| findings(report).any(is_misplaced))
            .until(|report| findings(report).any(is_expected))
            .report;
        let mut limits = report["limits"].as_array().unwrap().iter().filter_map(|limit| limit.as_str());
        let notice = limits.find(|limit| limit.contains("select.tau was in force")).unwrap();
        assert_eq!(notice.split_once("matched ").map(|(_, entries)| entries), unmatched);
    }
}

#[test]
fn a_bad_selection_is_refused_before_the_job_starts() {
    let sandbox = Sandbox::new(&[]);
    sandbox.check("printf 'BEGIN_EXCLUDE_LIST\\nsort_*\\nEND_EXCLUDE_LIST' > star");
    for (options, part) in [
        ("star", "star, line 2: `sort_*` has a *"),
        ("missing", "cannot read the selection missing"),
        (".", "cannot read the selection ."),
        ("/dev/zero", "larger than 1 MiB"),
        ("/dev/null", "has no list"),
        ("star --json star", "name the same file"),
    ] {
        let outcome = sandbox.run(&format!("whyslow run --select {options} -- touch started"));
        assert!(outcome.status.code() == Some(125) && outcome.stderr.contains(part), "{options}: {outcome:?}");
    }
    assert!(!sandbox.path("started").exists() && sandbox.run_files().is_empty());
}
