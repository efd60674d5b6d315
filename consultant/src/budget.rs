//! Decides which measurements run and how fast, so that the search costs no more than it may.

use std::collections::BTreeMap;
use std::time::Duration;

use whyslow_metrics::{Batch, Capabilities, Measurement, Price, Request, State};

use crate::log::Log;
use crate::profile::ratio;
use crate::roster::time_s;
use crate::view::{Event, Overhead};

/// The part of the budget that is treated as income. The rest covers wrong predictions and the final report.
const SPENDABLE: f64 = 0.92;
/// What steady measuring may use of the budget while experiments are urgent.
const SEARCHING_PART: f64 = 0.85;
/// Once they are not, what everything may use of one processor's budget. Noticing a change takes few more samples in a
/// large job than in a small one, so that is shared by many processors.
const WATCHING_PART: f64 = 0.16;
const PROCESSORS_WATCHED_AS_ONE: f64 = 16.0;
/// A debt leaves this part, or a costly start would be followed by seconds of blindness.
const IN_DEBT_PART: f64 = 0.1;
/// In haste it leaves this part, for the rates that verdicts need.
const DECIDING_PART: f64 = 0.5;
/// Savings are capped, so that a quiet hour cannot pay for a costly minute.
const LONGEST_SAVING_S: f64 = 10.0;
/// While nothing is urgent they grow by this part of what is left over, or bursts would spend the whole budget for ever.
const SETTLED_SAVING_PART: f64 = 0.3;
const DEBT_REPAID_IN_S: f64 = 2.0;
/// A measurement that is too dear to leave on runs in bursts, of at least this many batches.
const SHORTEST_BURST: f64 = 2.0;
const WHILE_SAVING_PART: f64 = 0.25;
/// Every measurement claims money as if it might explain this much more than is expected.
const SURPRISE: f64 = 0.1;

/// A share near the threshold is reopened for ever, so haste has a ration: this long at first, and then this part of
/// the time, in spells that are long enough for a verdict.
const LONGEST_HASTE_S: f64 = 23.0;
const HASTY_PART: f64 = 0.03;
const SHORTEST_HASTE_S: f64 = 1.0;

/// What reading the counters may use of the budget while a verdict is waiting, and otherwise.
const URGENT_BATCHES_PART: f64 = 0.3;
const BATCHES_PART: f64 = 0.15;
/// What a batch is likely to cost, and more for each of its first few threads.
const USUAL_BATCH_COST_S: f64 = 250e-6;
const USUAL_THREAD_COST_S: f64 = 60e-6;
const FEW_THREADS: usize = 12;
const COST_MEMORY_S: f64 = 0.3;
const SEARCHING_INTERVAL_S: f64 = 0.1;
const REFINING_INTERVAL_S: f64 = 0.25;
const WATCHING_INTERVAL_S: f64 = 0.5;
const LONGEST_INTERVAL_S: f64 = 1.0;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Demand {
    /// The largest share that it may explain.
    pub(crate) expected_gain: f64,
    /// A verdict is waiting for it.
    pub(crate) urgent: bool,
    /// It is worth the full rate, though no verdict is waiting.
    pub(crate) eager: bool,
}

/// The rates at which a measurement is useful, in looks a second.
#[derive(Clone, Copy)]
struct Rates {
    /// Below this it is switched off.
    lowest: f64,
    /// What a verdict within seconds needs.
    deciding: f64,
    watching: f64,
    searching: f64,
}

impl Rates {
    fn of(measurement: Measurement) -> Self {
        let [lowest, deciding, watching, searching] = match measurement {
            Measurement::CpuStacks => [3.0, 50.0, 100.0, 500.0],
            Measurement::WaitStacks => [1.0, 5.0, 40.0, 250.0],
            Measurement::FaultStacks | Measurement::CacheMisses => [3.0, 5.0, 50.0, 250.0],
            Measurement::Contention => [1.0; 4],
            Measurement::SystemCalls => [3.0, 20.0, 100.0, 500.0],
            Measurement::AllocationSizes => [5.0, 10.0, 20.0, 100.0],
            Measurement::CallCounts => [1.0, 1.0, 3.0, 10.0],
            Measurement::MpiCalls => [4.0, 10.0, 30.0, 200.0],
            Measurement::Messages => [10.0, 10.0, 200.0, 1000.0],
        };
        Self { lowest, deciding, watching, searching }
    }
}

