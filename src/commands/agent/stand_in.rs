//! Registers with the host's collector, and becomes the rank. Whatever goes wrong, the rank runs.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::{self, Path};
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, anyhow, bail, ensure};
use crossbeam::channel::bounded;
use whyslow_cluster::wire::Ticket;
use whyslow_instrument::stand_in::{allow_tracing_by, give_way};
use whyslow_report::names::safe;

use super::COLLECTOR_COMMAND;
use super::meeting::{self, Answer};
use crate::commands::run::explain_failed_exec;
use crate::console;

/// The longest that a rank is held up.
const PATIENCE: Duration = Duration::from_secs(5);
/// A collector may be starting or leaving just as it is called.
const ATTEMPTS: u32 = 20;
const PAUSE: Duration = Duration::from_millis(10);
const LONGEST_ANSWER: u64 = 4096;

struct Registration {
    /// The exec closes it, which tells the collector to begin.
    _line: UnixStream,
    variables: Vec<(OsString, OsString)>,
}

pub(super) fn run(agents: Option<&Path>, command: &[OsString]) -> ExitCode {
    let mut registration = register_in_time(agents).inspect_err(|error| {
        let (program, host) = (command[0].display(), meeting::host_name());
        let line = safe(&format!("whyslow: {program} runs on {host} with no agent: {error:#}")) + "\n";
        let _ = console::write_patiently(&mut io::stderr(), line.as_bytes());
    });
    let variables = registration.as_mut().map(|made| std::mem::take(&mut made.variables)).unwrap_or_default();
    let Err(error) = give_way(command, variables);
    explain_failed_exec(&command[0], &error)
}

/// The work is done by a thread, which the exec ends, since even reading the file can hang.
fn register_in_time(agents: Option<&Path>) -> anyhow::Result<Registration> {
    let agents = path::absolute(agents.context("give --agents FILE, as to `whyslow run`")?)?;
    let (sender, outcome) = bounded(1);
    thread::Builder::new().spawn(move || _ = sender.send(register(&agents))).context("cannot start a thread")?;
    outcome.recv_timeout(PATIENCE).context("the collector did not answer")?
}

fn register(agents: &Path) -> anyhow::Result<Registration> {
    let ticket = Ticket::read(agents).with_context(|| format!("cannot use {}", agents.display()))?;
    let address = meeting::address(&ticket)?;
    for _ in 0..ATTEMPTS {
        let Some(line) = call(&address, agents).context("cannot start a collector")? else {
            thread::sleep(PAUSE);
            continue;
        };
        ensure!(meeting::trusted_peer(&line).is_some(), "another user has taken the collector's socket");
        let mut text = String::new();
        let _ = BufReader::new((&line).take(LONGEST_ANSWER)).read_line(&mut text);
        if let Ok(answer) = serde_json::from_str::<Answer>(&text) {
            let (collector, board) = answer.map_err(|why| anyhow!(why))?;
            allow_tracing_by(collector);
            // A rank that cannot have the layer is measured all the same, and the report says which ranks had it.
            let variables = board.and_then(|board| whyslow_pmpi::environment(&board).ok()).unwrap_or_default();
            return Ok(Registration { _line: line, variables });
        }
    }
    bail!("the collector keeps ending")
}

/// Whoever binds the address starts the collector, and is first in its queue.
fn call(address: &SocketAddr, agents: &Path) -> io::Result<Option<UnixStream>> {
    let door = match UnixListener::bind_addr(address) {
        Err(error) if error.kind() == ErrorKind::AddrInUse => return Ok(UnixStream::connect_addr(address).ok()),
        door => door?,
    };
    let line = UnixStream::connect_addr(address)?;
    let mut command = Command::new("/proc/self/exe");
    command.arg0("whyslow").arg(COLLECTOR_COMMAND).arg(agents);
    // With the rank's environment it would pass for a rank, and load what the rank preloads.
    command.env_clear().envs(env::vars_os().filter(|(name, _)| name == "LD_LIBRARY_PATH" || name == "TMPDIR"));
    let mut starter = command.stdin(OwnedFd::from(door)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    // The rank must not find a child that it never had. If SIGCHLD is ignored, this fails once the child has gone.
    let _ = starter.wait();
    Ok(Some(line))
}
