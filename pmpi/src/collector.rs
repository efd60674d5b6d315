//! Steers the ranks' sampling, and empties their rings. The job can write anything there, so nothing is trusted.

use std::array;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::Pid;
use whyslow_metrics::{Limit, MessageEnd, MessageReport, MessageSampling, Unpaired, Volume};

use crate::Board;
use crate::layout::{BLOCK, DORMANT, RECORD, header, occupancy, seat, trouble};

/// For all of a host's ranks, so that one front end can pair the messages of hundreds of hosts.
const MOST_A_SECOND: f64 = 2000.0;
/// In one batch. More are thinned, in a way that keeps both ends of a message or neither.
const MOST_ENDS: usize = 1 << 15;
/// A rank slows down by itself when it has made this many times the records that were expected of it.
const HEADROOM: f64 = 4.0;
const LEAST_ALLOWANCE: f64 = 128.0;
/// What is left of a burst's rate of messages after one batch.
const FADING: f64 = 0.5;

const DOUBTS: [Unpaired; 5] =
    [Unpaired::Wildcard, Unpaired::Threads, Unpaired::Communicator, Unpaired::Cancelled, Unpaired::TooMany];
const TROUBLES: [(u64, &str); 3] = [
    (trouble::UNKNOWN_MPI, "Some ranks' messages were not sampled, since their MPI is not a known Open MPI or MPICH."),
    (
        trouble::NO_SEAT,
        "Some ranks' messages were not sampled, since the host had too many ranks or too little memory.",
    ),
    (
        trouble::GAVE_UP,
        "Some ranks' later messages were not counted, since they had too many requests, or their threads would have had \
         to wait for the sampling.",
    ),
];

/// A return address in a rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallSite {
    pub pid: u32,
    pub address: u64,
}

/// What was gathered in one batch.
pub struct Harvest {
    /// Absent if no rank had the layer. Its ends have no sites.
    pub report: Option<MessageReport>,
    /// One for each end.
    pub sites: Vec<CallSite>,
    pub limits: Vec<Limit>,
}

#[derive(Default)]
struct Occupant {
    totals: [u64; 5],
    /// Its recent sends and receives.
    ends_per_s: f64,
}

pub struct Collector {
    board: Arc<Board>,
    /// By seat.
    occupants: BTreeMap<usize, Occupant>,
    /// In messages a second, for each rank.
    rate: Option<f64>,
    batch_s: f64,
    /// With times on the monotonic clock.
    ends: Vec<(MessageEnd, CallSite)>,
    /// Only one end in two to this power is kept.
    thinning: u32,
    troubles_told: u64,
}

impl Collector {
    pub fn new(board: Arc<Board>) -> Self {
        let (occupants, ends) = Default::default();
        let collector = Self { board, occupants, rate: None, batch_s: 0.1, ends, thinning: 0, troubles_told: 0 };
        collector.steer();
        collector
    }

    pub fn samples_all(&self) -> bool {
        self.board.sampling == MessageSampling::All
    }

    /// How many ranks have the layer now.
    pub fn ranks(&self) -> usize {
        self.occupants.len()
    }

    /// Without a rate the layer is dormant, unless it is to sample all.
    pub fn obey(&mut self, rate: Option<f64>) {
        if std::mem::replace(&mut self.rate, rate) != rate {
            self.steer();
        }
    }

    /// Empties the rings. Closing a batch does so too, which is enough unless it [samples all](Self::samples_all).
    pub fn drain(&mut self) {
        let board = self.board.clone();
        for index in (0..board.seats)
            .filter(|&index| matches!(self.occupancy(index), occupancy::TAKEN | occupancy::LEFT))
            .collect::<Vec<_>>()
        {
            self.occupants.entry(index).or_default();
            let words = board.seat(index);
            let (rank, pid) = (words[seat::RANK].load(Relaxed) as u32, words[seat::PID].load(Relaxed) as u32);
            let written = words[seat::WRITTEN].load(Acquire);
            for position in (words[seat::READ].load(Relaxed)..written).take(board.ring_length) {
                let record = &words[BLOCK + position as usize % board.ring_length * RECORD..];
                if record[0].load(Relaxed).leading_zeros() >= self.thinning {
                    self.keep(decode(read(record), rank, pid));
                }
            }
            words[seat::READ].store(written, Release);
        }
        // A rank that found its ring full has fallen dormant.
        if self.samples_all() {
            self.steer();
        }
    }

    /// `origin` is the reading of the monotonic clock that times count from.
    pub fn close_batch(&mut self, origin: Duration, length: Duration) -> Harvest {
        let gone: Vec<usize> = (0..self.board.seats).filter(|&index| self.has_gone(index)).collect();
        self.drain();
        self.batch_s = length.as_secs_f64().max(1e-3);
        let (mut ends, sites): (Vec<_>, _) = self.ends.drain(..).unzip();
        let thinned_by = 2f64.powi(std::mem::take(&mut self.thinning).cast_signed());
        ends.iter_mut().for_each(|end| end.weight *= thinned_by);
        let mut report = MessageReport { ends, ..self.read_totals() };
        report.times_mut().for_each(|time| *time = time.saturating_sub(origin));
        gone.into_iter().for_each(|index| self.vacate(index));
        self.steer();
        Harvest { report: (!report.ranks.is_empty()).then_some(report), sites, limits: self.fresh_limits() }
    }

    fn occupancy(&self, index: usize) -> u64 {
        self.board.header()[header::OCCUPANCY + index].load(Acquire)
    }

