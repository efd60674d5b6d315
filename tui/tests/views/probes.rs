//! The Probes view, its prompts, and probes in the Grid.

#[path = "../../../report/tests/reports/probes/made_up.rs"]
mod made_up;

use std::sync::Arc;

use insta::assert_snapshot;
use whyslow_analysis::probes::parse;
use whyslow_consultant::{ProbeView, Steer};
use whyslow_metrics::ProbeId;
use whyslow_store::Run;
use whyslow_tui::{Order, Progress};

use crate::harness::Ui;
use crate::runs;

fn probed(probes: Vec<ProbeView>) -> Run {
    let mut run = runs::ledger();
    run.view.probes = probes;
    run
}

fn adding(text: &str) -> Order {
    Order::Steer(Steer::AddProbe(parse(text).unwrap()))
}

#[test]
fn a_place_has_its_latencies_history_and_log() {
    assert_snapshot!(Ui::live(probed(made_up::varied())).keys("7").both_sizes());
}

#[test]
fn a_probe_tells_its_problems_and_a_variable_its_value() {
    let mut ui = Ui::new(probed(made_up::varied()));
    ui.keys("7jj").shows("It was 37.5 when last read.").shows("value above -2.5");
    ui.keys("j").shows("the nearest is post_entry");
    ui.keys("j").shows("1,000 places").shows("row_stub6 is too short");
    ui.keys("/row_95\n").shows("row_950").hides("post_entry");
}

#[test]
fn the_grid_has_a_row_for_each_place_with_a_history() {
    assert_snapshot!(Ui::new(probed(made_up::varied())).keys("3").click_on("● post_entry").both_sizes());
}

#[test]
fn a_probe_starts_from_the_selected_function() {
    for keys in ["1", "3jjj", "4j"] {
        let mut ui = Ui::live(crate::search::searched());
        let screen = ui.keys(keys).keys("A").screen();
        let name = screen.lines().find_map(|line| line.strip_prefix(" Probe: ")).expect(&screen).to_owned();
        assert!(["post_entry", "audit_entries"].contains(&name.as_str()), "{screen}");
        ui.keys("@arg0\n").shows("[7 Probes]");
        assert_eq!(ui.orders, [adding(&format!("{name}@arg0"))]);
    }
}

#[test]
fn a_mistake_is_shown_in_place() {
    let mut ui = Ui::live(runs::ledger());
    assert_snapshot!(ui.keys("7Ascale@enter\n").screen());
    assert!(ui.keys("\x1b").hides("is unknown").orders.is_empty());
}

#[test]
fn probes_are_removed_put_back_and_read() {
    let mut ui = Ui::live(probed(made_up::varied()));
    ui.keys("7xjx").shows("already out").keys("rVbalance/double\n");
    let removal = Order::Steer(Steer::RemoveProbe(ProbeId(0)));
    assert_eq!(ui.orders, [removal, adding("audit_entries@loop"), adding("balance@read/double,once")]);

    let mut watcher = Ui::new(probed(made_up::varied()));
    assert!(watcher.keys("7xA").shows("nothing to steer").orders.is_empty());
}

#[test]
fn a_new_probe_gets_the_selection() {
    let (mut probes, mut ui) = (made_up::varied(), Ui::live(probed(made_up::varied())));
    let (id, probe) = (ProbeId(5), parse("fresh").unwrap());
    probes.push(ProbeView { id, probe, added_at_s: 5.0, removed_at_s: None, sites: Vec::new(), problems: Vec::new() });
    ui.keys("7").app.show(Arc::new(probed(probes)), Progress::Live);
    ui.shows("● fresh").shows("It is being put in.");
}

#[test]
fn damage_draws_nothing_harmful() {
    let damaged = [f64::NAN, f64::INFINITY, f64::MAX, -1.0, 0.0].map(made_up::damaged);
    for probes in damaged.into_iter().chain([made_up::all_named("a\x1b[2J\r\n行")]) {
        let mut ui = Ui::live(probed(probes));
        ["7g", "j", "j", "j", "G", "A", "\x1b3gjj"].into_iter().for_each(|keys| ui.survives(keys));
    }
}
