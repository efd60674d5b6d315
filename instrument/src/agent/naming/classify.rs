//! What the names of runtime functions say about a stack.

use whyslow_metrics::{Function, Stack, State, Wait};

use super::{mpi, openmp};

/// A name matches if it starts with the pattern, after any underscores or `<`. A leading `*` matches anywhere.
pub(super) type Patterns = &'static [&'static str];

const RUNNING: &[(State, Patterns)] = &[(
    State::Allocating,
    &[
        "malloc",
        "calloc",
        "realloc",
        "free",
        "cfree",
        "memalign",
        "posix_memalign",
        "aligned_alloc",
        "valloc",
        "*libc_malloc",
        "*libc_calloc",
        "*libc_realloc",
        "*libc_free",
        "*libc_memalign",
        "int_malloc",
        "int_free",
        "int_realloc",
        "sysmalloc",
        "tcache_",
        "operator new",
        "operator delete",
        "*__rust_alloc",
        "*__rust_dealloc",
        "*__rust_realloc",
        "*__rdl_",
        "alloc::alloc::alloc",
        "alloc::alloc::dealloc",
        "alloc::alloc::realloc",
        "je_",
        "rjem_",
        "tc_",
        "tcmalloc::",
        "mi_",
    ],
)];

/// Names that start like an allocator's and are not one.
const NOT_ALLOCATING: Patterns = &["freeaddrinfo", "freeifaddrs", "freelocale"];

/// Code that runs only to pass the time. The primitive above it, if there is one, says for what. Symbols put
/// `_mm_pause` below any tight loop round that instruction, which tells a lock's spinning from its quick path.
const SPINNING: Patterns = &[
    "mm_pause",
    "core::hint::spin_loop",
    "*lll_lock_wa",
    "*::lock_contended",
    "*::read_contended",
    "*::write_contended",
    "*Backoff::spin_heavy",
    "std::__detail::__atomic_spin",
];

const YIELDING: Patterns = &["sched_yield", "pthread_yield", "thrd_yield", "*::yield_now", "std::this_thread::yield"];

/// The futex calls of a contended lock, many of which return without blocking.
const FUTEX_CALLS: Patterns = &["*lll_lock_wa", "syscall"];

/// A scope waits for its threads by parking, but may have any of the user's code inlined into it.
const SCOPE: Patterns = &["std::thread::scope"];
const PARKING: Patterns = &["*::park"];

/// The modules, and the ends of the names, of what waits for another thread to finish its work.
const PYTHON_JOINS: [(&str, Patterns); 2] =
    [("threading.", &[".join", "._shutdown"]), ("concurrent.futures.", &[".result", ".wait", ".as_completed"])];

/// A kind of thing that threads wait on, through a futex or by spinning.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Primitive {
    pub wait: Wait,
    /// Of the eight bytes that hold the futex word, from the start of the thing. `None` if that is not known.
    offset: Option<u64>,
    names: Patterns,
}

impl Primitive {
    pub(super) fn is_glibc_condition(&self) -> bool {
        self.wait == Wait::Condition && self.offset.is_some()
    }

    pub(super) fn start(&self, futex: u64) -> u64 {
        self.offset.map_or(futex, |offset| (futex & !7).saturating_sub(offset))
    }
}

const PRIMITIVES: &[Primitive] = &[
    Primitive {
        wait: Wait::Join,
        offset: None,
        names: &[
            "*pthread_join",
            "*pthread_clockjoin",
            "*pthread_timedjoin",
            "thrd_join",
            "std::thread::join",
            "*JoinHandle",
            "*JoinInner",
        ],
    },
    Primitive { wait: Wait::Barrier, offset: Some(0), names: &["*pthread_barrier_wait"] },
    Primitive {
        wait: Wait::Barrier,
        offset: None,
        names: &["*barrier::Barrier", "std::barrier", "std::latch", "std::__tree_barrier"],
    },
    Primitive { wait: Wait::Lock, offset: Some(8), names: &["*pthread_rwlock_"] },
    Primitive {
        wait: Wait::Lock,
        offset: None,
        names: &[
            "*pthread_mutex_",
            "*lll_lock_wa",
            "mtx_",
            "*mutex::Mutex",
            "*futex::Mutex",
            "*rwlock::RwLock",
            "*futex::RwLock",
            "*once::Once",
            "pthread_once",
            "cxa_guard_acquire",
            "pthread_spin_lock",
        ],
    },
    Primitive { wait: Wait::Condition, offset: Some(40), names: &["*pthread_cond_", "cnd_"] },
    Primitive {
        wait: Wait::Condition,
        offset: None,
        names: &[
            "sem_",
            "*new_sem_wait",
            "*Condvar",
            "*::mpsc::",
            "*::mpmc::",
            "*::park",
            "std::__atomic_futex",
            "std::__atomic_wait",
        ],
    },
    Primitive { wait: Wait::Sleep, offset: None, names: &["*nanosleep"] },
];

pub(super) fn matches(name: &str, patterns: Patterns) -> bool {
    let bare = name.trim_start_matches(['_', '<']);
    patterns
        .iter()
        .any(|pattern| pattern.strip_prefix('*').map_or_else(|| bare.starts_with(pattern), |part| name.contains(part)))
}

/// The runtime's native frames below the job's own code, outermost first.
pub(super) fn runtime_functions(stack: &Stack) -> impl DoubleEndedIterator<Item = &Function> {
    let below = stack.frames().iter().skip(stack.own_depth().map_or(0, |depth| depth + 1));
    below.filter(|frame| !frame.is_python()).map(|frame| &*frame.function)
}

fn runtime_names(stack: &Stack) -> impl DoubleEndedIterator<Item = &str> {
    runtime_functions(stack).map(|function| function.name.as_str())
}

