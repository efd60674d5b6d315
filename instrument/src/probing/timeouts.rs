//! A pause starts the timeout of some calls afresh. So that they still expire, pauses come in bursts with rests between.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nix::libc;

use crate::agent::proc::{self, Blockage};

#[derive(Default)]
pub(super) struct Timeouts {
    /// Each timeout that a thread is waiting out, and when pauses began to keep it from expiring.
    held_up_since: BTreeMap<Duration, Duration>,
    last_pause: Duration,
}

impl Timeouts {
    pub(super) fn before_pauses(&mut self, now: Duration, running: BTreeSet<Duration>) {
        let rest = now.saturating_sub(self.last_pause);
        let since = |timeout| self.held_up_since.get(&timeout).copied().filter(|_| rest <= timeout).unwrap_or(now);
        self.held_up_since = running.into_iter().map(|timeout| (timeout, since(timeout))).collect();
    }

    /// How long there must be no pause: long enough for any timeout that has been held up for its own length.
    pub(super) fn after_pauses(&mut self, now: Duration) -> Duration {
        self.last_pause = now;
        let overdue = self.held_up_since.iter().rfind(|&(&timeout, &since)| now.saturating_sub(since) >= timeout);
        overdue.map(|(&timeout, _)| timeout).unwrap_or_default()
    }
}

/// The timeout that a pause of this thread would start afresh. The kernel keeps the deadlines of sleeps, polls and futexes.
pub(super) fn at_stake(pid: u32, tid: u32) -> Option<Duration> {
    timeout_of(tid, &proc::read(format!("/proc/{pid}/task/{tid}/syscall")).ok()?)
}

fn timeout_of(tid: u32, blockage: &[u8]) -> Option<Duration> {
    let call = Blockage::parse(blockage)?.call?;
    let milliseconds = |index: usize| u64::try_from(call.arguments[index] as i32).ok().map(Duration::from_millis);
    let timespec = |index: usize| {
        let mut buffer = [0; 16];
        let &[seconds, nanoseconds] = proc::memory(tid, call.arguments[index], &mut buffer).as_chunks().0 else {
            return None;
        };
        Duration::from_secs(u64::from_ne_bytes(seconds))
            .checked_add(Duration::from_nanos(u64::from_ne_bytes(nanoseconds)))
    };
    match call.number {
        #[cfg(target_arch = "x86_64")]
        libc::SYS_epoll_wait => milliseconds(3),
        libc::SYS_epoll_pwait => milliseconds(3),
        libc::SYS_rt_sigtimedwait => timespec(2),
        libc::SYS_epoll_pwait2 | libc::SYS_semtimedop => timespec(3),
        libc::SYS_io_getevents => timespec(4),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Write, pipe};
    use std::time::Instant;

    use super::*;

    #[test]
    fn every_timeout_gets_a_rest_in_which_to_expire() {
        let (mut random, ms) = (fastrand::Rng::with_seed(1), Duration::from_millis);
        let lengths = [ms(50), ms(700), ms(60_000)];
        let (mut timeouts, mut now, mut expired_at) = (Timeouts::default(), ms(0), [ms(0); 3]);
        let mut windows = 0;
        while now < ms(600_000) {
            timeouts.before_pauses(now, lengths.into());
            now += ms(random.u64(1..300));
            let rest = timeouts.after_pauses(now) + ms(random.u64(1..200));
            for (length, at) in lengths.into_iter().zip(&mut expired_at) {
                assert!(now - *at <= length + ms(1500), "{length:?} at {now:?}");
                *at = if rest > length { now + rest } else { *at };
            }
            (now, windows) = (now + rest, windows + 1);
        }
        assert!(windows > 300, "{windows}");
    }

    #[test]
    fn the_timeout_of_a_waiting_thread_is_read() {
        let (reader, mut writer) = pipe().unwrap();
        let poller = nix::sys::epoll::Epoll::new(nix::sys::epoll::EpollCreateFlags::EPOLL_CLOEXEC).unwrap();
        let mut events = [nix::sys::epoll::EpollEvent::new(nix::sys::epoll::EpollFlags::EPOLLIN, 0)];
        poller.add(&reader, events[0]).unwrap();
        let waiter = std::thread::spawn(move || poller.wait(&mut events, 65_432u16));
        let (pid, deadline) = (std::process::id(), Instant::now() + Duration::from_secs(60));
        let mut threads = std::iter::repeat_with(|| proc::numbered_entries("/proc/self/task")).flatten();
        let is_waiter = |tid| at_stake(pid, tid) == Some(Duration::from_millis(65_432));
        assert!(threads.by_ref().take_while(|_| Instant::now() < deadline).any(is_waiter));
        writer.write_all(b".").unwrap();
        waiter.join().unwrap().unwrap();
    }

    #[test]
    fn timeouts_are_read_from_registers_and_from_memory() {
        let timespec = std::hint::black_box([2u64, 500]);
        let read = |call: i64, third: usize, fourth: i64| {
            timeout_of(std::process::id(), format!("{call} 0x3 0x0 {third:#x} {fourth:#x} 0x0 0x0 0x1 0x1").as_bytes())
        };
        assert_eq!(read(libc::SYS_epoll_pwait, 1, 700), Some(Duration::from_millis(700)));
        assert_eq!(
            read(libc::SYS_rt_sigtimedwait, timespec.as_ptr().expose_provenance(), 8),
            Some(Duration::new(2, 500))
        );
        let endless = [read(libc::SYS_epoll_pwait, 1, -1), read(libc::SYS_rt_sigtimedwait, 0, 8)];
        assert_eq!((endless, read(libc::SYS_futex, 1, 700)), ([None; 2], None));
    }
}
