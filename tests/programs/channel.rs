//! A quick producer and a slow consumer on a bounded channel.

use std::hint::black_box;
use std::path::Path;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread;

#[inline(never)]
fn submit_record(queue: &SyncSender<u64>, record: u64) {
    queue.send(record).unwrap();
}

/// A macro, so that the time is spent in the function that uses it.
macro_rules! compute {
    ($seed:expr, $steps:expr) => {{
        let mut state: u64 = $seed;
        for step in 0..$steps {
            state = black_box(state.wrapping_mul(31) ^ step);
        }
        state
    }};
}

#[inline(never)]
fn digest_record(record: u64) -> u64 {
    compute!(record, 4_000_000)
}

fn main() {
    let (queue, records) = sync_channel(4);
    let consumer = thread::spawn(move || records.iter().map(digest_record).fold(0, u64::wrapping_add));
    while !Path::new("stop").exists() {
        submit_record(&queue, compute!(1, 1_000_000));
    }
    drop(queue);
    black_box(consumer.join().unwrap());
}
