//! A column of the Grid: a kind of time, or one of the user's events.

use whyslow_analysis::resources::{Node, Resources, Statistic};
use whyslow_consultant::View;
use whyslow_metrics::{Cell, Metric};
use whyslow_report::events::amount;
use whyslow_report::names::elide;

use super::labels;

const EVENT_HEADING_COLUMNS: usize = 12;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Column {
    Time(Metric),
    /// An index into the view's events.
    Event(usize),
}

impl Column {
    pub(super) const TOTAL: Self = Self::Time(Metric::TotalTime);

    /// The user asked for the events, so they come straight after the total.
    pub(super) fn all(table: &Resources, view: &View) -> Vec<Self> {
        let mut times = table.metrics().into_iter().map(Self::Time);
        times.next().into_iter().chain((0..view.events.len()).map(Self::Event)).chain(times).collect()
    }

    pub(super) fn heading(self, view: &View) -> String {
        match self {
            Self::Time(metric) => labels::metric(metric).0.to_owned(),
            Self::Event(index) => elide(view.events.get(index).map_or("", |event| &event.name), EVENT_HEADING_COLUMNS),
        }
    }

    pub(super) fn meaning(self, view: &View) -> String {
        match self {
            Self::Time(metric) => labels::metric(metric).1.to_owned(),
            Self::Event(index) => {
                format!("{} a second", elide(view.events.get(index).map_or("", |event| &event.name), 48))
            }
        }
    }

    pub(super) fn value(self, table: &Resources, view: &View, node: &Node, statistic: Statistic) -> Option<f64> {
        match self {
            Self::Time(metric) => table.value(view, node, metric, statistic),
            Self::Event(index) => table.event_rate(view, node, index, statistic),
        }
    }

    pub(super) fn history(self, table: &Resources, view: &View, node: &Node) -> Option<Cell> {
        match self {
            Self::Time(metric) => table.history(view, node, metric),
            Self::Event(index) => table.event_history(view, node, index),
        }
    }

    /// What it adds up to over the period.
    pub(super) fn sum(self, table: &Resources, view: &View, node: &Node) -> Option<String> {
        match self {
            Self::Time(metric) => {
                let time_s = table.time_s(node, metric)?;
                let time = whyslow_report::words::duration(time_s);
                let is_short = table.unknown_wait_s(node, metric) > 0.05 * time_s;
                Some(if is_short { format!("at least {time}") } else { format!("{time} in all") })
            }
            Self::Event(index) => {
                let sum = amount(view.events.get(index)?, table.event_amount(view, node, index)?);
                Some(format!("{} in all", elide(&sum, 48)))
            }
        }
    }
}

/// Such as "0.98/s" or "412k/s".
pub(super) fn rate(per_s: f64) -> String {
    let prefixes = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (size, prefix) = prefixes.into_iter().find(|(size, _)| per_s >= 0.999_5 * size).unwrap_or((1.0, ""));
    match per_s / size {
        0.0 => "0".to_owned(),
        ..0.005 => "<.01/s".to_owned(),
        figure @ ..9.995 => format!("{figure:.2}{prefix}/s"),
        figure @ ..99.95 => format!("{figure:.1}{prefix}/s"),
        figure @ ..999.5 => format!("{figure:.0}{prefix}/s"),
        _ => "?".to_owned(),
    }
}
