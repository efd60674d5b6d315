//! A collector's end of the wire. It has no thread: its owner calls [`Connection::receive`] when the socket is ready,
//! and at least once a second.

use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam::channel::bounded;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use whyslow_metrics::{Batch, Request};

use super::clock::{Reading, time_of_day};
use super::codec::Encoder;
use super::link::{LONGEST_FRAME, Link, encode};
use super::message::{FromCollector, FromFrontEnd};
use super::tls::Credentials;
use super::{Claim, ClockEstimate, Ticket, WireError};

const MOST_ADDRESSES: usize = 16;
const FIRST_ROUND_TRIPS: usize = 8;
/// Pings also show the front end that the collector lives.
const PING_INTERVAL: Duration = Duration::from_secs(1);
/// A front end that has not answered for this long has gone. It is counted in pings that fell due, so that a job which
/// its scheduler suspends does not find it gone on waking.
const MOST_MISSED_PINGS: u32 = 30;

/// What the front end wants.
#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    Request(Request),
    /// Send the last batch, and go.
    Finish,
}

pub struct Connection {
    link: Link,
    encoder: Encoder,
    clock: Reading,
    /// When the ping that has no answer yet was sent.
    pinged_at: Option<Instant>,
    ping_due: Instant,
    missed_pings: u32,
}

