//! Other projects' readers open each export, and agree with the run's totals.

mod output;
mod readers;
pub(crate) mod runs;
mod travel;

use std::path::PathBuf;

use serde_json::Value;
use whyslow_metrics::{CodeFocus, Focus, MachineFocus, Metric, State, Wait};
use whyslow_store::Run;

use crate::sandbox::Sandbox;
use runs::HOSTILE;

const NAMES: f64 = HOSTILE.len() as f64;

fn export(sandbox: &Sandbox, format: &str) -> PathBuf {
    sandbox.check(&format!("test -e {format} || whyslow export job.whyslow --format {format} -o {format}"));
    sandbox.path(format)
}

fn number(value: &Value) -> f64 {
    value.as_f64().or_else(|| value.as_str()?.parse().ok()).unwrap_or_else(|| panic!("{value} is no number"))
}

/// The sum of a field over the rows that have all these values.
fn sum(rows: &[Value], field: &str, wanted: &[(&str, &str)]) -> f64 {
    let chosen = rows.iter().filter(|row| wanted.iter().all(|(key, value)| row[key] == *value));
    chosen.map(|row| number(&row[field])).sum()
}

fn time_s(run: &Run, counts: impl Fn(State) -> bool) -> f64 {
    run.view.profile.iter().filter(|row| counts(row.state)).map(|row| row.time_s).sum()
}

#[track_caller]
fn assert_agrees(theirs: f64, ours: f64) {
    assert!(ours > 0.0 && (theirs - ours).abs() <= 0.01 * ours, "the reader has {theirs}, and the run has {ours}");
}

#[test]
fn readers_agree_with_the_totals_of_a_real_run() {
    let (sandbox, run) = runs::real();
    let is_asleep = |state| state == State::Blocked(Wait::Sleep);

    for (options, ours_s) in [
        (&[][..], time_s(&run, State::is_on_processor)),
        (&["-sample_index=waiting"], time_s(&run, |state| !state.is_on_processor())),
        (&["-sample_index=waiting", "-tagfocus=state=blocked: sleep"], time_s(&run, is_asleep)),
    ] {
        let Some(functions) = readers::pprof(options, &export(&sandbox, "pprof")) else { break };
        assert_agrees(sum(&functions, "exclusive_s", &[]), ours_s);
    }
    for format in ["tau", "folded"] {
        let Some(functions) = readers::python(format, &export(&sandbox, format)) else { break };
        assert_agrees(sum(&functions, "exclusive_s", &[]), time_s(&run, |_| true));
        assert_agrees(sum(&functions, "exclusive_s", &[("name", "[blocked: sleep]")]), time_s(&run, is_asleep));
    }
    if let Some(rows) = readers::python("csv", &export(&sandbox, "csv")) {
        let is_jobs = |row: &&Value| ["scope", "process", "object"].iter().all(|part| row[part] == "");
        let wanted = |row: &&Value| row["unit"] == "threads" && row["metric"] == "user-time" && row["row"] == "bucket";
        let buckets = rows.iter().filter(is_jobs).filter(wanted).filter(|row| row["value"] != "");
        let theirs_s = buckets.map(|row| number(&row["value"]) * number(&row["measured_s"])).sum();
        assert_agrees(theirs_s, time_s(&run, |state| Metric::UserTime.includes(state)));
    }
    if let Some(slices) = readers::devtools(&export(&sandbox, "trace")) {
        for (share, metric) in [("computing", Metric::UserTime), ("waiting", Metric::WaitTime)] {
            let states = slices.iter().filter(|slice| slice[share].is_number());
            let cells = run.view.grid.cells().filter(|(of, focus, _)| {
                let Focus { code, machine, object } = focus;
                let is_lane = matches!(machine, MachineFocus::Thread(_));
                *of == metric && is_lane && *code == CodeFocus::All && object.is_none()
            });
            assert_agrees(
                states.map(|slice| number(&slice[share]) * number(&slice["measured_s"])).sum(),
                cells.map(|(_, _, cell)| cell.histogram.over(0.0..f64::INFINITY).total_s).sum(),
            );
        }
        let finding = &run.view.findings[0];
        let held_s = finding.when.iter().map(|[start_s, end_s]| end_s - start_s).sum();
        assert_agrees(sum(&slices, "length_s", &[("thread", "finding 1"), ("name", &finding.title)]), held_s);
    }
}

