//! A program with gigabytes of debug information, nearly all of it holes in the file.

use std::fs;
use std::os::unix::fs::FileExt;

use crate::sandbox::{Sandbox, status_of, wait_until};
use crate::trial::AMPLE_BUDGET;

const UNITS: u64 = 3072;
const UNIT_BYTES: u64 = 1 << 20;
const MOST_BYTES: u64 = 300_000_000;
/// In an ELF file's header, and in a section's. A section's size follows its offset.
const SECTIONS_OFFSET_AT: usize = 0x28;
const SECTION_HEADER_BYTES: u64 = 64;
const OFFSET_AT: u64 = 0x18;

/// The job's own unit comes last, and no table of addresses leads to it.
fn build(sandbox: &Sandbox) {
    fs::write(sandbox.path("common.h"), include_str!("../programs/common.h")).unwrap();
    fs::write(sandbox.path("awkward.c"), include_str!("../programs/awkward.c")).unwrap();
    let recipe = r"echo 'int ballast;' >ballast.c && cc -O2 -g -pthread -o job ballast.c awkward.c &&
        objcopy -R .debug_aranges --dump-section .debug_info=info job &&
        readelf -SW job | sed -n 's/^ *\[ *\([0-9]*\)\] \.debug_info .*/\1/p'";
    let section: u64 = sandbox.check(recipe).stdout.trim().parse().unwrap();
    let [image, info] = ["job", "info"].map(|name| fs::read(sandbox.path(name)).unwrap());

    let ballast = &info[4..][..u32::from_le_bytes(*info.first_chunk().unwrap()) as usize];
    let padded = [&(UNIT_BYTES as u32 - 4).to_le_bytes(), ballast].concat();
    let (file, start) = (fs::File::options().write(true).open(sandbox.path("job")).unwrap(), image.len() as u64);
    for unit in 0..UNITS {
        file.write_all_at(&padded, start + unit * UNIT_BYTES).unwrap();
    }
    file.write_all_at(&info, start + UNITS * UNIT_BYTES).unwrap();
    let sections = u64::from_le_bytes(*image[SECTIONS_OFFSET_AT..].first_chunk().unwrap());
    let extent = [start, UNITS * UNIT_BYTES + info.len() as u64].map(u64::to_le_bytes).concat();
    file.write_all_at(&extent, sections + section * SECTION_HEADER_BYTES + OFFSET_AT).unwrap();
}

#[test]
fn gigabytes_of_debug_information_give_a_line_and_are_neither_read_nor_kept() {
    let sandbox = Sandbox::alone(&[]);
    build(&sandbox);
    let mut whyslow = sandbox.start(&format!("whyslow run --budget {AMPLE_BUDGET} -o run -- ./job crowd 0"));
    wait_until("the line is found", || whyslow.stderr().contains("Computing in toil (awkward.c:"));
    let peak_kb: u64 = status_of(whyslow.pid(), "VmHWM").trim_end_matches("kB").trim().parse().unwrap();
    let io = fs::read_to_string(format!("/proc/{}/io", whyslow.pid())).unwrap();
    let read: u64 = io.lines().find_map(|line| line.strip_prefix("rchar: ")).unwrap().parse().unwrap();
    assert!(peak_kb * 1024 < MOST_BYTES && read < MOST_BYTES, "{peak_kb} kB were kept, and {read} bytes read");
    sandbox.touch("stop");
    assert!(whyslow.finish().status.success());
}
