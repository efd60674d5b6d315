//! The search, run against simulated jobs whose true answers are known.

mod accuracy;
mod blame;
mod budget;
mod driver;
mod gain;
mod history;
mod own_hypotheses;
mod probes;
mod ranks;
mod steering;
mod verdicts;
