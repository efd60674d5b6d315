//! How collectors and the front end find, trust and talk to each other.
//!
//! ```text
//! Connection ── Hello, Ping, Clock, Claim, Batch, Closing, Goodbye ──> Listener ──> Event
//!            <───────────── Pong, Request, Finish ───────────────────
//! ```
//!
//! Each message is a length and a postcard value, inside TLS. Nothing blocks once a connection is made.

mod clock;
mod codec;
mod connection;
mod link;
mod listener;
mod message;
#[cfg(test)]
mod tests;
mod ticket;
mod tls;

use std::io;

pub use clock::ClockEstimate;
pub use connection::{Connection, Order};
pub use listener::{Event, Listener};
pub use message::Claim;
pub use ticket::{Terms, Ticket, TicketError, TicketFile};

/// Why a connection failed or ended.
#[derive(Debug, thiserror::Error)]
pub enum WireError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("TLS failed: {0}")]
    Tls(#[from] rustls::Error),
    #[error("cannot make credentials: {0}")]
    Credentials(String),
    #[error("the other side closed the connection")]
    Closed,
    #[error("the other side does not answer")]
    Silent,
    #[error("a message was damaged: {0}")]
    Damaged(&'static str),
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), WireError> {
    if holds { Ok(()) } else { Err(WireError::Damaged(otherwise)) }
}
