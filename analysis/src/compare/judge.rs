//! Tells change from noise.

use std::collections::BTreeMap;

use whyslow_consultant::Finding;
use whyslow_metrics::{Function, Metric};
use whyslow_store::Ending;

use super::side::{Part, Row, Side, ratio};
use super::subject::{Code, Measure, Subject, shared_module};
use super::{Basis, Change, Difference, Doubt};

/// Many costs are compared at once, and samples weigh unequally.
const STANDARD_ERRORS: f64 = 4.0;
/// Start-up and the kernel's ticks make differences as large as this.
const LEAST_S: f64 = 0.03;
/// A smaller difference than this part of the run is not worth a word.
const LEAST_SHARE: f64 = 0.01;
/// A cost is gone when no more than this part of it is left.
const REMNANT: f64 = 0.25;
/// With a doubt of more than this part of the cost, "unchanged" would claim too much.
const VAGUE_PART: f64 = 0.5;
/// A stripped function that vanished may be any new one of this part of its size.
const STRIPPED_PART: f64 = 0.02;

pub(super) struct Judge<'s, 'a> {
    sides: &'s [Side<'a>; 2],
    pub(super) whole_jobs: bool,
    pub(super) basis: Basis,
    pub(super) noise: f64,
    /// What turns each side's seconds into the unit of the basis.
    scales: [f64; 2],
}

/// How much more a function, module or process costs on the later side, in the unit of the basis.
pub(super) struct Growth<'a> {
    pub(super) name: &'a str,
    pub(super) module: &'a str,
    pub(super) growth: f64,
}

