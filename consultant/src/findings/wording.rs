//! The facts that a finding offers to its hypothesis's title and advice.

use std::collections::BTreeMap;

use whyslow_hypotheses::{Fact, Facts};
use whyslow_metrics::{GENERATED_CODE, NAMELESS_CODE, Ranks, base_name};

use crate::view::{Finding, Place};

pub(super) fn facts(finding: &Finding) -> Facts {
    let place = &finding.focus;
    let function = place.function.clone().filter(|_| !finding.spread);

    let figure = |name: &str, words: fn(f64) -> String| finding.evidence.get(name).copied().map(words);
    let label = |ranks: &Ranks| (!ranks.is_empty()).then(|| ranks.label());
    let main_library = place.libraries.first().filter(|part| part.share >= 0.5);
    let values = [
        (Fact::Library, main_library.and_then(|part| part.library.clone())),
        (Fact::Interpreted, main_library.filter(|part| part.library.is_none()).map(|part| percent(part.share))),
        (Fact::Place, Some(function.clone().unwrap_or_else(|| region(place)))),
        (Fact::Generated, function.clone().filter(|_| place.module.as_deref() == Some(GENERATED_CODE))),
        (Fact::Nameless, function.as_deref().filter(|name| *name == NAMELESS_CODE).map(|_| "generated code".into())),
        (Fact::Function, function),
        (Fact::Region, finding.spread.then(|| region(place))),
        (Fact::Line, place.file.as_deref().zip(place.line).map(|(file, line)| format!("{}:{line}", base_name(file)))),
        (Fact::Group, place.group.clone()),
        (Fact::Call, place.call.clone()),
        (Fact::Object, place.object.clone()),
        (Fact::Peer, place.peer.clone()),
        (
            Fact::Cause,
            finding.cause.as_ref().and_then(|cause| cause.place.function.clone().or(cause.place.process.clone())),
        ),
        (Fact::Ranks, label(&place.ranks)),
        (Fact::LateRanks, finding.cause.as_ref().and_then(|cause| label(&cause.place.ranks))),
        (Fact::Share, Some(percent(finding.share))),
        (Fact::Gain, Some(percent(finding.gain))),
        (Fact::WaitsPerS, figure("waits_per_s", count)),
        (Fact::MeanWait, figure("mean_wait_s", duration)),
        (Fact::CallsPerS, figure("calls_per_s", count)),
        (Fact::BytesPerCall, figure("bytes_per_call", |bytes| counted(bytes, "byte"))),
        (Fact::FaultsPerS, figure("faults_per_s", count)),
        (Fact::RunnableThreads, figure("runnable_threads", count)),
        (Fact::Processors, figure("processors", |number| counted(number, "processor"))),
    ];
    let values: BTreeMap<Fact, String> = values.into_iter().filter_map(|(fact, value)| Some((fact, value?))).collect();
    Facts { values, harmless: finding.harmless }
}

fn region(place: &Place) -> String {
    if let (None, None, Some(group)) = (&place.function, &place.module, &place.group) {
        return format!("the {group} group");
    }
    match (&place.function, &place.module, &place.process) {
        (Some(caller), ..) => format!("{caller} and its callees"),
        (None, Some(module), _) => base_name(module).to_owned(),
        (None, None, Some(process)) => process.clone(),
        (None, None, None) => "the job".to_owned(),
    }
}

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

fn count(number: f64) -> String {
    match number {
        1e6.. => format!("{:.1} million", number / 1e6),
        9500.0.. => format!("{:.0},000", (number / 1e3).min(999.0)),
        _ => format!("{number:.0}"),
    }
}

fn counted(number: f64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number.round() == 1.0 { "" } else { "s" })
}

fn duration(seconds: f64) -> String {
    match seconds {
        1.0.. => format!("{seconds:.1} s"),
        0.01.. => format!("{:.0} ms", seconds * 1e3),
        0.001.. => format!("{:.1} ms", seconds * 1e3),
        _ => format!("{:.0} µs", seconds * 1e6),
    }
}
