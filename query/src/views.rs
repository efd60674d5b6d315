//! The views. Scripts rely on them, so they change only by gaining columns at the end, and by being joined by others.

use rusqlite::types::Value as Sql;
use rusqlite::{Connection, Statement, params};
use serde::Serialize;
use serde_json::{Map, Number, Value};
use whyslow_analysis::probes::{self, Site};
use whyslow_analysis::{FunctionTable, Threads, events, ranks};
use whyslow_metrics::{Cell, CodeFocus, Focus, Function, Lane, MachineFocus, Ranks};
use whyslow_report::names::quoted;
use whyslow_store::{Ending, Run};

/// It is a table underneath, since its rows come from Rust.
pub(crate) struct View {
    pub(crate) name: &'static str,
    /// Names and SQL types, after `run`.
    columns: &'static [(&'static str, &'static str)],
    insert_rows: fn(&mut Statement, &str, &Run) -> rusqlite::Result<()>,
}

/// Keeps each column's name beside its value. SQLite stores NaN as NULL.
macro_rules! view {
    ($name:ident($run:pat), for $row:pat in $rows:expr => { $($column:ident: $kind:ident = $value:expr,)+ }) => {
        View {
            name: stringify!($name),
            columns: &[$((stringify!($column), stringify!($kind))),+],
            insert_rows: |insert, key, $run| {
                $rows.into_iter().try_for_each(|$row| insert.execute(params![key, $($value),+]).map(drop))
            },
        }
    };
}

// After the macro, which it uses.
mod conduct;
mod mpi;

