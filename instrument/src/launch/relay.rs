//! What whyslow does with signals: under `run` it passes them on, and under `attach` they end the search.

use std::sync::Arc;
use std::{io, thread};

use nix::libc;
use nix::sys::signal::SigSet;
use nix::sys::signal::Signal::{self, *};
use nix::sys::signalfd::{SfdFlags, SignalFd, siginfo};
use nix::unistd::{Pid, getpgid, getpgrp};
use whyslow_tracer::task;

use super::Attendant;
use super::witness::Witness;
use crate::sys::signals;

/// Job control acts on whyslow as on the job, so that the shell sees it. Faults are whyslow's own.
const LEFT_ALONE: [Signal; 10] = [SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS];

fn caught() -> SigSet {
    let mut set = SigSet::all();
    LEFT_ALONE.into_iter().for_each(|signal| set.remove(signal));
    set
}

/// Threads and children started from here on inherit the mask.
pub(super) fn block_signals() -> io::Result<()> {
    Ok(caught().thread_block()?)
}

/// Lets this thread write to the terminal from the background. Under `stty tostop` that would stop the job too.
pub fn allow_background_writes() {
    let _ = SigSet::from(SIGTTOU).thread_block();
}

pub(super) struct Relay {
    job: Pid,
    helper: Pid,
    witness: Witness,
    attendant: Option<Arc<dyn Attendant>>,
}

impl Relay {
    pub(super) fn start(
        job: Pid,
        helper: Pid,
        witness: Witness,
        attendant: Option<Arc<dyn Attendant>>,
    ) -> io::Result<()> {
        let mut relay = Self { job, helper, witness, attendant };
        let incoming = SignalFd::with_flags(&caught(), SfdFlags::SFD_CLOEXEC)?;
        let relay_all = move || {
            while let Ok(Some(signal)) = incoming.read_signal() {
                relay.pass_on(&signal);
            }
        };
        thread::Builder::new().name("signals".into()).spawn(relay_all).map(drop)
    }

    fn pass_on(&mut self, info: &siginfo) {
        let signal = info.ssi_signo.cast_signed();
        let from_kernel = info.ssi_code > 0;
        let about_whyslow = from_kernel && matches!(signal, libc::SIGCHLD | libc::SIGXCPU | libc::SIGIO);
        if about_whyslow || info.ssi_pid == std::process::id() {
            return;
        }
        let from_terminal = from_kernel && matches!(signal, libc::SIGINT | libc::SIGQUIT | libc::SIGWINCH);
        // What the helper also has, outside the group, was sent by name (`pkill whyslow`), and may have missed the job.
        let witnessed = self.witness.also_received(signal) && !task::has_pending(self.helper, signal);
        match getpgid(Some(self.job)) {
            _ if !from_terminal && !witnessed => signals::send(self.job, signal),
            // Alone it would have led our group. As it is, it has made a new one, as `timeout` does, and was missed.
            Ok(group) if group == self.job && group != getpgrp() => {
                signals::send(Pid::from_raw(-group.as_raw()), signal)
            }
            _ => {}
        }
        if let (Some(attendant), Ok(signal)) = (&self.attendant, Signal::try_from(signal)) {
            attendant.hear(signal);
        }
    }
}

/// Ctrl-C, Ctrl-\, a closed terminal and SIGTERM, for a search that has no job of its own to pass them to.
pub struct EndRequests(SigSet);

impl EndRequests {
    /// Call it before starting any thread. A signal that whyslow was told to ignore, as by `nohup`, stays ignored.
    pub fn catch() -> io::Result<Self> {
        let set: SigSet =
            [SIGINT, SIGQUIT, SIGTERM, SIGHUP].into_iter().filter(|&signal| !signals::is_ignored(signal)).collect();
        // Reaching a limit on file size is then an error from the write, and not the end of whyslow.
        (set | SIGXFSZ).thread_block()?;
        Ok(Self(set))
    }

    pub fn wait(&self) -> Signal {
        self.0.wait().unwrap_or(SIGTERM)
    }
}
