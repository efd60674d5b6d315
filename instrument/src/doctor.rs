//! What this machine allows an ordinary user to measure, found by trying where that is possible.

use std::fs;

use nix::sys::ptrace::{self, Options};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::{geteuid, pause};

use crate::agent::arch;
use crate::{check_patching, survey};
use whyslow_tracer::process;

/// Enough for sample rings of full size on a large machine, on top of the kernel's allowance for each processor.
const AMPLE_LOCKED_BYTES: u64 = 8 << 20;
/// Enough to keep the counters of a thousand threads open.
const AMPLE_DESCRIPTORS: u64 = 4096;
const YAMA_SCOPE: &str = "/proc/sys/kernel/yama/ptrace_scope";

/// One thing that whyslow can make use of.
pub struct Check {
    pub subject: &'static str,
    /// What is available, or what stands in the way.
    pub result: Result<String, Obstacle>,
}

pub struct Obstacle {
    pub reason: String,
    /// What the search loses by it, as a sentence.
    pub cost: &'static str,
    /// Absent where there is none, or `reason` already gives it.
    pub remedy: Option<&'static str>,
}

/// Call it before starting any thread.
pub fn examine_machine() -> Vec<Check> {
    let mut checks = if arch::IS_KNOWN { permissions() } else { foreign_processor() };
    let others = [("open files", descriptors()), ("scheduler statistics", scheduler_statistics())];
    checks.extend(others.map(|(subject, result)| Check { subject, result }));
    checks
}

/// No permission would help, so none is tried.
fn foreign_processor() -> Vec<Check> {
    let check = |subject, result: Result<(), &str>, cost| {
        let obstacle = |reason: &str| Obstacle { reason: reason.into(), cost, remedy: None };
        Check { subject, result: result.map(|()| "available".into()).map_err(obstacle) }
    };
    vec![
        check("stacks", Err(arch::UNKNOWN), "Each thread's time is known, but not its functions or what it waits for."),
        check("patching", check_patching(), "--patch, --probe and `whyslow inspect` do not work."),
    ]
}

fn permissions() -> Vec<Check> {
    let tracing = try_tracing();
    let survey = survey();
    let perf_cost = match tracing {
        Ok(()) => "Running threads are sampled by brief ptrace stops: the same answers, from fewer samples.",
        Err(_) => "With ptrace refused too, the time spent computing is known, but not in which functions.",
    };
    let breakpoint_cost = match (&survey.perf, &tracing) {
        (Err(_), Ok(())) => "The sizes of allocations are not read.",
        _ => "System time is known, but not its calls, nor the sizes of reads, writes and allocations.",
    };
    let surveyed = |result: Result<(), String>, cost| {
        result.map(|()| "available".to_owned()).map_err(|reason| Obstacle { reason, cost, remedy: None })
    };
    let scope = fs::read_to_string(YAMA_SCOPE).ok().and_then(|text| text.trim().parse().ok()).unwrap_or(0);
    [
        ("perf events", surveyed(survey.perf, perf_cost)),
        ("hardware counters", surveyed(survey.hardware_counters, "Memory stalls are not tested.")),
        ("breakpoints", surveyed(survey.breakpoints, breakpoint_cost)),
        ("ptrace", judge_tracing(tracing, scope, geteuid().is_root())),
        ("locked memory", locked_memory()),
    ]
    .map(|(subject, result)| Check { subject, result })
    .into()
}

fn try_tracing() -> std::io::Result<()> {
    let child = process::fork(|| {
        let _ = nix::sys::prctl::set_pdeathsig(Signal::SIGKILL);
        pause();
        0
    })?;
    let seized = ptrace::seize(child, Options::empty());
    let _ = kill(child, Signal::SIGKILL);
    let _ = waitpid(child, None);
    Ok(seized?)
}

fn judge_tracing(tried: std::io::Result<()>, yama_scope: u8, is_root: bool) -> Result<String, Obstacle> {
    const LOWER_SCOPE: &str = "sudo sysctl kernel.yama.ptrace_scope=0";
    const BLIND: &str = "Waits may have no stack, file or lock, and nothing can stand in for perf events.";
    let yama = format!("kernel.yama.ptrace_scope is {yama_scope}");
    let (reason, cost, remedy) = match (tried, yama_scope) {
        (Ok(()), 1) if !is_root => (
            format!("allowed for descendants only: {yama}"),
            "`run` sees everything. Under `attach`, waits have no stack, file or lock.",
            LOWER_SCOPE,
        ),
        (Ok(()), _) => return Ok("available".into()),
        (Err(_), 2) => (format!("refused: {yama}"), BLIND, LOWER_SCOPE),
        (Err(_), 3) => {
            (format!("refused: {yama}"), BLIND, "set kernel.yama.ptrace_scope=0 in /etc/sysctl.d, and reboot")
        }
        (Err(error), _) => (
            format!("refused by a seccomp filter or a security module: {error}"),
            BLIND,
            "in a container, docker run --cap-add SYS_PTRACE",
        ),
    };
    Err(Obstacle { reason, cost, remedy: Some(remedy) })
}

fn locked_memory() -> Result<String, Obstacle> {
    match getrlimit(Resource::RLIMIT_MEMLOCK).map_or(0, |(soft, _)| soft) {
        nix::libc::RLIM_INFINITY => Ok("unlimited".into()),
        bytes @ AMPLE_LOCKED_BYTES.. => Ok(format!("{} MiB", bytes >> 20)),
        bytes => Err(Obstacle {
            reason: format!("limited to {} KiB", bytes >> 10),
            cost: "Sample buffers may be smaller, most of all with two searches at once. Lost samples are counted.",
            remedy: Some("sudo prlimit --pid $$ --memlock=8388608"),
        }),
    }
}

fn descriptors() -> Result<String, Obstacle> {
    match getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(_, hard)| hard) {
        count @ AMPLE_DESCRIPTORS.. => Ok(format!("up to {count}")),
        count => Err(Obstacle {
            reason: format!("limited to {count}"),
            cost: "A job with hundreds of threads costs more to follow, so it is sampled less often.",
            remedy: Some("sudo prlimit --pid $$ --nofile=65536"),
        }),
    }
}

fn scheduler_statistics() -> Result<String, Obstacle> {
    let reason = match fs::read_to_string("/proc/self/schedstat") {
        Ok(text) if text.trim() != "0 0 0" => return Ok("available".into()),
        Ok(_) => "/proc/PID/schedstat is all zeroes".to_owned(),
        Err(error) => format!("/proc/PID/schedstat cannot be read: {error}"),
    };
    Err(Obstacle {
        reason,
        cost: "Waiting for a processor cannot be measured.",
        remedy: Some("boot a kernel built with CONFIG_SCHED_INFO"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn yama_is_blamed_only_where_it_is_the_obstacle() {
        let refused = || Err(std::io::ErrorKind::PermissionDenied.into());
        let reason = |tried, scope, is_root| judge_tracing(tried, scope, is_root).err().map(|obstacle| obstacle.reason);
        assert_eq!(reason(Ok(()), 0, false), None);
        assert_eq!(reason(Ok(()), 1, true), None);
        assert!(reason(Ok(()), 1, false).unwrap().contains("descendants only"));
        assert!(reason(refused(), 2, false).unwrap().contains("ptrace_scope is 2"));
        assert!(reason(refused(), 1, false).unwrap().contains("seccomp"));
    }
}
