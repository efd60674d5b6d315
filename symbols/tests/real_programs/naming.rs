use std::fs::File;
use std::sync::Arc;

use whyslow_symbols::{Module, Namer};

use crate::harness::{Program, assert_line, hex, open, outline};

const SPLIT: &str = "objcopy --only-keep-debug app app.debug && strip app";
const WITH_INLINES: &str = "main outer inner await_byte [read]";

fn address_of(program: &Program, symbol: &str) -> u64 {
    hex(&program.shell(&format!("nm app | grep ' {symbol}$' | cut -d' ' -f1")))
}

#[test]
fn inlined_frames_and_lines_come_from_every_form_of_debug_information() {
    let gcc = "gcc -O2 -g $SRC/chain.c -o app";
    for recipe in [
        gcc.to_owned(),
        format!("{gcc} -gdwarf-4"),
        format!("{gcc} -flto"),
        format!("{gcc} -gz=zlib"),
        format!("{gcc} && objcopy --compress-debug-sections=zstd app"),
        format!("{gcc} && {SPLIT} && objcopy --add-gnu-debuglink=app.debug app"),
        format!("{gcc} -Wl,--build-id=none && {SPLIT} && objcopy --add-gnu-debuglink=app.debug app"),
        format!("{gcc} && cp app twin && dwz -m shared -M $PWD/shared app twin"),
        "clang -O2 -g $SRC/chain.c -o app".to_owned(),
    ] {
        let stack = Program::build(&recipe).blocked_stack("");
        assert_eq!(outline(&stack), WITH_INLINES, "{recipe}");
        assert_line(&stack, "outer", "chain.c", "calls");
        assert_line(&stack, "inner", "chain.c", "inlines");
        assert_line(&stack, "await_byte", "chain.c", "blocks");
    }
}

#[test]
fn a_debug_file_of_another_build_is_ignored() {
    for id in ["none", "sha1"] {
        let gcc = format!("gcc -g -Wl,--build-id={id} $SRC/chain.c");
        let link = "objcopy --add-gnu-debuglink=app.debug app";
        let program = Program::build(&format!("{gcc} -O2 -o app && {SPLIT} && {link} && {gcc} -O1 -o app.debug"));
        assert!(!program.blocked_stack("").own_frame().unwrap().function.is_named());
    }
}

#[test]
fn a_debug_file_is_found_by_build_id_under_the_jobs_root() {
    let folder = "root/usr/lib/debug/.build-id/12";
    let install = format!("mkdir -p {folder} && mv app.debug {folder}/345678.debug");
    let program =
        Program::build(&format!("gcc -O2 -g -Wl,--build-id=0x12345678 $SRC/chain.c -o app && {SPLIT} && {install}"));
    let process = program.start("");
    let space = process.space_with(|path| Module::open(File::open(path).unwrap(), path, &program.path("root")).ok());
    assert_eq!(outline(&process.blocked(process.pid()).stack(&space)), WITH_INLINES);
}

#[test]
fn mini_debug_info_names_functions() {
    let pack = "strip --strip-debug app.debug && xz app.debug && objcopy --add-section .gnu_debugdata=app.debug.xz app";
    let program = Program::build(&format!("gcc -O2 $SRC/chain.c -o app && {SPLIT} && {pack}"));
    assert_eq!(outline(&program.blocked_stack("")), "main outer inner [read]");
}

#[test]
fn stripped_code_is_named_by_its_start_and_never_after_a_neighbour() {
    let program = Program::build("gcc -O2 -rdynamic $SRC/chain.c -o app");
    let start = address_of(&program, "inner");
    program.shell("strip app");
    assert_eq!(outline(&program.blocked_stack("")), format!("main outer app+{start:#x} [read]"));
}

#[test]
fn the_entry_point_of_a_stripped_program_is_not_the_users() {
    let program = Program::build("gcc -O2 $SRC/chain.c -o app");
    let [main, outer, inner] = ["main", "outer", "inner"].map(|name| address_of(&program, name));
    program.shell("strip app");
    assert_eq!(outline(&program.blocked_stack("")), format!("app+{main:#x} app+{outer:#x} app+{inner:#x} [read]"));
}

