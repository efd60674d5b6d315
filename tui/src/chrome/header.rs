//! The top row: the job, how far it has come, and what the search costs it.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use whyslow_analysis::ranks;
use whyslow_consultant::{Phase, Summary, View};
use whyslow_report::names::{elide, quoted};
use whyslow_report::words::{count, duration, fine_percent};

use crate::orders::Progress;
use crate::pane::Scene;
use crate::search::Playback;
use crate::theme::Theme;

const NAME: &str = " whyslow  ";

pub(crate) fn draw(area: Rect, buffer: &mut Buffer, scene: &Scene, progress: Progress, playback: Option<&Playback>) {
    let (theme, view) = (scene.theme, &scene.run.view);
    let facts = match playback {
        Some(playback) => [
            Some(Span::styled("playback", theme.accent.patch(theme.heading))),
            Some(Span::raw(duration(playback.now_s()))),
            phase(&playback.phases(view)),
            None,
        ],
        None => [
            Some(state(scene, progress)),
            Some(Span::raw(duration(view.summary.elapsed_s))),
            phase(&view.phases),
            cost(&view.summary, theme),
        ],
    };
    let spans = extent(view)
        .into_iter()
        .chain(facts.into_iter().flatten())
        .flat_map(|fact| [Span::styled(" · ", theme.faint), fact]);
    let facts: Line = spans.skip(1).chain([Span::raw(" ")]).collect();

    let command: Vec<String> = scene.run.info.command.iter().map(|word| quoted(word)).collect();
    let room = usize::from(area.width).saturating_sub(NAME.len() + facts.width() + 2);
    let job = Span::styled(elide(&command.join(" "), room), theme.heading);
    Line::from(vec![Span::styled(NAME, theme.accent.patch(theme.heading)), job]).render(area, buffer);
    facts.right_aligned().render(area, buffer);
}

fn state(scene: &Scene, progress: Progress) -> Span<'static> {
    let theme = scene.theme;
    let (state, style) = match (progress, scene.run.view.summary.paused) {
        (Progress::Live, false) => ("live", theme.good),
        (Progress::Live, true) => ("search paused", theme.warning),
        (Progress::JobPaused, false) => ("job paused", theme.hot),
        (Progress::JobPaused, true) => ("job and search paused", theme.hot),
        (Progress::Ended, _) if scene.run.info.complete => ("finished", Style::new()),
        (Progress::Ended, _) => ("cut short", theme.warning),
    };
    Span::styled(state, style.patch(theme.heading))
}

/// How many hosts there are, or else how many ranks. There is no room for both.
fn extent(view: &View) -> Option<Span<'static>> {
    match (ranks::host_count(&view.summary), ranks::count(view)) {
        (..=1, 0) => None,
        (..=1, ranks) => Some(count(ranks.into(), "rank").into()),
        (hosts, _) => Some(count(hosts as u64, "host").into()),
    }
}

fn phase(phases: &[Phase]) -> Option<Span<'static>> {
    let starts = phases.iter().flat_map(|phase| phase.spans.iter().map(|span| (span[0], phase.id)));
    let (_, latest) = starts.max_by(|a, b| a.0.total_cmp(&b.0))?;
    Some(Span::raw(format!("phase {}", u64::from(latest) + 1)))
}

fn cost(summary: &Summary, theme: &Theme) -> Option<Span<'static>> {
    let (observed, budget) = (summary.overhead.observed, summary.overhead.budget);
    let style = if observed > budget { theme.warning } else { Style::new() };
    let text = format!("cost {} of {} budget", fine_percent(observed).replace("under ", "<"), fine_percent(budget));
    (summary.elapsed_s > 0.0).then(|| Span::styled(text, style))
}