pub(crate) const VIEWS: &[View] = &[
    view!(runs(Run { info, view }), for summary in [&view.summary] => {
        command: TEXT = info.command.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" "),
        tags: TEXT = json(info.tags.iter().map(|(key, text)| (key.clone(), tag_value(text))).collect::<Map<_, _>>()),
        host: TEXT = Some(&info.host).filter(|host| !host.is_empty()),
        pid: INTEGER = info.pid,
        started_unix_s: INTEGER = positive(info.started_unix_s),
        attached: INTEGER = info.attached,
        complete: INTEGER = info.complete,
        exit_status: INTEGER = if let Some(Ending::Exited(status)) = info.ending { Some(status) } else { None },
        signal: INTEGER = if let Some(Ending::Signalled(signal)) = info.ending { Some(signal) } else { None },
        elapsed_s: REAL = Some(summary.elapsed_s).filter(|elapsed_s| *elapsed_s > 0.0),
        threads: INTEGER = positive(summary.threads),
        processes: INTEGER = positive(summary.processes),
        processors_used: REAL = (summary.threads > 0).then_some(summary.processors_used),
        load_balance: REAL = ranks::load_balance(summary),
        parallel_efficiency: REAL = ranks::parallel_efficiency(summary),
        overhead: REAL = (summary.elapsed_s > 0.0).then_some(summary.overhead.observed),
        too_short: INTEGER = summary.too_short,
        rank_count: INTEGER = positive(ranks::count(view).into()),
        host_count: INTEGER = u32::try_from(ranks::host_count(summary)).ok(),
        communication_efficiency: REAL = summary.ranks.map(|ranks| ranks.communication),
        messages_sent: INTEGER = view.messages.as_ref().and_then(|it| i64::try_from(it.sent.messages).ok()),
        bytes_sent: INTEGER = view.messages.as_ref().and_then(|it| i64::try_from(it.sent.bytes).ok()),
    }),
    view!(tags(run), for (key, text) in &run.info.tags => {
        key: TEXT = key,
        // The type that converts nothing.
        value: BLOB = match tag_value(text) {
            Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Sql::Integer),
            _ => Sql::Text(text.clone()),
        },
        text: TEXT = text,
    }),
    view!(findings(run @ Run { view, .. }), for (rank, finding) in (1..).zip(&view.findings) => {
        rank: INTEGER = rank,
        hypothesis: TEXT = finding.hypothesis,
        title: TEXT = finding.title,
        gain: REAL = finding.gain,
        gain_s: REAL = finding.gain * view.summary.elapsed_s,
        share: REAL = finding.share,
        share_low: REAL = finding.interval[0],
        share_high: REAL = finding.interval[1],
        harmless: INTEGER = finding.harmless,
        confirmed_at_s: REAL = finding.confirmed_at_s,
        held_s: REAL = finding.when.iter().map(|[start, end]| end - start).sum::<f64>(),
        function: TEXT = finding.focus.function,
        file: TEXT = finding.focus.file,
        line: INTEGER = finding.focus.line.filter(|line| *line > 0),
        module: TEXT = finding.focus.module,
        function_group: TEXT = finding.focus.group,
        call: TEXT = finding.focus.call,
        process: TEXT = finding.focus.process,
        pid: INTEGER = finding.focus.pid,
        thread: TEXT = finding.focus.thread,
        tid: INTEGER = finding.focus.tid,
        object: TEXT = finding.focus.object,
        cause_function: TEXT = finding.cause.as_ref().and_then(|cause| cause.place.function.as_ref()),
        cause_file: TEXT = finding.cause.as_ref().and_then(|cause| cause.place.file.as_ref()),
        cause_line: INTEGER = finding.cause.as_ref().and_then(|cause| cause.place.line).filter(|line| *line > 0),
        evidence: TEXT = json(&finding.evidence),
        advice: TEXT = finding.advice,
        focus_rank: INTEGER = finding.focus.ranks.sole(),
        focus_ranks: TEXT = listed(&finding.focus.ranks),
        focus_host: TEXT = ranks::confining_host(run, finding.focus.host),
        cause_rank: INTEGER = finding.cause.as_ref().and_then(|cause| cause.place.ranks.sole()),
        cause_ranks: TEXT = finding.cause.as_ref().and_then(|cause| listed(&cause.place.ranks)),
        cause_host: TEXT = finding.cause.as_ref().and_then(|cause| ranks::confining_host(run, cause.place.host)),
    }),
    view!(functions(run), for times in FunctionTable::new(&run.view, Threads::Working).functions => {
        function: TEXT = times.function.name,
        module: TEXT = times.function.module,
        file: TEXT = times.exclusive.costliest_line.as_ref().map(|(file, _)| &**file),
        line: INTEGER = times.exclusive.costliest_line.as_ref().map(|(_, line)| line),
        self_s: REAL = times.exclusive.cost.total_s(),
        self_computing_s: REAL = times.exclusive.cost.computing_s,
        self_waiting_s: REAL = times.exclusive.cost.waiting_s,
        total_s: REAL = times.inclusive.cost.total_s(),
        total_computing_s: REAL = times.inclusive.cost.computing_s,
        total_waiting_s: REAL = times.inclusive.cost.waiting_s,
        thread_mean_s: REAL = times.exclusive.spread.map(|spread| spread.mean_s),
        thread_stddev_s: REAL = times.exclusive.spread.map(|spread| spread.deviation_s),
        thread_min_s: REAL = times.exclusive.spread.map(|spread| spread.minimum_s),
        thread_max_s: REAL = times.exclusive.spread.map(|spread| spread.maximum_s),
    }),
    view!(cells(run), for entry in entries(run) => {
        cell: INTEGER = entry.number,
        metric: TEXT = entry.metric,
        focus: TEXT = entry.words,
        unit: TEXT = entry.unit,
        mean: REAL = entry.cell.mean(),
        min: REAL = entry.cell.minimum(),
        max: REAL = entry.cell.maximum(),
        latest: REAL = entry.cell.current,
        measured_s: REAL = entry.cell.histogram.over(0.0..f64::INFINITY).covered_s,
        function: TEXT = entry.function().map(|function| &function.name),
        inclusive: INTEGER = entry.function().map(|_| matches!(entry.focus.code, CodeFocus::Under(_))),
        module: TEXT = match &entry.focus.code {
            CodeFocus::Module(module) => Some(module),
            _ => entry.function().map(|function| &function.module),
        },
        function_group: TEXT = if let CodeFocus::Group(group) = &entry.focus.code { group.name.as_ref() } else { None },
        process: TEXT = match &entry.focus.machine {
            MachineFocus::Process(name) => Some(name),
            _ => entry.lane.map(|lane| &lane.process),
        },
        pid: INTEGER = entry.lane.and_then(|lane| lane.pid),
        thread: TEXT = entry.lane.and_then(|lane| lane.thread.as_ref()),
        tid: INTEGER = entry.lane.and_then(|lane| lane.tid),
        object: TEXT = entry.focus.object.as_ref().map(|object| &object.name),
        focus_rank: INTEGER = entry.lane.and_then(|lane| lane.ranks.sole()),
        focus_ranks: TEXT = entry.lane.and_then(|lane| listed(&lane.ranks)),
        focus_host: TEXT = entry.lane.and_then(|lane| ranks::confining_host(run, Some(lane.host))),
    }),
    view!(histograms(run), for (entry, (index, bucket)) in entries(run).iter().flat_map(|entry| {
        std::iter::repeat(entry).zip((0_u32..).zip(entry.cell.histogram.buckets()))
    }) => {
        cell: INTEGER = entry.number,
        metric: TEXT = entry.metric,
        focus: TEXT = entry.words,
        unit: TEXT = entry.unit,
        start_s: REAL = f64::from(index) * entry.cell.histogram.width_s(),
        end_s: REAL = f64::from(index + 1) * entry.cell.histogram.width_s(),
        value: REAL = bucket.value(),
        measured_s: REAL = bucket.covered_s,
    }),
    view!(phases(run), for (phase, [start_s, end_s]) in run.view.phases.iter().flat_map(|phase| {
        phase.spans.iter().map(|span| (phase.id, span))
    }) => {
        phase: INTEGER = phase.saturating_add(1),
        start_s: REAL = start_s,
        end_s: REAL = end_s,
    }),
    view!(limits(Run { view, .. }), for (topic, reason) in view.summary.not_tested.iter()
        .map(|gap| (Some(&gap.topic), &gap.reason))
        .chain(view.limits.iter().map(|sentence| (None, sentence))) => {
        topic: TEXT = topic,
        reason: TEXT = reason,
    }),
    view!(probes(run), for site @ Site { probe, seen } in probes::sites(&run.view) => {
        probe: TEXT = probe.probe.text,
        function: TEXT = seen.site.name,
        module: TEXT = seen.site.module,
        point: TEXT = site.point(),
        detail: TEXT = seen.site.detail,
        firing: TEXT = site.firing(),
        calls: INTEGER = i64::try_from(seen.hits).ok().filter(|_| !site.is_variable()),
        untimed_calls: INTEGER = site.untimed().and_then(|calls| i64::try_from(calls).ok()),
        total_s: REAL = site.timing().map(|timing| timing.total_s),
        mean_s: REAL = site.timing().map(|timing| timing.mean_s),
        stddev_s: REAL = site.timing().map(|timing| timing.deviation_s),
        min_s: REAL = site.timing().map(|timing| timing.min_s),
        max_s: REAL = site.timing().map(|timing| timing.max_s),
        value: REAL = site.value(),
        added_at_s: REAL = probe.added_at_s,
        removed_at_s: REAL = probe.removed_at_s,
    }),
    view!(events(run), for event in &run.view.events => {
        event: TEXT = event.name,
        unit: TEXT = event.unit,
        includes_kernel: INTEGER = event.includes_kernel,
        total: REAL = events::total(event),
        mean_per_s: REAL = event.per_s.mean(),
        max_per_s: REAL = event.per_s.maximum(),
        counted_share: REAL = event.counted_share,
        unplaced: REAL = events::unplaced(event),
        unsampled: TEXT = event.unsampled,
    }),
    view!(event_lines(run), for (event, function, at) in run.view.events.iter().flat_map(|event| {
        events::functions(event).into_iter().flat_map(move |events::FunctionPart { function, lines, .. }| {
            lines.into_iter().map(move |line| (event, function, line))
        })
    }) => {
        event: TEXT = event.name,
        function: TEXT = function.name,
        module: TEXT = function.module,
        file: TEXT = at.file,
        line: INTEGER = at.line,
        amount: REAL = at.part.amount,
        samples: INTEGER = positive(at.part.samples),
    }),
    mpi::RANKS,
    mpi::HOSTS,
    mpi::MESSAGES,
    mpi::MESSAGE_SAMPLES,
    conduct::ACTIONS,
    conduct::COMMANDS,
];

