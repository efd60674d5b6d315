//! The file's format, and which table holds which part of a run.

use std::borrow::Cow;

use rusqlite::Connection;
use rusqlite_migration::{M, Migrations};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use whyslow_consultant::{Decision, Event, Finding, View};
use whyslow_metrics::{Histogram, MachineFocus};

use crate::error::Fault;
use crate::{Run, grid, profile, records};

/// Tells run files from other SQLite databases.
pub(crate) const APPLICATION_ID: i32 = i32::from_be_bytes(*b"WhyS");

/// A released step is never edited: a change of format is a new step.
const STEPS: &[M<'static>] = &[
    M::up(include_str!("../migrations/1.sql")),
    M::up(include_str!("../migrations/2.sql")),
    M::up(include_str!("../migrations/3.sql")),
    M::up(include_str!("../migrations/4.sql")),
];

/// The format that this release writes, kept in SQLite's `user_version`.
pub(crate) const FORMAT: u32 = STEPS.len() as u32;

pub(crate) fn migrate(database: &mut Connection) -> Result<(), Fault> {
    Ok(Migrations::from_slice(STEPS).to_latest(database)?)
}

#[derive(Serialize, Deserialize)]
struct LimitRow {
    sentence: String,
}

/// Replaces what the tables hold.
pub(crate) fn write(database: &Connection, run: &Run) -> Result<(), Fault> {
    let View {
        summary,
        limits,
        findings,
        experiments,
        decisions,
        phases,
        lanes,
        grid,
        usage,
        profile,
        probes,
        events,
        messages,
    } = &run.view;
    records::write(database, "run", [&run.info])?;
    records::write(database, "summary", [summary])?;
    records::write(database, "limits", limits.iter().map(|sentence| LimitRow { sentence: sentence.clone() }))?;
    records::write(database, "findings", findings)?;
    records::write(database, "experiments", experiments)?;
    records::write(database, "decisions", decisions.iter().map(with_finite_cost))?;
    records::write(database, "phases", phases)?;
    records::write(database, "lanes", lanes)?;
    records::write(database, "probes", probes)?;
    records::write(database, "events", events)?;
    records::write(database, "messages", messages)?;
    grid::write(database, "cells", grid)?;
    grid::write(database, "usage", usage)?;
    profile::write(database, profile)
}

pub(crate) fn read(database: &Connection) -> Result<Run, Fault> {
    let findings: Vec<Finding> = records::read(database, "findings")?;
    let events: Vec<whyslow_consultant::EventView> = records::read(database, "events")?;
    let of_events = events.iter().map(|event| &event.per_s.histogram);
    for history in findings.iter().map(|finding| &finding.history).chain(of_events) {
        Histogram::from_parts(history.width_s(), history.buckets().to_vec()).ok_or(Fault::Invalid("histogram"))?;
    }
    let view = View {
        summary: only_row(database, "summary")?,
        limits: records::read(database, "limits")?.into_iter().map(|LimitRow { sentence }| sentence).collect(),
        findings,
        experiments: records::read(database, "experiments")?,
        decisions: records::read(database, "decisions")?,
        phases: records::read(database, "phases")?,
        lanes: records::read(database, "lanes")?,
        grid: grid::read(database, "cells")?,
        usage: grid::read(database, "usage")?,
        profile: profile::read(database)?,
        probes: records::read(database, "probes")?,
        events,
        messages: records::read(database, "messages")?.pop(),
    };
    if !has_every_lane(&view) {
        return Err(Fault::Invalid("lane"));
    }
    Ok(Run { info: only_row(database, "run")?, view })
}

fn has_every_lane(view: &View) -> bool {
    let of_cells = view.grid.cells().chain(view.usage.cells()).map(|(_, focus, _)| focus);
    let foci = of_cells.chain(view.experiments.iter().map(|experiment| &experiment.focus));
    let focused =
        foci.filter_map(|focus| if let MachineFocus::Thread(lane) = focus.machine { Some(lane) } else { None });
    focused.chain(view.profile.iter().map(|row| row.lane)).all(|lane| usize::from(lane.0) < view.lanes.len())
}

fn only_row<T: DeserializeOwned>(database: &Connection, table: &'static str) -> Result<T, Fault> {
    records::read(database, table)?.pop().ok_or(Fault::Invalid(table))
}

/// JSON has no infinity, and inside a tagged enum serde cannot be told that its null was a number.
fn with_finite_cost(decision: &Decision) -> Cow<'_, Decision> {
    match decision.event {
        Event::Instrument { measurement, rate, predicted_cost } if !predicted_cost.is_finite() => {
            let event = Event::Instrument { measurement, rate, predicted_cost: f64::MAX };
            Cow::Owned(Decision { event, ..decision.clone() })
        }
        _ => Cow::Borrowed(decision),
    }
}
