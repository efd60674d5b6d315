//! The job's live threads: how hard each works, and which lane it is reported in.

use std::collections::BTreeMap;
use std::sync::Arc;

use whyslow_metrics::{Batch, Census, HostId, Lane, LaneId, ProcessId, State, Thread, ThreadId, ThreadReport, Wait};

use crate::blame::Standing;
use crate::profile::ratio;

pub(crate) const MOST_LANES: usize = 256;
/// Past this many lanes, only threads that have lived for a while get their own.
const LANES_FOR_YOUNG_THREADS: usize = 96;
/// The rest are kept for pools.
const LANES_FOR_THREADS: usize = 208;
const BRIEF_LIFE_S: f64 = 0.05;
const LONG_LIFE_S: f64 = 1.0;

/// A thread that is active for less of its time than this merely idles or supervises.
pub(crate) const WORKING_ACTIVITY: f64 = 0.05;
/// In a team, a thread that has ever been this active is short of work, and not merely idle.
const TEAM_ACTIVITY: f64 = 0.005;
/// How far back a thread's activity is remembered.
const MEMORY_S: f64 = 1.0;
const SHORT_MEMORY_S: f64 = 0.25;
/// Threads that end closer together than this were ended by the same exit.
const SAME_EXIT_S: f64 = 0.001;

pub(crate) struct Member {
    pub(crate) thread: Arc<Thread>,
    pub(crate) lane: LaneId,
    pub(crate) standing: Standing,
    /// Whether it has lately been woken at all.
    pub(crate) stirs: bool,
    has_own_lane: bool,
    is_in_team: bool,
    /// A rank that only ever waits for others is still short of work.
    calls_mpi: bool,
    age_s: f64,
    active_s: f64,
    recent_life_s: f64,
    recent_active_s: f64,
    /// Its activity over a shorter past, and without the waiting for a processor that makes a poller look busy.
    pub(crate) exertion: f64,
    /// Whether it has lately used a processor in order to wait.
    pub(crate) spins: bool,
    last_woken_s: f64,
    last_reported_s: f64,
}

impl Member {
    /// The part of its recent time in which it ran, wanted to, or used the disk.
    pub(crate) fn activity(&self) -> f64 {
        ratio(self.recent_active_s, self.recent_life_s)
    }

    pub(crate) fn is_working(&self) -> bool {
        self.activity() >= WORKING_ACTIVITY
            || self.calls_mpi
            || (self.is_in_team && self.active_s >= TEAM_ACTIVITY * self.age_s)
    }

    fn update(&mut self, report: &ThreadReport, now_s: f64) {
        let time_s = |wanted: fn(State) -> bool| time_s(report, wanted) / report.thread.ranks.copies();
        let (life_s, active_s) = (time_s(|_| true), time_s(is_active));
        let kept = (-life_s / MEMORY_S).exp();
        self.thread = Arc::clone(&report.thread);
        self.age_s += life_s;
        self.recent_life_s = self.recent_life_s * kept + life_s;
        self.recent_active_s = self.recent_active_s * kept + active_s;
        let exertion = ratio(active_s - time_s(State::is_queued), life_s);
        let step = ratio(life_s, self.age_s).max(1.0 - (-life_s / SHORT_MEMORY_S).exp());
        self.exertion += (exertion - self.exertion) * step;
        self.calls_mpi |= time_s(|state| state.wait().is_some_and(Wait::is_mpi)) > 0.0;
        self.spins = time_s(|state| matches!(state, State::Spinning(_))) > WORKING_ACTIVITY * life_s;
        self.active_s += active_s;
        self.is_in_team |= report.slices.iter().any(|slice| slice.state.waits_for_team());
        self.last_reported_s = now_s;
        if report.counts.switches > 0 {
            self.last_woken_s = now_s;
        }
        self.stirs = now_s - self.last_woken_s < 2.0 * MEMORY_S;
    }
}

fn is_active(state: State) -> bool {
    match state {
        State::Blocked(wait) => wait == Wait::Disk,
        state => !matches!(state, State::Stopped | State::Unknown | State::Spinning(_)),
    }
}

pub(crate) fn time_s(report: &ThreadReport, wanted: impl Fn(State) -> bool) -> f64 {
    report.slices.iter().filter(|slice| wanted(slice.state)).map(|slice| slice.time.as_secs_f64()).sum()
}

#[derive(Default)]
pub(crate) struct Roster {
    pub(crate) members: BTreeMap<ThreadId, Member>,
    pub(crate) lanes: Vec<Lane>,
    pub(crate) root: Option<ProcessId>,
    /// For each lane whose thread is gone, when it ended.
    ends_s: BTreeMap<LaneId, f64>,
    root_end_s: Option<f64>,
    pools: BTreeMap<String, LaneId>,
    census: Census,
    pub(crate) threads_seen: u64,
    pub(crate) processes_seen: u64,
    pub(crate) ran_out_of_lanes: bool,
}

