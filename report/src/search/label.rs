//! Experiments in a user's words.

use std::sync::LazyLock;

use unicode_width::UnicodeWidthStr;
use whyslow_analysis::ranks::thread_number;
use whyslow_consultant::ExperimentView;
use whyslow_hypotheses::Catalogue;
use whyslow_metrics::{CodeFocus, Focus, Lane, MachineFocus, Ranks};

use super::{Key, Row, Tree};
use crate::names::{self, base_name, elide, object_name, safe};

const OBJECT_COLUMNS: usize = 56;
const MOST_NAMED: usize = 12;

/// What the experiment adds to its parent: "for locks", "in post_entry". With no parent, all of it.
pub fn label(experiment: &ExperimentView, parent: Option<&ExperimentView>, lanes: &[Lane]) -> String {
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

/// What a row of the outline says, in at most `room` columns.
pub fn row_label(row: &Row, tree: &Tree, experiments: &[ExperimentView], lanes: &[Lane], room: usize) -> String {
    let parent_of = |node: usize| tree.nodes[node].parent.map(|parent| &experiments[parent]);
    let label_of = |node: usize| label(&experiments[node], parent_of(node), lanes);
    match row.key {
        Key::Experiment(_) => elide(&label_of(row.node), room),
        Key::Alike(_) => {
            let mut shared = experiments[row.node].clone();
            let parent = parent_of(row.node);
            shared.focus.machine = parent.map(|parent| parent.focus.machine.clone()).unwrap_or_default();
            let adds =
                parent.is_none_or(|parent| parent.hypothesis != shared.hypothesis || parent.focus != shared.focus);
            let what = if adds { format!(", {}", label(&shared, parent, &[])) } else { String::new() };
            let who = ranks_alike(row.members.iter().map(|member| &experiments[*member]), lanes);
            let who = who.unwrap_or_else(|| format!("{} threads", row.members.len()));
            elide(&format!("{who} alike{what}"), room)
        }
        Key::Rejected(_) => {
            let mut text = format!("{} ruled out", row.members.len());
            for (index, member) in row.members.iter().take(MOST_NAMED).enumerate() {
                let longer = format!("{text}{} {}", if index == 0 { ":" } else { "," }, label_of(*member));
                if longer.width() + 1 > room {
                    return text + "…";
                }
                text = longer;
            }
            if row.members.len() > MOST_NAMED { text + "…" } else { text }
        }
    }
}

/// Only where each experiment is on the main thread of some ranks.
fn ranks_alike<'a>(experiments: impl Iterator<Item = &'a ExperimentView>, lanes: &[Lane]) -> Option<String> {
    let ranks = |experiment: &ExperimentView| {
        let MachineFocus::Thread(id) = experiment.focus.machine else { return None };
        let ranks = &lanes.get(usize::from(id.0))?.ranks;
        (!ranks.is_empty() && thread_number(lanes, id) == 0).then_some(ranks)
    };
    Some(experiments.map(ranks).collect::<Option<Ranks>>()?.label())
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
            Some(lane) if !lane.ranks.is_empty() => format!("in {}", names::lane_name(lanes, *id)),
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
