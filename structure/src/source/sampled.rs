//! The loops that samples are in.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use whyslow_metrics::{Frame, Loop};
use whyslow_symbols::{Lines, LoopFinder, Module};

use super::loop_lines::{SourceLoop, locate};
use crate::Program;

const MOST_MODULES: usize = 16;
const MOST_LOOPS: usize = 8192;
const DEEPEST_NEST: usize = 8;

/// For [`whyslow_symbols::Namer::with_loops`]. It reads only the functions that it is asked about.
#[derive(Default)]
pub struct SampledLoops {
    /// The latest to be used comes last.
    modules: Vec<Known>,
}

struct Known {
    program: Program,
    /// By their heads.
    loops: FxHashMap<u64, Option<SourceLoop>>,
}

impl LoopFinder for SampledLoops {
    fn loops_at(&mut self, module: &Arc<Module>, address: u64, own: &Frame, lines: &mut Lines) -> Vec<Loop> {
        let mut known = match self.modules.iter().position(|known| known.program.module() == module) {
            Some(index) => self.modules.remove(index),
            None => Known { program: Program::new(module.clone()), loops: FxHashMap::default() },
        };
        let loops = known.loops_at(address, own, lines);
        if self.modules.len() == MOST_MODULES {
            self.modules.remove(0);
        }
        self.modules.push(known);
        loops.unwrap_or_default()
    }
}

impl Known {
    fn loops_at(&mut self, address: u64, own: &Frame, lines: &mut Lines) -> Option<Vec<Loop>> {
        let flow = self.program.flow_of(self.program.part_at(address)?).ok()?;
        let (block, line) = (flow.block_at(address)?, own.line?);
        if self.loops.len() > MOST_LOOPS {
            self.loops.clear();
        }
        let mut nest: Vec<Loop> = Vec::new();
        for around in flow.loops.iter().filter(|each| each.body.binary_search(&block).is_ok()) {
            let source = self.loops.entry(around.head).or_insert_with(|| locate(&flow, around, lines)).as_ref();
            let is_own =
                |source: &&SourceLoop| source.function == own.function && Some(&source.file) == own.file.as_ref();
            nest.extend(source.filter(is_own).map(|source| source.lines).filter(|lines| lines.holds(line)));
        }
        // A compiler can make several loops of one.
        nest.dedup();
        nest.drain(..nest.len().saturating_sub(DEEPEST_NEST));
        Some(nest)
    }
}
