use std::collections::BTreeSet;

use whyslow_symbols::{AddressSpace, Namer, Unwinder};

use crate::harness::{Program, outline};

#[test]
fn every_linker_and_kind_of_executable_gives_the_same_stack() {
    let program = Program::build("gcc -O2 -g -fPIE -c $SRC/chain.c");
    for linker in ["bfd", "gold", "lld", "mold"] {
        for kind in ["-pie", "-no-pie", "-static", "-static-pie"] {
            // gold cannot make a static PIE.
            if (linker, kind) != ("gold", "-static-pie") {
                program.shell(&format!("gcc -fuse-ld={linker} {kind} chain.o -o app"));
                assert_eq!(
                    outline(&program.blocked_stack("")),
                    "main outer inner await_byte [read]",
                    "{linker} {kind}"
                );
            }
        }
    }
}

#[test]
fn every_instruction_unwinds_to_main_and_names_the_runtime_call() {
    let expected = [
        "main",
        "main turn",
        "main turn aligned",
        "main turn measure",
        "main turn measure [strlen]",
        "main turn search",
        "main turn search [strcspn]",
        "main turn tell_time",
        "main turn tell_time [clock_gettime]",
    ];
    for flags in ["", "-fno-plt", "-fuse-ld=lld", "-fuse-ld=mold", "-static", "-fcf-protection -Wl,-z,ibtplt"] {
        let program = Program::build(&format!("gcc -O2 -g {flags} $SRC/busy.c -o app"));
        let process = program.start("");
        let (space, mut unwinder, mut namer) = (process.space(), Unwinder::default(), Namer::default());
        let mut seen = BTreeSet::new();
        let steps =
            process.steps().map(|sample| namer.stack(&unwinder.unwind(&space, sample.registers, &sample.memory)));
        for stack in steps.skip_while(|stack| outline(stack) != "main turn").take(1500) {
            let outline = outline(&stack);
            // While it realigns the stack, a function keeps its frame address in a register that is not sampled.
            let is_realigning = outline == "... aligned";
            seen.extend((!is_realigning).then_some(outline));
        }
        assert_eq!(Vec::from_iter(seen), expected, "{flags}");
    }
}

#[test]
fn stale_return_addresses_in_an_array_are_not_taken_for_callers() {
    for compiler in ["gcc -O2", "gcc -O2 -static", "gcc -O2 -fno-omit-frame-pointer", "clang -O2", "gcc -O2 -fPIC"] {
        let program = Program::build(&format!("{compiler} $SRC/stale.c -o app"));
        for how in ["direct", "tail"] {
            assert_eq!(outline(&program.blocked_stack(how)), "main caller with_array leaf [read]", "{compiler} {how}");
        }
    }
}

#[test]
fn a_call_through_a_pointer_is_believed_only_if_no_other_fits() {
    let program = Program::build("gcc -O2 $SRC/stale.c -o app");
    assert_eq!(outline(&program.blocked_stack("pointer")), "main caller with_array leaf [read]");
    assert_eq!(outline(&program.blocked_stack("ambiguous")), "... with_array leaf [read]");
}

#[test]
fn code_with_frame_pointers_unwinds_without_the_register() {
    for flags in ["-O0", "-O2 -fno-omit-frame-pointer"] {
        let program = Program::build(&format!("gcc {flags} $SRC/chain.c -o app"));
        assert_eq!(outline(&program.blocked_stack("")), "main outer inner [read]");
    }
}

#[test]
fn debug_frame_serves_and_frame_pointers_alone_do_not() {
    let compile = "gcc -O2 -g -fno-asynchronous-unwind-tables -fno-omit-frame-pointer $SRC/chain.c -o app";
    let program = Program::build(compile);
    assert_eq!(outline(&program.blocked_stack("")), "main outer inner await_byte [read]");
    program.shell("objcopy --strip-debug app");
    assert_eq!(outline(&program.blocked_stack("")), "... inner [read]");
}

#[test]
fn signal_handlers_and_threads_reach_their_outermost_frames() {
    for flags in ["", "-static", "-O0"] {
        let program = Program::build(&format!("gcc -O2 {flags} -pthread $SRC/waits.c -o app"));
        assert_eq!(outline(&program.blocked_stack("signal")), "main interrupted handler [read]", "{flags}");
        let process = program.start("join");
        let outlines = process.threads().into_iter().map(|tid| outline(&process.blocked(tid).stack(&process.space())));
        assert_eq!(outlines.collect::<Vec<_>>(), ["main join [pthread_join]", "worker [read]"], "{flags}");
    }
}

#[test]
fn what_cannot_be_unwound_is_marked_with_the_reason() {
    let program = Program::build("gcc -O2 -pthread $SRC/waits.c -o app");
    assert_eq!(outline(&program.blocked_stack("generated")), "... [anonymous code] worker [read]");

    let process = program.start("recurse");
    let (mut sample, space) = (process.blocked(process.pid()), process.space());
    let deep = sample.stack(&space);
    assert!(deep.is_truncated() && (100..1000).contains(&deep.frames().len()));
    assert!(!sample.trace(&space).needs_more_stack() && !sample.trace(&space).left_known_code());
    assert!(sample.trace(&AddressSpace::default()).left_known_code());
    sample.memory.truncate(256);
    assert!(sample.trace(&space).needs_more_stack());
}

#[test]
fn traces_are_equal_across_processes() {
    let program = Program::build("gcc -O2 $SRC/chain.c -o app");
    let traces =
        [program.start(""), program.start("")].map(|process| process.blocked(process.pid()).trace(&process.space()));
    assert_eq!(traces[0], traces[1]);
}
