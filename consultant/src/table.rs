//! Profiles made ready for questions: what share does this cost have, and how sure is that?

use std::collections::BTreeMap;

use whyslow_metrics::{Focus, Lane, LaneId, MachineFocus, Measurement, Metric};

use crate::evidence::Evidence;
use crate::profile::{Amount, Profile, Site, ratio};
use crate::sketch::Value;

/// Unexamined time is taken to be like a lane's examined time only if that is this much of it, or has this many
/// samples.
const LEAST_EXAMINED_PART: f64 = 0.25;
const LEAST_EXAMINED_SAMPLES: f64 = 30.0;
const LEAST_UNQUEUED_PART: f64 = 0.02;
/// Total time is judged without the stacks of computing, or of waiting, only if that is at most this much of it.
const LARGEST_UNSEEN_PART: f64 = 0.1;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Row<'a> {
    /// The index of the profile that it came from.
    pub(crate) stretch: usize,
    pub(crate) site: &'a Site,
    pub(crate) amount: Amount,
}

impl Row<'_> {
    /// How much it counts when costs are compared: idle threads must not outvote the ones that matter.
    pub(crate) fn weight(&self) -> f64 {
        self.amount.critical_s.max(self.amount.burden_s(self.site.state))
    }
}

/// A cost is a bottleneck if it is large in either of two ways.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Shares {
    /// Of the elapsed time, along the chain that the job's end waits for.
    pub(crate) critical: Evidence,
    /// Of the time of the focus's working threads.
    pub(crate) load: Evidence,
}

impl Shares {
    pub(crate) fn add(&mut self, other: Self) {
        self.critical.add(other.critical);
        self.load.add(other.load);
    }

    pub(crate) fn total(stretches: &[Self]) -> Self {
        let mut total = Self::default();
        stretches.iter().for_each(|shares| total.add(*shares));
        total
    }

    /// The larger share, less this many standard errors.
    pub(crate) fn at_least(self, errors: f64) -> f64 {
        let bound = |evidence: Evidence| evidence.share().map_or(0.0, |share| share - errors * evidence.error());
        bound(self.critical).max(bound(self.load))
    }

    pub(crate) fn larger(self) -> Evidence {
        if self.load.share() > self.critical.share() { self.load } else { self.critical }
    }

    pub(crate) fn value(self) -> f64 {
        self.larger().share().unwrap_or(0.0)
    }

    pub(crate) fn is_above(self, threshold: f64) -> bool {
        self.critical.is_above(threshold) || self.load.is_above(threshold)
    }

    pub(crate) fn is_below(self, threshold: f64) -> bool {
        // Where threads hardly work there are too few looks at the load ever to decide, and too little to matter.
        let load_is_slight = self.load.looks() < 0.1 * self.critical.looks();
        self.critical.is_below(threshold) && (load_is_slight || self.load.is_below(threshold))
    }
}

pub(crate) fn weight(rows: &[Row]) -> f64 {
    rows.iter().map(Row::weight).sum()
}

pub(crate) struct Table<'a> {
    pub(crate) profiles: Vec<&'a Profile>,
    pub(crate) lanes: &'a [Lane],
    pub(crate) rows: Vec<Row<'a>>,
    /// For each profile, each lane's working time.
    working_s: Vec<BTreeMap<LaneId, f64>>,
    working_lanes: usize,
    /// For each profile, the time spent waiting for a processor.
    queued: Vec<Amount>,
}

impl<'a> Table<'a> {
    pub(crate) fn new(profiles: Vec<&'a Profile>, lanes: &'a [Lane]) -> Self {
        let mut rows = Vec::new();
        let mut working_s = vec![BTreeMap::new(); profiles.len()];
        let mut queued = vec![Amount::default(); profiles.len()];
        for (stretch, profile) in profiles.iter().enumerate() {
            rows.extend(fill_gaps(stretch, profile));
            for (site, amount) in profile.rows.iter().filter(|(site, _)| !site.stalled) {
                *working_s[stretch].entry(site.lane).or_default() += amount.working_s;
                if site.state.is_queued() {
                    queued[stretch].add(*amount);
                }
            }
        }
        let working = |lanes: &BTreeMap<LaneId, f64>| lanes.values().filter(|time_s| **time_s > 0.0).count();
        let working_lanes = working_s.iter().map(working).max().unwrap_or(0);
        Self { profiles, lanes, rows, working_s, working_lanes, queued }
    }

    /// The most in any one profile.
    pub(crate) fn working_lanes(&self) -> usize {
        self.working_lanes
    }

