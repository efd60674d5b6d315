//! Contracts: what a user wants of a job, and what to do when it falls short. This crate decides, and does nothing.
//!
//! Internal to whyslow: no part of this crate is a stable interface.
#![forbid(unsafe_code)]

mod action;
mod condition;
mod file;
mod keeper;
mod sensor;
mod values;

use std::path::Path;

pub use action::{Action, Change, Setting, shown};
use condition::Condition;
pub use keeper::{Deed, Keeper, Outcome, Turn};
use sensor::{Range, Sensor};
use whyslow_consultant::{Gauge, Scope, Subject};
use whyslow_hypotheses::Catalogue;
use whyslow_userfile::Error;

/// What `--fail-on` ends with.
pub const FAILED_ON_FINDING: u8 = 123;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Contract {
    sensors: Vec<Sensor>,
    rules: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq)]
struct Rule {
    name: String,
    /// The condition as it was written.
    when: String,
    condition: Condition,
    /// The degree at which a violation begins.
    trigger: f64,
    cooldown_s: f64,
    /// A pattern for the processes that are acted on.
    process: Option<String>,
    actions: Vec<Action>,
}

impl Contract {
    pub fn load(path: &Path, catalogue: &Catalogue) -> Result<Self, Error> {
        Self::parse(path, &whyslow_userfile::read(path, "a contract")?, catalogue)
    }

    /// As [`Self::load`], for a file that has been read.
    pub fn parse(path: &Path, contents: &[u8], catalogue: &Catalogue) -> Result<Self, Error> {
        file::parse(contents, catalogue).map_err(|mistake| mistake.in_file(path, contents))
    }

    /// Adds a rule that fails the run if the report has a finding of this hypothesis, or of one under it.
    pub fn fail_on(&mut self, hypothesis: &str, catalogue: &Catalogue) -> Result<(), String> {
        let subject = Subject::Finding(sensor::family_of(hypothesis, catalogue)?, Scope::default());
        let (name, gauge) = (hypothesis.to_owned(), Gauge { subject, window_s: f64::INFINITY });
        self.rules.push(Rule {
            name: format!("--fail-on {name}"),
            when: name.clone(),
            condition: Condition::Sensor(self.sensors.len()),
            trigger: 1.0,
            cooldown_s: 0.0,
            process: None,
            actions: vec![Action::Fail(FAILED_ON_FINDING)],
        });
        self.sensors.push(Sensor { name, gauge, range: Range::AnyAtAll });
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// What is to be measured. Readings are given in this order.
    pub fn gauges(&self) -> impl Iterator<Item = &Gauge> {
        self.sensors.iter().map(|sensor| &sensor.gauge)
    }

    pub fn actions(&self) -> impl Iterator<Item = &Action> {
        self.rules.iter().flat_map(|rule| &rule.actions)
    }
}
