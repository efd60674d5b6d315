//! For `whyslow agent`: giving way to a rank, and starting a collector that the rank's launcher does not notice.

use std::convert::Infallible;
use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStringExt;
use std::{env, io};

use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{Pid, chdir, execvp, execvpe, setsid};
use whyslow_tracer::process::{self, InheritedDescriptors};
use whyslow_tracer::title;

pub use crate::agent::job::rank_and_world_size;
pub use crate::sys::kinship::{allow_tracing_by, end_of};
use crate::sys::{inheritance, signals};

/// Replaces this process with the command, which gets all that whyslow was given, and these `variables`.
pub fn give_way(command: &[OsString], variables: Vec<(OsString, OsString)>) -> io::Result<Infallible> {
    let command = c_strings(command.iter().cloned())?;
    // Were it blocked, the end of the child that started the collector would be pending.
    signals::take_pending(Signal::SIGCHLD as i32);
    inheritance::restore();
    exec(&command, variables)
}

pub(crate) fn exec(command: &[CString], variables: Vec<(OsString, OsString)>) -> io::Result<Infallible> {
    let program = command.first().ok_or(io::ErrorKind::NotFound)?;
    if variables.is_empty() {
        return Ok(execvp(program, command)?);
    }
    let kept: Vec<_> = env::vars_os().filter(|(name, _)| variables.iter().all(|(set, _)| set != name)).collect();
    let entries = kept.into_iter().chain(variables).map(|(name, value)| [name, value].join("=".as_ref()));
    Ok(execvpe(program, command, &c_strings(entries)?)?)
}

fn c_strings(words: impl Iterator<Item = OsString>) -> io::Result<Vec<CString>> {
    words.map(|word| Ok(CString::new(word.into_vec())?)).collect()
}

/// Runs `body` in an orphan that has none of the job's pipes, folder or session. Call it before starting any thread.
pub fn detach(body: impl FnOnce() -> i32) -> io::Result<()> {
    InheritedDescriptors::find().close();
    let _ = (setsid(), chdir("/"), SigSet::empty().thread_set_mask());
    // The rank's binding would have it take its time from that one rank. The kernel keeps it to the job's cpuset.
    let mut anywhere = CpuSet::new();
    (0..CpuSet::count()).for_each(|cpu| _ = anywhere.set(cpu));
    let _ = sched_setaffinity(Pid::from_raw(0), &anywhere);
    title::set(c"whyslow-collect");
    process::fork(body).map(drop)
}
