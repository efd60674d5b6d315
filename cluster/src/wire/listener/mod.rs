//! The front end's end of the wire: one thread that serves every collector.

mod peer;
mod switchboard;

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use crossbeam::channel::{Receiver, Sender, bounded, unbounded};
use nix::sys::eventfd::{EfdFlags, EventFd};
use whyslow_metrics::{Batch, HostId, Request};

use self::switchboard::Switchboard;
use super::{Claim, ClockEstimate, Order, Terms, Ticket, WireError, tls};

/// When this many events wait, the sockets fill, and the collectors' batches grow longer.
const BACKLOG: usize = 1024;

/// Hosts are numbered from 1 as they join. Each one's events come in order, from `Joined` to `Left`.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every event is a batch")]
pub enum Event {
    Joined {
        host: HostId,
        name: String,
        clock: ClockEstimate,
    },
    Clock(HostId, ClockEstimate),
    Claim(HostId, Claim),
    /// Its times are on the front end's clock.
    Batch(HostId, Batch),
    /// A host is lost if its collector died, was cut off or broke the protocol while its ranks ran.
    Left {
        host: HostId,
        is_lost: bool,
    },
}

/// Dropping it closes every socket.
pub struct Listener {
    orders: Sender<Order>,
    doorbell: Arc<EventFd>,
    events: Receiver<Event>,
}

impl Listener {
    /// Listens on a free port of `address`, or of every interface. The search's time counts from `origin`.
    pub fn open(address: Option<IpAddr>, terms: Terms, origin: Instant) -> Result<(Self, Ticket), WireError> {
        let sockets = bind(address)?;
        let (config, credentials) = tls::issue()?;
        let ticket = Ticket::new(addresses(&sockets)?, terms, credentials);
        let doorbell = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK).map_err(io::Error::from)?;
        // Orders answer events, so they are bounded too.
        let (doorbell, (orders, inbox), (outbox, events)) = (Arc::new(doorbell), unbounded(), bounded(BACKLOG));
        let switchboard = Switchboard::new(sockets, config, doorbell.clone(), origin, outbox)?;
        thread::Builder::new().name("listener".into()).spawn(move || switchboard.run(&inbox))?;
        Ok((Self { orders, doorbell, events }, ticket))
    }

    /// Disconnects once every host has left after [`Self::finish`].
    pub fn events(&self) -> &Receiver<Event> {
        &self.events
    }

    /// For every host, and for those that join later.
    pub fn request(&self, request: Request) {
        self.order(Order::Request(request));
    }

    /// Stops listening, and asks every host for its last batch.
    pub fn finish(&self) {
        self.order(Order::Finish);
    }

    fn order(&self, order: Order) {
        let _ = (self.orders.send(order), self.doorbell.write(1));
    }
}

fn bind(address: Option<IpAddr>) -> io::Result<Vec<TcpListener>> {
    let first = TcpListener::bind((address.unwrap_or(Ipv4Addr::UNSPECIFIED.into()), 0))?;
    // Many machines have no IPv6.
    let second = address.is_none().then(|| TcpListener::bind((Ipv6Addr::UNSPECIFIED, 0)).ok());
    Ok([first].into_iter().chain(second.flatten()).collect())
}

fn addresses(sockets: &[TcpListener]) -> io::Result<Vec<SocketAddr>> {
    let bound = sockets.iter().map(TcpListener::local_addr).collect::<io::Result<Vec<_>>>()?;
    if bound.iter().all(|address| !address.ip().is_unspecified()) {
        return Ok(bound);
    }
    let mut interfaces = if_addrs::get_if_addrs()?;
    // An IPv6 link-local address needs an interface's number, which differs from host to host.
    interfaces.retain(|interface| interface.ip().is_ipv4() || !interface.is_link_local());
    // On another host, loopback would lead to someone else.
    if interfaces.iter().any(|interface| !interface.is_loopback()) {
        interfaces.retain(|interface| !interface.is_loopback());
    }
    let at_each = |socket: SocketAddr| {
        let of_family =
            interfaces.iter().map(|interface| interface.ip()).filter(move |ip| ip.is_ipv4() == socket.is_ipv4());
        of_family.map(move |ip| SocketAddr::new(ip, socket.port()))
    };
    Ok(bound.into_iter().flat_map(at_each).collect())
}
