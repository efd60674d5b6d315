//! Examining the MPI calls in which samples find the time: what they send, how long they last, and what they await.

mod arguments;
mod libraries;
mod requests;
mod signatures;
mod timing;

use std::io;
use std::time::Duration;

use rustc_hash::FxHashMap;
use whyslow_metrics::{ThreadId, Wait};
use whyslow_symbols::{Location, Trace};

use libraries::{Call, Libraries};
use requests::{Starters, Watch};
use signatures::Role;
use timing::Look;

use super::{Surroundings, choose};
use crate::agent::clock;
use crate::agent::job::Tracer;
use crate::agent::perf::Recorder;
use crate::agent::raw::{RawThread, SampleKind};

pub(super) const CALLS_A_BURST: u32 = timing::CALLS_A_LOOK;
/// Enough to reach the caller through any binding.
const STACK_BYTES: usize = 4096;
const MOST_SITES: usize = 512;
/// Older samples are kept to make up this number, until they are stale.
const FEWEST_LEADS: usize = 32;
const STALE: Duration = Duration::from_secs(3);

/// A site that comes to hold this part of the samples in MPI has its first bursts at once, whatever the rate.
const NOTABLE: f64 = 0.05;
const FIRST_BURSTS: u32 = 8;
const MOST_OWED: u32 = 4 * FIRST_BURSTS;
const HURRIED_RATE: f64 = 120.0;

/// Where a random instant fell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Outside,
    Brief,
    Long,
}

/// Something learnt of one call site.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fact {
    /// A look, and how many instants it stands for.
    Look(Phase, u32),
    /// Of one call, with the cost of two hits.
    Length(Duration),
    /// The size of a message, if it could be read.
    Message(Option<u64>),
    /// What the requests of one call were for.
    Awaits(Wait),
}

struct Site {
    call: Call,
    /// Of a sample inside it.
    trace: Trace,
    bursts: u32,
    is_notable: bool,
    /// The latest that were timed.
    are_calls_brief: Option<bool>,
    starters: Option<Starters>,
}

/// A sample inside a call.
#[derive(Clone)]
pub(super) struct Lead {
    pub thread: ThreadId,
    pub tid: u32,
    exit: Location,
    at: Duration,
}

pub(super) struct Burst(Armed);

enum Armed {
    Look(Look),
    Watch(Watch),
}

impl Burst {
    /// Another instant has fallen on the thread.
    pub(super) fn extend(&mut self, lead: &Lead) {
        if let Armed::Look(look) = &mut self.0 {
            look.instants += u32::from(look.call.exit == lead.exit);
        }
    }
}

#[derive(Default)]
pub(super) struct MpiCalls {
    libraries: Libraries,
    /// By return address, which is the same in every rank.
    sites: FxHashMap<Location, Site>,
    leads: Vec<Lead>,
    /// Bursts that new sites are due.
    owed: u32,
}

impl MpiCalls {
    /// Takes its leads from a batch's samples. It does so while off too, so as to start at once.
    pub(super) fn follow(&mut self, threads: &[RawThread], tracer: &mut Tracer) {
        let earlier = self.leads.len();
        for RawThread { thread, samples, .. } in threads.iter().filter(|raw| !raw.thread.ranks.is_empty()) {
            for sample in samples.iter().filter(|sample| sample.kind == SampleKind::User) {
                let Some(call) = self.libraries.call_in(tracer, &sample.trace) else { continue };
                self.leads.push(Lead { thread: thread.id, tid: thread.tid, exit: call.exit.clone(), at: sample.at });
                self.note_site(call, &sample.trace);
            }
        }
        self.leads.drain(..earlier.min(self.leads.len().saturating_sub(FEWEST_LEADS)));
        let now = clock::now();
        self.leads.retain(|lead| now < lead.at + STALE);

        #[expect(clippy::mutable_key_type, reason = "a module hashes by its id, and not by its caches")]
        let mut counts = FxHashMap::<&Location, u32>::default();
        self.leads.iter().for_each(|lead| *counts.entry(&lead.exit).or_default() += 1);
        if self.sites.len() >= MOST_SITES {
            self.sites.retain(|exit, _| counts.contains_key(exit));
        }
        counts.retain(|_, count| f64::from(*count) >= (NOTABLE * self.leads.len() as f64).max(2.0));
        for exit in counts.into_keys() {
            if let Some(site) = self.sites.get_mut(exit).filter(|site| !site.is_notable) {
                (site.is_notable, self.owed) = (true, (self.owed + FIRST_BURSTS).min(MOST_OWED));
            }
        }
    }

    fn note_site(&mut self, call: Call, trace: &Trace) {
        // A call through a pointer, or of a function that ends by jumping to MPI, may reach another function each time.
        let is_known = self.sites.get(&call.exit).is_some_and(|site| site.call.entry.location == call.entry.location);
        if !is_known && self.sites.len() < MOST_SITES {
            let (trace, is_notable) = (trace.clone(), self.sites.contains_key(&call.exit));
            let site = Site { call, trace, bursts: 0, is_notable, are_calls_brief: None, starters: None };
            self.sites.insert(site.call.exit.clone(), site);
        }
    }

    /// The least number of bursts a second that is wanted just now.
    pub(super) fn least_rate(&self) -> f64 {
        if self.owed > 0 { HURRIED_RATE } else { 0.0 }
    }

    pub(super) fn choose_lead(&mut self) -> Option<Lead> {
        self.owed = self.owed.saturating_sub(1);
        let weight = |site: &Site| if site.bursts < FIRST_BURSTS { 4.0 } else { 1.0 };
        choose(self.leads.iter(), |lead| self.sites.get(&lead.exit).map_or(0.0, weight)).cloned()
    }

    pub(super) fn arm(
        &mut self,
        lead: &Lead,
        recorder: &Recorder,
        around: &mut Surroundings,
    ) -> io::Result<Option<Burst>> {
        let Some(site) = self.sites.get_mut(&lead.exit) else { return Ok(None) };
        let watches = match site.call.entry.signature.role {
            // However brief its calls are, a loop of polls is a wait.
            Role::Completes { polls: true, .. } => true,
            Role::Completes { .. } => site.bursts % if site.bursts < FIRST_BURSTS { 2 } else { 4 } == 0,
            Role::Blocks | Role::Starts(..) => false,
        };
        site.bursts = site.bursts.wrapping_add(1);
        let armed = if watches {
            let starters = site.starters.get_or_insert_with(|| Starters::new(&site.call, &mut self.libraries, around));
            Watch::arm(&site.call, starters, recorder, around)?.map(Armed::Watch)
        } else {
            Look::arm(&site.call, recorder, around)?.map(Armed::Look)
        };
        Ok(armed.map(Burst))
    }

    /// Returns the burst if it must stay armed.
    pub(super) fn collect(&mut self, burst: Burst, recorder: &Recorder, around: &mut Surroundings) -> Option<Burst> {
        match burst.0 {
            Armed::Look(look) if look.is_over(recorder, around) => {
                let site = self.sites.get_mut(&look.call.exit)?;
                look.read(site, (recorder, &mut self.libraries), around);
            }
            Armed::Watch(watch) if watch.is_over(recorder) => {
                let starters = self.sites.get_mut(&watch.call.exit)?.starters.as_mut()?;
                watch.read(starters, (recorder, &mut self.libraries), around);
            }
            armed => return Some(Burst(armed)),
        }
        None
    }
}
