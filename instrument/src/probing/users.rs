//! The user's probes: their sites in each file that the job loads, when they fire, and what they saw.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use whyslow_metrics::{Firing, Limit, Point, Probe, ProbeId, ProbeReport, ProbeSite};
use whyslow_structure::Program;

use super::family::Family;
use super::patches::Patches;
use super::problems::Problems;
use super::tally::{Tally, blank_report};
use super::values::Column;
use super::variables::Watched;
use super::{News, aims, explain};
use crate::Selection;
use crate::agent::clock;

const MOST_SITES: usize = 8192;
/// A job often starts as a shell or a loader, so a name is not called unknown at once.
const NAME_PATIENCE: Duration = Duration::from_secs(1);
/// Between readings of a variable that is always read, or has yet to be read once.
const READING_PERIOD: Duration = Duration::from_millis(100);
const SHORTEST_PERIOD: Duration = Duration::from_millis(1);
/// Of the time for which there were probes.
const NOTICEABLE_COST: f64 = 0.02;

struct Entry {
    probe: Probe,
    added: Duration,
    /// How many of the family's programs it has been looked for in, and how many a failure was explained by.
    searched: usize,
    explained: usize,
    has_matched: bool,
    tallies: Vec<Tally>,
    variables: Vec<Watched>,
    next_firing: Duration,
    /// Why its counts may fall short.
    shortfall: Option<String>,
}

pub(super) struct Users {
    entries: BTreeMap<ProbeId, Entry>,
    selection: Option<Arc<Selection>>,
    problems: Problems,
    origin: Duration,
    reports: BTreeMap<ProbeSite, ProbeReport>,
    cost_s: f64,
    told_cost_s: f64,
}

impl Users {
    pub(super) fn new(selection: Option<Arc<Selection>>, origin: Duration) -> Self {
        let (entries, problems, reports) = Default::default();
        Self { entries, selection, problems, origin, reports, cost_s: 0.0, told_cost_s: 0.0 }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(super) fn needs_patches(&self) -> bool {
        self.entries.values().any(|entry| !matches!(entry.probe.point, Point::Variable(_)))
    }

    /// Says whether any probe is new. Those that are no longer wanted come out at once.
    pub(super) fn want(&mut self, probes: &BTreeMap<ProbeId, Probe>, family: &Family, patches: &mut Patches) -> bool {
        let unwanted: Vec<_> = self.entries.keys().copied().filter(|id| !probes.contains_key(id)).collect();
        let tallies = unwanted.iter().flat_map(|id| &self.entries[id].tallies);
        let sites: Vec<_> = tallies.map(|tally| tally.id).collect();
        if !sites.is_empty() {
            sites.iter().for_each(|&site| patches.retire(site));
            patches.reconcile(family);
        }
        for id in unwanted {
            self.explain(id, family);
            self.gather(id, patches);
            self.entries.remove(&id);
            self.problems.forget(id);
        }
        sites.into_iter().for_each(|site| patches.forget(site));
        let known = self.entries.len();
        for (&id, probe) in probes {
            self.entries.entry(id).or_insert_with(|| Entry::new(probe.clone()));
        }
        self.entries.len() > known
    }

    /// Looks for each probe in the files that are new to it.
    pub(super) fn search(&mut self, family: &Family, patches: &mut Patches) {
        let mut sites: usize = self.entries.values().map(|entry| entry.tallies.len()).sum();
        for (&id, entry) in &mut self.entries {
            for program in &family.programs[std::mem::replace(&mut entry.searched, family.programs.len())..] {
                entry.find_variable(id, program, &mut self.problems);
                for aim in aims::aims(&entry.probe, program, self.selection.as_deref()) {
                    let name = &aim.routine.name;
                    entry.has_matched = true;
                    let spots =
                        aim.spots.inspect_err(|why| self.problems.set(id, Some(name), Some(refusal(name, why))));
                    for spot in spots.into_iter().flatten() {
                        if sites == MOST_SITES {
                            entry.shortfall =
                                Some(format!("Only {MOST_SITES} places can be probed; use a narrower name."));
                            break;
                        }
                        sites += 1;
                        let site = ProbeSite { detail: spot.detail, ..site(id, name, program) };
                        let is_timed = spot.action.times;
                        let place = patches.add(program, aim.routine, spot.place, spot.action);
                        patches.arm(place);
                        entry.tallies.push(Tally::new(place, site, is_timed, spot.columns));
                    }
                }
            }
        }
    }

    /// For code that ran before its probes were in. It concerns the probes that have sites in one of `programs`.
    pub(super) fn note_late_start(&mut self, programs: &[Arc<Program>]) {
        let at_s = clock::now().saturating_sub(self.origin).as_secs_f64();
        for entry in self.entries.values_mut() {
            let is_late = |tally: &&Tally| programs.iter().any(|program| program.module().path() == tally.site.module);
            if let Some(Tally { site, .. }) = entry.tallies.iter().find(is_late) {
                let module = &site.module;
                entry.shortfall = Some(format!(
                    "{module} was running before it could be probed, as when a static program starts it, so counts \
                     hold only from {at_s:.2} s."
                ));
            }
        }
    }

    pub(super) fn note_shortfall(&mut self, sentence: &str) {
        let patched = self.entries.values_mut().filter(|entry| !matches!(entry.probe.point, Point::Variable(_)));
        patched.for_each(|entry| _ = entry.shortfall.get_or_insert_with(|| sentence.into()));
    }

    pub(super) fn due(&self) -> Duration {
        self.entries.values().map(|entry| entry.next_firing).min().unwrap_or(Duration::MAX)
    }

    pub(super) fn fire(&mut self, family: &Family, patches: &mut Patches) {
        let now = clock::now();
        for entry in self.entries.values_mut().filter(|entry| entry.next_firing <= now) {
            let is_once = entry.probe.firing == Firing::Once;
            let unread = entry.variables.iter_mut().filter(|variable| !(is_once && variable.has_been_read));
            unread.for_each(|variable| variable.read(family, now.saturating_sub(self.origin).as_secs_f64()));
            entry.tallies.iter().for_each(|tally| patches.arm(tally.id));
            let period = if entry.variables.iter().any(|variable| variable.has_been_read) || !entry.tallies.is_empty() {
                entry.period()
            } else {
                entry.period().min(READING_PERIOD)
            };
            let on_time = entry.next_firing.saturating_add(period);
            entry.next_firing = if on_time > now { on_time } else { now.saturating_add(period) };
        }
    }

    pub(super) fn report(&mut self, family: &Family, patches: &mut Patches, news: &mut News) {
        for id in self.entries.keys().copied().collect::<Vec<_>>() {
            if self.entries[&id].has_matched || clock::now() > self.entries[&id].added + NAME_PATIENCE {
                self.explain(id, family);
            }
            self.gather(id, patches);
        }
        news.probes.extend(std::mem::take(&mut self.reports).into_values());
        news.problems.extend(self.problems.take_fresh());
        let elapsed_s = clock::now().saturating_sub(self.origin).as_secs_f64();
        if self.cost_s > NOTICEABLE_COST * elapsed_s && self.cost_s > 1.05 * self.told_cost_s {
            self.told_cost_s = self.cost_s;
            let sentence = format!(
                "The probes slowed the job by about {:.2} s of processor time, which is spread over the shares of its \
                 computing; @entry costs a tenth as much as timing, and a function that is called less often costs less.",
                self.cost_s
            );
            news.limits.push(Limit { topic: "cost of probes".into(), sentence });
        }
    }

    /// Sets the problem of the probe as a whole.
    fn explain(&mut self, id: ProbeId, family: &Family) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        if entry.has_matched {
            self.problems.set(id, None, entry.shortfall.clone());
        } else if std::mem::replace(&mut entry.explained, family.programs.len()) != family.programs.len() {
            let programs: Vec<_> = family.programs.iter().map(Arc::as_ref).collect();
            let reason = explain::no_match(&entry.probe, &programs, self.selection.is_some());
            let sentences: Vec<_> = [reason].into_iter().chain(entry.shortfall.clone()).collect();
            self.problems.set(id, None, Some(sentences.join(" ")));
        }
    }

