//! The calls that the stopper needs and nix lacks.

use std::ffi::CString;

use nix::errno::Errno;
use nix::libc;
use nix::unistd::Pid;

/// Lets a stopped tracee go, with the signal that it was about to receive: a real-time one too, or 0 for none.
pub(crate) fn detach(tid: Pid, signal: i32) -> Result<(), Errno> {
    // SAFETY: this request takes a number, and touches none of our memory.
    Errno::result(unsafe { libc::ptrace(libc::PTRACE_DETACH, tid.as_raw(), 0usize, signal as usize) }).map(drop)
}

/// The kernel's name for the protocol of the socket at a `/proc/PID/fd/N` path, such as `TCPv6` or `UNIX-STREAM`.
pub(crate) fn socket_protocol(path: &str) -> Option<String> {
    let path = CString::new(path).ok()?;
    let mut name = [0u8; 64];
    // SAFETY: both strings end in a NUL, and the kernel writes at most `name.len()` bytes.
    let length = unsafe {
        libc::getxattr(path.as_ptr(), c"system.sockprotoname".as_ptr(), name.as_mut_ptr().cast(), name.len())
    };
    let name = name.get(..usize::try_from(length).ok()?)?;
    Some(String::from_utf8_lossy(name).trim_end_matches('\0').to_owned())
}

/// False too where the kernel will not say.
pub(crate) fn shares_memory(one: Pid, other: Pid) -> bool {
    const KCMP_VM: usize = 1;
    // SAFETY: the call takes plain integers.
    unsafe { libc::syscall(libc::SYS_kcmp, one.as_raw(), other.as_raw(), KCMP_VM, 0usize, 0usize) == 0 }
}

pub(crate) fn has_capabilities(path: &str) -> bool {
    let Ok(path) = CString::new(path) else { return false };
    // SAFETY: both strings end in a NUL, and with no buffer the call only gives a length.
    unsafe { libc::getxattr(path.as_ptr(), c"security.capability".as_ptr(), std::ptr::null_mut(), 0) > 0 }
}

/// The address of a stopped tracee's `struct rseq`. Linux says since 5.13.
pub(crate) fn rseq_area(tid: Pid) -> Option<u64> {
    const PTRACE_GET_RSEQ_CONFIGURATION: libc::c_long = 0x420f;
    let mut address = 0u64;
    // SAFETY: the kernel writes no more of its answer than the size given, and the address is the first field.
    unsafe {
        libc::syscall(
            libc::SYS_ptrace,
            PTRACE_GET_RSEQ_CONFIGURATION,
            libc::c_long::from(tid.as_raw()),
            size_of::<u64>(),
            &raw mut address,
        )
    };
    (address != 0).then_some(address)
}

/// Resumes a tracee, with any signal or 0, until it enters or leaves a system call.
pub(crate) fn run_to_call(tid: Pid, signal: i32) -> Result<(), Errno> {
    // SAFETY: this request takes a number, and touches none of our memory.
    Errno::result(unsafe { libc::ptrace(libc::PTRACE_SYSCALL, tid.as_raw(), 0usize, signal as usize) }).map(drop)
}

pub(crate) fn signal_mask(tid: Pid) -> Result<u64, Errno> {
    let mut mask = 0u64;
    // SAFETY: the kernel writes the eight bytes that it is told of.
    Errno::result(unsafe { libc::ptrace(libc::PTRACE_GETSIGMASK, tid.as_raw(), 8usize, &raw mut mask) })?;
    Ok(mask)
}

pub(crate) fn set_signal_mask(tid: Pid, mask: u64) {
    // SAFETY: the kernel reads the eight bytes that it is told of.
    unsafe { libc::ptrace(libc::PTRACE_SETSIGMASK, tid.as_raw(), 8usize, &raw const mask) };
}

/// For a forked child: makes the calls that set up a probe, and says whether they all worked.
pub(crate) fn rehearse_mapping() -> bool {
    let _ = nix::sys::prctl::set_dumpable(false);
    // SAFETY: only memory and a descriptor that are made here are touched.
    unsafe {
        let map = |access, flags, file| libc::mmap(std::ptr::null_mut(), 1, libc::PROT_READ | access, flags, file, 0);
        let file = libc::memfd_create(c"".as_ptr(), libc::MFD_CLOEXEC);
        let code = map(libc::PROT_EXEC, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1);
        map(libc::PROT_WRITE, libc::MAP_SHARED, file) != libc::MAP_FAILED
            && libc::madvise(code, 1, libc::MADV_WIPEONFORK) == 0
            && libc::close(file) == 0
    }
}
