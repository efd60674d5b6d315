//! The selected probe or place: its figures, latencies, history, problems and log.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget, Wrap};
use whyslow_analysis::probes::Site;
use whyslow_consultant::{self as view, ProbeView};
use whyslow_metrics::{Bucket, Histogram, LatencyBucket};
use whyslow_report::names::{elide, safe};
use whyslow_report::probes;
use whyslow_report::words::{exact, fine_duration};

use crate::chart::{Chart, sparkline};
use crate::pane::Scene;
use crate::plain::draw_rule;

const TALLEST_CHARTS: u16 = 14;
const MOST_PROBLEMS: usize = 50;
/// Those of a latency's bound and its count of calls, with their gaps.
const LABEL_COLUMNS: usize = 26;

pub(super) fn draw(probe: &ProbeView, site: Option<Site>, area: Rect, buffer: &mut Buffer, scene: &Scene) {
    let theme = scene.theme;
    let title = site.map_or_else(|| probe.probe.text.clone(), |site| probes::title(&site.seen.site));
    let title = Span::styled(elide(&title, usize::from(area.width).saturating_sub(4)), theme.heading);
    let origin = Span::styled(site.map(probes::origin).unwrap_or_default(), theme.faint);
    draw_rule(vec![title], origin, theme.faint, area, buffer);

    let area = area.inner(Margin::new(1, 0));
    let sentences = sentences(probe, site, scene);
    // Wrapping at spaces wastes the ends of rows.
    let rows = |line: &Line| line.width().div_ceil(usize::from(area.width).saturating_sub(8).max(1));
    let height = sentences.iter().map(rows).sum::<usize>().min(usize::from(area.height)) as u16;
    let [_, text, rest] = Layout::vertical([1.into(), height.into(), Constraint::Fill(1)]).areas(area);
    Paragraph::new(sentences).wrap(Wrap { trim: true }).render(text, buffer);

    let has_log = site.map_or(probe.sites.iter().any(|seen| !seen.log.is_empty()), |site| !site.seen.log.is_empty());
    let charted = site.filter(|site| site.seen.history.is_some() || site.timing().is_some());
    let height = charted.map_or(0, |_| if has_log { rest.height * 3 / 5 } else { rest.height }).min(TALLEST_CHARTS);
    let [charts, log] = Layout::vertical([height.into(), Constraint::Fill(1)]).areas(rest);
    charted.into_iter().for_each(|site| draw_charts(site, charts, buffer, scene));
    if has_log && log.height > 1 {
        let (entries, note) = probes::latest_entries(probe, site, usize::from(log.height) - 1);
        draw_rule(
            vec![Span::raw("log")],
            Span::styled(note.unwrap_or_default(), theme.faint),
            theme.faint,
            log,
            buffer,
        );
        entries.into_iter().zip(log.rows().skip(1)).for_each(|(entry, row)| entry.render(row, buffer));
    }
}

fn sentences(probe: &ProbeView, site: Option<Site>, scene: &Scene) -> Vec<Line<'static>> {
    let is_pending = scene.live && probe.removed_at_s.is_none() && probe.sites.is_empty() && probe.problems.is_empty();
    if is_pending {
        return vec![Line::styled("It is being put in.", scene.theme.faint)];
    }
    let said: Vec<_> = site.map(probes::figures).into_iter().chain(probes::span(probe)).collect();
    let is_its_own = |function: Option<&str>| {
        site.is_none_or(|site| probe.sites.len() == 1 || function == Some(site.seen.site.name.as_str()))
    };
    let problems = probes::problems(probe).filter(|(function, _)| is_its_own(*function)).take(MOST_PROBLEMS);
    let problems = problems.map(|(_, sentence)| Line::styled(safe(sentence), scene.theme.warning));
    (!said.is_empty()).then(|| Line::raw(said.join(" "))).into_iter().chain(problems).collect()
}

