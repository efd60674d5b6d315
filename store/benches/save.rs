//! The processor time of a save, which counts against the search's budget.

#[path = "../tests/run_file/made_up.rs"]
mod made_up;

use nix::time::ClockId;
use whyslow_store::RunFile;

const SAVES: u32 = 50;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    for size in [0, 10, 100, 1000] {
        let mut file = RunFile::create(folder.path().join(size.to_string()))?;
        let run = made_up::run(1, size);
        let start = ClockId::CLOCK_THREAD_CPUTIME_ID.now()?;
        for _ in 0..SAVES {
            file.save(&run)?;
        }
        let each = std::time::Duration::from(ClockId::CLOCK_THREAD_CPUTIME_ID.now()? - start) / SAVES;
        let kilobytes = file.path().metadata()?.len() / 1000;
        println!("{size} experiments, {} profile rows: {each:.1?} a save, {kilobytes} kB", run.view.profile.len());
    }
    Ok(())
}
