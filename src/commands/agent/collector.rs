//! Measures all of a host's ranks for the front end, until they or the front end have gone.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{process, thread};

use anyhow::Context;
use crossbeam::channel::{Receiver, TryRecvError, bounded, never};
use nix::poll::{PollFd, PollFlags, poll};
use whyslow_cluster::wire::{Claim, Connection, Order, Ticket, WireError};
use whyslow_cluster::{Folder, HOST_UNITS};
use whyslow_instrument::{Agent, AgentError, Options, Selection, Stopper, Target};
use whyslow_metrics::{Batch, Request};
use whyslow_pmpi::Board;

use super::meeting;
use super::reception::Reception;

/// Shorter than a stand-in's, so that it hears why.
const CONNECTING_PATIENCE: Duration = Duration::from_secs(3);
const CLOSING_PATIENCE: Duration = Duration::from_secs(10);
const LONGEST_SLEEP_MS: u16 = 500;

struct Collector {
    connection: Connection,
    options: Options,
    stopper: Option<Stopper>,
    /// It starts with the first rank.
    agent: Option<Agent>,
    request: Option<Request>,
    /// As the agent has it.
    origin: Instant,
    batches: Receiver<Batch>,
    /// Rung for each batch, and at their end.
    bell: (UnixStream, UnixStream),
    sent_until: Option<Duration>,
}

pub(super) fn run(agents: &Path) -> anyhow::Result<()> {
    let mut reception = Reception::open()?;
    let mut collector = Collector::join(agents).inspect_err(|why| _ = reception.answer(&Err(format!("{why:#}"))))?;
    collector.serve(reception)?;
    Ok(collector.deliver_the_rest()?)
}

impl Collector {
    fn join(agents: &Path) -> anyhow::Result<Self> {
        let ticket = Ticket::read(agents).with_context(|| format!("cannot use {}", agents.display()))?;
        let terms = &ticket.terms;
        let stopper = (!terms.never_stop).then(Stopper::spawn).transpose().context("cannot start a helper process")?;
        let selection = terms.select.as_deref().map(Selection::load).transpose()?.map(Arc::new);
        let messages = terms.messages.map(Board::create).transpose().context("cannot use --messages")?.map(Arc::new);
        let options =
            Options { may_patch: terms.may_patch, selection, messages, serves_ranks: true, ..Options::default() };
        let addresses: Vec<_> = ticket.addresses.iter().map(ToString::to_string).collect();
        let mut connection = Connection::open(&ticket, &meeting::host_name(), CONNECTING_PATIENCE)
            .with_context(|| format!("cannot reach the front end at {}", addresses.join(" or ")))?;
        connection.claim(Claim { pid: process::id(), pid_space: meeting::pid_space(), ..Claim::default() })?;
        let (origin, bell) = (connection.origin(), UnixStream::pair()?);
        bell.0.set_nonblocking(true)?;
        let (agent, request, sent_until) = (None, None, None);
        Ok(Self { connection, options, stopper, agent, request, origin, batches: never(), bell, sent_until })
    }

    /// On return nobody can register, so a later stand-in starts a collector of its own.
    fn serve(&mut self, mut reception: Reception) -> anyhow::Result<()> {
        let welcome = Ok((process::id(), self.options.messages.as_ref().map(|board| board.address().to_owned())));
        loop {
            for order in self.connection.receive()? {
                let Order::Request(request) = order else { return Ok(()) };
                self.agent.iter().for_each(|agent| agent.request(request.clone()));
                self.request = Some(request);
            }
            self.follow_clock();
            reception.answer(&welcome).into_iter().try_for_each(|claim| self.connection.claim(claim))?;
            reception.arrivals().into_iter().try_for_each(|pid| self.adopt(pid))?;
            if reception.is_deserted() {
                return Ok(self.connection.announce_closing()?);
            }
            if !self.send_batches()? {
                // The agent can see the ranks go an instant sooner. Otherwise it has failed, and the host is lost.
                anyhow::ensure!(reception.is_deserted(), "the agent has failed");
                return Ok(self.connection.announce_closing()?);
            }
            self.sleep(reception.readiness());
        }
    }

    fn deliver_the_rest(mut self) -> Result<(), WireError> {
        if let Some(agent) = &self.agent {
            agent.finish();
            let deadline = Instant::now() + CLOSING_PATIENCE;
            while let Ok(batch) = self.batches.recv_deadline(deadline) {
                self.send(batch)?;
            }
        }
        self.connection.close(CLOSING_PATIENCE)
    }

    fn adopt(&mut self, pid: u32) -> anyhow::Result<()> {
        if let Some(agent) = &self.agent {
            agent.adopt(pid);
            return Ok(());
        }
        // It has ended already, or is set-uid.
        let is_unmeasurable =
            |error: &AgentError| matches!(error, AgentError::NoSuchProcess(_) | AgentError::NotOurs { .. });
        // The helper is for the first rank that can be measured.
        if Agent::check(pid).is_err_and(|error| is_unmeasurable(&error)) {
            return Ok(());
        }
        let options = Options { origin: Some(self.origin), ..self.options.clone() };
        let agent = match Agent::start(Target { pid, launched: false }, self.stopper.take(), options) {
            Err(error) if is_unmeasurable(&error) => return Ok(()),
            agent => agent?,
        };
        self.request.iter().for_each(|request| agent.request(request.clone()));
        self.batches = fold_in_background(agent.batches().clone(), self.bell.1.try_clone()?)?;
        self.agent = Some(agent);
        Ok(())
    }

    fn follow_clock(&mut self) {
        if self.origin != self.connection.origin() {
            self.origin = self.connection.origin();
            self.agent.iter().for_each(|agent| agent.move_origin(self.origin));
        }
    }

    /// Says whether more will come. Behind a full socket they wait, and the agent makes its batches longer.
    fn send_batches(&mut self) -> Result<bool, WireError> {
        let _ = self.bell.0.read(&mut [0; 256]);
        while !self.connection.is_backed_up() {
            match self.batches.try_recv() {
                Ok(batch) => self.send(batch)?,
                Err(error) => return Ok(error == TryRecvError::Empty),
            }
        }
        Ok(true)
    }

    fn send(&mut self, mut batch: Batch) -> Result<(), WireError> {
        // Moving the origin leaves a gap or an overlap.
        batch.start = self.sent_until.unwrap_or(batch.start);
        batch.end = batch.end.max(batch.start);
        self.sent_until = Some(batch.end);
        self.connection.send(&batch)
    }

    fn sleep<'a>(&'a self, others: impl Iterator<Item = PollFd<'a>>) {
        let own = [self.connection.readiness(), PollFd::new(self.bell.0.as_fd(), PollFlags::POLLIN)];
        let _ = poll(&mut others.chain(own).collect::<Vec<_>>(), LONGEST_SLEEP_MS);
    }
}

/// The bell lets the collector wait for batches and for sockets at once.
fn fold_in_background(batches: Receiver<Batch>, mut bell: UnixStream) -> io::Result<Receiver<Batch>> {
    let (sender, folded) = bounded(1);
    let mut folder = Folder::new(HOST_UNITS, process::id().into());
    thread::Builder::new().name("folding".into()).spawn(move || {
        for batch in batches {
            if sender.send(folder.fold(batch)).is_err() {
                break;
            }
            let _ = bell.write(&[0]);
        }
        drop(sender);
        let _ = bell.write(&[0]);
    })?;
    Ok(folded)
}
