//! What each lane did over time, and how many processors the job kept at work.

use whyslow_consultant::{Span, View};
use whyslow_metrics::{Bucket, Focus, Histogram, Lane, LaneId, MachineFocus, Metric};

use crate::histograms::combine;

/// The states of a thread, as coarsely as a timeline shows them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Computing,
    Kernel,
    /// Blocked or spinning.
    Waiting,
    /// Waiting for a processor.
    Queued,
    /// Inside MPI. In a [`Mix`] it is taken out of waiting.
    Mpi,
}

impl Activity {
    pub const ALL: [Self; 5] = [Self::Computing, Self::Kernel, Self::Waiting, Self::Queued, Self::Mpi];
    /// Those that counters tell apart. Their metrics add up to the total.
    pub const COUNTED: [Self; 4] = [Self::Computing, Self::Kernel, Self::Waiting, Self::Queued];

    /// Those that this run can have.
    pub fn of(view: &View) -> &'static [Self] {
        if view.lanes.iter().any(|lane| !lane.ranks.is_empty()) { &Self::ALL } else { &Self::COUNTED }
    }

    pub fn metric(self) -> Metric {
        match self {
            Self::Computing => Metric::UserTime,
            Self::Kernel => Metric::SystemTime,
            Self::Waiting => Metric::WaitTime,
            Self::Queued => Metric::ProcessorWait,
            Self::Mpi => Metric::MpiTime,
        }
    }
}

/// How a lane's time was divided during some span.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mix([f64; Activity::ALL.len()]);

impl Mix {
    pub fn share(&self, activity: Activity) -> f64 {
        self.0[activity as usize]
    }

    /// The share that got something done.
    pub fn busy(&self) -> f64 {
        (self.share(Activity::Computing) + self.share(Activity::Kernel)).min(1.0)
    }

    /// The largest part. There is none while the thread is stopped.
    pub fn main(&self) -> Option<Activity> {
        let present = Activity::ALL.into_iter().rev().filter(|activity| self.share(*activity) > 0.0);
        present.max_by(|a, b| self.share(*a).total_cmp(&self.share(*b)))
    }
}

/// One lane's histograms.
pub struct Track<'a>([Option<&'a Histogram>; Activity::ALL.len()]);

impl<'a> Track<'a> {
    pub fn new(view: &'a View, lane: LaneId) -> Self {
        let focus = Focus { machine: MachineFocus::Thread(lane), ..Focus::default() };
        Self(Activity::ALL.map(|activity| view.grid.cell(activity.metric(), &focus).map(|cell| &cell.histogram)))
    }

    /// Absent where the lane had no thread, or was not measured.
    pub fn mix(&self, span: Span) -> Option<Mix> {
        let buckets = self.0.map(|histogram| histogram.map(|it| it.over(span[0]..span[1])).unwrap_or_default());
        let shares = buckets.map(|bucket| bucket.value().filter(|share| share.is_finite()));
        shares.iter().any(Option::is_some).then(|| {
            let mut shares = shares.map(|share| share.unwrap_or(0.0).clamp(0.0, 1.0));
            let (waiting, mpi) = (Activity::Waiting as usize, Activity::Mpi as usize);
            // Its history starts only with the lane's first call.
            shares[mpi] = (buckets[mpi].total_s / buckets[waiting].covered_s).max(0.0).min(shares[waiting]);
            shares[waiting] -= shares[mpi];
            Mix(shares)
        })
    }

    /// The mix in each of `steps` equal parts of the span.
    pub fn mixes(&self, [start, end]: Span, steps: usize) -> impl Iterator<Item = Option<Mix>> {
        let at = move |step: usize| start + (end - start) * step as f64 / steps as f64;
        (0..steps).map(move |step| self.mix([at(step), at(step + 1)]))
    }
}

/// The ids of the run's lanes, in order.
pub fn lanes(view: &View) -> impl Iterator<Item = LaneId> {
    (0..=u16::MAX).take(view.lanes.len()).map(LaneId)
}

