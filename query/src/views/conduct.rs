//! The views of what a contract and a user did.

use rusqlite::params;

use super::View;

pub(super) const ACTIONS: View = view!(actions(run), for (action, sensor) in run.info.contract.iter().flat_map(|conduct| {
    conduct.actions.iter().flat_map(|action| action.sensors.iter().map(move |sensor| (action, sensor)))
}) => {
    at_s: REAL = action.at_s,
    rule: TEXT = action.rule,
    actuator: TEXT = action.actuator,
    outcome: TEXT = action.outcome,
    is_failure: INTEGER = action.failed,
    degree: REAL = action.degree,
    sensor: TEXT = sensor.name,
    value_before: REAL = sensor.before,
    value_after: REAL = sensor.after,
});

pub(super) const COMMANDS: View = view!(commands(run), for given in &run.info.commands => {
    at_s: REAL = given.at_s,
    command: TEXT = given.command,
});
