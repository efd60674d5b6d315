//! Folding and merging, on simulated jobs.

mod driver;
mod folding;
mod merging;
mod verdicts;
