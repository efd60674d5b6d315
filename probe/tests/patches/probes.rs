//! Probes for one module, gathered and then inserted together. They go by the order that they were added in.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use whyslow_patch::Plan;
use whyslow_probe::{Action, Place, ProbeId, Process, Refusal, Timing, Value};
use whyslow_structure::{Flow, Program, Routine};

use crate::job::Job;

pub(crate) fn counting() -> Action {
    Action::default()
}

pub(crate) fn timing() -> Action {
    Action { times: true, ..counting() }
}

pub(crate) fn once(action: Action) -> Action {
    Action { is_armed: true, ..action }
}

pub(crate) struct Probes {
    pub(crate) program: Program,
    path: PathBuf,
    wanted: Vec<(u64, Place, Action)>,
    process: Option<Process>,
    ids: Vec<ProbeId>,
}

impl Probes {
    pub(crate) fn of(path: &Path) -> Self {
        let (program, path) = (Program::open(path).unwrap(), path.canonicalize().unwrap());
        Self { program, path, wanted: Vec::new(), process: None, ids: Vec::new() }
    }

    fn routine(&self, name: &str) -> &Routine {
        self.program.matching(name)[0]
    }

    pub(crate) fn flow(&self, name: &str) -> Arc<Flow> {
        self.program.flow(self.routine(name)).unwrap()
    }

    pub(crate) fn plan(&self, name: &str, probes: &[(Place, Action)]) -> Result<Plan, Refusal> {
        Plan::new(&self.program, self.routine(name), probes)
    }

    pub(crate) fn logging_variable(&self, name: &str) -> Action {
        let variable = self.program.variable(name).unwrap();
        Action { logs: vec![Value::Variable { address: variable.address, size: variable.size as u8 }], ..counting() }
    }

    pub(crate) fn add(&mut self, name: &str, place: Place, action: Action) -> usize {
        self.add_to(self.routine(name).range.start, place, action)
    }

    pub(crate) fn add_to(&mut self, function: u64, place: Place, action: Action) -> usize {
        self.wanted.push((function, place, action));
        self.wanted.len() - 1
    }

    /// All must go in. Each is armed.
    pub(crate) fn insert(&mut self, job: &Job) {
        let process = self.process.insert(Process::attach(job.child.id()).unwrap());
        let module = process.modules().unwrap().into_iter().find(|module| module.path() == self.path).unwrap();
        let wanted =
            self.wanted.iter().map(|(function, place, action)| (module.point(*function, *place), action.clone()));
        let outcomes = process.insert_all(&wanted.collect::<Vec<_>>()).unwrap();
        self.ids = outcomes.into_iter().map(Result::unwrap).collect();
        self.ids.iter().for_each(|id| process.arm(*id));
    }

    pub(crate) fn remove(&mut self) {
        self.process.as_mut().unwrap().remove_all(&self.ids).unwrap();
    }

    pub(crate) fn hits(&self, probe: usize) -> u64 {
        self.process.as_ref().unwrap().read(self.ids[probe]).hits
    }

    /// Also checks that the figures agree with each other.
    pub(crate) fn timed_calls(&self, probe: usize) -> u64 {
        let Timing { calls, sum, squares, min, max, histogram } =
            self.process.as_ref().unwrap().read(self.ids[probe]).timing;
        assert!((min * calls..=max * calls).contains(&sum));
        assert!(u128::from(sum).pow(2) <= squares * u128::from(calls) && squares <= u128::from(sum) * u128::from(max));
        let longest = histogram.iter().rposition(|calls| *calls > 0);
        assert_eq!(longest, (calls > 0).then(|| max.max(1).ilog2() as usize));
        calls
    }

    /// The values of each entry, and how many entries were lost.
    pub(crate) fn log(&mut self, probe: usize) -> (Vec<Vec<Option<u64>>>, u64) {
        let log = self.process.as_mut().unwrap().log(self.ids[probe]);
        (log.entries.into_iter().map(|entry| entry.values).collect(), log.lost)
    }
}