impl<'s, 'a> Judge<'s, 'a> {
    pub(super) fn new(sides: &'s [Side<'a>; 2], noise: f64) -> Self {
        let [before, after] = sides;
        let whole_jobs = sides.iter().all(|side| side.is_whole_job() && side.duration_s > 0.0)
            && before.run.info.ending == after.run.info.ending
            && !matches!(before.run.info.ending, Some(Ending::Signalled(_)));
        let basis = if whole_jobs || before.part.is_task() { Basis::Seconds } else { Basis::Share };
        let scales = sides.each_ref().map(|it| if basis == Basis::Share { ratio(1.0, it.duration_s) } else { 1.0 });
        // Shared caches and cores slow down even the time on a processor.
        let load = (4.0 * before.machine_share().max(after.machine_share())).min(1.0);
        Self { sides, whole_jobs, basis, noise: noise * (1.0 + load), scales }
    }

    pub(super) fn elapsed(&self) -> Difference {
        let [before, after] = self.sides;
        let margin = (self.noise * before.duration_s.max(after.duration_s)).max(LEAST_S);
        let [before_s, after_s] = [before, after].map(|side| side.duration_s - side.machine_s);
        let net = before_s - after_s;
        let (change, doubt) = if !self.whole_jobs {
            (Change::CannotTell, Some(Doubt::Partial))
        } else if before_s - after.duration_s > margin {
            (Change::Better, None)
        } else if after_s - before.duration_s > margin {
            (Change::Worse, None)
        } else if (before.duration_s - after.duration_s).abs() <= margin {
            // Load can hide a change as well as feign one.
            if net.abs() <= margin { (Change::Unchanged, None) } else { (Change::CannotTell, Some(Doubt::BusyMachine)) }
        } else {
            // With both sides' losses taken out, a change must be the plainer the more their loads differ.
            let slack = (self.noise + (before.machine_share() - after.machine_share()).abs()) * before_s.max(after_s);
            match (net.abs() > slack, net > 0.0, before.duration_s > after.duration_s) {
                (true, true, true) => (Change::Better, None),
                (true, false, false) => (Change::Worse, None),
                _ => (Change::CannotTell, Some(Doubt::BusyMachine)),
            }
        };
        Difference { change, doubt, seconds: [before, after].map(|it| Some(it.duration_s)), shares: [None; 2], margin }
    }

    pub(super) fn finding(
        &self,
        subject: &Subject,
        all: &[&Subject],
        finding: &Finding,
        listed: [bool; 2],
    ) -> Difference {
        let narrower: Vec<&Subject> =
            all.iter().copied().filter(|it| it.specificity() > subject.specificity()).collect();
        let (whole, rest) = (subject.measure(self.sides, &[]), subject.measure(self.sides, &narrower));
        // Where next to nothing is left, the sides have only named one cost in two ways.
        let owner = usize::from(!listed[0]);
        let measures = if rest[owner].seen_s >= REMNANT * whole[owner].seen_s { rest } else { whole };
        let blind = [0, 1].map(|side| self.sides[side].blindness(finding).filter(|_| !listed[side]));
        let mut difference = self.weigh(subject, measures, blind, f64::from(finding.threads));

        let most_s = |side: usize| measures[side].seen_s + measures[side].unseen_s;
        let is_gone = |side: usize| !listed[side] && most_s(side) <= REMNANT * measures[1 - side].seen_s;
        difference.change = match difference.change {
            Change::Better if is_gone(1) => Change::Fixed,
            Change::Worse if is_gone(0) => Change::New,
            change => change,
        };
        difference
    }

    pub(super) fn function(&self, subject: &Subject) -> Difference {
        let difference = self.weigh(subject, subject.measure(self.sides, &[]), [None; 2], 1.0);
        // How many threads bear it is not known, so beside a finding's share its own would mislead.
        if self.basis == Basis::Seconds { Difference { shares: [None; 2], ..difference } } else { difference }
    }

    fn weigh(&self, subject: &Subject, measures: [Measure; 2], blind: [Option<Doubt>; 2], threads: f64) -> Difference {
        let (sides, scales) = (self.sides, self.scales);
        let seen = [0, 1].map(|side| measures[side].seen_s * scales[side]);
        let (low, high) = if seen[0] < seen[1] { (0, 1) } else { (1, 0) };
        let margin = self.margin(subject, measures, seen[high]);
        let gap = seen[high] - seen[low];
        let threads = if sides[0].part.is_task() { 1.0 } else { threads.max(1.0) };
        let unseen = [0, 1].map(|side| measures[side].unseen_s * scales[side]);

        let mut blind = [0, 1].map(|side| sides[side].is_too_short().then_some(Doubt::TooShort).or(blind[side]));
        for side in [0, 1] {
            let is_mostly_unseen = unseen[side] > seen[side].max(VAGUE_PART * seen[high]).max(margin);
            blind[side] = blind[side].or(is_mostly_unseen.then_some(Doubt::NoStacks));
        }
        if gap > margin && sides[0].part == Part::Whole {
            blind[low] = blind[low].or_else(|| self.renaming(subject, low, seen));
        }
        let doubt = blind[0].or(blind[1]).or_else(|| {
            if gap <= margin && self.load_hides_change(subject, seen, margin) {
                Some(Doubt::BusyMachine)
            } else if gap <= margin {
                (margin > VAGUE_PART * seen[high] && gap > self.noise * seen[high]).then_some(Doubt::FewSamples)
            } else if gap <= margin + unseen[low] {
                Some(Doubt::NoStacks)
            } else {
                let calm = (seen[high] - self.load(subject, low, seen, threads)).max(0.0);
                (calm - seen[low] - unseen[low] <= margin * calm / seen[high]).then_some(Doubt::BusyMachine)
            }
        });
        let change = match (self.whole_jobs, low) {
            _ if doubt.is_some() => Change::CannotTell,
            _ if gap <= margin => Change::Unchanged,
            (true, 1) => Change::Better,
            (true, _) => Change::Worse,
            (false, 1) => Change::Less,
            (false, _) => Change::More,
        };

        let seconds = [0, 1].map(|side| blind[side].is_none().then_some(measures[side].seen_s));
        let busy = [0, 1].map(|side| ratio(measures[side].seen_s, sides[side].duration_s));
        let threads = threads.max((busy[0].max(busy[1]) - LEAST_SHARE).ceil());
        let shares = [0, 1].map(|side| seconds[side].map(|_| (busy[side] / threads).min(1.0)));
        let margin = if self.basis == Basis::Share { margin / threads } else { margin };
        Difference { change, doubt, seconds, shares, margin }
    }

    fn margin(&self, subject: &Subject, measures: [Measure; 2], larger: f64) -> f64 {
        let [before, after] = [0, 1].map(|side| measures[side].error_s * self.scales[side]);
        // Devices, peers, the kernel and races between threads vary more than computing does.
        let is_steady = matches!(subject.metric, Metric::UserTime | Metric::SleepTime);
        let variation = self.noise * larger * if is_steady { 1.0 } else { 2.0 };
        let least = |side: usize| LEAST_S.max(LEAST_SHARE * self.sides[side].duration_s) * self.scales[side];
        (STANDARD_ERRORS * before.hypot(after)).hypot(variation).max(least(0)).max(least(1))
    }

    /// How much of the gap the machine's other work could have made.
    fn load(&self, subject: &Subject, low: usize, seen: [f64; 2], threads: f64) -> f64 {
        let (lesser, greater) = (&self.sides[low], &self.sides[1 - low]);
        let excess = lesser.machine_s * self.scales[low] - greater.machine_s * self.scales[1 - low];
        let (stretched, squeezed) = (seen[1 - low] * greater.machine_share(), excess.max(0.0) * threads);
        match subject.metric {
            Metric::ProcessorWait | Metric::ThrottledTime => f64::INFINITY,
            // A wait grows while whoever is waited for has no processor, and shrinks while the waiter has none.
            _ if subject.is_wait() && subject.metric != Metric::SleepTime => {
                stretched + squeezed.min(seen[1 - low] * lesser.machine_share())
            }
            _ if self.basis == Basis::Share => {
                seen[1 - low] * (lesser.machine_share() - greater.machine_share()).max(0.0)
            }
            _ => 0.0,
        }
    }

    /// Whether shares that agree would differ, were they of the time that the machine left to each side.
    fn load_hides_change(&self, subject: &Subject, seen: [f64; 2], margin: f64) -> bool {
        let left = self.sides.each_ref().map(|side| 1.0 - side.machine_share());
        self.basis == Basis::Share
            && !matches!(subject.metric, Metric::ProcessorWait | Metric::ThrottledTime)
            && (ratio(seen[0], left[0]) - ratio(seen[1], left[1])).abs() * left[0].min(left[1]) > margin
    }

    /// Whether the time that side `low` lacks may only go by another name there.
    fn renaming(&self, subject: &Subject, low: usize, seen: [f64; 2]) -> Option<Doubt> {
        let name = match (subject.code, subject.process) {
            (Code::Function(name, _) | Code::Under(name) | Code::Module(name), _) | (_, Some(name)) => name,
            _ => return None,
        };
        let gap = seen[1 - low] - seen[low];
        let mut rivals = self.growths(subject);
        rivals.retain(|rival| rival.name != name);
        let gained = |rival: &Growth| if low == 1 { rival.growth } else { -rival.growth };
        let is_absent = seen[low] <= STRIPPED_PART * gap;
        let is_stripped = !Function::is_symbol(name);
        let nameless = rivals.iter().filter(|rival| is_stripped || !Function::is_symbol(rival.name));
        let nameless: f64 = nameless.map(gained).filter(|gain| *gain > STRIPPED_PART * gap).sum();
        if nameless > if is_stripped && is_absent { 0.0 } else { VAGUE_PART * gap } {
            return Some(Doubt::Stripped);
        }
        let has_moved = match subject.code {
            // A caller that was renamed or inlined leaves its callees' time where it was.
            Code::Under(_) => -rivals.iter().map(gained).sum::<f64>() < REMNANT * gap,
            _ => rivals.iter().any(|rival| (gained(rival) - gap).abs() < REMNANT * gap.max(gained(rival))),
        };
        (self.whole_jobs && is_absent && has_moved).then_some(Doubt::Moved)
    }

    /// The subject's kind of time in every place of the same sort as its own.
    pub(super) fn growths(&self, subject: &Subject) -> Vec<Growth<'a>> {
        let place = |row: &Row<'a>| match (subject.code, subject.process) {
            (Code::Module(_), _) => row.own.map(|(_, module)| (module, module)),
            (_, Some(_)) => Some((row.process, "")),
            _ => row.own,
        };
        let mut growths = BTreeMap::new();
        for (side, factor) in self.sides.iter().zip([-self.scales[0], self.scales[1]]) {
            for row in side.rows.iter().filter(|row| subject.includes(row.raw.state)) {
                let Some((name, module)) = place(row) else { continue };
                let key = (name, shared_module(module, self.sides));
                growths.entry(key).or_insert(Growth { name, module, growth: 0.0 }).growth +=
                    factor * subject.time_s(row);
            }
        }
        growths.into_values().collect()
    }
}