/// A line for each view, such as `tags: run, key, value, text`.
pub fn catalogue() -> String {
    let line = |view: &View| {
        view.columns.iter().fold(format!("  {}: run", view.name), |line, (column, _)| line + ", " + column)
    };
    VIEWS.iter().map(line).collect::<Vec<_>>().join("\n")
}

impl View {
    pub(crate) fn create(&self, database: &Connection) -> rusqlite::Result<()> {
        let columns: String = self.columns.iter().map(|(name, kind)| format!(", {name} {kind}")).collect();
        database.execute_batch(&format!("CREATE TABLE {} (run TEXT{columns})", self.name))
    }

    pub(crate) fn add(&self, database: &Connection, key: &str, run: &Run) -> rusqlite::Result<()> {
        let sql = format!("INSERT INTO {} VALUES (?{})", self.name, ", ?".repeat(self.columns.len()));
        (self.insert_rows)(&mut *database.prepare_cached(&sql)?, key, run)
    }
}

/// A cell of either grid.
struct Entry<'a> {
    number: u32,
    metric: Option<String>,
    unit: &'static str,
    focus: &'a Focus,
    words: String,
    lane: Option<&'a Lane>,
    cell: &'a Cell,
}

impl Entry<'_> {
    fn function(&self) -> Option<&Function> {
        match &self.focus.code {
            CodeFocus::Function(function) | CodeFocus::Under(function) => Some(function),
            _ => None,
        }
    }
}

