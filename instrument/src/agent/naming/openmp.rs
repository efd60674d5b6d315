//! What a stack says about an OpenMP thread. The runtimes ship stripped, so only their entry points have names.

use whyslow_metrics::{Function, Stack, Wait};

use super::classify::{Patterns, matches, runtime_functions};

const LIBRARIES: Patterns = &["libgomp", "libomp", "libiomp"];
/// Where the runtime is linked statically.
const PREFIXES: Patterns = &["GOMP_", "gomp_", "kmp", "omp_"];
/// The bodies of regions, as compilers name them.
const OUTLINED: Patterns = &["*._omp_fn", "*omp_outlined"];

/// What a thread waits for below each entry point; `None` is work. The first match counts.
#[rustfmt::skip]
const ENTRY_POINTS: &[(Option<Wait>, Patterns)] = &[
    (None, &["GOMP_loop_end_nowait", "GOMP_sections_end_nowait"]),
    (Some(Wait::Lock), &[
        "GOMP_critical_start", "GOMP_critical_name_start", "GOMP_atomic_start", "GOMP_ordered_start",
        "GOMP_doacross_wait", "GOMP_doacross_ull_wait", "*omp_set_lock", "*omp_set_nest_lock",
        "kmpc_critical", "kmpc_atomic", "kmpc_ordered", "kmpc_doacross_wait", "kmpc_set_lock", "kmpc_set_nest_lock",
    ]),
    (Some(Wait::Barrier), &[
        "GOMP_parallel", "GOMP_teams", "GOMP_barrier", "GOMP_loop_end", "GOMP_sections_end", "GOMP_single_copy",
        "GOMP_taskwait", "GOMP_taskgroup_end", "GOMP_taskloop", "GOMP_workshare_task_reduction_unregister",
        "kmpc_fork_", "kmpc_barrier", "kmpc_cancel_barrier", "kmpc_reduce", "kmpc_end_reduce", "kmpc_copyprivate",
        "kmpc_omp_taskwait", "kmpc_omp_wait_deps", "kmpc_end_taskgroup", "kmpc_taskloop",
    ]),
    (None, &["GOMP_", "kmpc_", "omp_"]),
];

/// What a waiting runtime asks of the C library. Anything else may be a tail call from a region's body.
const WAITING_CALLS: Patterns =
    &["sched_yield", "syscall", "*pthread_cond_", "*pthread_mutex_", "*futex", "*lll_", "*gettime", "mm_pause"];

fn is_openmp(function: &Function) -> bool {
    let file_name = function.module.rsplit('/').next().unwrap_or_default();
    function.runtime && (matches(file_name, LIBRARIES) || matches(&function.name, PREFIXES))
}

/// What a thread waits for, if it is waiting in the OpenMP runtime.
pub(super) fn wait(stack: &Stack) -> Option<Wait> {
    let functions: Vec<_> = runtime_functions(stack).collect();
    let (runtime, called) = functions.split_at(functions.iter().rposition(|function| is_openmp(function))? + 1);
    if called.first().is_some_and(|function| !matches(&function.name, WAITING_CALLS)) {
        return None;
    }
    let entry = |function: &&Function| ENTRY_POINTS.iter().find(|(_, names)| matches(&function.name, names));
    runtime.iter().rev().find_map(entry).map_or(Some(Wait::Barrier), |(wait, _)| *wait)
}

/// Whether the thread is in a parallel region, working or not.
pub(super) fn is_in_region(stack: &Stack) -> bool {
    let functions = || stack.frames().iter().map(|frame| &*frame.function);
    let is_region = |function: &Function| is_openmp(function) && !matches(&function.name, &["omp_get_"]);
    stack.own_depth().is_some() && functions().any(|function| is_region(function) || matches(&function.name, OUTLINED))
}

/// Whether the runtime started this thread.
pub(super) fn is_worker(stack: &Stack) -> bool {
    let mut outer = stack.frames().iter().map(|frame| &*frame.function).take_while(|function| function.runtime);
    !stack.is_truncated() && outer.any(is_openmp)
}

#[cfg(test)]
mod tests {
    use super::super::classify::tests::stack;
    use super::*;

    #[test]
    fn the_entry_point_decides() {
        let wait = |runtime| wait(&stack(&["main"], runtime));
        assert_eq!(wait(&["GOMP_parallel", "gomp_team_barrier_wait_end"]), Some(Wait::Barrier));
        assert_eq!(wait(&["__kmpc_critical", "__kmp_acquire_queuing_lock", "sched_yield"]), Some(Wait::Lock));
        assert_eq!(wait(&["GOMP_loop_end"]), Some(Wait::Barrier));
        assert_eq!(wait(&["GOMP_loop_end_nowait"]), None);
        assert_eq!(wait(&["GOMP_loop_dynamic_next"]), None);
        assert_eq!(wait(&["GOMP_parallel", "memset"]), None);
        assert_eq!(wait(&["sched_yield"]), None);
    }

    #[test]
    fn an_idle_worker_is_at_a_barrier_and_in_no_region() {
        let idle = stack(&[], &["start_thread", "gomp_thread_start", "gomp_barrier_wait_end"]);
        assert_eq!((wait(&idle), is_worker(&idle), is_in_region(&idle)), (Some(Wait::Barrier), true, false));
        assert!(is_in_region(&stack(&["main._omp_fn.0", "solve"], &[])));
        assert!(!is_in_region(&stack(&["main"], &["omp_get_wtime"])));
    }
}
