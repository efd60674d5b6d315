//! How whyslow's own processes appear in `ps`.

use std::ffi::CStr;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use nix::sys::prctl;

use crate::task::stat_field;

/// Replaces a forked child's command line too, since that has the job's in it, and `pgrep -f` would match it.
pub fn set(title: &CStr) {
    let _ = prctl::set_name(title);
    overwrite_arguments(title.to_bytes());
}

fn overwrite_arguments(title: &[u8]) -> Option<()> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    let [start, end] = [48, 49].map(|field| stat_field(&stat, field)?.parse::<u64>().ok());
    let length = usize::try_from(end?.checked_sub(start?)?).ok()?;
    let mut bytes = title.to_vec();
    bytes.truncate(length.checked_sub(1)?);
    bytes.resize(length, 0);
    File::options().write(true).open("/proc/self/mem").ok()?.write_all_at(&bytes, start?).ok()
}
