//! Draws the Timeline: a legend, the lanes, utilisation on the same axis, and the selected lane in words.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::symbols::bar;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use whyslow_analysis::timeline::{Activity, Mix, Track};
use whyslow_consultant::HostState;
use whyslow_metrics::{Bucket, HostId, Lane, LaneId};
use whyslow_report::hosts;
use whyslow_report::names::elide;
use whyslow_report::words::{duration, percent};

use super::{Entry, TimelinePane, actions, labels, messages};
use crate::chart::Chart;
use crate::pane::Scene;
use crate::plain::draw_rule;
use crate::theme::Theme;

/// What a [`Chart`] takes on its left for a short scale.
const SCALE_COLUMNS: u16 = 5;
/// The tallest leaves a gap under the lane above.
const BARS: [&str; 7] = [
    bar::ONE_EIGHTH,
    bar::ONE_QUARTER,
    bar::THREE_EIGHTHS,
    bar::HALF,
    bar::FIVE_EIGHTHS,
    bar::THREE_QUARTERS,
    bar::SEVEN_EIGHTHS,
];

/// The name, the time axis, the busy share and the latest call.
fn columns(line: Rect) -> [Rect; 4] {
    let (name, call) = ((line.width / 6).clamp(17, 26), if line.width < 70 { 0 } else { (line.width / 4).min(44) - 3 });
    Layout::horizontal([name.into(), Constraint::Fill(1), 6.into(), call.into()]).areas(line)
}

fn style(activity: Activity, theme: &Theme) -> Style {
    match activity {
        Activity::Computing => theme.computing,
        Activity::Kernel => theme.kernel,
        Activity::Waiting => theme.waiting,
        Activity::Queued => theme.queued,
        Activity::Mpi => theme.mpi,
    }
}

/// A bar as high as the lane was busy. Without colour, only computing is a bar.
fn mark(activity: Activity, busy: f64, theme: &Theme) -> Span<'static> {
    let symbol = match activity {
        Activity::Kernel if !theme.has_colour => "▒",
        Activity::Waiting if !theme.has_colour => "─",
        Activity::Queued if !theme.has_colour => "×",
        Activity::Mpi if !theme.has_colour => "═",
        _ => BARS[((busy * 6.0).round() as usize).min(BARS.len() - 1)],
    };
    Span::styled(symbol, style(activity, theme))
}

impl TimelinePane {
    pub(super) fn paint(&mut self, area: Rect, buffer: &mut Buffer, scene: &Scene) {
        let theme = scene.theme;
        if self.entries.is_empty() {
            let text =
                if scene.filter.is_empty() { " No thread has been seen." } else { " No thread matches the filter." };
            return Line::styled(text, theme.faint).render(area, buffer);
        }
        // The chart takes some of the room that few lanes leave.
        let sampled = scene.run.view.messages.as_ref().map_or(&[][..], |messages| &messages.timeline);
        let messages_height = u16::from(!sampled.is_empty());
        let acted = scene.run.info.contract.as_ref().map_or(&[][..], |conduct| &conduct.actions);
        let actions_height = 2 * u16::from(!acted.is_empty());
        let room = area.height.saturating_sub(5 + messages_height + actions_height);
        let lanes_height = (room - (room / 3).min(7)).min(self.entries.len().try_into().unwrap_or(u16::MAX));
        let gap = u16::from(room - lanes_height > 7);
        let chart_height = (room - lanes_height - gap).min(9);
        let heights =
            [1, lanes_height, messages_height, actions_height, 1, chart_height, gap, 2, 1].map(Constraint::Length);
        let [headings, lanes, traffic, acts, caption, chart, _, detail, legend] = Layout::vertical(heights).areas(area);

        let window = self.cursor.window(lanes, self.entries.len());
        self.headings(window.clone(), headings, buffer, scene);
        for (index, line) in window.zip(lanes.rows()) {
            match self.entries[index] {
                Entry::Host(id) => host(id, line, buffer, scene),
                Entry::Lane(id) => self.lane(id, line, buffer, scene),
            }
            if index == self.cursor.index() {
                let name = columns(line)[0];
                buffer.set_style(Rect { width: name.width.saturating_sub(1), ..name }, theme.selected.not_dim());
            }
        }
        if !acts.is_empty() {
            let [marks, words] = Layout::vertical([1, 1]).areas(acts);
            let [name, axis, ..] = columns(marks);
            actions::draw(acted, self.span(scene), [name, axis, words], buffer, theme);
        }
        self.utilisation(caption, chart, buffer, scene);
        if let Some((id, lane)) = self.selected_lane(scene) {
            self.detail(id, lane, detail, buffer, scene);
            if !traffic.is_empty() && !lane.ranks.is_empty() {
                messages::draw(sampled, &lane.ranks, self.span(scene), columns(traffic), buffer, theme);
            }
        }
        let key = |activity| {
            let busy = f64::from(matches!(activity, Activity::Computing | Activity::Kernel));
            [
                " ".into(),
                mark(activity, busy, theme),
                Span::styled(format!(" {} ", labels::activity(activity)), theme.faint),
            ]
        };
        let mut keys = Line::from_iter(Activity::of(&scene.run.view).iter().copied().flat_map(key));
        let height = Span::styled("  height: how busy", theme.faint);
        keys.extend((keys.width() + height.width() <= legend.width.into()).then_some(height));
        keys.render(legend, buffer);
    }

