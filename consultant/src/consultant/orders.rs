//! Carries out the user's steering.

use whyslow_metrics::Batch;

use super::Consultant;
use crate::steer::Steer;
use crate::view::Event;

#[derive(Clone, Copy, Default, PartialEq)]
enum Pause {
    #[default]
    None,
    /// Batches that were measured before the order are still arriving.
    Asked,
    InForce,
}

#[derive(Default)]
pub(super) struct Orders {
    pause: Pause,
    paused_s: f64,
    /// Why a phase is to start with the next batch.
    mark: Option<&'static str>,
}

impl Orders {
    pub(super) fn is_paused(&self) -> bool {
        self.pause != Pause::None
    }

    pub(super) fn limit(&self) -> Option<String> {
        (self.paused_s > 0.0).then(|| {
            format!("The search was paused for {:.1} s, in which it read only the threads' counters.", self.paused_s)
        })
    }
}

impl Consultant {
    /// An order that makes no sense, such as one on an experiment that is forgotten, changes nothing.
    pub(super) fn steer(&mut self, order: Steer) {
        let is_share = |fraction: f64| fraction > 0.0 && fraction <= 1.0;
        let reason = match order {
            Steer::Refine(id) if self.search.can_steer(id) => "you asked to refine an experiment".to_owned(),
            Steer::Prune(id) if self.search.can_steer(id) => "you pruned an experiment".to_owned(),
            Steer::StartPhase => "you asked for a new phase".to_owned(),
            Steer::Threshold(share) if is_share(share) => format!("you set the threshold to {:.1}%", 100.0 * share),
            Steer::Budget(share) if is_share(share) => format!("you set the budget to {:.1}%", 100.0 * share),
            Steer::Pause if !self.orders.is_paused() => "you paused the search".to_owned(),
            Steer::Resume if self.orders.is_paused() => "you resumed the search".to_owned(),
            Steer::AddProbe(ref probe) => format!("you added the probe {}", probe.text),
            Steer::RemoveProbe(_) => "you removed a probe".to_owned(),
            _ => return,
        };
        self.search.log.record(self.search.now_s, Event::Steer { order: order.clone() }, reason);
        match order {
            Steer::Refine(id) => {
                self.search.refine_at(id);
                self.budget.renew_haste();
            }
            Steer::Prune(id) => self.search.prune(id),
            Steer::StartPhase => self.orders.mark = Some("you started a phase"),
            Steer::Threshold(share) => self.search.set_threshold(share),
            Steer::Budget(share) => self.budget.limit = share,
            Steer::AddProbe(probe) => {
                self.probes.add(probe, self.search.now_s);
                self.request_changed = true;
            }
            Steer::RemoveProbe(id) => {
                self.probes.remove(id, self.search.now_s);
                self.request_changed = true;
            }
            Steer::Pause => self.orders.pause = Pause::Asked,
            Steer::Resume => {
                if std::mem::take(&mut self.orders.pause) == Pause::InForce {
                    self.orders.mark = Some("the search went on");
                }
            }
        }
        if self.orders.is_paused() {
            self.request_changed |= self.budget.switch_all_off(&mut self.search.log);
        } else {
            self.refine_often();
            self.plan();
        }
    }

    /// A pause is a phase of its own, so that what was sampled around it is not taken to have gone on in it.
    pub(super) fn follow_orders(&mut self, next: &Batch) {
        if self.orders.pause == Pause::Asked && next.rates.is_empty() {
            (self.orders.pause, self.orders.mark) = (Pause::InForce, Some("the search was paused"));
        }
        if self.orders.pause == Pause::InForce {
            self.orders.paused_s += next.length().as_secs_f64();
        }
        if let Some(reason) = self.orders.mark.take()
            && self.phases.mark(self.search.threshold, &mut self.random)
        {
            self.start_phase(reason);
        }
    }
}
