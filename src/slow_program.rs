//! The job of `whyslow demo`: a ledger with two mistakes in it. The search is told nothing about it.

use std::hint::black_box;
use std::process::ExitCode;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

const CLERKS: usize = 2;
const OPENING_HOURS: Duration = Duration::from_secs(3);
const BETWEEN_CUSTOMERS: Duration = Duration::from_micros(200);
const AUDIT_ROUNDS: u64 = 12_000_000;
const CONFIRMATIONS: usize = 20;

static LEDGER: Mutex<Vec<u64>> = Mutex::new(Vec::new());

pub(crate) fn main() -> ExitCode {
    let opened = Instant::now();
    thread::scope(|scope| {
        for _ in 0..CLERKS {
            scope.spawn(|| serve_customers(opened));
        }
    });
    await_confirmations();
    ExitCode::SUCCESS
}

#[inline(never)]
fn serve_customers(opened: Instant) {
    while opened.elapsed() < OPENING_HOURS {
        post_entry(opened.elapsed().subsec_nanos().into());
        thread::sleep(BETWEEN_CUSTOMERS);
    }
}

/// The first mistake: the audit needs no lock, but is done while holding it.
#[inline(never)]
fn post_entry(amount: u64) {
    if let Ok(mut ledger) = LEDGER.lock() {
        ledger.push(audit_entry(amount));
    }
}

#[inline(never)]
fn audit_entry(amount: u64) -> u64 {
    let mut checksum = amount;
    for round in 0..black_box(AUDIT_ROUNDS) {
        checksum = (checksum ^ round).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23);
    }
    checksum
}

/// The second: it sleeps for a fixed time, where it could be told.
#[inline(never)]
fn await_confirmations() {
    for _ in 0..black_box(CONFIRMATIONS) {
        thread::sleep(Duration::from_millis(50));
    }
}
