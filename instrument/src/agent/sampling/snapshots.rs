//! Catching all running ranks at the same instant. A rank that spins looks like any running thread, and whether it waits
//! for a late one shows only in what the others are doing just then.
//!
//! The timers are set a little ahead, so that they go off while this thread sleeps. Awake, it takes a processor from
//! some rank, which the others would then be found waiting for.

use std::time::Duration;

use rustc_hash::FxHashMap;
use whyslow_metrics::ThreadId;

use crate::agent::clock;
use crate::agent::job::{Job, Task};
use crate::agent::perf::Shutter;
use crate::agent::proc::{Allowance, Permit};
use crate::agent::raw::{Notices, Seen};

const MOST_THREADS: usize = 256;
/// Long enough for the ranks to fall into step again after the timers have been set.
const LEAD: Duration = Duration::from_micros(400);
const SETTING_ONE: Duration = Duration::from_micros(20);
/// A timer runs only with its thread, so that of the rank whose processor this thread took goes off late.
const GRACE: Duration = Duration::from_micros(100);

struct Camera {
    shutter: Shutter,
    /// What its timer was last set to, and how long its thread then ran.
    delay: Option<Duration>,
    ran: Duration,
    _permit: Permit,
}

pub(super) struct Snapshots {
    cameras: FxHashMap<ThreadId, Camera>,
    descriptors: Allowance,
}

fn is_subject(task: &Task) -> bool {
    !task.thread.ranks.is_empty() && !task.is_hidden && task.is_busy()
}

impl Snapshots {
    pub(super) fn new(descriptors: Allowance) -> Self {
        Self { cameras: FxHashMap::default(), descriptors }
    }

    /// Gives a camera to each busy thread of a rank, if they are wanted, and closes the others.
    pub(super) fn reconcile(&mut self, job: &Job, is_wanted: bool, notices: &mut Notices) {
        let (mut earlier, stack_bytes) = (std::mem::take(&mut self.cameras), job.tracer.stack_bytes);
        for task in job.tasks.values().filter(|task| is_wanted && is_subject(task)).take(MOST_THREADS) {
            let kept = earlier.remove(&task.thread.id).filter(|camera| camera.shutter.stack_bytes == stack_bytes);
            let camera = kept.or_else(|| self.camera(task.thread.tid, stack_bytes, notices));
            self.cameras.extend(camera.map(|camera| (task.thread.id, camera)));
        }
    }

    fn camera(&self, tid: u32, stack_bytes: usize, notices: &mut Notices) -> Option<Camera> {
        let Some(permit) = self.descriptors.permit() else {
            notices.too_few_descriptors();
            return None;
        };
        match Shutter::new(tid, stack_bytes) {
            Ok(shutter) => return Some(Camera { shutter, delay: None, ran: Duration::ZERO, _permit: permit }),
            Err(error) if error.raw_os_error() == Some(nix::libc::ESRCH) => {}
            Err(error) => notices.perf_failed(&error),
        }
        None
    }

    pub(super) fn count(&self) -> u32 {
        self.cameras.len() as u32
    }

    /// How long before a moment the timers must be set.
    pub(super) fn lead(&self) -> Duration {
        if self.cameras.is_empty() { Duration::ZERO } else { LEAD + SETTING_ONE * self.count() }
    }

    /// Sets the timers and sleeps until they have gone off. Returns their instant, which is `planned` if there was time.
    pub(super) fn expose(&mut self, planned: Duration) -> Duration {
        let instant = planned.max(clock::now() + self.lead() - LEAD / 2);
        let mut cameras: Vec<_> = self.cameras.values_mut().collect();
        // The rank that shares this thread's processor goes last, so that its timer is held up least.
        cameras.sort_unstable_by_key(|camera| (camera.delay.unwrap_or_default() + LEAD).saturating_sub(camera.ran));
        for camera in cameras {
            let delay = instant.saturating_sub(clock::now()).max(GRACE);
            camera.delay = camera.shutter.open(delay).ok().map(|()| delay);
        }
        std::thread::sleep((instant + GRACE).saturating_sub(clock::now()));
        instant
    }

    pub(super) fn close(&mut self) {
        for camera in self.cameras.values_mut() {
            camera.ran = camera.shutter.close().unwrap_or_default();
        }
    }

    /// What a running thread was doing at `instant`, unless it had no processor.
    pub(super) fn develop(&self, job: &mut Job, (id, tid): (ThreadId, u32), instant: Duration) -> Option<Seen> {
        let Camera { shutter, delay, ran, .. } = self.cameras.get(&id)?;
        let delay = (*delay)?;
        let in_time =
            |at, registers, stack: &[u8]| (at < instant + delay).then(|| job.running_trace(tid, at, registers, stack));
        match shutter.first(in_time).flatten() {
            Some(trace) => trace.map(Seen::Caught),
            // If its timer went off, it was in the kernel, of which an ordinary user gets no samples.
            None => (*ran > delay + SETTING_ONE).then_some(Seen::InKernel),
        }
    }
}
