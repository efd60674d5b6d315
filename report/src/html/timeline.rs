//! What each thread did over time, under the number of processors at work.

use whyslow_analysis::ranks::host_name;
use whyslow_analysis::timeline::{Activity, Mix, Track, lanes_in_order, utilisation};
use whyslow_store::Run;

use super::chart::{Axis, Plot, area};
use super::length;
use crate::contract;
use crate::names::{elide, lane_name};

const MOST_LANES: usize = 128;
/// One at the very end would be out of sight.
const LATEST_MARK: f64 = 0.99;
const NAME_COLUMNS: usize = 40;

pub(super) struct Timeline {
    pub(super) processors: Option<Plot>,
    pub(super) most_processors: u32,
    pub(super) activities: &'static [Activity],
    /// Each one's position, and what came of it.
    pub(super) actions: Vec<(String, String)>,
    pub(super) rows: Vec<Row>,
    pub(super) has_pool: bool,
    pub(super) has_folded_ranks: bool,
    pub(super) left_out: u64,
}

pub(super) struct Row {
    pub(super) name: String,
    /// Each is stacked on those before it, so it holds them too and is to be painted first.
    pub(super) layers: Vec<(Activity, String)>,
}

impl Timeline {
    pub(super) fn new(Run { info, view }: &Run, axis: &Axis) -> Self {
        let actions = info.contract.iter().flat_map(|conduct| &conduct.actions);
        let actions =
            actions.map(|action| (length((action.at_s / axis.span[1]).min(LATEST_MARK)), contract::action(action)));
        let used = axis.values(&utilisation(view));
        // Counters are coarse, and a little over a whole number should not double the scale.
        let top = (used.iter().flatten().copied().fold(1.0, f64::max) - 0.05).ceil();
        let mut in_order = lanes_in_order(view);
        in_order.retain(|(id, lane)| usize::from(id.0) < MOST_LANES && !lane.is_launcher);
        let has_pool = in_order.iter().any(|(_, lane)| !lane.is_distinct());
        let has_folded_ranks = in_order.iter().any(|(_, lane)| lane.ranks.count() > 1);
        let activities = Activity::of(view);
        let rows = in_order.into_iter().map(|(id, lane)| {
            let host = host_name(&view.summary, lane.host).map(|name| format!(" on {name}")).unwrap_or_default();
            Row {
                name: elide(&(lane_name(&view.lanes, id) + &host), NAME_COLUMNS),
                layers: layers(activities, &Track::new(view, id).mixes(axis.span, axis.steps).collect::<Vec<_>>()),
            }
        });
        Self {
            processors: Plot::new(&used, top),
            most_processors: top as u32,
            actions: actions.collect(),
            rows: rows.collect(),
            activities,
            has_pool,
            has_folded_ranks,
            left_out: view.lanes.len().saturating_sub(MOST_LANES) as u64,
        }
    }
}

fn layers(activities: &[Activity], mixes: &[Option<Mix>]) -> Vec<(Activity, String)> {
    let layer = |(height, activity): (usize, Activity)| {
        let top = |mix: Mix| activities[..=height].iter().map(|below| mix.share(*below)).sum();
        (activity, area(mixes.iter().map(|mix| mix.map_or(0.0, top))))
    };
    activities.iter().copied().enumerate().rev().map(layer).collect()
}
