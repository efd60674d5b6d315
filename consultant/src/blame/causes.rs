//! What was going on at the far end of each wait.

use std::sync::Arc;

use whyslow_metrics::{Awaited, Function, LaneId, Object, Stack, Wait};

use super::wait_graph::Node;
use super::{Role, WaitGraph};
use crate::sketch::{Key, Sketch};

const MOST_LINKS: usize = 1024;
/// Following every waiter's chain would cost the square of the number of threads.
const WAITERS_A_MOMENT: usize = 4;

/// A wait, and the root of its chain.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Link {
    pub(crate) wait: Wait,
    pub(crate) function: Option<Arc<Function>>,
    pub(crate) object: Option<Arc<Object>>,
    pub(crate) culprit: Culprit,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Culprit {
    pub(crate) lane: LaneId,
    /// Nothing if it was running.
    pub(crate) wait: Option<Wait>,
    pub(crate) stack: Option<Arc<Stack>>,
    pub(crate) object: Option<Arc<Object>>,
    /// Some step of the chain was a guess.
    pub(crate) inferred: bool,
}

impl Key for Link {
    type Family = (Wait, Option<Wait>, bool);

    fn family(&self) -> Self::Family {
        (self.wait, self.culprit.wait, self.culprit.stack.is_some())
    }
}

/// Seconds of waiting for each link.
#[derive(Default)]
pub(crate) struct Causes {
    pub(crate) links: Sketch<Link, f64>,
}

impl Causes {
    pub(crate) fn record(&mut self, graph: &WaitGraph, roles: &[Role], weight_s: f64, random: &mut fastrand::Rng) {
        let is_victim = |index: &usize| {
            let node = &graph.nodes[*index];
            node.awaits_job() && !node.is_supervising() && (node.member.is_working() || roles[*index].critical > 0.0)
        };
        let mut victims: Vec<usize> = (0..graph.nodes.len()).filter(is_victim).collect();
        let weight_s = weight_s * (victims.len() as f64 / WAITERS_A_MOMENT as f64).max(1.0);
        random.shuffle(&mut victims);
        for &victim in victims.iter().take(WAITERS_A_MOMENT) {
            let visits = graph.follow(&[victim]);
            let guesses = |node: &Node| node.waiting().is_some_and(|waiting| waiting.awaited == Awaited::Sibling);
            let inferred = visits.iter().any(|visit| visit.passes && guesses(&graph.nodes[visit.node]));
            let weight_s = weight_s * graph.nodes[victim].member.thread.ranks.copies();
            if visits.len() == 1 && graph.nodes[victim].wait().is_some_and(Wait::is_for_rank) {
                self.blame_pools(graph, &graph.nodes[victim], weight_s);
            }
            for end in visits.iter().filter(|visit| !visit.passes && !graph.nodes[visit.node].awaits_job()) {
                if let Some(link) = link(&graph.nodes[victim], &graph.nodes[end.node], inferred) {
                    self.links.add(link, weight_s * end.weight);
                }
            }
        }
        self.links.limit(MOST_LINKS, random);
    }

    /// The late rank is one that its pool's sighting left out. Most likely it was running.
    fn blame_pools(&mut self, graph: &WaitGraph, victim: &Node, weight_s: f64) {
        for (pool, part) in graph.pools() {
            if let Some(mut link) = link(victim, &graph.nodes[pool], true) {
                link.culprit = Culprit { wait: None, stack: None, object: None, ..link.culprit };
                self.links.add(link, weight_s * part);
            }
        }
    }
}

fn link(victim: &Node, culprit: &Node, inferred: bool) -> Option<Link> {
    let waiting = victim.waiting()?;
    Some(Link {
        wait: waiting.wait,
        function: victim.function().cloned(),
        object: waiting.object.clone(),
        culprit: Culprit {
            lane: culprit.member.lane,
            wait: culprit.wait(),
            stack: culprit.sighting.stack.clone(),
            object: culprit.waiting().and_then(|waiting| waiting.object.clone()),
            inferred,
        },
    })
}
