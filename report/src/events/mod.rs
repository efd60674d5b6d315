//! What the reports say of the user's events.

pub(crate) mod json;

use whyslow_analysis::events::{self, FunctionPart};
use whyslow_consultant::{EventView, View};

use crate::names::{self, base_name};
use crate::page::Page;
use crate::page::Tone::{Code, Faint, Plain, Strong};
use crate::words::{count, duration, exact, number, percent};

/// A smaller share is not worth a line.
const LEAST_SHARE: f64 = 0.01;
/// With fewer samples, shares are rough.
const FEW_SAMPLES: u64 = 100;

/// Such as "1,250" or "2.5 s", to three digits or so.
pub fn amount(event: &EventView, amount: f64) -> String {
    match event.unit.as_deref() {
        None => number(amount),
        Some("s") => duration(amount),
        Some(unit) => format!("{} {unit}", number(amount)),
    }
}

pub(crate) fn write(page: &mut Page, view: &View, most_functions: usize) {
    for event in &view.events {
        page.gap();
        tell(page, event, view, most_functions);
    }
}

pub(crate) fn tell(page: &mut Page, event: &EventView, view: &View, most_functions: usize) {
    let mut headline = |text| page.paragraph("", &[(Strong, format!("{}: ", event.name)), (Plain, text)]);
    let Some(total) = events::total(event) else {
        return headline("not measured, since it never had a counter.".into());
    };
    headline(summary(event, total, view.summary.elapsed_s));
    let functions = events::functions(event);
    if functions.is_empty() {
        return;
    }
    let notable = functions.iter().take_while(|function| function.part.amount >= LEAST_SHARE * total);
    let (shown, others) = functions.split_at(notable.count().min(most_functions));
    for FunctionPart { function, part, lines } in shown {
        let line = lines.first().and_then(|line| Some(format!(", most at {}:{}", base_name(line.file?), line.line?)));
        let share = format!("{} in ", percent(part.amount / total));
        page.paragraph(
            " - ",
            &[(Plain, share), (Code, names::function(&function.name)), (Faint, line.unwrap_or_default())],
        );
    }
    let rest = [
        (
            others.iter().map(|other| other.part.amount).sum(),
            format!("in {}", count(others.len() as u64, "other function")),
        ),
        (events::unplaced(event).unwrap_or(0.0), "where no sample fell".to_owned()),
    ];
    for (amount, place) in rest.into_iter().filter(|(amount, _)| *amount >= LEAST_SHARE * total) {
        page.sentence(" - ", Faint, &format!("{} {place}", percent(amount / total)));
    }
}

fn summary(event: &EventView, total: f64, elapsed_s: f64) -> String {
    let mut text = match (event.counted_share, &event.unit) {
        (None, None) => exact(total.round() as u64),
        (None, Some(_)) => amount(event, total),
        (Some(_), _) => format!("about {}", amount(event, total)),
    };
    if !event.includes_kernel {
        text += " outside the kernel";
    }
    if total > 0.0 && elapsed_s > 0.0 {
        text += &format!(" ({} a second)", amount(event, total / elapsed_s));
    }
    if let Some(share) = event.counted_share {
        text += &format!(", scaled up from the {} of the time that it had a counter", percent(share));
    }
    let samples = event.places.iter().fold(0, |sum, place| place.samples.saturating_add(sum));
    text + &match (&event.unsampled, samples) {
        (Some(reason), _) => format!(". It has no places: {reason}."),
        _ if total == 0.0 => ".".to_owned(),
        (None, 0) => ". No sample of it was taken, so it has no places.".to_owned(),
        (None, ..FEW_SAMPLES) => format!(". From only {}:", count(samples, "sample")),
        (None, _) => ".".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scaled_total_says_so() {
        let event = EventView { counted_share: Some(0.4), ..EventView::default() };
        let said = summary(&event, 3e9, 2.0);
        let start = "about 3 billion outside the kernel (1.5 billion a second), scaled up from the 40% of the time";
        assert!(said.starts_with(start), "{said}");
    }
}