    fn headings(&self, shown: std::ops::Range<usize>, line: Rect, buffer: &mut Buffer, scene: &Scene) {
        let (theme, [name, axis, busy, call]) = (scene.theme, columns(line));
        let [start_s, end_s] = self.span(scene);
        let title = match self.entries.len() {
            all if all > shown.len() => format!(" {}–{} of {all}", shown.start + 1, shown.end),
            _ => " thread".to_owned(),
        };
        let step_s = self.utilisation.width_s().max((end_s - start_s) / f64::from(axis.width.max(1)));
        let range = if self.window.is_zoomed() {
            format!("{} to {}", duration(start_s), duration(end_s))
        } else {
            "whole run".to_owned()
        };
        let steps = Span::styled(format!(" in steps of {}", duration(step_s)), theme.faint);
        Line::styled(title, theme.heading).render(name, buffer);
        Line::from_iter([Span::styled(range, theme.accent), steps]).render(axis, buffer);
        Line::styled("busy ", theme.heading).right_aligned().render(busy, buffer);
        Line::styled(" latest call", theme.heading).render(call, buffer);
    }

    fn lane(&self, id: LaneId, line: Rect, buffer: &mut Buffer, scene: &Scene) {
        let (theme, view, [name, axis, busy, call]) = (scene.theme, &scene.run.view, columns(line));
        let Some(lane) = view.lanes.get(usize::from(id.0)) else { return };
        let (track, span) = (Track::new(view, id), self.span(scene));
        let is_gone = lane.ended && scene.live;
        let text = elide(&labels::lane_name(&view.lanes, id), usize::from(name.width).saturating_sub(2));
        Line::styled(format!(" {text}"), if is_gone || lane.is_launcher { theme.faint } else { Style::new() })
            .render(name, buffer);
        let marks = track.mixes(span, axis.width.into()).map(|mix| Some(mark(mix?.main()?, mix?.busy(), theme)));
        Line::from_iter(marks.map(|mark| mark.unwrap_or(" ".into()))).render(axis, buffer);
        let share = track.mix(span).map_or("· ".to_owned(), |mix| format!("{:.0}% ", mix.busy() * 100.0));
        Line::raw(share).right_aligned().render(busy, buffer);

        let room = usize::from(call.width).saturating_sub(1);
        let latest = match &lane.latest {
            _ if is_gone => Span::styled("ended", theme.faint),
            Some(latest) => {
                let activity = Activity::ALL.into_iter().rfind(|activity| activity.metric().includes(latest.state));
                let tint = activity.map_or(theme.faint, |activity| style(activity, theme));
                Span::styled(elide(&labels::call(latest, room), room), tint)
            }
            None => Span::styled("not sampled", theme.faint),
        };
        Line::from_iter([" ".into(), latest]).render(call, buffer);
    }

