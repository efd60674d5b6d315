//! The runs that are exported.

use std::os::unix::fs::MetadataExt;
use std::os::unix::fs::chown;
use std::sync::Arc;

use whyslow_consultant::{Phase, ProfileRow};
use whyslow_metrics::{
    CodeFocus, Focus, Frame, Function, HostId, Lane, LaneId, MachineFocus, Metric, Stack, State, Wait,
};
use whyslow_store::{Run, RunFile};

use crate::sandbox::Sandbox;
use crate::trial::Trial;

/// Each is syntax in some format.
pub(super) const HOSTILE: [&str; 9] = [
    "=cmd|' /C calc'!A0",
    "a;=b, c",
    "line\nbreak\x1b[2J\0",
    "\" 1 1 9 9 0 GROUP=\"x\\",
    "a => b",
    "f [{x}] [@] g C h",
    "# </value>&</script> #",
    "\" } };; 名前",
    "",
];

/// Saves `job.whyslow`, of several processes that compute, sleep and wait for a lock.
pub(super) fn real() -> (Sandbox, Run) {
    let sandbox = Sandbox::new(&["lock", "sleeper"]);
    let verdict = Trial::new(&sandbox, "sh -c './sleeper stop & ./lock; wait'").until_run(|run| {
        let has = |wait| run.view.profile.iter().any(|row| row.state == State::Blocked(wait));
        has(Wait::Sleep) && has(Wait::Lock) && !run.view.findings.is_empty()
    });
    sandbox.check("mv run job.whyslow");
    (sandbox, verdict.run)
}

/// Saves `job.whyslow`.
pub(crate) fn saved(run: &Run) -> Sandbox {
    let sandbox = Sandbox::new(&[]);
    let mut file = RunFile::create(sandbox.path("job.whyslow")).unwrap();
    file.finish(run).unwrap();
    drop(file);
    let owner = sandbox.path(".").metadata().unwrap();
    chown(sandbox.path("job.whyslow"), Some(owner.uid()), Some(owner.gid())).unwrap();
    sandbox
}

/// For each hostile name, a process of that name spends 10 s:
/// - 1 s computing in a function of that name, which `main` calls through itself;
/// - 2 s there, blocked on a lock;
/// - 3 s in the kernel, with no stack;
/// - 4 s spinning in `main`, with its callers missing.
///
/// Its histograms have a gap from 2 s to 6 s.
pub(super) fn hostile() -> Run {
    let mut run = Run::default();
    run.info.command = HOSTILE.map(str::to_owned).into();
    let view = &mut run.view;
    view.summary.elapsed_s = 10.0;
    view.phases = vec![Phase { id: 0, spans: vec![[0.0, 2.0], [6.0, 10.0]] }, Phase { id: 1, spans: vec![[2.0, 6.0]] }];
    for (index, name) in (0..).zip(HOSTILE) {
        let (lane, id) = (LaneId(index), Some(100 + u32::from(index)));
        let (process, thread) = (name.to_owned(), Some(name.to_owned()));
        view.lanes.push(Lane {
            host: HostId(0),
            process,
            pid: id,
            thread,
            tid: id,
            latest: None,
            ended: false,
            ..Lane::default()
        });
        let path = stack(&["main", "main", name], false);
        for (state, stack, time_s) in [
            (State::User, path.clone(), 1.0),
            (State::Blocked(Wait::Lock), path, 2.0),
            (State::Kernel, None, 3.0),
            (State::Spinning(Wait::Barrier), stack(&["main"], true), 4.0),
        ] {
            let row = ProfileRow { phase: 0, lane, state, stack, object: None, time_s, critical_s: 0.0, samples: 7 };
            view.profile.push(row);
        }
        let thread = Focus { machine: MachineFocus::Thread(lane), ..Focus::default() };
        let code = Focus { code: CodeFocus::Function(function(name)), ..Focus::default() };
        for (span, computing) in [(0.0..2.0, 1.0), (6.0..10.0, 0.0)] {
            view.grid.record(Metric::UserTime, &thread, span.clone(), computing);
            view.grid.record(Metric::WaitTime, &thread, span.clone(), 1.0 - computing);
            view.usage.record(Metric::UserTime, &code, span, computing);
        }
    }
    run
}

fn function(name: &str) -> Arc<Function> {
    Arc::new(Function { name: name.to_owned(), module: format!("/bin/{name}"), runtime: false })
}

fn stack(names: &[&str], truncated: bool) -> Option<Arc<Stack>> {
    let frame = |name: &&str| Arc::new(Frame { function: function(name), file: Some((*name).into()), line: Some(3) });
    Some(Arc::new(Stack::new(names.iter().map(frame).collect(), truncated)))
}
