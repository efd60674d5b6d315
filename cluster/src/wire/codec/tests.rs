use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use whyslow_consultant::{Consultant, Input, Settings};
use whyslow_hypotheses::Catalogue;
use whyslow_metrics::*;

use super::{Decoder, Encoder, MOST_TABLE_BYTES, Packed};
use crate::wire::link::{decode, encode};

fn frame(random: &mut Rng, names: u32) -> Arc<Frame> {
    let function = Function { name: format!("f{}", random.u32(..names)), module: "/app".into(), runtime: false };
    Arc::new(Frame { function: function.into(), file: random.bool().then(|| "app.c".into()), line: Some(7) })
}

fn stack(random: &mut Rng, names: u32) -> Arc<Stack> {
    let frames = (0..random.u32(1..3)).map(|_| frame(random, names)).collect();
    Arc::new(Stack::new(frames, random.bool()).in_loops(&[Loop { first_line: 3, last_line: 9 }]))
}

/// Its functions are drawn from this many names.
fn batch(random: &mut Rng, number: u32, names: u32) -> Batch {
    let (tenth, wait) = (Duration::from_millis(100), Wait::Sender);
    let object = Some(Arc::new(Object { kind: ObjectKind::Lock, name: "lock".into(), peer: None }));
    let (mut threads, mut sightings) = (Vec::new(), Vec::new());
    for rank in 0..4 {
        let (id, process, name) = (ThreadId(rank.into()), ProcessId(rank.into()), format!("t{}", number / 8));
        let thread = Arc::new(Thread { id, process, name, ranks: Ranks::one(rank), ..Thread::default() });
        let mut slice = |state| Slice {
            state,
            stack: Some(stack(random, names)),
            object: object.clone(),
            time: tenth / 2,
            samples: 5,
        };
        let slices = vec![slice(State::User), slice(State::Spinning(wait))];
        let misses = vec![Misses { stack: stack(random, names), count: 900, samples: 1 }];
        let counts = Counts { switches: random.u64(..99), ..Counts::default() };
        threads.push(ThreadReport { thread, slices, misses, counts, ended: false });
        let waiting = Doing::Waiting(Waiting { wait, object: object.clone(), awaited: Awaited::Sibling });
        let doing = if random.bool() { waiting } else { Doing::Running };
        sightings.push(Sighting { thread: id, doing, stack: Some(stack(random, names)) });
    }
    let calls = SizedCalls {
        state: State::Kernel,
        stack: stack(random, names),
        object,
        seen: 2,
        bytes: 8,
        calls_per_s: Some(2.5),
    };
    let end = MessageEnd { site: Some(frame(random, names)), weight: 3.0, ..MessageEnd::default() };
    Batch {
        start: tenth * number,
        end: tenth * (number + 1),
        root: Some(ProcessId(0)),
        threads,
        moments: vec![Moment { at: tenth * number, sightings, has_unseen_worker: random.bool() }],
        rates: [(Measurement::CpuStacks, 100.0), (Measurement::WaitStacks, 10.0)].into(),
        prices: [(Measurement::CpuStacks, Price { standing: 1e-4, per_hertz: 1e-5 })].into(),
        processors: 4,
        cost: Duration::from_micros(300),
        sized_calls: vec![calls],
        messages: vec![MessageReport { ends: vec![end], ..MessageReport::default() }],
        limits: vec![Limit { topic: "topic".into(), sentence: "A sentence.".into() }],
        ..Batch::default()
    }
}

#[test]
fn batches_arrive_as_they_were_sent_while_the_tables_fill_and_empty() {
    let (mut random, mut encoder, mut decoder) = (Rng::with_seed(1), Encoder::default(), Decoder::default());
    let mut fresh_starts = 0;
    for number in 0..500 {
        let sent = batch(&mut random, number, 100_000);
        let packed: Packed = decode(&encode(&encoder.pack(&sent)).unwrap()).unwrap();
        fresh_starts += u32::from(packed.additions.starts_afresh);
        assert_eq!(format!("{:?}", decoder.unpack(packed).unwrap()), format!("{sent:?}"));
    }
    assert!((2..10).contains(&fresh_starts), "{fresh_starts}");
}

#[test]
fn what_is_known_is_not_sent_again() {
    let (sent, mut encoder) = (batch(&mut Rng::with_seed(2), 0, 1000), Encoder::default());
    assert!(encoder.pack(&sent).additions.bytes() > 0);
    assert_eq!(encoder.pack(&sent).additions.bytes(), 0);
}

#[test]
fn a_collector_that_never_empties_its_tables_is_refused() {
    let (sent, mut decoder) = (batch(&mut Rng::with_seed(3), 0, 1000), Decoder::default());
    let is_taken = |_: &usize| {
        let mut packed = Encoder::default().pack(&sent);
        packed.additions.starts_afresh = false;
        decoder.unpack(*packed).is_ok()
    };
    let taken = (0..10_000).take_while(is_taken).count();
    assert_eq!(taken, MOST_TABLE_BYTES / Encoder::default().pack(&sent).additions.bytes() + 1);
}

#[test]
fn a_damaged_frame_is_refused_or_does_the_search_no_harm() {
    let (mut random, mut taken) = (Rng::with_seed(4), 0);
    let (settings, rounds) = (Settings { budget: 0.02, threshold: 0.1 }, 5000);
    let fresh = Catalogue::built_in();
    for _ in 0..rounds / 50 {
        let mut consultant = Consultant::new(settings, fresh.clone(), Capabilities::default());
        for number in 0..50 {
            let mut frame = encode(&Encoder::default().pack(&batch(&mut random, number, 5))).unwrap();
            let at = random.usize(..frame.len());
            match random.u32(..4) {
                0 => frame.truncate(at),
                1 => _ = frame.splice(at..at, vec![0xff; random.usize(1..10)]),
                _ => frame[at] = random.u8(..),
            }
            if let Ok(batch) = decode(&frame).and_then(|packed| Decoder::default().unpack(packed)) {
                taken += 1;
                consultant.handle(Input::Batch(batch));
            }
        }
        consultant.view();
    }
    assert!((rounds / 20..rounds / 2).contains(&taken), "{taken}");
}
