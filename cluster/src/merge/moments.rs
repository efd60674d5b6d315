//! Joins what the hosts saw at the same instant.

use std::time::Duration;

use whyslow_metrics::Moment;

/// Hosts aim at the same instants, and miss them by their wake-up delays and the errors of their clocks.
const SAME_INSTANT: Duration = Duration::from_millis(1);
/// With this many moments that every host saw, those that some missed are not needed.
const ENOUGH_WHOLE: usize = 3;

/// `hosts` has each host's moments, and whether it has ranks.
pub(super) fn join(hosts: Vec<(Vec<Moment>, bool)>) -> Vec<Moment> {
    let with_ranks = hosts.iter().filter(|(_, has_ranks)| *has_ranks).count();
    let mut last_joined = vec![None; hosts.len()];
    let mut looks = Vec::new();
    for (host, (moments, has_ranks)) in hosts.into_iter().enumerate() {
        looks.extend(moments.into_iter().map(|moment| (moment, host, has_ranks)));
    }
    looks.sort_by_key(|(moment, ..)| moment.at);

    // Each with the number of hosts that have ranks and saw it.
    let mut joined = Vec::<(Moment, usize)>::new();
    for (mut look, host, has_ranks) in looks {
        let is_free = last_joined[host] != Some(joined.len());
        match joined.last_mut().filter(|(moment, _)| is_free && look.at - moment.at <= SAME_INSTANT) {
            Some((moment, witnesses)) => {
                moment.sightings.append(&mut look.sightings);
                moment.has_unseen_worker |= look.has_unseen_worker;
                *witnesses += usize::from(has_ranks);
            }
            None => joined.push((look, usize::from(has_ranks))),
        }
        last_joined[host] = Some(joined.len());
    }

    // A missing host may have had a rank at work, so moments that lack one would make communication look like waiting.
    let whole = joined.iter().filter(|(_, witnesses)| *witnesses == with_ranks).count();
    let fewest_witnesses = if whole >= ENOUGH_WHOLE.min(joined.len() / 2).max(1) { with_ranks } else { 1 };
    let usable = joined.into_iter().filter(|(_, witnesses)| *witnesses >= fewest_witnesses);
    let mark = |(moment, witnesses): (Moment, usize)| Moment {
        has_unseen_worker: moment.has_unseen_worker || witnesses < with_ranks,
        ..moment
    };
    usable.map(mark).collect()
}