/// Whether a spinning thread is on its way into the kernel or out of it.
pub(super) fn spins_in_kernel(stack: &Stack) -> bool {
    runtime_names(stack).any(|name| matches(name, YIELDING) || matches(name, FUTEX_CALLS)) || mpi::enters_kernel(stack)
}

fn spinning_wait(stack: &Stack) -> Option<Wait> {
    let spins = || runtime_names(stack).any(|name| matches(name, SPINNING) || matches(name, YIELDING));
    openmp::wait(stack).or_else(|| spins().then(|| primitive(stack).map_or(Wait::Condition, |(wait, _)| wait)))
}

/// The state of a thread that runs this stack in user mode.
pub(super) fn running_state(stack: &Stack) -> State {
    let state = |name| RUNNING.iter().find(|(_, names)| matches(name, names) && !matches(name, NOT_ALLOCATING));
    let working = runtime_names(stack).find_map(state).map(|(state, _)| *state);
    let in_mpi = mpi::wait(stack).map(State::Spinning);
    in_mpi.or(working).or_else(|| spinning_wait(stack).map(State::Spinning)).unwrap_or(State::User)
}

/// Python builds every wait on a semaphore, so only its own frames tell a join or a lock from a condition.
pub(super) fn python_wait(stack: &Stack) -> Option<Wait> {
    let innermost = stack.frames().iter().rposition(|frame| frame.is_python())?;
    let (python, native) = stack.frames().split_at(innermost + 1);
    let library = || python.iter().rev().take_while(|frame| frame.function.runtime).map(|frame| &frame.function.name);
    let is_of = |name: &String, (module, ends): (&str, Patterns)| {
        name.starts_with(module) && ends.iter().any(|end| name.ends_with(end))
    };
    let is_waiting_module = |name: &String| {
        ["threading.", "queue.", "concurrent.", "multiprocessing."].iter().any(|it| name.starts_with(it))
    };
    // An extension's waits are its own business.
    let is_plain = native.first().is_some_and(|frame| frame.function.module.contains("/libc.so"));
    if library().any(|name| PYTHON_JOINS.iter().any(|join| is_of(name, *join))) {
        Some(Wait::Join)
    } else {
        (is_plain && !library().next().is_some_and(is_waiting_module)).then_some(Wait::Lock)
    }
}

/// What the code asked to wait on. A barrier may be built on a condition variable, so the outermost name decides
/// the kind of wait, and the innermost one where the futex lies.
pub(super) fn primitive(stack: &Stack) -> Option<(Wait, &'static Primitive)> {
    let primitive = |name| PRIMITIVES.iter().find(|primitive| matches(name, primitive.names));
    let (name, outer) = runtime_names(stack).find_map(|name| Some((name, primitive(name)?)))?;
    let ends_scope = matches(name, PARKING) && runtime_names(stack).any(|name| matches(name, SCOPE));
    Some((if ends_scope { Wait::Join } else { outer.wait }, runtime_names(stack).rev().find_map(primitive)?))
}

#[cfg(test)]
pub(super) mod tests {
    use std::sync::Arc;

    use whyslow_metrics::Frame;

    use super::*;

    pub(crate) fn stack(own: &[&str], runtime: &[&str]) -> Stack {
        let names = own.iter().map(|name| (name, false)).chain(runtime.iter().map(|name| (name, true)));
        let function =
            |(name, runtime): (&&str, _)| Arc::new(Function { name: name.to_string(), module: "m".into(), runtime });
        Stack::new(
            names.map(|name| Arc::new(Frame { function: function(name), file: None, line: None })).collect(),
            false,
        )
    }

    #[test]
    fn only_the_runtime_allocates() {
        assert_eq!(running_state(&stack(&["main"], &["strdup", "__libc_malloc", "libc.so.6+0x10"])), State::Allocating);
        assert_eq!(running_state(&stack(&["main", "free_list"], &["memcpy"])), State::User);
        assert_eq!(running_state(&stack(&["main"], &["freeaddrinfo"])), State::User);
    }

    #[test]
    fn spinning_is_waiting_and_taking_a_free_lock_is_not() {
        let state = |runtime| running_state(&stack(&["main"], runtime));
        assert_eq!(state(&["pthread_spin_lock", "_mm_pause"]), State::Spinning(Wait::Lock));
        assert_eq!(state(&["std::sys::sync::mutex::futex::Mutex::lock_contended"]), State::Spinning(Wait::Lock));
        assert_eq!(state(&["__sched_yield"]), State::Spinning(Wait::Condition));
        assert_eq!(state(&["pthread_mutex_lock"]), State::User);
    }

    #[test]
    fn the_outermost_primitive_decides_the_wait() {
        let wait = |runtime| primitive(&stack(&["main"], runtime)).map(|(wait, _)| wait);
        assert_eq!(wait(&["std::sync::barrier::Barrier::wait", "std::sync::Condvar::wait"]), Some(Wait::Barrier));
        assert_eq!(wait(&["std::sys::sync::mutex::futex::Mutex::lock_contended", "syscall"]), Some(Wait::Lock));
        assert_eq!(wait(&["std::thread::scoped::scope", "std::thread::park"]), Some(Wait::Join));
        assert_eq!(wait(&["std::thread::scoped::scope", "std::sync::Condvar::wait"]), Some(Wait::Condition));
        assert_eq!(wait(&["syscall"]), None);
    }

    #[test]
    fn both_futexes_of_a_condition_variable_give_its_start() {
        let (_, condition) = primitive(&stack(&["main"], &["pthread_cond_wait"])).unwrap();
        assert_eq!([0x1028, 0x102c].map(|futex| condition.start(futex)), [0x1000; 2]);
    }
}
