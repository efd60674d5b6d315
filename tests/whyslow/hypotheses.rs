//! `--hypotheses`, on the worked example of the docs.

use std::fs;

use crate::back_end::BackEnd;
use crate::sandbox::Sandbox;
use crate::trial::{Trial, Verdict, has_finding};

fn worked_example() -> &'static str {
    let (_, rest) = include_str!("../../docs/hypotheses.md").split_once("```toml\n").unwrap();
    rest.split_once("```").unwrap().0
}

#[test]
fn the_worked_example_gives_what_the_docs_say() {
    for back_end in BackEnd::available() {
        let sandbox = Sandbox::alone(&["export", "refuse"]);
        fs::write(sandbox.path("team.toml"), worked_example()).unwrap();
        let own = [("/focus/function", "serialize_row"), ("/advice", "serialize_row is the costliest part")];
        let solver = [("/focus/function", "solve_pressure"), ("/focus/group", "solver"), ("/advice", "solver team")];
        // Ruling out takes many samples, and stops are dear.
        let trial = Trial::new(&sandbox, "./export stop").on(back_end).budget(20).options("--hypotheses team.toml");
        let Verdict { report, stderr: text, .. } = trial
            .forbid(|report| has_finding(report, "cpu", &own[..1]) || has_finding(report, "wait/sleep", &[]))
            .until(|report| {
                let is_ruled_out = report["summary"]["ruled_out"].to_string().contains("validation");
                has_finding(report, "serialization", &own) && has_finding(report, "cpu", &solver) && is_ruled_out
            });
        assert!(report["limits"].to_string().contains("matching validate_*."), "{text}");
        assert!(text.contains("under the solver group"), "{text}");

        sandbox.check("rm team.toml; whyslow report run --format json -o again.json");
        assert_eq!(sandbox.json("again.json"), report);
    }
}

#[test]
fn a_mistake_is_refused_before_the_job_starts() {
    let sandbox = Sandbox::new(&[]);
    fs::write(sandbox.path("good.toml"), worked_example()).unwrap();
    fs::write(sandbox.path("team.toml"), worked_example().replace("threshold", "treshold")).unwrap();
    for (arguments, status, words) in [
        ("run --hypotheses team.toml -- touch started", 125, "team.toml, line 4: unknown key `treshold`; did you"),
        ("run --hypotheses none.toml -- touch started", 125, "none.toml: cannot read"),
        ("run --hypotheses bin -- touch started", 125, "directory"),
        ("run --hypotheses /dev/zero -- touch started", 125, "over 1 MiB"),
        ("run --hypotheses good.toml --json ./good.toml -- touch started", 125, "same file"),
        ("demo --hypotheses team.toml", 125, "line 4"),
        ("attach $$ --hypotheses team.toml", 1, "line 4"),
    ] {
        let outcome = sandbox.run(&format!("whyslow {arguments}"));
        assert!(outcome.status.code() == Some(status) && outcome.stderr.contains(words), "{arguments}: {outcome:?}");
        assert!(!sandbox.path("started").exists() && sandbox.run_files().is_empty(), "{arguments}");
    }
}
