//! The JSON report. Scripts rely on its shape, so it has types of its own, which change only by gaining keys.

use std::collections::BTreeMap;
use std::ops::Not;

use serde::{Serialize, Serializer};
use whyslow_analysis::ranks;
use whyslow_consultant as view;
use whyslow_metrics::Ranks;
use whyslow_store::{Ending, Run};

use crate::events::json::Event;
use crate::messages::json::Messages;
use crate::names::safe_json;
use crate::probes::{self, json::Probes};
use crate::{contract, hosts};

const FORMAT: u32 = 1;

/// The report as one JSON object, with a final newline.
pub fn json(run: &Run) -> String {
    safe_json(&serde_json::to_string_pretty(&Report::of(run)).expect("every key is a string"))
}

/// One finding, as the report has it.
pub fn finding_json<'a>(finding: &'a view::Finding, run: &'a Run) -> impl Serialize + 'a {
    Finding::of(finding, run)
}

/// Rounding is monotonic, so gains keep their order and a share stays inside its interval.
#[derive(Clone, Copy)]
pub(crate) struct Number<const DECIMALS: usize>(pub(crate) f64);
pub(crate) type Fraction = Number<4>;
pub(crate) type Seconds = Number<3>;

impl<const DECIMALS: usize> Serialize for Number<DECIMALS> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(format!("{:.DECIMALS$}", self.0).parse().unwrap_or(self.0))
    }
}

pub(crate) fn four_digits(value: f64) -> f64 {
    format!("{value:.3e}").parse().unwrap_or(value)
}

#[derive(Serialize)]
struct Report<'a> {
    format: u32,
    command: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    pid: Option<u32>,
    attached: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    started_unix_s: Option<u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    tags: &'a BTreeMap<String, String>,
    complete: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    exit_status: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    signal: Option<i32>,
    elapsed_s: Seconds,
    overhead: Overhead,
    summary: Summary<'a>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    hosts: Vec<hosts::Json<'a>>,
    limits: Vec<String>,
    findings: Vec<Finding<'a>>,
    #[serde(flatten)]
    probes: Probes<'a>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    events: Vec<Event<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    messages: Option<Messages<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    contract: Option<contract::Json<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    commands: Vec<Command<'a>>,
}

#[derive(Serialize)]
struct Command<'a> {
    at_s: Seconds,
    command: &'a str,
}

#[derive(Serialize)]
struct Overhead {
    budget: Number<6>,
    observed: Number<6>,
}

#[derive(Serialize)]
struct Summary<'a> {
    threshold: Fraction,
    #[serde(skip_serializing_if = "Option::is_none")]
    threads: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    processes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ranks: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    processors_used: Option<Number<2>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    load_balance: Option<Fraction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parallel_efficiency: Option<Fraction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    communication_efficiency: Option<Fraction>,
    breakdown: Vec<Part<'a>>,
    #[serde(skip_serializing_if = "Not::not")]
    too_short: bool,
    ruled_out: &'a [String],
    not_tested: Vec<NotTested<'a>>,
}

#[derive(Serialize)]
struct Part<'a> {
    activity: &'a str,
    share: Fraction,
}

#[derive(Serialize)]
struct NotTested<'a> {
    topic: &'a str,
    reason: &'a str,
}

#[derive(Serialize)]
struct Finding<'a> {
    hypothesis: &'a str,
    title: &'a str,
    gain: Fraction,
    #[serde(skip_serializing_if = "Option::is_none")]
    gain_if_halved: Option<Fraction>,
    #[serde(skip_serializing_if = "Not::not")]
    harmless: bool,
    share: Fraction,
    interval: [Fraction; 2],
    confirmed_at_s: Seconds,
    when: Vec<[Seconds; 2]>,
    focus: Place<'a>,
    #[serde(skip_serializing_if = "Not::not")]
    spread: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<Cause<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    cycle: Vec<Place<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    slow_threads: Option<&'a [u32]>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    other_calls: Vec<Place<'a>>,
    #[serde(skip_serializing_if = "Not::not")]
    outside_job: bool,
    evidence: BTreeMap<&'a str, f64>,
    advice: &'a str,
}

#[derive(Serialize)]
struct Place<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    function: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    #[serde(rename = "loop", skip_serializing_if = "Option::is_none")]
    in_loop: Option<whyslow_metrics::Loop>,
    #[serde(skip_serializing_if = "Option::is_none")]
    module: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stack: Option<&'a [String]>,
    #[serde(skip_serializing_if = "Not::not")]
    truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    call: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    libraries: Vec<Library<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rank: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ranks: Option<&'a Ranks>,
    #[serde(skip_serializing_if = "Option::is_none")]
    process: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thread: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    object: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    peer: Option<&'a str>,
}

#[derive(Serialize)]
struct Library<'a> {
    name: &'a str,
    share: Fraction,
}

#[derive(Serialize)]
struct Cause<'a> {
    #[serde(flatten)]
    place: Place<'a>,
    activity: &'a str,
    #[serde(skip_serializing_if = "Not::not")]
    inferred: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    finding: Option<usize>,
}

