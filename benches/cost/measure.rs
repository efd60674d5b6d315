//! One run of one job, under one tool or none.

use std::fs::{self, File};
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;
use whyslow_store::Run;

use crate::jobs::Jobs;

const LOOK_INTERVAL: Duration = Duration::from_millis(250);
/// `perf report` is given up on after this many seconds, so its time is a lower bound.
pub(crate) const LONGEST_REPORT_S: f64 = 10.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Tool {
    Alone,
    Whyslow,
    Perf,
    Samply,
}

/// The tool's own process, at a moment.
#[derive(Clone, Copy, Default)]
pub(crate) struct Look {
    pub(crate) at_s: f64,
    pub(crate) cpu_s: f64,
    pub(crate) resident_mb: f64,
    pub(crate) peak_mb: f64,
    pub(crate) descriptors: f64,
    pub(crate) file_mb: f64,
}

pub(crate) struct Trial {
    /// By the job's own clocks.
    pub(crate) elapsed_s: f64,
    pub(crate) job_cpu_s: f64,
    /// How long this machine needed for such work, at the time and unwatched.
    pub(crate) yardstick_s: f64,
    /// Of every process but the job's.
    pub(crate) tool_cpu_s: f64,
    /// From the job's end to something that can be read.
    pub(crate) answer_s: f64,
    pub(crate) file_mb: f64,
    pub(crate) looks: Vec<Look>,
    pub(crate) run: Option<Run>,
}

impl Tool {
    fn words(self) -> &'static [&'static str] {
        match self {
            Self::Alone => &["env"],
            Self::Whyslow => &[env!("CARGO_BIN_EXE_whyslow"), "run", "-o", "data", "--"],
            Self::Perf => &["perf", "record", "--call-graph", "dwarf", "-o", "data", "--"],
            Self::Samply => &["samply", "record", "--save-only", "-o", "data", "--"],
        }
    }

    /// Tries it on a job that does nothing. samply, for one, refuses unless `perf_event_paranoid` is 1 or less.
    pub(crate) fn check(self) -> Result<()> {
        let (folder, words) = (tempfile::tempdir()?, self.words());
        let output = Command::new(words[0]).args(&words[1..]).arg("true").current_dir(folder.path()).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(())
    }
}

impl Trial {
    pub(crate) fn peak_mb(&self) -> f64 {
        self.looks.iter().map(|look| look.peak_mb).fold(0.0, f64::max)
    }

    /// The tool's share of one core, over the last third of the run.
    pub(crate) fn settled(&self) -> f64 {
        let looks = Vec::from_iter(self.looks.iter().filter(|look| look.at_s < self.elapsed_s));
        let (Some(first), Some(last)) = (looks.get(looks.len() * 2 / 3), looks.last()) else { return f64::NAN };
        (last.cpu_s - first.cpu_s) / (last.at_s - first.at_s)
    }

    /// When the search confirmed the first-ranked finding's hypothesis, or the one that it refines.
    pub(crate) fn kind_confirmed_s(&self) -> f64 {
        let Some(view) = self.run.as_ref().map(|run| &run.view) else { return f64::NAN };
        let Some(top) = view.findings.first().map(|finding| finding.hypothesis.as_str()) else { return f64::NAN };
        let parent = top.rsplit_once('/').map_or(top, |(parent, _)| parent);
        let kin = view.experiments.iter().filter(|experiment| [top, parent].contains(&experiment.hypothesis.as_str()));
        kin.filter_map(|experiment| experiment.confirmed_at_s).fold(f64::NAN, f64::min)
    }

    /// When the search confirmed the greatest of its findings that `is_wanted`.
    pub(crate) fn confirmed_s(&self, is_wanted: impl Fn(&str) -> bool) -> f64 {
        let found = self.run.iter().flat_map(|run| &run.view.findings).find(|finding| is_wanted(&finding.hypothesis));
        found.map_or(f64::NAN, |finding| finding.confirmed_at_s)
    }
}

pub(crate) fn measure(jobs: &Jobs, job: &[String], tool: Tool) -> Result<Trial> {
    let (folder, words) = (jobs.folder(), tool.words());
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).args(job).current_dir(folder).stdin(Stdio::null());
    command.stdout(File::create(folder.join("out"))?).stderr(File::create(folder.join("err"))?);
    let _yardstick = jobs.yardstick(job)?;
    let (cpu_before_s, started) = (children_cpu_s()?, Instant::now());
    let mut child = command.spawn().with_context(|| format!("cannot run {}", words[0]))?;
    let file_mb = || fs::metadata(folder.join("data")).map_or(0.0, |file| file.len() as f64 / 1e6);
    let (pid, mut looks) = (child.id(), Vec::new());
    let waiter = thread::spawn(move || child.wait().map(|status| (status, SystemTime::now())));
    while !waiter.is_finished() {
        looks.extend(look(pid).map(|look| Look { at_s: started.elapsed().as_secs_f64(), file_mb: file_mb(), ..look }));
        thread::sleep(LOOK_INTERVAL);
    }
    let Ok(Ok((status, ended))) = waiter.join() else { bail!("cannot wait for {}", words[0]) };
    ensure!(status.success(), "{}", fs::read_to_string(folder.join("err"))?);
    let all_cpu_s = children_cpu_s()? - cpu_before_s;
    let said = fs::read_to_string(folder.join("out"))?;
    let &[elapsed_s, job_cpu_s, ended_s, yardstick_s] =
        &said.split_whitespace().flat_map(str::parse).collect::<Vec<f64>>()[..]
    else {
        bail!("the job printed {said:?}")
    };
    let mut answer_s = ended.duration_since(SystemTime::UNIX_EPOCH)?.as_secs_f64() - ended_s;
    if tool == Tool::Perf {
        let began = Instant::now();
        jobs.shell(&format!("timeout -s KILL {LONGEST_REPORT_S} perf report --stdio -i data >/dev/null 2>&1; true"))?;
        answer_s += began.elapsed().as_secs_f64();
    }
    let run = (tool == Tool::Whyslow).then(|| whyslow_store::load(folder.join("data"))).transpose()?;
    let trial = Trial {
        elapsed_s,
        job_cpu_s,
        yardstick_s,
        tool_cpu_s: all_cpu_s - job_cpu_s,
        answer_s,
        file_mb: file_mb(),
        looks,
        run,
    };
    // What is still to be written would slow the next job.
    jobs.shell("rm -f data; sync")?;
    Ok(trial)
}

fn children_cpu_s() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}

fn look(pid: u32) -> Option<Look> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let megabytes = |key: &str| {
        let kibibytes = status.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?;
        Some(kibibytes.parse::<f64>().ok()? * 1024.0 / 1e6)
    };
    Some(Look {
        cpu_s: Duration::from(clock_getcpuclockid(Pid::from_raw(pid.cast_signed())).ok()?.now().ok()?).as_secs_f64(),
        resident_mb: megabytes("VmRSS:")?,
        peak_mb: megabytes("VmHWM:")?,
        descriptors: fs::read_dir(format!("/proc/{pid}/fd")).ok()?.count() as f64,
        ..Look::default()
    })
}
