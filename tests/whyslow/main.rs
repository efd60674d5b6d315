//! Drives the real binary, as an ordinary user, on the programs in `tests/programs`.

mod answers;
mod attach;
mod back_end;
mod bad_input;
mod breakpoints;
mod causes;
mod commands;
mod compare;
mod events;
mod export;
mod harmless;
mod history;
mod hypotheses;
mod manual;
mod probe_reports;
mod probes;
mod pty;
mod query;
mod sandbox;
mod select;
mod signals;
mod stops;
mod structure;
mod trial;
mod tui;
