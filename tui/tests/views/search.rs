//! The Search view.

use std::sync::Arc;

use insta::assert_snapshot;
use whyslow_consultant::{Decision, Event, ExperimentId, ExperimentView, Phase, Status, Steer};
use whyslow_metrics::{CodeFocus, Focus, Histogram, LaneId, MachineFocus, Measurement, Metric, Object, ObjectKind};
use whyslow_store::Run;
use whyslow_tui::{Order, Progress};

use crate::harness::Ui;
use crate::runs::{self, ELAPSED_S, FILE};

const CONTENDED: usize = 11;

/// The ledger with a graph in which every status occurs, and a log. Experiment n is opened at n / 4 seconds and decided
/// a second later.
pub(crate) fn searched() -> Run {
    use Metric::*;
    use Status::*;

    let whole = Focus::default;
    let within = |name: &str| {
        let function = runs::stack(FILE, &format!("{name}:1")).own_function().cloned().unwrap();
        Focus { code: CodeFocus::Function(function), ..whole() }
    };
    let thread = |lane| Focus { machine: MachineFocus::Thread(LaneId(lane)), ..whole() };
    let lock = Some(Arc::new(Object { kind: ObjectKind::Lock, name: "ledger_lock".into(), peer: None }));
    let graph: [(&[u64], _, _, _, _, _); _] = [
        (&[], "cpu", UserTime, whole(), True, Some(0.48)),
        (&[], "wait", WaitTime, whole(), True, Some(0.52)),
        (&[], "wait/processor", ProcessorWait, whole(), False, Some(0.002)),
        (&[0], "cpu/memory-stalls", StallTime, whole(), Unmeasurable, None),
        (&[0], "cpu/allocation", AllocatorTime, whole(), Queued, None),
        (&[1], "wait/lock", LockWait, whole(), True, Some(0.4)),
        (&[1], "wait/disk", DiskWait, whole(), Undecided, Some(0.12)),
        (&[1], "wait/network", NetworkWait, whole(), False, Some(0.0)),
        (&[1], "wait/pipe", PipeWait, whole(), False, Some(0.01)),
        (&[1], "wait/sleep", SleepTime, whole(), Pruned, Some(0.03)),
        (&[0], "cpu", UserTime, within("audit_entries"), True, Some(0.45)),
        (&[1, 5], "wait/lock", LockWait, Focus { object: lock, ..within("post_entry") }, True, Some(0.4)),
        (&[5], "wait/lock", LockWait, thread(1), True, Some(0.39)),
        (&[5], "wait/lock", LockWait, thread(2), True, Some(0.41)),
    ];
    let mut run = runs::ledger();
    let view = &mut run.view;
    let mut log =
        |at_s, event, reason: &str| view.decisions.push(Decision { at_s, event, reason: reason.into(), folded: 0 });
    for (id, (parents, hypothesis, metric, focus, status, value)) in (0..).zip(graph) {
        let (created_at_s, id) = (id as f64 / 4.0, ExperimentId(id));
        log(created_at_s, Event::Experiment { id, status: Undecided }, "its parent holds");
        log(created_at_s + 1.0, Event::Experiment { id, status }, "the samples say so");
        value.inspect(|value| view.grid.record(metric, &focus, created_at_s..ELAPSED_S, *value));
        view.experiments.push(ExperimentView {
            id,
            parents: parents.iter().copied().map(ExperimentId).collect(),
            hypothesis: hypothesis.into(),
            metric,
            focus,
            status,
            instrumented: matches!(status, True | Undecided),
            threshold: 0.1,
            value,
            interval: value.map(|value| [value * 0.9, value * 1.1]),
            created_at_s,
            confirmed_at_s: (status == True).then_some(created_at_s + 1.0),
        });
    }
    let sampling = |rate| Event::Instrument { measurement: Measurement::WaitStacks, rate, predicted_cost: 0.003 };
    log(0.3, sampling(Some(50.0)), "as fast as the budget allows");
    log(6.5, Event::Phase { phase: 1 }, "the job's behaviour changed at 6.0 s");
    log(9.0, sampling(None), "the budget is spent");
    view.decisions.sort_by(|a, b| a.at_s.total_cmp(&b.at_s));
    view.phases = vec![Phase { id: 0, spans: vec![[0.0, 6.0]] }, Phase { id: 1, spans: vec![[6.0, ELAPSED_S]] }];

    view.findings.truncate(2);
    view.findings[1].experiment = ExperimentId(10);
    let top = &mut view.findings[0];
    top.experiment = ExperimentId(CONTENDED as u64);
    top.focus.stack = ["start_thread", "worker", "post_entry", "pthread_mutex_lock"].map(String::from).into();
    top.history = Histogram::default();
    top.history.record(2.75..6.0, 0.25);
    top.history.record(6.0..9.0, 0.55);
    run
}

#[track_caller]
fn assert_selected(ui: &mut Ui, text: &str) {
    let screen = ui.screen();
    assert!(screen.lines().any(|line| line.starts_with('›') && line.contains(text)), "{text} in\n{screen}");
}

#[test]
fn a_live_search() {
    assert_snapshot!(Ui::live(searched()).both_sizes());
}