impl Connection {
    /// Tries all the front end's addresses at once, and joins the search as the host `name`.
    pub fn open(ticket: &Ticket, name: &str, patience: Duration) -> Result<Self, WireError> {
        let deadline = Instant::now() + patience;
        let (sender, attempts) = bounded(MOST_ADDRESSES);
        for &address in ticket.addresses.iter().take(MOST_ADDRESSES) {
            let (sender, credentials) = (sender.clone(), ticket.credentials.clone());
            thread::Builder::new().spawn(move || _ = sender.send(reach(address, &credentials, deadline)))?;
        }
        drop(sender);
        let mut failure = WireError::Silent;
        while let Ok(attempt) = attempts.recv_deadline(deadline) {
            match attempt {
                Ok((mut link, clock)) => {
                    link.send(&FromCollector::Hello { name: name.into(), clock: clock.estimate })?;
                    let (encoder, ping_due) = (Encoder::default(), Instant::now() + PING_INTERVAL);
                    return Ok(Self { link, encoder, clock, pinged_at: None, ping_due, missed_pings: 0 });
                }
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    /// The instant from which the times in batches must count. It moves a little as the clocks drift.
    pub fn origin(&self) -> Instant {
        self.clock.origin
    }

    pub fn clock(&self) -> ClockEstimate {
        self.clock.estimate
    }

    pub fn claim(&mut self, claim: Claim) -> Result<(), WireError> {
        self.link.send(&FromCollector::Claim(claim))
    }

    pub fn send(&mut self, batch: &Batch) -> Result<(), WireError> {
        let mut frame = encode(&FromCollector::Batch(self.encoder.pack(batch)))?;
        if frame.len() > LONGEST_FRAME {
            // Moments are most of a batch that has grown long, and totals do not depend on them.
            self.encoder = Encoder::default();
            frame = encode(&FromCollector::Batch(self.encoder.pack(&Batch { moments: Vec::new(), ..batch.clone() })))?;
        }
        self.link.send_frame(&frame)
    }

    /// While it is, further batches should wait.
    pub fn is_backed_up(&self) -> bool {
        self.link.is_backed_up()
    }

    /// What to wait for before the next [`Self::receive`].
    pub fn readiness(&self) -> PollFd<'_> {
        readiness(&self.link)
    }

    /// Sends what was waiting, and returns the orders that have come.
    pub fn receive(&mut self) -> Result<Vec<Order>, WireError> {
        let (filled, mut orders) = (self.link.fill(), Vec::new());
        while let Some(message) = self.link.next()? {
            self.missed_pings = 0;
            match message {
                FromFrontEnd::Pong { elapsed, time_of_day } => self.read_clock(elapsed, time_of_day)?,
                FromFrontEnd::Request(request) => orders.push(Order::Request(request)),
                FromFrontEnd::Finish => orders.push(Order::Finish),
            }
        }
        filled.and_then(|()| self.ping_if_due()).map(|()| orders)
    }

    /// Says that the ranks have ended, so that the collector's death would lose little.
    pub fn announce_closing(&mut self) -> Result<(), WireError> {
        self.link.send(&FromCollector::Closing)
    }

    /// Waits until the front end has everything. Closing with its messages unread would reset the connection, and
    /// could lose ours.
    pub fn close(mut self, patience: Duration) -> Result<(), WireError> {
        let deadline = Instant::now() + patience;
        self.link.send(&FromCollector::Goodbye)?;
        loop {
            match await_message(&mut self.link, deadline) {
                Ok(_) => {}
                Err(WireError::Closed) => return Ok(()),
                Err(error) => return Err(error),
            }
        }
    }

    fn ping_if_due(&mut self) -> Result<(), WireError> {
        let now = Instant::now();
        if now < self.ping_due {
            return Ok(());
        }
        self.ping_due = now + PING_INTERVAL;
        if self.pinged_at.is_none() {
            self.pinged_at = Some(now);
            return self.link.send(&FromCollector::Ping);
        }
        self.missed_pings += 1;
        if self.missed_pings < MOST_MISSED_PINGS { Ok(()) } else { Err(WireError::Silent) }
    }

    fn read_clock(&mut self, elapsed: Duration, theirs: Duration) -> Result<(), WireError> {
        let reading = self.pinged_at.take().and_then(|sent| reading(sent, elapsed, theirs));
        let Some(better) = reading.filter(|reading| reading.is_better_than(&self.clock)) else { return Ok(()) };
        self.clock = better;
        self.link.send(&FromCollector::Clock(better.estimate))
    }
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.link.as_fd()
    }
}

fn reach(address: SocketAddr, credentials: &Credentials, deadline: Instant) -> Result<(Link, Reading), WireError> {
    let socket = TcpStream::connect_timeout(&address, deadline.saturating_duration_since(Instant::now()))?;
    let mut link = Link::new(socket, credentials.client()?)?;
    let mut best = round_trip(&mut link, deadline)?;
    for _ in 1..FIRST_ROUND_TRIPS {
        // A far or busy front end is better known roughly than not reached.
        if Instant::now() + Duration::from_secs_f64(8.0 * best.estimate.error_s) > deadline {
            break;
        }
        best = Some(round_trip(&mut link, deadline)?).filter(|next| next.is_better_than(&best)).unwrap_or(best);
    }
    Ok((link, best))
}

fn round_trip(link: &mut Link, deadline: Instant) -> Result<Reading, WireError> {
    let sent = Instant::now();
    link.send(&FromCollector::Ping)?;
    let reading = match await_message(link, deadline)? {
        FromFrontEnd::Pong { elapsed, time_of_day } => reading(sent, elapsed, time_of_day),
        _ => None,
    };
    reading.ok_or(WireError::Damaged("it does not give the time"))
}

fn reading(sent: Instant, elapsed: Duration, theirs: Duration) -> Option<Reading> {
    Reading::new([sent, Instant::now()], elapsed, [time_of_day(), theirs])
}

fn await_message(link: &mut Link, deadline: Instant) -> Result<FromFrontEnd, WireError> {
    loop {
        let filled = link.fill();
        if let Some(message) = link.next()? {
            return Ok(message);
        }
        filled?;
        let left = deadline.checked_duration_since(Instant::now()).ok_or(WireError::Silent)?;
        let _ = poll(&mut [readiness(link)], PollTimeout::try_from(left).unwrap_or(PollTimeout::MAX));
    }
}

fn readiness(link: &Link) -> PollFd<'_> {
    let room = if link.is_backed_up() { PollFlags::POLLOUT } else { PollFlags::empty() };
    PollFd::new(link.as_fd(), PollFlags::POLLIN | room)
}
