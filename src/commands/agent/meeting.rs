//! Where a host's stand-ins meet its collector. To connect is to register: the kernel says who is calling.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::{fs, io};

use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::geteuid;
use whyslow_cluster::wire::Ticket;

/// One line of JSON: the collector's pid and the address of its board for messages, or why it cannot measure.
pub(super) type Answer = Result<(u32, Option<String>), String>;

/// An abstract address belongs to one network namespace, leaves no file behind, and can be bound only once.
pub(super) fn address(ticket: &Ticket) -> io::Result<SocketAddr> {
    let mut hasher = DefaultHasher::new();
    (ticket.run_id(), geteuid().as_raw(), host_name(), pid_space(), namespace("user")).hash(&mut hasher);
    SocketAddr::from_abstract_name(format!("whyslow-{:016x}", hasher.finish()))
}

/// The process at the other end, if it is this user's.
pub(super) fn trusted_peer(socket: &UnixStream) -> Option<u32> {
    let peer = getsockopt(socket, sockopt::PeerCredentials).ok()?;
    (peer.uid() == geteuid().as_raw() && peer.pid() > 0).then_some(peer.pid().cast_unsigned())
}

pub(super) fn host_name() -> String {
    kernel_setting("hostname")
}

/// The same for processes to which a pid means the same.
pub(crate) fn pid_space() -> String {
    kernel_setting("random/boot_id") + &namespace("pid")
}

fn kernel_setting(name: &str) -> String {
    fs::read_to_string(format!("/proc/sys/kernel/{name}")).unwrap_or_default().trim().to_owned()
}

fn namespace(kind: &str) -> String {
    fs::read_link(format!("/proc/self/ns/{kind}")).unwrap_or_default().display().to_string()
}
