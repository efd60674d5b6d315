//! Playback of a finished search.

use std::time::Duration;

use insta::assert_snapshot;
use whyslow_consultant::{Decision, Event, Status, Steer};
use whyslow_metrics::{Cell, Grid};
use whyslow_store::Run;

use crate::harness::Ui;
use crate::runs::{self, ELAPSED_S};
use crate::search::searched;

/// The run plays at half speed.
fn paused_at(run: Run, at_s: f64) -> Ui {
    let mut ui = Ui::new(run);
    assert!(ui.keys(" ").app.tick(Duration::from_secs_f64(2.0 * at_s)));
    ui.keys(" ");
    ui
}

#[test]
fn a_moment_of_the_search() {
    assert_snapshot!(paused_at(searched(), 2.3).both_sizes());
}

#[test]
fn steps_go_both_ways_and_escape_leaves() {
    let mut ui = Ui::new(searched());
    ui.keys(".").shows("computing: undecided").hides("waiting");
    ui.keys("..").shows("measure waiting stacks 50/s").shows("as fast as the budget allows");
    ui.keys(",").shows("waiting: undecided").shows("only the threads' counters");
    ui.keys("\x1b").shows("★ saves 40%").keys(",").shows("decision 30 of 31").shows("phase 2 begins");
}

#[test]
fn nothing_that_happens_later_changes_the_screen() {
    let mut other = searched();
    let view = &mut other.view;
    let mut grid = Grid::default();
    for (metric, focus, cell) in view.grid.cells() {
        let mut cell: Cell = cell.clone();
        cell.record(2.31..ELAPSED_S, 50.0);
        grid.insert(metric, focus.clone(), cell);
    }
    view.grid = grid;
    for experiment in &mut view.experiments {
        (experiment.status, experiment.value, experiment.instrumented) = (Status::Pruned, Some(0.99), false);
        experiment.confirmed_at_s.get_or_insert(9.0);
    }
    view.findings.clear();
    view.profile.clear();
    view.phases.truncate(1);
    let panes = |run| paused_at(run, 2.35).both_sizes().replace("2 findings", "No findings");
    assert_eq!(panes(searched()), panes(other));
}

#[test]
fn an_experiment_is_instrumented_only_while_its_measurement_was_on() {
    let is_instrumented = |at_s| {
        let screen = paused_at(searched(), at_s).resize(80, 40).screen();
        screen.lines().find(|line| line.contains("● for locks")).unwrap().contains(" ~ ")
    };
    assert_eq!([8.9, 9.1].map(is_instrumented), [true, false]);
}

#[test]
fn a_threshold_that_was_set_later_is_not_shown() {
    let mut run = searched();
    let event = Event::Steer { order: Steer::Threshold(0.1) };
    run.view.decisions.push(Decision { at_s: 9.5, event, reason: "the user said so".into(), folded: 0 });
    paused_at(run.clone(), 9.0).hides("threshold 10%");
    paused_at(run, 9.6).shows("threshold 10%");
}

#[test]
fn a_run_of_a_week_plays_in_half_a_minute_and_stops() {
    let mut run = searched();
    run.view.summary.elapsed_s = 7.0 * 86_400.0;
    let mut ui = Ui::new(run);
    assert!(ui.keys(" ").app.next_tick().is_some());
    ui.app.tick(Duration::from_secs(30));
    assert_eq!(ui.shows("paused").shows("7 days").app.next_tick(), None);
}

#[test]
fn a_folded_log_is_said_to_be() {
    let mut run = searched();
    run.view.decisions[4].folded = 700;
    Ui::new(run).keys(".").shows("The log was folded: up to 750 ms it lacks 700 decisions");
}

#[test]
fn a_live_search_has_no_playback() {
    Ui::live(searched()).keys(" ").shows("Playback is for a search that has ended").hides("decision");
}

#[test]
fn a_real_search_plays_back_to_its_own_end() {
    let mut run = runs::simulated();
    run.view.findings.clear();
    let rows = |ui: &mut Ui| {
        let screen = ui.resize(100, 120).keys("a").screen();
        let rows = screen
            .lines()
            .skip_while(|line| !line.contains("share of time") && !line.contains("latest share"))
            .skip(1)
            .take_while(|line| !line.is_empty());
        rows.map(|row| row.chars().skip(1).take(50).collect()).collect::<Vec<String>>()
    };
    let mut played = Ui::new(run.clone());
    played.keys(" ").app.tick(Duration::from_secs(600));
    let expected = rows(&mut Ui::new(run));
    assert!(expected.iter().any(|row| row.contains("● for locks")), "{expected:?}");
    assert_eq!(rows(&mut played), expected);
}
