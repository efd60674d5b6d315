//! Real run files of the programs in `fixtures/`, one of each format. Every later release must open them.

use std::fs;
use std::path::Path;

use whyslow_store::{Run, load};

use crate::{contents, place, saved};

fn open(format: u32) -> Run {
    let (folder, path) = place();
    fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/format-{format}.whyslow")), &path)
        .unwrap();
    let before = contents(folder.path());
    assert_eq!(format_of(&path), format);
    let run = load(&path).unwrap();
    assert!(contents(folder.path()) == before);
    run
}

fn format_of(path: &Path) -> u32 {
    u32::from_be_bytes(fs::read(path).unwrap()[60..64].try_into().unwrap())
}

/// The expected ones were read from the files with plain SQL.
fn totals(Run { info, view }: &Run) -> Vec<String> {
    let findings = view.findings.iter().map(|finding| {
        let function = finding.focus.function.as_deref().unwrap_or_default();
        format!("{} in {function} gains {:.4}", finding.hypothesis, finding.gain)
    });
    let grids = [("cells", &view.grid), ("usage", &view.usage)].map(|(name, grid)| {
        let means = grid.cells().filter_map(|(_, _, cell)| cell.mean()).fold(0.0, |sum, mean| sum + mean);
        format!("{} {name}, means {means:.4}", grid.cells().count())
    });
    let time_s: f64 = view.profile.iter().map(|row| row.time_s).sum();
    let frames: usize = view.profile.iter().flat_map(|row| &row.stack).map(|stack| stack.frames().len()).sum();
    let rest = [
        format!("{} on {} for {:.4} s", info.command.join(" "), info.host, view.summary.elapsed_s),
        format!("{} profile rows, {time_s:.4} s, {frames} frames", view.profile.len()),
        format!("{} experiments, {} decisions", view.experiments.len(), view.decisions.len()),
        format!("{} phases, {} lanes", view.phases.len(), view.lanes.len()),
    ];
    findings.chain(grids).chain(rest).collect()
}

#[test]
fn format_1_opens_whole() {
    let expected = [
        "cpu in audit gains 0.8859",
        "wait/lock in post gains 0.4266",
        "29 cells, means 7.1783",
        "0 usage, means 0.0000",
        "./ledger on example for 1.2841 s",
        "15 profile rows, 3.8394 s, 38 frames",
        "18 experiments, 37 decisions",
        "1 phases, 3 lanes",
    ];
    assert_eq!(totals(&open(1)), expected);
}

#[test]
fn format_2_opens_whole() {
    let expected = [
        "cpu in audit gains 0.9407",
        "wait/processor in  gains 0.7017",
        "28 cells, means 6.4794",
        "42 usage, means 18.3769",
        "./ledger on example for 2.5781 s",
        "14 profile rows, 7.6634 s, 37 frames",
        "17 experiments, 46 decisions",
        "1 phases, 3 lanes",
    ];
    let run = open(2);
    assert_eq!(totals(&run), expected);
    assert_eq!(run.info.tags["threads"], "2");
    assert!(
        run.info.sources["/tmp/example/ledger.c"]
            .excerpt
            .iter()
            .any(|(line, text)| *line == 8 && text.contains("total * 3"))
    );
}

#[test]
fn format_3_opens_whole() {
    let expected = [
        "cpu in  gains 0.4181",
        "wait/processor in  gains 0.4077",
        "cpu in audit gains 0.2996",
        "47 cells, means 12.7105",
        "49 usage, means 20.8517",
        "./ledger on example for 5.3315 s",
        "25 profile rows, 15.3127 s, 33 frames",
        "32 experiments, 128 decisions",
        "2 phases, 4 lanes",
    ];
    let run = open(3);
    assert_eq!(totals(&run), expected);
    assert_eq!((run.view.probes.len(), run.view.probes[0].sites[0].hits, run.view.events.len()), (2, 800, 1));
    assert!(run.view.profile.iter().flat_map(|row| &row.stack).any(|stack| !stack.own_loops().is_empty()));
}

#[test]
fn format_4_opens_whole() {
    let expected = [
        "cpu in prepare gains 0.8624",
        "mpi/late-sender in main gains 0.4140",
        "58 cells, means 11.8350",
        "94 usage, means 53.1504",
        "mpirun.mpich -n 2 ./relay on example for 1.8366 s",
        "74 profile rows, 10.7691 s, 517 frames",
        "29 experiments, 69 decisions",
        "1 phases, 7 lanes",
    ];
    let run = open(4);
    assert_eq!(totals(&run), expected);
    assert_eq!(run.view.messages.map(|messages| (messages.sent.messages, messages.total.samples)), Some((2000, 1635)));
}

#[test]
fn the_format_that_is_written_has_a_fixture() {
    let (_folder, path) = saved(&Run::default());
    assert!(open(format_of(&path)).info.complete);
}
