//! All that is known of the selected row.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};
use whyslow_consultant::{ExperimentView, Finding, Place, Summary};
use whyslow_metrics::Metric;
use whyslow_report::names::{elide, safe};
use whyslow_report::search::{Key, Mark, Row, label};
use whyslow_report::stack::{frames, sited};
use whyslow_report::words::{self, duration, fine_percent, percent};

use super::Shown;
use super::fields::{self, Field};
use super::place::locate;
use super::playback::subject;
use crate::chart::Chart;
use crate::plain::draw_rule;

/// With fewer rows than this, the chart stands beside the verdict.
const ROOMY: u16 = 18;
const VERDICT_ROWS: u16 = 3;
const VERDICT_COLUMNS: u16 = 45;
const CHART_ROWS: u16 = 7;
/// Two shares of one finding that differ by more than this need explaining.
const NOTABLE_GAP: f64 = 0.1;

pub(super) fn draw(area: Rect, buffer: &mut Buffer, shown: &Shown, row: &Row, remark: Span) {
    let (theme, experiment) = (shown.scene.theme, &shown.experiments[row.node]);
    let finding = shown.finding(row);
    let title = match (row.key, finding) {
        (Key::Rejected(_), _) => format!("{} ruled out", row.members.len()),
        (Key::Alike(_), _) => format!("{} threads alike", row.members.len()),
        (_, Some(finding)) => format!("{} {}", Mark::Finding.symbol(), finding.title),
        (_, None) => label(experiment, None, &shown.scene.run.view.lanes),
    };
    let [top, body] = Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(area);
    let title = Span::styled(elide(&title, usize::from(area.width).saturating_sub(remark.width() + 7)), theme.heading);
    draw_rule(vec![title], remark, theme.faint, top, buffer);
    let body = body.inner(Margin::new(1, 0));
    if !row.members.is_empty() {
        return Paragraph::new(members(shown, row, body)).render(body, buffer);
    }

    let is_roomy = body.height >= ROOMY;
    let (length, rest) = (Constraint::Length, Constraint::Fill(1));
    let [verdict_area, chart_area, fields_area] = if is_roomy {
        Layout::vertical([length(VERDICT_ROWS), length(CHART_ROWS), rest]).spacing(1).areas(body)
    } else {
        let [upper, lower] = Layout::vertical([length(VERDICT_ROWS), rest]).areas(body);
        let [left, right] = Layout::horizontal([length(VERDICT_COLUMNS), rest]).areas(upper);
        [left, right, lower]
    };
    Paragraph::new(verdict(shown, experiment, finding)).render(verdict_area, buffer);
    draw_chart(chart_area, buffer, shown, experiment, finding);
    fields::draw(fields_area, buffer, theme, &account(shown, experiment, finding, is_roomy), is_roomy);
}

fn members(shown: &Shown, row: &Row, area: Rect) -> Vec<Line<'static>> {
    let rows = usize::from(area.height);
    let listed = if row.members.len() > rows { rows.saturating_sub(1) } else { rows };
    let line = |member: &usize| {
        let figure = measured(&shown.experiments[*member]).unwrap_or_else(|| "not measured".to_owned());
        let room = usize::from(area.width).saturating_sub(20).min(40);
        Line::raw(format!("{:<room$}  {figure}", elide(&shown.label(*member), room)))
    };
    let more = row.members.len().checked_sub(listed).filter(|more| *more > 0);
    let more = more.map(|more| Line::styled(format!("and {more} more; Enter unfolds them"), shown.scene.theme.faint));
    row.members.iter().take(listed).map(line).chain(more).collect()
}

fn measured(experiment: &ExperimentView) -> Option<String> {
    let value = experiment.value?;
    Some(experiment.interval.map_or_else(|| percent(value), |interval| words::share(value, interval)))
}

fn verdict(shown: &Shown, experiment: &ExperimentView, finding: Option<&Finding>) -> Vec<Line<'static>> {
    let (theme, mark) = (shown.scene.theme, Mark::of(experiment));
    let mut standing = Line::from(Span::styled(format!("{} {}", mark.symbol(), mark.name()), theme.mark(mark)));
    let link = if mark == Mark::WasTrue { ", then" } else { ":" };
    standing.extend(measured(experiment).map(|share| Span::raw(format!("{link} {share}"))));
    if experiment.threshold.is_finite() {
        standing.push_span(format!(", threshold {}", fine_percent(experiment.threshold)));
    }
    let history = match finding {
        Some(finding) => {
            let share = words::share(finding.share, finding.interval);
            Some(format!("{share} of {} while it held", whyslow_report::whose_time(finding)))
        }
        None => experiment.confirmed_at_s.map(|at_s| format!("First confirmed at {}", duration(at_s))),
    };
    let saving = finding.map(|finding| {
        let saved = duration(finding.gain * shown.scene.run.view.summary.elapsed_s);
        let fix = if finding.gain_if_halved.is_some() { "Removing" } else { "Fixing" };
        match finding.gain {
            _ if !finding.cycle.is_empty() => Line::styled("Its threads are stuck for good", theme.hot),
            _ if finding.harmless => Line::raw("Harmless: it does not delay the job"),
            gain => Line::styled(format!("{fix} it saves about {} ({saved})", percent(gain)), theme.hot),
        }
    });
    [Some(standing), history.map(Line::raw), saving].into_iter().flatten().collect()
}

