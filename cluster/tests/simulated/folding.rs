//! Who is folded with whom, and what folding keeps.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use whyslow_cluster::{FRONT_END_UNITS, Folder};
use whyslow_metrics::{
    Awaited, Doing, HostId, Newcomers, Object, ObjectKind, ProcessId, Ranks, Request, Sighting, Slice, State, Thread,
    ThreadId, ThreadReport, Wait, Waiting,
};
use whyslow_simulator::Lockstep;

use crate::driver::*;

fn host(ranks: u32, load: impl Fn(u32) -> f64) -> Lockstep {
    let mut host = Lockstep::new(0..ranks, load);
    host.request(sampling(300.0, 100.0));
    host
}

fn labels(units: &[Ranks]) -> Vec<String> {
    units.iter().map(Ranks::to_string).collect()
}

#[test]
fn a_job_with_few_ranks_passes_unchanged() {
    let batch = host(16, |_| 0.6).next_batch();
    assert_eq!(format!("{:?}", Folder::new(8, 0).fold(batch.clone())), format!("{batch:?}"));
}

#[test]
fn time_is_conserved_in_each_state_and_tables_stay_bounded() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let loads: Vec<f64> = (0..random.u32(17..300)).map(|_| random.f64()).collect();
        let most_units = random.usize(3..12);
        let (mut host, mut folder) =
            (host(loads.len() as u32, |rank| loads[rank as usize]), Folder::new(most_units, seed));
        for _ in 0..12 {
            let mut batch = host.next_batch();
            for slice in batch.threads.iter_mut().flat_map(|report| &mut report.slices) {
                slice.object =
                    Some(Arc::new(Object { kind: ObjectKind::Lock, name: random.u16(..).to_string(), peer: None }));
            }
            let folded = folder.fold(batch.clone());
            assert_eq!(totals([&folded]), totals([&batch]), "seed {seed}");
            assert_sound(&folded);
            assert!(
                units(&folded).len() <= most_units && folded.threads.iter().all(|report| report.slices.len() <= 128)
            );
            assert_eq!(units(&folded).iter().map(Ranks::count).sum::<u32>() as usize, loads.len());
            for report in &folded.threads {
                let life_s: f64 = report.slices.iter().map(|slice| slice.time.as_secs_f64()).sum();
                assert!((life_s / report.thread.ranks.copies() - 0.1).abs() < 1e-6, "seed {seed}");
            }
        }
    }
}

#[test]
fn nobody_is_odd_among_ten_thousand_noisy_ranks() {
    let units = Cluster::new(250, 40, |_| 0.6).units_after(60, &sampling(50.0, 0.0));
    assert_eq!(labels(&units), ["0-9999"]);
}

#[test]
fn a_difference_too_small_to_matter_makes_nobody_odd() {
    let units = Cluster::new(1, 20, |rank| if rank == 3 { 0.62 } else { 0.6 }).units_after(100, &sampling(2e4, 0.0));
    assert_eq!(labels(&units), ["0-19"]);
}

#[test]
fn each_kind_of_rank_gets_a_unit() {
    let kinds = |load: fn(u32) -> f64| labels(&Cluster::new(4, 32, load).units_after(40, &sampling(500.0, 0.0)));
    assert_eq!(kinds(|rank| if rank == 0 { 0.05 } else { 0.9 }), ["0", "1-127"]);
    assert_eq!(kinds(|rank| if rank < 48 { 1.0 } else { 0.5 }), ["0-47", "48-127"]);
    assert_eq!(kinds(|rank| [0.1, 0.55, 1.0][rank as usize / 43]), ["0-42", "43-85", "86-127"]);
    assert_eq!(kinds(|rank| if rank % 100 == 9 { 1.0 } else { 0.6 }), ["0-8, 10-108, 110-127", "9", "109"]);
}

#[test]
fn the_counters_alone_show_the_one_rank_that_computes_on_a_crowded_host() {
    let (mut host, mut folder) = (Lockstep::new(0..20, |_| 1.0), Folder::new(8, 0));
    let mut next = || {
        let mut batch = host.next_batch();
        for report in batch.threads.iter_mut().filter(|report| report.slices[0].state == State::User) {
            let whole = report.slices[0].clone();
            let state = if report.thread.ranks.contains(7) { State::User } else { State::Spinning(Wait::Condition) };
            let part = |state, tenths| Slice { state, time: whole.time * tenths / 10, ..whole.clone() };
            report.slices = vec![part(state, 1), part(State::Runnable, 9)];
        }
        folder.fold(batch)
    };
    assert_eq!(labels(&units(&(0..10).map(|_| next()).last().unwrap())), ["0-6, 8-19", "7"]);
}

#[test]
fn a_rank_that_turns_slow_stands_out_in_a_few_long_batches_but_not_for_one() {
    let is_odd_after = |slow_seconds: Range<usize>| {
        let mut hosts = [0.1, 1.0].map(|load| Lockstep::new(0..20, |rank| if rank == 7 { load } else { 0.1 }));
        hosts
            .iter_mut()
            .for_each(|host| host.request(Request { interval: Duration::from_secs(1), ..sampling(200.0, 0.0) }));
        let mut folder = Folder::new(8, 0);
        let next = |second| {
            let [even, uneven] = hosts.each_mut().map(Lockstep::next_batch);
            folder.fold(if slow_seconds.contains(&second) { uneven } else { even })
        };
        units(&(0..10).map(next).last().unwrap()).contains(&Ranks::one(7))
    };
    assert_eq!([is_odd_after(5..10), is_odd_after(5..6)], [true, false]);
}

