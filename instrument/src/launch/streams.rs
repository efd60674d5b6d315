//! Keeps a job off the terminal while a UI has it. Streams that lead anywhere else are left alone.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::libc;
use nix::unistd::{dup2_stderr, dup2_stdin, dup2_stdout, tcgetpgrp};

use super::{receive_number, send_number};

/// Whether a job needs a file to take its output in place of the terminal.
pub fn job_writes_to_terminal() -> bool {
    is_our_terminal(io::stdout()) || is_our_terminal(io::stderr())
}

/// The call fails on any terminal but the controlling one.
fn is_our_terminal(stream: impl AsFd) -> bool {
    tcgetpgrp(stream).is_ok()
}

/// No file is sent as an empty name.
pub(super) fn send_output(to: &mut impl Write, output: Option<&Path>) -> io::Result<()> {
    let name = output.map_or(&[][..], |path| path.as_os_str().as_bytes());
    send_number(to, name.len() as i32).and_then(|()| to.write_all(name))
}

pub(super) fn receive_output(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut name = vec![0; receive_number(from)? as usize];
    from.read_exact(&mut name).map(|()| name)
}

/// For the job, just before its exec.
pub(super) fn leave_terminal(output: &[u8]) -> io::Result<()> {
    if is_our_terminal(io::stdin()) {
        dup2_stdin(File::open("/dev/null")?)?;
    }
    if !output.is_empty() {
        let file = File::options().append(true).custom_flags(libc::O_NOFOLLOW).open(OsStr::from_bytes(output))?;
        if is_our_terminal(io::stdout()) {
            dup2_stdout(&file)?;
        }
        if is_our_terminal(io::stderr()) {
            dup2_stderr(&file)?;
        }
    }
    Ok(())
}
