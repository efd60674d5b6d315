//! What recent moments say about one thread's part in the job.

use std::sync::Arc;

use whyslow_metrics::{Function, Wait};

/// Earlier batches together count for no more than this many sightings.
const MOST_REMEMBERED: f64 = 4.0;
const FORGOTTEN: f64 = 1e-3;
const MOST_PLACES: usize = 24;

/// A thread's part at a moment, or its mean over moments. The fields are fractions of those in
/// [`Amount`](crate::profile::Amount).
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Role {
    pub(crate) critical: f64,
    pub(crate) foremost: f64,
    pub(crate) relayed: f64,
    pub(crate) internal: f64,
    /// The part of `critical` that it owes to holding a lock.
    pub(crate) holding: f64,
}

impl Role {
    pub(crate) const SOLE: Self = Self { critical: 1.0, foremost: 1.0, relayed: 0.0, internal: 0.0, holding: 0.0 };

    fn approach(&mut self, target: Self, step: f64) {
        self.critical += (target.critical - self.critical) * step;
        self.foremost += (target.foremost - self.foremost) * step;
        self.relayed += (target.relayed - self.relayed) * step;
        self.internal += (target.internal - self.internal) * step;
        self.holding += (target.holding - self.holding) * step;
    }
}

/// A thread's mean role while running (no wait) and in each kind of wait, overall and in each function.
#[derive(Clone, Debug, Default)]
pub(crate) struct Standing {
    roles: Vec<Mean>,
}

#[derive(Clone, Debug)]
struct Mean {
    wait: Option<Wait>,
    function: Option<Arc<Function>>,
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
        self.roles.retain(|mean| mean.function.is_none() || mean.weight > FORGOTTEN);
    }

    pub(crate) fn note(&mut self, wait: Option<Wait>, function: Option<&Arc<Function>>, role: Role) {
        for function in [None].into_iter().chain(function.map(Some)) {
            match self.position(wait, function) {
                Some(index) => {
                    let mean = &mut self.roles[index];
                    mean.weight += 1.0;
                    mean.role.approach(role, 1.0 / mean.weight);
                }
                None if function.is_some() && self.roles.len() >= MOST_PLACES => {}
                None => self.roles.push(Mean { wait, function: function.cloned(), role, weight: 1.0 }),
            }
        }
    }

    pub(crate) fn role(&self, wait: Option<Wait>, function: Option<&Arc<Function>>) -> Option<Role> {
        self.position(wait, function).or_else(|| self.position(wait, None)).map(|index| self.roles[index].role)
    }

    fn position(&self, wait: Option<Wait>, function: Option<&Arc<Function>>) -> Option<usize> {
        self.roles.iter().position(|mean| mean.wait == wait && mean.function.as_ref() == function)
    }

    /// Whether it has ever been seen to wait for work from the job's other threads.
    pub(crate) fn takes_work(&self) -> bool {
        self.position(Some(Wait::Condition), None).is_some()
    }

    pub(crate) fn is_critical_in(&self, wait: Option<Wait>) -> bool {
        self.role(wait, None).is_some_and(|role| role.critical > 0.5)
    }

    pub(crate) fn was_reached(&self) -> bool {
        self.roles.iter().any(|mean| mean.role.critical > 0.25)
    }
}
