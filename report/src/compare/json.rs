//! A comparison as JSON. Scripts rely on its shape, which changes only by gaining keys.

use serde::Serialize;
use whyslow_analysis::compare::{self, Basis, Change, Comparison, Doubt, Part};

use super::wording::Told;
use crate::json::{Fraction, Number, Seconds};
use crate::names::safe_json;

const FORMAT: u32 = 1;

#[derive(Serialize)]
struct Document<'a> {
    format: u32,
    summary: String,
    caveats: Vec<String>,
    basis: Basis,
    noise: Fraction,
    before: Side<'a>,
    after: Side<'a>,
    elapsed: Elapsed,
    findings: Vec<Finding<'a>>,
    functions: Vec<Function<'a>>,
}

#[derive(Serialize)]
struct Side<'a> {
    command: &'a [String],
    complete: bool,
    attached: bool,
    tid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rank: Option<u32>,
    phase: Option<u64>,
    elapsed_s: Seconds,
    lost_to_machine_s: Seconds,
}

#[derive(Serialize)]
struct Elapsed {
    change: Change,
    doubt: Option<Doubt>,
    margin_s: Seconds,
    achieved_gain_s: Option<Seconds>,
    achieved_gain: Option<Fraction>,
}

#[derive(Serialize)]
struct Finding<'a> {
    hypothesis: &'a str,
    title: &'a str,
    function: Option<&'a str>,
    object: Option<&'a str>,
    listed_before: bool,
    listed_after: bool,
    predicted_gain_s: Option<Seconds>,
    predicted_gain: Option<Fraction>,
    #[serde(flatten)]
    difference: Difference,
}

#[derive(Serialize)]
struct Function<'a> {
    function: &'a str,
    module: &'a str,
    waiting: bool,
    #[serde(flatten)]
    difference: Difference,
}

#[derive(Serialize)]
struct Difference {
    change: Change,
    doubt: Option<Doubt>,
    before_s: Option<Seconds>,
    after_s: Option<Seconds>,
    before_share: Option<Fraction>,
    after_share: Option<Fraction>,
    margin: Fraction,
}

/// One object, with a final newline.
pub fn json(comparison: &Comparison) -> String {
    let told = Told::of(comparison);
    let [before, after] = comparison.sides.each_ref().map(side);
    let gain = |seconds: f64| Number(seconds / comparison.sides[0].duration_s);
    let findings = comparison.findings.iter().map(|each| Finding {
        hypothesis: &each.finding.hypothesis,
        title: &each.finding.title,
        function: each.finding.focus.function.as_deref(),
        object: each.finding.focus.object.as_deref(),
        listed_before: each.listed[0],
        listed_after: each.listed[1],
        predicted_gain_s: each.predicted_s.map(Number),
        predicted_gain: each.predicted_s.map(gain),
        difference: difference(&each.difference),
    });
    let functions = comparison.functions.iter().map(|each| Function {
        function: each.name,
        module: each.module,
        waiting: each.waiting,
        difference: difference(&each.difference),
    });
    let document = Document {
        format: FORMAT,
        summary: told.headline,
        caveats: told.caveats,
        basis: comparison.basis,
        noise: Number(comparison.noise),
        before,
        after,
        elapsed: Elapsed {
            change: comparison.elapsed.change,
            doubt: comparison.elapsed.doubt,
            margin_s: Number(comparison.elapsed.margin),
            achieved_gain_s: comparison.achieved_s().map(Number),
            achieved_gain: comparison.achieved_s().map(gain),
        },
        findings: findings.collect(),
        functions: functions.collect(),
    };
    safe_json(&serde_json::to_string_pretty(&document).expect("every key is a string"))
}

fn side<'a>(side: &compare::Side<'a>) -> Side<'a> {
    let info = &side.run.info;
    Side {
        command: &info.command,
        complete: info.complete,
        attached: info.attached,
        tid: side.tid(),
        rank: if let Part::Rank(rank) = side.part { Some(rank) } else { None },
        phase: if let Part::Phase(id) = side.part { Some(u64::from(id) + 1) } else { None },
        elapsed_s: Number(side.duration_s),
        lost_to_machine_s: Number(side.machine_s),
    }
}

fn difference(difference: &compare::Difference) -> Difference {
    let [before_s, after_s] = difference.seconds.map(|seconds| seconds.map(Number));
    let [before_share, after_share] = difference.shares.map(|share| share.map(Number));
    let compare::Difference { change, doubt, margin, .. } = *difference;
    Difference { change, doubt, before_s, after_s, before_share, after_share, margin: Number(margin) }
}
