//! The Probes view: every probed place, and beneath them the selected one.

mod detail;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use whyslow_analysis::probes::{Site, sites_of};
use whyslow_consultant::{ProbeView, Steer};
use whyslow_metrics::{Firing, Point, Probe, ProbeId, ProbeSite};
use whyslow_report::names::elide;
use whyslow_report::probes::{self, HEADINGS};
use whyslow_report::words::exact;

pub(crate) use self::detail::{draw_history, trend};
use crate::chrome::keys::key;
use crate::cursor::Cursor;
use crate::pane::{Gesture, KeyHelp, Pane, Reaction, Scene, SourceTarget};
use crate::plain::explain;

const CELL_COLUMNS: [u16; HEADINGS.len()] = [14, 9, 9, 10, 9, 9];
const NAME_COLUMNS: u16 = 52;
const SHORTEST_TREND: u16 = 10;
const INTRODUCTION: &str = "No probes.

A probe counts and times a function's calls exactly, logs their arguments, or reads a global variable. Give one to \
--probe, or press A in a live search. In Search, Grid and Source, A starts from the selected function.

scale: count and time every call
libz*:inflate*: the same for many, in one library
write@arg0/int,arg2,ret: log arguments and the result
solve@loop, save@call=fsync: count a loop's turns, or one call site
total@read,every=1s: read a variable";

#[derive(Default)]
pub(crate) struct ProbesPane {
    cursor: Cursor,
    /// What the user last chose. The rows move as their figures change.
    chosen: Option<(ProbeId, Option<ProbeSite>)>,
    /// A later probe than this is the user's newest, and gets the selection.
    newest: Option<ProbeId>,
}

/// A probe with one place is one row. Any other has a row of its own, above its places.
#[derive(Clone, Copy)]
struct Row<'a> {
    probe: &'a ProbeView,
    site: Option<Site<'a>>,
}

impl Row<'_> {
    fn key(&self) -> (ProbeId, Option<&ProbeSite>) {
        (self.probe.id, self.site.filter(|_| self.probe.sites.len() > 1).map(|site| &site.seen.site))
    }
}

impl ProbesPane {
    fn rows<'a>(&mut self, scene: &Scene<'a>) -> Vec<Row<'a>> {
        let mut rows = Vec::new();
        for probe in &scene.run.view.probes {
            let is_admitted = scene.admits(&probe.probe.text);
            let mut sites = sites_of(probe);
            sites.retain(|site| is_admitted || scene.admits(&site.seen.site.name));
            if probe.sites.len() != 1 && (is_admitted || !sites.is_empty()) {
                rows.push(Row { probe, site: None });
            }
            rows.extend(sites.into_iter().map(|site| Row { probe, site: Some(site) }));
        }
        let added = scene.run.view.probes.last().filter(|probe| scene.live && probe.added_at_s > 0.0);
        if let Some(probe) = added.filter(|probe| Some(probe.id) > self.newest) {
            (self.newest, self.chosen) = (Some(probe.id), Some((probe.id, None)));
        }
        let chosen = self.chosen.as_ref().map(|(id, site)| (*id, site.as_ref()));
        self.cursor.select(rows.iter().position(|row| Some(row.key()) == chosen).unwrap_or(0));
        rows
    }

    fn selected<'a>(&mut self, scene: &Scene<'a>) -> Option<Row<'a>> {
        self.rows(scene).get(self.cursor.index()).copied()
    }
}

