//! Flame graphs of bounded size, as nested boxes.

use rustc_hash::FxHashMap;
use whyslow_analysis::{Costs, Threads};
use whyslow_consultant::{ProfileRow, View};

use super::length;
use crate::names::{self, elide};
use crate::words::{duration, fine_percent};

const MOST_BOXES: usize = 1500;
const DEEPEST: usize = 48;
/// Of the whole graph.
const NARROWEST: f64 = 0.0005;
const NAME_COLUMNS: usize = 120;

pub(super) struct Flame {
    pub(super) name: &'static str,
    pub(super) total: String,
    /// Each comes before those that it calls.
    pub(super) boxes: Vec<FlameBox>,
}

pub(super) struct FlameBox {
    pub(super) label: String,
    pub(super) title: String,
    pub(super) kind: Kind,
    /// Of its caller.
    pub(super) width: String,
    /// Of the whole graph.
    pub(super) share: f64,
    /// How many boxes end with it, itself among them.
    pub(super) closes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Own,
    Runtime,
    /// It is no function.
    Note,
}

type Call<'a> = (&'a str, Kind);

struct Node<'a> {
    call: Call<'a>,
    time_s: f64,
    children: Vec<usize>,
}

/// The root is the first node.
struct CallTree<'a> {
    nodes: Vec<Node<'a>>,
    indices: FxHashMap<(usize, Call<'a>), usize>,
}

/// Those of computing and waiting that have any time.
pub(super) fn flames(view: &View) -> Vec<Flame> {
    let (mut computing, mut waiting) = (CallTree::new(), CallTree::new());
    for (row, cost) in Costs::new(view, Threads::Working).rows() {
        let tree = if cost.computing_s > 0.0 { &mut computing } else { &mut waiting };
        tree.add(&path(row, view), cost.total_s());
    }
    [computing.flame("Computing"), waiting.flame("Waiting")].into_iter().flatten().collect()
}

/// Outermost first. A deep path keeps both of its ends, since the cost is at the inner one.
fn path<'a>(row: &'a ProfileRow, view: &'a View) -> Vec<Call<'a>> {
    let lane = view.lanes.get(usize::from(row.lane.0)).filter(|_| view.summary.processes > 1);
    let mut path = Vec::from_iter(lane.map(|lane| (lane.process.as_str(), Kind::Note)));
    let Some(stack) = &row.stack else {
        path.push((if row.state.is_queued() { "(waiting for a processor)" } else { "(no stack)" }, Kind::Note));
        return path;
    };
    path.extend(stack.is_truncated().then_some(("(outer frames are missing)", Kind::Note)));
    let functions = stack.frames().iter().map(|frame| &frame.function);
    path.extend(functions.map(|it| (it.name.as_str(), if it.runtime { Kind::Runtime } else { Kind::Own })));
    path.dedup();
    if path.len() > DEEPEST {
        path.splice(DEEPEST / 2..=path.len() - DEEPEST / 2, [("(more frames)", Kind::Note)]);
    }
    path
}

impl<'a> CallTree<'a> {
    fn new() -> Self {
        let root = Node { call: ("all", Kind::Note), time_s: 0.0, children: Vec::new() };
        Self { nodes: vec![root], indices: FxHashMap::default() }
    }

    fn add(&mut self, path: &[Call<'a>], time_s: f64) {
        let mut at = 0;
        self.nodes[at].time_s += time_s;
        for &call in path {
            at = *self.indices.entry((at, call)).or_insert_with(|| {
                let index = self.nodes.len();
                self.nodes.push(Node { call, time_s: 0.0, children: Vec::new() });
                self.nodes[at].children.push(index);
                index
            });
            self.nodes[at].time_s += time_s;
        }
    }

    fn flame(&self, name: &'static str) -> Option<Flame> {
        let total_s = Some(self.nodes[0].time_s).filter(|total_s| *total_s > 0.0)?;
        let mut times: Vec<f64> = self.nodes.iter().map(|node| node.time_s).collect();
        let crowded_s = match times.len() {
            ..=MOST_BOXES => 0.0,
            _ => *times.select_nth_unstable_by(MOST_BOXES, |a, b| b.total_cmp(a)).1,
        };
        let mut boxes = Vec::new();
        self.lay_out(&self.nodes[0], total_s, crowded_s.max(NARROWEST * total_s), &mut boxes);
        Some(Flame { name, total: duration(total_s), boxes })
    }

    fn lay_out(&self, node: &Node, caller_s: f64, least_s: f64, boxes: &mut Vec<FlameBox>) {
        let ((name, kind), share) = (node.call, node.time_s / self.nodes[0].time_s);
        boxes.push(FlameBox {
            label: names::function(name),
            title: format!("{}: {}, {}", elide(name, NAME_COLUMNS), duration(node.time_s), fine_percent(share)),
            kind,
            width: length(node.time_s / caller_s),
            share,
            closes: 0,
        });
        let mut children: Vec<&Node> = node.children.iter().map(|child| &self.nodes[*child]).collect();
        children.retain(|child| child.time_s > least_s);
        children.sort_by(|a, b| b.time_s.total_cmp(&a.time_s));
        for child in children {
            self.lay_out(child, node.time_s, least_s, boxes);
        }
        if let Some(last) = boxes.last_mut() {
            last.closes += 1;
        }
    }
}
