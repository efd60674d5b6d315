//! Brings the two ends of a sampled message together.

use std::collections::BTreeMap;
use std::time::Duration;

use whyslow_metrics::{MessageEnd, Unpaired};

use crate::sketch::OrderedMap;

const MOST_WAITING: usize = 1 << 16;
/// An end that has waited this long is shown as unpaired, though its partner may yet come.
const OVERDUE: Duration = Duration::from_secs(3);
/// How much sooner than its sending a message may seem to arrive, by another host's clock.
const CLOCK_ERROR: Duration = Duration::from_millis(5);

#[derive(Default)]
pub(super) struct Pairing {
    waiting: OrderedMap<u64, MessageEnd>,
    unpaired: BTreeMap<Unpaired, u64>,
}

impl Pairing {
    /// The send and the receive, if this is the second of them and nothing puts them in doubt.
    pub(super) fn meet(&mut self, end: MessageEnd) -> Option<(MessageEnd, MessageEnd)> {
        let Some(other) = self.waiting.swap_remove(&end.key) else {
            self.wait(end);
            return None;
        };
        if other.is_send == end.is_send {
            // It is left over from an earlier launch of the same program.
            self.give_up(reason(&other));
            self.wait(end);
            return None;
        }
        let (send, receive) = if end.is_send { (end, other) } else { (other, end) };
        let agree = send.bytes == receive.bytes && send.posted <= receive.done.saturating_add(CLOCK_ERROR);
        match send.doubt.or(receive.doubt).or((!agree).then_some(Unpaired::Mismatch)) {
            Some(doubt) => self.give_up(doubt),
            None => return Some((send, receive)),
        }
        None
    }

    fn wait(&mut self, end: MessageEnd) {
        if self.waiting.len() == MOST_WAITING {
            self.waiting.sort_unstable_by(|_, a, _, b| b.done.cmp(&a.done));
            for (_, oldest) in self.waiting.split_off(MOST_WAITING / 2) {
                self.give_up(reason(&oldest));
            }
        }
        self.waiting.insert(end.key, end);
    }

    fn give_up(&mut self, reason: Unpaired) {
        *self.unpaired.entry(reason).or_default() += 1;
    }

    /// `now` is absent once no more ends can come.
    pub(super) fn unpaired(&self, now: Option<Duration>) -> Vec<(Unpaired, u64)> {
        let mut counts = self.unpaired.clone();
        let overdue = self.waiting.values().filter(|end| now.is_none_or(|now| now.saturating_sub(end.done) > OVERDUE));
        overdue.for_each(|end| *counts.entry(reason(end)).or_default() += 1);
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        counts
    }
}

fn reason(end: &MessageEnd) -> Unpaired {
    end.doubt.unwrap_or(Unpaired::OneEnd)
}
