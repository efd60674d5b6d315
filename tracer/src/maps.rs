//! The address space of a process, from `/proc`.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{fs, io};

use crate::task;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub range: Range<u64>,
    pub is_executable: bool,
    pub is_shared: bool,
    pub offset: u64,
    /// Zero where no file is mapped.
    pub inode: u64,
    pub path: PathBuf,
}

/// In order of address.
pub fn read(pid: u32) -> io::Result<Vec<Mapping>> {
    Ok(parse(&fs::read(task::folder(pid)?.join("maps"))?).collect())
}

pub fn parse(text: &[u8]) -> impl Iterator<Item = Mapping> {
    text.split(|&byte| byte == b'\n').filter_map(|line| {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut next = || str::from_utf8(fields.next()?).ok();
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let ((start, end), permissions) = (next()?.split_once('-')?, next()?);
        let (offset, _device, inode) = (hex(next()?)?, next()?, next()?.parse().ok()?);
        let path = fields.next().unwrap_or_default().trim_ascii_start();
        Some(Mapping {
            range: Some(hex(start)?..hex(end)?).filter(|range| !range.is_empty())?,
            is_executable: permissions.contains('x'),
            is_shared: permissions.contains('s'),
            offset,
            inode,
            path: OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)).into(),
        })
    })
}
