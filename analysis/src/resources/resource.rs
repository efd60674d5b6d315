//! The nodes of the three hierarchies, and which of them a row of the profile lies under.

use std::collections::BTreeSet;
use std::sync::Arc;

use whyslow_consultant::{ProfileRow, View};
use whyslow_metrics::{
    Axis, CodeFocus, Focus, Frame, Function, HostId, LaneId, Loop, MachineFocus, Object, ObjectKind, Ranks,
};

/// Tells a node from its siblings, and stays the same as the run grows.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Resource {
    Job,
    Module(String),
    /// With the runtime code that it calls.
    Function(Arc<Function>),
    /// Of the function above it. Loops nest, and hold lines.
    Loop(Loop),
    Line(Arc<Frame>),
    /// Absent where the stack goes no further.
    Caller(Option<Arc<Function>>),
    /// It has hits, and no time.
    Probed(super::Probed),
    /// Stacks that have none of the job's own code.
    Runtime,
    /// Time for which there is no stack.
    NoStack,
    Host(HostId),
    /// Every process with this command name. The host is given where there are several.
    Process(String, Option<HostId>),
    /// One rank, or several that were folded into one. It is left out where it would hold just one thread.
    Ranks(Ranks),
    Thread(LaneId),
    Kind(ObjectKind),
    Object(Arc<Object>),
    NoObject,
}

impl Resource {
    /// Whether it stands for the time that the hierarchy has no place for.
    pub fn is_remainder(&self) -> bool {
        matches!(self, Self::Runtime | Self::NoStack | Self::NoObject)
    }

    /// Whether its time is known from samples alone, and not from counters.
    pub(super) fn is_sampled(&self) -> bool {
        use Resource::*;
        matches!(self, Module(_) | Function(_) | Loop(_) | Line(_) | Caller(_) | Runtime | Kind(_) | Object(_))
    }

    /// The focus that means just the same, if there is one.
    pub(super) fn focus(&self) -> Option<Focus> {
        let whole = Focus::default();
        Some(match self {
            Self::Job => whole,
            Self::Module(module) => Focus { code: CodeFocus::Module(module.clone()), ..whole },
            Self::Function(function) => Focus { code: CodeFocus::Function(Arc::clone(function)), ..whole },
            Self::Process(name, None) => Focus { machine: MachineFocus::Process(name.clone()), ..whole },
            Self::Thread(lane) => Focus { machine: MachineFocus::Thread(*lane), ..whole },
            Self::Object(object) => Focus { object: Some(Arc::clone(object)), ..whole },
            _ => return None,
        })
    }
}

pub(super) fn has_place(row: &ProfileRow, axis: Axis) -> bool {
    match axis {
        Axis::Code => row.stack.is_some(),
        Axis::Machine => true,
        Axis::Object => row.object.is_some(),
    }
}

/// The levels of the machine hierarchy that only some runs need.
pub(super) struct Levels<'a> {
    has_hosts: bool,
    threaded_ranks: BTreeSet<&'a Ranks>,
}

impl<'a> Levels<'a> {
    pub(super) fn of(view: &'a View) -> Self {
        let own = || view.lanes.iter().filter(|lane| !lane.is_launcher);
        let mut met = BTreeSet::new();
        let ranks = own().map(|lane| &lane.ranks).filter(|ranks| !ranks.is_empty());
        Self {
            has_hosts: own().zip(own().skip(1)).any(|(a, b)| a.host != b.host),
            threaded_ranks: ranks.filter(|ranks| !met.insert(*ranks)).collect(),
        }
    }
}

/// Visits every node under the root that holds `row`. `enter` takes a parent's index and gives its child's.
pub(super) fn descend(
    view: &View,
    row: &ProfileRow,
    axis: Axis,
    levels: &Levels,
    divides: impl Fn(&Function) -> bool,
    mut enter: impl FnMut(usize, Resource) -> usize,
) {
    const ROOT: usize = 0;
    match (axis, &row.stack, &row.object) {
        (Axis::Code, None, _) => enter(ROOT, Resource::NoStack),
        (Axis::Code, Some(stack), _) => match stack.own_depth().map(|depth| &stack.frames()[..=depth]) {
            Some([outer @ .., own]) => {
                let module = enter(ROOT, Resource::Module(own.function.module.clone()));
                let function = enter(module, Resource::Function(Arc::clone(&own.function)));
                if !divides(&own.function) {
                    return;
                }
                let callers = || outer.iter().rev().map(|frame| &frame.function);
                let caller = callers().find(|caller| !caller.runtime).or_else(|| callers().next());
                let innermost =
                    stack.own_loops().iter().fold(function, |outer, each| enter(outer, Resource::Loop(*each)));
                enter(innermost, Resource::Line(Arc::clone(own)));
                enter(function, Resource::Caller(caller.cloned()))
            }
            _ => enter(ROOT, Resource::Runtime),
        },
        (Axis::Machine, ..) => {
            let process = view.lanes.get(usize::from(row.lane.0)).map_or(ROOT, |lane| {
                let host = levels.has_hosts.then_some(lane.host);
                let parent = host.map_or(ROOT, |host| enter(ROOT, Resource::Host(host)));
                let process = enter(parent, Resource::Process(lane.process.clone(), host));
                let is_threaded = levels.threaded_ranks.contains(&lane.ranks);
                if is_threaded { enter(process, Resource::Ranks(lane.ranks.clone())) } else { process }
            });
            enter(process, Resource::Thread(row.lane))
        }
        (Axis::Object, _, None) => enter(ROOT, Resource::NoObject),
        (Axis::Object, _, Some(object)) => {
            let kind = enter(ROOT, Resource::Kind(object.kind));
            enter(kind, Resource::Object(Arc::clone(object)))
        }
    };
}