impl<'a> Report<'a> {
    fn of(run @ Run { info, view }: &'a Run) -> Self {
        let (exit_status, signal) = match info.ending {
            Some(Ending::Exited(status)) => (Some(status), None),
            Some(Ending::Signalled(signal)) => (None, Some(signal)),
            None => (None, None),
        };
        let limits = view.summary.not_tested.iter().map(untested).chain(view.limits.iter().cloned());
        let limits = limits.chain(info.contract.iter().flat_map(|conduct| conduct.doubts.clone()));
        let overhead = view.summary.overhead;
        Self {
            format: FORMAT,
            command: &info.command,
            pid: info.pid,
            attached: info.attached,
            host: known(info.host.as_str()),
            started_unix_s: known(info.started_unix_s),
            tags: &info.tags,
            complete: info.complete,
            exit_status,
            signal,
            elapsed_s: Number(view.summary.elapsed_s),
            overhead: Overhead { budget: Number(overhead.budget), observed: Number(overhead.observed) },
            summary: Summary::of(view),
            hosts: hosts::json(&view.summary),
            limits: limits.chain(view.probes.iter().filter_map(probes::limit)).collect(),
            findings: view.findings.iter().map(|finding| Finding::of(finding, run)).collect(),
            probes: Probes::of(view),
            events: view.events.iter().map(Event::of).collect(),
            messages: view.messages.as_ref().map(Messages::of),
            contract: info.contract.as_ref().map(contract::Json::of),
            commands: info.commands.iter().map(|it| Command { at_s: Number(it.at_s), command: &it.command }).collect(),
        }
    }
}

impl<'a> Summary<'a> {
    fn of(view @ view::View { summary, .. }: &'a view::View) -> Self {
        let part = |part: &'a view::Part| Part { activity: &part.activity, share: Number(part.share) };
        let not_tested = |gap: &'a view::NotTested| NotTested { topic: &gap.topic, reason: &gap.reason };
        Self {
            threshold: Number(summary.threshold),
            threads: known(summary.threads),
            processes: known(summary.processes),
            processors_used: (summary.threads > 0).then_some(Number(summary.processors_used)),
            ranks: known(ranks::count(view)),
            load_balance: ranks::load_balance(summary).map(Number),
            parallel_efficiency: ranks::parallel_efficiency(summary).map(Number),
            communication_efficiency: summary.ranks.map(|ranks| Number(ranks.communication)),
            breakdown: summary.breakdown.iter().map(part).collect(),
            too_short: summary.too_short,
            ruled_out: &summary.ruled_out,
            not_tested: summary.not_tested.iter().map(not_tested).collect(),
        }
    }
}

impl<'a> Finding<'a> {
    fn of(finding: &'a view::Finding, run: &'a Run) -> Self {
        let measured = finding.evidence.iter().filter(|(_, value)| value.is_finite());
        Self {
            hypothesis: &finding.hypothesis,
            title: &finding.title,
            gain: Number(finding.gain),
            gain_if_halved: finding.gain_if_halved.map(Number),
            harmless: finding.harmless,
            share: Number(finding.share),
            interval: finding.interval.map(Number),
            confirmed_at_s: Number(finding.confirmed_at_s),
            when: finding.when.iter().map(|span| span.map(Number)).collect(),
            focus: Place::of(&finding.focus, run),
            spread: finding.spread,
            cause: finding.cause.as_ref().map(|cause| Cause {
                place: Place::of(&cause.place, run),
                activity: &cause.activity,
                inferred: cause.inferred,
                finding: cause.finding.filter(|&index| index < run.view.findings.len()),
            }),
            cycle: finding.cycle.iter().map(|place| Place::of(place, run)).collect(),
            slow_threads: known(finding.slow_threads.as_slice()),
            other_calls: finding.other_calls.iter().map(|place| Place::of(place, run)).collect(),
            outside_job: finding.outside_job,
            evidence: measured.map(|(name, value)| (name.as_str(), four_digits(*value))).collect(),
            advice: &finding.advice,
        }
    }
}

impl<'a> Place<'a> {
    fn of(place: &'a view::Place, run: &'a Run) -> Self {
        Self {
            function: place.function.as_deref(),
            file: place.file.as_deref(),
            line: place.line.and_then(known),
            in_loop: place.in_loop,
            module: place.module.as_deref(),
            group: place.group.as_deref(),
            stack: known(place.stack.as_slice()),
            truncated: place.truncated,
            call: place.call.as_deref(),
            libraries: Vec::from_iter(place.libraries.iter().map(|part| Library {
                name: part.library.as_deref().unwrap_or("interpreter"),
                share: Number(part.share),
            })),
            host: ranks::confining_host(run, place.host),
            rank: place.ranks.sole(),
            ranks: Some(&place.ranks).filter(|ranks| ranks.count() > 1),
            process: place.process.as_deref(),
            pid: place.pid,
            thread: place.thread.as_deref(),
            tid: place.tid,
            object: place.object.as_deref(),
            peer: place.peer.as_deref(),
        }
    }
}

fn untested(gap: &view::NotTested) -> String {
    format!("Nothing was tested about {}: {}.", gap.topic, gap.reason)
}

/// For fields in which zero or empty means that nothing is known.
pub(crate) fn known<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}
