//! Which processes are MPI ranks, and which only launch them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use whyslow_metrics::{Ranks, Thread};

use super::Job;
use crate::agent::raw::Notices;
use crate::agent::{Options, proc};

/// A name matches up to its first dot, as in `mpirun.openmpi`.
#[rustfmt::skip]
const LAUNCHERS: &[&str] = &[
    "mpirun", "mpiexec", "orterun", "orted", "prterun", "prted", "prte", "prun", "hydra_pmi_proxy", "hydra_bstrap_pr",
    "mpirun_rsh", "mpispawn", "srun", "slurmstepd", "aprun", "jsrun",
];
/// Launchers too, when a launcher runs them.
const REMOTE_SHELLS: &[&str] = &["ssh", "rsh", "qrsh", "blaunch"];

/// Set by MPI's launchers.
const RANK_VARIABLES: &[&str] =
    &["OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PMI_ID", "PALS_RANKID"];
/// Set by schedulers, for programs of any kind.
const TASK_VARIABLES: &[&str] = &["SLURM_PROCID", "FLUX_TASK_RANK", "ALPS_APP_PE"];
const SIZE_VARIABLES: &[&str] =
    &["OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS", "FLUX_JOB_SIZE"];

const MOST_RANKS: usize = 1 << 16;
/// Ranks that have not shown up this long after the latest one are elsewhere.
const START_UP: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(50);

/// All that is kept of an environment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Claim {
    rank: u32,
    size: Option<u32>,
    /// A launcher in the job made it, so it holds of a program with no MPI library too.
    is_sure: bool,
}

impl Claim {
    /// What is also in the `inherited` environment, whyslow's own, says nothing of this process in particular.
    fn find(environment: &[u8], inherited: &[u8]) -> Option<Self> {
        let is_fresh = |name: &&&str| variable(environment, name) != variable(inherited, name);
        let first = |names: &[&str], must_be_fresh: bool| {
            names.iter().filter(|name| !must_be_fresh || is_fresh(name)).find_map(|name| variable(environment, name))
        };
        let sure = first(RANK_VARIABLES, true);
        let rank = sure.or_else(|| first(RANK_VARIABLES, false)).or_else(|| first(TASK_VARIABLES, false))?;
        Some(Self { rank, size: first(SIZE_VARIABLES, false), is_sure: sure.is_some() })
    }
}

/// As the environment of a process gives them.
pub fn rank_and_world_size(pid: u32) -> Option<(u32, Option<u32>)> {
    Claim::find(&proc::read(format!("/proc/{pid}/environ")).ok()?, &[]).map(|claim| (claim.rank, claim.size))
}

