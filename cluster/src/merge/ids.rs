//! Each host numbers its own threads and processes, so the host's number is worked into theirs.

use std::sync::Arc;

use whyslow_metrics::{Awaited, Batch, Doing, HostId};

/// No collector counts this far, and folding marks its ids with the top bit alone.
const HOST_SHIFT: u32 = 40;

/// It keeps no table, and leaves the ids of the front end's own agent as they are.
pub(super) fn make_unique(host: HostId, batch: &mut Batch) {
    let mark = |id: &mut u64| *id ^= u64::from(host.0) << HOST_SHIFT;
    for report in &mut batch.threads {
        let thread = Arc::make_mut(&mut report.thread);
        thread.host = host;
        mark(&mut thread.id.0);
        mark(&mut thread.process.0);
        thread.parent.iter_mut().for_each(|parent| mark(&mut parent.0));
    }
    for sighting in batch.moments.iter_mut().flat_map(|moment| &mut moment.sightings) {
        mark(&mut sighting.thread.0);
        if let Doing::Waiting(waiting) = &mut sighting.doing {
            match &mut waiting.awaited {
                Awaited::Thread(id) => mark(&mut id.0),
                Awaited::Processes(ids) => ids.iter_mut().for_each(|id| mark(&mut id.0)),
                Awaited::Outside | Awaited::Sibling => {}
            }
        }
    }
}
