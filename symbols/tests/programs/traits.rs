use std::io::Read;

struct Feed;

impl Iterator for Feed {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        println!("!");
        std::io::stdin().read(&mut [0]).ok() // blocks
    }
}

#[inline(never)]
fn total() -> usize {
    Feed.take(std::hint::black_box(3)).sum()
}

fn main() {
    std::process::exit(total() as i32);
}