pub(crate) struct Budget {
    /// A share of elapsed time times the processors in use.
    pub(crate) limit: f64,
    prices: BTreeMap<Measurement, Price>,
    pub(crate) request: Request,
    /// The recent mean of the processors in use, and at least one.
    processors: f64,
    /// What a batch costs beyond the prices of its measurements.
    batch_cost_s: f64,
    /// The part of that which fewer batches would save. A thread that ends costs the same, however often they come.
    reading_cost_s: f64,
    savings_s: f64,
    /// For how long measurements may still run at their full rates, and whether they are doing so.
    haste_s: f64,
    is_hasty: bool,
    spent_s: f64,
    elapsed_s: f64,
    used_s: f64,
}

impl Budget {
    pub(crate) fn new(limit: f64, capabilities: &Capabilities) -> Self {
        let interval = Duration::from_secs_f64(SEARCHING_INTERVAL_S);
        Self {
            limit,
            prices: capabilities.prices.clone(),
            request: Request { host: capabilities.host, interval, ..Request::default() },
            processors: 1.0,
            batch_cost_s: 0.0,
            reading_cost_s: 0.0,
            savings_s: 0.0,
            haste_s: LONGEST_HASTE_S,
            is_hasty: false,
            spent_s: 0.0,
            elapsed_s: 0.0,
            used_s: 0.0,
        }
    }

    pub(crate) fn overhead(&self) -> Overhead {
        Overhead { budget: self.limit, observed: ratio(self.spent_s, self.elapsed_s.max(self.used_s)) }
    }

    pub(crate) fn account(&mut self, batch: &Batch) {
        let (length_s, cost_s) = (batch.length().as_secs_f64(), batch.cost.as_secs_f64());
        let used_s: f64 = batch.threads.iter().map(|report| time_s(report, State::is_on_processor)).sum();
        self.prices.extend(&batch.prices);
        self.haste_s = (self.haste_s + length_s * (HASTY_PART - f64::from(self.is_hasty))).min(LONGEST_HASTE_S);
        // The first batch bears the start-up, which says nothing about the next.
        if self.elapsed_s > 0.0 {
            let predicted: f64 = batch.rates.iter().map(|(measurement, rate)| self.price(*measurement).at(*rate)).sum();
            let unexplained_s = cost_s - predicted * length_s;
            let usual_s = USUAL_BATCH_COST_S + USUAL_THREAD_COST_S * batch.threads.len().min(FEW_THREADS) as f64;
            let ended = ratio(batch.threads.iter().filter(|it| it.ended).count() as f64, batch.threads.len() as f64);
            let reading_s = unexplained_s - ended * (unexplained_s - usual_s).max(0.0);
            self.batch_cost_s = expected_next(self.batch_cost_s, unexplained_s, usual_s, length_s);
            self.reading_cost_s = expected_next(self.reading_cost_s, reading_s, usual_s, length_s);
        }
        self.processors += (ratio(used_s, length_s).max(1.0) - self.processors) * 0.5;
        let allowed_s = self.limit * self.elapsed_s.max(self.used_s);
        self.spent_s += cost_s;
        self.elapsed_s += length_s;
        self.used_s += used_s;
        let left_s = SPENDABLE * (self.limit * self.elapsed_s.max(self.used_s) - allowed_s) - cost_s;
        let part = if self.is_hasty || self.savings_s.min(left_s) < 0.0 { 1.0 } else { SETTLED_SAVING_PART };
        self.savings_s = (self.savings_s + part * left_s).min(LONGEST_SAVING_S * self.limit * self.processors);
    }

    /// Returns whether the request changed.
    pub(crate) fn plan(&mut self, mut demands: BTreeMap<Measurement, Demand>, log: &mut Log) -> bool {
        if self.haste_s < if self.is_hasty { 0.0 } else { SHORTEST_HASTE_S } {
            demands.values_mut().for_each(|demand| (demand.urgent, demand.eager) = (false, false));
        }
        self.is_hasty = demands.values().any(|demand| demand.urgent || demand.eager);
        let allowance = self.limit * self.processors;
        let repayment = -self.savings_s.min(0.0) / DEBT_REPAID_IN_S;
        let watching = WATCHING_PART * self.limit * (self.processors / PROCESSORS_WATCHED_AS_ONE).max(1.0);
        let interval_s = match (demands.values().any(|demand| demand.urgent), self.is_hasty) {
            (true, _) => {
                let money = URGENT_BATCHES_PART * (allowance - repayment).max(allowance / 2.0);
                interval_s(SEARCHING_INTERVAL_S, self.reading_cost_s / money)
            }
            (false, true) => interval_s(REFINING_INTERVAL_S, self.batch_cost_s / (BATCHES_PART * allowance)),
            (false, false) => interval_s(WATCHING_INTERVAL_S, self.batch_cost_s / (watching / 2.0)),
        };
        let unavoidable = self.batch_cost_s.max(0.0) / interval_s;
        let earned = SEARCHING_PART * allowance - unavoidable;
        let income = (earned - repayment).max(earned.min(IN_DEBT_PART * allowance));
        let steady = if self.is_hasty { income } else { income.min((watching - unavoidable).max(watching / 2.0)) };
        let assured = if self.is_hasty { income.max(earned.min(DECIDING_PART * allowance)) } else { income };
        let rates = self.share_out(&demands, assured, steady, interval_s);
        self.adopt(Duration::from_secs_f64(interval_s), rates, &demands, log)
    }

