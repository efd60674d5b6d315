//! The MPI profiling layer (`layer/`, in C), and whyslow's side of the memory that it reports through.
//!
//! Each host has one [`Board`]. A process that is started with its [`environment`] takes a seat there if it calls
//! `MPI_Init`. A [`Collector`] tells the seated ranks how often to sample, and gathers what they have timed.
//!
//! Internal to whyslow: no part of this crate is a stable interface.

mod board;
mod collector;
mod layout;
mod preload;
mod sys;

pub use board::Board;
pub use collector::{CallSite, Collector, Harvest};
pub use preload::{Environment, environment};
