//! The executable ranges of `/proc/PID/maps`.

use std::ffi::OsStr;
use std::fs;
use std::io::ErrorKind;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use whyslow_tracer::maps;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Mapping {
    pub range: Range<u64>,
    pub offset: u64,
    /// Zero where no file is mapped.
    pub inode: u64,
    pub path: PathBuf,
}

impl Mapping {
    pub(crate) fn new(range: Range<u64>, offset: u64, inode: u64, path: &[u8]) -> Self {
        let path = path.strip_suffix(b" (deleted)").unwrap_or(path);
        Self { range, offset, inode, path: OsStr::from_bytes(path).into() }
    }

    pub(crate) fn link(&self, tid: u32) -> PathBuf {
        format!("/proc/{tid}/map_files/{:x}-{:x}", self.range.start, self.range.end).into()
    }

    /// Far cheaper than listing the mappings again.
    pub(crate) fn is_gone_from(&self, tid: u32) -> bool {
        let path = self.path.as_os_str().as_bytes();
        // Every wait is in the C library, which is never unloaded.
        let is_lasting = self.inode == 0 || self.path.file_name().is_some_and(|name| name == "libc.so.6");
        !is_lasting
            && match fs::read_link(self.link(tid)) {
                Ok(target) => !target.as_os_str().as_bytes().starts_with(path),
                Err(error) => error.kind() == ErrorKind::NotFound,
            }
    }
}

pub(crate) fn code_mappings(text: &[u8]) -> impl Iterator<Item = Mapping> {
    let code = maps::parse(text).filter(|mapping| mapping.is_executable);
    code.map(|maps::Mapping { range, offset, inode, path, .. }| Mapping { range, offset, inode, path })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_line_gives_no_range_that_runs_backwards() {
        whyslow_fuzzing::fuzz(&[b"2000-3000 r-xp 00001000 fe:00 12    /a b (deleted)\n"], |text| {
            code_mappings(text).inspect(|mapping| assert!(mapping.range.start <= mapping.range.end)).count() > 0
        });
    }

    #[test]
    fn keeps_code_and_odd_paths() {
        let text = b"1000-2000 r--p 00000000 fe:00 12    /a\n\
                     2000-3000 r-xp 00001000 fe:00 12    /my dir/\xff (deleted)\n\
                     4000-5000 rwxp 00000000 00:00 0 \nnonsense\n";
        let expected =
            [Mapping::new(0x2000..0x3000, 0x1000, 12, b"/my dir/\xff"), Mapping::new(0x4000..0x5000, 0, 0, b"")];
        assert_eq!(code_mappings(text).collect::<Vec<_>>(), expected);
    }
}
