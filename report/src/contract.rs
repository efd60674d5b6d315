//! How the job kept its contract, and what was done about it.

use serde::Serialize;
use whyslow_store::{ActionRecord, Conduct, RuleRecord, SensorChange, Unit};

use crate::json::{Fraction, Number, Seconds, four_digits};
use crate::names::safe;
use crate::page::Page;
use crate::page::Tone::{Faint, Plain, Strong, Warning};
use crate::timing;
use crate::words::{count, duration, number, percent};

/// Such as "set depth from 1 to 4 (disk 92% → 61%)". It is safe to print.
pub fn action(action: &ActionRecord) -> String {
    let sensors = Vec::from_iter(action.sensors.iter().filter_map(change)).join(", ");
    safe(&if sensors.is_empty() { action.outcome.clone() } else { format!("{} ({sensors})", action.outcome) })
}

/// The line for an action as it is taken.
pub fn progress_line(record: &ActionRecord) -> String {
    format!("whyslow: {} is violated at {}: {}", safe(&record.rule), duration(record.at_s), action(record))
}

fn change(SensorChange { name, unit, before, after }: &SensorChange) -> Option<String> {
    let said = |value: f64| match unit {
        Unit::Share => percent(value),
        Unit::PerSecond => format!("{}/s", number(value)),
        Unit::Number if value.fract() == 0.0 && value.abs() < 1e15 => value.to_string(),
        Unit::Number => four_digits(value).to_string(),
    };
    let after = after.map(|after| format!(" → {}", said(after))).unwrap_or_default();
    Some(format!("{name} {}{after}", said((*before)?)))
}

/// With at most `most` actions for each rule.
pub(crate) fn write(page: &mut Page, conduct: &Conduct, elapsed_s: f64, most: usize) {
    let violated = conduct.rules.iter().filter(|rule| !rule.violated.is_empty()).count() as u64;
    let is_sure = conduct.doubts.is_empty() && conduct.rules.iter().all(|rule| rule.highest_degree.is_some());
    let verdict = match (violated, conduct.status) {
        (0, _) if is_sure => (Plain, "kept.".into()),
        (0, _) => (Plain, "no violation was seen.".into()),
        (_, None) => (Plain, format!("{} violated.", count(violated, "rule"))),
        (_, Some(status)) => {
            (Warning, format!("{} violated, so whyslow ends with status {status}.", count(violated, "rule")))
        }
    };
    let heading = if conduct.dry_run { "Contract (dry run): " } else { "Contract: " };
    page.paragraph("", &[(Strong, heading.into()), verdict]);
    for rule in &conduct.rules {
        page.paragraph(" - ", &[(Strong, rule.name.clone()), (Plain, format!(": {}", standing(rule, elapsed_s)))]);
        let actions = Vec::from_iter(conduct.actions.iter().filter(|action| action.rule == rule.name));
        let skipped = most / 2..most / 2 + actions.len().saturating_sub(most);
        for (index, record) in actions.into_iter().enumerate() {
            if !skipped.contains(&index) {
                let tone = if record.failed { Warning } else { Plain };
                page.paragraph("   ", &[(Faint, format!("at {}: ", duration(record.at_s))), (tone, action(record))]);
            } else if index == skipped.start {
                page.sentence("   ", Faint, &format!("({} more are in the JSON report)", skipped.len()));
            }
        }
    }
    if conduct.missing_actions > 0 {
        page.sentence("Note: ", Plain, &format!("The record lacks {}.", count(conduct.missing_actions, "action")));
    }
    conduct.doubts.iter().for_each(|doubt| page.sentence("Note: ", Plain, doubt));
}

fn standing(rule: &RuleRecord, elapsed_s: f64) -> String {
    match (rule.violated.as_slice(), rule.highest_degree) {
        ([], None) => "never judged, for lack of readings".into(),
        ([], Some(degree)) if degree >= 0.005 => format!("kept, though its degree reached {degree:.2}"),
        ([], Some(_)) => "kept".into(),
        ([[start_s, end_s]], _) if start_s == end_s => format!("violated at {}", duration(*start_s)),
        (spans, _) => format!("violated, {}", timing::spans(spans, elapsed_s)),
    }
}

#[derive(Serialize)]
pub(crate) struct Json<'a> {
    dry_run: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<u8>,
    rules: Vec<RuleJson<'a>>,
    actions: Vec<ActionJson<'a>>,
    missing_actions: u64,
}

#[derive(Serialize)]
struct RuleJson<'a> {
    name: &'a str,
    when: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    highest_degree: Option<Fraction>,
    violated: Vec<[Seconds; 2]>,
}

#[derive(Serialize)]
pub struct ActionJson<'a> {
    at_s: Seconds,
    rule: &'a str,
    actuator: &'a str,
    outcome: &'a str,
    failed: bool,
    degree: Fraction,
    sensors: Vec<SensorJson<'a>>,
}

#[derive(Serialize)]
struct SensorJson<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    before: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    after: Option<f64>,
}

impl<'a> Json<'a> {
    pub(crate) fn of(conduct: &'a Conduct) -> Self {
        let rule = |rule: &'a RuleRecord| RuleJson {
            name: &rule.name,
            when: &rule.when,
            highest_degree: rule.highest_degree.map(Number),
            violated: rule.violated.iter().map(|span| span.map(Number)).collect(),
        };
        Self {
            dry_run: conduct.dry_run,
            status: conduct.status,
            rules: conduct.rules.iter().map(rule).collect(),
            actions: conduct.actions.iter().map(ActionJson::of).collect(),
            missing_actions: conduct.missing_actions,
        }
    }
}

impl<'a> ActionJson<'a> {
    pub fn of(action: &'a ActionRecord) -> Self {
        let sensor = |SensorChange { name, unit, before, after }: &'a SensorChange| {
            let rounded = |value| if *unit == Unit::Number { value } else { four_digits(value) };
            SensorJson { name, before: before.map(rounded), after: after.map(rounded) }
        };
        Self {
            at_s: Number(action.at_s),
            rule: &action.rule,
            actuator: &action.actuator,
            outcome: &action.outcome,
            failed: action.failed,
            degree: Number(action.degree),
            sensors: action.sensors.iter().map(sensor).collect(),
        }
    }
}
