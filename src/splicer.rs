//! Cuts the user's pauses of the job out of the search's time. Left in, they would be phases, and shrink every gain.

use std::ops::Range;
use std::time::{Duration, Instant};

use whyslow_consultant::Input;
use whyslow_metrics::{Batch, Counts, EventReport, Limit, MessageReport, ProbeProblem, ProbeReport, ThreadReport};
use whyslow_report::words::duration;

const MOST_ENDED_THREADS: usize = 4096;
/// The topic of the agent's notice that the job was stopped.
const STOPPED: &str = "stopped";

pub(crate) struct Splicer {
    /// The agent's clock started somewhere in this.
    origin: Range<Instant>,
    cut: Duration,
    /// Threads that ended in what was cut, of which the next batch must tell.
    ended: Vec<ThreadReport>,
    /// Probes count exactly, so what they saw in what was cut is passed on too.
    probes: Vec<ProbeReport>,
    probe_problems: Vec<ProbeProblem>,
    /// So are the counts of events and of messages.
    events: Vec<EventReport>,
    messages: Vec<MessageReport>,
}

impl Splicer {
    pub(crate) fn new(origin: Range<Instant>) -> Self {
        let (ended, probes, probe_problems, events, messages) = Default::default();
        Self { origin, cut: Duration::ZERO, ended, probes, probe_problems, events, messages }
    }

    /// What the consultant is to have of this batch.
    pub(crate) fn pass(&mut self, mut batch: Batch, was_paused: impl FnOnce(&Range<Instant>) -> bool) -> Vec<Input> {
        if was_paused(&(self.origin.start + batch.start..self.origin.end + batch.end)) {
            return self.cut_out(batch);
        }
        let times = batch.moments.iter_mut().map(|moment| &mut moment.at).chain([&mut batch.start, &mut batch.end]);
        batch.messages.append(&mut self.messages);
        let times = times.chain(batch.messages.iter_mut().flat_map(MessageReport::times_mut));
        times.for_each(|time| *time = time.saturating_sub(self.cut));
        batch.threads.append(&mut self.ended);
        batch.probes.splice(..0, self.probes.drain(..));
        batch.probe_problems.splice(..0, self.probe_problems.drain(..));
        batch.events.append(&mut self.events);
        vec![Input::Batch(batch)]
    }

    fn cut_out(&mut self, batch: Batch) -> Vec<Input> {
        self.cut += batch.length();
        self.probes.extend(batch.probes.into_iter().filter(|report| report.hits > 0));
        self.probe_problems.extend(batch.probe_problems);
        self.events.extend(batch.events.into_iter().filter(|report| report.count > Some(0.0)));
        self.messages.extend(batch.messages.into_iter().filter(|each| each.sent.messages > 0 || !each.ends.is_empty()));
        let ended = batch.threads.into_iter().filter(|report| report.ended).take(MOST_ENDED_THREADS - self.ended.len());
        let bare =
            |report| ThreadReport { slices: Vec::new(), misses: Vec::new(), counts: Counts::default(), ..report };
        self.ended.extend(ended.map(bare));
        let cut = duration(self.cut.as_secs_f64());
        let sentence = format!("The job was paused on request, so {cut} is left out of every time and share.");
        let limits = batch.limits.into_iter().filter(|limit| limit.topic != STOPPED);
        limits.chain([Limit { topic: "paused".into(), sentence }]).map(Input::Limit).collect()
    }
}

#[cfg(test)]
mod tests {
    use whyslow_metrics::Moment;

    use super::*;

    #[test]
    fn batches_follow_each_other_with_no_gap_after_a_pause() {
        let (mut splicer, seconds) = (Splicer::new(Instant::now()..Instant::now()), Duration::from_secs);
        let inputs = (0..5).flat_map(|second| {
            let moments = vec![Moment { at: seconds(second), sightings: Vec::new(), ..Moment::default() }];
            let batch = Batch { start: seconds(second), end: seconds(second + 1), moments, ..Batch::default() };
            splicer.pass(batch, |_| (1..=2).contains(&second))
        });
        let times = inputs.filter_map(|input| match input {
            Input::Batch(batch) => Some([batch.start, batch.moments[0].at, batch.end].map(|time| time.as_secs())),
            _ => None,
        });
        assert_eq!(times.collect::<Vec<_>>(), [[0, 0, 1], [1, 1, 2], [2, 2, 3]]);
    }
}