fn draw_chart(area: Rect, buffer: &mut Buffer, shown: &Shown, experiment: &ExperimentView, finding: Option<&Finding>) {
    let view = &shown.scene.run.view;
    let cell = view.grid.cell(experiment.metric, &experiment.focus).map(|cell| &cell.histogram);
    let whole = finding.map(|finding| &finding.history).filter(|history| !history.buckets().is_empty()).or(cell);
    let Some(whole) = whole else { return };
    let (histogram, phases) = match shown.playback {
        Some(playback) => (playback.past(whole), playback.phases(view)),
        None => (whole.clone(), view.phases.clone()),
    };
    let chart = Chart {
        histogram: &histogram,
        span: [0.0, view.summary.elapsed_s],
        top: 1.0,
        label: percent,
        threshold: Some(experiment.threshold),
        phases: &phases,
        theme: shown.scene.theme,
    };
    chart.render(area, buffer);
}

fn account(shown: &Shown, experiment: &ExperimentView, finding: Option<&Finding>, is_roomy: bool) -> Vec<Field> {
    let (theme, view) = (shown.scene.theme, &shown.scene.run.view);
    // The profile is of the whole run, which in playback has not happened yet.
    let place = shown.playback.is_none().then(|| locate(experiment, finding, view)).flatten();
    let log = shown.playback.map_or(&view.decisions[..], |playback| playback.made(view));
    let note = shares_note(experiment, finding);
    let latest = log.iter().rfind(|decision| subject(&decision.event) == Some(experiment.id));
    let latest = latest.filter(|_| is_roomy || note.is_none());
    let field = |name, text: String, style| Field { name, parts: vec![safe(&text)], style };
    let fields = [
        place.map(|place| Field { name: "Stack", parts: stack(&place), style: theme.accent }),
        finding.and_then(|it| cause(it, &shown.scene.run.view.summary)).map(|text| field("Cause", text, Style::new())),
        finding.map(|finding| field("Advice", finding.advice.clone(), Style::new())),
        note.map(|note| field("Share", note, Style::new())),
        latest.map(|entry| field("Log", format!("at {}: {}", duration(entry.at_s), entry.reason), theme.faint)),
    ];
    fields.into_iter().flatten().filter(|field| field.parts.iter().any(|part| !part.is_empty())).collect()
}

/// What the tested share is of, where a reader would take it to contradict another figure.
fn shares_note(experiment: &ExperimentView, finding: Option<&Finding>) -> Option<String> {
    let value = experiment.value?;
    let note = match finding {
        Some(finding) if (finding.share - value).abs() > NOTABLE_GAP && Mark::of(experiment) == Mark::True => {
            "is of the critical chain, or of all working threads if larger. The chain is the work that the job's end \
             waits for."
        }
        None if experiment.metric == Metric::WaitTime && value > experiment.threshold => {
            "counts any wait for the job's own threads and processes, such as a join. The blame for that goes to what \
             is waited for."
        }
        _ => return None,
    };
    Some(format!("{} {note}", percent(value)))
}

fn stack(place: &Place) -> Vec<String> {
    let mut frames = frames(place);
    frames.iter_mut().skip(1).for_each(|frame| frame.insert_str(0, "← "));
    frames
}

fn cause(finding: &Finding, summary: &Summary) -> Option<String> {
    let cause = finding.cause.as_ref()?;
    let place = &cause.place;
    let who = match (&place.thread, place.tid, &place.process) {
        (Some(thread), Some(tid), _) => format!("thread {thread} ({tid}) is"),
        (_, _, Some(process)) => format!("a thread of process {process} is"),
        _ => "another thread is".to_owned(),
    };
    let who = whyslow_report::ranks::culprits(finding, cause, summary).unwrap_or(who);
    let code = place.function.as_ref().map(|function| format!(" in {}", sited(function, place))).unwrap_or_default();
    Some(format!("{who} {}{code}{}", cause.activity, if cause.inferred { " (inferred)" } else { "" }))
}
