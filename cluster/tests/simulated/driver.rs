use std::collections::BTreeMap;
use std::time::Duration;

use whyslow_cluster::{FRONT_END_UNITS, Folder, HOST_UNITS, Merger};
use whyslow_metrics::{Batch, HostId, Measurement, Ranks, Request, State};
use whyslow_simulator::Lockstep;

pub(crate) fn sampling(cpu_stacks: f64, moments: f64) -> Request {
    let rates = [(Measurement::CpuStacks, cpu_stacks), (Measurement::WaitStacks, moments)].into();
    Request { interval: Duration::from_millis(100), rates, ..Request::default() }
}

/// Hosts that fold their ranks, and a front end that merges them and folds again.
pub(crate) struct Cluster {
    hosts: Vec<(Lockstep, Folder)>,
    merger: Merger,
    folder: Folder,
}

impl Cluster {
    pub(crate) fn new(hosts: u32, ranks_each: u32, load: impl Fn(u32) -> f64) -> Self {
        let host = |host: u32| {
            let ranks = host * ranks_each..(host + 1) * ranks_each;
            (Lockstep::new(ranks, &load), Folder::new(HOST_UNITS, host.into()))
        };
        let (merger, folder) = (Merger::default(), Folder::new(FRONT_END_UNITS, 0));
        Self { hosts: (0..hosts).map(host).collect(), merger, folder }
    }

    pub(crate) fn request(&mut self, request: &Request) {
        self.hosts.iter_mut().for_each(|(host, _)| host.request(request.clone()));
    }

    pub(crate) fn next_batch(&mut self) -> Batch {
        loop {
            if let Some(batch) = self.merger.poll(Duration::ZERO) {
                return self.folder.fold(batch);
            }
            for (id, (host, folder)) in (1..).zip(&mut self.hosts) {
                self.merger.add(HostId(id), folder.fold(host.next_batch()));
            }
        }
    }

    /// The ranks of each unit, after this many batches.
    pub(crate) fn units_after(mut self, batches: usize, request: &Request) -> Vec<Ranks> {
        self.request(request);
        units(&(0..batches).map(|_| self.next_batch()).last().unwrap())
    }
}

pub(crate) fn units(batch: &Batch) -> Vec<Ranks> {
    let mut units: Vec<Ranks> = batch.threads.iter().map(|report| report.thread.ranks.clone()).collect();
    units.sort();
    units.dedup();
    units.retain(|ranks| !ranks.is_empty());
    units
}

/// The time and the samples in each state.
pub(crate) fn totals<'a>(batches: impl IntoIterator<Item = &'a Batch>) -> BTreeMap<State, (Duration, u32)> {
    let mut totals = BTreeMap::<State, (Duration, u32)>::new();
    for slice in batches.into_iter().flat_map(|batch| &batch.threads).flat_map(|report| &report.slices) {
        let (time, samples) = totals.entry(slice.state).or_default();
        (*time, *samples) = (*time + slice.time, *samples + slice.samples);
    }
    totals
}

#[track_caller]
pub(crate) fn assert_sound(batch: &Batch) {
    let mut ids: Vec<_> = batch.threads.iter().map(|report| report.thread.id).collect();
    ids.sort();
    assert!(ids.windows(2).all(|pair| pair[0] != pair[1]), "an id is used twice");
    for moment in &batch.moments {
        assert!((batch.start..=batch.end).contains(&moment.at));
        assert!(moment.sightings.iter().all(|sighting| ids.contains(&sighting.thread)));
    }
}
