//! Changes to a live job that its user has asked for. Every result and error is a clause.

use std::io::{self, IoSlice};
use std::os::fd::AsFd;
use std::process::{Child, Command, Stdio};

use nix::errno::Errno;
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::signal::Signal;
use nix::sys::uio::{RemoteIoVec, process_vm_writev};
use nix::unistd::{Pid, getpid};
use whyslow_metrics::{Format, ends_path};

use crate::agent::proc;
use crate::pauser::{Process, Tree};
use crate::probing::{Column, Family};
use crate::sys::{commands, niceness};

const LARGEST_EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

pub struct Actuator {
    tree: Tree,
    family: Family,
}

impl Actuator {
    /// The job is `root`, the children of `reaper`, and all their descendants.
    pub fn new(root: u32, reaper: Option<u32>) -> Self {
        let tree =
            Tree { root: Process::numbered(root), reaper: reaper.and_then(Process::numbered), whyslow: getpid() };
        Self { tree, family: Family::new(root, None) }
    }

    /// Those whose command names match, or else all.
    fn processes(&self, pattern: Option<&str>) -> Result<Vec<Process>, String> {
        let mut processes = self.tree.processes();
        let is_wanted = |name: &str| pattern.is_none_or(|pattern| ends_path(pattern, name));
        processes.retain(|it| {
            it.pid != std::process::id() && proc::stat(it.pid, it.pid).is_some_and(|stat| is_wanted(&stat.name))
        });
        match pattern {
            _ if !processes.is_empty() => Ok(processes),
            Some(pattern) => Err(format!("no process of the job is named {pattern}")),
            None => Err("the job has ended".into()),
        }
    }

    /// With no pattern, only the job's first process gets it.
    pub fn signal(&self, signal: Signal, pattern: Option<&str>) -> Result<String, String> {
        let processes = if pattern.is_some() { self.processes(pattern)? } else { self.tree.root.into_iter().collect() };
        let count = succeeded(processes.iter().map(|process| process.signal(signal))).map_err(|errno| errno.desc())?;
        Ok(format!("sent {signal} to {}", counted(count, "process", "processes")))
    }

    pub fn set_affinity(&self, cpus: &[usize], pattern: Option<&str>) -> Result<String, String> {
        let mut set = CpuSet::new();
        cpus.iter().try_for_each(|cpu| set.set(*cpu)).map_err(|errno| errno.desc())?;
        let count = self.for_threads(pattern, |tid| sched_setaffinity(Pid::from_raw(tid.cast_signed()), &set))?;
        let list = Vec::from_iter(cpus.iter().map(usize::to_string)).join(",");
        let noun = if cpus.len() == 1 { "processor" } else { "processors" };
        Ok(format!("confined {} to {noun} {list}", counted(count, "thread", "threads")))
    }

    pub fn set_niceness(&self, nice: i32, pattern: Option<&str>) -> Result<String, String> {
        let count = self.for_threads(pattern, |tid| niceness::set(tid, nice))?;
        Ok(format!("set the niceness of {} to {nice}", counted(count, "thread", "threads")))
    }

    fn for_threads(&self, pattern: Option<&str>, change: impl Fn(u32) -> nix::Result<()>) -> Result<usize, String> {
        let threads = self.processes(pattern)?.into_iter().flat_map(Process::threads);
        succeeded(threads.map(change)).map_err(|errno| match errno {
            Errno::EINVAL => "it may use none of them".into(),
            Errno::EACCES => "only root may raise a priority, or a user within `ulimit -e`".into(),
            errno => errno.desc().into(),
        })
    }

