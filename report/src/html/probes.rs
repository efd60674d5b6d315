//! The charts of one probed place.

use whyslow_analysis::probes::Site;
use whyslow_metrics::{Firing, LatencyBucket};

use super::chart::{Axis, Plot};
use super::length;
use crate::probes::level;
use crate::words::{exact, fine_duration};

pub(super) struct Bar {
    pub(super) label: String,
    pub(super) length: String,
    pub(super) calls: String,
}

pub(super) struct History {
    pub(super) caption: String,
    pub(super) top: String,
    pub(super) plot: Plot,
}

pub(super) fn bars(site: &Site) -> Vec<Bar> {
    let buckets = site.buckets();
    let most = buckets.iter().map(|bucket| bucket.calls).max().unwrap_or(0) as f64;
    let bar = |&LatencyBucket { up_to_s, calls }| Bar {
        label: format!("up to {}", fine_duration(up_to_s)),
        length: length(calls as f64 / most),
        calls: exact(calls),
    };
    buckets.iter().map(bar).collect()
}

pub(super) fn history(site: &Site, axis: &Axis) -> Option<History> {
    let values = axis.values(site.history().filter(|_| site.probe.probe.firing != Firing::Once)?);
    let top = values.iter().flatten().copied().fold(0.0, f64::max);
    let floor = values.iter().flatten().copied().fold(0.0, f64::min);
    let raised: Vec<_> = values.iter().map(|value| value.map(|value| value - floor)).collect();
    let caption = match site.is_variable() {
        true => format!("Its value over time, on a scale from {}.", level(floor)),
        false => "How often it fired, in each second.".to_owned(),
    };
    Some(History { caption, top: level(top), plot: Plot::new(&raised, (top - floor).max(f64::MIN_POSITIVE))? })
}
