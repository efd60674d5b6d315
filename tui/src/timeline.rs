//! The Timeline view: what each thread did over time.

mod actions;
mod draw;
pub(crate) mod labels;
mod messages;
mod window;

use std::collections::BTreeMap;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use whyslow_analysis::timeline::{lanes_in_order, utilisation};
use whyslow_consultant::{HostState, Span};
use whyslow_metrics::{Histogram, HostId, Lane, LaneId};
use whyslow_report::words::duration;

use crate::cursor::Cursor;
use crate::pane::{Gesture, KeyHelp, Pane, Reaction, Scene, SourceTarget};
use window::Window;

#[derive(Clone, Copy, PartialEq)]
enum Entry {
    Host(HostId),
    Lane(LaneId),
}

#[derive(Default)]
pub(crate) struct TimelinePane {
    cursor: Cursor,
    window: Window,
    /// The revision and the filter that the rest was derived for.
    derived_for: Option<(u64, String)>,
    entries: Vec<Entry>,
    utilisation: Histogram,
}

impl TimelinePane {
    fn refresh(&mut self, scene: &Scene) {
        let wanted = Some((scene.revision, scene.filter.to_owned()));
        if self.derived_for == wanted {
            return;
        }
        let selected = self.entries.get(self.cursor.index()).copied();
        self.derived_for = wanted;
        self.entries = entries(scene);
        self.utilisation = utilisation(&scene.run.view);
        let same = self.entries.iter().position(|entry| Some(*entry) == selected);
        let first_lane = || self.entries.iter().position(|entry| matches!(entry, Entry::Lane(_)));
        self.cursor.select(same.or_else(first_lane).unwrap_or(0));
    }

    fn span(&self, scene: &Scene) -> Span {
        self.window.span(scene.run.view.summary.elapsed_s)
    }

    fn selected_lane<'a>(&self, scene: &Scene<'a>) -> Option<(LaneId, &'a Lane)> {
        let Entry::Lane(id) = *self.entries.get(self.cursor.index())? else { return None };
        Some((id, scene.run.view.lanes.get(usize::from(id.0))?))
    }

    fn show_source(&self, scene: &Scene) -> Option<Reaction> {
        let (_, lane) = self.selected_lane(scene)?;
        Some(match lane.latest.as_ref().and_then(|latest| latest.frame.as_ref()) {
            Some(frame) => Reaction::ShowSource(SourceTarget::of_frame(frame)),
            None => Reaction::Say("This thread has not been seen in the job's own code.".to_owned()),
        })
    }
}

/// The lanes that pass the filter, under their hosts where there are several. Hosts with no lane of their own come last.
fn entries(scene: &Scene) -> Vec<Entry> {
    let view = &scene.run.view;
    let mut hosts: BTreeMap<HostId, Vec<Entry>> = view.summary.hosts.iter().map(|host| (host.id, Vec::new())).collect();
    for (id, lane) in lanes_in_order(view) {
        let call = lane.latest.as_ref().map(|latest| labels::call(latest, usize::MAX)).unwrap_or_default();
        let texts = [&labels::lane_name(&view.lanes, id), &lane.process, &call];
        let is_admitted = texts.into_iter().any(|text| scene.admits(text));
        hosts.entry(lane.host).or_default().extend(is_admitted.then_some(Entry::Lane(id)));
    }
    let has_several = hosts.len() > 1;
    let is_silent = |id: HostId| view.summary.hosts.iter().any(|host| host.id == id && host.state == HostState::Silent);
    let mut hosts = Vec::from_iter(hosts);
    hosts.sort_by_cached_key(|(id, lanes)| (lanes.is_empty(), lanes.is_empty() && !is_silent(*id)));
    hosts.into_iter().flat_map(|(id, lanes)| has_several.then_some(Entry::Host(id)).into_iter().chain(lanes)).collect()
}

impl Pane for TimelinePane {
    fn keys(&self) -> &'static [KeyHelp] {
        &[
            KeyHelp { keys: "+ -", label: "zoom", meaning: "zoom in and out" },
            KeyHelp { keys: "←→", label: "pan", meaning: "move earlier and later" },
            KeyHelp { keys: "0", label: "whole run", meaning: "show the whole run" },
            KeyHelp { keys: "Enter", label: "source", meaning: "show the source of the latest call" },
        ]
    }

    fn handle(&mut self, gesture: Gesture, scene: &Scene) -> Option<Reaction> {
        self.refresh(scene);
        let (elapsed_s, bucket_s) = (scene.run.view.summary.elapsed_s, self.utilisation.width_s());
        match gesture {
            Gesture::Key(key @ ('+' | '=' | '-')) => {
                if !self.window.zoom(if key == '-' { 2.0 } else { 0.5 }, elapsed_s, bucket_s, scene.live) {
                    return Some(Reaction::Say(format!("The run is kept in steps of {}.", duration(bucket_s))));
                }
            }
            Gesture::Left | Gesture::Right if !self.window.is_zoomed() => {
                return Some(Reaction::Say("The whole run is in sight; + zooms in.".to_owned()));
            }
            Gesture::Left => self.window.pan(-0.25, elapsed_s),
            Gesture::Right => self.window.pan(0.25, elapsed_s),
            Gesture::Key('0') | Gesture::Back => self.window = Window::default(),
            Gesture::Enter | Gesture::Key('f') => return self.show_source(scene),
            _ => _ = self.cursor.handle(gesture, self.entries.len()),
        }
        None
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, scene: &Scene) {
        self.refresh(scene);
        self.paint(area, buffer, scene);
    }
}