#[test]
fn pprof_keeps_names_and_time_without_a_stack() {
    let sandbox = runs::saved(&runs::hostile());
    let Some(cpu) = readers::pprof(&[], &export(&sandbox, "pprof")) else { return };
    for name in [HOSTILE[0], HOSTILE[3], HOSTILE[7], r"line\nbreak\u{1b}[2J\u{0}", "[unnamed]"] {
        assert_agrees(sum(&cpu, "exclusive_s", &[("name", name)]), 1.0);
    }
    assert_agrees(sum(&cpu, "exclusive_s", &[("name", "[no stack]")]), 3.0 * NAMES);
    assert_agrees(sum(&cpu, "inclusive_s", &[("name", "[outer frames missing]")]), 4.0 * NAMES);
    let one_thread = readers::pprof(&["-sample_index=waiting", "-tagfocus=thread=104$"], &sandbox.path("pprof"));
    assert_agrees(sum(&one_thread.unwrap(), "inclusive_s", &[("name", "main")]), 2.0);
}

#[test]
fn no_name_adds_a_frame_or_a_line_to_tau_or_folded_stacks() {
    let sandbox = runs::saved(&runs::hostile());
    for (format, name) in [("tau", "a = > b"), ("folded", "a:=b, c")] {
        let Some(functions) = readers::python(format, &export(&sandbox, format)) else { return };
        assert_agrees(sum(&functions, "exclusive_s", &[]), 10.0 * NAMES);
        assert_agrees(sum(&functions, "exclusive_s", &[("name", name)]), 1.0);
        assert_agrees(sum(&functions, "exclusive_s", &[("name", "[kernel]")]), 3.0 * NAMES);
    }
    assert_eq!(sandbox.read("folded").matches(';').count(), (3 + 4 + 2 + 3) * HOSTILE.len());
    for node in 0..HOSTILE.len() {
        let profile = sandbox.read(&format!("tau/profile.{node}.0.0"));
        assert!(profile.starts_with("17 templated") && profile.lines().count() == 17 + 3, "{profile}");
        assert!(profile.contains("\n\"main\" 21 0 0 7000000 0 "), "recursion counts once: {profile}");
    }
}

#[test]
fn a_trace_has_nothing_where_nothing_was_measured() {
    let sandbox = runs::saved(&runs::hostile());
    let Some(slices) = readers::devtools(&export(&sandbox, "trace")) else { return };
    let thread = ("thread", &*format!("{} 103", HOSTILE[3]));
    assert_agrees(sum(&slices, "length_s", &[thread]), 6.0);
    assert_agrees(sum(&slices, "length_s", &[("name", "mostly computing")]), 2.0 * NAMES);
    assert_agrees(sum(&slices, "length_s", &[("name", "mostly waiting")]), 4.0 * NAMES);
    assert_agrees(sum(&slices, "length_s", &[("name", "phase 1")]), 6.0);
    let events = sandbox.json("trace")["traceEvents"].take();
    assert_agrees(sum(events.as_array().unwrap(), "pid", &[("ph", "C"), ("name", "processors at work")]), 60.0);
}

#[test]
fn csv_has_no_formula_and_its_gaps_are_empty() {
    let sandbox = runs::saved(&runs::hostile());
    let Some(rows) = readers::python("csv", &export(&sandbox, "csv")) else { return };
    for field in rows.iter().flat_map(|row| row.as_object().unwrap().values()).map(|field| field.as_str().unwrap()) {
        let is_inert = field.split(';').all(|part| !part.starts_with(['=', '+', '-', '@']));
        assert!(is_inert && !field.contains(char::is_control), "{field:?}");
    }
    let values_at = |start_s: &str| -> Vec<&Value> {
        let buckets = rows.iter().filter(|row| row["code"] == HOSTILE[3] && row["row"] == "bucket");
        buckets.filter(|row| row["start_s"] == start_s).map(|row| &row["value"]).collect()
    };
    assert_eq!(["1", "4", "8"].map(values_at), [["1"], [""], ["0"]]);
}

/// No reader is known, so this holds the text to the format's grammar.
#[test]
fn sddf_records_match_their_descriptors() {
    let sandbox = runs::saved(&runs::hostile());
    export(&sandbox, "sddf");
    let text = sandbox.read("sddf");
    assert!(text.starts_with("SDDFA\n#1:\n"), "{text}");
    let mut total_s = 0.0;
    for record in text.lines().filter(|line| line.starts_with('"') && line.ends_with(" };;")) {
        let parts: Vec<&str> = record.split('"').collect();
        let (before, descriptor) = text.split_once(&format!("\"{}\" {{\n", parts[1])).unwrap();
        assert!(!before.contains(record), "{record} comes before its descriptor");
        let fields = descriptor.lines().take_while(|line| *line != "};;").count();
        let syntax: String = parts.iter().step_by(2).copied().collect();
        assert_eq!(syntax.split(',').count(), fields, "{record}");
        for pair in parts[2..].chunks_exact(2) {
            assert!(pair[0].ends_with(&format!("[{}] {{ ", pair[1].len() + 1)), "{record}");
        }
        if parts[1] == "Profile" {
            total_s += syntax.split(", ").nth(7).unwrap().parse::<f64>().unwrap();
        }
    }
    assert_agrees(total_s, 10.0 * NAMES);
}
