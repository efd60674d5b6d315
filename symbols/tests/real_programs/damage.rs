//! Files that change, vanish or make no sense.

use std::fs;

use whyslow_symbols::{Error, Module, Namer, Registers, Unwinder};

use crate::harness::{Program, hex, open, outline};

const BUILD: &str = "gcc -O2 -g $SRC/chain.c -o app";

#[test]
fn a_deleted_and_rebuilt_program_keeps_its_old_names() {
    let program = Program::build(BUILD);
    let process = program.start("");
    let space = process.space();
    program.shell(&format!("rm app && {BUILD} -Douter=renamed"));
    assert_eq!(outline(&process.blocked(process.pid()).stack(&space)), "main outer inner await_byte [read]");
}

#[test]
fn a_program_overwritten_in_place_loses_its_names_and_is_reported() {
    for overwrite in ["cat other > app", ": > app"] {
        let program = Program::build(&format!("{BUILD} && gcc -O2 -g -Dinner=other $SRC/chain.c -o other"));
        let process = program.start("");
        let trace = process.blocked(process.pid()).trace(&process.space());
        drop(process);
        program.shell(overwrite);
        let mut namer = Namer::default();
        assert!(namer.stack(&trace).frames().iter().all(|frame| frame.function.runtime || !frame.function.is_named()));
        let [problem] = &namer.take_problems()[..] else { panic!("one problem expected") };
        assert!(problem.sentence.contains("/app") && problem.sentence.contains("overwritten"), "{problem:?}");
    }
}

#[test]
fn other_files_are_refused_with_the_reason() {
    assert!(matches!(Module::from_memory("script", b"#!/bin/sh\n".to_vec()), Err(Error::Foreign)));
    let half = fs::read(Program::build(BUILD).path("app")).unwrap()[..4096].to_vec();
    assert!(matches!(Module::from_memory("half", half), Err(Error::Damaged(_))));
}

/// The file offsets of each section of `app` whose name has `part`.
fn sections(program: &Program, part: &str) -> Vec<std::ops::Range<usize>> {
    let table = program.shell("objdump -h app");
    let rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
    let rows =
        rows.filter(|row| row.len() == 7 && row[1].starts_with('.') && row[1].contains(part) && row[1] != ".bss");
    rows.map(|row| hex(row[5]) as usize..(hex(row[5]) + hex(row[2])) as usize).collect()
}

#[test]
fn unreadable_debug_information_is_reported_and_symbols_remain() {
    let program = Program::build(BUILD);
    let mut image = fs::read(program.path("app")).unwrap();
    image[sections(&program, ".debug_abbrev").remove(0)].fill(0xff);
    fs::write(program.path("damaged"), image).unwrap();
    let process = program.start("");
    let space =
        process.space_with(|path| open(&program.path(if path.ends_with("/app") { "damaged" } else { path }), path));
    let mut namer = Namer::default();
    assert_eq!(outline(&namer.stack(&process.blocked(process.pid()).trace(&space))), "main outer inner [read]");
    assert!(namer.take_problems()[0].sentence.contains("damaged"));
}

#[test]
fn debug_information_that_refers_to_itself_is_reported_and_symbols_remain() {
    // Each entry that has an origin becomes its own.
    let tie =
        r#"awk '/DIE \(0x/ { split($0, words, /[()]/); entry = words[3] } /# DW_AT_abstract_origin/ { $2 = entry } 1'"#;
    let program = Program::build(&format!("gcc -O2 -g -dA -S $SRC/chain.c -o - | {tie} | gcc -x assembler - -o app"));
    let (process, mut namer) = (program.start(""), Namer::default());
    let stack = namer.stack(&process.blocked(process.pid()).trace(&process.space()));
    assert_eq!(outline(&stack), "main outer inner [read]");
    let [problem] = &namer.take_problems()[..] else { panic!("one problem expected") };
    assert!(problem.sentence.contains("/app") && problem.sentence.contains("refers to itself"), "{problem:?}");
}

#[test]
fn no_corruption_of_a_file_causes_a_panic_or_a_hang() {
    let mut random = fastrand::Rng::with_seed(7);
    for recipe in ["g++ -O2 -g $SRC/templates.cpp -o app", "gcc -O2 -g -gz $SRC/stale.c -o app"] {
        let program = Program::build(recipe);
        let original = fs::read(program.path("app")).unwrap();
        let mut parts = sections(&program, "");
        parts.extend([0..64, 64..800, original.len() - 2400..original.len()]);
        let process = program.start("direct");
        let (sample, intact) = (process.blocked(process.pid()), process.space());
        let (range, _, offset, path) = process.maps().into_iter().find(|mapping| mapping.1.contains('x')).unwrap();
        let (mut namer, mut unwinder, expected) = (Namer::default(), Unwinder::default(), sample.stack(&intact));
        let mut changed = 0;
        for _ in 0..1500 {
            let mut image = original.clone();
            for _ in 0..random.usize(1..12) {
                let start = random.choice(&parts).map(|part| random.usize(part.clone())).unwrap();
                let (len, byte) =
                    (random.choice([1, 1, 4, 8]).unwrap(), [0, 0x7f, 0xff, random.u8(..)][random.usize(..4)]);
                image[start..].iter_mut().take(len).for_each(|each| *each = byte);
            }
            let mut space = intact.clone();
            space.map(range.clone(), offset, Module::from_memory(&path, image).ok().map(Into::into));
            changed += usize::from(namer.stack(&unwinder.unwind(&space, sample.registers, &sample.memory)) != expected);
            space.locate_data(range.end + random.u64(..0x4000)).and_then(|location| namer.data_symbol(&location));
        }
        assert!(changed > 100 && !namer.take_problems().is_empty(), "the corruption reached too little: {changed}");
    }
}

#[test]
fn no_stack_or_registers_cause_a_panic_or_a_hang() {
    let program = Program::build("gcc -O0 $SRC/stale.c -o app");
    let process = program.start("direct");
    let (sample, space) = (process.blocked(process.pid()), process.space());
    let code: Vec<_> = process.maps().into_iter().filter(|mapping| mapping.1.contains('x')).collect();
    let (mut random, mut unwinder, mut namer) = (fastrand::Rng::with_seed(11), Unwinder::default(), Namer::default());
    for _ in 0..1000 {
        let mut word = || match random.u8(..6) {
            0 => u64::MAX - random.u64(..64),
            1 => random.u64(..64),
            2 => sample.registers.sp + 8 * random.u64(..64),
            _ => random.choice(&code).map(|mapping| random.u64(mapping.0.clone())).unwrap(),
        };
        let registers = Registers { ip: word(), sp: word(), bp: Some(word()).filter(|bp| bp % 2 == 0) };
        let memory: Vec<_> = (0..64).flat_map(|_| word().to_ne_bytes()).collect();
        let trace = unwinder.unwind(&space, registers, &memory);
        assert_eq!(namer.stack(&trace).is_truncated(), trace.is_truncated());
    }
}