impl Pane for ProbesPane {
    fn keys(&self) -> &'static [KeyHelp] {
        const KEYS: &[KeyHelp] = &[
            key("A", "add", "add a probe, starting from the selected function"),
            key("x", "remove", "take the probe out of all its places; what it saw is kept"),
            key("V", "read", "read a global variable now"),
            key("r", "again", "put a removed probe back, or fire a single one again"),
            key("f", "source", "show the function's source"),
        ];
        KEYS
    }

    fn handle(&mut self, gesture: Gesture, scene: &Scene) -> Option<Reaction> {
        let rows = self.rows(scene);
        let has_moved = self.cursor.handle(gesture, rows.len());
        let row = rows.get(self.cursor.index())?;
        if has_moved {
            self.chosen = Some((row.probe.id, row.key().1.cloned()));
        }
        let ProbeView { id, probe, removed_at_s, .. } = row.probe;
        let again = |probe: Probe| Reaction::Steer(Steer::AddProbe(probe));
        Some(match gesture {
            Gesture::Key('x') if removed_at_s.is_none() => Reaction::Steer(Steer::RemoveProbe(*id)),
            Gesture::Key('x') => Reaction::Say("This probe is already out.".into()),
            Gesture::Key('r') if removed_at_s.is_some() || probe.firing == Firing::Once => again(probe.clone()),
            Gesture::Key('r') => Reaction::Say("This probe is still in place.".into()),
            Gesture::Key('f') | Gesture::Enter => match self.function(scene) {
                Some(target) => Reaction::ShowSource(target),
                None => Reaction::Say("Select a function to see its source.".into()),
            },
            _ => return None,
        })
    }

    fn function(&mut self, scene: &Scene) -> Option<SourceTarget> {
        let ProbeSite { name, module, .. } = &self.selected(scene)?.site.filter(|site| !site.is_variable())?.seen.site;
        Some(SourceTarget { function: name.clone(), module: Some(module.clone()), line: None })
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, scene: &Scene) {
        let rows = self.rows(scene);
        if rows.is_empty() {
            let text = if scene.run.view.probes.is_empty() { INTRODUCTION } else { "No probe passes the filter." };
            return explain(text, area, buffer);
        }
        let height = rows.len().min(usize::from(area.height) / 3) as u16;
        let [top, list, below] = Layout::vertical([1.into(), height.into(), Constraint::Fill(1)]).areas(area);
        let headings = HEADINGS.into_iter().zip(Columns::of(top).cells);
        headings.for_each(|(text, cell)| Line::styled(text, scene.theme.heading).right_aligned().render(cell, buffer));
        Line::styled(" place", scene.theme.heading).render(top, buffer);
        for (index, line) in self.cursor.window(list, rows.len()).zip(list.rows()) {
            let columns = Columns::of(line);
            draw_row(rows[index], &columns, buffer, scene);
            if index == self.cursor.index() {
                scene.theme.select(Rect { width: columns.trend.x - line.x, ..line }, buffer);
            }
        }
        let Row { probe, site } = rows[self.cursor.index()];
        detail::draw(probe, site, below, buffer, scene);
    }
}

struct Columns {
    name: Rect,
    /// The last ones are empty in a narrow terminal.
    cells: [Rect; HEADINGS.len()],
    trend: Rect,
}

impl Columns {
    fn of(line: Rect) -> Self {
        let shown = if line.width < 100 { HEADINGS.len() - 2 } else { HEADINGS.len() };
        let name_width = line.width.saturating_sub(CELL_COLUMNS[..shown].iter().sum::<u16>() + 1).min(NAME_COLUMNS);
        let mut x = line.x;
        let mut take = |width: u16| {
            x += width;
            Rect { x: x - width, width, ..line }.intersection(line)
        };
        let name = take(name_width);
        let cells = std::array::from_fn(|index| take(if index < shown { CELL_COLUMNS[index] } else { 0 }));
        Self { name, cells, trend: take(line.width) }
    }
}

fn draw_row(Row { probe, site }: Row, columns: &Columns, buffer: &mut Buffer, scene: &Scene) {
    let theme = scene.theme;
    let is_inner = site.is_some() && probe.sites.len() > 1;
    let (mark, mark_style) = match probe.removed_at_s {
        _ if is_inner => ("     ", theme.faint),
        Some(_) => (" ○ ", theme.faint),
        None if !probe.problems.is_empty() => (" ! ", theme.warning),
        None => (" ● ", theme.good),
    };
    let name =
        site.filter(|_| is_inner).map_or_else(|| probe.probe.text.clone(), |site| probes::title(&site.seen.site));
    let style = if probe.removed_at_s.is_some() { theme.faint } else { Style::new() };
    let name = elide(&name, usize::from(columns.name.width).saturating_sub(mark.chars().count()));
    Line::from_iter([Span::styled(mark, mark_style), Span::styled(name, style)]).render(columns.name, buffer);
    let Some(site) = site else {
        let noun = if matches!(probe.probe.point, Point::Variable(_)) { "variables" } else { "places" };
        let places = format!("{} {noun}", exact(probe.sites.len() as u64));
        return Line::styled(places, theme.faint).right_aligned().render(columns.cells[0], buffer);
    };
    for (text, cell) in probes::cells(site).into_iter().zip(columns.cells) {
        Line::styled(elide(&text, cell.width.into()), style).right_aligned().render(cell, buffer);
    }
    if columns.trend.width >= SHORTEST_TREND {
        let bars = trend(site, [0.0, scene.run.view.summary.elapsed_s], usize::from(columns.trend.width) - 3);
        Line::styled(format!("  {bars}"), theme.accent).render(columns.trend, buffer);
    }
}