fn draw_charts(site: Site, area: Rect, buffer: &mut Buffer, scene: &Scene) {
    let buckets = site.buckets();
    let (width, gap) = if buckets.is_empty() { (0, 0) } else { (area.width / 2 - 1, 2) };
    let [latency, _, history] = Layout::horizontal([width.into(), gap.into(), Constraint::Fill(1)]).areas(area);
    draw_latency(&buckets, latency, buffer, scene);
    draw_history(site, [0.0, scene.run.view.summary.elapsed_s], history, buffer, scene);
}

/// A row for each bucket, or for as few neighbours as make them all fit.
fn draw_latency(buckets: &[LatencyBucket], area: Rect, buffer: &mut Buffer, scene: &Scene) {
    if buckets.is_empty() || area.height < 2 {
        return;
    }
    let theme = scene.theme;
    draw_rule(vec![Span::raw("latency")], Span::default(), theme.faint, area, buffer);
    let merge = |group: &[LatencyBucket]| {
        group.iter().fold((0.0, 0_u64), |(_, calls), bucket| (bucket.up_to_s, calls.saturating_add(bucket.calls)))
    };
    let merged: Vec<_> = buckets.chunks(buckets.len().div_ceil(usize::from(area.height) - 1)).map(merge).collect();
    let most = merged.iter().map(|(_, calls)| *calls).max().unwrap_or(0);
    let room = usize::from(area.width).saturating_sub(LABEL_COLUMNS).max(1);
    for ((up_to_s, calls), row) in merged.into_iter().zip(area.rows().skip(1)) {
        let bar = match (calls as f64 / most as f64 * room as f64).round() as usize {
            0 if calls > 0 => "▏".to_owned(),
            length => "█".repeat(length),
        };
        let bound = Span::styled(format!("≤ {:>7} ", fine_duration(up_to_s)), theme.faint);
        Line::from_iter([bound, Span::styled(bar, theme.accent), format!(" {}", exact(calls)).into()])
            .render(row, buffer);
    }
}

/// Under a rule that names it.
pub(crate) fn draw_history(site: Site, span: view::Span, area: Rect, buffer: &mut Buffer, scene: &Scene) {
    let theme = scene.theme;
    let [rule, chart] = Layout::vertical([1.into(), Constraint::Fill(1)]).areas(area);
    let Some(Raised { histogram, floor, top }) = Raised::of(site) else {
        return Line::styled("No history: it is kept only for the first places that are hit.", theme.faint)
            .render(rule, buffer);
    };
    let title = match site.is_variable() {
        true if floor < 0.0 => format!("value above {}", probes::level(floor)),
        true => "value".to_owned(),
        false => "hits a second".to_owned(),
    };
    draw_rule(vec![title.into()], Span::default(), theme.faint, rule, buffer);
    let (histogram, phases) = (&histogram, &scene.run.view.phases);
    Chart { histogram, span, top, label: probes::level, threshold: None, phases, theme }.render(chart, buffer);
}

/// Its history in one row, with its own peak as a full bar.
pub(crate) fn trend(site: Site, span: view::Span, columns: usize) -> String {
    Raised::of(site).map(|raised| sparkline(&raised.histogram, span, raised.top, columns)).unwrap_or_default()
}

/// A history with nothing below zero, since a variable may be negative and bars are not.
struct Raised {
    histogram: Histogram,
    floor: f64,
    top: f64,
}

impl Raised {
    fn of(site: Site) -> Option<Self> {
        let history = site.history()?;
        let values = || history.buckets().iter().filter_map(Bucket::value).filter(|value| value.is_finite());
        let floor = values().fold(0.0, f64::min);
        let raise = |bucket: &Bucket| Bucket { total_s: bucket.total_s - floor * bucket.covered_s, ..*bucket };
        let histogram = Histogram::from_parts(history.width_s(), history.buckets().iter().map(raise).collect())?;
        Some(Self { histogram, floor, top: values().fold(floor, f64::max) - floor })
    }
}