#[test]
fn a_slow_host_is_a_unit_on_that_host() {
    let mut cluster = Cluster::new(4, 32, |rank| if rank / 32 == 2 { 1.0 } else { 0.8 });
    cluster.request(&sampling(500.0, 0.0));
    let batch = (0..20).map(|_| cluster.next_batch()).last().unwrap();
    let threads = batch.threads.iter().map(|report| &report.thread);
    let places: Vec<_> = threads.filter(|thread| thread.is_main() && !thread.is_launcher).collect();
    let places: Vec<_> = places.iter().map(|thread| (thread.ranks.to_string(), thread.host)).collect();
    assert_eq!(places, [("0-63, 96-127".into(), HostId::SEVERAL), ("64-95".into(), HostId(3))]);
}

#[test]
fn the_slowest_is_found_when_there_are_too_many_kinds() {
    let load = |rank| if rank == 77 { 1.0 } else { f64::from(rank % 8) / 10.0 };
    let (mut host, mut folder) = (host(200, load), Folder::new(4, 0));
    let last = (0..40).map(|_| folder.fold(host.next_batch())).last().unwrap();
    assert!(units(&last).contains(&Ranks::one(77)), "{:?}", labels(&units(&last)));
}

#[test]
fn a_moment_tells_of_the_worker_that_it_leaves_out() {
    let batch = host(40, |rank| if rank == 3 { 0.8 } else { 0.4 }).next_batch();
    let folded = Folder::new(8, 0).fold(batch.clone());
    let runs = |sighting: &Sighting| matches!(sighting.doing, Doing::Running);
    for (before, after) in batch.moments.iter().zip(&folded.moments) {
        let running = [before, after].map(|moment| moment.sightings.iter().filter(|seen| runs(seen)).count());
        assert_eq!((after.sightings.len(), after.has_unseen_worker), (3, running[0] > running[1]));
    }
    assert!(folded.moments.iter().any(|moment| moment.has_unseen_worker));
}

#[test]
fn a_script_still_waits_for_its_child() {
    let mut batch = host(20, |_| 1.0).next_batch();
    for index in (1..batch.threads.len()).step_by(2) {
        let (child, number) = (Arc::make_mut(&mut batch.threads[index].thread), 1000 + index as u64);
        let (id, process) = (ThreadId(number), ProcessId(number));
        let script = Arc::new(Thread { id, process, process_name: "script".into(), ..child.clone() });
        child.parent = Some(process);
        let waiting = Waiting { wait: Wait::Child, object: None, awaited: Awaited::Processes(vec![child.process]) };
        batch.moments[0].sightings.push(Sighting { thread: id, doing: Doing::Waiting(waiting), stack: None });
        batch.threads.push(ThreadReport { thread: script, ..batch.threads[0].clone() });
    }
    let folded = Folder::new(8, 0).fold(batch);
    let main = |name| {
        let mut threads = folded.threads.iter().map(|report| &report.thread);
        threads.find(|thread| thread.process_name == name && thread.is_main()).unwrap()
    };
    let (script, child) = (main("script"), main("simulated"));
    assert_eq!((folded.threads.len(), child.parent), (4, Some(script.process)));
    assert_eq!(folded.newcomers, Some(Newcomers { processes: 41, threads: 61 }));
    let seen = folded.moments[0].sightings.iter().find(|sighting| sighting.thread == script.id).unwrap();
    assert!(
        matches!(&seen.doing, Doing::Waiting(waiting) if waiting.awaited == Awaited::Processes(vec![child.process]))
    );
}

#[test]
fn ranks_that_end_early_stay_in_their_pool_until_the_last_has_gone() {
    let (mut host, mut folder) = (host(20, |_| 1.0), Folder::new(FRONT_END_UNITS, 0));
    let mut next = |alive: u32, ending_from: u32| {
        let mut batch = host.next_batch();
        batch.threads.retain(|report| report.thread.ranks.sole() < Some(alive));
        batch.threads.iter_mut().for_each(|report| report.ended = report.thread.ranks.sole() >= Some(ending_from));
        let folded = folder.fold(batch);
        (labels(&units(&folded)).join(" "), folded.threads.iter().any(|report| report.ended))
    };
    assert_eq!([next(20, 5), next(5, 0)], [("0-19".into(), false), ("0-19".into(), true)]);
    assert_eq!(next(2, 2), ("0 1".into(), false));
}

#[test]
fn the_daemons_of_many_hosts_are_summed_up() {
    let batch = Cluster::new(300, 1, |_| 1.0).next_batch();
    assert!(batch.threads.len() < 16, "{}", batch.threads.len());
    assert_eq!(batch.newcomers, Some(Newcomers { processes: 600, threads: 900 }));
    assert_eq!(totals([&batch]).values().map(|(time, _)| time.as_millis()).sum::<u128>(), 900 * 100);
}
