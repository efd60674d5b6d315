//! One connection to the front end, which is a stranger's until it has passed TLS and said hello.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use whyslow_metrics::HostId;

use super::Event;
use crate::wire::clock::time_of_day;
use crate::wire::codec::{Decoder, MOST_RANKS};
use crate::wire::link::Link;
use crate::wire::message::{FromCollector, FromFrontEnd};
use crate::wire::{ClockEstimate, WireError, require};

const LONGEST_NAME: usize = 255;
/// No clock is out by more than this, so a batch that ends further in the future is damaged.
const FURTHEST_AHEAD: Duration = Duration::from_secs(60);

pub(super) struct Peer {
    pub(super) link: Link,
    pub(super) address: IpAddr,
    pub(super) host: Option<HostId>,
    /// Since it was last heard or, if it has not joined, since it connected.
    pub(super) idle_ticks: u32,
    /// Its ranks have ended.
    pub(super) is_closing: bool,
    /// The poller is watching for room in its socket.
    pub(super) awaits_room: bool,
    decoder: Decoder,
}

impl Peer {
    pub(super) fn new(link: Link, address: IpAddr) -> Self {
        let decoder = Decoder::default();
        Self { link, address, host: None, idle_ticks: 0, is_closing: false, awaits_room: false, decoder }
    }

    /// Adds what it has said to `events`. If it joins, it is as `vacancy`. An error ends the connection.
    pub(super) fn listen(
        &mut self,
        origin: Instant,
        vacancy: HostId,
        events: &mut Vec<Event>,
    ) -> Result<(), WireError> {
        let filled = self.link.fill();
        while let Some(message) = self.link.next()? {
            events.extend(self.hear(message, origin, vacancy)?);
        }
        if self.host.is_some() {
            self.idle_ticks = 0;
        }
        filled
    }

    fn hear(&mut self, message: FromCollector, origin: Instant, vacancy: HostId) -> Result<Option<Event>, WireError> {
        Ok(match (message, self.host) {
            (FromCollector::Ping, _) => {
                // If the collector has gone, what it sent before must still be read.
                let _ = self.link.send(&FromFrontEnd::Pong { elapsed: origin.elapsed(), time_of_day: time_of_day() });
                None
            }
            (FromCollector::Hello { name, clock }, None) => {
                require(name.len() <= LONGEST_NAME, "the host's name is too long")?;
                let clock = checked(clock)?;
                self.host = Some(vacancy);
                Some(Event::Joined { host: vacancy, name, clock })
            }
            (FromCollector::Hello { .. }, Some(_)) | (_, None) => return Err(WireError::Damaged("it is out of turn")),
            (FromCollector::Clock(clock), Some(host)) => Some(Event::Clock(host, checked(clock)?)),
            (FromCollector::Claim(claim), Some(host)) => {
                require(claim.rank.max(claim.world_size) < Some(MOST_RANKS), "a rank is out of range")?;
                Some(Event::Claim(host, claim))
            }
            (FromCollector::Batch(packed), Some(host)) => {
                let batch = self.decoder.unpack(*packed)?;
                require(batch.end < origin.elapsed() + FURTHEST_AHEAD, "a batch ends in the future")?;
                Some(Event::Batch(host, batch))
            }
            (FromCollector::Closing, Some(_)) => {
                self.is_closing = true;
                None
            }
            (FromCollector::Goodbye, Some(_)) => {
                self.is_closing = true;
                return Err(WireError::Closed);
            }
        })
    }
}

fn checked(clock: ClockEstimate) -> Result<ClockEstimate, WireError> {
    require(clock.offset_s.is_finite() && (0.0..1e6).contains(&clock.error_s), "a clock is no number").map(|()| clock)
}
