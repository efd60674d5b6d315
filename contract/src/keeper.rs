//! Judges the rules at each reading, says what is to be done, and keeps the record.

use std::collections::BTreeMap;

use whyslow_consultant::Reading;
use whyslow_store::{ActionRecord, Conduct, RuleRecord, SensorChange};

use crate::condition::{Degree, UNKNOWN};
use crate::sensor::{Sensor, unit_of};
use crate::{Action, Contract, Rule};

/// Of a longer record, the first half and the latest are kept.
const MOST_ACTIONS: usize = 256;
const MOST_SPANS: usize = 64;

/// Something to be done now. Its outcome goes to [`Keeper::record`].
#[derive(Clone, Debug, PartialEq)]
pub struct Deed {
    pub action: Action,
    /// A pattern for the processes to act on.
    pub process: Option<String>,
    /// With no outcome yet.
    pub record: ActionRecord,
}

/// What came of a deed, in words.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Done(String),
    /// The job was already as the deed would have made it.
    Needless(String),
    Failed(String),
}

/// A violation has begun, or has ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Turn {
    pub rule: String,
    pub is_violated: bool,
    pub degree: f64,
}

#[derive(Default)]
struct Standing {
    is_violated: bool,
    acted_at_s: Option<f64>,
    has_failed_the_run: bool,
    /// The latest, by actuator. One that changes nothing is not recorded twice running.
    outcomes: BTreeMap<String, String>,
}

pub struct Keeper {
    contract: Contract,
    standings: Vec<Standing>,
    has_read: Vec<bool>,
    turns: Vec<Turn>,
    conduct: Conduct,
}

impl Keeper {
    pub fn new(contract: Contract, dry_run: bool) -> Self {
        let record =
            |rule: &Rule| RuleRecord { name: rule.name.clone(), when: rule.when.clone(), ..RuleRecord::default() };
        Self {
            standings: contract.rules.iter().map(|_| Standing::default()).collect(),
            has_read: vec![false; contract.sensors.len()],
            turns: Vec::new(),
            conduct: Conduct { dry_run, rules: contract.rules.iter().map(record).collect(), ..Conduct::default() },
            contract,
        }
    }

    pub fn conduct(&self) -> &Conduct {
        &self.conduct
    }

    pub fn take_turns(&mut self) -> Vec<Turn> {
        std::mem::take(&mut self.turns)
    }

    /// `readings` has an entry for each gauge.
    pub fn judge(&mut self, now_s: f64, readings: &[Option<Reading>]) -> Vec<Deed> {
        self.has_read.iter_mut().zip(readings).for_each(|(has_read, reading)| *has_read |= reading.is_some());
        let degrees = self.contract.sensors.iter().zip(readings).map(|(sensor, reading)| sensor.degree(*reading));
        let likeliest = |(sensor, reading): (&Sensor, &Option<Reading>)| {
            sensor.degree(reading.map(|it| Reading::exactly(it.value)))
        };
        let likeliest = Vec::from_iter(self.contract.sensors.iter().zip(readings).map(likeliest));
        let (degrees, mut deeds): (Vec<Degree>, _) = (degrees.collect(), Vec::new());
        for index in 0..self.contract.rules.len() {
            let degree = self.contract.rules[index].condition.degree(&degrees);
            let is_fine = self.contract.rules[index].condition.degree(&likeliest)[1] == 0.0;
            let is_due = self.follow(index, degree, is_fine, now_s);
            self.note_aftermath(index, is_due, now_s, readings);
            if is_due {
                deeds.extend(self.deeds(index, degree[0], now_s, readings));
            }
        }
        deeds
    }

    /// A violation begins at the trigger and lasts until all is fine, so it does not flap. Says whether to act.
    fn follow(&mut self, index: usize, degree @ [least, _]: Degree, is_fine: bool, now_s: f64) -> bool {
        let (rule, standing) = (&self.contract.rules[index], &mut self.standings[index]);
        let record = &mut self.conduct.rules[index];
        if degree != UNKNOWN {
            record.highest_degree = Some(record.highest_degree.map_or(least, |highest| highest.max(least)));
        }
        let is_violated = if standing.is_violated { !is_fine } else { least >= rule.trigger };
        if std::mem::replace(&mut standing.is_violated, is_violated) != is_violated {
            self.turns.push(Turn { rule: rule.name.clone(), is_violated, degree: least });
            standing.outcomes.clear();
            if is_violated && record.violated.len() < MOST_SPANS {
                record.violated.push([now_s; 2]);
            }
        }
        if let Some([_, end_s]) = record.violated.last_mut().filter(|_| is_violated && degree != UNKNOWN) {
            *end_s = now_s;
        }
        let has_cooled = standing.acted_at_s.is_none_or(|at_s| now_s - at_s >= rule.cooldown_s);
        is_violated && least > 0.0 && has_cooled
    }

