//! Calls that never return. What follows one belongs to some other path, and would otherwise make false loops.

use iced_x86::FlowControl;

use super::Callee;
use super::listing::{Listing, falls_through, is_call, is_padding, jump_target};
use crate::Program;

/// Functions that only report a failure are small.
const LARGEST_EXAMINED: u64 = 2048;
const NAMES: &[&str] = &[
    "abort",
    "exit",
    "_exit",
    "_Exit",
    "quick_exit",
    "err",
    "errx",
    "verr",
    "verrx",
    "longjmp",
    "_longjmp",
    "siglongjmp",
    "__longjmp_chk",
    "pthread_exit",
    "thrd_exit",
    "__pthread_unwind_next",
    "__assert_fail",
    "__assert_perror_fail",
    "__stack_chk_fail",
    "__chk_fail",
    "__libc_start_main",
    "__cxa_throw",
    "__cxa_rethrow",
    "__cxa_bad_cast",
    "__cxa_bad_typeid",
    "__cxa_call_terminate",
    "__cxa_call_unexpected",
    "__cxa_throw_bad_array_new_length",
    "_Unwind_Resume",
    "_ZSt9terminatev",
    "_gfortran_stop_string",
    "_gfortran_stop_numeric",
    "_gfortran_error_stop_string",
    "_gfortran_error_stop_numeric",
    "_gfortran_os_error_at",
    "_gfortran_runtime_error",
    "_gfortran_runtime_error_at",
];

pub(super) fn never_returns(program: &Program, callee: &Callee) -> bool {
    match callee {
        Callee::Import(name) => NAMES.contains(&&**name) || (name.starts_with("_ZSt") && name.contains("__throw_")),
        Callee::Local(address) => program.dead_ends.get_or_insert_with(*address, || has_no_way_out(program, *address)),
        Callee::Computed => false,
    }
}

fn has_no_way_out(program: &Program, address: u64) -> bool {
    let part = program.part_at(address).filter(|part| part.end - part.start <= LARGEST_EXAMINED);
    let Some(listing) = part.and_then(|part| Listing::of(program.module(), part).ok()) else { return false };
    let leaves = listing.instructions.iter().any(|each| {
        matches!(each.flow_control(), FlowControl::Return | FlowControl::IndirectBranch)
            || jump_target(each).is_some_and(|target| !listing.contains(target))
    });
    let last = listing.instructions.iter().rfind(|each| !is_padding(each));
    !leaves && last.is_some_and(|last| is_call(last) || !falls_through(last))
}
