//! Run files, through the crate's public functions.

mod fixtures;
mod loading;
mod made_up;
mod saving;

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use whyslow_store::{Run, RunFile};

fn place() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("job.whyslow");
    (folder, path)
}

fn saved(run: &Run) -> (TempDir, PathBuf) {
    let (folder, path) = place();
    RunFile::create(&path).unwrap().save(run).unwrap();
    (folder, path)
}

/// Every file in a folder, with its bytes.
fn contents(folder: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths.map(|path| (path.clone(), fs::read(path).unwrap_or_default())).collect();
    files.sort();
    files
}
