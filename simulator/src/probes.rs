//! What probes would see of a simulated job's calls in one batch.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use whyslow_metrics::{CallCount, CountingWindow, Measurement, Request, SizedCalls, State};

use crate::job::Step;
use crate::machine::Task;

/// Each step with the time that it took.
fn steps(tasks: &[Task]) -> impl Iterator<Item = (&Step, f64)> {
    tasks.iter().flat_map(|task| task.steps.iter().zip(task.times_s.iter().copied()))
}

/// The window is the whole batch.
pub(crate) fn call_counts(request: &Request, tasks: &[Task], length_s: f64) -> Vec<CallCount> {
    let counted = request.counted.iter().filter(|_| request.rates.contains_key(&Measurement::CallCounts));
    let count = |function: &Arc<_>| {
        let own = steps(tasks).filter(|(step, _)| step.stack.own_function() == Some(function));
        let calls: Option<f64> = own.map(|(step, time_s)| Some(time_s / step.call_s?)).sum();
        let window =
            |calls: f64| CountingWindow { calls: calls.round() as u64, length: Duration::from_secs_f64(length_s) };
        CallCount { function: Arc::clone(function), window: calls.map(window).ok_or("it is inlined".to_owned()) }
    };
    counted.map(count).collect()
}

pub(crate) fn sized_calls(rates: &BTreeMap<Measurement, f64>, tasks: &[Task], length_s: f64) -> Vec<SizedCalls> {
    let sized = |(step, time_s): (&Step, f64)| {
        let by = match step.state {
            State::Allocating => Measurement::AllocationSizes,
            State::Spinning(_) => Measurement::MpiCalls,
            _ => Measurement::SystemCalls,
        };
        let seen = (rates.get(&by)? * time_s).ceil() as u32;
        Some(SizedCalls {
            state: step.state,
            stack: Arc::clone(&step.stack),
            object: step.object.clone(),
            seen,
            bytes: u64::from(seen) * step.call_bytes?,
            calls_per_s: Some(time_s / step.call_s? / length_s),
        })
    };
    steps(tasks).filter(|(_, time_s)| *time_s > 0.0).filter_map(sized).collect()
}
