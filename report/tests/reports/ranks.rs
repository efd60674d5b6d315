//! MPI jobs.

use insta::assert_snapshot;
use serde_json::{Value, json};
use whyslow_analysis::{FunctionTable, Threads};
use whyslow_consultant::HostState;
use whyslow_report::{html, markdown};

use crate::{cluster, plain};

#[test]
fn a_late_rank_and_the_wait_for_it_are_one_story() {
    let mut run = cluster::run(64);
    (run.view.summary.hosts[1].state, run.view.summary.hosts[1].heard_at_s) = (HostState::Silent, 4.0);
    assert_snapshot!(plain(&run, 100));
}

#[test]
fn as_markdown() {
    assert_snapshot!(markdown(&cluster::run(10_000)));
}

#[test]
fn a_lone_host_is_not_named() {
    let mut run = cluster::run(8);
    run.view.summary.hosts.remove(1);
    run.view.summary.hosts[1].ranks = (0..8).collect();
    let report = plain(&run, 120);
    assert!(report.contains("on 8 ranks:") && !report.contains("node2"), "{report}");
}

#[test]
fn json_has_one_rank_as_a_number_and_several_as_runs() {
    let report: Value = serde_json::from_str(&whyslow_report::json(&cluster::run(64))).unwrap();
    for (pointer, value) in [
        ("/findings/1/cause/rank", Some(json!(5))),
        ("/findings/1/cause/ranks", None),
        ("/findings/1/cause/host", Some(json!("node2"))),
        ("/findings/1/focus/ranks", Some(json!([[0, 4], [6, 63]]))),
        ("/findings/1/focus/rank", None),
        ("/findings/1/focus/host", None),
        ("/findings/1/other_calls/0/call", Some(json!("MPI_Bcast"))),
        ("/summary/load_balance", Some(json!(0.61))),
        ("/summary/communication_efficiency", Some(json!(0.99))),
        ("/hosts/2/clock_error_s", Some(json!(120e-6))),
        ("/messages/sites/0/function", Some(json!("halo"))),
        ("/messages/peers/0/to", Some(json!([[1, 1]]))),
        ("/messages/unpaired/0/samples", Some(json!(100))),
    ] {
        assert_eq!(report.pointer(pointer), value.as_ref(), "{pointer}");
    }
}

#[test]
fn folded_ranks_each_count_and_launchers_do_not() {
    let table = FunctionTable::new(&cluster::run(10).view, Threads::All);
    let means =
        table.functions.iter().map(|it| format!("{} {:.2}", it.function.name, it.exclusive.spread.unwrap().mean_s));
    assert_eq!(means.collect::<Vec<_>>(), ["solve 3.00", "residual 1.80", "refine 0.20"]);
    assert!((table.functions[2].exclusive.spread.unwrap().deviation_s - 0.6).abs() < 1e-9);
}

#[test]
fn the_page_stays_small_and_names_stay_text() {
    let mut run = cluster::run(10_000);
    run.view.summary.hosts[2].name = "<b>\x1b".into();
    let page = html(&run);
    assert!(page.len() < 200_000 && !page.contains(['\x1b']) && !page.contains("<b>"));
    for part in ["<title>785-941 → 942-1098: 2.00 s", "ranks 0-4, 6-9999", "class=\"arrivals\""] {
        assert!(page.contains(part), "{part}");
    }
}
