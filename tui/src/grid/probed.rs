//! The Grid's rows for probed places. They hold hits, not times, so each spans the columns.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use whyslow_analysis::probes::Site;
use whyslow_consultant as view;
use whyslow_report::probes;

use crate::pane::Scene;
use crate::plain::draw_rule;
use crate::probes::{draw_history, trend};

const MOST_BARS: usize = 24;

pub(super) fn draw_row(site: Site, span: view::Span, area: Rect, buffer: &mut Buffer, scene: &Scene) {
    let [count, ..] = probes::cells(site);
    let figure = format!(" {count} in all");
    let bars = trend(site, span, usize::from(area.width).saturating_sub(figure.len() + 2).min(MOST_BARS));
    Line::from_iter([Span::styled(format!("  {bars}"), scene.theme.accent), figure.into()]).render(area, buffer);
}

pub(super) fn draw_detail(site: Site, span: view::Span, area: Rect, buffer: &mut Buffer, scene: &Scene) {
    let title = Span::styled(probes::title(&site.seen.site), scene.theme.heading);
    draw_rule(vec![title, ": probed".into()], Span::default(), scene.theme.faint, area, buffer);
    let [_, figures, chart] =
        Layout::vertical([1.into(), 1.into(), Constraint::Fill(1)]).areas(area.inner(Margin::new(1, 0)));
    probes::figures(site).render(figures, buffer);
    draw_history(site, span, chart, buffer, scene);
}
