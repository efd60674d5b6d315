//! The machines that batches come from, and what is missing when one falls silent.

use std::collections::BTreeMap;

use whyslow_metrics::{Capabilities, HostId, Ranks};

use crate::view::{Host, HostState};

const MOST_HOSTS: usize = 1 << 14;
/// More silent hosts than this share a sentence.
const MOST_NAMED: usize = 3;
/// Ranks are compared at one instant, which means little if clocks may differ by more than this.
const LARGE_CLOCK_ERROR_S: f64 = 0.005;

pub(crate) struct Hosts {
    front_end: Host,
    others: BTreeMap<HostId, Host>,
}

impl Hosts {
    pub(crate) fn new(first: &Capabilities) -> Self {
        Self { front_end: Host { id: first.host, name: first.host_name.clone(), ..Host::default() }, others: [].into() }
    }

    pub(crate) fn hear(&mut self, at_s: f64) {
        self.front_end.heard_at_s = at_s;
    }

    pub(crate) fn update(&mut self, host: Host) {
        if self.others.len() < MOST_HOSTS || self.others.contains_key(&host.id) {
            self.others.insert(host.id, host);
        }
    }

    pub(crate) fn finish(&mut self) {
        let all = self.others.values_mut().chain([&mut self.front_end]);
        all.filter(|host| host.state == HostState::Reporting).for_each(|host| host.state = HostState::Finished);
    }

    pub(crate) fn view(&self) -> Vec<Host> {
        let mut front_end = self.front_end.clone();
        if self.others.values().any(|host| host.name == front_end.name) {
            front_end.name += " (front end)";
        }
        [front_end].into_iter().chain(self.others.values().cloned()).collect()
    }

    pub(crate) fn limits(&self) -> impl Iterator<Item = String> {
        let mut silent: Vec<_> = self.others.values().filter(|host| host.state == HostState::Silent).collect();
        silent.sort_by(|a, b| a.heard_at_s.total_cmp(&b.heard_at_s));
        let together = if silent.len() > MOST_NAMED { silent.len() } else { 1 };
        let sentences: Vec<_> = silent.chunks(together).filter_map(missing).collect();
        let errors = self.others.values().filter_map(|host| Some((host.clock?.error_s, &host.name)));
        let worst = errors.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|(error_s, _)| *error_s > LARGE_CLOCK_ERROR_S);
        sentences.into_iter().chain(worst.map(|(error_s, name)| {
            let error_ms = error_s * 1e3;
            format!("The clock of {name} is known only to {error_ms:.0} ms, so shorter waits may be blamed wrongly.")
        }))
    }
}

/// The hosts come in the order in which they fell silent.
fn missing(hosts: &[&Host]) -> Option<String> {
    let (first, last) = (hosts.first()?, hosts.last()?);
    let ranks: Ranks = hosts.iter().map(|host| &host.ranks).collect();
    let ranks = if ranks.is_empty() { String::new() } else { format!(" ({})", ranks.label()) };
    let (name, from_s, all_from_s) = (&first.name, first.heard_at_s, last.heard_at_s);
    let what = match hosts.len() - 1 {
        0 => format!("Host {name}{ranks} is missing from {from_s:.1} s on: its collector died or was cut off"),
        more => format!(
            "Host {name} and {more} others{ranks} are missing, the first from {from_s:.1} s on and all from \
             {all_from_s:.1} s: their collectors died or were cut off"
        ),
    };
    Some(format!("{what}, so later waits in MPI cannot be traced to a cause."))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ClockOffset;

    fn host(id: u32, state: HostState) -> Host {
        let (name, ranks) = (format!("node{id}"), Ranks::one(id));
        Host { id: HostId(id), name, state, heard_at_s: id.into(), ranks, clock: None }
    }

    #[test]
    fn a_silent_host_is_silent_to_the_end_and_is_told_of() {
        let mut hosts = Hosts::new(&Capabilities { host_name: "node1".into(), ..Capabilities::default() });
        hosts.update(Host {
            clock: Some(ClockOffset { offset_s: 3.0, error_s: 0.02 }),
            ..host(1, HostState::Reporting)
        });
        hosts.update(host(2, HostState::Silent));
        hosts.finish();
        let states: Vec<_> = hosts.view().iter().map(|host| host.state).collect();
        assert_eq!(states, [HostState::Finished, HostState::Finished, HostState::Silent]);
        assert_eq!(hosts.view()[0].name, "node1 (front end)");
        let limits: Vec<_> = hosts.limits().collect();
        assert!(limits[0].starts_with("Host node2 (rank 2) is missing from 2.0 s on"), "{limits:?}");
        assert!(limits[1].starts_with("The clock of node1 is known only to 20 ms"), "{limits:?}");
    }

    #[test]
    fn many_silent_hosts_share_a_sentence() {
        let mut hosts = Hosts::new(&Capabilities::default());
        (1..=200).for_each(|id| hosts.update(host(id, HostState::Silent)));
        let limits: Vec<_> = hosts.limits().collect();
        assert!(limits.len() == 1 && limits[0].starts_with("Host node1 and 199 others (ranks 1-200)"), "{limits:?}");
    }
}
