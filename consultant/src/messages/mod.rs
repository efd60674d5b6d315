//! Keeps statistics of the messages that the profiling layer samples.

mod matrix;
mod pairing;
mod tally;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use matrix::Matrix;
use pairing::Pairing;
use tally::{Delays, Population, Tally};
use whyslow_metrics::{Batch, Frame, Measurement, MessageEnd, MessageSampling, Ranks};

use crate::budget::Demand;
use crate::sketch::OrderedMap;
use crate::view::{MessagesView, PairedMessage, SiteTraffic, SizeTraffic, TagTraffic};

/// Of sites, and of tags. Later ones share a row.
const MOST_ROWS: usize = 256;
const MOST_ON_TIMELINE: usize = 2000;

#[derive(Default)]
pub(crate) struct Messages {
    sampling: MessageSampling,
    /// Those that have the layer.
    ranks: Ranks,
    /// Some process of the job is a rank, or starts ranks.
    is_mpi_job: bool,
    now: Duration,
    population: Population,
    pairing: Pairing,
    total: Tally,
    /// With whether it sends.
    sites: OrderedMap<(Option<Arc<Frame>>, bool), Tally>,
    tags: OrderedMap<Option<i32>, Tally>,
    /// By the number of bits in the size.
    sizes: BTreeMap<u32, Tally>,
    matrix: Matrix,
    /// Those with the least keys, which is a fair draw.
    timeline: BTreeMap<u64, PairedMessage>,
}

impl Messages {
    pub(crate) fn take(&mut self, batch: &mut Batch) {
        self.now = batch.end;
        self.is_mpi_job |= batch.threads.iter().any(|each| each.thread.is_launcher || !each.thread.ranks.is_empty());
        let reports = std::mem::take(&mut batch.messages);
        self.ranks = reports.iter().map(|report| &report.ranks).chain([&self.ranks]).collect();
        self.ranks.runs().last().into_iter().for_each(|&(_, last)| self.matrix.admit(last));
        let mut ends = Vec::new();
        for mut report in reports {
            self.sampling = report.sampling;
            self.population.sent += report.sent;
            self.population.dormant += report.dormant;
            ends.append(&mut report.ends);
        }
        ends.retain(|end| (1.0..=u64::MAX as f64).contains(&end.weight));
        // Sends go first, to displace any that an earlier launch left with the same key.
        ends.sort_by_key(|end| !end.is_send);
        ends.into_iter().for_each(|end| self.add(end));
    }

    /// The user asked for the layer, so it is worth a little in any MPI job.
    pub(crate) fn add_demand(&self, demands: &mut BTreeMap<Measurement, Demand>) {
        if self.is_mpi_job || !self.ranks.is_empty() {
            demands.entry(Measurement::Messages).or_default();
        }
    }

    fn add(&mut self, end: MessageEnd) {
        self.population.heaviest = self.population.heaviest.max(end.weight);
        self.in_rows_of(&end, |tally| tally.count(&end));
        let Some((send, receive)) = self.pairing.meet(end) else { return };
        let delays = Delays::between(&send, &receive);
        [&send, &receive].into_iter().for_each(|end| self.in_rows_of(end, |tally| tally.time(delays)));
        let (sent_s, received_s) = (send.posted.as_secs_f64(), receive.done.max(send.posted).as_secs_f64());
        let MessageEnd { key, rank: from, tag, bytes, .. } = send;
        self.timeline.insert(key, PairedMessage { from, to: receive.rank, tag, bytes, sent_s, received_s });
        if self.timeline.len() > MOST_ON_TIMELINE {
            self.timeline.pop_last();
        }
    }

    /// But for the sites of receives, a message is counted by its send.
    fn in_rows_of(&mut self, end: &MessageEnd, update: impl Fn(&mut Tally)) {
        update(row(&mut self.sites, (end.site.clone(), end.is_send), (None, end.is_send)));
        if end.is_send {
            update(&mut self.total);
            update(row(&mut self.tags, Some(end.tag), None));
            update(self.sizes.entry(u64::BITS - end.bytes.leading_zeros()).or_default());
            end.to.into_iter().for_each(|to| update(self.matrix.cell(end.rank, to)));
        }
    }

    pub(crate) fn view(&self, has_finished: bool) -> Option<MessagesView> {
        if self.ranks.is_empty() {
            return None;
        }
        let population = self.population;
        let site =
            |((site, is_send), tally): (_, &Tally)| SiteTraffic { site, is_send, traffic: tally.traffic(population) };
        let tag = |(tag, tally): (_, &Tally)| TagTraffic { tag, traffic: tally.traffic(population) };
        let size = |(&bits, tally): (&u32, &Tally)| {
            let most = u64::MAX.unbounded_shr(u64::BITS - bits);
            SizeTraffic { bytes: [most.div_ceil(2), most], traffic: tally.traffic(population) }
        };
        let mut timeline: Vec<_> = self.timeline.values().copied().collect();
        timeline.sort_by(|a, b| a.sent_s.total_cmp(&b.sent_s));
        Some(MessagesView {
            sampling: self.sampling,
            ranks: self.ranks.clone(),
            sent: population.sent,
            dormant: population.dormant,
            total: self.total.traffic(population),
            sites: busiest_first(&self.sites).map(site).collect(),
            tags: busiest_first(&self.tags).map(tag).collect(),
            sizes: self.sizes.iter().map(size).collect(),
            matrix: self.matrix.view(population),
            timeline,
            unpaired: self.pairing.unpaired((!has_finished).then_some(self.now)),
        })
    }

    /// `is_wanted` says that the user asked for the layer.
    pub(crate) fn limit(&self, is_wanted: bool) -> Option<String> {
        let sentence = match self.sampling {
            _ if self.ranks.is_empty() && is_wanted => {
                "No messages were sampled, since no process called MPI_Init with the profiling layer loaded. MPI must \
                 be linked dynamically, and the launcher must pass LD_PRELOAD and WHYSLOW_MESSAGES on."
            }
            MessageSampling::Counter | MessageSampling::Timer => {
                "Messages were not chosen at random, so a pattern in the job may have put their estimates outside the \
                 intervals. Plain --messages cannot be misled in this way."
            }
            MessageSampling::Random | MessageSampling::All => return None,
        };
        Some(sentence.into())
    }
}

fn row<K: Hash + Eq>(rows: &mut OrderedMap<K, Tally>, key: K, shared: K) -> &mut Tally {
    let has_room = rows.len() < MOST_ROWS || rows.contains_key(&key);
    rows.entry(if has_room { key } else { shared }).or_default()
}

fn busiest_first<K: Clone>(rows: &OrderedMap<K, Tally>) -> impl Iterator<Item = (K, &Tally)> {
    let mut rows: Vec<_> = rows.iter().map(|(key, tally)| (key.clone(), tally)).collect();
    rows.sort_by(|(_, a), (_, b)| b.messages().total_cmp(&a.messages()));
    rows.into_iter()
}