impl Roster {
    pub(crate) fn admit(&mut self, batch: &Batch) {
        self.root = batch.root;
        let newcomers = self.census.count(batch);
        self.threads_seen = self.threads_seen.saturating_add(newcomers.threads);
        self.processes_seen = self.processes_seen.saturating_add(newcomers.processes);
        for report in &batch.threads {
            let mut member = self.members.remove(&report.thread.id).unwrap_or_else(|| newcomer(&report.thread));
            member.update(report, batch.end.as_secs_f64());
            self.assign_lane(&mut member);
            self.members.insert(report.thread.id, member);
        }
    }

    /// Forgets the threads that ended in `batch`, and those that have gone dormant.
    pub(crate) fn dismiss(&mut self, batch: &Batch) {
        for report in batch.threads.iter().filter(|report| report.ended) {
            let Some(member) = self.members.remove(&report.thread.id) else { continue };
            let end_s = batch.start.as_secs_f64() + time_s(report, |_| true) / report.thread.ranks.copies();
            if member.has_own_lane {
                self.ends_s.insert(member.lane, end_s);
                self.lanes[usize::from(member.lane.0)].ended = true;
            }
            if Some(member.thread.process) == self.root {
                self.root_end_s = Some(self.root_end_s.map_or(end_s, |latest_s| latest_s.max(end_s)));
            }
        }
        let now_s = batch.end.as_secs_f64();
        self.members.retain(|_, member| member.has_own_lane || member.last_reported_s == now_s);
    }

    /// Whether the lane's thread finished by itself, and was not cut short by the job's end.
    pub(crate) fn ended_before_root(&self, lane: LaneId) -> bool {
        let root_lives = self.members.values().any(|member| Some(member.thread.process) == self.root);
        let earlier = |end_s: &f64| self.root_end_s.is_some_and(|root_s| end_s + SAME_EXIT_S < root_s);
        self.ends_s.get(&lane).is_some_and(|end_s| root_lives || earlier(end_s))
    }

    pub(crate) fn is_root_thread(&self, thread: &Thread) -> bool {
        Some(thread.process) == self.root && thread.is_main()
    }

    fn assign_lane(&mut self, member: &mut Member) {
        let thread = Arc::clone(&member.thread);
        if !member.has_own_lane && self.deserves_lane(member) {
            member.has_own_lane = true;
            member.lane = self.add_lane(Lane::default());
        }
        if member.has_own_lane {
            // Threads often name themselves after they start.
            let lane = &mut self.lanes[usize::from(member.lane.0)];
            let is_one = thread.ranks.count() <= 1;
            (lane.pid, lane.tid) = (is_one.then_some(thread.pid), is_one.then_some(thread.tid));
            (lane.host, lane.is_launcher) = (thread.host, thread.is_launcher);
            lane.ranks.clone_from(&thread.ranks);
            lane.process.clone_from(&thread.process_name);
            lane.thread.get_or_insert_default().clone_from(&thread.name);
        } else {
            member.lane = self.pool_lane(&thread);
        }
    }

    fn deserves_lane(&mut self, member: &Member) -> bool {
        let matters = member.is_working() || member.standing.was_reached() || self.is_root_thread(&member.thread);
        let least_age_s = if self.lanes.len() < LANES_FOR_YOUNG_THREADS { BRIEF_LIFE_S } else { LONG_LIFE_S };
        let deserves = matters && member.age_s >= least_age_s;
        self.ran_out_of_lanes |= deserves && self.lanes.len() >= LANES_FOR_THREADS;
        deserves && self.lanes.len() < LANES_FOR_THREADS
    }

    fn pool_lane(&mut self, thread: &Thread) -> LaneId {
        let process = thread.process_name.as_str();
        let known = self.pools.contains_key(process);
        let name = if known || self.lanes.len() < MOST_LANES - 1 { process } else { "other processes" };
        if let Some(lane) = self.pools.get(name) {
            let pool = &mut self.lanes[usize::from(lane.0)];
            pool.host = if pool.host == thread.host { pool.host } else { HostId::SEVERAL };
            pool.is_launcher &= thread.is_launcher;
            return *lane;
        }
        let pool =
            Lane { host: thread.host, process: name.to_owned(), is_launcher: thread.is_launcher, ..Lane::default() };
        let lane = self.add_lane(pool);
        self.pools.insert(name.to_owned(), lane);
        lane
    }

    fn add_lane(&mut self, lane: Lane) -> LaneId {
        self.lanes.push(lane);
        LaneId((self.lanes.len() - 1) as u16)
    }
}

fn newcomer(thread: &Arc<Thread>) -> Member {
    Member {
        thread: Arc::clone(thread),
        lane: LaneId(0),
        standing: Standing::default(),
        stirs: false,
        has_own_lane: false,
        is_in_team: false,
        calls_mpi: false,
        age_s: 0.0,
        active_s: 0.0,
        recent_life_s: 0.0,
        recent_active_s: 0.0,
        exertion: 0.0,
        spins: false,
        last_woken_s: f64::NEG_INFINITY,
        last_reported_s: 0.0,
    }
}
