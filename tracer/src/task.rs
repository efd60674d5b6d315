//! What the helper asks `/proc` about a thread.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;

use nix::errno::Errno;
use nix::libc;
use nix::unistd::Pid;

/// A forked process that has run for less than this is likely to be on its way to an exec.
const EXEC_LIKELY_NS: u64 = 1_000_000;

/// Reads a short file with one call.
fn read(tid: Pid, name: &str) -> Option<String> {
    let mut buffer = [0; 1024];
    let length = File::open(format!("/proc/{tid}/task/{tid}/{name}")).ok()?.read(&mut buffer).ok()?;
    Some(String::from_utf8_lossy(&buffer[..length]).into_owned())
}

/// A field after the name, numbered as in proc_pid_stat(5).
pub fn stat_field(stat: &str, number: usize) -> Option<&str> {
    stat.rsplit_once(") ")?.1.split(' ').nth(number.checked_sub(3)?)
}

/// A blocked thread would have its call interrupted, and a set-uid program that is exec'd while traced runs without
/// its privileges.
pub(crate) fn is_safe_to_stop(tid: Pid) -> Option<bool> {
    let stat = read(tid, "stat")?;
    let field = |number| stat_field(&stat, number);
    let (state, flags, exit_signal) = (field(3)?, field(9)?.parse::<u32>().ok()?, field(38)?);
    let has = |flag: i32| flags & flag.cast_unsigned() != 0;
    let is_forked_process = has(libc::PF_FORKNOEXEC) && exit_signal != "-1";
    let is_new = || run_time_ns(tid).is_some_and(|time| time < EXEC_LIKELY_NS);
    Some(state == "R" && !has(libc::PF_EXITING) && !(is_forked_process && is_new()))
}

#[derive(Clone, Copy)]
pub(crate) struct Birth {
    /// Since the machine started.
    pub(crate) ticks: u64,
    /// Where its stack starts, unless that is hidden or the main thread has exited.
    pub(crate) stack: Option<u64>,
}

pub(crate) fn birth(pid: Pid) -> Option<Birth> {
    let stat = read(pid, "stat")?;
    let field = |number| stat_field(&stat, number)?.parse().ok();
    Some(Birth { ticks: field(22)?, stack: field(28).filter(|&address| address != 0) })
}

fn run_time_ns(tid: Pid) -> Option<u64> {
    read(tid, "schedstat")?.split(' ').next()?.parse().ok()
}

/// A number from a file of `Name: value` lines.
fn number(path: &str, name: &str, radix: u32) -> Option<u64> {
    let bytes = fs::read(path).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    u64::from_str_radix(value.trim(), radix).ok()
}

pub(crate) fn status(tid: Pid, name: &str, radix: u32) -> Option<u64> {
    number(&format!("/proc/{tid}/status"), name, radix)
}

fn lists(tid: Pid, mask: &str, signal: i32) -> bool {
    status(tid, mask, 16).is_some_and(|bits| (1..=64).contains(&signal) && (bits >> (signal - 1)) & 1 == 1)
}

/// The process that traces the thread.
pub(crate) fn tracer(tid: Pid) -> Option<u32> {
    let tracing_thread = status(tid, "TracerPid", 10).filter(|&tracer| tracer != 0)?;
    status(Pid::from_raw(tracing_thread as i32), "Tgid", 10).map(|pid| pid as u32)
}

/// The kernel drops such signals when they are sent, unless their target is being traced.
pub(crate) fn ignores(tid: Pid, signal: i32) -> bool {
    let ignored_by_default = [libc::SIGCHLD, libc::SIGCONT, libc::SIGURG, libc::SIGWINCH].contains(&signal);
    lists(tid, "SigIgn", signal) || (ignored_by_default && !lists(tid, "SigCgt", signal))
}

pub fn has_pending(pid: Pid, signal: i32) -> bool {
    lists(pid, "ShdPnd", signal)
}

pub(crate) fn descriptor_blocks(tid: Pid, descriptor: u32) -> bool {
    number(&format!("/proc/{tid}/fdinfo/{descriptor}"), "flags", 8)
        .is_some_and(|flags| flags & libc::O_NONBLOCK as u64 == 0)
}

/// The numbered entries of a folder of `/proc`.
pub(crate) fn ids_in(folder: &str) -> Vec<Pid> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw).collect()
}

pub(crate) fn threads(pid: Pid) -> Vec<Pid> {
    ids_in(&format!("/proc/{pid}/task"))
}

/// Tests a `PF_*` flag. `None` if the thread has gone.
pub(crate) fn has_flag(tid: Pid, flag: i32) -> Option<bool> {
    Some(stat_field(&read(tid, "stat")?, 9)?.parse::<u32>().ok()? & flag.cast_unsigned() != 0)
}

pub(crate) fn is_alive(tid: Pid) -> bool {
    has_flag(tid, libc::PF_EXITING) == Some(false)
}

/// The folder of a living thread of the process. That of a main thread that has exited shows no memory.
pub fn folder(pid: u32) -> io::Result<PathBuf> {
    let pid = Pid::from_raw(pid.cast_signed());
    let tid = if is_alive(pid) { Some(pid) } else { threads(pid).into_iter().find(|&tid| is_alive(tid)) };
    Ok(format!("/proc/{}", tid.ok_or(Errno::ESRCH)?).into())
}
