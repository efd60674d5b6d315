//! Every way into an instruction, and out of a function.

use whyslow_structure::{Callee, ExitKind, Routine, Undecodable};

use crate::build::{Built, SHAPES};

#[test]
fn every_label_in_a_jump_table_is_a_known_way_in() {
    for built in SHAPES.iter() {
        let targets = built.table_targets();
        assert!(targets.len() >= 15, "{}: {targets:x?}", built.command);
        for program in [&built.program, &built.stripped] {
            // A case that cannot be reached may have a label past the end.
            for (function, &target) in targets.iter().filter_map(|target| Some((program.at(*target)?, target))) {
                let flow = program.flow(function).unwrap();
                let context = format!("{}: {target:#x} in {}", built.command, function.name);
                assert!(program.is_entered_at(target), "{context}");
                // The label passes through the stack, where it is not followed.
                if built.command.starts_with("clang -O0") && function.range == built.function("interpret").range {
                    assert!(flow.has_unresolved_jumps, "{context}");
                    continue;
                }
                assert!(flow.is_entered_at(target) && !flow.has_unresolved_jumps, "{context}");
                assert!(flow.blocks[flow.block_at(target).unwrap()].is_reachable, "{context}");
            }
        }
    }
}

#[test]
fn straight_code_is_entered_only_at_its_start() {
    for built in SHAPES.iter() {
        let flow = built.flow("leaf");
        let entered: Vec<_> = flow.parts[0].clone().filter(|&address| built.program.is_entered_at(address)).collect();
        assert_eq!(entered, [flow.entry], "{}", built.command);
    }
}

fn assert_stripping_changes_no_flow(built: &Built) {
    let is_unwound = |function: &&Routine| built.program.module().function_at(function.range.start).is_some();
    for function in built.program.functions().iter().filter(is_unwound) {
        let bare = built.stripped.at(function.range.start).unwrap();
        let [named, bare] = [built.program.flow(function), built.stripped.flow(bare)].map(|flow| {
            let flow = flow.unwrap_or_else(|error| panic!("{}: {}: {error}", built.command, function.name));
            (flow.parts.clone(), flow.exits.clone(), flow.loops.clone(), flow.has_unresolved_jumps)
        });
        assert_eq!(named, bare, "{}: {}", built.command, function.name);
    }
}

#[test]
fn stripping_changes_no_flow() {
    SHAPES.iter().for_each(assert_stripping_changes_no_flow);
}

#[test]
fn a_cold_part_belongs_to_its_function() {
    for built in SHAPES.iter().filter(|built| built.command.starts_with("gcc -O2")) {
        let flow = built.flow("unlikely");
        let [own, cold] = &flow.parts[..] else { panic!("{}: {:x?}", built.command, flow.parts) };
        for program in [&built.program, &built.stripped] {
            assert_eq!(program.at(cold.start).unwrap().range, *own);
        }
        assert!(built.callees("unlikely").contains(&"complain".to_owned()));
        assert!(flow.exits.iter().all(|exit| exit.kind == ExitKind::Return));
    }
}

#[test]
fn tail_calls_are_exits_and_calls_of_the_dead_are_ends() {
    for built in SHAPES.iter() {
        if built.command.contains("-O2") {
            let kinds = |name| built.flow(name).exits.iter().map(|exit| exit.kind.clone()).collect::<Vec<_>>();
            assert_eq!(kinds("forward"), [ExitKind::TailCall(Callee::Local(built.function("leaf").range.start))]);
            assert_eq!(kinds("through"), [ExitKind::TailCall(Callee::Computed)]);
            assert!(!built.flow("through").has_unresolved_jumps);
        }
        let flow = built.flow("checked");
        let ends =
            flow.calls.iter().filter(|call| !call.returns).filter_map(|call| built.program.name_of(&call.callee));
        let mut ends: Vec<_> = ends.collect();
        ends.sort();
        assert_eq!(ends, ["die", "exit"], "{}", built.command);
    }
}

#[test]
fn a_handler_is_reached_by_its_landing_pad() {
    for command in ["g++ -O0", "g++ -O2", "clang++ -O0", "clang++ -O2"] {
        let built = Built::new(command, "throws.cc");
        let flow = built.flow("retry");
        assert!(!flow.landing_pads.is_empty() && !flow.has_unresolved_jumps, "{command}");
        assert!(flow.landing_pads.iter().all(|pad| built.stripped.is_entered_at(pad.address)), "{command}");
        let catch = flow.calls.iter().find(|call| call.callee == Callee::Import("__cxa_begin_catch".into())).unwrap();
        let handler = flow.block_at(catch.address).unwrap();
        assert!(flow.loops.iter().any(|each| each.body.contains(&handler)), "{command}");
        assert_stripping_changes_no_flow(&built);
    }
}

#[test]
fn what_cannot_be_known_is_said() {
    for command in ["gcc", "gcc -no-pie", "gcc -fuse-ld=lld -Wl,--pack-dyn-relocs=relr"] {
        let built = Built::new(command, "odd.s");
        let start = |name| built.function(name).range.start;
        let refusal = |name| built.program.flow(built.function(name)).unwrap_err();
        assert!(built.flow("computed").has_unresolved_jumps && built.flow("runs_on").has_unresolved_jumps);
        assert_eq!(refusal("garbled"), Undecodable::Invalid(start("garbled")));
        assert_eq!(refusal("overlapping"), Undecodable::Overlapping(start("overlapping") + 3));
        assert_eq!(refusal("endless"), Undecodable::NoBounds);
        assert!(built.program.is_entered_at(start("garbled") + 1));
        let entered = [2, 4, 6].map(|offset| built.program.is_entered_at(start("lender") + offset));
        assert_eq!(entered, [true, true, false], "{command}");
    }
}
