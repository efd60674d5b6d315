//! Reading `/proc`. Its text holds names that need not be UTF-8, and any file may vanish at any instant.

mod file;
mod maps;
mod task;

use std::os::unix::fs::MetadataExt;
use std::str::FromStr;

pub(crate) use file::read;
pub(super) use file::{Allowance, KeptFile, Permit};
pub(crate) use maps::{Mapping, code_mappings};
pub(crate) use task::{Blockage, Stat};
pub(super) use task::{Io, SchedStat, SystemCall};

pub(super) fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

pub(super) fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n')
}

pub(super) fn number<T: FromStr>(word: &[u8]) -> Option<T> {
    str::from_utf8(word).ok()?.parse().ok()
}

pub(super) fn hex(word: &[u8]) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(word.strip_prefix(b"0x").unwrap_or(word)).ok()?, 16).ok()
}

/// The number that follows `key` at the start of a line.
pub(crate) fn field(text: &[u8], key: &str) -> Option<u64> {
    number(words(lines(text).find_map(|line| line.strip_prefix(key.as_bytes()))?).next()?)
}

/// The entries of a folder whose names are numbers: processes, threads or descriptors.
pub(crate) fn numbered_entries(folder: &str) -> impl Iterator<Item = u32> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

pub(crate) fn children(pid: u32, tid: u32) -> Vec<u32> {
    let text = read(format!("/proc/{pid}/task/{tid}/children")).unwrap_or_default();
    words(&text).filter_map(number).collect()
}

pub(crate) fn stat(pid: u32, tid: u32) -> Option<Stat> {
    Stat::parse(&read(format!("/proc/{pid}/task/{tid}/stat")).ok()?)
}

/// The id of a process or thread in its own pid namespace.
pub(super) fn innermost_id(tid: u32) -> Option<u32> {
    let status = read(format!("/proc/{tid}/status")).ok()?;
    let ids = lines(&status).find_map(|line| line.strip_prefix(b"NSpid:"));
    ids.map_or(Some(tid), |ids| number(words(ids).last()?))
}

/// Fills as much of `buffer` as can be read from another process, and returns that part.
pub(crate) fn memory(tid: u32, address: u64, buffer: &mut [u8]) -> &[u8] {
    use nix::sys::uio::{RemoteIoVec, process_vm_readv};
    let remote = [RemoteIoVec { base: address as usize, len: buffer.len() }];
    let pid = nix::unistd::Pid::from_raw(tid as i32);
    let length = process_vm_readv(pid, &mut [std::io::IoSliceMut::new(buffer)], &remote).unwrap_or(0);
    &buffer[..length]
}

/// The `N` bytes at `offset`, ready for `from_ne_bytes`.
pub(super) fn bytes_at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

pub(super) fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    bytes_at(bytes, offset).map(u32::from_ne_bytes)
}

pub(super) fn u64_at(bytes: &[u8], offset: usize) -> Option<u64> {
    bytes_at(bytes, offset).map(u64::from_ne_bytes)
}

/// That includes a main thread which has exited.
pub(super) fn thread_count(pid: u32) -> usize {
    // The folder has two links, and one for each thread.
    std::fs::metadata(format!("/proc/{pid}/task")).map_or(0, |folder| folder.nlink().saturating_sub(2) as usize)
}
