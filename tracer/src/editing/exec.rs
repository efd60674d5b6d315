//! Following one thread through an exec.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use nix::libc;
use nix::sys::ptrace;
use nix::unistd::Pid;

use super::Fault;
use super::crew::{Crew, OPTIONS};
use crate::arch::Context;
use crate::step::{Held, Stop, read_memory};
use crate::sys::tracing;

const PATIENCE: Duration = Duration::from_secs(10);

/// Leaves the thread in `crew`: before its new program's first instruction, or wherever it was given up on.
pub(super) fn follow(
    tid: Pid,
    is_persistent: bool,
    seized: &Sender<Result<(), Fault>>,
    crew: &mut Crew,
) -> Result<Pid, Fault> {
    let taken = ptrace::seize(tid, OPTIONS).and_then(|()| ptrace::interrupt(tid)).map_err(|_| Fault::Denied);
    let _ = seized.send(taken.clone());
    taken?;
    let deadline = Instant::now() + PATIENCE;
    loop {
        let held = Held::wait().ok_or(Fault::Gone)?;
        let (tid, stop) = (held.tid, held.stop);
        crew.held = vec![held];
        let context = Context::read(tid)?;
        match context.native_call().filter(|call| stop == Stop::Call && call.number == libc::SYS_execve) {
            Some(_) if context.result() == 0 => return Ok(tid),
            Some(call) if context.result() == -i64::from(libc::ENOSYS) && is_privileged(tid, call.arguments[0]) => {
                break;
            }
            Some(_) if context.result() != -i64::from(libc::ENOSYS) && !is_persistent => break,
            _ if Instant::now() > deadline => break,
            _ => {}
        }
        let is_exec = ptrace::getsiginfo(tid).is_ok_and(|info| info.si_code >> 8 == libc::PTRACE_EVENT_EXEC);
        if stop == Stop::Other && !is_exec {
            break;
        }
        crew.held.clear();
        tracing::run_to_call(tid, if let Stop::Signal(signal) = stop { signal } else { 0 })?;
    }
    Err(Fault::Gone)
}

/// Traced, such a program would run without its privileges.
fn is_privileged(tid: Pid, path: u64) -> bool {
    let bytes = read_memory(tid, path, libc::PATH_MAX as usize);
    let Some(Ok(path)) = bytes.split(|&byte| byte == 0).next().map(str::from_utf8) else { return true };
    let path = format!("/proc/{tid}/{}/{path}", if path.starts_with('/') { "root" } else { "cwd" });
    fs::metadata(&path).is_ok_and(|file| file.mode() & (libc::S_ISUID | libc::S_ISGID) != 0)
        || tracing::has_capabilities(&path)
}
