//! Finding the very file that a process has mapped.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::agent::proc::Mapping;

/// Long enough for one reading of the rings, and too short for a file to be rebuilt, run and sampled.
const MEMORY: Duration = Duration::from_millis(2);

/// A file's device, inode, size and time of change: a rebuilt file differs in one of them.
pub(super) type FileKey = (u64, u64, u64, i64, i64);

pub(super) struct Found {
    pub path: PathBuf,
    /// Under which to look for its debug files.
    pub root: PathBuf,
    pub key: FileKey,
}

impl Found {
    pub(super) fn open(&self) -> std::io::Result<File> {
        File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(&self.path)
    }
}

pub(super) fn find(tid: u32, mapping: &Mapping) -> Option<Found> {
    let confirm = |path: PathBuf, root: &Path| {
        let file = fs::metadata(&path).ok().filter(|file| file.is_file() && file.ino() == mapping.inode)?;
        let key = (file.dev(), file.ino(), file.size(), file.mtime(), file.mtime_nsec());
        Some(Found { path, root: root.to_owned(), key })
    };
    let relative = mapping.path.strip_prefix("/").ok()?;
    // The first place is nearly always right.
    confirm(mapping.path.clone(), Path::new("/")).or_else(|| {
        let root = PathBuf::from(format!("/proc/{tid}/root"));
        let others = [root.join(relative), format!("/proc/{tid}/exe").into(), mapping.link(tid)];
        others.into_iter().find_map(|path| confirm(path, &root))
    })
}

/// The files that have just been found. Brief processes come in crowds, which map the same few.
#[derive(Default)]
pub(super) struct JustFound {
    since: Duration,
    by_inode: FxHashMap<u64, Found>,
}

impl JustFound {
    pub(super) fn key_of(&mut self, mapping: &Mapping, now: Duration) -> Option<FileKey> {
        if now > self.since + MEMORY {
            self.since = now;
            self.by_inode.clear();
        }
        let found = self.by_inode.get(&mapping.inode)?;
        (found.path.as_os_str() == mapping.path.as_os_str()).then_some(found.key)
    }

    pub(super) fn note(&mut self, mapping: &Mapping, found: Found) {
        self.by_inode.insert(mapping.inode, found);
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    #[test]
    fn a_file_is_remembered_only_briefly_and_by_its_own_path() {
        let (path, pid) = (std::env::current_exe().unwrap(), std::process::id());
        let inode = fs::metadata(&path).unwrap().ino();
        let [own, other] = [path.as_os_str().as_bytes(), b"/other"].map(|path| Mapping::new(0..1, 0, inode, path));
        let (mut recent, found) = (JustFound::default(), find(pid, &own).unwrap());
        let key = found.key;
        recent.note(&own, found);
        let keys = [(&own, MEMORY), (&other, MEMORY), (&own, 2 * MEMORY)].map(|(it, now)| recent.key_of(it, now));
        assert_eq!(keys, [Some(key), None, None]);
    }
}