fn variable(environment: &[u8], name: &str) -> Option<u32> {
    let mut entries = environment.split(|&byte| byte == 0);
    proc::number(entries.find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?)
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Role {
    rank: Option<u32>,
    is_launcher: bool,
    /// When to read its environment, and how long to wait after that if it is still in doubt.
    next_look: Option<(Duration, Duration)>,
}

impl Role {
    /// Of a process that has just started to run the program `name`, having had or inherited this role.
    pub(super) fn running(self, name: &str) -> Self {
        let stem = name.split('.').next().unwrap_or(name);
        let is_launcher = LAUNCHERS.contains(&stem) || (self.is_launcher && REMOTE_SHELLS.contains(&name));
        let next_look = (!is_launcher).then_some((Duration::ZERO, FIRST_PAUSE));
        Self { rank: self.rank.filter(|_| !is_launcher), is_launcher, next_look }
    }

    pub(super) fn mark(self, thread: &mut Arc<Thread>) {
        if (thread.ranks.sole(), thread.is_launcher) != (self.rank, self.is_launcher) {
            let thread = Arc::make_mut(thread);
            (thread.ranks, thread.is_launcher) = (self.rank.map(Ranks::one).unwrap_or_default(), self.is_launcher);
        }
    }
}

/// The ranks that have been seen, and how many there should be.
#[derive(Default)]
pub(crate) struct World {
    own_environment: Vec<u8>,
    serves_ranks: bool,
    has_other_agents: bool,
    seen: BTreeSet<u32>,
    size: u32,
    latest_arrival: Duration,
    /// The first launcher, and when it was found.
    launcher: Option<(String, Duration)>,
}

impl World {
    pub(crate) fn new(options: &Options) -> Self {
        Self {
            own_environment: proc::read("/proc/self/environ").unwrap_or_default(),
            serves_ranks: options.serves_ranks,
            has_other_agents: options.has_other_agents || options.serves_ranks,
            ..Self::default()
        }
    }

    pub(crate) fn has_ranks(&self) -> bool {
        !self.seen.is_empty()
    }

    /// Whether some ranks are measured by nobody.
    pub(crate) fn is_partial(&self) -> bool {
        !self.has_other_agents && self.seen.len() < MOST_RANKS.min(self.size as usize)
    }

    fn admit(&mut self, claim: Claim, now: Duration) {
        self.size = self.size.max(claim.size.unwrap_or(0));
        if self.seen.len() < MOST_RANKS && self.seen.insert(claim.rank) {
            self.latest_arrival = now;
        }
    }

    /// A limit cannot be taken back, so this waits until no more ranks are to be expected.
    pub(crate) fn tell_of_unseen(&self, now: Duration, is_last: bool, notices: &mut Notices) {
        const REMEDY: &str = "For ranks on other hosts, use `whyslow run --agents FILE -- LAUNCHER whyslow agent \
                              --agents FILE -- PROGRAM`.";
        if self.is_partial() && (is_last || now > self.latest_arrival + START_UP) {
            let (seen, size) = (self.seen.iter().copied().collect::<Ranks>().label(), self.size);
            let remedy = if self.launcher.is_some() { "" } else { "Put whyslow in front of the launcher. " };
            notices.tell("unseen-ranks", || {
                format!(
                    "Only {seen} of {size} could be seen, so waiting for a late rank could not be told from \
                     communication, and the cause may be missing. {remedy}{REMEDY}"
                )
            });
        } else if let Some((launcher, since)) = &self.launcher
            && is_last
            && now > *since + Duration::from_secs(1)
            && !(self.has_other_agents || self.has_ranks())
        {
            notices.tell("unseen-ranks", || format!("No MPI rank that {launcher} started could be seen. {REMEDY}"));
        }
    }
}

impl Job {
    /// Looks into the processes whose roles are in doubt, and marks every thread with that of its process.
    pub(super) fn assign_roles(&mut self, now: Duration) {
        let is_due = |role: Role| role.next_look.is_some_and(|(at, _)| at <= now);
        let due = self.processes.iter().filter(|(_, process)| process.threads > 0 && is_due(process.role));
        let mut due: Vec<_> = due.map(|(&pid, process)| (process.id, pid)).collect();
        // Parents go first, since a rank's parent may be a script that is itself the rank.
        due.sort_unstable();
        for (_, pid) in due {
            self.look_into(pid, now);
        }
        if self.world.launcher.is_none() {
            let launcher = self.processes.values().find(|process| process.role.is_launcher);
            self.world.launcher = launcher.map(|process| (process.name.clone(), now));
        }
        for task in self.tasks.values_mut() {
            if let Some(process) = self.processes.get(&task.thread.pid) {
                process.role.mark(&mut task.thread);
            }
        }
    }

    fn look_into(&mut self, pid: u32, now: Duration) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        let environment = proc::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        let claim = Claim::find(&environment, &self.world.own_environment);
        let role = &mut process.role;
        let pause = role.next_look.take().map_or(FIRST_PAUSE, |(_, pause)| pause);
        match claim {
            Some(_) if is_stand_in(pid, &process.name) => (role.rank, role.is_launcher) = (None, true),
            Some(claim) if claim.is_sure || self.world.serves_ranks || uses_mpi(pid) => {
                role.rank = Some(claim.rank);
                self.world.admit(claim, now);
                let parent = process.parent.filter(|_| claim.is_sure);
                let starter = self.processes.values_mut().find(|other| Some(other.id) == parent);
                if let Some(starter) = starter.filter(|starter| starter.role.rank.is_none()) {
                    starter.role.is_launcher = true;
                }
            }
            None if !environment.is_empty() => {}
            // The library may be loaded later, and in the middle of an exec there is no environment.
            _ => role.next_look = Some((now + pause, pause * 2)),
        }
    }
}

fn uses_mpi(pid: u32) -> bool {
    let maps = proc::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    proc::code_mappings(&maps).any(|mapping| whyslow_symbols::is_mpi_interface(&mapping.path.to_string_lossy()))
}

/// Whether it is `whyslow agent`, or one of its helpers.
fn is_stand_in(pid: u32, name: &str) -> bool {
    let program = |process: &str| std::fs::read_link(format!("/proc/{process}/exe")).ok();
    let words = proc::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    words.split(|&byte| byte == 0).nth(1) == Some(b"agent")
        && (name.starts_with("whyslow") || program(&pid.to_string()) == program("self"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claim(environment: &str, inherited: &str) -> Option<(u32, Option<u32>, bool)> {
        let [environment, inherited] = [environment, inherited].map(|text| text.replace(' ', "\0"));
        Claim::find(environment.as_bytes(), inherited.as_bytes()).map(|claim| (claim.rank, claim.size, claim.is_sure))
    }

    #[test]
    fn only_a_launcher_in_the_job_is_believed_at_once() {
        assert_eq!(claim("SLURM_PROCID=0 PMI_RANK=3 PMI_SIZE=8", "SLURM_PROCID=0"), Some((3, Some(8), true)));
        assert_eq!(claim("PMI_RANK=3 PMI_SIZE=8", "PMI_RANK=3 PMI_SIZE=8"), Some((3, Some(8), false)));
        assert_eq!(claim("SLURM_PROCID=2", ""), Some((2, None, false)));
        assert_eq!(claim("PMI_RANK=-1 XPMI_RANK=1 PMI_RANKS=2 PMIX_RANK=", ""), None);
    }

    #[test]
    fn a_remote_shell_is_a_launcher_only_below_one() {
        let mpirun = Role::default().running("mpirun.openmpi");
        assert!(mpirun.is_launcher && mpirun.running("ssh").is_launcher);
        assert!(!mpirun.running("app").is_launcher && !Role::default().running("ssh").is_launcher);
    }

    #[test]
    fn a_damaged_environment_is_never_a_panic() {
        whyslow_fuzzing::fuzz(&[b"PMI_RANK=3\0PMI_SIZE=8\0"], |text| Claim::find(text, b"").is_some());
    }
}
