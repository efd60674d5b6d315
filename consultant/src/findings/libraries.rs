//! Tells a Python function's time in the interpreter from its time in native libraries.

use whyslow_metrics::Stack;

use super::place::Spot;
use crate::sketch::ranked;
use crate::view::LibraryShare;

const LEAST_SHARE: f64 = 0.05;
const MOST_PARTS: usize = 4;

/// Empty unless most of the cost is under Python functions.
pub(super) fn beneath_python(spots: &[Spot]) -> Vec<LibraryShare> {
    let stacks = spots.iter().filter_map(|spot| Some((spot.stack?, spot.weight)));
    let in_python = stacks.filter(|(stack, _)| stack.own_frame().is_some_and(|frame| frame.is_python()));
    let parts = ranked(in_python.map(|(stack, weight)| (library(stack), weight)));
    let total: f64 = parts.iter().map(|(_, weight)| weight).sum();
    if total <= spots.iter().map(|spot| spot.weight).sum::<f64>() / 2.0 {
        return Vec::new();
    }
    let share =
        |(name, weight): (Option<&str>, f64)| LibraryShare { library: name.map(Into::into), share: weight / total };
    parts.into_iter().map(share).filter(|part| part.share >= LEAST_SHARE).take(MOST_PARTS).collect()
}

/// The package or library that the Python code called.
fn library(stack: &Stack) -> Option<&str> {
    let path = &stack.frames().iter().find(|frame| !frame.is_python())?.function.module;
    let in_package = path.rsplit_once("-packages/").map(|(_, rest)| rest);
    let name = in_package.or(path.rsplit('/').next())?.split(['/', '.']).next()?;
    // The interpreter's own copying and clearing of memory are part of its work.
    (!["python", "libpython"].iter().any(|start| name.starts_with(start)) && name != "libc").then_some(name)
}
