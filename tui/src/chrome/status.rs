//! The line above the key bar: a passing message, or else how things stand.

use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::text::Span;
use ratatui::widgets::Widget;
use whyslow_consultant::Steer;
use whyslow_metrics::{Point, Probe};
use whyslow_report::hosts;
use whyslow_report::names::elide;
use whyslow_report::words::{count, fine_percent};
use whyslow_store::{Ending, Run};

use crate::orders::Progress;
use crate::pane::Scene;

const MESSAGE_LIFE: Duration = Duration::from_secs(8);

#[derive(Default)]
pub(crate) struct StatusLine {
    message: Option<(String, Duration)>,
}

impl StatusLine {
    pub(crate) fn say(&mut self, message: String) {
        self.message = Some((message, MESSAGE_LIFE));
    }

    /// The search takes a moment to show what an order did.
    pub(crate) fn acknowledge(&mut self, steer: &Steer) {
        self.say(match *steer {
            Steer::Refine(_) => "Testing it afresh, with the costliest places inside it.".to_owned(),
            Steer::Prune(_) => "Pruned, with everything inside it. Press r on it to undo that.".to_owned(),
            Steer::AddProbe(Probe { point: Point::Variable(_), .. }) => "Reading the variable.".to_owned(),
            Steer::AddProbe(_) => "Putting the probe in.".to_owned(),
            Steer::RemoveProbe(_) => "Taking the probe out. What it saw is kept.".to_owned(),
            Steer::StartPhase => "A new phase starts now.".to_owned(),
            Steer::Threshold(threshold) => format!("The threshold is now {}.", fine_percent(threshold)),
            Steer::Budget(budget) => format!("The budget is now {}.", fine_percent(budget)),
            Steer::Pause => "Pausing the search. The job runs on.".to_owned(),
            Steer::Resume => "Resuming the search.".to_owned(),
        });
    }

    pub(crate) fn time_left(&self) -> Option<Duration> {
        self.message.as_ref().map(|(_, left)| *left)
    }

    /// Returns whether a message has expired.
    pub(crate) fn tick(&mut self, passed: Duration) -> bool {
        let expired = self.message.take_if(|(_, left)| {
            *left = left.saturating_sub(passed);
            left.is_zero()
        });
        expired.is_some()
    }

    pub(crate) fn draw(&self, area: Rect, buffer: &mut Buffer, scene: &Scene, progress: Progress) {
        let (theme, run) = (scene.theme, scene.run);
        let (text, style) = match (&self.message, progress) {
            (Some((message, _)), _) => (message.clone(), theme.warning.patch(theme.heading)),
            (_, Progress::JobPaused) => ("The job is paused. Press P to resume it.".to_owned(), theme.hot),
            (_, Progress::Ended) => (format!("{} {}.", ending(run), tally(run)), theme.accent),
            _ if run.view.summary.paused => ("The search is paused, and the job runs on.".to_owned(), theme.warning),
            _ => (format!("Searching. {} so far.", tally(run)), theme.faint),
        };
        let missing =
            hosts::missing(&run.view.summary).filter(|_| self.message.is_none() && progress == Progress::Live);
        let (text, style) = missing.map_or((text, style), |missing| (missing, theme.hot));
        let area = area.inner(Margin::new(1, 0));
        Span::styled(elide(&text, area.width.into()), style).render(area, buffer);
    }
}

fn ending(run: &Run) -> String {
    match run.info.ending {
        _ if !run.info.complete => "The search was cut short.".to_owned(),
        Some(Ending::Exited(status)) => format!("The job has ended, with status {status}."),
        Some(Ending::Signalled(signal)) => format!("The job has ended, by signal {signal}."),
        None => "The search has ended.".to_owned(),
    }
}

fn tally(run: &Run) -> String {
    let harmless = run.view.findings.iter().filter(|finding| finding.harmless).count() as u64;
    match run.view.findings.len() as u64 {
        0 if run.view.summary.too_short && run.info.complete => "It was too short to decide anything".to_owned(),
        0 => "No findings".to_owned(),
        findings if harmless > 0 => format!("{} ({harmless} harmless)", count(findings, "finding")),
        findings => count(findings, "finding"),
    }
}