fn entries(Run { view, .. }: &Run) -> Vec<Entry<'_>> {
    let grids = [("share", &view.grid), ("threads", &view.usage)];
    let cells = grids.into_iter().flat_map(|(unit, grid)| grid.cells().map(move |cell| (unit, cell)));
    let entries = (1..).zip(cells).map(|(number, (unit, (metric, focus, cell)))| {
        let words = match focus.qualifier(&view.lanes).trim_start() {
            _ if focus.is_whole_job() => "whole job".to_owned(),
            "" => "in an unnamed group".to_owned(),
            words => words.to_owned(),
        };
        let lane = if let MachineFocus::Thread(id) = focus.machine { view.lanes.get(usize::from(id.0)) } else { None };
        Entry { number, metric: name_of(metric), unit, focus, words, lane, cell }
    });
    entries.collect()
}

/// Such as "0, 2-63".
fn listed(ranks: &Ranks) -> Option<String> {
    (!ranks.is_empty()).then(|| ranks.to_string())
}

fn name_of(variant: impl Serialize) -> Option<String> {
    serde_json::to_value(variant).ok()?.as_str().map(Into::into)
}

/// A number only in JSON's strict form, so that `007` and `nan` stay as they were typed.
fn tag_value(text: &str) -> Value {
    text.parse::<Number>().map_or_else(|_| text.into(), Value::Number)
}

fn json(value: impl Serialize) -> Option<String> {
    serde_json::to_string(&value).ok()
}

/// For counts in which zero means that nothing is known.
fn positive(count: u64) -> Option<i64> {
    i64::try_from(count).ok().filter(|count| *count > 0)
}
