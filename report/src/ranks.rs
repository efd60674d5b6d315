//! Who bears a cost and who causes it, in an MPI job.

use whyslow_analysis::ranks::{RankTimes, host_name, parallel_efficiency};
use whyslow_consultant::{Cause, Finding, Place, Summary};
use whyslow_metrics::Ranks;

use crate::names::{self, elide};
use crate::place;
use crate::words::{duration, percent};

const HOST_COLUMNS: usize = 40;

/// Of the table of ranks.
pub const HEADINGS: [&str; 4] = ["time", "computing", "in MPI", "for late ranks"];

/// Such as "ranks 1-63" or "rank 3 on node7".
pub(crate) fn label(place: &Place, summary: &Summary) -> Option<String> {
    let ranks = match place.ranks.count() {
        0 => return None,
        count if summary.ranks.is_none_or(|all| all.count != count) => place.ranks.label(),
        2 => "both ranks".to_owned(),
        count => format!("all {count} ranks"),
    };
    Some(ranks + &on_host(place, summary))
}

/// Nothing where the job has one host.
pub(crate) fn on_host(place: &Place, summary: &Summary) -> String {
    let name = place.host.and_then(|host| host_name(summary, host));
    name.map(|name| format!(" on {}", elide(name, HOST_COLUMNS))).unwrap_or_default()
}

/// The subject of "spends", and whether it is plural.
pub(crate) fn bearers(finding: &Finding, summary: &Summary) -> Option<(String, bool)> {
    let (label, count) = (label(&finding.focus, summary)?, finding.focus.ranks.count());
    Some(match finding.threads {
        threads if threads > count => (format!("{threads} threads of {label}"), true),
        _ => (label, count > 1),
    })
}

/// Who is waited for, with its verb: "rank 3 on node7 is".
pub fn culprits(finding: &Finding, cause: &Cause, summary: &Summary) -> Option<String> {
    let (waiting, late) = (&finding.focus.ranks, &cause.place.ranks);
    let label = label(&cause.place, summary)?;
    let are_apart =
        [waiting, late].into_iter().collect::<Ranks>().count() == waiting.count().saturating_add(late.count());
    Some(match late.sole() {
        _ if !is_between_ranks(finding) && !are_apart => "another thread of the same rank is".to_owned(),
        Some(_) => format!("{label} is"),
        None if are_apart => format!("{label} are"),
        None if waiting == late => "another of them is".to_owned(),
        None => format!("one of {}{} is", late.label(), on_host(&cause.place, summary)),
    })
}

pub(crate) fn is_between_ranks(finding: &Finding) -> bool {
    finding.hypothesis.starts_with("mpi/")
}

/// Whether those at work can only be the ones waited for: a collective needs them all, and of two there is one other.
pub(crate) fn is_cause_sure(finding: &Finding, summary: &Summary) -> bool {
    finding.hypothesis == "mpi/collective" || is_between_ranks(finding) && summary.ranks.is_some_and(|it| it.count == 2)
}

/// A sentence to follow another, or nothing.
pub(crate) fn other_calls(finding: &Finding) -> String {
    let call = |place: &Place| {
        let parts = [place.call.as_deref().map(names::function), place::brief(place)];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" in ")
    };
    match &finding.other_calls.iter().map(call).collect::<Vec<_>>()[..] {
        [] => String::new(),
        [only] => format!(" That includes the wait at {only}."),
        [others @ .., last] => format!(" That includes the waits at {} and {last}.", others.join(", ")),
    }
}

pub(crate) fn efficiency(summary: &Summary) -> Option<String> {
    let ranks = summary.ranks.filter(|_| !summary.too_short)?;
    Some(format!(
        "Its ranks' parallel efficiency is {}: load balance {}, communication efficiency {}.",
        percent(parallel_efficiency(summary)?),
        percent(ranks.load_balance),
        percent(ranks.communication)
    ))
}

pub fn row_name(times: &RankTimes, summary: &Summary) -> String {
    times.ranks.label() + &on_host(&Place { host: times.host, ..Place::default() }, summary)
}

/// Under [`HEADINGS`].
pub fn cells(times: &RankTimes) -> [String; HEADINGS.len()] {
    let share = |time_s: f64| if times.life_s > 0.0 { percent(time_s / times.life_s) } else { "·".to_owned() };
    [duration(times.life_s), share(times.computing_s), share(times.mpi_s), share(times.late_s)]
}
