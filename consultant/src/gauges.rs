//! Keeps a moving window on whatever a contract watches, whether or not any experiment asks.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use whyslow_metrics::{
    Batch, CodeFocus, Focus, Group, Lane, LaneId, MachineFocus, Measurement, Metric, Object, ObjectKind, Pattern,
    Probe, ProbeId, ends_path,
};

use crate::budget::Demand;
use crate::table::{Row, Shares, Table};
use crate::view::{Finding, Span};

const SLOTS_IN_A_WINDOW: f64 = 32.0;
/// A shorter window has too few looks at the rate for watching.
const LONGEST_EAGER_WINDOW_S: f64 = 5.0;

#[derive(Clone, Debug, PartialEq)]
pub struct Gauge {
    pub subject: Subject,
    /// Infinite for the whole run.
    pub window_s: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    /// A share, as the search judges one.
    Metric(Metric, Scope),
    /// The largest share among the findings of these hypotheses that are worth fixing.
    Finding(Vec<String>, Scope),
    /// Its hits in a second or, for a variable, its latest value.
    Probe(Probe),
}

/// A focus, by patterns. The default is the whole job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scope {
    pub code: Option<Arc<Group>>,
    pub process: Option<String>,
    pub thread: Option<String>,
    pub rank: Option<u32>,
    pub object: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    pub value: f64,
    /// About 95%.
    pub interval: [f64; 2],
}

impl Reading {
    pub fn exactly(value: f64) -> Self {
        Self { value, interval: [value; 2] }
    }
}

impl Scope {
    fn has_lane(&self, lane: &Lane) -> bool {
        matches(&self.process, Some(&lane.process))
            && matches(&self.thread, lane.thread.as_deref())
            && self.rank.is_none_or(|rank| lane.ranks.contains(rank))
    }

    fn has_row(&self, Row { site, .. }: &Row, table: &Table) -> bool {
        let is_in = |group: &Arc<Group>| site.stack.as_ref().is_some_and(|stack| group.depth_in(stack).is_some());
        self.has_lane(table.lane(site.lane))
            && matches(&self.object, site.object.as_ref().map(|object| object.name.as_str()))
            && self.code.as_ref().is_none_or(is_in)
    }

    fn has_finding(&self, Finding { focus, .. }: &Finding) -> bool {
        let has_code = |pattern: &Pattern| match pattern {
            Pattern::Function(_) => focus.stack.iter().chain(&focus.function).any(|name| pattern.matches_name(name)),
            Pattern::Module(_) => focus.module.as_ref().is_some_and(|path| pattern.matches_name(path)),
            Pattern::File(_) => focus.file.as_ref().is_some_and(|path| pattern.matches_name(path)),
        };
        self.code.as_ref().is_none_or(|group| group.patterns().iter().any(has_code))
            && matches(&self.process, focus.process.as_deref())
            && matches(&self.thread, focus.thread.as_deref())
            && matches(&self.object, focus.object.as_deref())
            && self.rank.is_none_or(|rank| focus.ranks.contains(rank))
    }

    /// A focus that needs the same measurements.
    fn like_focus(&self) -> Focus {
        let object = |name: &String| Arc::new(Object { kind: ObjectKind::File, name: name.clone(), peer: None });
        let code = self.code.clone().map_or(CodeFocus::All, CodeFocus::Group);
        Focus { code, machine: MachineFocus::All, object: self.object.as_ref().map(object) }
    }

    /// In a table of one batch.
    fn shares(&self, metric: Metric, table: &Table) -> Shares {
        let focus = self.like_focus();
        let rows = table.rows.iter().filter(|row| row.site.counts_towards(metric) && self.has_row(row, table));
        let rows: Vec<Row> = rows.copied().collect();
        let mut shares = Shares::total(&table.shares(&rows, metric, &focus));
        if self.process.is_some() || self.thread.is_some() || self.rank.is_some() {
            shares.load = Default::default();
            let lanes = (0..).map(LaneId).zip(table.lanes).filter(|(_, lane)| self.has_lane(lane));
            for (id, _) in lanes.filter(|(id, _)| table.working_s(0, &MachineFocus::Thread(*id)) > 0.0) {
                let rows: Vec<Row> = rows.iter().filter(|row| row.site.lane == id).copied().collect();
                let focus = Focus { machine: MachineFocus::Thread(id), ..focus.clone() };
                shares.load.add(Shares::total(&table.shares(&rows, metric, &focus)).load);
            }
        }
        shares
    }
}

fn matches(pattern: &Option<String>, name: Option<&str>) -> bool {
    pattern.as_deref().is_none_or(|pattern| name.is_some_and(|name| ends_path(pattern, name)))
}

#[derive(Clone, Copy, Default)]
struct Slot {
    span: Span,
    shares: Shares,
    hits: u64,
    /// For how long a probe was in place.
    probed_s: f64,
}

struct Watch {
    gauge: Gauge,
    probe: Option<ProbeId>,
    slots: VecDeque<Slot>,
    /// A variable's value, and when it was read.
    latest: Option<(f64, f64)>,
    has_matched: bool,
}

impl Watch {
    fn slot(&mut self, [start_s, end_s]: Span) -> &mut Slot {
        let window_s = self.gauge.window_s;
        while self.slots.pop_front_if(|slot| slot.span[1] <= end_s - window_s).is_some() {}
        if self.slots.back().is_none_or(|slot| start_s - slot.span[0] >= window_s / SLOTS_IN_A_WINDOW) {
            self.slots.push_back(Slot { span: [start_s, end_s], ..Slot::default() });
        }
        let last = self.slots.len() - 1;
        self.slots[last].span[1] = end_s;
        &mut self.slots[last]
    }

