use insta::assert_snapshot;
use whyslow_consultant::Place;

use crate::harness::Ui;
use crate::runs;

#[test]
fn the_report() {
    assert_snapshot!(Ui::new(runs::ledger()).keys("2").both_sizes());
}

#[test]
fn a_young_search_says_what_it_has_seen() {
    let mut run = runs::ledger();
    (run.view.findings, run.info.complete, run.info.ending) = (Vec::new(), false, None);
    Ui::live(run).keys("2").shows("confirmed yet").shows("not confirmed: audit_entries").hides("cut short");
}

#[test]
fn a_finding_and_its_cause_lead_to_their_lines() {
    let mut ui = Ui::new(runs::ledger());
    ui.keys("2\n").shows("▸post_entry").shows("15 ▸");
    ui.keys("2c").shows("▸audit_entries").shows(" 9 ▸");
    ui.keys("2").click_on("2. Waiting for the disk").keys("\n").shows("25 ▸");
    ui.keys("2G\n").shows("in no one function");
}

#[test]
fn every_finding_and_the_last_note_can_be_reached() {
    let mut run = runs::ledger();
    run.view
        .findings
        .extend((3..=12).map(|rank| runs::finding(&format!("Cost {rank}"), "asleep", 0.1, Place::default())));
    run.view.limits = (1..=30).map(|number| format!("Limit {number}.")).collect();
    let mut ui = Ui::new(run);
    ui.keys("2").keys(&"j".repeat(12)).shows("▌ 12. Cost 12").hides("JSON");
    ui.keys(&"j".repeat(50)).shows("Limit 30.").keys(&"k".repeat(80)).shows("./ledger ran").shows("▌ 1. Lock");
    ui.keys("/cost 7\n").shows("▌ 7. Cost 7").hides("Cost 8");
}

#[test]
fn damaged_runs_and_tiny_screens() {
    for run in runs::damaged(&runs::ledger()) {
        Ui::new(run).survives("2jj⇟kG⇞gc2\n2");
    }
}
