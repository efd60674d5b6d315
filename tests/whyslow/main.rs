//! Drives the real binary, as an ordinary user, on the programs in `tests/programs`.

mod answers;
mod attach;
mod bad_input;
mod causes;
mod commands;
mod harmless;
mod hypotheses;
mod pty;
mod sandbox;
mod signals;
mod stops;
mod tui;
