//! Seeded damage to valid inputs, for the tests of parsers.
//!
//! Internal to whyslow: no part of this crate is a stable interface.
#![forbid(unsafe_code)]

use std::env;

use fastrand::Rng;

const USUAL_ROUNDS: u64 = 20_000;
const EDGES: [u64; 6] = [0, 1, 8, u32::MAX as u64, u64::MAX - 7, u64::MAX];

/// Calls `parse` with damaged forms of the `samples`: `WHYSLOW_FUZZ_ROUNDS` of them, if that is set.
/// It says whether it took one, and both outcomes must occur, or the damage would be missing its mark.
#[track_caller]
pub fn fuzz(samples: &[&[u8]], parse: impl Fn(&[u8]) -> bool) {
    let rounds = env::var("WHYSLOW_FUZZ_ROUNDS").map_or(USUAL_ROUNDS, |rounds| rounds.parse().unwrap());
    let taken = (0..rounds).filter(|seed| {
        let mut random = Rng::with_seed(*seed);
        let mut bytes = samples[random.usize(..samples.len())].to_vec();
        (0..random.u8(1..5)).for_each(|_| damage(&mut bytes, &mut random));
        parse(&bytes)
    });
    let taken = taken.count() as u64;
    assert!(0 < taken && taken < rounds, "{taken} of {rounds} were taken");
}

fn damage(bytes: &mut Vec<u8>, random: &mut Rng) {
    let (at, edge) = (random.usize(..=bytes.len()), EDGES[random.usize(..EDGES.len())]);
    let end = bytes.len().min(at + random.usize(..12));
    match random.u8(..6) {
        0 => bytes.truncate(at),
        1 => _ = bytes.splice(at..end, [random.u8(..)]),
        2 => _ = bytes.splice(at..end, edge.to_string().into_bytes()),
        3 => _ = bytes.splice(at..end, format!("{edge:x}").into_bytes()),
        4 => bytes[at & !7..].iter_mut().zip(edge.to_ne_bytes()).for_each(|(byte, new)| *byte = new),
        _ => bytes.extend_from_within(at..end),
    }
}
