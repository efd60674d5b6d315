//! Hosts that are late, out of step or gone.

use std::time::Duration;

use whyslow_cluster::Merger;
use whyslow_metrics::{Batch, HostId, Limit, Measurement, ProbeId, ProbeReport, ProbeSite, Request};
use whyslow_simulator::Lockstep;

use crate::driver::*;

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn host(rank: u32) -> Lockstep {
    let mut host = Lockstep::new(rank..rank + 1, |_| 0.6);
    host.request(sampling(300.0, 100.0));
    host
}

fn drain(merger: &mut Merger, now: Duration) -> Vec<Batch> {
    std::iter::from_fn(|| merger.poll(now)).collect()
}

fn merge(batches: impl IntoIterator<Item = Batch>) -> Batch {
    let mut merger = Merger::default();
    for (id, batch) in (1..).zip(batches) {
        merger.name_host(HostId(id), &format!("node{id}"));
        merger.add(HostId(id), batch);
    }
    merger.poll(Duration::ZERO).unwrap()
}

#[track_caller]
fn assert_gapless(stream: &[Batch]) {
    assert!(stream.windows(2).all(|pair| pair[0].end == pair[1].start));
    for batch in stream {
        assert_sound(batch);
        for report in &batch.threads {
            let life: Duration = report.slices.iter().map(|slice| slice.time).sum();
            assert!(life <= batch.length() + Duration::from_micros(1), "{life:?} in {:?}", batch.length());
        }
    }
}

#[test]
fn a_single_host_passes_at_once_and_unchanged() {
    let (mut merger, mut host) = (Merger::default(), host(0));
    for _ in 0..3 {
        let batch = Batch { limits: vec![Limit { topic: "a".into(), sentence: "B.".into() }], ..host.next_batch() };
        merger.add(HostId(0), batch.clone());
        assert_eq!(format!("{:?}", drain(&mut merger, Duration::ZERO)), format!("{:?}", [batch]));
    }
}

#[test]
fn nothing_is_lost_or_counted_twice_however_batches_are_cut() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut hosts: Vec<_> = (0..random.u32(2..6)).map(host).collect();
        let (mut merger, mut sent, mut stream) = (Merger::default(), Vec::new(), Vec::new());
        (0..hosts.len() as u32).for_each(|id| merger.name_host(HostId(id), "node"));
        for _ in 0..60 {
            let id = random.usize(..hosts.len());
            hosts[id].request(Request { interval: ms(random.u64(20..600)), ..sampling(300.0, 100.0) });
            sent.push(hosts[id].next_batch());
            merger.add(HostId(id as u32), sent[sent.len() - 1].clone());
            stream.extend(drain(&mut merger, Duration::ZERO));
        }
        (0..hosts.len() as u32).for_each(|id| merger.host_ended(HostId(id)));
        stream.extend(drain(&mut merger, Duration::ZERO));
        assert_gapless(&stream);
        assert_eq!(totals(&stream), totals(&sent), "seed {seed}");
        let cost = |batches: &[Batch]| batches.iter().map(|batch| batch.cost).sum::<Duration>();
        assert_eq!(cost(&stream), cost(&sent));
        assert_eq!(stream.iter().map(|batch| batch.newcomers.unwrap().threads).sum::<u64>(), 3 * hosts.len() as u64);
    }
}

#[test]
fn a_silent_host_holds_the_others_up_once_and_its_late_time_is_left_out() {
    let (mut merger, mut steady, mut flaky) = (Merger::default(), host(0), host(1));
    merger.name_host(HostId(1), "flaky");
    merger.add(HostId(1), flaky.next_batch());
    let (mut stream, mut delays) = (Vec::new(), Vec::new());
    for now in (1..=60).map(|tenth| ms(100 * tenth)) {
        merger.add(HostId(0), steady.next_batch());
        while now >= ms(5000) && flaky.next_end() <= now {
            merger.add(HostId(1), flaky.next_batch());
        }
        stream.extend(drain(&mut merger, now));
        delays.push(now - stream.last().unwrap().end);
    }
    assert_gapless(&stream);
    assert!(delays.iter().all(|delay| *delay <= ms(2000)) && delays[25..].iter().all(Duration::is_zero), "{delays:?}");
    for batch in &stream {
        let is_missing = (ms(100)..ms(4900)).contains(&batch.start);
        assert_eq!((batch.threads.len(), batch.moments.len()), (if is_missing { 3 } else { 6 }, 10));
        assert!(batch.moments.iter().all(|moment| moment.has_unseen_worker == is_missing));
    }
    let limits: Vec<_> = stream.iter().flat_map(|batch| &batch.limits).map(|limit| &limit.sentence).collect();
    assert_eq!(limits, ["On flaky: 4.8 s of measurements came too late, and are left out."]);
}

#[test]
fn a_host_may_join_mid_run() {
    let (mut merger, mut first, mut second) = (Merger::default(), host(0), host(1));
    let mut stream = Vec::new();
    for tenth in 0..10 {
        merger.add(HostId(0), first.next_batch());
        Some(second.next_batch()).filter(|_| tenth >= 4).into_iter().for_each(|batch| merger.add(HostId(1), batch));
        stream.extend(drain(&mut merger, Duration::ZERO));
    }
    assert_gapless(&stream);
    assert_eq!(stream.iter().map(|batch| batch.threads.len()).collect::<Vec<_>>(), [3, 3, 3, 3, 6, 6, 6, 6, 6, 6]);
    assert_eq!(stream[4].newcomers.unwrap().threads, 3);
    assert_eq!(stream[3].threads[1].thread, stream[4].threads[1].thread);
}

#[test]
fn moments_that_a_host_missed_give_way_to_those_that_all_saw() {
    let (whole, mut partial) = (host(0).next_batch(), host(1).next_batch());
    partial.moments.truncate(6);
    partial.moments.iter_mut().for_each(|moment| moment.at += Duration::from_micros(80));
    let moments = merge([whole, partial]).moments;
    assert_eq!(moments.len(), 6);
    assert!(moments.iter().all(|moment| moment.sightings.len() == 6 && !moment.has_unseen_worker));
}

#[test]
fn what_hosts_have_in_common_is_told_once() {
    let batch = |rank| {
        let site = ProbeSite { probe: ProbeId(0), name: "solve".into(), module: "app".into(), detail: None };
        let probe = ProbeReport { site, hits: 5, latency: None, log: Vec::new(), lost_entries: 0, value: None };
        let limits = vec![Limit { topic: "perf".into(), sentence: "Perf events are refused.".into() }];
        let mut batch = Batch { probes: vec![probe], limits, ..host(rank).next_batch() };
        batch.rates.retain(|measurement, _| rank != 1 || *measurement == Measurement::WaitStacks);
        batch
    };
    let merged = merge([0, 1, 2].map(batch));
    assert_eq!((merged.processors, &merged.rates), (3, &[(Measurement::WaitStacks, 100.0)].into()));
    assert_eq!(merged.probes.iter().map(|probe| probe.hits).collect::<Vec<_>>(), [15]);
    let sentences: Vec<_> = merged.limits.iter().map(|limit| &limit.sentence).collect();
    assert_eq!(sentences, ["On node1, and likewise on 2 other hosts: Perf events are refused."]);
    let price = |batch: &Batch| batch.prices[&Measurement::CpuStacks].per_hertz;
    assert!((price(&merged) / price(&batch(0)) - 3.0).abs() < 1e-9);
}
