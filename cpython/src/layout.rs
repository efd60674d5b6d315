//! Where each release of CPython keeps what is read, on x86-64. These are `offsetof` in its internal headers, and do not
//! change within a minor release.

#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    pub minor: u8,
    /// In `_PyRuntime`.
    pub first_interpreter: u64,
    pub next_interpreter: u64,
    pub first_thread: u64,
    /// In a thread's state: its `pthread_t`.
    pub thread_id: u64,
    /// The pointers to follow from a thread's state to its innermost frame.
    pub current_frame: &'static [u64],
    pub frame: FrameLayout,
    pub code: CodeLayout,
    /// The sizes of the headers of an ASCII string, and of any other.
    pub string_headers: (u64, u64),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct FrameLayout {
    pub caller: u64,
    pub code: u64,
    pub instruction: u64,
    /// The byte that marks the frames which the interpreter pushes for itself.
    pub owner: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct CodeLayout {
    pub file: u64,
    /// The qualified one, where there is one.
    pub name: u64,
    pub line_table: u64,
    pub first_line: u64,
    /// Before 3.11 a frame has an index, and not a pointer into these.
    pub instructions: Option<u64>,
}

pub(crate) const NEXT_THREAD: u64 = 8;
pub(crate) const THREADS_INTERPRETER: u64 = 16;
pub(crate) const OBJECT_TYPE: u64 = 8;
/// Of a string, and of bytes.
pub(crate) const LENGTH: u64 = 16;
pub(crate) const STRING_STATE: u64 = 32;
pub(crate) const BYTES_CONTENT: u64 = 32;

const V3_9: Layout = Layout {
    minor: 9,
    first_interpreter: 32,
    next_interpreter: 0,
    first_thread: 8,
    thread_id: 176,
    current_frame: &[24],
    frame: FrameLayout { caller: 24, code: 32, instruction: 104, owner: None },
    code: CodeLayout { file: 104, name: 112, line_table: 120, first_line: 40, instructions: None },
    string_headers: (48, 72),
};
const V3_10: Layout = Layout { minor: 10, frame: FrameLayout { instruction: 96, ..V3_9.frame }, ..V3_9 };
const V3_11: Layout = Layout {
    minor: 11,
    first_interpreter: 40,
    first_thread: 16,
    thread_id: 152,
    current_frame: &[56, 8],
    frame: FrameLayout { caller: 48, code: 32, instruction: 56, owner: None },
    code: CodeLayout { file: 112, name: 128, line_table: 136, first_line: 72, instructions: Some(184) },
    ..V3_10
};
const V3_12: Layout = Layout {
    minor: 12,
    first_thread: 72,
    thread_id: 136,
    current_frame: &[56, 0],
    frame: FrameLayout { caller: 8, code: 0, instruction: 56, owner: Some(70) },
    code: CodeLayout { first_line: 68, instructions: Some(192), ..V3_11.code },
    string_headers: (40, 56),
    ..V3_11
};
const V3_13: Layout = Layout {
    minor: 13,
    first_interpreter: 632,
    next_interpreter: 7264,
    first_thread: 7344,
    thread_id: 152,
    current_frame: &[72],
    code: CodeLayout { instructions: Some(200), ..V3_12.code },
    ..V3_12
};
const V3_14: Layout = Layout {
    minor: 14,
    first_interpreter: 808,
    next_interpreter: 7272,
    frame: FrameLayout { owner: Some(74), ..V3_13.frame },
    code: CodeLayout { instructions: Some(208), ..V3_13.code },
    ..V3_13
};
const V3_15: Layout =
    Layout { minor: 15, first_interpreter: 936, next_interpreter: 7264, first_thread: 7336, thread_id: 176, ..V3_14 };

pub(crate) const LAYOUTS: [Layout; 7] = [V3_9, V3_10, V3_11, V3_12, V3_13, V3_14, V3_15];
