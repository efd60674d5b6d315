//! Loops, and their lines.

use std::collections::BTreeSet;

use whyslow_metrics::Loop;
use whyslow_structure::{SampledLoops, Sources};
use whyslow_symbols::{LoopFinder, Namer};

use crate::build::{Built, SHAPES};

fn lines(built: &Built, name: &str) -> Loop {
    Loop { first_line: built.line(&format!("{name} first")), last_line: built.line(&format!("{name} last")) }
}

/// The depth, function and lines of each. The compiler may have made several copies.
fn loops_of(built: &Built, name: &str) -> BTreeSet<(usize, String, Loop)> {
    let (flow, mut sources) = (built.flow(name), Sources::new(&built.program));
    let located = flow.loops.iter().map(|each| (each.depth, sources.of_loop(&flow, each).unwrap()));
    located.map(|(depth, source)| (depth, source.function.name.clone(), source.lines)).collect()
}

#[test]
fn a_loop_has_its_own_lines_and_none_of_what_is_inlined_or_expanded() {
    for built in SHAPES.iter() {
        let nest = [(1, "outer"), (2, "inner")].map(|(depth, name)| (depth, "nest".to_owned(), lines(built, name)));
        assert_eq!(loops_of(built, "nest"), nest.into(), "{}", built.command);
        assert_eq!(
            loops_of(built, "host"),
            [(1, "repeat".to_owned(), lines(built, "repeat"))].into(),
            "{}",
            built.command
        );
        assert!(built.flow("dispatch").loops.is_empty() && built.flow("checked").loops.is_empty(), "{}", built.command);
    }
}

#[test]
fn a_sample_is_only_in_the_loops_of_its_own_frame() {
    for built in SHAPES.iter() {
        let (module, mut namer, mut finder) = (built.program.module(), Namer::default(), SampledLoops::default());
        let (mut nests, mut is_helper_seen) = (BTreeSet::new(), false);
        for instruction in &built.flow("nest").instructions {
            let mut lines = namer.lines(module);
            let own = lines.at(instruction.ip()).pop().unwrap().frame;
            let nest = finder.loops_at(module, instruction.ip(), &own, &mut lines);
            is_helper_seen |= own.line == Some(built.line("helper's line"));
            assert!(own.function.name == "nest" || nest.is_empty(), "{}", built.command);
            nests.insert(nest);
        }
        let (outer, inner) = (lines(built, "outer"), lines(built, "inner"));
        assert_eq!(nests, [vec![], vec![outer], vec![outer, inner]].into(), "{}", built.command);
        assert!(is_helper_seen);
    }
}

#[test]
fn rust_is_followed_through_its_matches_and_iterators() {
    for level in [0, 3] {
        let built = Built::new(&format!("rustc -g -C opt-level={level}"), "matches.rs");
        let flow = built.flow("matches::apply");
        assert!(!flow.has_unresolved_jumps && flow.blocks.iter().any(|block| block.successors.len() >= 5));
        let loops = loops_of(&built, "apply");
        let (_, function, lines) = loops.first().unwrap();
        assert_eq!((&**function, lines.first_line), ("matches::apply", built.line("first")));
        assert!((built.line("last")..=built.line("closing")).contains(&lines.last_line), "{lines}");

        let flows: Vec<_> = built.program.functions().iter().filter_map(|each| built.program.flow(each).ok()).collect();
        let unresolved: Vec<_> = flows.iter().filter(|flow| flow.has_unresolved_jumps).map(|flow| flow.entry).collect();
        assert!(flows.len() > 100 && unresolved.len() * 100 <= flows.len(), "{unresolved:x?}");
    }
}
