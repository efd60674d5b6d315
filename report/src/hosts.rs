//! What the reports say of the machines that a job ran on.

use serde::Serialize;
use whyslow_consultant::{ClockOffset, Host, HostState, Summary};
use whyslow_metrics::Ranks;

use crate::json::{Number, Seconds, four_digits};
use crate::names::elide;
use crate::words::{duration, fine_duration};

const NAME_COLUMNS: usize = 40;

pub const HEADINGS: [&str; 3] = ["state", "ranks", "clock offset"];

fn state(host: &Host) -> String {
    match host.state {
        HostState::Reporting => "reporting".to_owned(),
        HostState::Silent => format!("silent since {}", duration(host.heard_at_s)),
        HostState::Finished => format!("finished at {}", duration(host.heard_at_s)),
    }
}

/// Under [`HEADINGS`].
pub fn cells(host: &Host) -> [String; HEADINGS.len()] {
    let ranks = if host.ranks.is_empty() { "none".to_owned() } else { host.ranks.label() };
    let clock = host.clock.map_or("·".to_owned(), |ClockOffset { offset_s, error_s }| {
        let sign = if offset_s < 0.0 { "-" } else { "+" };
        format!("{sign}{} ±{}", fine_duration(offset_s.abs()), fine_duration(error_s))
    });
    [state(host), ranks, clock]
}

/// Such as "reporting · ranks 0-63 · clock ±120 µs".
pub fn status(host: &Host) -> String {
    let ranks = (!host.ranks.is_empty()).then(|| host.ranks.label());
    let clock = host.clock.map(|clock| format!("clock ±{}", fine_duration(clock.error_s)));
    [Some(state(host)), ranks, clock].into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

/// The notes at the end of a report say more.
pub fn missing(summary: &Summary) -> Option<String> {
    let silent: Vec<&Host> = summary.hosts.iter().filter(|host| host.state == HostState::Silent).collect();
    let since = duration(silent.iter().map(|host| host.heard_at_s).reduce(f64::min)?);
    Some(match silent[..] {
        [host] => format!("Host {} is missing from {since} on.", elide(&host.name, NAME_COLUMNS)),
        _ => format!("{} hosts are missing, the first from {since} on.", silent.len()),
    })
}

/// How far times from different hosts can be trusted to compare.
pub(crate) fn clocks(summary: &Summary) -> Option<String> {
    let error_s = summary.hosts.iter().filter_map(|host| Some(host.clock?.error_s)).reduce(f64::max)?;
    Some(format!("each host's times are on the front end's clock to within {}.", fine_duration(error_s)))
}

#[derive(Serialize)]
pub(crate) struct Json<'a> {
    name: &'a str,
    state: HostState,
    heard_at_s: Seconds,
    #[serde(skip_serializing_if = "Option::is_none")]
    ranks: Option<&'a Ranks>,
    #[serde(skip_serializing_if = "Option::is_none")]
    clock_offset_s: Option<Number<6>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    clock_error_s: Option<f64>,
}

/// Nothing for a job that only the front end measured.
pub(crate) fn json(summary: &Summary) -> Vec<Json<'_>> {
    let hosts = summary.hosts.iter().filter(|_| summary.hosts.len() > 1);
    Vec::from_iter(hosts.map(|host| Json {
        name: &host.name,
        state: host.state,
        heard_at_s: Number(host.heard_at_s),
        ranks: Some(&host.ranks).filter(|ranks| !ranks.is_empty()),
        clock_offset_s: host.clock.map(|clock| Number(clock.offset_s)),
        clock_error_s: host.clock.map(|clock| four_digits(clock.error_s)),
    }))
}
