//! What a stack says about a thread in MPI. `whyslow_symbols` has given the entry point the standard's name.

use std::time::Duration;

use whyslow_metrics::{Slice, Stack, State, Wait};
use whyslow_symbols::is_mpi_library;

use super::classify::{Patterns, matches, runtime_functions};
use super::places::Place;

/// What a thread waits for below each entry point, less its `MPI_`; `None` is no wait of MPI's. The first match counts.
#[rustfmt::skip]
const ENTRY_POINTS: &[(Option<Wait>, Patterns)] = &[
    (None, &[
        "File_", "Wtime", "Wtick", "Pack", "Unpack", "Reduce_local", "Type_", "Alloc_mem", "Free_mem", "Group_", "Info_",
        "Op_", "T_",
    ]),
    (Some(Wait::Transfer), &["*_init", "Comm_idup"]),
    (Some(Wait::Sender), &[
        "Recv", "Mrecv", "Probe", "Mprobe", "Iprobe", "Improbe", "Sendrecv", "Wait", "Test", "Request_get_status",
        "Parrived", "Win_wait", "Win_test",
    ]),
    (Some(Wait::Receiver), &["Send", "Ssend", "Rsend", "Buffer_detach", "Win_start", "Win_complete"]),
    (Some(Wait::Collective), &[
        "Barrier", "Bcast", "Reduce", "Allreduce", "Scan", "Exscan", "Gather", "Allgather", "Scatter", "Alltoall",
        "Neighbor_", "Finalize", "Comm_create", "Comm_dup", "Comm_split", "Comm_disconnect", "Intercomm_",
        "Cart_create", "Cart_sub", "Graph_create", "Dist_graph_create", "Win_create", "Win_allocate", "Win_free",
        "Win_fence",
    ]),
];

/// What moves a message, and so waits for nobody.
const COPYING: Patterns = &["memcpy", "memmove", "mempcpy", "process_vm_", "opal_convertor_", "opal_generic_simple_"];
/// What polls or carries messages through the kernel.
#[rustfmt::skip]
const KERNEL_CALLS: Patterns = &[
    "poll", "ppoll", "epoll_", "select", "event_base_loop", "read", "write", "recv", "send", "process_vm_", "ioctl",
    "mca_btl_tcp", "uct_tcp", "ucs_event_set_wait", "ucs_socket",
];

/// The entry point that the job's own code called, less its `MPI_`.
pub(super) fn entry_point(stack: &Stack) -> Option<&str> {
    let mut names = runtime_functions(stack).map(|function| function.name.as_str());
    names.find_map(|name| name.strip_prefix("MPI_").or_else(|| name.strip_prefix("MPIX_")))
}

pub(super) fn is_starting(stack: &Stack) -> bool {
    entry_point(stack).is_some_and(|entry| matches!(entry, "Init" | "Init_thread"))
}

fn calls_any(stack: &Stack, patterns: Patterns) -> bool {
    runtime_functions(stack).any(|function| matches(&function.name, patterns))
}

/// What a thread waits for, if it is in MPI. `mpi_calls` refines this for each call site, and the consultant decides how
/// much of it some rank is late for.
pub(super) fn wait(stack: &Stack) -> Option<Wait> {
    let Some(entry) = entry_point(stack) else {
        let is_all_mpi =
            stack.own_depth().is_none() && runtime_functions(stack).any(|function| is_mpi_library(&function.module));
        // A thread that MPI has started for itself has nothing to do with the job's progress.
        return is_all_mpi.then_some(if stack.is_truncated() { Wait::Transfer } else { Wait::Sleep });
    };
    let listed = ENTRY_POINTS.iter().find(|(_, names)| matches(entry, names));
    let wait = listed.map_or(Some(Wait::Transfer), |(wait, _)| *wait)?;
    Some(if calls_any(stack, COPYING) { Wait::Transfer } else { wait })
}

pub(super) fn enters_kernel(stack: &Stack) -> bool {
    wait(stack).is_some() && calls_any(stack, KERNEL_CALLS)
}

fn is_in_mpi(slice: &Slice) -> bool {
    slice.state.wait().is_some_and(Wait::is_mpi)
}

fn total<'a>(slices: impl IntoIterator<Item = &'a Slice>) -> Duration {
    slices.into_iter().map(|slice| slice.time).sum()
}

/// One thread's system time in MPI. Once breakpoints have explained it they are switched off, so it is remembered.
#[derive(Default)]
pub(super) struct SystemTime {
    /// Where breakpoints last found it.
    found: Vec<Slice>,
    /// The part that it was then of all the thread's system time, and of its running time.
    shares: (f64, f64),
    /// The largest piece of the thread's system time in its latest batch.
    largest: Option<Slice>,
}