    pub(crate) fn lane(&self, id: LaneId) -> &'a Lane {
        &self.lanes[usize::from(id.0)]
    }

    pub(crate) fn duration_s(&self) -> f64 {
        self.profiles.iter().map(|profile| profile.duration_s).sum()
    }

    /// The duration of the `chosen` profiles, and the mean number of processors that the job could use in them.
    pub(crate) fn extent(&self, chosen: &[bool]) -> (f64, f64) {
        let profiles = || self.profiles.iter().zip(chosen).filter(|(_, chosen)| **chosen).map(|(profile, _)| profile);
        let duration_s = profiles().map(|profile| profile.duration_s).sum();
        (duration_s, ratio(profiles().map(|profile| profile.capacity_s).sum(), duration_s).max(1.0))
    }

    /// Every row that is real thread time.
    pub(crate) fn times(&self) -> impl Iterator<Item = &Row<'a>> {
        self.rows.iter().filter(|row| !row.site.stalled)
    }

    pub(crate) fn select(&self, metric: Metric, focus: &Focus) -> Vec<Row<'a>> {
        let wanted = |row: &&Row| row.site.counts_towards(metric) && row.site.is_in(focus, self.lanes);
        self.rows.iter().filter(wanted).copied().collect()
    }

    /// The shares that `rows` have in each profile.
    pub(crate) fn shares(&self, rows: &[Row], metric: Metric, focus: &Focus) -> Vec<Shares> {
        let mut sums = vec![(0.0, 0.0); self.profiles.len()];
        for row in rows {
            // Relayed waits are no bottleneck, but they have to be watched to learn where the blame goes.
            let relayed_s = if metric == Metric::WaitTime { row.amount.relayed_s } else { 0.0 };
            sums[row.stretch].0 += row.amount.critical_s + relayed_s;
            sums[row.stretch].1 += row.amount.burden_s(row.site.state);
        }
        let shares = |(stretch, (critical_s, burden_s)): (usize, (f64, f64))| {
            let looks_per_s = ratio(self.looks(stretch, metric, focus), self.profiles[stretch].duration_s);
            let span_s = self.span_s(stretch, metric);
            let mut working_s = self.working_s(stretch, &focus.machine);
            if metric.is_processor_time() {
                working_s *= 1.0 - ratio(self.queued[stretch].working_s, self.working_s(stretch, &MachineFocus::All));
            }
            // A thread that works for a moment must not make that moment's cost look like a bottleneck.
            let working_s = working_s.max(span_s);
            Shares {
                critical: Evidence::new(ratio(critical_s, span_s), looks_per_s * span_s),
                load: Evidence::new(
                    ratio(burden_s, working_s),
                    looks_per_s * if metric.is_about_team() { span_s } else { working_s },
                ),
            }
        };
        sums.into_iter().enumerate().map(shares).collect()
    }

    /// The elapsed time that a cost is held against. Waiting for a processor grows with the computing that waits, so
    /// it must not make that computing look small.
    pub(crate) fn span_s(&self, stretch: usize, metric: Metric) -> f64 {
        let duration_s = self.profiles[stretch].duration_s;
        let queued_s = if metric.is_processor_time() { self.queued[stretch].critical_s } else { 0.0 };
        (duration_s - queued_s).max(LEAST_UNQUEUED_PART * duration_s)
    }

    /// How many looks a value rests on. Total time is known as well as the less sampled of computing and waiting,
    /// leaving out one that is neither measured nor large.
    pub(crate) fn looks(&self, stretch: usize, metric: Metric, focus: &Focus) -> f64 {
        let profile = self.profiles[stretch];
        match metric {
            Metric::TotalTime => {}
            Metric::MpiTime => return profile.looks_at_mpi,
            _ => return profile.looks_by(metric.source(focus)),
        }
        let is_large = |stacks: Measurement| {
            let rows = profile.rows.iter().filter(|(site, _)| site.located_by() == Some(stacks));
            rows.map(|(_, amount)| amount.critical_s).sum::<f64>() > LARGEST_UNSEEN_PART * profile.duration_s
        };
        let looks =
            [Measurement::CpuStacks, Measurement::WaitStacks].map(|stacks| (stacks, profile.looks_by(Some(stacks))));
        let needed = looks.into_iter().filter(|(stacks, looks)| *looks > 0.0 || is_large(*stacks));
        needed.map(|(_, looks)| looks).reduce(f64::min).unwrap_or(0.0)
    }

    pub(crate) fn working_s(&self, stretch: usize, machine: &MachineFocus) -> f64 {
        if let MachineFocus::Thread(lane) = machine {
            return self.working_s[stretch].get(lane).copied().unwrap_or(0.0);
        }
        let lanes = self.working_s[stretch].iter();
        lanes.filter(|(id, _)| machine.contains(**id, self.lane(**id))).map(|(_, time_s)| time_s).sum()
    }
}

/// Shares out the time that no measurement looked at among the same lane's time that one did, so that a gap in the
/// samples is never evidence against a hypothesis.
fn fill_gaps(stretch: usize, profile: &Profile) -> impl Iterator<Item = Row<'_>> {
    #[derive(Default)]
    struct Coverage {
        total_s: f64,
        examined_s: f64,
        samples: f64,
    }
    let mut coverages = BTreeMap::<_, Coverage>::new();
    for (site, amount) in profile.rows.iter() {
        let coverage = coverages.entry((site.lane, site.located_by())).or_default();
        coverage.total_s += amount.time_s;
        if site.is_examined() {
            coverage.examined_s += amount.time_s;
            coverage.samples += amount.samples;
        }
    }
    profile.rows.iter().filter_map(move |(site, &amount)| {
        let Coverage { total_s, examined_s, samples } = coverages[&(site.lane, site.located_by())];
        let representative = examined_s > LEAST_EXAMINED_PART * total_s || samples >= LEAST_EXAMINED_SAMPLES;
        if site.located_by().is_none() || !representative {
            return Some(Row { stretch, site, amount });
        }
        site.is_examined().then(|| Row { stretch, site, amount: amount.scaled(ratio(total_s, examined_s)) })
    })
}
