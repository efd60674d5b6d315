//! Where functions, calls and loops are in the source.

mod loop_lines;
mod sampled;

use std::sync::Arc;

use whyslow_symbols::{Module, Namer};

pub use self::loop_lines::SourceLoop;
pub use self::sampled::SampledLoops;
use crate::{Flow, Loop, Program, Routine};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLine {
    pub file: Arc<str>,
    pub line: u32,
}

/// A program's debug information. It is apart from the [`Program`] because it cannot leave its thread.
pub struct Sources {
    module: Arc<Module>,
    namer: Namer,
}

impl Sources {
    pub fn new(program: &Program) -> Self {
        Self { module: program.module().clone(), namer: Namer::default() }
    }

    /// The line that the real function at `address` has reached: for inlined code, that of the call.
    pub fn line_at(&mut self, address: u64) -> Option<SourceLine> {
        let mut lines = self.namer.lines(&self.module);
        let frame = lines.are_known().then(|| lines.at(address))?.into_iter().next()?.frame;
        Some(SourceLine { file: frame.file?, line: frame.line? })
    }

    pub fn file_of(&mut self, function: &Routine) -> Option<Arc<str>> {
        self.line_at(function.range.start).map(|start| start.file)
    }

    /// Whether it is part of a system runtime, which may be linked into the program.
    pub fn is_runtime(&mut self, function: &Routine) -> bool {
        let positions = self.namer.lines(&self.module).at(function.range.start);
        positions.first().is_some_and(|real| real.frame.function.runtime)
    }

    /// The names of the functions whose inlined code is at `address`.
    pub fn inlined_at(&mut self, address: u64) -> Vec<String> {
        let positions = self.namer.lines(&self.module).at(address);
        positions.iter().skip(1).map(|inlined| inlined.frame.function.name.clone()).collect()
    }

    /// The function, real or inlined, that the loop is written in, and its lines there.
    pub fn of_loop(&mut self, flow: &Flow, of: &Loop) -> Option<SourceLoop> {
        loop_lines::locate(flow, of, &mut self.namer.lines(&self.module))
    }
}
