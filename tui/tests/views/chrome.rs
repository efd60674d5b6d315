//! What surrounds the panes, and what must hold for all of them.

use std::sync::Arc;
use std::time::Duration;

use insta::assert_snapshot;
use ratatui::crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::style::Color;
use whyslow_consultant::{ExperimentId, Steer};
use whyslow_metrics::{LaneId, MachineFocus};
use whyslow_store::Run;
use whyslow_tui::{Control, Options, Order, Parting, Progress};

use crate::harness::{Ui, options};
use crate::runs;
use crate::search::searched;

fn control(key: char) -> Event {
    Event::Key(KeyEvent::new(KeyCode::Char(key), KeyModifiers::CONTROL))
}

#[test]
fn the_help() {
    assert_snapshot!(Ui::live(searched()).keys("?").both_sizes());
    Ui::live(searched()).keys("?G").shows("pruned by you").keys("q").hides("Help").hides("Quit");
}

#[test]
fn the_quit_question() {
    assert_snapshot!(Ui::live(searched()).keys("q").both_sizes());
}

#[test]
fn a_refused_threshold() {
    assert_snapshot!(Ui::live(searched()).keys("t150\n").both_sizes());
}

#[test]
fn a_small_terminal_gets_a_note_and_can_still_quit() {
    let mut ui = Ui::live(searched());
    ui.resize(79, 24).shows("It is 79x24, and whyslow needs 80x24").keys("q").shows("Leave the job running");
}

#[test]
fn each_answer_to_the_quit_question() {
    use Parting::*;

    for (keys, parting) in [
        ("q\n", Some(LeaveJob)),
        ("qq", Some(LeaveJob)),
        ("qs", Some(KeepSearching)),
        ("q↓↓\n", Some(EndJob)),
        ("q\x1be", None),
        ("qG\n", None),
    ] {
        assert_eq!(Ui::live(searched()).keys(keys).orders, Vec::from_iter(parting.map(Order::Quit)), "{keys:?}");
    }
    let mut ui = Ui::live(searched());
    assert_eq!(ui.send(control('c')).click_on("End the job").orders, []);
    assert_eq!(ui.send(control('z')).send(control('c')).orders, [Order::Suspend, Order::Quit(LeaveJob)]);
    assert_eq!(Ui::new(searched()).keys("q").orders, [Order::Quit(Close)]);
    let attached = Options { control: Control::Attached, ..options() };
    Ui::with(searched(), attached, Progress::JobPaused).keys("q").shows("detach").shows("quitting resumes it");
}

#[test]
fn steering_keys_give_orders_and_pauses_toggle() {
    let mut ui = Ui::live(searched());
    ui.keys("nt5\nb0.5%\npPw");
    let mut paused = searched();
    paused.view.summary.paused = true;
    ui.app.show(Arc::new(paused), Progress::JobPaused);
    ui.shows("job and search paused").keys("pP");
    let before = [Steer::StartPhase, Steer::Threshold(0.05), Steer::Budget(0.005), Steer::Pause].map(Order::Steer);
    let after = [Order::PauseJob, Order::SaveReport, Order::Steer(Steer::Resume), Order::ResumeJob];
    assert_eq!(ui.orders, [before, after].concat());
}

#[test]
fn only_a_percentage_is_accepted() {
    for text in ["0", "-1", "101", "nan", "inf", "five", "1e-400"] {
        let mut ui = Ui::live(searched());
        assert_eq!(ui.keys(&format!("b{text}\n")).shows("Give a number above 0").keys("\x1b").orders, [], "{text}");
    }
}

#[test]
fn steering_keys_say_why_they_do_nothing() {
    for key in ["n", "t", "b", "p", "P", "r", "x"] {
        assert_eq!(Ui::with(searched(), options(), Progress::Live).keys(key).shows("only looks on").orders, []);
        assert_eq!(Ui::new(searched()).keys(key).shows("nothing to steer").orders, []);
    }
}

#[test]
fn the_end_of_the_job_is_announced_and_withdraws_a_question() {
    let (mut ui, mut run) = (Ui::live(searched()), searched());
    ui.keys("q").app.show(Arc::new(run.clone()), Progress::Ended);
    assert_eq!(ui.shows("finished").shows("The job has ended, with status 0").keys("e").orders, []);
    run.info.complete = false;
    Ui::new(run).shows("cut short").hides("finished");
}

