//! The socket on which a live search takes commands from its owner.
//!
//! It is abstract, so it leaves nothing behind, and is named after the run file's inode, so any path to that leads here.
//! Anyone can connect to such a socket, so each end asks the kernel who the other is.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, anyhow, bail, ensure};
use crossbeam::channel::{Receiver, Sender, bounded};
use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::geteuid;

use super::Command;

const LONGEST_COMMAND: u64 = 8 << 10;
const CLIENT_PATIENCE: Duration = Duration::from_secs(1);
const SEARCH_PATIENCE: Duration = Duration::from_secs(30);
/// An answer starts with one of these.
const DONE: char = '+';
const REFUSED: char = '-';

/// What to print, or why the command was refused.
pub(crate) type Answer = Result<String, String>;

pub(crate) struct Call {
    pub(crate) command: Command,
    pub(crate) answer: Sender<Answer>,
    /// Disconnects once the answer has been written.
    pub(crate) delivered: Receiver<()>,
}

fn address(run_file: &Path) -> io::Result<SocketAddr> {
    let file = fs::metadata(run_file)?;
    SocketAddr::from_abstract_name(format!("whyslow/steer/{}/{}", file.dev(), file.ino()))
}

fn is_ours(peer: &UnixStream) -> bool {
    getsockopt(peer, sockopt::PeerCredentials).is_ok_and(|peer| peer.uid() == geteuid().as_raw())
}

/// Once the receiver is dropped, callers are told that the search is over.
pub(crate) fn listen(run_file: &Path) -> io::Result<Receiver<Call>> {
    let listener = UnixListener::bind_addr(&address(run_file)?)?;
    let (calls, receiver) = bounded(0);
    let serve_all = move || {
        for stream in listener.incoming() {
            match stream {
                Ok(stream) if is_ours(&stream) => _ = serve(stream, &calls),
                Ok(_) => {}
                Err(_) => thread::sleep(CLIENT_PATIENCE),
            }
        }
    };
    thread::Builder::new().name("steering".into()).spawn(serve_all).map(|_| receiver)
}

fn serve(mut stream: UnixStream, calls: &Sender<Call>) -> io::Result<()> {
    stream.set_read_timeout(Some(CLIENT_PATIENCE))?;
    stream.set_write_timeout(Some(CLIENT_PATIENCE))?;
    let text = io::read_to_string((&stream).take(LONGEST_COMMAND))?;
    let ((answer, answered), (_delivering, delivered)) = (bounded(1), bounded(0));
    let outcome = text.parse().and_then(|command| {
        let _ = calls.send(Call { command, answer, delivered });
        answered.recv().unwrap_or_else(|_| Err("the search is over".into()))
    });
    stream.write_all(outcome.map_or_else(|why| format!("{REFUSED}{why}"), |text| format!("{DONE}{text}")).as_bytes())
}

/// Returns what the search has to say.
pub(crate) fn send(run_file: &Path, command: &Command) -> anyhow::Result<String> {
    let (name, text) = (run_file.display(), command.to_string());
    ensure!(text.len() < LONGEST_COMMAND as usize, "a command may have at most {LONGEST_COMMAND} bytes");
    let address = address(run_file).with_context(|| format!("cannot find {name}"))?;
    let mut stream = UnixStream::connect_addr(&address).map_err(|_| {
        anyhow!("no search on this machine is saving {name}; only a live one can be steered, and from its own host")
    })?;
    ensure!(is_ours(&stream), "the search that is saving {name} is another user's, and only its owner may steer it");
    stream.set_read_timeout(Some(SEARCH_PATIENCE))?;
    let exchange = stream.write_all(text.as_bytes()).and_then(|()| stream.shutdown(Shutdown::Write));
    match exchange.and_then(|()| io::read_to_string(stream)) {
        Ok(answer) if answer.starts_with(DONE) => Ok(answer[1..].to_owned()),
        Ok(answer) if answer.starts_with(REFUSED) => bail!("{}", &answer[1..]),
        Err(error) if error.kind() == ErrorKind::WouldBlock => bail!("the search does not answer; is whyslow stopped?"),
        _ => bail!("the search ended before it answered"),
    }
}
