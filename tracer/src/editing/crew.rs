//! Holding every thread of a process.

use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::ptrace::{self, Options};
use nix::sys::wait::WaitPidFlag;
use nix::unistd::Pid;

use super::Fault;
use crate::arch::Context;
use crate::remainder::Remainder;
use crate::step::{Held, Stop};
use crate::sys::process::{self, Change};
use crate::task;

pub(super) const OPTIONS: Options = Options::PTRACE_O_TRACEEXEC.union(Options::PTRACE_O_TRACESYSGOOD);
const POLL: Duration = Duration::from_micros(20);

/// The threads of the hold in progress, but for the main one.
static SEIZED: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

/// An exec waits for the threads that it kills to be collected, while a seize waits for the exec.
pub(super) fn collect_the_dead() {
    for &tid in SEIZED.lock().iter().flat_map(|seized| seized.iter()) {
        if let Ok(Some((_, Change::Ended(_)))) = process::peek_at(Some(tid), WaitPidFlag::WNOHANG) {
            process::reap(tid);
        }
    }
}

/// Waits, holding nothing, until no thread is still in another of our steps, such as a transfer that is being finished.
pub(super) fn await_earlier_steps(pid: Pid, patience: Duration) -> bool {
    let deadline = Instant::now() + patience;
    while task::threads(pid).into_iter().any(|tid| task::tracer(tid) == Some(std::process::id())) {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(Duration::from_millis(1));
    }
    true
}

#[derive(Default)]
pub(super) struct Crew {
    pub(super) held: Vec<Held>,
}

impl Crew {
    /// Whatever it gives, [`Crew::release`] and [`see_off`] must follow.
    pub(super) fn hold(&mut self, pid: Pid, patience: Duration) -> Result<(), Fault> {
        let (deadline, mut asked) = (Instant::now() + patience, Vec::new());
        SEIZED.lock().iter_mut().for_each(|seized| seized.clear());
        loop {
            // A listing is whole only if it was made with every known thread stopped.
            let mut is_whole = asked.is_empty();
            for tid in task::threads(pid) {
                if asked.contains(&tid) || self.held.iter().any(|held| held.tid == tid) {
                    continue;
                }
                match ptrace::seize(tid, OPTIONS) {
                    Ok(()) => {
                        let _ = ptrace::interrupt(tid);
                        SEIZED.lock().iter_mut().for_each(|seized| seized.extend((tid != pid).then_some(tid)));
                        asked.push(tid);
                    }
                    Err(_) if tid == pid && !task::is_alive(tid) => continue,
                    Err(_) => match task::tracer(tid) {
                        Some(tracer) if tracer != std::process::id() => return Err(Fault::Traced(tracer)),
                        None if self.held.is_empty() && asked.is_empty() && task::is_alive(tid) => {
                            return Err(Fault::Denied);
                        }
                        _ => {}
                    },
                }
                is_whole = false;
            }
            if is_whole {
                return if self.held.is_empty() { Err(Fault::Gone) } else { Ok(()) };
            }
            if Instant::now() > deadline {
                return Err(Fault::Busy);
            }
            thread::sleep(POLL);
            asked.retain(|&tid| match process::peek_at(Some(tid), WaitPidFlag::WNOHANG) {
                Ok(Some((tid, change))) => {
                    self.held.extend(Held::of(tid, change));
                    false
                }
                Ok(None) => tid != pid || task::is_alive(tid),
                Err(_) => false,
            });
        }
    }

    /// Gives the transfers that the stop cut short, which are now under way again.
    pub(super) fn release(self) -> Vec<Transfer> {
        self.held.into_iter().filter_map(let_go).collect()
    }
}

pub(super) struct Transfer(Pid, Remainder, Context);

fn let_go(held: Held) -> Option<Transfer> {
    let tid = held.tid;
    if let Some(context) = Context::read(tid).ok().filter(|_| held.stop != Stop::Other) {
        context.restart_if_interrupted(tid);
        if let Some(mut remainder) = Remainder::of(tid, &context) {
            return remainder.resume(held, &context).then_some(Transfer(tid, remainder, context));
        }
    }
    held.detach();
    None
}

/// Returns when this thread traces nothing: late threads have stopped and been let go, and transfers are complete.
pub(super) fn see_off(pid: Pid, mut transfers: Vec<Transfer>) {
    while let Ok(Some((tid, change))) = process::peek(WaitPidFlag::__WNOTHREAD) {
        let transfer = transfers.iter().position(|it| it.0 == tid).map(|index| transfers.swap_remove(index));
        match (Held::of(tid, change), transfer) {
            (None, _) if tid == pid => return,
            (None, _) => {}
            (Some(held), None) => transfers.extend(let_go(held)),
            (Some(held), Some(mut it)) => transfers.extend(it.1.resume(held, &it.2).then_some(it)),
        }
    }
}
