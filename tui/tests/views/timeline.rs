use ratatui::style::Color;
use whyslow_consultant::{Host, HostState, Phase};
use whyslow_metrics::{Focus, HostId, LaneId, LatestCall, MachineFocus, Metric, State, Wait};
use whyslow_store::{ActionRecord, Conduct, Run, SensorChange};
use whyslow_tui::{Options, Progress};

use crate::harness::{Ui, options};
use crate::runs::{FILE, damaged, lane, ledger, simulated, stack};

/// Shares of computing, kernel, waiting and waiting for a processor.
fn record(run: &mut Run, lane: u16, span: std::ops::Range<f64>, shares: [f64; 4]) {
    let focus = Focus { machine: MachineFocus::Thread(LaneId(lane)), ..Focus::default() };
    let metrics = [Metric::UserTime, Metric::SystemTime, Metric::WaitTime, Metric::ProcessorWait];
    for (metric, share) in metrics.into_iter().zip(shares) {
        run.view.grid.record(metric, &focus, span.clone(), share);
    }
}

/// A main thread that starts two workers, one of which ends early, and a pool.
fn run() -> Run {
    let mut run = ledger();
    run.view.lanes.push(lane(None));
    run.view.phases = vec![Phase { id: 0, spans: vec![[0.0, 2.0]] }, Phase { id: 1, spans: vec![[2.0, 10.0]] }];
    record(&mut run, 0, 0.0..2.0, [0.2, 0.8, 0.0, 0.0]);
    record(&mut run, 0, 2.0..10.0, [0.0, 0.0, 1.0, 0.0]);
    record(&mut run, 1, 2.0..6.0, [1.0, 0.0, 0.0, 0.0]);
    record(&mut run, 1, 6.0..10.0, [0.6, 0.0, 0.4, 0.0]);
    record(&mut run, 2, 2.0..5.0, [1.0, 0.0, 0.0, 0.0]);
    record(&mut run, 2, 5.0..8.0, [0.3, 0.0, 0.0, 0.7]);
    record(&mut run, 3, 0.0..10.0, [0.0, 0.0, 1.0, 0.0]);
    let calls = [(State::Blocked(Wait::Join), "main:33 pthread_join"), (State::User, "audit_entries:9")];
    for (lane, (state, path)) in run.view.lanes.iter_mut().zip(calls) {
        let stack = stack(FILE, path);
        lane.latest =
            Some(LatestCall { state, frame: stack.own_frame().cloned(), call: stack.runtime_call().cloned() });
    }
    run.view.lanes[2].ended = true;
    run
}

fn timeline(run: Run) -> Ui {
    let mut ui = Ui::live(run);
    ui.keys("5");
    ui
}

#[test]
fn without_colour_symbols_tell_activities_apart() {
    insta::assert_snapshot!(timeline(run()).both_sizes());
}

#[test]
fn with_colour_each_activity_has_its_own() {
    let mut ui = Ui::with(run(), Options { colour: true, ..options() }, Progress::Ended);
    let (screen, buffer) = (ui.keys("5").screen(), ui.buffer());
    let colours = |name: &str| {
        let row = screen.lines().position(|line| line.starts_with(name)).unwrap() as u16;
        let bars = (0..80).map(|column| &buffer[(column, row)]).filter(|cell| "▁▂▃▄▅▆▇".contains(cell.symbol()));
        let mut colours: Vec<Color> = bars.map(|cell| cell.fg).collect();
        colours.dedup();
        colours
    };
    assert_eq!(colours(" ledger 811"), [Color::Red, Color::LightBlue]);
    assert_eq!(colours(" worker 813"), [Color::Green, Color::Magenta]);
    insta::assert_snapshot!(screen);
}

#[test]
fn it_zooms_as_far_as_the_buckets_allow_and_pans() {
    let mut ui = timeline(run());
    ui.keys("+").shows("5.0 s to 10 s").keys("←←←←").shows("0 s to 5.0 s");
    ui.keys("+++").shows("kept in steps of 100 ms").keys("0").shows("whole run in steps of");
}

#[test]
fn lanes_are_grouped_under_several_hosts() {
    let mut run = run();
    run.view.lanes[1].host = HostId(1);
    let host =
        |id, name: &str, state| Host { id: HostId(id), name: name.into(), state, heard_at_s: 7.0, ..Host::default() };
    run.view.summary.hosts = vec![host(0, "desk", HostState::Reporting), host(1, "node7", HostState::Silent)];
    insta::assert_snapshot!(timeline(run).screen());
}

#[test]
fn many_lanes_scroll_and_can_be_filtered() {
    let mut run = run();
    run.view.lanes.extend((1004..1256).map(|tid| lane(Some(("extra", tid)))));
    let mut ui = timeline(run);
    ui.hides("extra 1255").keys("G↑").shows("extra 1255:").shows("256 of 256").hides("worker");
    ui.keys("/audit\n").shows("worker 812:").hides("extra");
}

#[test]
fn the_latest_call_leads_to_its_source() {
    timeline(run()).keys("G\n").shows("has not been seen").keys("g↓\n").shows("[4 Source]").shows("audit_entries");
}

#[test]
fn nothing_breaks_it() {
    for run in damaged(&run()).into_iter().chain([run(), simulated()]) {
        timeline(run).survives("G++←→-↑");
    }
}

#[test]
fn a_contracts_actions_are_marked_with_the_sensor_before_and_after() {
    let sensors = vec![SensorChange { name: "disk".into(), before: Some(0.9), after: Some(0.2), ..Default::default() }];
    let action = ActionRecord { at_s: 5.0, outcome: "set depth from 1 to 4".into(), sensors, ..Default::default() };
    let mut run = run();
    run.info.contract = Some(Conduct { actions: vec![action], ..Conduct::default() });
    let screen = timeline(run).screen();
    assert!(screen.contains('◆') && screen.contains("at 5.0 s: set depth from 1 to 4 (disk 90% → 20%)"), "{screen}");
}
