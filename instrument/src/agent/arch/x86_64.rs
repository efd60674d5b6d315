use nix::libc::*;
use whyslow_symbols::Registers;

use super::{CallRegisters, Transfer};
use crate::agent::proc::u64_at;
use crate::agent::waits::Call;

pub(crate) const IS_KNOWN: bool = true;

/// BP, SP and IP, in the kernel's `perf_event_x86_regs`.
pub(crate) const SAMPLED_REGISTERS: u64 = 0b111 << 6;

pub(crate) fn registers([bp, sp, ip]: [u64; 3]) -> Registers {
    Registers { ip, sp, bp: Some(bp) }
}

const SYS_IO_PGETEVENTS: i64 = 333;
const SYS_FUTEX_WAITV: i64 = 449;

#[allow(non_upper_case_globals, reason = "these are libc's names")]
pub(crate) fn call(number: i64, arguments: [u64; 6]) -> Call {
    let [first, second, third, ..] = arguments;
    let (fd, count) = (first as u32, second as usize);
    match number {
        SYS_read | SYS_readv | SYS_pread64 | SYS_preadv | SYS_preadv2 | SYS_recvfrom | SYS_recvmsg | SYS_recvmmsg
        | SYS_write | SYS_writev | SYS_pwrite64 | SYS_pwritev | SYS_pwritev2 | SYS_sendto | SYS_sendmsg
        | SYS_sendmmsg | SYS_accept | SYS_accept4 | SYS_connect | SYS_ioctl | SYS_sendfile | SYS_vmsplice | SYS_tee
        | SYS_fsync | SYS_fdatasync | SYS_sync_file_range | SYS_syncfs | SYS_fallocate | SYS_ftruncate | SYS_fstat
        | SYS_getdents | SYS_getdents64 | SYS_readahead | SYS_fadvise64 | SYS_fchmod | SYS_fchown | SYS_lseek => {
            Call::Transfer { fd }
        }
        SYS_splice | SYS_copy_file_range => Call::Splice { from: fd, to: third as u32 },
        SYS_open | SYS_creat | SYS_stat | SYS_lstat | SYS_access | SYS_unlink | SYS_rename | SYS_mkdir | SYS_rmdir
        | SYS_truncate | SYS_readlink | SYS_link | SYS_chmod | SYS_chown | SYS_statfs | SYS_execve => {
            Call::Path { folder: AT_FDCWD, address: first }
        }
        SYS_openat | SYS_openat2 | SYS_newfstatat | SYS_statx | SYS_faccessat | SYS_faccessat2 | SYS_unlinkat
        | SYS_renameat | SYS_renameat2 | SYS_mkdirat | SYS_readlinkat | SYS_linkat | SYS_fchmodat | SYS_fchownat => {
            Call::Path { folder: first as i32, address: second }
        }
        SYS_sync | SYS_msync | SYS_io_getevents | SYS_IO_PGETEVENTS | SYS_io_submit | SYS_io_uring_enter => {
            Call::Storage
        }
        SYS_flock => Call::FileLock { fd },
        SYS_fcntl if matches!(second as i32, F_SETLKW | F_OFD_SETLKW) => Call::FileLock { fd },
        SYS_poll | SYS_ppoll => Call::Poll { address: first, count },
        SYS_select | SYS_pselect6 => Call::Select { count: fd as usize, sets: [second, third] },
        SYS_epoll_wait | SYS_epoll_pwait | SYS_epoll_pwait2 => Call::Epoll { fd },
        SYS_nanosleep | SYS_clock_nanosleep => Call::Sleep,
        SYS_pause | SYS_rt_sigsuspend | SYS_rt_sigtimedwait => Call::Signal,
        SYS_wait4 => Call::Child { pid: u32::try_from(first as i32).ok().filter(|&pid| pid > 0) },
        SYS_waitid => Call::Child { pid: (fd == P_PID).then_some(second as u32) },
        SYS_vfork | SYS_clone | SYS_clone3 => Call::Child { pid: None },
        SYS_futex => Call::Futex { address: first, operation: second as i32, expected: third as u32 },
        SYS_FUTEX_WAITV | SYS_semop | SYS_semtimedop | SYS_msgrcv | SYS_msgsnd | SYS_mq_timedreceive => Call::Condition,
        SYS_restart_syscall => Call::Restarted,
        _ => Call::Other,
    }
}