    fn gather(&mut self, id: ProbeId, patches: &mut Patches) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        for tally in &mut entry.tallies {
            let name = &tally.site.name;
            let untimed =
                || Some(format!("Calls of {name} are counted but not timed: {}.", patches.untimed(tally.id)?));
            if let Some(problem) = patches.failure(tally.id).map(|why| refusal(name, &why)).or_else(untimed) {
                self.problems.set(id, Some(name), Some(problem));
            }
            if patches.has_been_in(tally.id) {
                let report =
                    self.reports.entry(tally.site.clone()).or_insert_with_key(|site| blank_report(site.clone()));
                self.cost_s += tally.add_to(report, patches);
            }
        }
        let readings = entry.variables.iter_mut().map(Watched::report);
        self.reports.extend(readings.map(|report| (report.site.clone(), report)));
    }
}

impl Entry {
    fn new(probe: Probe) -> Self {
        let (tallies, variables, shortfall) = Default::default();
        let (added, next_firing) = (clock::now(), Duration::ZERO);
        let (searched, explained, has_matched) = (0, usize::MAX, false);
        let mut entry =
            Self { probe, added, searched, explained, has_matched, tallies, variables, next_firing, shortfall };
        entry.next_firing = added.saturating_add(entry.period());
        entry
    }

    fn period(&self) -> Duration {
        match (self.probe.firing, &self.probe.point) {
            (Firing::Every(period), _) => period.max(SHORTEST_PERIOD),
            (Firing::Always, Point::Variable(_)) => READING_PERIOD,
            _ => Duration::MAX,
        }
    }

    fn find_variable(&mut self, id: ProbeId, program: &Arc<Program>, problems: &mut Problems) {
        let (Point::Variable(format), name) = (&self.probe.point, &self.probe.name) else { return };
        let Some(variable) = aims::is_meant_for(&self.probe, program).then(|| program.variable(name)).flatten() else {
            return;
        };
        self.has_matched = true;
        match Column::of_variable(name, *format, variable.size) {
            Ok(column) => {
                self.variables.push(Watched::new(site(id, name, program), program.clone(), variable.address, column));
                self.next_firing = clock::now();
            }
            Err(why) => problems.set(id, Some(name), Some(format!("The variable cannot be read: {why}."))),
        }
    }
}

fn site(probe: ProbeId, name: &str, program: &Program) -> ProbeSite {
    ProbeSite { probe, name: name.into(), module: program.module().path().into(), detail: None }
}

fn refusal(name: &str, why: &str) -> String {
    format!("{name} cannot be probed: {why}.")
}
