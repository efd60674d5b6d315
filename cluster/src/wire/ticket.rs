//! The agents' file: where the front end is, and the secret that admits a collector.

use std::fs::{self, File, TryLockError};
use std::hash::BuildHasher;
use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{self, Path, PathBuf};

use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use super::tls::Credentials;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const LONGEST_FILE: u64 = 1 << 20;

/// It has no `Debug`, so that the secret cannot be printed by mistake.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ticket {
    #[serde(flatten)]
    header: Header,
    pub addresses: Vec<SocketAddr>,
    pub terms: Terms,
    pub(super) credentials: Credentials,
}

/// The part that every release can read.
#[derive(Clone, Serialize, Deserialize)]
struct Header {
    whyslow_agents: String,
}

/// The options of the run that bind its collectors.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Terms {
    pub never_stop: bool,
    pub may_patch: bool,
    pub select: Option<PathBuf>,
    pub messages: Option<whyslow_metrics::MessageSampling>,
}

#[derive(Debug, thiserror::Error)]
pub enum TicketError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not a file that `whyslow run --agents` wrote; name another")]
    Foreign,
    #[error("another run is using it; name another")]
    InUse,
    #[error("other users can open it, so its secret is none; put it on a file system that keeps mode 0600")]
    Exposed,
    #[error("it is another user's, and so is the search that it leads to; run the agent as that user")]
    Strangers,
    #[error("whyslow {0} wrote it, and this is {VERSION}; use one release on all hosts")]
    OtherRelease(String),
}

impl Ticket {
    pub(super) fn new(addresses: Vec<SocketAddr>, terms: Terms, credentials: Credentials) -> Self {
        Self { header: Header { whyslow_agents: VERSION.into() }, addresses, terms, credentials }
    }

    pub fn read(path: &Path) -> Result<Self, TicketError> {
        let (file, header, text) = open(path)?;
        require_private(&file)?;
        if file.metadata()?.uid() != nix::unistd::geteuid().as_raw() {
            return Err(TicketError::Strangers);
        }
        if header.whyslow_agents != VERSION {
            return Err(TicketError::OtherRelease(header.whyslow_agents.escape_debug().collect()));
        }
        serde_json::from_slice(&text).map_err(|_| TicketError::Foreign)
    }

    /// Tells this run from others, and is no secret.
    pub fn run_id(&self) -> u64 {
        FxBuildHasher.hash_one(&self.credentials.front_end_certificate)
    }

    /// Replaces nothing but the file of a front end that has died.
    pub fn publish(&self, path: &Path) -> Result<TicketFile, TicketError> {
        let path = path::absolute(path)?;
        let create = || File::options().write(true).create_new(true).mode(0o600).open(&path);
        let file = match create() {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                remove_stale(&path).and_then(|()| Ok(create()?))?
            }
            file => file?,
        };
        // Some cluster file systems have no locks.
        let _ = file.try_lock();
        let mut published = TicketFile { path, file };
        require_private(&published.file)?;
        published.file.write_all(&serde_json::to_vec_pretty(self).map_err(io::Error::from)?)?;
        // The file stays open, so NFS would not otherwise show its contents to other hosts.
        published.file.sync_data()?;
        Ok(published)
    }
}

/// Dropping it removes the file.
pub struct TicketFile {
    path: PathBuf,
    /// Its lock shows that the front end lives.
    file: File,
}

impl Drop for TicketFile {
    fn drop(&mut self) {
        let identity = |file: io::Result<fs::Metadata>| file.ok().map(|file| (file.dev(), file.ino()));
        if identity(fs::symlink_metadata(&self.path)) == identity(self.file.metadata()) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn open(path: &Path) -> Result<(File, Header, Vec<u8>), TicketError> {
    // Opening a FIFO would block.
    if !fs::metadata(path)?.is_file() {
        return Err(TicketError::Foreign);
    }
    let (file, mut text) = (File::open(path)?, Vec::new());
    (&file).take(LONGEST_FILE).read_to_end(&mut text)?;
    Ok((file, serde_json::from_slice(&text).map_err(|_| TicketError::Foreign)?, text))
}

fn require_private(file: &File) -> Result<(), TicketError> {
    if file.metadata()?.mode() & 0o077 == 0 { Ok(()) } else { Err(TicketError::Exposed) }
}

fn remove_stale(path: &Path) -> Result<(), TicketError> {
    if path.is_symlink() {
        return Err(TicketError::Foreign);
    }
    match open(path)?.0.try_lock_shared() {
        Err(TryLockError::WouldBlock) => Err(TicketError::InUse),
        _ => Ok(fs::remove_file(path)?),
    }
}
