//! The agent on real processes.

mod calls;
mod rig;

use std::collections::BTreeSet;
use std::time::Duration;

use nix::sys::signal::Signal;
use whyslow_instrument::{Agent, AgentError, Target};
use whyslow_metrics::Measurement::{Contention, CpuStacks, FaultStacks, WaitStacks};
use whyslow_metrics::{Awaited, Batch, Doing, Slice, State, Thread, Wait, Waiting};

use rig::{Rig, lacks_perf, passes_through, perf_descriptors};

fn slices(batch: &Batch) -> impl Iterator<Item = &Slice> {
    batch.threads.iter().flat_map(|report| &report.slices)
}

/// A thread that has time in `state` under `function`.
fn thread_in(batch: &Batch, state: State, function: &str) -> Option<Thread> {
    let is_there = |slice: &Slice| slice.state == state && passes_through(slice.stack.as_ref(), function);
    batch.threads.iter().find(|report| report.slices.iter().any(is_there)).map(|report| (*report.thread).clone())
}

fn wait_in(rig: &Rig, function: &str, is_expected: impl Fn(&Waiting) -> bool) -> Waiting {
    rig.until(&format!("{function} waits as expected"), |batch| {
        batch.moments.iter().flat_map(|moment| &moment.sightings).find_map(|sighting| match &sighting.doing {
            Doing::Waiting(waiting) if passes_through(sighting.stack.as_ref(), function) && is_expected(waiting) => {
                Some(waiting.clone())
            }
            _ => None,
        })
    })
}

fn is_on(waiting: &Waiting, wait: Wait, name: &str) -> bool {
    waiting.wait == wait && waiting.object.as_ref().is_some_and(|object| object.name.contains(name))
}

#[test]
fn each_wait_has_its_kind_its_object_and_whom_it_awaits() {
    let rig = Rig::start("waits", &[WaitStacks]);
    let holder = rig.until("the holder sleeps", |batch| thread_in(batch, State::Blocked(Wait::Sleep), "hold_lock"));
    let lock = wait_in(&rig, "take_lock", |waiting| waiting.wait == Wait::Lock);
    assert_eq!((lock.object.unwrap().name.as_str(), lock.awaited), ("table_lock", Awaited::Thread(holder.id)));
    let condition = wait_in(&rig, "await_work", |waiting| waiting.wait == Wait::Condition);
    assert_eq!((condition.object.unwrap().name.as_str(), condition.awaited), ("work_ready", Awaited::Sibling));
    wait_in(&rig, "main", |waiting| waiting.wait == Wait::Join && matches!(waiting.awaited, Awaited::Thread(_)));

    let child = rig.until("there is a child", |batch| {
        batch.threads.iter().find(|report| report.thread.parent == batch.root).map(|report| report.thread.process)
    });
    let on_child =
        |wait| move |waiting: &Waiting| waiting.wait == wait && waiting.awaited == Awaited::Processes(vec![child]);
    wait_in(&rig, "read_pipe", on_child(Wait::Pipe));
    wait_in(&rig, "await_child", on_child(Wait::Child));

    assert_eq!(
        wait_in(&rig, "await_reply", |waiting| is_on(waiting, Wait::Network, "127.0.0.1:")).awaited,
        Awaited::Outside
    );
    assert_eq!(
        wait_in(&rig, "lock_file", |waiting| is_on(waiting, Wait::Lock, "/shared.lock")).awaited,
        Awaited::Outside
    );
    assert_eq!(wait_in(&rig, "nap", |waiting| waiting.wait == Wait::Sleep).awaited, Awaited::Outside);
}

#[test]
fn batches_have_no_gaps_and_states_add_up_to_life() {
    let rig = Rig::start("waits", &[WaitStacks, Contention]);
    rig.until("all have started", |batch| (batch.threads.len() == 11).then_some(()));
    let batches = rig.batches(10);
    assert!(batches.windows(2).all(|pair| pair[0].end == pair[1].start));
    for batch in &batches {
        assert_eq!(batch.threads.len(), 11);
        assert!(batch.foreign_time.is_some());
        for report in &batch.threads {
            assert_eq!(report.slices.iter().map(|slice| slice.time).sum::<Duration>(), batch.length());
        }
    }
}

#[test]
fn what_a_request_leaves_out_is_off_in_the_kernel() {
    if lacks_perf() {
        return;
    }
    let rig = Rig::start("spin", &[CpuStacks, WaitStacks, FaultStacks]);
    rig.until("it computes", |batch| thread_in(batch, State::User, "main"));
    // Events are also opened afresh now and then, so one count may catch some closed.
    let with_two_samplers = (0..10).map(|_| rig.until("time passes", |_| Some(perf_descriptors()))).max().unwrap();
    rig.measure(&[CpuStacks]);
    rig.until("one sampler is left", |_| (1..with_two_samplers).contains(&perf_descriptors()).then_some(()));

    rig.measure(&[]);
    assert_eq!(perf_descriptors(), 0);
    assert!(!std::fs::read_to_string("/proc/self/maps").unwrap().contains("perf_event"));
    for batch in rig.batches(3) {
        assert!(batch.moments.is_empty() && slices(&batch).all(|slice| slice.stack.is_none() && slice.samples == 0));
    }
    rig.until("counters still run", |batch| slices(batch).any(|slice| slice.state == State::User).then_some(()));

    rig.measure(&[CpuStacks]);
    rig.until("it is sampled again", |batch| thread_in(batch, State::User, "compute"));
}