#[test]
fn a_finished_search_unfolded_on_a_row_with_no_finding() {
    assert_snapshot!(Ui::new(searched()).keys("a").click_on("for the disk").both_sizes());
}

#[test]
fn the_detail_alone() {
    assert_snapshot!(Ui::new(searched()).keys("d").screen());
}

#[test]
fn groups_unfold_and_fold() {
    let mut ui = Ui::new(searched());
    ui.resize(80, 40).hides("thread worker (813)").click_on("2 threads alike").keys("\n↓↓");
    assert_selected(&mut ui, "in thread worker (813)");
    ui.keys("←←g").hides("thread worker (813)");
    ui.click_on("2 ruled out").keys("→→");
    assert_selected(&mut ui, "○ for the network");
}

#[test]
fn a_thread_that_differs_stands_alone() {
    let mut run = searched();
    run.view.experiments[13].value = Some(0.9);
    Ui::new(run).hides("alike").shows("in thread worker (813)");
}

#[test]
fn what_held_in_an_earlier_phase_is_not_ruled_out() {
    let mut run = searched();
    run.view.experiments[7].confirmed_at_s = Some(2.0);
    Ui::new(run).resize(80, 40).shows("◐ for the network").shows("◐ was true").hides("ruled out");
}

#[test]
fn what_held_and_was_not_measured_again_is_not_undecided() {
    let mut run = searched();
    (run.view.experiments[10].status, run.view.experiments[10].value) = (Status::Undecided, None);
    Ui::new(run).resize(80, 40).shows("◐ in audit_entries");
}

#[test]
fn a_share_that_seems_to_contradict_another_is_explained() {
    let mut run = searched();
    Ui::new(run.clone()).hides("critical chain").keys("g").shows("52% counts any wait for the job's own threads");
    run.view.experiments[CONTENDED].value = Some(0.85);
    Ui::new(run).shows("85% is of the critical chain, or of all working threads if larger.");
}

#[test]
fn the_finding_that_leads_the_report_is_selected_though_its_cause_saves_more() {
    let mut run = searched();
    run.view.findings.reverse();
    run.view.findings[1].cause.as_mut().unwrap().finding = Some(0);
    assert_selected(&mut Ui::new(run), "on ledger_lock in post_entry");
}

#[test]
fn a_stripped_stack_loses_its_startup_and_its_repeats() {
    let mut run = searched();
    run.view.findings[0].focus.stack =
        ["app+0x60", "__libc_start_main", "merge", "merge", "merge", "post_entry"].map(String::from).into();
    Ui::new(run).shows("← merge ×3\n");
}

#[test]
fn the_selection_follows_the_top_finding_until_it_is_moved() {
    let (mut ui, mut run) = (Ui::live(searched()), searched());
    assert_selected(&mut ui, "on ledger_lock in post_entry");
    run.view.findings.reverse();
    ui.app.show(Arc::new(run.clone()), Progress::Live);
    assert_selected(&mut ui, "in audit_entries");

    ui.resize(80, 40).click_on("for the disk");
    run.view.findings.reverse();
    run.view.experiments[6].status = Status::False;
    ui.app.show(Arc::new(run), Progress::Live);
    assert_selected(&mut ui, "○ for the disk");
}

#[test]
fn a_selection_that_moves_to_the_top_is_shown_with_its_ancestors() {
    let (mut ui, mut run) = (Ui::live(searched()), searched());
    ui.keys("aG↑↑↑").hides("● waiting");
    run.view.findings.reverse();
    ui.app.show(Arc::new(run), Progress::Live);
    assert_selected(ui.shows("● computing"), "in audit_entries");
}

#[test]
fn a_filter_keeps_the_path_to_each_match() {
    let mut ui = Ui::new(searched());
    ui.keys("/NETW\n").shows("● waiting").hides("computing");
    assert_selected(&mut ui, "for the network");
    ui.keys("/z\n").shows("Nothing matches").keys("\x1b").shows("computing");
}

#[test]
fn one_experiment_can_be_refined_or_pruned_and_a_group_cannot() {
    let mut ui = Ui::live(searched());
    ui.keys("rx↓x").shows("stands for several");
    let id = ExperimentId(CONTENDED as u64);
    assert_eq!(ui.orders, [Steer::Refine(id), Steer::Prune(id)].map(Order::Steer));
}

#[test]
fn a_key_leads_to_the_source() {
    Ui::new(searched()).keys("f").shows("[4 Source]").shows("post_entry");
    Ui::new(searched()).keys("\n").shows("[4 Source]");
    Ui::new(searched()).keys("Gf").shows("[1 Search]").shows("No sample places this row");
}

#[test]
fn each_node_of_a_cyclic_graph_is_shown_once() {
    let mut run = searched();
    run.view.experiments[1].parents = [1, CONTENDED as u64, u64::MAX].map(ExperimentId).into();
    let mut ui = Ui::new(run);
    let screen = ui.resize(80, 60).keys("a").screen();
    let rows = screen.lines().skip(3).take_while(|line| !line.is_empty());
    assert_eq!(rows.count(), searched().view.experiments.len() + 2, "two rows are groups:\n{screen}");
    assert_eq!(screen.matches("on ledger_lock in post_entry").count(), 1);
}