    fn read(&self, findings: &[Finding], now_s: f64) -> Option<Reading> {
        let since_s = now_s - self.gauge.window_s;
        match (&self.gauge.subject, self.latest) {
            (Subject::Metric(..), _) => {
                let mut shares = Shares::default();
                self.slots.iter().for_each(|slot| shares.add(slot.shares));
                Some(Reading { value: shares.larger().share()?, interval: shares.larger().interval_at_one_look() })
            }
            (Subject::Finding(hypotheses, scope), _) => {
                let held = findings.iter().filter(|finding| finding.when.iter().any(|[_, end_s]| *end_s >= since_s));
                let fitting =
                    held.filter(|it| !it.harmless && hypotheses.contains(&it.hypothesis) && scope.has_finding(it));
                let largest = fitting.max_by(|a, b| a.share.total_cmp(&b.share));
                Some(largest.map_or(Reading::exactly(0.0), |it| Reading { value: it.share, interval: it.interval }))
            }
            (Subject::Probe(_), Some((value, at_s))) => {
                (at_s >= since_s && value.is_finite()).then_some(Reading::exactly(value))
            }
            (Subject::Probe(_), None) => {
                let probed_s: f64 = self.slots.iter().map(|slot| slot.probed_s).sum();
                let hits: u64 = self.slots.iter().map(|slot| slot.hits).sum();
                (probed_s > 0.0).then(|| Reading::exactly(hits as f64 / probed_s))
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct Gauges {
    watches: Vec<Watch>,
    /// The findings are dear to work out, so they are kept, with the time at which they were.
    findings: (Vec<Finding>, f64),
}

impl Gauges {
    pub(crate) fn add(&mut self, gauge: Gauge, probe: Option<ProbeId>) {
        let has_matched = !matches!(&gauge.subject, Subject::Metric(_, scope) if *scope != Scope::default());
        self.watches.push(Watch { gauge, probe, slots: VecDeque::new(), latest: None, has_matched });
    }

    pub(crate) fn take_probes(&mut self, span: Span, batch: &Batch) {
        for watch in &mut self.watches {
            let Some(probe) = watch.probe else { continue };
            let reports = || batch.probes.iter().filter(|report| report.site.probe == probe);
            watch.latest = reports().find_map(|report| Some((report.value?, span[1]))).or(watch.latest);
            let is_variable = matches!(&watch.gauge.subject, Subject::Probe(probe) if probe.reads_variable());
            let slot = watch.slot(span);
            if !is_variable && reports().next().is_some() {
                slot.hits += reports().map(|report| report.hits).sum::<u64>();
                slot.probed_s += span[1] - span[0];
            }
        }
    }

    /// `table` holds one batch.
    pub(crate) fn record(&mut self, span: Span, table: &Table) {
        for watch in &mut self.watches {
            let Subject::Metric(metric, scope) = &watch.gauge.subject else { continue };
            let shares = scope.shares(*metric, table);
            watch.has_matched = watch.has_matched || table.rows.iter().any(|row| scope.has_row(row, table));
            watch.slot(span).shares.add(shares);
        }
    }

    /// They are worked out four times in a window.
    pub(crate) fn wants_findings(&self, now_s: f64) -> bool {
        let mut on_findings = self.watches.iter().filter(|watch| matches!(watch.gauge.subject, Subject::Finding(..)));
        on_findings.any(|watch| now_s - self.findings.1 >= (watch.gauge.window_s / 4.0).max(1.0))
    }

    pub(crate) fn note_findings(&mut self, findings: &[Finding], now_s: f64) {
        if !self.watches.is_empty() {
            self.findings = (findings.to_vec(), now_s);
        }
    }

    pub(crate) fn add_demands(&self, demands: &mut BTreeMap<Measurement, Demand>) {
        for Watch { gauge, .. } in &self.watches {
            let Subject::Metric(metric, scope) = &gauge.subject else { continue };
            let of_waits = (*metric == Metric::TotalTime).then_some(Measurement::WaitStacks);
            for measurement in metric.source(&scope.like_focus()).into_iter().chain(of_waits) {
                let demand = demands.entry(measurement).or_default();
                demand.expected_gain = 1.0;
                demand.eager |= gauge.window_s < LONGEST_EAGER_WINDOW_S;
            }
        }
    }

    /// The lack of a finding says nothing of a hypothesis that was not tested.
    pub(crate) fn doubt(&self, readings: &mut [Option<Reading>], is_untested: impl Fn(&str) -> bool) {
        for (watch, reading) in self.watches.iter().zip(readings) {
            let Subject::Finding(family, _) = &watch.gauge.subject else { continue };
            reading.take_if(|reading| reading.value == 0.0 && family.first().is_some_and(|name| is_untested(name)));
        }
    }

    /// Until the run is over, a window that is not yet full gives only a finding or a variable's value.
    pub(crate) fn read(&self, now_s: f64, has_finished: bool) -> Vec<Option<Reading>> {
        let is_full = |watch: &Watch| now_s >= watch.gauge.window_s;
        let read = |watch: &Watch| match watch.gauge.subject {
            _ if has_finished => watch.read(&self.findings.0, now_s),
            _ if watch.gauge.window_s.is_infinite() => None,
            Subject::Finding(..) => {
                watch.read(&self.findings.0, self.findings.1).filter(|it| it.value > 0.0 || is_full(watch))
            }
            _ => watch.read(&[], now_s).filter(|_| watch.latest.is_some() || is_full(watch)),
        };
        self.watches.iter().map(read).collect()
    }

    pub(crate) fn has_matched(&self, index: usize) -> bool {
        self.watches.get(index).is_some_and(|watch| watch.has_matched)
    }
}
