//! The user's events as metrics of a hierarchy. An event is known by its index in the view.

use std::sync::Arc;

use whyslow_consultant::View;
use whyslow_metrics::{Axis, Cell, Function};

use super::{Node, Resource, Resources, Statistic, Times};
use crate::events;

const ROOT: usize = 0;

impl Resources {
    /// Places are kept for the whole run, and along the code hierarchy only.
    fn places_events(&self) -> bool {
        self.axis == Axis::Code && self.period.phase().is_none()
    }

    pub(super) fn place_events(&mut self, view: &View, divides: impl Fn(&Function) -> bool) {
        if !self.places_events() {
            return;
        }
        for (index, event) in view.events.iter().enumerate() {
            for place in events::sound_places(event) {
                let (frame, function) = (&place.frame, &place.frame.function);
                if function.runtime {
                    self.add_event([Resource::Runtime], index, place.amount);
                    continue;
                }
                let path = [Resource::Module(function.module.clone()), Resource::Function(Arc::clone(function))];
                let line = divides(function).then(|| Resource::Line(Arc::clone(frame)));
                self.add_event(path.into_iter().chain(line), index, place.amount);
            }
            if let Some(rest) = events::unplaced(event).filter(|rest| *rest > 0.0) {
                self.add_event([Resource::NoStack], index, rest);
            }
        }
    }

    fn add_event(&mut self, path: impl IntoIterator<Item = Resource>, event: usize, amount: f64) {
        path.into_iter().fold(ROOT, |mut parent, resource| {
            while let Some(inner) = self.loop_holding(parent, &resource) {
                *self.event_amounts.entry((inner, event)).or_default() += amount;
                parent = inner;
            }
            let mut children = self.nodes[parent].children.iter().copied();
            let index = children.find(|child| self.nodes[*child].resource == resource).unwrap_or(self.nodes.len());
            if index == self.nodes.len() {
                self.nodes.push(Node { resource, children: Vec::new(), times: Times::default() });
                self.nodes[parent].children.push(index);
            }
            *self.event_amounts.entry((index, event)).or_default() += amount;
            index
        });
    }

    /// An event's place is a line, which goes under the loops that it is written in.
    fn loop_holding(&self, parent: usize, resource: &Resource) -> Option<usize> {
        let Resource::Line(frame) = resource else { return None };
        let line = frame.line?;
        let holds = |child: &usize| matches!(self.nodes[*child].resource, Resource::Loop(lines) if lines.holds(line));
        self.nodes[parent].children.iter().copied().find(holds)
    }

    /// Over the period. Absent where nothing could have put the event there.
    pub fn event_amount(&self, view: &View, node: &Node, event: usize) -> Option<f64> {
        let counted = view.events.get(event)?;
        let amount = || self.event_amounts.get(&(self.nodes.element_offset(node)?, event)).copied().or(Some(0.0));
        match node.resource {
            Resource::Job if self.period.phase().is_none() => events::total(counted),
            Resource::Job => Some(self.event_history(view, node, event)?.histogram.over(0.0..f64::INFINITY).total_s),
            _ if !self.places_events() => None,
            Resource::NoStack => events::total(counted).and_then(|_| amount()),
            Resource::Module(_) | Resource::Function(_) | Resource::Loop(_) | Resource::Line(_) | Resource::Runtime => {
                events::sound_places(counted).next().and_then(|_| amount())
            }
            _ => None,
        }
    }

    /// In each second.
    pub fn event_rate(&self, view: &View, node: &Node, event: usize, statistic: Statistic) -> Option<f64> {
        let history = || self.event_history(view, node, event);
        let rate = match statistic {
            Statistic::Mean => self.event_amount(view, node, event)? / self.period.length_s(),
            Statistic::Current => history()?.current?,
            Statistic::Minimum => history()?.minimum()?,
            Statistic::Maximum => history()?.maximum()?,
        };
        (rate.is_finite() && rate >= 0.0).then_some(rate)
    }

    /// It is kept for the whole job alone.
    pub fn event_history(&self, view: &View, node: &Node, event: usize) -> Option<Cell> {
        let event = view.events.get(event).filter(|_| node.resource == Resource::Job)?;
        self.period.clip(event.per_s.clone())
    }
}
