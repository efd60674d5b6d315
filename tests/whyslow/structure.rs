//! `whyslow inspect`, and loops in findings.

use serde_json::{Value, json};

use crate::sandbox::Sandbox;
use crate::trial::{Trial, findings};

#[test]
fn a_finding_names_the_loop_that_has_its_cost() {
    let sandbox = Sandbox::alone(&["loops"]);
    let is_in_loop = |finding: &&Value| finding["hypothesis"] == "cpu" && finding["focus"]["loop"].is_object();
    let verdict = Trial::new(&sandbox, "./loops").until(|report| findings(report).any(|finding| is_in_loop(&finding)));
    let focus = &findings(&verdict.report).find(is_in_loop).unwrap()["focus"];
    assert_eq!([&focus["function"], &focus["loop"]], [&json!("relax"), &json!({"first_line": 12, "last_line": 15})]);
    let html = sandbox.check("whyslow report --format html run").stdout;
    assert!([verdict.stderr, html].iter().all(|report| report.contains("in the loop at lines 12 to 15")));
}

#[test]
fn inspect_lists_structure_and_points() {
    let sandbox = Sandbox::new(&["loops"]);
    let text = sandbox.check("whyslow inspect loops 'rel*' main").stdout;
    for part in [
        "relax  loops.c:",
        "\n    loop at lines 12 to 15",
        "calls: access, relax",
        "yes  relax@loop=12\n",
        "yes  main@call=relax\n",
    ] {
        assert!(text.contains(part), "{part}: {text}");
    }
    let table = sandbox.check("strip loops -o bare && whyslow inspect bare").stdout;
    assert!(table.contains("entry exit timed  bare+0x") && table.contains("refused: never returns"), "{table}");

    sandbox.check("whyslow inspect loops --format json > all.json");
    let survey = sandbox.json("all.json");
    let functions = survey["functions"].as_array().unwrap();
    let named = |name: &str| functions.iter().find(|function| function["name"] == name).unwrap();
    assert_eq!(named("relax")["loops"][1]["first_line"], 12);
    assert_eq!(named("_start")["points"][1]["refusal"]["reason"], "never returns");
    assert_eq!(survey["summary"]["points"]["entry"]["total"], functions.len());
}

#[test]
fn inspect_says_what_is_wrong() {
    let sandbox = Sandbox::new(&["loops"]);
    sandbox.check("head -c 3000 loops > cut && echo words > text && mkfifo pipe");
    for (arguments, part) in [
        ("loops relx", "Nearest: relax"),
        ("missing", "cannot inspect missing"),
        ("cut", "truncated or damaged"),
        ("text", "not an ELF file"),
        ("pipe", "not an ELF file"),
    ] {
        let outcome = sandbox.run(&format!("whyslow inspect {arguments}"));
        assert!(outcome.status.code() == Some(1) && outcome.stderr.contains(part), "{arguments}: {outcome:?}");
    }
}
