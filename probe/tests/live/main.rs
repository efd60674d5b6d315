//! Probes in real processes, as an ordinary user. There is no harness, since a helper is forked before any thread.

use std::io::{Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use nix::unistd::{Gid, Uid, setgid, setuid};
use whyslow_probe::{Action, Error, Event, Helper, Process};

#[path = "../../examples/count.rs"]
mod example;

const PATIENCE: Duration = Duration::from_secs(60);

type Test = fn(&Helper, &Path);

struct Job(Child);

impl Job {
    fn start(program: &Path, mode: &str) -> Self {
        let mut job =
            Self(Command::new(program).arg(mode).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        job.hear::<1>();
        job
    }

    fn tell(&mut self, order: &[u8]) {
        self.0.stdin.as_mut().unwrap().write_all(order).unwrap();
    }

    fn hear<const N: usize>(&mut self) -> [u8; N] {
        let mut bytes = [0; N];
        self.0.stdout.as_mut().unwrap().read_exact(&mut bytes).unwrap();
        bytes
    }

    fn child(&self) -> u32 {
        fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.0.id())).unwrap().trim().parse().unwrap()
    }

    fn finish(mut self) {
        let status = self.0.wait().unwrap();
        assert!(status.success(), "{status}");
    }
}

fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(Instant::now() < deadline, "timed out");
        thread::sleep(Duration::from_millis(1));
    }
}

fn code(helper: &Helper, pid: u32) -> [u8; 64] {
    let (process, mut bytes) = (Process::attach_with(helper, pid).unwrap(), [0; 64]);
    let module = process.modules().unwrap().remove(0);
    process.read_memory(module.bias() + module.program().matching("step")[0].range.start - 16, &mut bytes).unwrap();
    bytes
}

fn cycle(process: &mut Process) {
    let entry = process.find("step").unwrap();
    let probe = process.insert(&entry, Action { times: true, ..Action::default() }).unwrap();
    process.remove(probe).unwrap();
}

fn cycles_change_nothing(helper: &Helper, program: &Path, mode: &str, cycles: usize) {
    let job = Job::start(program, mode);
    let (pid, original) = (job.0.id(), code(helper, job.0.id()));
    let mut process = Process::attach_with(helper, pid).unwrap();
    cycle(&mut process);
    let maps = || fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let before = maps();
    (0..cycles).for_each(|_| cycle(&mut process));
    assert_eq!((code(helper, pid), maps()), (original, before));
    job.finish();
}

fn forks_add_up_and_are_restored(helper: &Helper, program: &Path) {
    let mut job = Job::start(program, "idle");
    let original = code(helper, job.0.id());
    let mut process = Process::attach_with(helper, job.0.id()).unwrap();
    let probe = process.insert(&process.find("step").unwrap(), Action::default()).unwrap();
    job.tell(b"ssf");
    job.hear::<7>();
    let child = job.child();
    assert_eq!((process.read(probe).hits, process.is_in(probe, child)), (3, true));
    drop(process);
    assert_eq!([code(helper, job.0.id()), code(helper, child)], [original; 2]);
    job.finish();
}

fn a_fork_replaces_what_it_inherited(helper: &Helper, program: &Path) {
    let mut job = Job::start(program, "idle");
    let original = code(helper, job.0.id());
    let mut parent = Process::attach_with(helper, job.0.id()).unwrap();
    let inherited = parent.insert(&parent.find("step").unwrap(), Action::default()).unwrap();
    job.tell(b"f");
    job.hear::<5>();
    let mut child = Process::attach_with(helper, job.child()).unwrap();
    let own = child.insert(&child.find("step").unwrap(), Action { times: true, ..Action::default() }).unwrap();
    assert!(child.is_in(own, child.pid()) && !parent.is_in(inherited, child.pid()));
    child.remove(own).unwrap();
    assert!(code(helper, child.pid()) == original && parent.is_in(inherited, parent.pid()));
    job.finish();
}

fn the_example_counts_calls(helper: &Helper, program: &Path) {
    let job = Job::start(program, "busy");
    let original = code(helper, job.0.id());
    eventually(|| {
        let mut example = Command::new("/proc/self/exe");
        let output = example.env("EXAMPLE", "").args([&job.0.id().to_string(), "step", "0.05"]).output().unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        let calls = text.strip_suffix(" calls to step in 0.05 s\n").unwrap_or_else(|| panic!("{output:?}"));
        (calls.parse::<u64>().unwrap() > 0).then_some(())
    });
    assert_eq!(code(helper, job.0.id()), original);
    job.finish();
}

