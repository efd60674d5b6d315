//! Where in the code an experiment's cost lies.

use std::collections::HashMap;

use whyslow_consultant::{ExperimentView, Finding, Place, View};
use whyslow_metrics::{CodeFocus, Stack};

/// The finding's own place if it names code, and otherwise the costliest call path in the focus.
pub(super) fn locate(experiment: &ExperimentView, finding: Option<&Finding>, view: &View) -> Option<Place> {
    if let Some(finding) = finding.filter(|finding| finding.focus.function.is_some()) {
        return Some(finding.focus.clone());
    }
    let stack = costliest_stack(experiment, view)?;
    let frame = match &experiment.focus.code {
        CodeFocus::Under(function) => stack.frames().iter().find(|frame| frame.function == *function),
        _ => stack.own_frame(),
    };
    Some(Place {
        function: frame.map(|frame| frame.function.name.clone()),
        module: frame.map(|frame| frame.function.module.clone()),
        file: frame.and_then(|frame| frame.file.as_deref()).map(str::to_owned),
        line: frame.and_then(|frame| frame.line),
        stack: stack.frames().iter().map(|frame| frame.function.name.clone()).collect(),
        truncated: stack.is_truncated(),
        ..Place::default()
    })
}

fn costliest_stack<'a>(experiment: &ExperimentView, view: &'a View) -> Option<&'a Stack> {
    // The row's position breaks ties, which the map's order must not.
    let mut costs = HashMap::<&Stack, (f64, usize)>::new();
    for (position, row) in view.profile.iter().enumerate().filter(|(_, row)| experiment.metric.includes(row.state)) {
        let (Some(lane), Some(stack)) = (view.lanes.get(usize::from(row.lane.0)), row.stack.as_deref()) else {
            continue;
        };
        if !stack.frames().is_empty() && experiment.focus.contains(row.lane, lane, Some(stack), row.object.as_ref()) {
            costs.entry(stack).or_insert((0.0, position)).0 += row.time_s;
        }
    }
    costs.into_iter().max_by(|(_, a), (_, b)| a.0.total_cmp(&b.0).then(b.1.cmp(&a.1))).map(|(stack, _)| stack)
}