#[test]
fn page_faults_are_placed() {
    if !lacks_perf() {
        Rig::start("faults", &[FaultStacks]).until("it pages", |batch| thread_in(batch, State::Paging, "touch_pages"));
    }
}

#[test]
fn brief_children_are_sampled_and_each_ends_once() {
    if lacks_perf() {
        return;
    }
    let rig = Rig::start("children", &[CpuStacks]);
    let (mut ended, mut sampled) = (BTreeSet::new(), BTreeSet::new());
    rig.until("twenty children have computed", |batch| {
        for report in &batch.threads {
            assert!(!ended.contains(&report.thread.id));
            ended.extend(report.ended.then_some(report.thread.id));
        }
        if let Some(child) = thread_in(batch, State::User, "compute") {
            assert_eq!((child.process_name.as_str(), child.parent), ("renamed", batch.root));
            sampled.insert(child.process);
        }
        (sampled.len() >= 20 && ended.len() >= 20).then_some(())
    });
}

#[test]
fn children_briefer_than_the_requested_period_are_timed_and_sampled() {
    if lacks_perf() {
        return;
    }
    let rig = Rig::start("children", &[CpuStacks]);
    // Threads are not looked at, and at this rate no child would live to be sampled.
    rig.measure_at(&[CpuStacks], 2.0);
    rig.batches(5);
    let (mut ended, mut samples, mut run) = (0, 0, Duration::ZERO);
    rig.until("a hundred children have ended, and some were sampled", |batch| {
        for report in batch.threads.iter().filter(|report| report.ended && report.thread.process_name == "renamed") {
            let running = report.slices.iter().filter(|slice| slice.state.is_on_processor());
            running.for_each(|slice| (samples, run) = (samples + slice.samples, run + slice.time));
            ended += 1;
        }
        (ended >= 100 && samples >= 10).then_some(())
    });
    assert!(run > Duration::from_micros(500) * ended, "{ended} children ran for {run:?}");
}

#[test]
fn the_sleeps_of_a_thread_that_hardly_runs_are_counted() {
    let rig = Rig::start("waits", &[WaitStacks]);
    let napper = rig.until("one naps", |batch| thread_in(batch, State::Blocked(Wait::Sleep), "nap")).id;
    let (mut sleeps, mut asleep) = (0, Duration::ZERO);
    rig.until("it has slept a hundred times", |batch| {
        let report = batch.threads.iter().find(|report| report.thread.id == napper)?;
        let blocked = report.slices.iter().filter(|slice| matches!(slice.state, State::Blocked(_)));
        asleep += blocked.map(|slice| slice.time).sum();
        sleeps += report.counts.sleeps as u32;
        (sleeps >= 100).then_some(())
    });
    // Each is of 2 ms.
    assert!((1500..20_000).contains(&(asleep / sleeps).as_micros()), "{sleeps} sleeps in {asleep:?}");
}

#[test]
fn an_exec_from_a_second_thread_keeps_the_process() {
    for measurements in [&[][..], &[CpuStacks]] {
        if !measurements.is_empty() && lacks_perf() {
            return;
        }
        Rig::start("exec", measurements).until("the new program runs alone", |batch| {
            let [report] = &batch.threads[..] else { return None };
            let is_root = report.thread.process_name == "renamed" && Some(report.thread.process) == batch.root;
            let runs = |slice: &Slice| {
                slice.state == State::User && (measurements.is_empty() || passes_through(slice.stack.as_ref(), "spin"))
            };
            (is_root && report.slices.iter().any(runs)).then_some(())
        });
    }
}

#[test]
fn a_deleted_program_keeps_its_names() {
    let rig = Rig::start("waits", &[]);
    std::fs::remove_file(rig.folder.path().join("job")).unwrap();
    rig.measure(&[WaitStacks]);
    wait_in(&rig, "nap", |waiting| waiting.wait == Wait::Sleep);
}

#[test]
fn idle_threads_fall_dormant_and_one_that_runs_comes_back() {
    // In the larger job, most are never read at all.
    for (mode, idle) in [("idle", 200), ("crowd", 600)] {
        let mut rig = Rig::start(mode, &[WaitStacks]);
        rig.until("only the main thread is left", |batch| {
            (batch.dormant_threads == idle + 1 && batch.threads.len() == 1).then_some(())
        });
        rig.nudge();
        rig.until("one has woken", |batch| {
            (batch.dormant_threads == idle && slices(batch).any(|slice| slice.state == State::User)).then_some(())
        });
    }
}

#[test]
fn a_stopped_job_is_said_to_be_stopped() {
    let rig = Rig::start("spin", &[WaitStacks]);
    rig.signal(Signal::SIGSTOP);
    rig.until("it is told", |batch| batch.limits.iter().any(|limit| limit.sentence.contains("stopped")).then_some(()));
    rig.until("it is stopped throughout", |batch| {
        slices(batch).all(|slice| slice.state == State::Stopped).then_some(())
    });
}

#[test]
fn the_batches_end_when_the_job_has_gone() {
    let rig = Rig::start("waits", &[WaitStacks]);
    rig.signal(Signal::SIGKILL);
    rig.until("its threads end", |batch| batch.threads.iter().any(|report| report.ended).then_some(()));
    let next = || rig.agent.batches().recv_timeout(Duration::from_secs(60));
    assert!((0..1000).find_map(|_| next().err()).is_some_and(|error| error.is_disconnected()));
}

#[test]
fn a_missing_process_is_refused() {
    let _turn = rig::take_turn();
    let error = Agent::start(Target { pid: 1 << 23, launched: false }, None, Default::default()).err();
    assert!(matches!(error, Some(AgentError::NoSuchProcess(_))));
}
