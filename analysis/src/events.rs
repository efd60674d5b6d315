//! The user's events by function and line.

use std::collections::BTreeMap;

use whyslow_consultant::{EventPlace, EventView};
use whyslow_metrics::Function;

/// The part of an event's total that is in one function, or on one of its lines.
#[derive(Clone, Copy, Debug, Default)]
pub struct Part {
    pub amount: f64,
    pub samples: u64,
}

pub struct FunctionPart<'a> {
    pub function: &'a Function,
    pub part: Part,
    /// The greatest first.
    pub lines: Vec<LinePart<'a>>,
}

pub struct LinePart<'a> {
    pub file: Option<&'a str>,
    pub line: Option<u32>,
    pub part: Part,
}

impl Part {
    fn add(&mut self, place: &EventPlace) {
        self.amount += place.amount;
        self.samples = self.samples.saturating_add(place.samples);
    }
}

/// Absent if it was never counted, or the file is damaged.
pub fn total(event: &EventView) -> Option<f64> {
    event.total.filter(|total| total.is_finite() && *total >= 0.0)
}

pub(crate) fn sound_places(event: &EventView) -> impl Iterator<Item = &EventPlace> {
    event.places.iter().filter(|place| place.amount.is_finite() && place.amount > 0.0)
}

/// The part of the total that no sample stands for.
pub fn unplaced(event: &EventView) -> Option<f64> {
    Some((total(event)? - sound_places(event).map(|place| place.amount).sum::<f64>()).max(0.0))
}

/// The greatest first.
pub fn functions(event: &EventView) -> Vec<FunctionPart<'_>> {
    let mut functions = BTreeMap::<&Function, (Part, BTreeMap<_, Part>)>::new();
    for place @ EventPlace { frame, .. } in sound_places(event) {
        let (part, lines) = functions.entry(&frame.function).or_default();
        part.add(place);
        lines.entry((frame.file.as_deref(), frame.line.filter(|line| *line > 0))).or_default().add(place);
    }
    let mut functions = Vec::from_iter(functions.into_iter().map(|(function, (part, lines))| {
        let mut lines = Vec::from_iter(lines.into_iter().map(|((file, line), part)| LinePart { file, line, part }));
        lines.sort_by(|a, b| b.part.amount.total_cmp(&a.part.amount));
        FunctionPart { function, part, lines }
    }));
    functions.sort_by(|a, b| b.part.amount.total_cmp(&a.part.amount));
    functions
}
