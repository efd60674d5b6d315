use whyslow_consultant::HostState;

use crate::cluster;
use crate::harness::Ui;
use crate::runs::{damaged, ledger};

#[test]
fn the_sheets() {
    let mut ui = Ui::new(cluster::run(64));
    insta::assert_snapshot!(["8", "→", "→", "vv", "→", "→"].map(|keys| ui.keys(keys).screen()).concat());
}

#[test]
fn the_matrix_fits_few_ranks_and_many() {
    let screen = |ranks, columns| Ui::new(cluster::run(ranks)).resize(columns, 24).keys("8v").screen();
    insta::assert_snapshot!(screen(6, 100) + &screen(10_000, 80));
}

#[test]
fn the_timeline_and_the_grid_have_ranks_under_their_hosts() {
    let mut run = cluster::run(8);
    run.view.summary.hosts[1].state = HostState::Silent;
    let mut ui = Ui::new(run);
    insta::assert_snapshot!(["5↓↓", "3m"].map(|keys| ui.keys(keys).screen()).concat());
}

#[test]
fn a_call_site_leads_to_its_source() {
    Ui::new(cluster::run(8)).keys("8\n").shows("Select a call site").keys("v→\n").shows("[4 Source]");
}

#[test]
fn only_an_mpi_job_has_the_view() {
    Ui::new(ledger()).keys("8").hides("MPI").keys("7\t").shows("[1 Search]");
}

#[test]
fn nothing_breaks_it() {
    let mut run = cluster::run(100);
    run.view.summary.hosts[1].name = "a\x1b[2J".into();
    run.view.messages.as_mut().unwrap().matrix.ranks_per_cell = u32::MAX;
    for run in damaged(&run) {
        Ui::new(run).survives("8→vv→G→→→5↓");
    }
}
