//! Chrome's trace JSON. A run keeps histograms and no events, so every edge of a slice here is a bucket's.

use serde_json::{Value, json};
use whyslow_analysis::ranks::thread_number;
use whyslow_analysis::timeline::{self, Activity, Mix, Track};
use whyslow_consultant::{PairedMessage, Span, View};
use whyslow_metrics::{Focus, Histogram, Lane, LaneId, MachineFocus, Ranks};
use whyslow_report::names;
use whyslow_store::Run;

use crate::paths::microseconds;
use crate::{cells, labels};

/// The made-up process that holds the counters, the phases and the findings.
const JOB: u64 = 1;

/// Buckets join one slice while none of their shares is further than this from the first bucket's.
const ALIKE: f64 = 0.1;

/// Processes and threads are numbered afresh, since real ids repeat. The real ones are in their names.
pub fn trace(run: &Run) -> String {
    let (view, mut trace) = (&run.view, Trace::default());
    trace.name("process_name", JOB, 0, &format!("whyslow: {}", labels::command(run)));
    trace.counters(view);
    trace.phases(view);
    trace.findings(view);
    let mut mains = Vec::new();
    for (pid, lanes) in (JOB + 1..).zip(labels::processes(view)) {
        for (index, (id, lane)) in lanes.into_iter().enumerate() {
            if index == 0 {
                trace.name("process_name", pid, 0, &process_name(view, lane));
            }
            let row = trace.row(pid, &labels::thread(view, id));
            if !lane.ranks.is_empty() && thread_number(&view.lanes, id) == 0 {
                mains.push(Main { ranks: &lane.ranks, track: Track::new(view, id), pid, tid: row.tid });
            }
            trace.states(row, view, id);
        }
    }
    trace.messages(view, &mains);
    names::safe_json(&format!("{{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n{}\n]}}", trace.events.join(",\n")))
}

fn process_name(view: &View, lane: &Lane) -> String {
    let name = match lane.pid {
        _ if !lane.ranks.is_empty() => format!("{} ({})", lane.ranks.label(), lane.process),
        Some(pid) => format!("{} {pid}", lane.process),
        None => lane.process.clone(),
    };
    match labels::host(view, Some(lane)) {
        "" => name,
        host => format!("{name} on {host}"),
    }
}

#[derive(Default)]
struct Trace {
    events: Vec<String>,
    rows: u64,
}

/// What a viewer draws as one thread.
struct Row {
    pid: u64,
    tid: u64,
    /// Where its latest slice ended. Slices must not overlap.
    end: u64,
}

/// The row of some ranks' main thread.
struct Main<'a> {
    ranks: &'a Ranks,
    track: Track<'a>,
    pid: u64,
    tid: u64,
}

impl Trace {
    fn push(&mut self, event: &Value) {
        self.events.push(event.to_string());
    }

    fn name(&mut self, kind: &str, pid: u64, tid: u64, name: &str) {
        let args = json!({ "name": names::safe(name) });
        self.push(
            &json!({ "ph": "M", "cat": "__metadata", "name": kind, "pid": pid, "tid": tid, "ts": 0, "args": args }),
        );
    }

    fn row(&mut self, pid: u64, name: &str) -> Row {
        self.rows += 1;
        self.name("thread_name", pid, self.rows, name);
        Row { pid, tid: self.rows, end: 0 }
    }

    fn slice(&mut self, row: &mut Row, category: &str, name: &str, span: Span, args: &Value) {
        let (start, end) = (microseconds(span[0]).max(row.end), microseconds(span[1]));
        if start < end && span.iter().all(|edge| edge.is_finite()) {
            row.end = end;
            self.push(&json!({
                "ph": "X", "cat": category, "name": names::safe(name),
                "pid": row.pid, "tid": row.tid, "ts": start, "dur": end - start, "args": args,
            }));
        }
    }

    /// A counter cannot show a gap, so these are only what is always measured.
    fn counters(&mut self, view: &View) {
        self.counter(view, "processors at work", &timeline::utilisation(view));
        for &activity in Activity::of(view) {
            if let Some(cell) = view.usage.cell(activity.metric(), &Focus::default()) {
                self.counter(view, &format!("threads {}", word(activity)), &cell.histogram);
            }
        }
    }

    fn counter(&mut self, view: &View, name: &str, histogram: &Histogram) {
        for ([start_s, _], bucket) in cells::buckets(view, histogram) {
            let Some(mean) = cells::value(bucket) else { continue };
            self.push(&json!({
                "ph": "C", "cat": "counter", "name": name,
                "pid": JOB, "tid": 0, "ts": microseconds(start_s), "args": { "mean": mean },
            }));
        }
    }