/// AX, CX, DX, SI and DI, the [`SAMPLED_REGISTERS`], and then R8 and R9.
pub(crate) const CALL_REGISTERS: u64 = 0b11_1101 | SAMPLED_REGISTERS | 0b11 << 16;

impl CallRegisters {
    pub(crate) fn read(at: impl Fn(usize) -> Option<u64>) -> Option<Self> {
        let frame = registers([at(5)?, at(6)?, at(7)?]);
        let (arguments, later_arguments) = ([at(4)?, at(3)?, at(2)?], [at(1)?, at(8)?, at(9)?]);
        Some(Self { frame, arguments, later_arguments, accumulator: at(0)?.cast_signed() })
    }

    /// An integer or pointer, at the entry of a function. From the seventh on they follow the return address.
    pub(crate) fn argument(&self, index: usize, stack: &[u8]) -> Option<u64> {
        let in_register = self.arguments.iter().chain(&self.later_arguments).nth(index);
        in_register.copied().or_else(|| u64_at(stack, 8 * (index - 5)))
    }
}

pub(crate) const SYSTEM_CALL: [u8; 2] = [0x0f, 0x05];

/// The number that the code just `before` a system call seems to give it. It is a guess, as nothing is decoded.
pub(crate) fn apparent_number(before: &[u8]) -> Option<i64> {
    const REACH: usize = 24;
    (before.len().saturating_sub(REACH)..before.len()).rev().find_map(|start| match before[start..] {
        // mov eax, number
        [0xb8, low, high @ (0 | 1), 0, 0, ..] => Some(u16::from_le_bytes([low, high]).into()),
        // xor eax, eax
        [0x31, 0xc0, ..] => Some(0),
        _ => None,
    })
}

/// The calls in which system time usually goes, likeliest first.
pub(crate) const USUAL_CALLS: &[i64] = &[
    SYS_write,
    SYS_read,
    SYS_process_vm_readv,
    SYS_pwrite64,
    SYS_pread64,
    SYS_munmap,
    SYS_mmap,
    SYS_writev,
    SYS_sendto,
    SYS_recvfrom,
    SYS_newfstatat,
    SYS_openat,
    SYS_close,
    SYS_getdents64,
    SYS_brk,
    SYS_madvise,
    SYS_mremap,
    SYS_lseek,
    SYS_statx,
    SYS_fsync,
    SYS_fdatasync,
    SYS_readv,
    SYS_sendmsg,
    SYS_recvmsg,
    SYS_unlink,
    SYS_unlinkat,
    SYS_copy_file_range,
    SYS_epoll_wait,
    SYS_poll,
    SYS_clone,
];

#[allow(non_upper_case_globals, reason = "these are libc's names")]
pub(crate) fn transfer(number: i64) -> Option<Transfer> {
    let writes = match number {
        SYS_write | SYS_pwrite64 | SYS_writev | SYS_pwritev | SYS_pwritev2 | SYS_sendto | SYS_sendmsg => true,
        SYS_read | SYS_pread64 | SYS_readv | SYS_preadv | SYS_preadv2 | SYS_recvfrom | SYS_recvmsg => false,
        _ => return None,
    };
    Some(Transfer {
        writes,
        has_length: matches!(number, SYS_write | SYS_pwrite64 | SYS_sendto | SYS_read | SYS_pread64 | SYS_recvfrom),
        is_counted: !matches!(number, SYS_sendto | SYS_sendmsg | SYS_recvfrom | SYS_recvmsg),
    })
}
