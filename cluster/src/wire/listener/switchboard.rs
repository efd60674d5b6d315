//! The listener's thread. No peer can hold it up: nothing blocks, and each turn reads a bounded amount from each.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, Sender, TryRecvError};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::sys::eventfd::EventFd;
use rustls::{ServerConfig, ServerConnection};
use whyslow_metrics::HostId;

use super::Event;
use super::peer::Peer;
use crate::wire::link::{Link, encode};
use crate::wire::message::FromFrontEnd;
use crate::wire::{Order, WireError};

/// Deadlines are counted in ticks, so time for which whyslow is stopped or behind is held against nobody.
const TICK_MS: u16 = 250;
const TICKS_TO_JOIN: u32 = 20;
const TICKS_OF_SILENCE: u32 = 40;
const MOST_STRANGERS: usize = 512;
const MOST_PEERS: usize = 8192;
const ACCEPTS_IN_A_TURN: usize = 16;
/// Peers have the tokens after these.
const DOORBELL: u64 = 0;
const LISTENING: u64 = 1;

pub(super) struct Switchboard {
    poller: Epoll,
    doorbell: Arc<EventFd>,
    /// Empty once the search is finishing.
    sockets: Vec<TcpListener>,
    config: Arc<ServerConfig>,
    origin: Instant,
    peers: BTreeMap<u64, Peer>,
    last_token: u64,
    last_host: u32,
    /// Encoded, for those that join later.
    latest_order: Option<Vec<u8>>,
    fresh: Vec<Event>,
    events: Sender<Event>,
}

impl Switchboard {
    pub(super) fn new(
        sockets: Vec<TcpListener>,
        config: Arc<ServerConfig>,
        doorbell: Arc<EventFd>,
        origin: Instant,
        events: Sender<Event>,
    ) -> io::Result<Self> {
        let poller = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        poller.add(&doorbell, EpollEvent::new(EpollFlags::EPOLLIN, DOORBELL))?;
        for socket in &sockets {
            socket.set_nonblocking(true)?;
            poller.add(socket, EpollEvent::new(EpollFlags::EPOLLIN, LISTENING))?;
        }
        let (peers, last_host, latest_order, fresh) = Default::default();
        let last_token = LISTENING;
        Ok(Self {
            poller,
            doorbell,
            sockets,
            config,
            origin,
            peers,
            last_token,
            last_host,
            latest_order,
            fresh,
            events,
        })
    }

    pub(super) fn run(mut self, orders: &Receiver<Order>) {
        let (mut ready, mut ticked_at) = ([EpollEvent::empty(); 64], Instant::now());
        while !(self.sockets.is_empty() && self.peers.is_empty()) {
            let count = self.poller.wait(&mut ready, TICK_MS).unwrap_or(0);
            for token in ready[..count].iter().map(EpollEvent::data) {
                match token {
                    DOORBELL => _ = self.doorbell.read(),
                    LISTENING => self.accept(),
                    _ => self.serve(token),
                }
            }
            loop {
                match orders.try_recv() {
                    Ok(order) => self.broadcast(order),
                    Err(TryRecvError::Empty) => break,
                    Err(TryRecvError::Disconnected) => return,
                }
            }
            if ticked_at.elapsed() >= Duration::from_millis(TICK_MS.into()) {
                ticked_at = Instant::now();
                self.tick();
            }
            if self.fresh.drain(..).any(|event| self.events.send(event).is_err()) {
                return;
            }
        }
    }

