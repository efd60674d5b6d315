//! Joins a wait with the findings that cause it, since to the reader they are one problem.

use whyslow_consultant::Finding;

pub(crate) struct Story<'a> {
    /// The finding that heads it.
    pub(crate) lead: &'a Finding,
    /// What the lead waits for, what that waits for, and so on.
    pub(crate) causes: Vec<&'a Finding>,
    /// Other waits with the same root.
    pub(crate) effects: Vec<&'a Finding>,
}

/// In the order of their highest-ranked findings. Every finding is in exactly one.
pub(crate) fn stories(findings: &[Finding]) -> Vec<Story<'_>> {
    let chains: Vec<Vec<usize>> = (0..findings.len()).map(|index| chain(findings, index)).collect();
    let mut untold: Vec<usize> = (0..findings.len()).collect();
    untold.sort_by_key(|&index| findings[index].harmless);
    let mut stories = Vec::new();
    while let Some(&first) = untold.first() {
        // A wait with a fix of its own, such as a lock, shows the shape of the problem better than its cause does.
        let is_telling = |index: &usize| {
            *index != first && chains[*index].contains(&first) && has_own_fix(&findings[*index], &findings[first])
        };
        let lead = untold.iter().copied().find(is_telling).unwrap_or(first);
        let path = &chains[lead];
        let members: Vec<usize> =
            untold.extract_if(.., |index| chains[*index].iter().any(|link| path.contains(link))).collect();
        let causes = path.iter().skip(1).filter(|index| members.contains(index));
        let effects = members.iter().filter(|index| !path.contains(index));
        stories.push(Story {
            lead: &findings[lead],
            causes: causes.map(|&index| &findings[index]).collect(),
            effects: effects.map(|&index| &findings[index]).collect(),
        });
    }
    stories
}

fn has_own_fix(wait: &Finding, cause: &Finding) -> bool {
    let is_structural = ["wait/lock", "parallel/", "mpi/"].iter().any(|kind| wait.hypothesis.starts_with(kind));
    is_structural && !wait.harmless && wait.gain >= cause.gain / 3.0
}

/// A finding and its causes. A file may hold any index, and threads can wait for each other in turn.
fn chain(findings: &[Finding], start: usize) -> Vec<usize> {
    const LONGEST: usize = 16;
    let mut chain = Vec::new();
    let mut next = Some(start);
    while let Some(index) =
        next.filter(|index| *index < findings.len() && !chain.contains(index) && chain.len() < LONGEST)
    {
        chain.push(index);
        next = findings[index].cause.as_ref().and_then(|cause| cause.finding);
    }
    chain
}
