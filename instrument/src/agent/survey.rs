//! What the kernel lets this user measure.

use std::io;

use nix::errno::Errno;

use super::perf::{self, Settings, Source};
use super::{arch, breakpoints, proc};

/// Each refusal is a clause that gives the obstacle and its remedy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Survey {
    pub perf: Result<(), String>,
    pub hardware_counters: Result<(), String>,
    pub breakpoints: Result<(), String>,
}

/// Tries the events on the calling thread.
pub fn survey() -> Survey {
    if !arch::IS_KNOWN {
        let refusal = || Err(arch::UNKNOWN.into());
        return Survey { perf: refusal(), hardware_counters: refusal(), breakpoints: refusal() };
    }
    let attempt = |source| perf::open(Settings::trial(source), 0, None).map(drop);
    let perf = attempt(Source::Clock).map_err(|error| obstacle(&error));
    let hardware_counters = match &perf {
        Ok(()) => attempt(Source::Misses).map_err(|_| "no hardware counters on this machine".into()),
        Err(_) => Err("perf events are refused".into()),
    };
    let breakpoints = match &perf {
        Ok(()) => perf::try_breakpoint().map_err(|error| breakpoints::obstacle(&error)),
        Err(_) => Err("perf events are refused".into()),
    };
    Survey { perf, hardware_counters, breakpoints }
}

fn obstacle(error: &io::Error) -> String {
    let read = |path| proc::read(path).unwrap_or_default();
    let paranoia = proc::number::<i32>(read("/proc/sys/kernel/perf_event_paranoid").trim_ascii());
    let is_filtered = proc::field(&read("/proc/self/status"), "Seccomp:").is_some_and(|mode| mode != 0);
    match (error.raw_os_error().map(Errno::from_raw), paranoia) {
        (Some(Errno::EACCES), Some(level @ 3..)) => {
            format!(
                "kernel.perf_event_paranoid is {level}; `sudo sysctl kernel.perf_event_paranoid=2` allows perf events"
            )
        }
        (Some(Errno::EPERM | Errno::EACCES | Errno::ENOSYS), _) if is_filtered => {
            "a seccomp filter refuses perf_event_open; in a container, `--cap-add PERFMON` allows it".into()
        }
        (Some(Errno::ENOSYS), _) | (_, None) => "this kernel has no perf events".into(),
        _ => format!("perf_event_open fails: {error}"),
    }
}