    fn has_gone(&self, index: usize) -> bool {
        let pid = || Pid::from_raw(self.board.seat(index)[seat::PID].load(Relaxed) as i32);
        match self.occupancy(index) {
            occupancy::TAKEN => kill(pid(), None) == Err(Errno::ESRCH),
            state => state == occupancy::LEFT,
        }
    }

    fn vacate(&mut self, index: usize) {
        self.occupants.remove(&index);
        self.board.seat(index)[..seat::LENGTH].iter().for_each(|word| word.store(0, Relaxed));
        self.board.header()[header::OCCUPANCY + index].store(occupancy::FREE, Release);
    }

    /// The layer chooses by the low bits of a key, and this by the high ones.
    fn keep(&mut self, end: (MessageEnd, CallSite)) {
        self.ends.push(end);
        while self.ends.len() > MOST_ENDS {
            self.thinning += 1;
            self.ends.retain(|(end, _)| end.key.leading_zeros() >= self.thinning);
        }
    }

    fn read_totals(&mut self) -> MessageReport {
        let (mut report, mut ranks) =
            (MessageReport { sampling: self.board.sampling, ..Default::default() }, Vec::new());
        for (&index, occupant) in &mut self.occupants {
            let words = self.board.seat(index);
            let totals: [u64; 5] = read(&words[seat::TOTALS..]);
            let earlier = std::mem::replace(&mut occupant.totals, totals);
            let [receives, sends, bytes, dormant_sends, dormant_bytes] =
                array::from_fn(|at| totals[at].saturating_sub(earlier[at]));
            report.sent += Volume { messages: sends, bytes };
            report.dormant += Volume { messages: dormant_sends, bytes: dormant_bytes };
            occupant.ends_per_s = ((receives as f64 + sends as f64) / self.batch_s).max(FADING * occupant.ends_per_s);
            ranks.push(words[seat::RANK].load(Relaxed) as u32);
        }
        MessageReport { ranks: ranks.into_iter().collect(), ..report }
    }

    /// All ranks get the same odds, so that both ends of a message are chosen.
    fn steer(&self) {
        let ranks = self.ranks().max(1) as f64;
        let rate = self.rate.unwrap_or(0.0).min(MOST_A_SECOND / ranks);
        let messages_per_s = self.occupants.values().map(|occupant| occupant.ends_per_s / 2.0).sum::<f64>();
        let mask = match self.board.sampling {
            MessageSampling::All => 0,
            _ if rate <= 0.0 => DORMANT,
            MessageSampling::Timer => 0,
            _ => ((messages_per_s / (rate * ranks)).min(1e12).ceil() as u64).next_power_of_two() - 1,
        };
        let order = |words: &[AtomicU64], ends_per_s: f64| {
            let expected = (ends_per_s / (mask as f64 + 1.0)).max(2.0 * rate) * self.batch_s;
            let allowance = (HEADROOM * expected).clamp(LEAST_ALLOWANCE, self.board.ring_length as f64 / 2.0);
            let orders = [mask, allowance as u64, (1e9 / rate.max(1e-3)) as u64];
            words.iter().zip(orders).for_each(|(word, order)| word.store(order, Relaxed));
        };
        order(&self.board.header()[header::FOR_NEWCOMERS..], 0.0);
        self.occupants.iter().for_each(|(&index, occupant)| order(self.board.seat(index), occupant.ends_per_s));
    }

    fn fresh_limits(&mut self) -> Vec<Limit> {
        let fresh = self.board.header()[header::TROUBLES].load(Relaxed) & !self.troubles_told;
        self.troubles_told |= fresh;
        let limit = |&(bit, sentence): &(u64, &str)| Limit { topic: format!("layer-{bit}"), sentence: sentence.into() };
        TROUBLES.iter().filter(|(bit, _)| fresh & bit != 0).map(limit).collect()
    }
}

fn read<const N: usize>(words: &[AtomicU64]) -> [u64; N] {
    array::from_fn(|at| words[at].load(Relaxed))
}

fn decode(record: [u64; RECORD], rank: u32, pid: u32) -> (MessageEnd, CallSite) {
    let [key, weight, bytes, address, posted, awaited, done, kind, to, tag] = record;
    let [posted, awaited, done] = [posted, awaited, done].map(Duration::from_nanos);
    let (is_send, doubt) = (kind & 1 == 1, (kind / 2).checked_sub(1).and_then(|at| DOUBTS.get(at as usize).copied()));
    let (to, tag, weight) = (u32::try_from(to).ok().filter(|_| is_send), tag as i32, weight.max(1) as f64);
    let end = MessageEnd { key, doubt, is_send, rank, to, tag, bytes, weight, site: None, posted, awaited, done };
    (end, CallSite { pid, address })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_that_scribbles_on_the_board_does_no_harm() {
        let board = Arc::new(Board::create(MessageSampling::Random).unwrap());
        let (mut collector, mut random) = (Collector::new(board.clone()), fastrand::Rng::with_seed(1));
        collector.obey(Some(100.0));
        for _ in 0..3 {
            for index in 0..8 {
                board.seat(index).iter().for_each(|word| word.store(random.u64(..) >> random.u32(..64), Relaxed));
                board.header()[header::OCCUPANCY + index].store(occupancy::LEFT, Relaxed);
            }
            let Harvest { report, sites, .. } = collector.close_batch(Duration::from_secs(1), Duration::ZERO);
            assert!(report.unwrap().ends.len() == sites.len() && sites.len() <= MOST_ENDS);
            assert_eq!(collector.ranks(), 0);
        }
    }
}
