//! Puts the layer where the dynamic loader can find it.
//!
//! The loader complains on the job's stderr at every exec for which the file is missing, and a job may outlive whyslow.
//! So the file is not the run's: there is one for each build of the layer, in the user's cache.

use std::env;
use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::hash::BuildHasher;
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::geteuid;
use rustc_hash::FxBuildHasher;

const LAYER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/layer.so"));

/// Variables to be set for a job.
pub type Environment = Vec<(OsString, OsString)>;

/// What gives a job the layer, and points it to the [board](crate::Board::address) at `address`.
pub fn environment(address: &str) -> io::Result<Environment> {
    let absolute = |variable| env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    // A launcher may pass the variables on to other hosts, which are likeliest to share the home folder.
    let cache = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")));
    let temporary = env::temp_dir().join(format!("whyslow-{}", geteuid()));
    let mut refusals = Vec::new();
    for folder in cache.map(|cache| cache.join("whyslow")).into_iter().chain([temporary]) {
        match install(&folder) {
            Ok(layer) => {
                let mut preload = env::var_os("LD_PRELOAD").unwrap_or_default();
                preload.push(if preload.is_empty() { "" } else { ":" });
                preload.push(layer);
                return Ok(vec![("LD_PRELOAD".into(), preload), ("WHYSLOW_MESSAGES".into(), address.into())]);
            }
            Err(error) => refusals.push(format!("{}: {error}", folder.display())),
        }
    }
    let refusals = refusals.join("; ");
    Err(io::Error::other(format!(
        "there is no place for its library ({refusals}); set XDG_CACHE_HOME to a folder of yours"
    )))
}

fn install(folder: &Path) -> io::Result<PathBuf> {
    if !folder.is_absolute() || folder.as_os_str().as_encoded_bytes().iter().any(|byte| b" :$".contains(byte)) {
        return Err(io::Error::other("LD_PRELOAD cannot hold this path"));
    }
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let found = fs::symlink_metadata(folder)?;
    if !found.is_dir() || found.uid() != geteuid().as_raw() || found.mode() & 0o022 != 0 {
        return Err(io::Error::other("others could change it"));
    }
    if statvfs(folder)?.flags().contains(FsFlags::ST_NOEXEC) {
        return Err(io::Error::other("it is mounted noexec"));
    }
    let path = folder.join(format!("libwhyslow_pmpi-{:016x}.so", FxBuildHasher.hash_one(LAYER)));
    if !fs::read(&path).is_ok_and(|bytes| bytes == LAYER) {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(LAYER)?;
        file.persist(&path)?;
    }
    Ok(path)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn the_layer_goes_only_where_nobody_else_could_replace_it() {
        let root = tempfile::tempdir_in("/var/tmp").unwrap();
        let [own, open, link, spaced] = ["own", "open", "link", "a b"].map(|name| root.path().join(name));
        let layer = install(&own).unwrap();
        fs::write(&layer, "damaged").unwrap();
        assert!(fs::read(install(&own).unwrap()).unwrap() == LAYER);
        assert_eq!((fs::metadata(&layer).unwrap().mode() & 0o077, fs::read_dir(&own).unwrap().count()), (0, 1));

        fs::create_dir(&open).unwrap();
        fs::set_permissions(&open, fs::Permissions::from_mode(0o777)).unwrap();
        symlink(&own, &link).unwrap();
        assert!([open, link, spaced].iter().all(|folder| install(folder).is_err()));
    }
}
