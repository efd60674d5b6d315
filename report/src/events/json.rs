//! The `events` of the JSON report.

use serde::Serialize;
use whyslow_analysis::events::{self, FunctionPart, LinePart, Part};
use whyslow_consultant::EventView;

use crate::json::{Fraction, Number, four_digits};

#[derive(Serialize)]
pub(crate) struct Event<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    unit: Option<&'a str>,
    includes_kernel: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    total: Option<Number<6>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    counted_share: Option<Fraction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unplaced: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unsampled: Option<&'a str>,
    functions: Vec<Function<'a>>,
    bucket_s: f64,
    per_s: Vec<Option<f64>>,
}

#[derive(Serialize)]
struct Function<'a> {
    function: &'a str,
    module: &'a str,
    #[serde(flatten)]
    part: Sampled,
    lines: Vec<Line<'a>>,
}

#[derive(Serialize)]
struct Line<'a> {
    file: &'a str,
    line: u32,
    #[serde(flatten)]
    part: Sampled,
}

#[derive(Serialize)]
struct Sampled {
    amount: f64,
    samples: u64,
}

impl From<Part> for Sampled {
    fn from(Part { amount, samples }: Part) -> Self {
        Self { amount: four_digits(amount), samples }
    }
}

impl<'a> Event<'a> {
    pub(crate) fn of(event: &'a EventView) -> Self {
        let line = |LinePart { file, line, part }| Some(Line { file: file?, line: line?, part: part.into() });
        let function = |FunctionPart { function, part, lines }| Function {
            function: &function.name,
            module: &function.module,
            part: part.into(),
            lines: lines.into_iter().filter_map(line).collect(),
        };
        let histogram = &event.per_s.histogram;
        Self {
            name: &event.name,
            unit: event.unit.as_deref(),
            includes_kernel: event.includes_kernel,
            total: events::total(event).map(Number),
            counted_share: event.counted_share.map(Number),
            unplaced: events::unplaced(event).map(four_digits),
            unsampled: event.unsampled.as_deref(),
            functions: events::functions(event).into_iter().map(function).collect(),
            bucket_s: histogram.width_s(),
            per_s: histogram.buckets().iter().map(|bucket| bucket.value().map(four_digits)).collect(),
        }
    }
}
