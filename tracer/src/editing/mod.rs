//! Changing the code of a live process. whyslow gives an order through its [`Editor`], and the helper carries it out
//! whole. The helper remembers every patch, and takes them out when the editor goes, however it goes.

mod crew;
mod editor;
mod exec;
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
