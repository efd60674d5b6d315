//! No file makes the analysis panic.

use std::sync::Arc;

use whyslow_structure::{Program, Sources};
use whyslow_symbols::Module;

use crate::build::{Built, SHAPES};

#[test]
fn damage_gives_errors() {
    let throws = Built::new("g++ -O2 -g", "throws.cc");
    let originals: Vec<_> =
        SHAPES.iter().chain([&throws; 4]).flat_map(|built| [&built.files["app"], &built.files["bare"]]).collect();
    let (mut random, mut followed, mut refused) = (fastrand::Rng::with_seed(1), 0, 0);
    for _ in 0..1500 {
        let mut image = originals[random.usize(..originals.len())].clone();
        for _ in 0..random.usize(1..120) {
            let (start, byte) = (random.usize(..image.len() - 8), [0, 0xff, random.u8(..)][random.usize(..3)]);
            image[start..][..[1, 1, 4, 8][random.usize(..4)]].fill(byte);
        }
        let Ok(module) = Module::from_memory("damaged", image) else { continue };
        let program = Program::new(Arc::new(module));
        let mut sources = Sources::new(&program);
        program.variable("sink");
        for function in program.functions() {
            program.is_entered_at(function.range.start.wrapping_add(1));
            let Ok(flow) = program.flow(function).inspect_err(|_| refused += 1) else { continue };
            followed += 1;
            assert_eq!(
                flow.blocks.iter().map(|block| block.instructions.len()).sum::<usize>(),
                flow.instructions.len()
            );
            flow.loops.iter().for_each(|each| drop(sources.of_loop(&flow, each)));
        }
    }
    assert!(followed > 1000 && refused > 1000, "{followed} {refused}");
}