    fn accept(&mut self) {
        for index in (0..self.sockets.len()).cycle().take(ACCEPTS_IN_A_TURN) {
            match self.sockets[index].accept() {
                Ok((socket, from)) => _ = self.admit(socket, from.ip()),
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::ConnectionAborted) => {}
                // There is no descriptor for it, and it would wake this thread without end.
                Err(_) => return self.watch_sockets(EpollFlags::empty()),
            }
        }
    }

    fn watch_sockets(&self, flags: EpollFlags) {
        self.sockets.iter().for_each(|socket| _ = self.poller.modify(socket, &mut EpollEvent::new(flags, LISTENING)));
    }

    fn admit(&mut self, socket: TcpStream, address: IpAddr) -> Result<(), WireError> {
        self.make_room();
        if self.peers.len() < MOST_PEERS {
            let link = Link::new(socket, ServerConnection::new(self.config.clone())?)?;
            self.last_token += 1;
            self.poller.add(&link, EpollEvent::new(EpollFlags::EPOLLIN, self.last_token)).map_err(io::Error::from)?;
            self.peers.insert(self.last_token, Peer::new(link, address));
        }
        Ok(())
    }

    /// Drops the oldest stranger from the address that has most, so that a flood crowds out only itself.
    fn make_room(&mut self) {
        let strangers = || self.peers.iter().filter(|(_, peer)| peer.host.is_none());
        if strangers().count() < MOST_STRANGERS {
            return;
        }
        let mut crowds = BTreeMap::new();
        strangers().for_each(|(&token, peer)| crowds.entry(peer.address).or_insert((0, token)).0 += 1);
        if let Some((_, oldest)) = crowds.into_values().max_by_key(|&(count, oldest)| (count, u64::MAX - oldest)) {
            self.hang_up(oldest);
        }
    }

    fn serve(&mut self, token: u64) {
        let Some(peer) = self.peers.get_mut(&token) else { return };
        let vacancy = HostId(self.last_host + 1);
        let mut outcome = peer.listen(self.origin, vacancy, &mut self.fresh);
        if peer.host == Some(vacancy) {
            self.last_host += 1;
            outcome = outcome.and_then(|()| self.latest_order.iter().try_for_each(|order| peer.link.send_frame(order)));
        }
        match outcome {
            Ok(()) => watch(&self.poller, token, peer),
            Err(_) => self.hang_up(token),
        }
    }

    fn broadcast(&mut self, order: Order) {
        let message = match order {
            Order::Request(request) => FromFrontEnd::Request(request),
            Order::Finish => {
                self.sockets.clear();
                self.peers.retain(|_, peer| peer.host.is_some());
                FromFrontEnd::Finish
            }
        };
        let Ok(frame) = encode(&message) else { return };
        for (&token, peer) in self.peers.iter_mut().filter(|(_, peer)| peer.host.is_some()) {
            // A failure shows when it is next read, after whatever it had sent.
            let _ = peer.link.send_frame(&frame);
            watch(&self.poller, token, peer);
        }
        self.latest_order = Some(frame);
    }

    fn tick(&mut self) {
        self.watch_sockets(EpollFlags::EPOLLIN);
        self.peers.values_mut().for_each(|peer| peer.idle_ticks += 1);
        let is_overdue = |peer: &Peer| peer.idle_ticks > peer.host.map_or(TICKS_TO_JOIN, |_| TICKS_OF_SILENCE);
        let overdue: Vec<_> = self.peers.iter().filter(|(_, peer)| is_overdue(peer)).map(|(&token, _)| token).collect();
        overdue.into_iter().for_each(|token| self.hang_up(token));
    }

    fn hang_up(&mut self, token: u64) {
        if let Some(peer) = self.peers.remove(&token) {
            let _ = self.poller.delete(&peer.link);
            self.fresh.extend(peer.host.map(|host| Event::Left { host, is_lost: !peer.is_closing }));
        }
    }
}

/// Watches for room in a socket only while something waits for it.
fn watch(poller: &Epoll, token: u64, peer: &mut Peer) {
    if peer.awaits_room != peer.link.is_backed_up() {
        peer.awaits_room = peer.link.is_backed_up();
        let room = if peer.awaits_room { EpollFlags::EPOLLOUT } else { EpollFlags::empty() };
        let _ = poller.modify(&peer.link, &mut EpollEvent::new(EpollFlags::EPOLLIN | room, token));
    }
}
