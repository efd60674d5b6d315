//! What recent moments say about one thread's part in the job.

use whyslow_metrics::Wait;

/// Earlier batches together count for no more than this many sightings.
const MOST_REMEMBERED: f64 = 4.0;

/// A thread's part at a moment, or its mean over moments. The fields are fractions of those in
/// [`Amount`](crate::profile::Amount).
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Role {
    pub(crate) critical: f64,
    pub(crate) foremost: f64,
    pub(crate) relayed: f64,
    pub(crate) internal: f64,
}

impl Role {
    pub(crate) const SOLE: Self = Self { critical: 1.0, foremost: 1.0, relayed: 0.0, internal: 0.0 };

    fn approach(&mut self, target: Self, step: f64) {
        self.critical += (target.critical - self.critical) * step;
        self.foremost += (target.foremost - self.foremost) * step;
        self.relayed += (target.relayed - self.relayed) * step;
        self.internal += (target.internal - self.internal) * step;
    }
}

/// A thread's mean role while running (no wait) and in each kind of wait.
#[derive(Clone, Debug, Default)]
pub(crate) struct Standing {
    roles: Vec<Mean>,
}

#[derive(Clone, Debug)]
struct Mean {
    wait: Option<Wait>,
    role: Role,
    /// How many sightings the mean stands for.
    weight: f64,
}

impl Standing {
    /// Lets the next batch's sightings outweigh these, so that a change of role shows at once.
    pub(crate) fn age(&mut self) {
        for mean in &mut self.roles {
            mean.weight = (mean.weight * 0.5).min(MOST_REMEMBERED);
        }
    }

    pub(crate) fn note(&mut self, wait: Option<Wait>, role: Role) {
        match self.roles.iter_mut().find(|mean| mean.wait == wait) {
            Some(mean) => {
                mean.weight += 1.0;
                mean.role.approach(role, 1.0 / mean.weight);
            }
            None => self.roles.push(Mean { wait, role, weight: 1.0 }),
        }
    }

    pub(crate) fn role(&self, wait: Option<Wait>) -> Option<Role> {
        self.roles.iter().find(|mean| mean.wait == wait).map(|mean| mean.role)
    }

    pub(crate) fn was_reached(&self) -> bool {
        self.roles.iter().any(|mean| mean.role.critical > 0.25)
    }
}
