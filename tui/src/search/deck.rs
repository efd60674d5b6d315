//! The rows above the tree in playback: how far it has come, what was decided, and what was being measured.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};
use whyslow_consultant::{Decision, Event, ExperimentId, Steer, View};
use whyslow_metrics::Measurement;
use whyslow_report::names::{elide, safe};
use whyslow_report::search::{Mark, label};
use whyslow_report::words::{count, duration, fine_percent};

use super::Shown;
use super::playback::Playback;
use crate::plain::draw_rule;

pub(super) const HEIGHT: u16 = 5;
const STATE_COLUMNS: u16 = 18;
const COUNT_COLUMNS: u16 = 24;

/// Where the progress bar lies in a deck drawn in `area`.
pub(super) fn track(area: Rect) -> Rect {
    let width = area.width.saturating_sub(STATE_COLUMNS + COUNT_COLUMNS);
    Rect::new(area.x + STATE_COLUMNS, area.y, width, 1)
}

pub(super) fn draw(area: Rect, buffer: &mut Buffer, shown: &Shown, playback: &Playback) {
    let (theme, view) = (shown.scene.theme, &shown.scene.run.view);
    let (made, room) = (playback.made(view), usize::from(area.width).saturating_sub(12));
    let speed = if playback.speed < 1.0 { format!("1/{}", 1.0 / playback.speed) } else { playback.speed.to_string() };
    let state = format!(" {} ×{speed}", if playback.is_playing { "playing" } else { "paused" });
    let cells = usize::from(track(area).width);
    let played = ((playback.progress(view) * cells as f64).round() as usize).min(cells);
    let progress = Line::from(vec![
        Span::styled(format!("{state:<0$}", usize::from(STATE_COLUMNS)), theme.heading),
        Span::styled("━".repeat(played), theme.accent),
        Span::styled("─".repeat(cells - played), theme.faint),
        Span::raw(format!("  decision {} of {}", made.len(), view.decisions.len())),
    ]);
    let field = |name: &str, text: &str, style| {
        Line::from(vec![Span::styled(format!(" {name:<10}"), theme.faint), Span::styled(elide(text, room), style)])
    };
    let plain = Default::default();
    let (decided, reason) = match made.last() {
        Some(decision) => (headline(decision, shown), reason(decision)),
        None => ("nothing yet".to_owned(), String::new()),
    };
    let lines = vec![
        progress,
        field("Decided", &decided, theme.heading),
        field("Reason", &reason, plain),
        field("Measuring", &measurements(playback, view), plain),
    ];
    Paragraph::new(lines).render(area, buffer);
    let note = folded_note(view).map(|note| Span::styled(note, theme.warning));
    if let Some(last) = area.rows().nth(usize::from(HEIGHT) - 1) {
        draw_rule(Vec::from_iter(note), Span::default(), theme.faint, last, buffer);
    }
}

fn headline(decision: &Decision, shown: &Shown) -> String {
    let found = |id: ExperimentId| shown.tree.find(id).map(|node| &shown.experiments[node]);
    let named = |id| match found(id) {
        Some(experiment) => label(experiment, None, &shown.scene.run.view.lanes),
        None => "an experiment that was later dropped".to_owned(),
    };
    match decision.event {
        Event::Experiment { id, status } => format!("{}: {}", named(id), Mark::of_status(status).name()),
        Event::Instrument { measurement, rate: None, .. } => format!("stop measuring {}", name(measurement)),
        Event::Instrument { measurement, rate: Some(rate), predicted_cost } => {
            format!("measure {}, for {} of a processor", rated(measurement, rate), fine_percent(predicted_cost))
        }
        Event::Phase { phase } => format!("phase {} begins", u64::from(phase) + 1),
        Event::Steer { ref order } => match *order {
            Steer::AddProbe(ref probe) => format!("add the probe {}", whyslow_report::names::safe(&probe.text)),
            Steer::RemoveProbe(_) => "remove a probe".to_owned(),
            Steer::Refine(id) => format!("refine {}", named(id)),
            Steer::Prune(id) => format!("prune {}", named(id)),
            Steer::StartPhase => "start a phase".to_owned(),
            Steer::Threshold(threshold) => format!("set the threshold to {}", fine_percent(threshold)),
            Steer::Budget(budget) => format!("set the budget to {}", fine_percent(budget)),
            Steer::Pause => "pause the search".to_owned(),
            Steer::Resume => "resume the search".to_owned(),
        },
        Event::Folded => "what is no longer known".to_owned(),
    }
}

fn reason(decision: &Decision) -> String {
    match decision.folded {
        0 => safe(&decision.reason),
        folded => format!("{} (after {} folded away)", safe(&decision.reason), count(folded, "decision")),
    }
}

fn folded_note(view: &View) -> Option<String> {
    let last = view.decisions.iter().rfind(|decision| decision.folded > 0 || decision.event == Event::Folded)?;
    let lost = view.decisions.iter().fold(0, |lost, decision| decision.folded.saturating_add(lost));
    Some(format!("The log was folded: up to {} it lacks {}", duration(last.at_s), count(lost, "decision")))
}

fn measurements(playback: &Playback, view: &View) -> String {
    let on: Vec<String> =
        playback.rates(view).into_iter().map(|(measurement, rate)| rated(measurement, rate)).collect();
    if on.is_empty() { "only the threads' counters".to_owned() } else { on.join(", ") }
}

fn rated(measurement: Measurement, rate: f64) -> String {
    match measurement {
        Measurement::Contention => name(measurement).to_owned(),
        _ if rate < 9.95 => format!("{} {rate:.1}/s", name(measurement)),
        _ => format!("{} {rate:.0}/s", name(measurement)),
    }
}

fn name(measurement: Measurement) -> &'static str {
    match measurement {
        Measurement::CpuStacks => "running stacks",
        Measurement::WaitStacks => "waiting stacks",
        Measurement::FaultStacks => "page faults",
        Measurement::CacheMisses => "cache misses",
        Measurement::Contention => "the machine's load",
        Measurement::SystemCalls => "system calls",
        Measurement::AllocationSizes => "allocation sizes",
        Measurement::MpiCalls => "MPI calls",
        Measurement::Messages => "messages",
        Measurement::CallCounts => "call counts",
    }
}
