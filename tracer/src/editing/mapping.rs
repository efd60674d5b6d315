//! Having a held thread map memory.

use std::fs::File;
use std::os::unix::fs::FileExt;

use nix::libc::{self, MAP_ANONYMOUS, MAP_FIXED_NOREPLACE, MAP_NORESERVE, MAP_PRIVATE, PROT_READ, PROT_WRITE};
use nix::sys::ptrace;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use super::{Fault, Marker, Region, Usage, safety};
use crate::arch::{CALL_STUB, Call, Context};
use crate::step::{Held, Stop, read_memory};
use crate::sys::{process, tracing};
use crate::{maps, wire};

const NO_FILE: u64 = u64::MAX;

/// The calls are made from a stub in the unused end of the vDSO, which resumes the thread by itself if we are killed.
pub(super) fn map(held: &mut Held, regions: &[Region]) -> Result<(Vec<u64>, File), Fault> {
    let tid = held.tid;
    if safety::filters_of(tid)? > 0 {
        let child = process::fork(|| tracing::rehearse_mapping().into())?;
        if waitpid(child, None) != Ok(WaitStatus::Exited(child, 1)) {
            return safety::refuse("a seccomp filter forbids the calls that set up a probe");
        }
    }
    let memory = super::open_memory(tid.as_raw().cast_unsigned())?;
    let code = [CALL_STUB, Marker::FILE_NAME.as_bytes(), &[0]].concat();
    let (mut spare, zeros) = (vec![1; code.len()], vec![0; code.len()]);
    let vdso = maps::read(tid.as_raw().cast_unsigned())?.into_iter().find(|it| it.path.as_os_str() == "[vdso]");
    let stub = vdso.map(|vdso| vdso.range.end - code.len() as u64);
    let Some(stub) = stub.filter(|&stub| memory.read_exact_at(&mut spare, stub).is_ok() && spare == zeros) else {
        return safety::refuse("it has no spare code from which to set up a probe");
    };
    abort_restartable_sequence(tid)?;
    let context = Context::read(tid)?;
    let (sp, frame) = context.stub_frame();
    memory.write_all_at(&frame, sp)?;
    memory.write_all_at(&code, stub)?;

    let mut mask = None;
    let call = |number, arguments| {
        context.enter_stub(tid, stub, sp, &Call { number, arguments });
        for _entry_and_exit in 0..2 {
            super::checkpoint();
            run_to(held, Stop::Call, &mut mask)?;
        }
        let result = Context::read(tid)?.result();
        u64::try_from(result).map_err(|_| Fault::System(-result as i32))
    };
    let mapped = map_with(call, tid, stub + CALL_STUB.len() as u64, regions);
    context.write(tid);
    // Only from this kind of stop does the kernel restart the call that the thread was in.
    let _ = ptrace::interrupt(tid);
    let _ = run_to(held, Stop::Interrupt, &mut mask);
    mask.into_iter().for_each(|mask| tracing::set_signal_mask(tid, mask));
    memory.write_all_at(&zeros, stub)?;
    mapped
}

/// The kernel would do this as the thread resumed. Finding it in the stub, it would disarm the sequence instead.
fn abort_restartable_sequence(tid: Pid) -> Result<(), Fault> {
    let context = Context::read(tid)?;
    let abort_handler = || {
        let ([_cpu, descriptor], _) = wire::split(&read_memory(tid, tracing::rseq_area(tid)?, 16))?;
        let ([_version, start, length, abort], _) = wire::split(&read_memory(tid, descriptor, 32))?;
        (context.position().wrapping_sub(start) < length).then_some(abort)
    };
    abort_handler().into_iter().for_each(|abort| context.move_to(tid, abort));
    Ok(())
}

/// A signal that comes meanwhile is blocked, which puts it back in its queue. `mask` keeps the thread's own.
fn run_to(held: &mut Held, wanted: Stop, mask: &mut Option<u64>) -> Result<(), Fault> {
    loop {
        let signal = if let Stop::Signal(signal) = held.stop { signal } else { 0 };
        if signal != 0 {
            let current = tracing::signal_mask(held.tid)?;
            mask.get_or_insert(current);
            tracing::set_signal_mask(held.tid, current | 1 << (signal - 1));
        }
        tracing::run_to_call(held.tid, signal)?;
        let stop = process::peek_at(Some(held.tid), WaitPidFlag::empty()).ok().flatten();
        *held = stop.and_then(|(tid, change)| Held::of(tid, change)).ok_or(Fault::Gone)?;
        if held.stop == wanted || (wanted == Stop::Interrupt && held.stop == Stop::Other) {
            return Ok(());
        }
    }
}

fn map_with(
    mut call: impl FnMut(i64, [u64; 6]) -> Result<u64, Fault>,
    tid: Pid,
    name: u64,
    regions: &[Region],
) -> Result<(Vec<u64>, File), Fault> {
    let descriptor = call(libc::SYS_memfd_create, [name, libc::MFD_CLOEXEC.into(), 0, 0, 0, 0])?;
    let mut addresses = Vec::new();
    let mut map_all = || {
        let file = File::options().read(true).write(true).open(format!("/proc/{tid}/fd/{descriptor}"))?;
        for &Region { usage, size } in regions {
            let private = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
            let (wanted, access, flags, from) = match usage {
                Usage::Code(at) => (at, PROT_READ | libc::PROT_EXEC, private | MAP_FIXED_NOREPLACE, NO_FILE),
                Usage::Scratch => (0, PROT_READ | PROT_WRITE, private, NO_FILE),
                Usage::Shared => {
                    file.set_len(size).map(|()| (0, PROT_READ | PROT_WRITE, libc::MAP_SHARED, descriptor))?
                }
            };
            let address = call(libc::SYS_mmap, [wanted, size, access as u64, flags as u64, from, 0])?;
            addresses.push(address);
            if usage == Usage::Scratch {
                call(libc::SYS_madvise, [address, size, libc::MADV_WIPEONFORK as u64, 0, 0, 0])?;
            }
        }
        Ok(file)
    };
    let file: Result<File, Fault> = map_all();
    call(libc::SYS_close, [descriptor, 0, 0, 0, 0, 0])?;
    for (&address, region) in addresses.iter().zip(regions).filter(|_| file.is_err()) {
        call(libc::SYS_munmap, [address, region.size, 0, 0, 0, 0])?;
    }
    Ok((addresses, file?))
}