    /// For when the user asks for a closer look.
    pub(crate) fn renew_haste(&mut self) {
        self.haste_s = LONGEST_HASTE_S;
    }

    /// Returns whether anything was on.
    pub(crate) fn switch_all_off(&mut self, log: &mut Log) -> bool {
        self.adopt(self.request.interval, BTreeMap::new(), &BTreeMap::new(), log)
    }

    /// The rates that measurements are sure of come from `assured`, and the rest from what those leave of `steady`.
    fn share_out(
        &self,
        demands: &BTreeMap<Measurement, Demand>,
        assured: f64,
        steady: f64,
        interval_s: f64,
    ) -> BTreeMap<Measurement, f64> {
        let cost = |measurement: Measurement, rate: f64| self.price(measurement).at(rate);
        let is_pressing = |measurement: Measurement| demands[&measurement].urgent || demands[&measurement].eager;
        let wanted = |measurement: Measurement| {
            let Rates { watching, searching, .. } = Rates::of(measurement);
            if is_pressing(measurement) { searching } else { watching }
        };
        let worth = |&measurement: &Measurement| {
            (demands[&measurement].expected_gain + 0.01) / cost(measurement, Rates::of(measurement).deciding).max(1e-9)
        };
        let mut by_worth: Vec<Measurement> = demands.keys().copied().collect();
        by_worth.sort_by(|a, b| worth(b).total_cmp(&worth(a)));

        // Those that stay on, each with the rate that it is sure of.
        let (mut rates, mut steadily) = (BTreeMap::new(), Vec::new());
        let (mut committed, mut savings_s) = (0.0, self.savings_s);
        for measurement in by_worth {
            let (Rates { lowest, deciding, .. }, price) = (Rates::of(measurement), self.price(measurement));
            // A burst spends as much on its looks as on being there.
            let burst_rate = (price.standing / price.per_hertz.max(1e-12)).max(deciding).min(wanted(measurement));
            let burst_s = price.at(burst_rate) * interval_s;
            let batches = if self.request.rates.contains_key(&measurement) { 1.0 } else { SHORTEST_BURST };
            if committed + cost(measurement, lowest) <= assured {
                committed += cost(measurement, lowest);
                steadily.push((measurement, lowest));
            } else if savings_s
                >= (batches * burst_s).min(0.9 * LONGEST_SAVING_S * self.limit * self.processors).max(burst_s)
            {
                savings_s -= burst_s;
                rates.insert(measurement, burst_rate);
            }
        }
        for (measurement, sure) in steadily.iter_mut().filter(|(measurement, _)| is_pressing(*measurement)) {
            let deciding = Rates::of(*measurement).deciding;
            let more = cost(*measurement, deciding) - cost(*measurement, *sure);
            let part = ((assured - committed) / more.max(1e-12)).clamp(0.0, 1.0);
            (committed, *sure) = (committed + part * more, *sure + part * (deciding - *sure));
        }

        // What is spent on precision cannot be saved up for a burst.
        let top_gain = |is_steady: bool| {
            let chosen = demands.iter().filter(|(kind, _)| steadily.iter().any(|(on, _)| on == *kind) == is_steady);
            chosen.map(|(_, demand)| demand.expected_gain).fold(0.0, f64::max)
        };
        let part = if top_gain(false) > top_gain(true) / 4.0 { WHILE_SAVING_PART } else { 1.0 };
        let claim = |&(kind, sure): &(Measurement, f64)| Claim {
            wish: self.price(kind).per_hertz * (wanted(kind) - sure),
            weight: demands[&kind].expected_gain + SURPRISE,
        };
        let scales = granted_parts(part * (steady - committed), &steadily.iter().map(claim).collect::<Vec<_>>());
        let granted = steadily.into_iter().zip(scales);
        rates.extend(granted.map(|((kind, sure), scale)| (kind, sure + scale * (wanted(kind) - sure))));
        rates
    }

