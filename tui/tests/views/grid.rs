use std::sync::Arc;

use whyslow_consultant::{EventPlace, EventView, Phase, ProfileRow};
use whyslow_metrics::{CodeFocus, Focus, Metric, Object, ObjectKind, State, Wait};
use whyslow_store::Run;
use whyslow_tui::Progress;

use crate::harness::Ui;
use crate::runs::{FILE, damaged, ledger, row, simulated, stack};

/// The ledger with objects, a second phase in which it sleeps, and a history for the job and for one function.
fn run() -> Run {
    let mut run = ledger();
    let view = &mut run.view;
    for row in &mut view.profile {
        let object = match row.state.wait() {
            Some(Wait::Lock) => Some((ObjectKind::Lock, "ledger_lock")),
            Some(Wait::Disk) => Some((ObjectKind::File, "/var/lib/ledger/journal")),
            _ => None,
        };
        row.object = object.map(|(kind, name)| Arc::new(Object { kind, name: name.into(), peer: None }));
    }
    view.summary.elapsed_s = 12.0;
    view.phases.push(Phase { id: 1, spans: vec![[10.0, 12.0]] });
    let asleep = row(0, State::Blocked(Wait::Sleep), Some(stack(FILE, "main:35 linger:40 sleep")), 2.0);
    view.profile.push(ProfileRow { phase: 1, ..asleep });

    let function = stack(FILE, "audit_entries:9").own_function().unwrap().clone();
    let audit = Focus { code: CodeFocus::Function(function), ..Focus::default() };
    for (span, computing, waiting) in [(0.0..5.0, 0.8, 2.1), (5.0..10.0, 1.0, 1.98), (10.0..12.0, 0.0, 1.0)] {
        view.usage.record(Metric::UserTime, &audit, span.clone(), computing);
        view.usage.record(Metric::UserTime, &Focus::default(), span.clone(), computing);
        view.usage.record(Metric::WaitTime, &Focus::default(), span, waiting);
    }
    run
}

fn grid(run: Run) -> Ui {
    let mut ui = Ui::new(run);
    ui.keys("3");
    ui
}

#[test]
fn an_event_is_a_column_with_no_false_zero() {
    let mut run = run();
    let frame = stack(FILE, "grow_table:50").own_frame().unwrap().clone();
    let counted = |name: &str| EventView { name: name.into(), total: Some(48_000.0), ..EventView::default() };
    let places = vec![EventPlace { frame, amount: 36_000.0, samples: 100 }];
    run.view.events = vec![EventView { places, ..counted("page-faults") }, counted("cs")];
    let screen = grid(run).screen();
    let cells = |name: &str| {
        let line = screen.lines().find_map(|line| Some(line.split_once(name)?.1)).unwrap_or_else(|| panic!("{screen}"));
        line.split_whitespace().skip(1).take(2).collect::<Vec<_>>()
    };
    assert_eq!(cells("resource"), ["page-faults", "cs"], "{screen}");
    assert_eq!(cells("whole job"), ["4.00k/s", "4.00k/s"], "{screen}");
    assert_eq!(cells("grow_table"), ["3.00k/s", "·"], "{screen}");
    assert_eq!(cells("(no stack sampled)"), ["1.00k/s", "4.00k/s"], "{screen}");
}

#[track_caller]
fn assert_order(ui: &mut Ui, names: [&str; 3]) {
    let screen = ui.screen();
    let places = names.map(|name| screen.find(&format!("▸ {name}")));
    assert!(places[0].is_some() && places.is_sorted(), "{screen}");
}

#[test]
fn code_with_a_function_opened() {
    insta::assert_snapshot!(grid(run()).keys("↓↓↓\n→").both_sizes());
}

#[test]
fn machine() {
    insta::assert_snapshot!(grid(run()).keys("m").both_sizes());
}

#[test]
fn objects() {
    insta::assert_snapshot!(grid(run()).keys("o↓↓").screen());
}

#[test]
fn histories_and_maxima_are_unmeasured_where_none_is_kept() {
    let mut ui = grid(run());
    insta::assert_snapshot!(ui.keys("v").screen() + &ui.keys("vvv").screen());
}

#[test]
fn a_key_or_a_click_sorts_and_a_second_reverses() {
    let mut ui = grid(run());
    assert_order(&mut ui, ["main", "audit_entries", "post_entry"]);
    assert_order(ui.click_on("wait"), ["main", "post_entry", "audit_entries"]);
    assert_order(ui.keys("s"), ["audit_entries", "post_entry", "main"]);
    assert_order(ui.click_on("resource"), ["audit_entries", "linger", "main"]);
}

#[test]
fn columns_scroll_sideways_and_empty_ones_are_hidden() {
    grid(run()).shows("›").hides("sleep").keys(&"→".repeat(20)).shows("‹").shows("sleep").hides("›").hides("queued");
}

#[test]
fn a_phase_has_its_own_rows_and_means() {
    let mut ui = grid(run());
    ui.keys("]]").shows("phase 2 (2.0 s)").shows("linger").shows("mean 100%").hides("audit_entries");
    ui.keys("]").shows("whole run").shows("audit_entries");
    grid(ledger()).keys("]").shows("only one phase");
}

#[test]
fn the_filter_keeps_what_leads_to_a_match() {
    grid(run()).keys("/AUDIT\n").shows("▾ ledger").shows("audit_entries").hides("post_entry");
}

#[test]
fn the_selection_follows_its_row_through_a_refresh() {
    let mut ui = grid(run());
    ui.keys("↓↓↓").shows("─ audit_entries:");
    let mut later = run();
    later.view.profile.push(row(1, State::User, Some(stack(FILE, "newcomer:50")), 99.0));
    ui.app.show(Arc::new(later), Progress::Ended);
    ui.shows("newcomer").shows("─ audit_entries:");
}

#[test]
fn a_function_leads_to_its_source() {
    grid(run()).keys("f").shows("Select a function").keys("↓↓↓f").shows("[4 Source]").shows("audit_entries");
}

#[test]
fn nothing_breaks_it() {
    for run in damaged(&run()).into_iter().chain([run(), simulated()]) {
        grid(run).survives("G\n↓\x1bv→s]mG←vo↓[c");
    }
}
