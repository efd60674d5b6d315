//! The machines that batches come from.

use std::collections::BTreeMap;

use whyslow_metrics::{Capabilities, HostId};

use crate::view::{Host, HostState};

/// Several times the longest batch.
const SILENCE_S: f64 = 5.0;

pub(crate) struct Hosts(BTreeMap<HostId, Host>);

impl Hosts {
    pub(crate) fn new(first: &Capabilities) -> Self {
        Self(BTreeMap::from([(first.host, host(first.host, first.host_name.clone()))]))
    }

    pub(crate) fn hear(&mut self, id: HostId, at_s: f64) {
        let heard = self.0.entry(id).or_insert_with(|| host(id, format!("host {}", id.0)));
        (heard.state, heard.heard_at_s) = (HostState::Reporting, at_s);
        let silent = self.0.values_mut().filter(|host| host.heard_at_s + SILENCE_S < at_s);
        silent.for_each(|host| host.state = HostState::Silent);
    }

    pub(crate) fn finish(&mut self) {
        let reporting = self.0.values_mut().filter(|host| host.state == HostState::Reporting);
        reporting.for_each(|host| host.state = HostState::Finished);
    }

    pub(crate) fn view(&self) -> Vec<Host> {
        self.0.values().cloned().collect()
    }
}

fn host(id: HostId, name: String) -> Host {
    Host { id, name, state: HostState::Reporting, heard_at_s: 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_that_falls_behind_is_silent_to_the_end() {
        let mut hosts = Hosts::new(&Capabilities::default());
        [(0, 1.0), (1, 1.0), (0, 10.0)].into_iter().for_each(|(id, at_s)| hosts.hear(HostId(id), at_s));
        hosts.finish();
        let states: Vec<_> = hosts.view().iter().map(|host| host.state).collect();
        assert_eq!(states, [HostState::Finished, HostState::Silent]);
    }
}
