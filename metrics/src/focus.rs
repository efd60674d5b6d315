//! A focus: one node from each resource hierarchy.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Function, Group, Lane, LaneId, Object, Stack};

/// A hierarchy along which a focus can be narrowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Axis {
    Code,
    Machine,
    Object,
}

/// From the broadest to the narrowest.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CodeFocus {
    #[default]
    All,
    /// The module of the innermost frame outside the runtimes.
    Module(String),
    /// Any function of a group, with everything that it calls.
    Group(Arc<Group>),
    /// A function with everything that it calls. Recursion counts once.
    Under(Arc<Function>),
    /// A function with the runtime code that it calls.
    Function(Arc<Function>),
}

impl CodeFocus {
    pub fn contains(&self, stack: Option<&Stack>) -> bool {
        let own = || stack?.own_frame().map(|frame| &frame.function);
        match self {
            Self::All => true,
            Self::Module(module) => own().is_some_and(|own| own.module == *module),
            Self::Group(group) => stack.is_some_and(|stack| group.depth_in(stack).is_some()),
            Self::Under(function) => stack.is_some_and(|stack| stack.passes_through(function)),
            Self::Function(function) => own() == Some(function),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MachineFocus {
    #[default]
    All,
    /// Every process with this command name.
    Process(String),
    Thread(LaneId),
}

impl MachineFocus {
    pub fn contains(&self, id: LaneId, lane: &Lane) -> bool {
        match self {
            Self::All => true,
            Self::Process(name) => lane.process == *name,
            Self::Thread(wanted) => id == *wanted,
        }
    }
}

/// The default is the whole job.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Focus {
    pub code: CodeFocus,
    pub machine: MachineFocus,
    pub object: Option<Arc<Object>>,
}

impl Focus {
    pub fn on_group(group: &Arc<Group>) -> Self {
        Self { code: CodeFocus::Group(Arc::clone(group)), ..Self::default() }
    }

    pub fn is_whole_job(&self) -> bool {
        *self == Self::default()
    }

    /// Whether `narrower` is the same along every axis on which this one is confined, or a function of its module.
    pub fn includes(&self, narrower: &Self) -> bool {
        let has_code = match (&self.code, &narrower.code) {
            (CodeFocus::All, _) => true,
            (CodeFocus::Module(module), CodeFocus::Function(function)) => function.module == *module,
            (CodeFocus::Under(caller), CodeFocus::Function(function)) => caller == function,
            (code, other) => code == other,
        };
        has_code
            && (self.machine == MachineFocus::All || self.machine == narrower.machine)
            && (self.object.is_none() || self.object == narrower.object)
    }

    /// Words to follow a hypothesis's name, such as " in solve on data_lock". None for the whole job.
    pub fn qualifier(&self, lanes: &[Lane]) -> String {
        let code = match &self.code {
            CodeFocus::All => None,
            CodeFocus::Module(path) => Some(format!(" in {path}")),
            CodeFocus::Group(group) => group.name.as_ref().map(|name| format!(" in {name}")),
            CodeFocus::Under(function) => Some(format!(" under {}", function.name)),
            CodeFocus::Function(function) => Some(format!(" in {}", function.name)),
        };
        let machine = match &self.machine {
            MachineFocus::All => None,
            MachineFocus::Process(name) => Some(format!(" in process {name}")),
            MachineFocus::Thread(id) => lanes.get(usize::from(id.0)).map(|lane| match lane.tid {
                Some(tid) if lane.ranks.is_empty() || lane.pid != Some(tid) => format!(" in thread {tid}"),
                _ if !lane.ranks.is_empty() => format!(" in {}", lane.ranks.label()),
                _ => format!(" in the brief or idle threads of {}", lane.process),
            }),
        };
        let object = self.object.as_ref().map(|object| format!(" on {}", object.name));
        [code, object, machine].into_iter().flatten().collect()
    }

    pub fn contains(&self, id: LaneId, lane: &Lane, stack: Option<&Stack>, object: Option<&Arc<Object>>) -> bool {
        self.machine.contains(id, lane)
            && self.object.as_ref().is_none_or(|wanted| object == Some(wanted))
            && self.code.contains(stack)
    }
}
