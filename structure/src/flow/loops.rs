//! Natural loops, from the edges that lead back to a block that dominates their source.

use std::collections::BTreeMap;

use petgraph::Direction::Incoming;
use petgraph::algo::dominators;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::DfsPostOrder;
use rustc_hash::FxHashSet;

use super::{Block, Loop};

/// Of all the bodies together, which is quadratic in a deep nest.
const MOST_BLOCKS: usize = 4 << 20;

pub(super) fn find(blocks: &[Block], entry: usize) -> Vec<Loop> {
    let mut graph = DiGraph::<(), ()>::new();
    let nodes: Vec<_> = blocks.iter().map(|_| graph.add_node(())).collect();
    for (block, &from) in blocks.iter().zip(&nodes).filter(|(block, _)| block.is_reachable) {
        graph.extend_with_edges(block.successors.iter().map(|&to| (from, nodes[to])));
    }
    let (mut finished, mut search) = (vec![0; blocks.len()], DfsPostOrder::new(&graph, nodes[entry]));
    for (order, node) in std::iter::from_fn(|| search.next(&graph)).enumerate() {
        finished[node.index()] = order;
    }
    let dominators = dominators::simple_fast(&graph, nodes[entry]);
    let mut latches = BTreeMap::<_, Vec<_>>::new();
    for edge in graph.raw_edges() {
        let (from, head) = (edge.source(), edge.target());
        // A dominator finishes later, which bounds the climb.
        let above = dominators.dominators(from).into_iter().flatten();
        if above.take_while(|node| finished[node.index()] <= finished[head.index()]).any(|node| node == head) {
            latches.entry((std::cmp::Reverse(finished[head.index()]), head)).or_default().push(from);
        }
    }

    let (mut loops, mut depths, mut total) = (Vec::new(), vec![0; blocks.len()], 0);
    for ((_, head), latches) in latches {
        let body = body(&graph, head, latches);
        total += body.len();
        if total > MOST_BLOCKS {
            break;
        }
        body.iter().for_each(|&block| depths[block] += 1);
        loops.push(Loop { head: blocks[head.index()].range.start, depth: depths[head.index()], body });
    }
    loops
}

/// The blocks that reach a latch without passing the head.
fn body(graph: &DiGraph<(), ()>, head: NodeIndex, mut pending: Vec<NodeIndex>) -> Vec<usize> {
    let mut seen = FxHashSet::from_iter([head.index()]);
    while let Some(node) = pending.pop() {
        if seen.insert(node.index()) {
            pending.extend(graph.neighbors_directed(node, Incoming));
        }
    }
    let mut body = Vec::from_iter(seen);
    body.sort_unstable();
    body
}
