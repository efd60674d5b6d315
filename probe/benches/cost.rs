//! What a probe costs a call, beside uftrace and a kernel uprobe: `cargo bench -p whyslow-probe --bench cost`.
//!
//! Each figure is the median of several rounds of the job's own CPU time. It fails if a limit is passed.

use std::ffi::CString;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use whyslow_probe::{Action, Helper, Process};
use whyslow_structure::Program;

const ROUNDS: u64 = 9;
const FAST_CALLS: u64 = 5_000_000;
const SLOW_CALLS: u64 = 100_000;
const COUNTING_LIMIT_NS: f64 = 5.0;
const TIMING_LIMIT_NS: f64 = 60.0;
const PAUSE_LIMIT_MS: f64 = 5.0;

/// A run of `cost.c`.
struct Job {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Job {
    fn start(command: &mut Command) -> Result<Self> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut job = Self { output: BufReader::new(child.stdout.take().context("no output")?), child };
        job.answer()?;
        Ok(job)
    }

    fn answer(&mut self) -> Result<f64> {
        let mut line = String::new();
        self.output.read_line(&mut line)?;
        line.trim().parse().context("the job gave no answer")
    }

    fn ask(&mut self, calls: u64) -> Result<f64> {
        writeln!(self.child.stdin.as_mut().context("no input")?, "{calls}")?;
        self.answer()
    }

    fn ns_a_call(&mut self, calls: u64) -> Result<f64> {
        median(|| self.ask(calls))
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        // This closes its input first, which ends it.
        let _ = self.child.wait();
    }
}

fn median(mut round: impl FnMut() -> Result<f64>) -> Result<f64> {
    let mut figures = (0..ROUNDS).map(|_| round()).collect::<Result<Vec<_>>>()?;
    figures.sort_by(f64::total_cmp);
    Ok(figures[figures.len() / 2])
}

fn patched(helper: &Helper, program: &Path, times: bool) -> Result<f64> {
    let mut job = Job::start(&mut Command::new(program))?;
    let mut process = Process::attach_with(helper, job.child.id())?;
    let probe = process.insert(&process.find("measured")?, Action { times, ..Action::default() })?;
    let (ns, totals) = (job.ns_a_call(FAST_CALLS)?, process.read(probe));
    let seen = if times { totals.timing.calls } else { totals.hits };
    ensure!(seen == ROUNDS * FAST_CALLS, "the probe saw {seen} calls");
    Ok(ns)
}

fn uftrace(program: &Path) -> Result<f64> {
    let mut command = Command::new("uftrace");
    command.args(["record", "--no-libcall", "--patch=^measured$", "--data"]).arg(program.with_extension("trace"));
    Job::start(command.arg(program)).context("uftrace cannot be run")?.ns_a_call(SLOW_CALLS)
}

/// One that only counts, in the job alone.
fn uprobe(program: &Path) -> Result<f64> {
    let kind = fs::read_to_string("/sys/bus/event_source/devices/uprobe/type").context("this kernel has no uprobes")?;
    let elf = Program::open(program)?;
    let address = elf.matching("measured").first().context("no such function")?.range.start;
    let mut segments = elf.module().segments();
    let segment = segments.find(|segment| segment.addresses.contains(&address)).context("no segment")?;
    let path = CString::new(program.as_os_str().as_bytes())?;

    let mut job = Job::start(&mut Command::new(program))?;
    let mut builder = perf_event::Builder::new().observe_pid(job.child.id().cast_signed());
    let attributes = builder.attrs_mut();
    (attributes.type_, attributes.config) = (kind.trim().parse()?, 0);
    attributes.__bindgen_anon_3.config1 = path.as_ptr() as u64;
    attributes.__bindgen_anon_4.config2 = address - segment.addresses.start + segment.file_offset;
    let mut counter = builder.build().context("it needs root")?;
    counter.enable()?;
    let ns = job.ns_a_call(SLOW_CALLS)?;
    ensure!(counter.read()? == ROUNDS * SLOW_CALLS, "it missed calls");
    Ok(ns)
}

/// The longest gap that a spinning job sees in its own clock, while it gets its first hundred timers.
fn pause_ms(helper: &Helper, program: &Path) -> Result<f64> {
    let mut job = Job::start(&mut Command::new(program))?;
    let mut process = Process::attach_with(helper, job.child.id())?;
    let entries = process.modules()?.first().context("no executable")?.entries("idle_*");
    let probes: Vec<_> =
        entries.into_iter().map(|entry| (entry, Action { times: true, ..Action::default() })).collect();
    job.ask(0)?;
    let inserted = process.insert_all(&probes);
    let pause_ns = job.ask(1)?;
    job.answer()?;
    ensure!(inserted?.into_iter().flatten().count() == 100, "some probes were refused");
    Ok(pause_ns / 1e6)
}

fn main() -> Result<()> {
    // `cargo test --all-targets` runs this too, without the flag.
    if !env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let (helper, folder) = (Helper::spawn()?, tempfile::tempdir()?);
    let (source, program) = (concat!(env!("CARGO_MANIFEST_DIR"), "/benches/cost.c"), folder.path().join("cost"));
    ensure!(Command::new("cc").args(["-O2", source, "-o"]).arg(&program).status()?.success(), "cc failed");

    let bare = Job::start(&mut Command::new(&program))?.ns_a_call(FAST_CALLS)?;
    let counting = patched(&helper, &program, false)? - bare;
    let timing = patched(&helper, &program, true)? - bare;
    println!("bare function    {bare:8.1} ns a call");
    println!("counting         {counting:+8.1} ns (limit {COUNTING_LIMIT_NS})");
    println!("timing           {timing:+8.1} ns (limit {TIMING_LIMIT_NS})");
    for (name, ns) in [("uftrace", uftrace(&program)), ("kernel uprobe", uprobe(&program))] {
        match ns {
            Ok(ns) => println!("{name:16} {:+8.1} ns", ns - bare),
            Err(error) => println!("{name:16} skipped: {error:#}"),
        }
    }
    let pause = median(|| pause_ms(&helper, &program))?;
    println!("100 insertions   {pause:8.2} ms of pause (limit {PAUSE_LIMIT_MS})");
    ensure!(counting <= COUNTING_LIMIT_NS && timing <= TIMING_LIMIT_NS && pause < PAUSE_LIMIT_MS, "a limit was passed");
    Ok(())
}
