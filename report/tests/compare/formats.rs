//! The formats, as their readers see them.

use insta::assert_snapshot;
use whyslow_report::TextOptions;
use whyslow_report::compare::{html, json, markdown, text};
use whyslow_store::Run;

use crate::{compare, computing, search};

const HOSTILE: &str = "</script><b>|`x`\u{1b}[2J\n*a*";

fn hostile_pair() -> [Run; 2] {
    let job = computing(&[(HOSTILE, 6.0), ("parse", 3.0)]);
    let mut after = search(&job.scaled(HOSTILE, 0.0).scaled("parse", 1.02), 2);
    after.info.command.push(HOSTILE.to_owned());
    [search(&job, 1), after]
}

#[test]
fn names_stay_text_in_every_format() {
    let [before, after] = hostile_pair();
    let comparison = compare(&before, &after);
    let page = html(&comparison);
    assert_snapshot!("text", text(&comparison, &TextOptions::default()));
    assert_snapshot!("markdown", markdown(&comparison));
    assert_snapshot!("json", json(&comparison));
    assert_snapshot!("html", page.split_once("<main>").unwrap().1);
    assert!(!page.contains("<b>") && !page.contains('\u{1b}'));
}

#[test]
fn unsound_numbers_claim_no_change() {
    let [before, mut after] = hostile_pair();
    for number in [f64::NAN, f64::INFINITY, -1.0, 0.0] {
        after.view.summary.elapsed_s = number;
        after.view.profile.iter_mut().for_each(|row| (row.time_s, row.critical_s) = (number, number));
        after.view.findings.iter_mut().for_each(|finding| finding.gain = number);
        for comparison in [compare(&before, &after), compare(&after, &before)] {
            let text = text(&comparison, &TextOptions::default());
            assert!(text.starts_with("Cannot tell") && !text.contains("Fixed") && !text.contains("NaN"), "{text}");
        }
    }
}