    fn phases(&mut self, view: &View) {
        let mut spans: Vec<(Span, u32)> =
            view.phases.iter().flat_map(|phase| phase.spans.iter().map(|span| (*span, phase.id))).collect();
        spans.sort_by(|a, b| a.0[0].total_cmp(&b.0[0]));
        let mut row = self.row(JOB, "phases");
        for (span, id) in spans {
            self.slice(&mut row, "phase", &format!("phase {}", labels::phase(id)), span, &json!({}));
        }
    }

    fn findings(&mut self, view: &View) {
        for (rank, finding) in (1_u64..).zip(&view.findings) {
            let mut row = self.row(JOB, &format!("finding {rank}"));
            let args = json!({
                "hypothesis": finding.hypothesis, "share": finding.share, "gain": finding.gain,
                "confirmed_at_s": finding.confirmed_at_s, "advice": finding.advice,
            });
            for span in &finding.when {
                self.slice(&mut row, "finding", &finding.title, *span, &args);
            }
        }
    }

    /// An arrow's ends must lie in slices, so a message from before its ranks had rows is left out.
    fn messages(&mut self, view: &View, mains: &[Main]) {
        let row = |rank: u32, at_s: f64| {
            mains.iter().rfind(|main| main.ranks.contains(rank) && main.track.mix([at_s, at_s + 1e-6]).is_some())
        };
        for (id, message) in (1_u64..).zip(view.messages.iter().flat_map(|messages| &messages.timeline)) {
            let PairedMessage { from, to, tag, bytes, sent_s, received_s } = *message;
            let Some((sender, receiver)) = row(from, sent_s).zip(row(to, received_s)) else { continue };
            for (phase, main, at_s) in [("s", sender, sent_s), ("f", receiver, received_s.max(sent_s))] {
                self.push(&json!({
                    "ph": phase, "bp": "e", "cat": "message", "name": "message", "id": id,
                    "pid": main.pid, "tid": main.tid, "ts": microseconds(at_s),
                    "args": { "from": from, "to": to, "tag": tag, "bytes": bytes },
                }));
            }
        }
    }

    fn states(&mut self, mut row: Row, view: &View, lane: LaneId) {
        let track = Track::new(view, lane);
        for (span, measured_s) in stretches(view, lane, &track) {
            let Some(mix) = track.mix(span) else { continue };
            let name = match mix.main() {
                Some(main) if mix.share(main) > 0.5 => format!("mostly {}", word(main)),
                Some(_) => "mixed".to_owned(),
                None => "stopped or unknown".to_owned(),
            };
            let mut args: Value = Activity::of(view).iter().map(|&it| (word(it), mix.share(it))).collect();
            args["measured_s"] = measured_s.into();
            self.slice(&mut row, "state", &name, span, &args);
        }
    }
}

/// Spans in which the lane did much the same, and how much of each was measured.
fn stretches(view: &View, lane: LaneId, track: &Track) -> Vec<(Span, f64)> {
    let focus = Focus { machine: MachineFocus::Thread(lane), ..Focus::default() };
    // A lane's histograms are recorded together, so any one gives the buckets of all.
    let Some(cell) = Activity::ALL.iter().find_map(|activity| view.grid.cell(activity.metric(), &focus)) else {
        return Vec::new();
    };
    let mut stretches: Vec<(Span, f64)> = Vec::new();
    let mut first: Option<Mix> = None;
    for ([start_s, end_s], bucket) in cells::buckets(view, &cell.histogram) {
        let mix = track.mix([start_s, end_s]);
        match (first.zip(mix), stretches.last_mut()) {
            (Some((first, mix)), Some((span, measured_s))) if are_alike(&first, &mix) => {
                span[1] = end_s;
                *measured_s += bucket.covered_s;
            }
            _ => {
                first = mix;
                stretches.extend(mix.map(|_| ([start_s, end_s], bucket.covered_s)));
            }
        }
    }
    stretches
}

fn are_alike(a: &Mix, b: &Mix) -> bool {
    a.main() == b.main() && Activity::ALL.iter().all(|&activity| (a.share(activity) - b.share(activity)).abs() <= ALIKE)
}

fn word(activity: Activity) -> &'static str {
    match activity {
        Activity::Computing => "computing",
        Activity::Kernel => "in the kernel",
        Activity::Waiting => "waiting",
        Activity::Queued => "queued",
        Activity::Mpi => "in MPI",
    }
}
