//! Changing the code of a live process. whyslow gives an order through its [`Editor`], and the helper carries it out
//! whole. The helper remembers every patch, and takes them out when the editor goes, however it goes.

mod crew;
mod editor;
mod exec;
mod forks;
mod line;
mod mapping;
mod orders;
mod rewrite;
mod safety;
mod steps;

pub use self::editor::Editor;
pub(crate) use self::line::Line;
pub use self::orders::{Edit, Fault, Marker, Patch, Region, Usage};
pub use self::safety::check_safety;
pub(crate) use self::steps::serve;

fn open_memory(pid: u32) -> std::io::Result<std::fs::File> {
    std::fs::File::options().read(true).write(true).open(crate::task::folder(pid)?.join("mem"))
}

/// For the tests, in debug builds: `WHYSLOW_KILL_AT=N` kills whyslow at the Nth of these, and `-N` the helper too.
fn checkpoint() {
    use std::sync::atomic::{AtomicI32, Ordering};

    use nix::sys::signal::{Signal, kill, raise};

    static PASSED: AtomicI32 = AtomicI32::new(0);
    if cfg!(debug_assertions)
        && let Some(fatal) = std::env::var("WHYSLOW_KILL_AT").ok().and_then(|text| text.parse::<i32>().ok())
        && PASSED.fetch_add(1, Ordering::SeqCst) + 1 == fatal.abs()
    {
        let _ = kill(nix::unistd::getppid(), Signal::SIGKILL);
        if fatal < 0 {
            let _ = raise(Signal::SIGKILL);
        }
    }
}