    /// Gives each process's copy of a global variable the value that `change` makes of its own.
    pub fn change_variable(
        &mut self,
        (name, format): (&str, Format),
        change: impl Fn(f64) -> f64,
        pattern: Option<&str>,
    ) -> Result<Rewriting, String> {
        let mut outcomes = Vec::new();
        self.family.members.clear();
        for Process { pid, .. } in self.processes(pattern)? {
            self.family.refresh_member(pid);
            let Some(member) = self.family.members.get(&pid) else { continue };
            // The program comes before its libraries, and its copy is the one that they use too.
            let found = member.loaded.iter().find_map(|loaded| Some((loaded.program.variable(name)?, loaded.bias)));
            if let Some((variable, bias)) = found {
                let column = Column::of_variable(name, format, variable.size)?;
                outcomes.push(rewrite(member.tid, variable.address.wrapping_add(bias), &column, &change));
            }
        }
        let mut done = Vec::from_iter(outcomes.iter().flatten());
        done.sort_by_key(|rewriting| !rewriting.is_change);
        match (done.as_slice(), outcomes.iter().find_map(|outcome| outcome.as_ref().err())) {
            ([], None) => Err("the job has no global variable of that name, or its symbols are stripped".into()),
            ([], Some(why)) => Err(why.clone()),
            ([only], _) => Ok((*only).clone()),
            ([first, others @ ..], _) => {
                let others = counted(others.len(), "other process", "other processes");
                Ok(Rewriting { what: format!("{}, and in {others}", first.what), ..**first })
            }
        }
    }
}

/// What was done to a variable.
#[derive(Clone, Debug)]
pub struct Rewriting {
    pub is_change: bool,
    pub what: String,
}

fn rewrite(tid: u32, address: u64, column: &Column, change: impl Fn(f64) -> f64) -> Result<Rewriting, String> {
    let (mut bytes, size) = ([0; 8], usize::from(column.bytes));
    if proc::memory(tid, address, &mut bytes[..size]).len() != size {
        return Err("its memory cannot be read; `whyslow doctor` says why".into());
    }
    let old = column.number(u64::from_le_bytes(bytes));
    let is_whole = !matches!(column.format, Format::Float | Format::Double);
    // A small factor must still move a whole number.
    let wanted = match change(old) {
        wanted if is_whole && wanted > old => wanted.ceil(),
        wanted if is_whole => wanted.floor(),
        wanted => wanted,
    };
    if !old.is_finite() || (is_whole && old.abs().max(wanted.abs()) >= LARGEST_EXACT) {
        return Err("the number is too large to work with exactly".into());
    }
    let bits = column.bits(wanted).ok_or_else(|| format!("{wanted} does not fit in it"))?;
    if column.number(bits) == old {
        return Ok(Rewriting { is_change: false, what: format!("left {} at {old}", column.label) });
    }
    let remote = [RemoteIoVec { base: address as usize, len: size }];
    match process_vm_writev(Pid::from_raw(tid.cast_signed()), &[IoSlice::new(&bits.to_le_bytes()[..size])], &remote) {
        Ok(_) => Ok(Rewriting {
            is_change: true,
            what: format!("set {} from {old} to {}", column.label, column.number(bits)),
        }),
        Err(Errno::EFAULT) => Err("it is a constant".into()),
        Err(errno) => Err(errno.desc().into()),
    }
}

/// How many went well, unless one failed for another reason than having ended, or all did.
fn succeeded(outcomes: impl Iterator<Item = nix::Result<()>>) -> nix::Result<usize> {
    let outcomes = Vec::from_iter(outcomes.filter(|outcome| *outcome != Err(Errno::ESRCH)));
    outcomes.iter().try_for_each(|outcome| *outcome)?;
    Some(outcomes.len()).filter(|count| *count > 0).ok_or(Errno::ESRCH)
}

fn counted(count: usize, one: &str, several: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { several })
}

/// Starts a command beside the job. Its output goes to whyslow's stderr or, if it must be `silent`, nowhere.
pub fn start_command(words: &[String], variables: Vec<(String, String)>, silent: bool) -> io::Result<Child> {
    let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let stream =
        || io::stderr().as_fd().try_clone_to_owned().ok().filter(|_| !silent).map_or(Stdio::null(), Stdio::from);
    let mut command = Command::new(program);
    command.args(arguments).envs(variables).stdin(Stdio::null()).stdout(stream()).stderr(stream());
    commands::unblock_signals_in(&mut command).spawn()
}