    fn utilisation(&self, caption: Rect, area: Rect, buffer: &mut Buffer, scene: &Scene) {
        let (theme, span, [name, axis, busy, _]) = (scene.theme, self.span(scene), columns(area));
        if area.height < 2 || name.width < SCALE_COLUMNS {
            return;
        }
        draw_rule(
            vec![Span::styled("processors in use", theme.heading)],
            Span::default(),
            theme.faint,
            caption,
            buffer,
        );
        if let Some(mean) = self.utilisation.over(span[0]..span[1]).value().filter(|mean| mean.is_finite()) {
            let rest = Rect { width: area.right() - busy.x, ..busy };
            Line::raw(format!("  mean {mean:.1}")).render(rest, buffer);
        }
        // A slight excess is noise, and does not add a processor to the scale.
        let peak = self.utilisation.buckets().iter().filter_map(Bucket::value).fold(0.0, f64::max);
        let chart = Chart {
            histogram: &self.utilisation,
            span,
            top: (peak * 0.95).ceil().clamp(1.0, 9999.0),
            label: |processors| format!("{processors:.0}"),
            threshold: None,
            phases: &scene.run.view.phases,
            theme,
        };
        chart.render(Rect { x: axis.x - SCALE_COLUMNS, width: axis.width + SCALE_COLUMNS, ..axis }, buffer);
    }

    fn detail(&self, id: LaneId, lane: &Lane, area: Rect, buffer: &mut Buffer, scene: &Scene) {
        let theme = scene.theme;
        let [first, second] = Layout::vertical([1, 1]).areas(area);
        let shares = |mix: Mix| {
            let present = Activity::ALL.into_iter().filter(|activity| mix.share(*activity) >= 0.005);
            let said =
                present.map(|activity| format!("{} {}", percent(mix.share(activity)), labels::activity(activity)));
            said.collect::<Vec<_>>().join(", ")
        };
        let shares =
            Track::new(&scene.run.view, id).mix(self.span(scene)).map_or("not seen in this span".into(), shares);
        let name =
            Span::styled(format!(" {}", elide(&labels::lane_name(&scene.run.view.lanes, id), 32)), theme.heading);
        Line::from_iter([name, format!(": {shares}").into()]).render(first, buffer);

        let mut said = match lane.pid {
            _ if lane.ranks.count() > 1 => format!("the mean of {} ranks that behave alike", lane.ranks.count()),
            Some(pid) => format!("process {} {pid}", lane.process),
            None => "brief or idle threads, together".to_owned(),
        };
        said += if lane.ended { ", ended" } else { "" };
        if let Some(latest) = &lane.latest {
            said += "; last seen in ";
            said += &labels::call(latest, usize::from(area.width).saturating_sub(Span::raw(&said).width() + 1));
        }
        let said = elide(&said, usize::from(area.width).saturating_sub(1));
        Line::styled(format!(" {said}"), theme.faint).render(second, buffer);
    }
}

fn host(id: HostId, line: Rect, buffer: &mut Buffer, scene: &Scene) {
    let (theme, view, [name, axis, ..]) = (scene.theme, &scene.run.view, columns(line));
    let text = elide(&labels::host_name(view, id), usize::from(name.width).saturating_sub(3));
    Line::styled(format!("▪ {text}"), theme.heading).render(name, buffer);
    if let Some(host) = view.summary.hosts.iter().find(|host| host.id == id) {
        let style = if host.state == HostState::Silent { theme.hot } else { theme.faint };
        Line::styled(hosts::status(host), style).render(Rect { width: line.right() - axis.x, ..axis }, buffer);
    }
}