/// Ranks in order, then other threads, then pools, and launchers last.
pub fn lanes_in_order(view: &View) -> Vec<(LaneId, &Lane)> {
    let mut in_order: Vec<_> = lanes(view).zip(&view.lanes).collect();
    in_order.sort_by_key(|(_, lane)| {
        (lane.is_launcher, lane.ranks.is_empty(), &lane.ranks, lane.pid.is_none(), lane.pid, lane.tid)
    });
    in_order
}

/// The mean number of processors that did useful work.
pub fn utilisation(view: &View) -> Histogram {
    let useful = [Activity::Computing, Activity::Kernel];
    let of_job = |activity: &Activity| Some(&view.usage.cell(activity.metric(), &Focus::default())?.histogram);
    let mut parts: Vec<&Histogram> = useful.iter().filter_map(of_job).collect();
    if parts.is_empty() {
        // A file of format 1 has only the lanes' shares, in which a pool counts as one thread.
        let tracks = lanes(view).map(|lane| Track::new(view, lane));
        parts.extend(tracks.flat_map(|track| useful.map(|activity| track.0[activity as usize])).flatten());
    }
    // A lane that is not covered had no thread, so it adds nothing.
    combine(&parts, |buckets| Bucket {
        total_s: buckets.iter().map(|bucket| bucket.total_s).sum(),
        covered_s: buckets.iter().map(|bucket| bucket.covered_s).fold(0.0, f64::max),
    })
}

#[cfg(test)]
mod tests {
    use whyslow_metrics::HostId;

    use super::*;

    /// One lane computes for 4 s and ends. The other waits that long, and then is in the kernel until 20 s.
    fn two_lanes() -> View {
        let (host, process) = (HostId(0), "job".to_owned());
        let lane =
            Lane { host, process, pid: None, thread: None, tid: None, latest: None, ended: false, ..Lane::default() };
        let mut view = View { lanes: vec![lane; 2], ..View::default() };
        for (lane, span, doing) in
            [(0, 0.0..4.0, Activity::Computing), (1, 0.0..4.0, Activity::Waiting), (1, 4.0..20.0, Activity::Kernel)]
        {
            let focus = Focus { machine: MachineFocus::Thread(LaneId(lane)), ..Focus::default() };
            for activity in Activity::COUNTED {
                view.grid.record(activity.metric(), &focus, span.clone(), f64::from(activity == doing));
            }
        }
        view
    }

    #[test]
    fn a_lane_has_no_mix_outside_its_life() {
        let view = two_lanes();
        let mains =
            |lane| Track::new(&view, LaneId(lane)).mixes([0.0, 8.0], 2).map(|mix| mix?.main()).collect::<Vec<_>>();
        assert_eq!(mains(0), [Some(Activity::Computing), None]);
        assert_eq!(mains(1), [Some(Activity::Waiting), Some(Activity::Kernel)]);
        assert_eq!(mains(2), [None, None]);
    }

    #[test]
    fn time_in_mpi_is_taken_out_of_waiting() {
        let mut view = two_lanes();
        let focus = Focus { machine: MachineFocus::Thread(LaneId(1)), ..Focus::default() };
        view.grid.record(Metric::MpiTime, &focus, 1.0..4.0, 1.0);
        let mix = Track::new(&view, LaneId(1)).mix([0.0, 4.0]).unwrap();
        assert_eq!([Activity::Waiting, Activity::Mpi].map(|it| (mix.share(it) * 100.0).round()), [25.0, 75.0]);
    }

    #[test]
    fn utilisation_is_the_jobs_own_or_else_the_sum_of_its_lanes() {
        let mut view = two_lanes();
        let mean = |view: &View| utilisation(view).over(0.0..20.0).value().map(|mean| (mean * 100.0).round());
        assert_eq!(mean(&view), Some(100.0));
        view.usage.record(Metric::UserTime, &Focus::default(), 0.0..20.0, 3.0);
        view.usage.record(Metric::SystemTime, &Focus::default(), 0.0..20.0, 0.5);
        assert_eq!(mean(&view), Some(350.0));
        assert_eq!(mean(&View::default()), None);
    }
}
