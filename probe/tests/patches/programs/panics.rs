use std::hint::black_box;
use std::{io, panic};

fn gate(word: &str) {
    println!("{word}");
    io::stdin().read_line(&mut String::new()).unwrap();
}

#[unsafe(no_mangle)]
#[inline(never)]
fn panics_if_odd(n: u64) -> u64 {
    assert!(n % 2 == 0);
    n + 1000
}

#[unsafe(no_mangle)]
#[inline(never)]
fn passes_panic(n: u64) -> u64 {
    let owned = black_box(vec![n]);
    panics_if_odd(n) + owned[0]
}

fn main() {
    panic::set_hook(Box::new(|_| {}));
    gate("ready");
    for n in 0..100 {
        println!("{:?}", panic::catch_unwind(|| passes_panic(black_box(n))).ok());
    }
    gate("done");
}