fn gates_catch_a_library_and_an_exec(helper: &Helper, program: &Path) {
    let mut job = Job::start(program, "idle");
    let mut process = Process::attach_with(helper, job.0.id()).unwrap();
    [Event::Libraries, Event::Exec].into_iter().for_each(|event| process.watch(event, || {}).unwrap());
    job.tell(b"le");
    let mut was_waiting_with_library = false;
    let exec = eventually(|| {
        let arrival = process.arrivals().pop()?;
        let has_library = process.modules().unwrap().iter().any(|module| module.path().ends_with("libm.so.6"));
        was_waiting_with_library |= arrival.event == Event::Libraries && has_library;
        (arrival.event == Event::Exec).then_some(arrival)
    });
    let mut next = exec.follow_exec(helper, PATIENCE).unwrap().unwrap();
    assert!(was_waiting_with_library && !process.is_running());
    let probe = next.insert(&next.find("main").unwrap(), Action::default()).unwrap();
    next.release();
    job.hear::<2>();
    assert_eq!(next.read(probe).hits, 1);
    job.finish();
}

fn a_kill_at_any_step_is_harmless(helper: &Helper, program: &Path) {
    for sign in [1, -1] {
        let survives = |step: &i32| {
            let job = Job::start(program, "busy");
            let (pid, original) = (job.0.id(), code(helper, job.0.id()));
            let mut tool = Command::new("/proc/self/exe");
            let status = tool.env("PROBED", pid.to_string()).env("WHYSLOW_KILL_AT", (sign * step).to_string()).status();
            eventually(|| (sign < 0 || code(helper, pid) == original).then_some(()));
            thread::sleep(Duration::from_millis(10));
            job.finish();
            status.unwrap().success()
        };
        assert!(!cfg!(debug_assertions) || (1..100).find(survives).unwrap() > 10);
    }
}

fn strict_seccomp_is_refused(helper: &Helper, program: &Path) {
    if !fs::read_to_string("/proc/self/status").unwrap().contains("Seccomp:\t0") {
        return eprintln!("skipped: strict seccomp cannot be entered under a filter");
    }
    let job = Job::start(program, "strict");
    assert!(matches!(Process::attach_with(helper, job.0.id()), Err(Error::Unsafe(why)) if why.contains("strict")));
    job.finish();
}

fn main() {
    if env::var_os("EXAMPLE").is_some() {
        return example::main().unwrap();
    }
    if let Ok(pid) = env::var("PROBED") {
        return cycle(&mut Process::attach(pid.parse().unwrap()).unwrap());
    }
    if Uid::current().is_root() {
        setgid(Gid::from_raw(65534)).and_then(|()| setuid(Uid::from_raw(65534))).unwrap();
        nix::sys::prctl::set_dumpable(true).unwrap();
    }
    let (helper, folder) = (Helper::spawn().unwrap(), tempfile::tempdir().unwrap());
    fs::write(folder.path().join("job.c"), include_str!("job.c")).unwrap();
    let mut compiler = Command::new("cc");
    assert!(
        compiler.args(["-O2", "-w", "-pthread", "job.c", "-o", "job"]).current_dir(&folder).status().unwrap().success()
    );
    let tests: [(&str, Test); 8] = [
        ("example", the_example_counts_calls),
        ("inheritance", a_fork_replaces_what_it_inherited),
        ("forks", forks_add_up_and_are_restored),
        ("strict", strict_seccomp_is_refused),
        ("gates", gates_catch_a_library_and_an_exec),
        ("blocked", |helper, program| cycles_change_nothing(helper, program, "blocked", 20)),
        ("kills", a_kill_at_any_step_is_harmless),
        ("cycles", |helper, program| cycles_change_nothing(helper, program, "busy", 1000)),
    ];
    let filter = env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    for (name, test) in tests.into_iter().filter(|(name, _)| name.contains(&filter)) {
        test(&helper, &folder.path().join("job"));
        println!("test {name} ... ok");
    }
}
