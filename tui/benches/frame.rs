//! How long a frame of a very large search takes: `cargo bench -p whyslow-tui --bench frame`.
//!
//! It fails if a median is over the limit. The terminal is in memory, so drawing and diffing count, and writing does not.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::{Event, KeyCode};
use whyslow_consultant::{ExperimentId, ExperimentView, ProfileRow, Status, View};
use whyslow_metrics::{CodeFocus, Focus, Frame, Function, HostId, Lane, LaneId, MachineFocus, Metric, Stack, State};
use whyslow_store::Run;
use whyslow_tui::{App, Control, Options, Progress};

const NODES: u64 = 10_000;
const LANES: u16 = 64;
const FRAMES: usize = 200;
const LIMIT: Duration = Duration::from_millis(16);

fn main() -> ExitCode {
    let run = Arc::new(Run { view: large_view(), ..Run::default() });
    let mut app = App::new(Options { colour: true, source_dirs: Vec::new(), output: None, control: Control::Launched });
    app.show(Arc::clone(&run), Progress::Live);
    // Unfolds everything.
    app.handle(Event::Key(KeyCode::Char('a').into()));

    println!("{NODES} nodes, unfolded, at 200x60; the limit is {LIMIT:?}");
    let fresh = measure("fresh view", &mut app, |app| app.show(Arc::clone(&run), Progress::Live));
    let cached = measure("cached view", &mut app, |_| {});
    if fresh.max(cached) < LIMIT { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Each frame follows a page down, so that most of the screen changes.
fn measure(name: &str, app: &mut App, prepare: impl Fn(&mut App)) -> Duration {
    let Ok(mut terminal) = Terminal::new(TestBackend::new(200, 60));
    let mut frame = |index: usize| {
        let key = if index.is_multiple_of(100) { KeyCode::Home } else { KeyCode::PageDown };
        let start = Instant::now();
        prepare(app);
        app.handle(Event::Key(key.into()));
        let Ok(_) = terminal.draw(|frame| app.draw(frame));
        start.elapsed()
    };
    let mut times: Vec<Duration> = (0..FRAMES).map(&mut frame).collect();
    times.sort();
    let median = times[FRAMES / 2];
    println!("{name:>12}: median {median:.2?}, 99th percentile {:.2?}", times[FRAMES * 99 / 100]);
    median
}

/// A graph in which a node has eight children and two parents, with a cell and a profile row for each node.
fn large_view() -> View {
    let mut random = fastrand::Rng::with_seed(1);
    let lane = |index: u16| Lane {
        host: HostId(0),
        process: "solver".into(),
        pid: Some(1000),
        thread: Some("worker".into()),
        tid: Some(1000 + u32::from(index)),
        latest: None,
        ended: false,
        ..Lane::default()
    };
    let mut view = View { lanes: (0..LANES).map(lane).collect(), ..View::default() };
    view.summary.elapsed_s = 60.0;
    for id in 0..NODES {
        let name = format!("solver::mesh::Cell<double>::refine_{}", id / 4);
        let function = Arc::new(Function { name, module: "/opt/solver".into(), runtime: false });
        let (lane, value) = (LaneId(random.u16(..LANES)), random.f64());
        let machine = if id % 4 == 0 { MachineFocus::All } else { MachineFocus::Thread(lane) };
        let focus = Focus { code: CodeFocus::Function(Arc::clone(&function)), machine, object: None };
        view.grid.record(Metric::UserTime, &focus, 0.0..60.0, value);
        view.profile.push(ProfileRow {
            phase: 0,
            lane,
            state: State::User,
            stack: Some(Arc::new(Stack::new(vec![Arc::new(Frame { function, file: None, line: None })], false))),
            object: None,
            time_s: value,
            critical_s: 0.0,
            samples: 1,
        });
        view.experiments.push(ExperimentView {
            id: ExperimentId(id),
            parents: [id / 8, id / 64].into_iter().filter(|parent| *parent < id).map(ExperimentId).collect(),
            hypothesis: "cpu".into(),
            metric: Metric::UserTime,
            focus,
            status: [Status::True, Status::False, Status::Undecided, Status::Queued][random.usize(..4)],
            instrumented: random.bool(),
            threshold: 0.1,
            value: Some(value),
            interval: Some([value * 0.9, value]),
            created_at_s: 0.0,
            confirmed_at_s: None,
        });
    }
    view
}
