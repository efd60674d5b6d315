//! Experiments in a user's words.

use std::sync::LazyLock;

use whyslow_consultant::ExperimentView;
use whyslow_hypotheses::Catalogue;
use whyslow_metrics::{CodeFocus, Focus, Lane, MachineFocus};
use whyslow_report::names::{self, base_name, elide, safe};

use crate::timeline::labels::object_name;

const OBJECT_COLUMNS: usize = 56;

/// What the experiment adds to its parent: "for locks", "in post_entry". With no parent, all of it.
pub(super) fn label(experiment: &ExperimentView, parent: Option<&ExperimentView>, lanes: &[Lane]) -> String {
    let (focus, whole_job) = (&experiment.focus, Focus::default());
    let known = parent.map_or(&whole_job, |parent| &parent.focus);
    let parts = [
        why(experiment, parent),
        focus
            .object
            .as_ref()
            .filter(|_| focus.object != known.object)
            .map(|object| format!("on {}", elide(&object_name(object), OBJECT_COLUMNS))),
        code(&focus.code).filter(|_| focus.code != known.code),
        machine(&focus.machine, lanes).filter(|_| focus.machine != known.machine),
    ];
    let added: Vec<String> = parts.into_iter().flatten().collect();
    if added.is_empty() { activity(&experiment.hypothesis) } else { added.join(" ") }
}

fn why(experiment: &ExperimentView, parent: Option<&ExperimentView>) -> Option<String> {
    let own = activity(&experiment.hypothesis);
    match parent {
        Some(parent) if parent.hypothesis == experiment.hypothesis => None,
        Some(parent) => Some(own.strip_prefix(&(activity(&parent.hypothesis) + " ")).unwrap_or(&own).to_owned()),
        None => Some(own),
    }
}

/// A hypothesis of the user's own goes by the name that the user gave it.
fn activity(hypothesis: &str) -> String {
    static BUILT_IN: LazyLock<Catalogue> = LazyLock::new(Catalogue::built_in);
    safe(BUILT_IN.find(hypothesis).map_or(hypothesis, |id| &BUILT_IN[id].activity))
}

fn code(code: &CodeFocus) -> Option<String> {
    match code {
        CodeFocus::All => None,
        CodeFocus::Module(module) => Some(format!("in module {}", safe(base_name(module)))),
        CodeFocus::Group(group) => group.name.as_ref().map(|name| format!("in the {} group", safe(name))),
        CodeFocus::Under(function) => Some(format!("under {}", names::function(&function.name))),
        CodeFocus::Function(function) => Some(format!("in {}", names::function(&function.name))),
    }
}

fn machine(machine: &MachineFocus, lanes: &[Lane]) -> Option<String> {
    let text = match machine {
        MachineFocus::All => return None,
        MachineFocus::Process(name) => format!("in process {name}"),
        MachineFocus::Thread(id) => match lanes.get(usize::from(id.0)) {
            Some(Lane { tid: Some(tid), pid, process, .. }) if *pid == Some(*tid) => {
                format!("in the main thread of {process}")
            }
            Some(Lane { tid: Some(tid), thread, process, .. }) => {
                format!("in thread {} ({tid})", thread.as_ref().unwrap_or(process))
            }
            Some(Lane { process, .. }) => format!("in other threads of {process}"),
            None => "in an unknown thread".to_owned(),
        },
    };
    Some(safe(&text))
}
