//! Opening one perf event.

use std::io;
use std::os::fd::AsRawFd;

use perf_event::events::{Hardware, Software};
use perf_event::{Builder, Clock, Counter};
use perf_event_open_sys::bindings as abi;
use whyslow_metrics::Measurement;

use crate::agent::arch;
use crate::agent::events::Code;
use crate::sys::ring::close_on_exec;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    /// Forks, execs, exits, run times and mappings. It comes first so that a task is followed before it is sampled.
    SideBand,
    Clock,
    Faults,
    Misses,
    /// One of the user's events, with its index among them.
    Named(u8, Code),
}

impl Source {
    pub(crate) const SAMPLERS: [(Self, Measurement); 3] = [
        (Self::Clock, Measurement::CpuStacks),
        (Self::Faults, Measurement::FaultStacks),
        (Self::Misses, Measurement::CacheMisses),
    ];

    fn bit(self) -> u8 {
        match self {
            Self::SideBand => 0,
            Self::Clock => 1,
            Self::Faults => 2,
            Self::Misses => 3,
            Self::Named(index, _) => 4 + index,
        }
    }
}

/// The sources whose events a task has, its own or inherited.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Coverage(u8);

impl Coverage {
    pub(crate) fn has(self, source: Source) -> bool {
        self.0 & 1 << source.bit() != 0
    }

    pub(crate) fn set(&mut self, source: Source, covered: bool) {
        self.0 = self.0 & !(1 << source.bit()) | u8::from(covered) << source.bit();
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Settings {
    pub source: Source,
    /// In nanoseconds, faults or misses.
    pub period: u64,
    pub stack_bytes: usize,
    /// Each sample wakes whoever polls its ring.
    pub is_prompt: bool,
}

impl Settings {
    /// For finding out whether the source can be sampled.
    pub(crate) fn trial(source: Source) -> Self {
        Self { source, period: 1 << 30, stack_bytes: 512, is_prompt: false }
    }
}

pub(super) fn builder(tid: u32, cpu: Option<usize>) -> Builder<'static> {
    let mut builder = Builder::new().kind(Software::DUMMY).observe_pid(tid as i32);
    // Events that share a ring must share a clock.
    builder.clockid(Clock::MONOTONIC).sample_id_all(true);
    builder.attrs_mut().sample_type = (abi::PERF_SAMPLE_TID | abi::PERF_SAMPLE_TIME | abi::PERF_SAMPLE_ID).into();
    match cpu {
        Some(cpu) => builder.one_cpu(cpu),
        None => builder,
    }
}

pub(super) fn build(builder: Builder) -> io::Result<Counter> {
    let counter = builder.build()?;
    close_on_exec(counter.as_raw_fd());
    Ok(counter)
}

/// An event that records nothing and only owns a ring, so that the ring outlives the events that write to it.
pub(super) fn open_ring_owner(cpu: usize) -> io::Result<Counter> {
    let mut builder = builder(std::process::id(), Some(cpu));
    // Each wake-up interrupts the job, so only a prompt sample gives one.
    builder.wakeup_watermark(u32::MAX as usize);
    build(builder)
}

/// Opens an event that only counts: in the task, and in its future threads and children.
pub(crate) fn open_counter(code: Code, tid: u32, from_exec: bool) -> io::Result<Counter> {
    let mut builder = code.apply(builder(tid, None));
    builder.inherit(true).enabled(!from_exec).enable_on_exec(from_exec);
    build(builder)
}

/// Opens an event that the task's future threads and children inherit.
pub(crate) fn open(settings: Settings, tid: u32, cpu: Option<usize>) -> io::Result<Counter> {
    let mut builder = builder(tid, cpu);
    builder = match settings.source {
        Source::SideBand => builder.kind(Software::TASK_CLOCK),
        Source::Clock => builder.kind(Software::CPU_CLOCK),
        Source::Faults => builder.kind(Software::PAGE_FAULTS),
        Source::Misses => builder.kind(Hardware::CACHE_MISSES),
        Source::Named(_, code) => code.apply(builder),
    };
    builder.inherit(true).enabled(true);
    if settings.source == Source::SideBand {
        builder.task(true).comm(true).comm_exec(true).mmap(true).mmap2(true);
        // The count of each inherited event is then recorded when its task exits.
        builder.inherit_stat(true);
    } else {
        sample_stacks(&mut builder, settings.period, settings.stack_bytes);
        builder.wakeup_events(settings.is_prompt.into());
    }
    build(builder)
}

/// Opens a disabled clock event on one thread, for a ring of its own.
pub(super) fn open_clock(tid: u32, stack_bytes: usize) -> io::Result<Counter> {
    let mut builder = builder(tid, None).kind(Software::CPU_CLOCK);
    builder.wakeup_watermark(u32::MAX as usize);
    sample_stacks(&mut builder, u32::MAX.into(), stack_bytes);
    build(builder)
}

fn sample_stacks(builder: &mut Builder, period: u64, stack_bytes: usize) {
    builder.sample_period(period).sample_regs_user(arch::SAMPLED_REGISTERS).sample_stack_user(stack_bytes as u32);
    builder.attrs_mut().sample_type |= u64::from(abi::PERF_SAMPLE_REGS_USER | abi::PERF_SAMPLE_STACK_USER);
}
