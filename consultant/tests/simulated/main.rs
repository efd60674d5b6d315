//! The search, run against simulated jobs whose true answers are known.

mod accuracy;
mod blame;
mod budget;
mod driver;
mod own_hypotheses;
mod gain;
mod verdicts;