#[test]
fn a_message_expires_and_then_the_ui_sleeps() {
    let mut ui = Ui::new(searched());
    ui.app.say("Saved\x1b[2J".to_owned());
    let life = ui.shows("Saved\\u{1b}[2J").app.next_tick().unwrap();
    assert!(!ui.app.tick(life / 2) && ui.app.tick(life / 2));
    assert_eq!(ui.hides("Saved").app.next_tick(), None);
}

#[test]
fn tabs_can_be_clicked_and_each_has_its_own_filter() {
    let mut ui = Ui::new(searched());
    ui.keys("/lock\n").shows("/lock").click_on("5 Timeline").shows("[5 Timeline]").hides("/lock");
    ui.keys("\t\t\t").shows("[1 Search]").shows("/lock");
}

/// To the harness's damage, adds a graph with cycles, repeated ids, unknown lanes and hostile names.
fn sound_and_damaged_runs() -> Vec<Run> {
    let mut damaged = runs::damaged(&searched());
    for run in &mut damaged {
        let (number, name) = (run.view.summary.elapsed_s, "b\x1b[2J\n\u{202e}行".repeat(30));
        for experiment in run.view.experiments.iter_mut().skip(1).step_by(2) {
            (experiment.value, experiment.threshold, experiment.created_at_s) = (Some(number), number, number);
            experiment.parents.extend([experiment.id, ExperimentId(12), ExperimentId(u64::MAX)]);
            experiment.id.0 %= 9;
            experiment.focus.machine = MachineFocus::Thread(LaneId(u16::MAX));
            experiment.hypothesis.clone_from(&name);
        }
        for decision in run.view.decisions.iter_mut().step_by(3) {
            (decision.at_s, decision.folded, decision.reason) = (number, u64::MAX, name.clone());
        }
        for phase in &mut run.view.phases {
            phase.id = u32::MAX;
            phase.spans.push([number; 2]);
        }
        run.view.findings.iter_mut().for_each(|finding| finding.advice.clone_from(&name));
        run.view.lanes.iter_mut().for_each(|lane| lane.thread = Some(name.clone()));
        run.info.command.push(name);
    }
    damaged.extend([searched(), runs::simulated()]);
    damaged
}

#[test]
fn random_use_never_panics_or_emits_control_characters_or_unwanted_colour() {
    let keys: Vec<char> = "112345611\t\n\n\x1b\x1b←↓↓↓↑→⇞⇟gG?/qntbpPwrx  ,.....<>acdefimosvz+-[]0行".chars().collect();
    let runs: Vec<Arc<Run>> = sound_and_damaged_runs().into_iter().map(Arc::new).collect();
    for (seed, run) in (0..).zip(runs.iter().cycle().take(3 * runs.len())) {
        let mut random = fastrand::Rng::with_seed(seed);
        let progress = if seed % 3 == 0 { Progress::Live } else { Progress::Ended };
        let mut ui = Ui::with(Run::clone(run), Options { control: Control::Launched, ..options() }, progress);
        for _ in 0..250 {
            match random.u8(..40) {
                0 => _ = ui.resize(random.u16(..90), random.u16(..30)),
                1..=4 => _ = ui.resize(random.u16(80..170), random.u16(24..45)),
                5 => ui.app.show(Arc::clone(&runs[random.usize(..runs.len())]), progress),
                6..=8 => _ = ui.app.tick(Duration::from_millis(random.u64(..3000))),
                9..=13 => {
                    let (kind, modifiers) = (MouseEventKind::Down(MouseButton::Left), KeyModifiers::NONE);
                    ui.send(Event::Mouse(MouseEvent {
                        kind,
                        column: random.u16(..120),
                        row: random.u16(..30),
                        modifiers,
                    }));
                }
                _ => _ = ui.keys(&keys[random.usize(..keys.len())].to_string()),
            }
            for cell in &ui.buffer().content {
                assert_eq!((cell.fg, cell.bg), (Color::Reset, Color::Reset), "seed {seed}");
                assert!(!cell.symbol().contains(whyslow_report::names::is_unsafe), "seed {seed}: {cell:?}");
            }
        }
    }
}

#[test]
fn colour_is_used_where_it_is_wanted_and_never_as_a_background() {
    let buffer = Ui::with(searched(), Options { colour: true, ..options() }, Progress::Live).buffer();
    assert!(buffer.content.iter().any(|cell| cell.symbol() == "●" && cell.fg == Color::Red));
    assert!(buffer.content.iter().all(|cell| cell.bg == Color::Reset));
}
