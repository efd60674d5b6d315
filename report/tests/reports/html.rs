//! The HTML report, as a browser shows it.

use serde_json::json;
use whyslow_consultant::Status;
use whyslow_metrics::State;
use whyslow_report::html;
use whyslow_store::Run;

use crate::browser::Browser;
use crate::runs;

const NAME: &str = "</script><b>";

#[test]
fn a_page_is_quiet_and_shows_names_as_they_are() {
    let Some(mut browser) = Browser::start() else { return };
    for name in [NAME, "\"><img src=x onerror=alert(1)>'&amp;"] {
        browser.open(&html(&runs::all_named(name)));
        for place in
            [".verdict a", "h3", ".advice", "pre .marked", ".stack li", ".label", ".lanes span", ".flame button"]
        {
            assert!(browser.shown(place).iter().any(|text| text.contains(name)), "{name} in {place}");
        }
        assert_eq!(browser.evaluate("document.querySelectorAll('b:not(.mark), img, script').length"), 1);
        browser.assert_quiet();
    }
    browser.call(
        "Emulation.setDeviceMetricsOverride",
        json!({"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": true}),
    );
    for run in [Run::default(), runs::pipeline(), runs::all_named(&"long".repeat(100))] {
        browser.open(&html(&run));
        assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), 360, "it fits a phone");
        browser.assert_quiet();
    }
}

#[test]
fn controls_work_and_content_needs_none() {
    let Some(mut browser) = Browser::start() else { return };
    let page = html(&runs::all_named(NAME));
    browser.open(&page);
    let computing = ["all", NAME, "main", "parse", "scan", "parse", NAME];
    assert_eq!(browser.shown(".flame button"), computing);

    browser.click("#find");
    browser.call("Input.insertText", json!({"text": "PARS"}));
    assert_eq!(browser.shown("#found"), ["75.0% matches"]);
    browser.click("[title^='scan:']");
    assert_eq!(browser.shown(".flame button"), computing[..6]);
    browser.click("[title^='all:']");
    assert_eq!(browser.shown(".flame button"), computing);
    browser.click("[data-shows=Waiting]");
    assert_eq!(browser.shown(".flame button"), ["all", NAME, "main", "nap"]);
    assert_eq!(browser.shown("#found"), ["no match"]);

    assert_eq!(browser.shown(".label").len(), 1);
    browser.click("#unfold");
    assert_eq!(browser.shown(".label").len(), 4);
    browser.assert_quiet();

    browser.call("Emulation.setScriptExecutionDisabled", json!({"value": true}));
    browser.open(&page);
    assert_eq!(browser.shown(".flame button").len(), 11);
    assert!(browser.shown(".control").is_empty());
}

#[test]
fn deep_and_many_stacks_make_a_small_page() {
    let mut run = runs::all_named("job");
    let names: Vec<String> = (0..5000).map(|index| format!("{index}{}", "<".repeat(300))).collect();
    let mut deep = ["even", "odd"].repeat(5000);
    deep.push("innermost");
    run.view.profile = names.iter().map(|name| runs::sampled(&[name.as_str(), "a", "b"], State::User, 1.0)).collect();
    (1..).zip(&mut run.view.profile).for_each(|(rank, row)| row.time_s = 1.0 / f64::from(rank).sqrt());
    run.view.profile.push(runs::sampled(&deep, State::User, 5.0));
    run.view.experiments = (0..5000).map(|id| runs::experiment(id, Some(id / 2), "cpu", Status::True)).collect();
    let page = html(&run);
    assert!(page.contains(">innermost<") && page.contains("(more frames)") && page.contains("more rows"));
    assert!(page.len() < 2_000_000, "{} bytes", page.len());
    assert_eq!(page.matches("<div").count(), page.matches("</div>").count());
    assert_eq!(page.matches("<details").count(), page.matches("</details>").count());
}