    /// Gives the rule's last actions their sensors' values, once those no longer hold time from before them.
    fn note_aftermath(&mut self, index: usize, is_last_chance: bool, now_s: f64, readings: &[Option<Reading>]) {
        let (rule, Some(at_s)) = (&self.contract.rules[index], self.standings[index].acted_at_s) else { return };
        let sensors = rule.condition.sensors();
        let recent = self.conduct.actions.iter_mut().rev().take_while(|action| action.at_s >= at_s);
        for action in recent.filter(|action| action.rule == rule.name && now_s > at_s) {
            for (change, &sensor) in action.sensors.iter_mut().zip(&sensors) {
                if is_last_chance || now_s - at_s >= self.contract.sensors[sensor].gauge.window_s {
                    change.after = change.after.or(readings[sensor].map(|reading| reading.value));
                }
            }
        }
    }

    fn deeds(&mut self, index: usize, degree: f64, at_s: f64, readings: &[Option<Reading>]) -> Vec<Deed> {
        let (rule, standing) = (&self.contract.rules[index], &mut self.standings[index]);
        standing.acted_at_s = Some(at_s);
        let has_failed = std::mem::replace(&mut standing.has_failed_the_run, true);
        let change = |index: usize| {
            let (sensor, before) = (&self.contract.sensors[index], readings[index].map(|reading| reading.value));
            SensorChange { name: sensor.name.clone(), unit: unit_of(&sensor.gauge.subject), before, after: None }
        };
        let sensors = rule.condition.sensors().into_iter().map(change).collect();
        let record = ActionRecord { at_s, rule: rule.name.clone(), degree, sensors, ..ActionRecord::default() };
        let deed = |action: &Action| Deed {
            action: action.clone(),
            process: rule.process.clone(),
            record: ActionRecord { actuator: action.actuator().into(), ..record.clone() },
        };
        rule.actions.iter().filter(|action| !(has_failed && matches!(action, Action::Fail(_)))).map(deed).collect()
    }

    /// Returns the record, unless it is no news.
    pub fn record(&mut self, Deed { action, record, .. }: Deed, outcome: Outcome) -> Option<ActionRecord> {
        let index = self.contract.rules.iter().position(|rule| rule.name == record.rule)?;
        let (is_done, failed) = (matches!(outcome, Outcome::Done(_)), matches!(outcome, Outcome::Failed(_)));
        let outcome = match outcome {
            Outcome::Done(what) | Outcome::Needless(what) => what,
            Outcome::Failed(why) => format!("could not {}: {why}", action.intent()),
        };
        let last = self.standings[index].outcomes.insert(record.actuator.clone(), outcome.clone());
        if !is_done && last.as_ref() == Some(&outcome) {
            return None;
        }
        let record = ActionRecord { outcome, failed, ..record };
        if let (Action::Fail(status), false) = (action, self.conduct.dry_run) {
            self.conduct.status.get_or_insert(status);
        }
        let actions = &mut self.conduct.actions;
        if actions.len() == MOST_ACTIONS {
            actions.remove(MOST_ACTIONS / 2);
            self.conduct.missing_actions += 1;
        }
        actions.insert(actions.partition_point(|earlier| earlier.at_s <= record.at_s), record.clone());
        Some(record)
    }

    /// Completes the record. `has_matched` says, of a gauge, whether anything was ever in its focus.
    pub fn close(&mut self, now_s: f64, readings: &[Option<Reading>], has_matched: impl Fn(usize) -> bool) {
        (0..self.standings.len()).for_each(|index| self.note_aftermath(index, true, now_s, readings));
        let doubt = |(index, name): (usize, &String)| match (self.has_read[index], has_matched(index)) {
            (false, _) => Some(format!("The sensor {name} never had a reading, so no rule could rest on it.")),
            (true, false) => Some(format!("No sample was in the focus of the sensor {name}; check its patterns.")),
            (true, true) => None,
        };
        let names = self.contract.sensors.iter().map(|sensor| &sensor.name);
        self.conduct.doubts = names.enumerate().filter_map(doubt).collect();
    }
}
