//! A made-up MPI job. The tests of the UI and of the binary include this file too.

use std::sync::Arc;

use whyslow_consultant::*;
use whyslow_metrics::{
    Focus, Frame, Function, Histogram, HostId, Lane, LaneId, MachineFocus, Metric, Ranks, Stack, State, Unpaired,
    Volume, Wait,
};
use whyslow_store::Run;

/// For 5 s each rank computes 3 s in `solve`. Then rank 5, on the second host, computes in `refine` and the others wait.
pub(crate) fn run(ranks: u32) -> Run {
    let (late, others) = (Ranks::one(5), (0..ranks).filter(|rank| *rank != 5).collect::<Ranks>());
    let mut run = Run::default();
    run.info.command = ["mpirun", "./ocean"].map(String::from).into();
    run.info.complete = true;
    let view = &mut run.view;
    let host = |id, name: &str, ranks: std::ops::Range<u32>| Host {
        id: HostId(id),
        name: name.into(),
        state: HostState::Finished,
        heard_at_s: 5.0,
        clock: (id > 0).then_some(ClockOffset { offset_s: -0.25, error_s: 120e-6 }),
        ranks: ranks.collect(),
    };
    let part = |activity: &str, share| Part { activity: activity.into(), share };
    view.summary = Summary {
        elapsed_s: 5.0,
        threads: u64::from(ranks) + 1,
        processes: u64::from(ranks) + 1,
        ranks: Some(RankEfficiency { count: ranks, load_balance: 0.61, communication: 0.99 }),
        breakdown: vec![part("computing", 0.61), part("waiting in collectives", 0.39)],
        hosts: vec![host(0, "login", 0..0), host(1, "node1", 0..4), host(2, "node2", 4..ranks)],
        ..Summary::default()
    };
    let lane = |process: &str, host, id, ranks: &Ranks| Lane {
        host,
        process: process.into(),
        pid: id,
        tid: id,
        is_launcher: ranks.is_empty(),
        ranks: ranks.clone(),
        ..Lane::default()
    };
    view.lanes = vec![
        lane("mpirun", HostId(0), Some(800), &Ranks::default()),
        lane("ocean", HostId::SEVERAL, None, &others),
        lane("ocean", HostId(2), Some(905), &late),
    ];
    for (lane, state, function, span) in [
        (0, State::Blocked(Wait::Pipe), "forward_output", 0.0..5.0),
        (1, State::User, "solve", 0.0..3.0),
        (1, State::Spinning(Wait::Collective), "residual", 3.0..5.0),
        (2, State::User, "solve", 0.0..3.0),
        (2, State::User, "refine", 3.0..5.0),
    ] {
        let time_s = (span.end - span.start) * view.lanes[usize::from(lane)].ranks.copies();
        let (lane, stack) = (LaneId(lane), Some(Arc::new(Stack::new(vec![frame(function)], false))));
        view.profile.push(ProfileRow {
            phase: 0,
            lane,
            state,
            stack,
            object: None,
            time_s,
            critical_s: 0.0,
            samples: 500,
        });
        let focus = Focus { machine: MachineFocus::Thread(lane), ..Focus::default() };
        for metric in [Metric::UserTime, Metric::WaitTime, Metric::MpiTime] {
            view.grid.record(metric, &focus, span.clone(), metric.includes(state).into());
        }
    }
    view.findings = findings(others, late);
    view.messages = Some(ring(ranks, frame("halo")));
    run
}

fn frame(name: &str) -> Arc<Frame> {
    let function = Arc::new(Function { name: name.into(), module: "ocean".into(), runtime: false });
    Arc::new(Frame { function, file: Some("/src/ocean.c".into()), line: Some(12) })
}

fn findings(others: Ranks, late: Ranks) -> Vec<Finding> {
    let at = |function: &str, call: Option<&str>, ranks: &Ranks| Place {
        function: Some(function.into()),
        file: Some("/src/ocean.c".into()),
        line: Some(12),
        call: call.map(Into::into),
        host: ranks.sole().map(|_| HostId(2)),
        ranks: ranks.clone(),
        process: Some("ocean".into()),
        ..Place::default()
    };
    let work = Finding {
        experiment: ExperimentId(1),
        hypothesis: "cpu".into(),
        title: "Computing in refine".into(),
        gain: 0.4,
        gain_if_halved: Some(0.2),
        harmless: false,
        share: 0.4,
        interval: [0.38, 0.42],
        threads: 1,
        activity: "computing".into(),
        confirmed_at_s: 1.0,
        when: vec![[0.0, 5.0]],
        history: Histogram::default(),
        focus: at("refine", None, &late),
        spread: false,
        cause: None,
        cycle: Vec::new(),
        slow_threads: Vec::new(),
        other_calls: Vec::new(),
        outside_job: false,
        evidence: [].into(),
        advice: "Do less of it.".into(),
    };
    let wait = Finding {
        hypothesis: "mpi/collective".into(),
        title: "Ranks arrive unevenly at MPI_Allreduce in residual".into(),
        gain: 0.39,
        gain_if_halved: None,
        threads: others.count(),
        activity: "waiting in collectives".into(),
        focus: at("residual", Some("MPI_Allreduce"), &others),
        cause: Some(Cause {
            place: work.focus.clone(),
            activity: "computing".into(),
            inferred: true,
            finding: Some(0),
        }),
        other_calls: vec![at("norm", Some("MPI_Bcast"), &others)],
        advice: "Move some of refine from rank 5 to the other ranks.".into(),
        ..work.clone()
    };
    vec![work, wait]
}

fn traffic(messages: f64, size: f64, late_sender_s: f64) -> Traffic {
    let estimate = |value: f64| Estimate { value, interval: [value * 0.96, value * 1.04] };
    let latency_s = 12e-6;
    let timing = MessageTiming { pairs: 2400, latency_s, longest_latency_s: 3e-3, late_sender_s, late_receiver_s: 0.0 };
    Traffic { messages: estimate(messages), bytes: estimate(messages * size), samples: 2500, timing: Some(timing) }
}

/// Each rank sends to the next, and rank 5 is late.
fn ring(ranks: u32, site: Arc<Frame>) -> MessagesView {
    let ranks_per_cell = ranks.div_ceil(MessageMatrix::LONGEST_SIDE);
    let side = ranks.div_ceil(ranks_per_cell);
    let cell = |from| {
        let traffic = traffic(64e3 / f64::from(side), 4096.0, if from == 5 { 2e-3 } else { 0.0 });
        MatrixCell { from, to: (from + 1) % side, traffic }
    };
    let message = |turn: u32| {
        let (from, sent_s) = (turn % ranks, f64::from(turn) / 8.0);
        PairedMessage { from, to: (from + 1) % ranks, tag: 7, bytes: 4096, sent_s, received_s: sent_s + 12e-6 }
    };
    let total = traffic(64e3, 4096.0, 31e-6);
    MessagesView {
        ranks: (0..ranks).collect(),
        sent: Volume { messages: 64_000, bytes: 64_000 * 4096 },
        total,
        sites: [(Some(site), true), (None, false)]
            .map(|(site, is_send)| SiteTraffic { site, is_send, traffic: total })
            .into(),
        tags: vec![TagTraffic { tag: Some(7), traffic: total }],
        sizes: vec![SizeTraffic { bytes: [4096, 8191], traffic: total }],
        matrix: MessageMatrix { ranks_per_cell, side, cells: (0..side).map(cell).collect() },
        timeline: (0..40).map(message).collect(),
        unpaired: vec![(Unpaired::Wildcard, 100)],
        ..MessagesView::default()
    }
}
