//! The code hierarchy: module, function, call path, loop and line.

use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

/// The module of code that a JIT has listed.
pub const GENERATED_CODE: &str = "[generated code]";
/// The name, and the module, of code that is in no file and no list.
pub const NAMELESS_CODE: &str = "[anonymous code]";

/// A function, known by its name and module so that it is the same in every process.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Function {
    /// Demangled, without parameters; `module+0xSTART` in stripped code.
    pub name: String,
    /// The path of the executable or library.
    pub module: String,
    /// Part of a system runtime (libc, Rust's std and the like), which the user cannot change.
    pub runtime: bool,
}

impl Function {
    /// Whether the name is a symbol and not an offset into stripped code.
    pub fn is_named(&self) -> bool {
        Self::is_symbol(&self.name)
    }

    /// As [`Self::is_named`], where only the name is at hand.
    pub fn is_symbol(name: &str) -> bool {
        !name.contains("+0x")
    }
}

impl Hash for Function {
    // The name alone nearly always tells functions apart, and module paths are long.
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// One call, real or inlined, at the line that it had reached.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub function: Arc<Function>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
}

impl Frame {
    /// A Python function's module is its source file.
    pub fn is_python(&self) -> bool {
        self.file.as_deref() == Some(&self.function.module)
    }
}

/// A loop, by the first and last lines of its function's source that it has code for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Loop {
    pub first_line: u32,
    pub last_line: u32,
}

impl Loop {
    pub fn holds(self, line: u32) -> bool {
        (self.first_line..=self.last_line).contains(&line)
    }
}

impl fmt::Display for Loop {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self { first_line, last_line } if first_line == last_line => write!(formatter, "loop at line {first_line}"),
            Self { first_line, last_line } => write!(formatter, "loop at lines {first_line} to {last_line}"),
        }
    }
}

/// A call path, outermost frame first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stack {
    fingerprint: u64,
    frames: Vec<Arc<Frame>>,
    truncated: bool,
    loops: Box<[Loop]>,
}

impl Stack {
    /// Whether a stack that comes from a file or another host is of a size that could have been measured.
    pub fn is_credible(frames: usize, loops: usize) -> bool {
        frames <= 1 << 14 && loops <= 64
    }

    /// `truncated` says that outer frames are missing.
    pub fn new(frames: Vec<Arc<Frame>>, truncated: bool) -> Self {
        Self { fingerprint: FxBuildHasher.hash_one((&frames, truncated)), frames, truncated, loops: Box::default() }
    }

    /// Says which loops of its function the own frame is in, outermost first.
    pub fn in_loops(mut self, loops: &[Loop]) -> Self {
        if !loops.is_empty() {
            self.fingerprint = FxBuildHasher.hash_one((self.fingerprint, loops));
            self.loops = loops.into();
        }
        self
    }

    /// The loops of its function that the own frame is known to be in, outermost first.
    pub fn own_loops(&self) -> &[Loop] {
        &self.loops
    }

    pub fn frames(&self) -> &[Arc<Frame>] {
        &self.frames
    }

    pub fn is_truncated(&self) -> bool {
        self.truncated
    }

    /// The index of the innermost frame outside the system runtimes: the code that the cost is charged to.
    pub fn own_depth(&self) -> Option<usize> {
        self.frames.iter().rposition(|frame| !frame.function.runtime)
    }

    pub fn own_frame(&self) -> Option<&Arc<Frame>> {
        self.own_depth().map(|depth| &self.frames[depth])
    }

    pub fn own_function(&self) -> Option<&Arc<Function>> {
        self.own_frame().map(|frame| &frame.function)
    }

    /// The runtime function that the job's own code called, such as `memcpy` or `fsync`.
    pub fn runtime_call(&self) -> Option<&Arc<Function>> {
        let below = &self.frames[self.own_depth()? + 1..];
        // A decorator's wrapper stands in front of the function that the user knows.
        let is_wrapper = |frame: &Frame| frame.is_python() && frame.function.name.contains("<locals>");
        below.iter().find(|frame| frame.function.is_named() && !is_wrapper(frame)).map(|frame| &frame.function)
    }

    pub fn passes_through(&self, function: &Arc<Function>) -> bool {
        self.frames.iter().any(|frame| frame.function == *function)
    }
}

impl Hash for Stack {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.fingerprint);
    }
}

pub fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
