//! The row of tabs.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use whyslow_analysis::ranks;
use whyslow_consultant::View;
use whyslow_report::names::elide;

use crate::pane::Scene;

const FILTER_COLUMNS: usize = 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tab {
    Search,
    Findings,
    Grid,
    Source,
    Timeline,
    Output,
    Probes,
    Mpi,
}

impl Tab {
    pub(crate) const ALL: [Self; 8] =
        [Self::Search, Self::Findings, Self::Grid, Self::Source, Self::Timeline, Self::Output, Self::Probes, Self::Mpi];

    /// The last is only for an MPI job.
    pub(crate) fn of(view: &View) -> &'static [Self] {
        let is_mpi = view.messages.is_some() || ranks::count(view) > 0;
        if is_mpi { &Self::ALL } else { &Self::ALL[..Self::Mpi as usize] }
    }

    pub(crate) fn next(self, tabs: &[Self]) -> Self {
        tabs[(self as usize + 1) % tabs.len()]
    }

    pub(crate) fn previous(self, tabs: &[Self]) -> Self {
        tabs[(self as usize + tabs.len() - 1) % tabs.len()]
    }

    pub(crate) fn name(self) -> &'static str {
        ["Search", "Findings", "Grid", "Source", "Timeline", "Output", "Probes", "MPI"][self as usize]
    }

    fn width(self) -> usize {
        " 1  ".len() + self.name().len()
    }
}

pub(crate) fn at(tabs: &[Tab], column: u16) -> Option<Tab> {
    let mut end = 0;
    tabs.iter().copied().find(|tab| {
        end += tab.width();
        usize::from(column) < end
    })
}

pub(crate) fn draw(area: Rect, buffer: &mut Buffer, scene: &Scene, current: Tab) {
    let theme = scene.theme;
    let filter =
        if scene.filter.is_empty() { String::new() } else { format!("/{} ", elide(scene.filter, FILTER_COLUMNS)) };
    let filter = Line::from(Span::styled(filter, theme.warning)).right_aligned();
    // The last tabs make way for the filter.
    let mut room = usize::from(area.width).saturating_sub(filter.width());
    let fitting = Tab::of(&scene.run.view)
        .iter()
        .copied()
        .take_while(|tab| room.checked_sub(tab.width()).map(|left| room = left).is_some());
    let spans = fitting.flat_map(|tab| {
        let (number, name) = (tab as usize + 1, tab.name());
        if tab == current {
            vec![Span::styled(format!("[{number} {name}]"), theme.accent.patch(theme.heading).patch(theme.selected))]
        } else {
            vec![Span::styled(format!(" {number} "), theme.faint), Span::raw(format!("{name} "))]
        }
    });
    let tabs: Line = spans.collect();
    filter.render(area, buffer);
    buffer.set_line(area.x, area.y, &tabs, area.width);
}
