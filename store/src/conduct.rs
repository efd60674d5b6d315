//! What was done to a search while it ran: by its contract, and by its user.

use serde::{Deserialize, Serialize};

/// How the job kept its contract.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conduct {
    /// Nothing was done: the actions say what would have been.
    pub dry_run: bool,
    pub rules: Vec<RuleRecord>,
    /// Oldest first.
    pub actions: Vec<ActionRecord>,
    /// Those from the middle of a long run, which made way for later ones.
    pub missing_actions: u64,
    /// What whyslow ends with, in place of the job's status.
    pub status: Option<u8>,
    /// Sentences on the sensors that saw nothing.
    pub doubts: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RuleRecord {
    pub name: String,
    /// As the user wrote it.
    pub when: String,
    /// From 0 to 1: the highest that was certain. Absent if the sensors never allowed a verdict.
    pub highest_degree: Option<f64>,
    /// The starts and ends of the spans in which it was violated.
    pub violated: Vec<[f64; 2]>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ActionRecord {
    pub at_s: f64,
    pub rule: String,
    /// Its key in the contract, such as "set".
    pub actuator: String,
    /// A clause, such as "set batch_size from 1 to 4".
    pub outcome: String,
    pub failed: bool,
    pub degree: f64,
    pub sensors: Vec<SensorChange>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SensorChange {
    pub name: String,
    pub unit: Unit,
    pub before: Option<f64>,
    /// A window later, or when the rule next acted.
    pub after: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unit {
    /// A fraction.
    #[default]
    Share,
    PerSecond,
    Number,
}

/// A steering command that was obeyed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GivenCommand {
    /// From the start of the search, with pauses of the job left in.
    pub at_s: f64,
    pub command: String,
}