#[test]
fn cpp_names_are_qualified_and_the_standard_library_is_a_runtime() {
    for compiler in ["g++", "g++ -static", "clang++"] {
        let stack = Program::build(&format!("{compiler} -O2 -g $SRC/templates.cpp -o app")).blocked_stack("");
        let outline = outline(&stack);
        let inlined = "::operator() shapes::(anonymous namespace)::visit shapes::Mesh<float>::refine [read]";
        assert!(outline.starts_with("main shapes::walk shapes::walk::") && outline.ends_with(inlined), "{outline}");
        assert!(
            stack
                .frames()
                .iter()
                .any(|frame| frame.function.runtime && frame.function.name.starts_with("std::for_each"))
        );
        assert_line(&stack, "shapes::Mesh<float>::refine", "templates.cpp", "blocks");
    }
}

#[test]
fn a_rust_implementation_of_a_standard_trait_is_the_users() {
    let next = "<traits::Feed as core::iter::traits::iterator::Iterator>::next";
    for flags in ["-g", "-g -C symbol-mangling-version=v0"] {
        let stack = Program::build(&format!("rustc -O {flags} $SRC/traits.rs -o app")).blocked_stack("");
        assert!(
            outline(&stack).starts_with(&format!("main traits::main traits::total {next} [")),
            "{}",
            outline(&stack)
        );
        assert_line(&stack, next, "traits.rs", "blocks");
    }
    let stack = Program::build("rustc -O -C debuginfo=line-tables-only $SRC/traits.rs -o app").blocked_stack("");
    assert!(outline(&stack).starts_with("main traits::main traits::total next ["), "{}", outline(&stack));
    assert_line(&stack, "next", "traits.rs", "blocks");
    let outline = outline(&Program::build("rustc -O $SRC/traits.rs -o app").blocked_stack(""));
    assert!(outline.starts_with("main traits::main traits::total ["), "{outline}");
}

#[test]
fn fortran_names_read_as_in_the_source() {
    for (flags, program) in [("-g", "simulate"), ("-g -static", "simulate"), ("", "MAIN__")] {
        let stack = Program::build(&format!("gfortran {flags} $SRC/modules.f90 -o app")).blocked_stack("");
        let outline = outline(&stack);
        assert!(outline.starts_with(&format!("main {program} prepare plate::load [_gfortran_")), "{outline}");
        if flags.contains("-g") {
            assert_line(&stack, "plate::load", "modules.f90", "blocks");
        }
    }
}

#[test]
fn the_insides_of_a_linked_allocator_are_not_the_users() {
    let stack = Program::build("gcc -O2 $SRC/allocator.c -o app").blocked_stack("");
    assert_eq!(outline(&stack), "main [je_malloc]");
}

#[test]
fn globals_are_named_by_address() {
    let program = Program::build("gcc -O2 $SRC/chain.c -o app");
    let process = program.start("");
    let (space, mut namer) = (process.space(), Namer::default());
    let base = process.maps().iter().find(|mapping| mapping.3.ends_with("/app")).unwrap().0.start;
    let counters = base + address_of(&program, "counters");
    let mut name = |address| namer.data_symbol(&space.locate_data(address)?);
    assert_eq!(name(counters).as_deref(), Some("counters"));
    assert_eq!(name(counters + 0x40).as_deref(), Some("counters+0x40"));
    assert_eq!(name(counters + 32 * 8), None);
    assert_eq!(name(process.blocked(process.pid()).registers.sp), None);
}

#[test]
fn stacks_share_their_frames_and_symbols_are_read_once() {
    let program = Program::build("gcc -O2 -g $SRC/chain.c -o app");
    let process = program.start("");
    let (space, mut namer) = (process.space_with(|path| open(path.as_ref(), path)), Namer::default());
    let mut sample = process.blocked(process.pid());
    let whole = namer.stack(&sample.trace(&space));
    sample.memory.truncate(16);
    let part = sample.trace(&space);
    assert!(!namer.take_first_reading_time().is_zero());
    let part = namer.stack(&part);
    assert!(part.is_truncated() && Arc::ptr_eq(part.own_frame().unwrap(), whole.own_frame().unwrap()));
    assert!(namer.take_first_reading_time().is_zero());
}
