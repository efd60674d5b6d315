//! The keys of the JSON report that tell of probes.

use serde::Serialize;
use whyslow_analysis::probes::{Site, sites};
use whyslow_consultant::View;
use whyslow_metrics::{LatencyBucket, LogEntry};

use crate::json::{Number, Seconds, four_digits, known};

#[derive(Serialize)]
pub(crate) struct Probes<'a> {
    probes: Vec<Probe<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    variables: Vec<Variable<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    probe_problems: Vec<Problem<'a>>,
}

#[derive(Serialize)]
struct Probe<'a> {
    function: &'a str,
    calls: u64,
    #[serde(flatten)]
    timing: Option<Timing>,
    #[serde(skip_serializing_if = "Option::is_none")]
    untimed_calls: Option<u64>,
    point: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<&'a str>,
    #[serde(flatten)]
    common: Common<'a>,
}

#[derive(Serialize)]
struct Timing {
    mean_s: f64,
    min_s: f64,
    max_s: f64,
    stddev_s: f64,
    total_s: f64,
    histogram: Vec<Bucket>,
}

#[derive(Serialize)]
struct Bucket {
    up_to_s: f64,
    calls: u64,
}

#[derive(Serialize)]
struct Variable<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<f64>,
    #[serde(flatten)]
    common: Common<'a>,
}

#[derive(Serialize)]
struct Common<'a> {
    module: &'a str,
    probe: &'a str,
    firing: &'static str,
    added_at_s: Seconds,
    #[serde(skip_serializing_if = "Option::is_none")]
    removed_at_s: Option<Seconds>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    log: Vec<Entry<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    missing_entries: Option<u64>,
}

#[derive(Serialize)]
struct Entry<'a> {
    at_s: Number<6>,
    text: &'a str,
}

#[derive(Serialize)]
struct Problem<'a> {
    probe: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    function: Option<&'a str>,
    problem: &'a str,
}

impl<'a> Probes<'a> {
    pub(crate) fn of(view: &'a View) -> Self {
        let variable =
            |site: Site<'a>| Variable { name: &site.seen.site.name, value: site.value(), common: Common::of(site) };
        let problems = view.probes.iter().flat_map(|probe| {
            super::problems(probe).map(|(function, problem)| Problem { probe: &probe.probe.text, function, problem })
        });
        Self {
            probes: sites(view).filter(|site| !site.is_variable()).map(Probe::of).collect(),
            variables: sites(view).filter(Site::is_variable).map(variable).collect(),
            probe_problems: problems.collect(),
        }
    }
}

impl<'a> Probe<'a> {
    fn of(site: Site<'a>) -> Self {
        let bucket = |LatencyBucket { up_to_s, calls }| Bucket { up_to_s: four_digits(up_to_s), calls };
        Self {
            function: &site.seen.site.name,
            calls: site.seen.hits,
            timing: site.timing().map(|timing| Timing {
                mean_s: four_digits(timing.mean_s),
                min_s: four_digits(timing.min_s),
                max_s: four_digits(timing.max_s),
                stddev_s: four_digits(timing.deviation_s),
                total_s: four_digits(timing.total_s),
                histogram: site.buckets().into_iter().map(bucket).collect(),
            }),
            untimed_calls: site.untimed(),
            point: site.point(),
            detail: site.seen.site.detail.as_deref(),
            common: Common::of(site),
        }
    }
}

impl<'a> Common<'a> {
    fn of(site @ Site { probe, seen }: Site<'a>) -> Self {
        let entry = |entry: &'a LogEntry| Entry { at_s: Number(entry.at_s), text: &entry.text };
        Self {
            module: &seen.site.module,
            probe: &probe.probe.text,
            firing: site.firing(),
            added_at_s: Number(probe.added_at_s),
            removed_at_s: probe.removed_at_s.map(Number),
            log: seen.log.iter().map(entry).collect(),
            missing_entries: known(seen.missing_entries),
        }
    }
}
