//! The last lines of a growing file, as plain text.

use std::collections::VecDeque;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anstream::adapter::strip_str;
use whyslow_analysis::open_regular;

use crate::plain::printable;

const MOST_LINES: usize = 10_000;
const LONGEST_LINE_BYTES: usize = 1000;
/// Of more than this since the last look, only the end is read.
const LARGEST_READ: u64 = 512 << 10;

#[derive(Default)]
pub(super) struct Tail {
    lines: VecDeque<String>,
    /// How many lines have been dropped from the front.
    pub(super) first: usize,
    /// What has come since the last newline or carriage return.
    unfinished: Vec<u8>,
    /// What that is being written over.
    overwritten: String,
    offset: u64,
    inode: u64,
}

impl Tail {
    /// Says whether anything changed.
    pub(super) fn read(&mut self, path: &Path) -> io::Result<bool> {
        let (mut file, metadata) = open_regular(path)?;
        let is_new = metadata.ino() != self.inode || metadata.len() < self.offset;
        if is_new {
            *self = Self { inode: metadata.ino(), ..Self::default() };
        }
        let start = self.offset.max(metadata.len().saturating_sub(LARGEST_READ));
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(start))?;
        file.take(metadata.len() - start).read_to_end(&mut bytes)?;
        let mut fresh = bytes.as_slice();
        if start > self.offset {
            if self.last_line().is_some() {
                self.take(b"\n");
            }
            self.keep(format!("[{} KiB of the file not shown]", (start - self.offset).div_ceil(1 << 10)));
            fresh = fresh.splitn(2, |byte| *byte == b'\n').last().unwrap_or(fresh);
        }
        self.take(fresh);
        self.offset = start + bytes.len() as u64;
        Ok(is_new || !bytes.is_empty())
    }

    /// The lines that have ended.
    pub(super) fn lines(&self) -> &VecDeque<String> {
        &self.lines
    }

    /// The line that is still being written.
    pub(super) fn last_line(&self) -> Option<String> {
        let text = printable(&strip_str(&String::from_utf8_lossy(&self.unfinished)).to_string());
        [text, self.overwritten.clone()].into_iter().find(|text| !text.is_empty())
    }

    fn take(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if byte == b'\n' || byte == b'\r' {
                self.overwritten = self.last_line().unwrap_or_default();
                self.unfinished.clear();
            } else if self.unfinished.len() < LONGEST_LINE_BYTES {
                self.unfinished.push(byte);
            }
            if byte == b'\n' {
                let line = std::mem::take(&mut self.overwritten);
                self.keep(line);
            }
        }
    }

    fn keep(&mut self, line: String) {
        if self.lines.len() == MOST_LINES {
            self.lines.pop_front();
            self.first += 1;
        }
        self.lines.push_back(line);
    }
}
