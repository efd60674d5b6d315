//! The reports, as their readers see them. After a deliberate change, run with `INSTA_UPDATE=always` and read the diff.

mod browser;
mod cluster;
mod html;
mod markdown;
mod probes;
mod ranks;
mod runs;

use std::path::Path;

use insta::assert_snapshot;
use serde_json::Value;
use unicode_width::UnicodeWidthStr;
use whyslow_consultant::{Cause, Status};
use whyslow_metrics::State;
use whyslow_report::{TextOptions, html, json, markdown, progress_line, text};
use whyslow_store::{Ending, Run};

fn plain(run: &Run, width: usize) -> String {
    text(run, &TextOptions { colour: false, width, saved_in: Some(Path::new("job-20261225-114210-811.whyslow")) })
}

#[test]
fn a_wait_and_its_cause_are_one_story() {
    assert_snapshot!(plain(&runs::ledger(), 100));
}

#[test]
fn a_cause_that_dwarfs_its_wait_leads_the_story() {
    let mut run = runs::ledger();
    run.view.findings.swap(0, 1);
    (run.view.findings[0].gain, run.view.findings[0].gain_if_halved) = (0.9, Some(0.45));
    run.view.findings[1].gain = 0.2;
    run.view.findings[1].cause.as_mut().unwrap().finding = Some(0);
    assert_snapshot!(plain(&run, 80));
}

#[test]
fn a_long_job_with_many_findings() {
    assert_snapshot!(plain(&runs::pipeline(), 80));
}

#[test]
fn runs_with_no_finding() {
    let quiet = runs::run(&["./app"], 12.0, &[("computing", 1.0)], Vec::new());
    let varied = |change: fn(&mut Run)| {
        let mut run = quiet.clone();
        change(&mut run);
        text(&run, &TextOptions::default())
    };
    let reports = [
        varied(|_| {}),
        varied(|run| {
            run.view.profile = vec![runs::sampled(&["parse"], State::User, 0.03)];
            (run.view.summary.elapsed_s, run.view.summary.too_short) = (0.035, true);
            run.view.summary.ruled_out.clear();
            run.info.ending = Some(Ending::Exited(2));
        }),
        varied(|run| {
            (run.info.attached, run.info.ending) = (true, None);
            run.view.limits = runs::strings(&["Stacks of waiting threads could not be read."]);
        }),
        varied(|run| (run.info.complete, run.info.ending) = (false, Some(Ending::Signalled(15)))),
        varied(|run| *run = Run::default()),
    ];
    assert_snapshot!(reports.join("-----\n"));
}

#[test]
fn a_pruned_finding_is_not_said_to_be_unconfirmed() {
    let mut run = runs::run(&["./app"], 12.0, &[("computing", 1.0)], Vec::new());
    run.view.experiments = vec![runs::experiment(0, None, "cpu", Status::Pruned)];
    assert!(text(&run, &TextOptions::default()).contains("Apart from what was pruned"));
}

#[test]
fn progress_lines() {
    let findings = [runs::ledger().view.findings, runs::pipeline().view.findings].concat();
    assert_snapshot!(findings.iter().map(|finding| progress_line(finding, false) + "\n").collect::<String>());
}

#[test]
fn json_shape() {
    assert_snapshot!(json(&runs::ledger()));
}

#[test]
fn json_leaves_out_what_is_unknown() {
    let json = json(&runs::pipeline());
    assert!(!json.contains("null"));
    let report: Value = serde_json::from_str(&json).unwrap();
    let harmless: Vec<_> = report["findings"].as_array().unwrap().iter().filter_map(|f| f.get("harmless")).collect();
    assert_eq!(harmless, [true]);
    assert_eq!(report["findings"][4]["focus"], serde_json::json!({}));
}

#[test]
fn every_width_holds_the_same_words() {
    let words = |report: &str| report.split_whitespace().collect::<Vec<_>>().join(" ");
    for run in [runs::ledger(), runs::pipeline()] {
        for width in 80..130 {
            let report = plain(&run, width);
            assert!(report.lines().all(|line| line.width() <= width && !line.ends_with(' ')), "{report}");
            assert_eq!(words(&report), words(&plain(&run, 80)));
        }
    }
}

#[test]
fn colour_changes_nothing_else() {
    let report = |colour| text(&runs::pipeline(), &TextOptions { colour, width: 90, saved_in: None });
    let coloured = report(true);
    assert!(coloured.starts_with('\x1b'));
    let stripped: String = coloured.split('\x1b').skip(1).map(|piece| piece.split_once('m').unwrap().1).collect();
    assert_eq!(stripped, report(false));
}

#[test]
fn control_characters_stay_text() {
    let name = "a\x1b[2J\r\x07\u{9b}\u{202e}\nb";
    let run = runs::all_named(name);
    let report = text(&run, &TextOptions { colour: false, width: 80, saved_in: Some(Path::new(name)) });
    assert!(report.contains(r"a\u{1b}[2J\r\u{7}\u{9b}\u{202e}\nb"));
    for output in [report, json(&run), markdown(&run), progress_line(&run.view.findings[0], false)] {
        assert!(!output.contains(['\x1b', '\r', '\x07', '\u{9b}', '\u{202e}']) && !output.contains("\nb"), "{output}");
    }
    assert_eq!(serde_json::from_str::<Value>(&json(&run)).unwrap()["command"][0], name);
}

#[test]
fn absurd_numbers_and_links_still_give_a_report() {
    for number in [f64::NAN, f64::INFINITY, f64::MAX, -1.0, 0.0] {
        for link in [0, 1, usize::MAX] {
            let mut run = runs::ledger();
            run.view.summary.elapsed_s = number;
            let cause = run.view.findings[0].cause.clone().map(|cause| Cause { finding: Some(link), ..cause });
            for finding in &mut run.view.findings {
                (finding.gain, finding.share, finding.interval) = (number, number, [number; 2]);
                (finding.when, finding.cause) = (vec![[number; 2]], cause.clone());
                finding.evidence.insert("calls_per_s".into(), number);
            }
            let report = plain(&run, 120);
            assert_eq!(report.matches("Computing in audit_entries").count(), 1, "{report}");
            assert!(!report.contains("NaN") && report.len() < 2000, "{report}");
            assert!(serde_json::from_str::<Value>(&json(&run)).is_ok());
            assert!(!html(&run).contains("NaN") && !markdown(&run).contains("NaN"));
        }
    }
}

#[test]
fn every_format_says_that_a_run_is_unfinished() {
    let mut run = runs::ledger();
    for (complete, ending) in [(true, None), (false, None), (false, Some(Ending::Signalled(9)))] {
        (run.info.complete, run.info.ending) = (complete, ending);
        for report in [plain(&run, 120), markdown(&run), html(&run)] {
            assert_eq!(report.contains("cut short"), !complete);
        }
    }
}
