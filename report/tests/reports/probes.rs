//! The user's probes in every format.

pub(crate) mod made_up;

use insta::assert_snapshot;
use serde_json::{Value, json};
use whyslow_report::{html, markdown};
use whyslow_store::Run;

use crate::{plain, runs};

fn probed() -> Run {
    let mut run = runs::run(&["./ledger"], 5.0, &[("computing", 1.0)], Vec::new());
    run.view.probes = made_up::varied();
    run
}

#[test]
fn as_text() {
    assert_snapshot!(plain(&probed(), 80));
}

#[test]
fn as_markdown() {
    assert_snapshot!(markdown(&probed()));
}

#[test]
fn the_page_charts_latency_and_history() {
    let page = html(&probed());
    let section = page.split("<section").find(|section| section.starts_with(" id=\"probes\"")).unwrap();
    assert_eq!(section.matches("The probe over time").count(), 2);
    for text in ["up to 2.00 µs", "960,000", "arg0=7 ret=0", "row_975", "the nearest is post_entry"] {
        assert!(section.contains(text), "no {text} in {section}");
    }
}

#[test]
fn json_lists_each_place_and_leaves_out_what_was_not_measured() {
    let report: Value = serde_json::from_str(&whyslow_report::json(&probed())).unwrap();
    let probes = report["probes"].as_array().unwrap();
    assert_eq!(probes.len(), 1002);
    let figures =
        ["function", "calls", "untimed_calls", "mean_s", "min_s", "max_s", "stddev_s"].map(|key| &probes[0][key]);
    assert_eq!(json!(figures), json!(["post_entry", 1_200_002, 2, 1.89e-6, 1.5e-6, 12e-6, 1.174e-6]));
    for untimed in [&probes[1], &probes[1001]] {
        assert!(untimed["calls"].is_u64() && untimed.get("mean_s").is_none(), "{untimed}");
    }
    assert_eq!(report["variables"][0]["value"], 37.5);
    assert_eq!(report["probe_problems"].as_array().unwrap().len(), 8);
    let limits = report["limits"].to_string();
    assert!(limits.contains("Probe post_entyr: No function") && limits.contains("6 more problems"), "{limits}");
}

#[test]
fn absurd_figures_still_give_a_report() {
    for number in [f64::NAN, f64::INFINITY, f64::MAX, -1.0, 0.0] {
        let mut run = probed();
        run.view.probes = made_up::damaged(number);
        for report in [plain(&run, 80), markdown(&run), html(&run), whyslow_report::json(&run)] {
            assert!(report.contains("post_entry") && !report.contains("NaN"), "{report}");
        }
    }
}