impl SystemTime {
    /// Takes in a batch's system time as breakpoints divided it. They look too seldom to explain all of each batch, so
    /// what they left is shared out here.
    pub(super) fn learn(&mut self, mut slices: Vec<Slice>, run: Duration) -> Vec<Slice> {
        let placed = || slices.iter().filter(|slice| is_placed(slice) && !slice.time.is_zero());
        if placed().next().is_some() {
            self.found = placed().filter(|slice| is_in_mpi(slice)).cloned().collect();
            let share = total(&self.found).div_duration_f64(total(placed()));
            self.shares = (share, share * total(&slices).as_secs_f64() / run.as_secs_f64().max(1e-9));
        }
        if let Some(rest) = slices.iter_mut().find(|slice| !is_placed(slice)).filter(|_| !self.found.is_empty()) {
            let moved = self.charge(&mut rest.time, run);
            rest.samples = (f64::from(rest.samples) * (1.0 - self.shares.0)) as u32;
            slices.extend(moved);
        }
        slices
    }

    /// Moves from `system` to those places as much as they had then. More than that is left to be looked into again.
    pub(super) fn charge(&self, system: &mut Duration, run: Duration) -> Vec<Slice> {
        const NOISE: f64 = 1.5;
        let explained = system.mul_f64(self.shares.0).min(run.mul_f64(self.shares.1 * NOISE));
        let weight = total(&self.found);
        let charge = |slice: &Slice| {
            let time = explained.mul_f64(slice.time.div_duration_f64(weight)).min(*system);
            *system -= time;
            Slice { time, samples: 0, ..slice.clone() }
        };
        self.found.iter().map(charge).collect()
    }

    pub(super) fn note(&mut self, system: &[Slice]) {
        let (inside, outside): (Vec<_>, Vec<_>) = system.iter().partition(|slice| is_in_mpi(slice));
        let most = if total(inside.iter().copied()) > total(outside.iter().copied()) { inside } else { outside };
        let largest = most.into_iter().filter(|slice| !slice.time.is_zero()).max_by_key(|slice| slice.time);
        self.largest = largest.cloned().or(self.largest.take());
    }

    /// Where the thread most likely is when it is in the kernel, if anything says.
    pub(super) fn place(&self) -> Option<Place> {
        let slice = self.largest.as_ref().filter(|slice| is_placed(slice))?;
        Some(Place { state: slice.state, stack: slice.stack.clone(), object: None })
    }
}

fn is_placed(slice: &Slice) -> bool {
    slice.state != State::Kernel || slice.stack.as_ref().is_some_and(|stack| !stack.frames().is_empty())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::super::classify::tests::stack;
    use super::super::places::placeless;
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn the_outermost_entry_point_decides() {
        let wait = |runtime| wait(&stack(&["main"], runtime));
        assert_eq!(wait(&["MPI_Sendrecv_replace", "PMPI_Send", "opal_progress"]), Some(Wait::Sender));
        assert_eq!(wait(&["MPI_Send", "sched_yield"]), Some(Wait::Receiver));
        assert_eq!(wait(&["MPI_Allreduce", "malloc"]), Some(Wait::Collective));
        assert_eq!(wait(&["MPI_Recv", "opal_progress", "__memcpy_chk"]), Some(Wait::Transfer));
        for entry in [&["MPI_Init"], &["MPI_Isend"], &["MPI_Recv_init"], &["MPI_Put"]] {
            assert_eq!(wait(entry), Some(Wait::Transfer), "{entry:?}");
        }
        for entry in [&["MPI_File_write_all"], &["MPI_Wtime"], &["MPI_Reduce_local"], &["memcpy"]] {
            assert_eq!(wait(entry), None, "{entry:?}");
        }
    }

    #[test]
    fn system_time_stays_in_mpi_only_as_far_as_it_was_found_there() {
        let copying = Slice {
            stack: Some(Arc::new(stack(&["main"], &["MPI_Recv", "process_vm_readv"]))),
            ..placeless(State::Spinning(Wait::Transfer), MS * 15)
        };
        let mut time = SystemTime::default();
        let own = Slice { stack: Some(Arc::new(stack(&["main"], &["stat"]))), ..placeless(State::Kernel, MS * 5) };
        let divided = time.learn(vec![copying, own, placeless(State::Kernel, MS * 20)], MS * 100);
        let is_near = |time: Duration, ms: f64| (time.div_duration_f64(MS) - ms).abs() < 0.1;
        assert!(is_near(total(divided.iter().filter(|slice| is_in_mpi(slice))), 30.0) && total(&divided) == MS * 40);
        let charged = |system: u32| total(&time.charge(&mut (MS * system), MS * 100));
        assert!(is_near(charged(20), 15.0) && is_near(charged(80), 45.0));
    }
}
