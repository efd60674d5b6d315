//! The ranks and hosts of a run, and which lanes stand for which threads.

use std::collections::{BTreeMap, BTreeSet};

use whyslow_consultant::{Host, Summary, View};
use whyslow_metrics::{HostId, Lane, LaneId, Metric, Ranks, State};
use whyslow_store::Run;

use crate::cost::sound_rows;
use crate::timeline::lanes;

/// Empty unless it is an MPI job.
pub fn all(view: &View) -> Ranks {
    view.lanes.iter().map(|lane| &lane.ranks).collect()
}

/// Zero unless it is an MPI job.
pub fn count(view: &View) -> u32 {
    let served: Ranks = view.summary.hosts.iter().map(|host| &host.ranks).collect();
    [all(view), served].iter().collect::<Ranks>().count().max(view.summary.ranks.map_or(0, |ranks| ranks.count))
}

/// Of the ranks, or else of the working threads.
pub fn load_balance(summary: &Summary) -> Option<f64> {
    summary.ranks.map(|ranks| ranks.load_balance).or(summary.efficiency.map(|threads| threads.load_balance))
}

/// Of the ranks, or else of the working threads.
pub fn parallel_efficiency(summary: &Summary) -> Option<f64> {
    let of_ranks = summary.ranks.map(|ranks| ranks.load_balance * ranks.communication);
    of_ranks.or(summary.efficiency.map(|threads| threads.parallel))
}

/// How many machines the job's work ran on. The front end's is none of them if the others have all the ranks.
pub fn host_count(summary: &Summary) -> usize {
    let served = summary.hosts.iter().map(|host| &host.ranks).collect::<Ranks>().count();
    let only_launches = served > 0 && summary.ranks.is_none_or(|ranks| ranks.count <= served);
    // A host is listed once for each collector that it has had, as in a job of several steps.
    let names = summary.hosts.iter().skip(only_launches.into()).map(|host| &host.name);
    names.collect::<std::collections::BTreeSet<_>>().len().max(1)
}

/// The hosts that are worth naming: none if the work ran on one.
pub fn named_hosts(summary: &Summary) -> &[Host] {
    if summary.hosts.len() > 2 || host_count(summary) > 1 { &summary.hosts } else { &[] }
}

/// Only where there are others to tell it from. Not yet safe to print.
pub fn host_name(summary: &Summary, id: HostId) -> Option<&str> {
    named_hosts(summary).iter().find(|host| host.id == id).map(|host| host.name.as_str())
}

/// The one machine that something is confined to, even if the job has no other.
pub fn confining_host(run: &Run, id: Option<HostId>) -> Option<&str> {
    let name = match &run.view.summary.hosts[..] {
        [] | [_] => &run.info.host,
        hosts => &hosts.iter().find(|host| Some(host.id) == id)?.name,
    };
    Some(name.as_str()).filter(|name| !name.is_empty())
}

/// Which thread of its ranks a lane is. The main one is 0, and so is a lane without ranks.
pub fn thread_number(lanes: &[Lane], id: LaneId) -> usize {
    let index = usize::from(id.0);
    let Some(lane) = lanes.get(index).filter(|lane| !lane.ranks.is_empty()) else { return 0 };
    let order = |lane: &Lane, index| (lane.tid != lane.pid, index);
    let siblings = lanes.iter().enumerate().filter(|(_, other)| other.ranks == lane.ranks);
    siblings.filter(|(at, other)| order(other, *at) < order(lane, index)).count()
}

/// Threads that the run cannot tell apart: one thread, or the same one in each of several ranks.
#[derive(Clone, Debug, PartialEq)]
pub struct Cohort {
    pub ranks: Ranks,
    /// As [`thread_number`] gives it.
    pub thread: usize,
    /// With the part of each lane's time that one of the threads has.
    pub lanes: Vec<(LaneId, f64)>,
}

