//! The addresses and peers of sockets, from the kernel's tables.

use std::net::{IpAddr, SocketAddr};
use std::os::fd::AsRawFd;

use nix::libc;
use nix::sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType};
use rustc_hash::FxHashMap;

use crate::agent::clock::Ration;
use crate::agent::proc::{self, bytes_at, u32_at};

const MOST_SOCKETS: usize = 4096;
const LISTENING: u8 = 10;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Socket {
    /// The peer's address or path, or the socket's own if it has no peer.
    pub name: Option<String>,
    /// The other end, if that is on this machine.
    pub peer_inode: Option<u64>,
    pub is_listening: bool,
    pub is_unix: bool,
}

pub(super) struct Sockets {
    known: FxHashMap<u64, Socket>,
    /// The kernel walks a large hash table for each reading, however few sockets there are.
    reading: Ration,
}

impl Sockets {
    pub(super) fn new() -> Self {
        Self { known: FxHashMap::default(), reading: Ration::new(0.003) }
    }

    pub(super) fn find(&mut self, tid: u32, inode: u64) -> Socket {
        if let Some(socket) = self.known.get(&inode) {
            return socket.clone();
        }
        let in_tables = || {
            let in_table = |table| internet_socket(&proc::read(format!("/proc/{tid}/net/{table}")).ok()?, inode);
            ["tcp", "tcp6", "udp", "udp6"].into_iter().find_map(in_table).unwrap_or_default()
        };
        let Some(socket) = unix_socket(inode).or_else(|| self.reading.spend(in_tables)) else {
            return Socket::default();
        };
        if self.known.len() == MOST_SOCKETS {
            self.known.clear();
        }
        self.known.entry(inode).or_insert(socket).clone()
    }
}

fn internet_socket(table: &[u8], inode: u64) -> Option<Socket> {
    let rows = || {
        proc::lines(table).filter_map(|line| {
            let mut words = proc::words(line).skip(1);
            let (local, remote, state) = (words.next()?, words.next()?, words.next()?);
            Some((local, remote, state, proc::number::<u64>(words.nth(5)?)?))
        })
    };
    let (local, remote, state, _) = rows().find(|row| row.3 == inode)?;
    let peer = address(remote).filter(|peer| peer.port() != 0);
    Some(Socket {
        name: peer.or_else(|| address(local)).map(|address| address.to_string()),
        peer_inode: rows().find(|row| (row.0, row.1) == (remote, local) && row.3 != 0).map(|row| row.3),
        is_listening: proc::hex(state)? == u64::from(LISTENING),
        is_unix: false,
    })
}

/// The table prints an address as 32-bit words in the machine's byte order.
fn address(text: &[u8]) -> Option<SocketAddr> {
    let mut parts = text.split(|&byte| byte == b':');
    let words = parts.next()?.chunks(8).map(|word| Some((proc::hex(word)? as u32).to_ne_bytes()));
    let bytes = words.collect::<Option<Vec<_>>>()?.concat();
    let host = bytes_at::<16>(&bytes, 0).map(IpAddr::from).or(bytes_at::<4>(&bytes, 0).map(IpAddr::from))?;
    Some(SocketAddr::new(host.to_canonical(), proc::hex(parts.next()?)? as u16))
}

fn unix_socket(inode: u64) -> Option<Socket> {
    let mut socket = describe_unix(inode)?;
    // A client's socket has no name of its own.
    socket.name = socket.peer_inode.and_then(|peer| describe_unix(peer)?.name).or(socket.name);
    Some(socket)
}

/// Asks the kernel about one socket, as sock_diag(7) describes. `/proc` does not show a Unix socket's peer.
fn describe_unix(inode: u64) -> Option<Socket> {
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const SHOW_NAME_AND_PEER: u32 = 1 | 4;
    const NAME: u16 = 0;
    const PEER: u16 = 2;
    let header = [
        &40u32.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &(libc::NLM_F_REQUEST as u16).to_ne_bytes(),
        &[0; 8],
    ];
    let (any_state, no_cookie) = (u32::MAX, u32::MAX);
    let fields =
        [any_state, u32::try_from(inode).ok()?, SHOW_NAME_AND_PEER, no_cookie, no_cookie].map(u32::to_ne_bytes);
    let request = [header.concat(), vec![libc::AF_UNIX as u8, 0, 0, 0], fields.concat()].concat();

    let kernel =
        socket::socket(AddressFamily::Netlink, SockType::Raw, SockFlag::SOCK_CLOEXEC, SockProtocol::NetlinkSockDiag)
            .ok()?;
    socket::send(kernel.as_raw_fd(), &request, MsgFlags::empty()).ok()?;
    let mut reply = [0; 512];
    let length = socket::recv(kernel.as_raw_fd(), &mut reply, MsgFlags::MSG_DONTWAIT).ok()?;
    let short = |bytes: &[u8], offset| bytes_at(bytes, offset).map(u16::from_ne_bytes);
    short(&reply, 4).filter(|&kind| kind == SOCK_DIAG_BY_FAMILY)?;

    let mut socket = Socket { is_unix: true, is_listening: reply[18] == LISTENING, ..Socket::default() };
    let mut attributes = reply.get(32..length)?;
    while let Some(value) = short(attributes, 0).and_then(|size| attributes.get(4..size.into())) {
        match short(attributes, 2)? {
            NAME => socket.name = Some(String::from_utf8_lossy(value).trim_end_matches('\0').replace('\0', "@")),
            PEER => socket.peer_inode = u32_at(value, 0).filter(|&peer| peer != 0).map(u64::from),
            _ => {}
        }
        attributes = attributes.get(4 + value.len().next_multiple_of(4)..).unwrap_or_default();
    }
    Some(socket)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_is_named_by_its_peer_and_a_listener_by_itself() {
        let table =
            b"  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode\n\
            0: 0100007F:1F90 00000000:0000 0A 0:0 0:0 0 0 0 10 1\n\
            1: 0100007F:C000 0100007F:1F90 01 0:0 0:0 0 0 0 11 1\n\
            2: 0100007F:1F90 0100007F:C000 01 0:0 0:0 0 0 0 12 1\n";
        let server = Socket { name: Some("127.0.0.1:8080".into()), ..Socket::default() };
        assert_eq!(internet_socket(table, 10), Some(Socket { is_listening: true, ..server.clone() }));
        assert_eq!(internet_socket(table, 11), Some(Socket { peer_inode: Some(12), ..server }));
        assert_eq!(internet_socket(table, 13), None);
        assert_eq!(address(b"00000000000000000000000001000000:0050").unwrap().to_string(), "[::1]:80");
        whyslow_fuzzing::fuzz(&[table], |text| internet_socket(text, 11).is_some());
    }
}
