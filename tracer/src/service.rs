//! The helper process's side: threads that each take an order and see it through, however long that takes.
//!
//! A thread of the job can be slow to stop (in `vfork`, on a disk, with no processor). That holds up one thread here,
//! which lets it go the moment it does stop, while another takes the next order.

use std::os::fd::{OwnedFd, RawFd};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, RwLock, Weak};
use std::thread;

use nix::sys::signal::SigSet;
use nix::unistd::{chdir, setsid};

use crate::editing::{self, Line};
use crate::sys::process;
use crate::title;
use crate::{Channel, step};

const MOST_THREADS: usize = 32;
const THREAD_STACK_BYTES: usize = 256 << 10;

/// Read-locked for the length of each step.
pub(crate) static STEPS: RwLock<()> = RwLock::new(());
/// Each lives until its editor's patches are out.
static LINES: Mutex<Vec<Weak<Line>>> = Mutex::new(Vec::new());

/// Cuts a forked child off from the terminal, from signals, and from the job's pipes and folder.
pub fn become_helper(kept: &[RawFd]) {
    let _ = SigSet::all().thread_block();
    let _ = setsid();
    title::set(c"whyslow-helper");
    let _ = chdir("/");
    process::close_all_but(kept);
}

struct Pool {
    channel: Channel,
    threads: AtomicUsize,
    idle: AtomicUsize,
}

/// Carries out orders until whyslow closes its end. The calling thread must have no children.
pub(crate) fn serve(channel: Channel) {
    work(&Arc::new(Pool { channel, threads: AtomicUsize::new(1), idle: AtomicUsize::new(1) }));
}

pub fn serve_in_background(channel: Channel) {
    in_background(move || serve(channel));
}

pub fn exit_when_idle() -> ! {
    for line in LINES.lock().map(|lines| lines.clone()).unwrap_or_default() {
        while line.upgrade().inspect(|line| line.hang_up()).is_some() {
            thread::sleep(std::time::Duration::from_millis(1));
        }
    }
    let _no_more_steps = STEPS.write();
    process::exit_now(0)
}

fn open_line(socket: OwnedFd) {
    let line = Arc::new(Line(socket.into()));
    LINES.lock().iter_mut().for_each(|lines| lines.push(Arc::downgrade(&line)));
    in_background(move || editing::serve(&line));
}

pub(crate) fn in_background(task: impl FnOnce() + Send + 'static) -> bool {
    thread::Builder::new().stack_size(THREAD_STACK_BYTES).spawn(task).is_ok()
}

fn work(pool: &Arc<Pool>) {
    while let Some(order) = pool.channel.receive_order(open_line) {
        let _step = STEPS.read();
        let was_last_idle = pool.idle.fetch_sub(1, SeqCst) == 1;
        if was_last_idle && pool.threads.load(SeqCst) < MOST_THREADS {
            add_thread(pool);
        }
        // If the answer cannot be sent, whyslow has gone or has stopped waiting for it.
        step::sample(order, |outcome| _ = pool.channel.send_outcome(order.number, &outcome));
        pool.idle.fetch_add(1, SeqCst);
    }
}

fn add_thread(pool: &Arc<Pool>) {
    let shared = Arc::clone(pool);
    if in_background(move || work(&shared)) {
        pool.threads.fetch_add(1, SeqCst);
        pool.idle.fetch_add(1, SeqCst);
    }
}