    fn adopt(
        &mut self,
        interval: Duration,
        mut rates: BTreeMap<Measurement, f64>,
        demands: &BTreeMap<Measurement, Demand>,
        log: &mut Log,
    ) -> bool {
        for measurement in Measurement::ALL {
            let (old, new) = (self.request.rates.get(&measurement).copied(), rates.get(&measurement).copied());
            let reason = match (old, new, demands.get(&measurement)) {
                (None, None, _) => continue,
                // Changing a rate has a cost of its own.
                (Some(old), Some(new), _) if (0.75..1.5).contains(&(new / old)) => {
                    rates.insert(measurement, old);
                    continue;
                }
                (_, None, None) => "no experiment needs it",
                (_, None, Some(_)) => "the budget is spent",
                (_, Some(_), Some(Demand { urgent: true, .. })) => {
                    "as fast as the budget allows, to decide experiments"
                }
                (_, Some(_), Some(Demand { eager: true, .. })) => "as fast as the budget allows, for precision",
                (_, Some(_), _) => "slowly, to watch for changes",
            };
            let predicted_cost = new.map_or(0.0, |rate| self.price(measurement).at(rate));
            log.record(self.elapsed_s, Event::Instrument { measurement, rate: new, predicted_cost }, reason);
        }
        let request = Request { host: self.request.host, interval, rates, ..Request::default() };
        std::mem::replace(&mut self.request, request) != self.request
    }

    fn price(&self, measurement: Measurement) -> Price {
        self.prices.get(&measurement).copied().unwrap_or_default()
    }
}

/// Revises what is expected of a batch's cost, after one of `length_s` has cost `latest_s`.
fn expected_next(expected_s: f64, latest_s: f64, usual_s: f64, length_s: f64) -> f64 {
    // A one-off cost becomes debt, and must not also be expected of every batch to come.
    let latest_s = latest_s.min(2.0 * expected_s.max(usual_s));
    // Dear batches are made long, so a cost that has passed must fade with time and not with their number.
    let fading = if latest_s < expected_s { 1.0 - (-length_s / COST_MEMORY_S).exp() } else { 0.0 };
    expected_s + (latest_s - expected_s) * fading.max(0.2)
}

/// Longer batches make reading the counters cheaper.
fn interval_s(shortest_s: f64, affordable_s: f64) -> f64 {
    let steps = [SEARCHING_INTERVAL_S, REFINING_INTERVAL_S, WATCHING_INTERVAL_S];
    steps.into_iter().find(|step_s| *step_s >= shortest_s.max(affordable_s)).unwrap_or(LONGEST_INTERVAL_S)
}

struct Claim {
    wish: f64,
    weight: f64,
}

/// The part of each wish that `money` pays for. It is divided by weight, and what one does not need goes to the others.
fn granted_parts(mut money: f64, claims: &[Claim]) -> Vec<f64> {
    let mut modest_first: Vec<_> = claims.iter().enumerate().collect();
    modest_first.sort_by(|(_, a), (_, b)| (a.wish / a.weight).total_cmp(&(b.wish / b.weight)));
    let mut weights: f64 = claims.iter().map(|claim| claim.weight).sum();
    let mut parts = vec![0.0; claims.len()];
    for (index, claim) in modest_first {
        parts[index] = (money * claim.weight / weights / claim.wish.max(1e-12)).clamp(0.0, 1.0);
        money -= parts[index] * claim.wish;
        weights -= claim.weight;
    }
    parts
}

#[cfg(test)]
mod tests {
    use whyslow_metrics::ThreadReport;

    use super::*;

    #[test]
    fn batches_are_lengthened_for_threads_that_are_read_and_not_for_those_that_end() {
        let interval_ms = |ended: bool| {
            let (thread, counts) = Default::default();
            let report = ThreadReport { thread, slices: Vec::new(), misses: Vec::new(), counts, ended };
            let (end, cost) = (Duration::from_secs(1), Duration::from_millis(10));
            let batch = Batch { end, cost, threads: vec![report; 500], ..Batch::default() };
            let mut budget = Budget::new(0.02, &Capabilities::default());
            (0..30).for_each(|_| budget.account(&batch));
            let demand = Demand { urgent: true, ..Demand::default() };
            budget.plan([(Measurement::CpuStacks, demand)].into(), &mut Log::default());
            budget.request.interval.as_millis()
        };
        assert_eq!([interval_ms(false), interval_ms(true)], [1000, 250]);
    }

    #[test]
    fn money_goes_by_weight_and_none_is_wasted() {
        let claims = [(8.0, 3.0), (8.0, 1.0), (1.0, 4.0)].map(|(wish, weight)| Claim { wish, weight });
        assert_eq!(granted_parts(9.0, &claims), [0.75, 0.25, 1.0]);
        assert_eq!([granted_parts(99.0, &claims), granted_parts(-1.0, &claims)], [[1.0; 3], [0.0; 3]]);
    }
}
