//! What a finder of loops, which works on machine code, needs from naming and gives to it.

use std::sync::Arc;

use whyslow_metrics::{Frame, Loop};

use super::names::Names;
use crate::Module;

pub trait LoopFinder {
    /// The loops of `own`'s function round `address`, outermost first. `own` is one of the frames at `address`.
    fn loops_at(&mut self, module: &Arc<Module>, address: u64, own: &Frame, lines: &mut Lines) -> Vec<Loop>;
}

/// A frame, and where its function begins in the source.
pub struct Position {
    pub frame: Frame,
    pub declared_at: Option<u32>,
}

/// The debug information of one module.
pub struct Lines<'a> {
    pub(super) module: &'a Module,
    pub(super) names: &'a mut Names,
}

impl Lines<'_> {
    pub fn are_known(&self) -> bool {
        self.names.has_lines()
    }

    /// The real function at `address`, then those inlined into it.
    pub fn at(&mut self, address: u64) -> Vec<Position> {
        self.names.positions(self.module, address)
    }
}