/// Each thread of the `chosen` lanes is in just one. A rank has several lanes if it was folded differently over time.
pub fn cohorts(view: &View, chosen: impl IntoIterator<Item = LaneId>) -> Vec<Cohort> {
    let mut cohorts = Vec::new();
    let mut by_thread = BTreeMap::<usize, BTreeMap<LaneId, &Ranks>>::new();
    for (id, lane) in chosen.into_iter().filter_map(|id| Some((id, view.lanes.get(usize::from(id.0))?))) {
        if lane.ranks.is_empty() {
            cohorts.push(Cohort { ranks: Ranks::default(), thread: 0, lanes: vec![(id, 1.0)] });
        } else {
            by_thread.entry(thread_number(&view.lanes, id)).or_default().insert(id, &lane.ranks);
        }
    }
    for (thread, lanes) in by_thread {
        let runs = lanes.values().flat_map(|ranks| ranks.runs());
        let starts = Vec::from_iter(BTreeSet::from_iter(runs.flat_map(|run| [run.0, run.1.saturating_add(1)])));
        let mut by_lanes = BTreeMap::<Vec<LaneId>, Vec<(u32, u32)>>::new();
        for edges in starts.windows(2) {
            let holders = lanes.iter().filter(|(_, ranks)| ranks.contains(edges[0])).map(|(id, _)| *id);
            by_lanes.entry(holders.collect()).or_default().push((edges[0], edges[1] - 1));
        }
        cohorts.extend(by_lanes.into_iter().filter(|(ids, _)| !ids.is_empty()).map(|(ids, runs)| Cohort {
            ranks: runs.into(),
            thread,
            lanes: ids.iter().map(|id| (*id, 1.0 / lanes[id].copies())).collect(),
        }));
    }
    cohorts
}

/// Where the time of a rank's main thread went. For ranks that were folded into one, it is their mean.
#[derive(Clone, Debug, PartialEq)]
pub struct RankTimes {
    pub ranks: Ranks,
    pub host: Option<HostId>,
    pub life_s: f64,
    pub computing_s: f64,
    pub mpi_s: f64,
    /// The part of `mpi_s` in which it waited for a late rank.
    pub late_s: f64,
}

/// In the order of the ranks, each of which is in one entry.
pub fn times(view: &View) -> Vec<RankTimes> {
    let mut cohorts = cohorts(view, lanes(view));
    cohorts.retain(|cohort| cohort.thread == 0 && !cohort.ranks.is_empty());
    cohorts.sort_by(|a, b| a.ranks.cmp(&b.ranks));
    let times = |Cohort { ranks, lanes, .. }| {
        let time_s = |wanted: &dyn Fn(State) -> bool| -> f64 {
            let part = |lane| lanes.iter().find(|(id, _)| *id == lane).map_or(0.0, |(_, part)| *part);
            sound_rows(view).filter(|row| wanted(row.state)).map(|row| row.time_s * part(row.lane)).sum()
        };
        let mut hosts = lanes.iter().filter_map(|(id, _)| Some(view.lanes.get(usize::from(id.0))?.host));
        RankTimes {
            ranks,
            host: hosts.find(|host| *host != HostId::SEVERAL),
            life_s: time_s(&|_| true),
            computing_s: time_s(&|state| Metric::UserTime.includes(state)),
            mpi_s: time_s(&|state| Metric::MpiTime.includes(state)),
            late_s: time_s(&|state| Metric::RankWait.includes(state)),
        }
    };
    cohorts.into_iter().map(times).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cohorts_hold_each_thread_once_and_all_of_each_lane() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..100 {
            let lane = |_| Lane { ranks: (0..random.u32(..5)).map(|_| random.u32(..6)).collect(), ..Lane::default() };
            let view = View { lanes: (0..8).map(lane).collect(), ..View::default() };
            let (mut parts, mut threads) = ([0.0; 8], BTreeSet::new());
            for Cohort { ranks, thread, lanes } in cohorts(&view, lanes(&view)) {
                lanes.iter().for_each(|(id, part)| parts[usize::from(id.0)] += part * ranks.copies());
                assert!((0..6).filter(|rank| ranks.contains(*rank)).all(|rank| threads.insert((rank, thread))));
            }
            assert!(parts.iter().all(|part| (part - 1.0).abs() < 1e-9), "{parts:?} {:?}", view.lanes);
        }
    }
}
