//! Making the calling thread wake when it asked to.

use nix::libc;

/// A late wake-up is not random: it comes with one of the job's own timers, or just as a thread of the job blocks.
/// So this removes the timer slack, and asks for the shortest time slice, which from Linux 6.12 lets a waking thread
/// run at once. Neither needs a privilege, and a refusal costs only precision.
pub(crate) fn wake_punctually() {
    let _ = nix::sys::prctl::set_timerslack(1);
    let size = size_of::<libc::sched_attr>();
    // SAFETY: the structure holds only integers, so zeroes are valid, and each call stays within its stated size.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        let known = libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0;
        if known && attributes.sched_policy == libc::SCHED_OTHER as u32 {
            attributes.sched_runtime = 100_000;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}
