use std::hint::black_box;

#[derive(Clone, Copy)]
enum Step {
    Add,
    Double,
    Square,
    Shift,
    Flip,
}

#[inline(never)]
fn apply(steps: &[Step], mut value: u64) -> u64 {
    for step in steps { // first
        value = match step {
            Step::Add => black_box(value).wrapping_add(7),
            Step::Double => black_box(value.wrapping_mul(2)),
            Step::Square => value.wrapping_mul(black_box(value)),
            Step::Shift => black_box(value >> 3) ^ 5,
            Step::Flip => !black_box(value ^ 77), // last
        };
    } // closing
    value
}

fn main() {
    println!("{}", apply(black_box(&[Step::Add, Step::Double, Step::Square, Step::Shift, Step::Flip]), 1));
}
