//! `--events`: the search as JSON Lines, written by a thread of its own so that a slow reader holds up nothing.

use std::fs::File;
use std::path::Path;
use std::time::Duration;
use std::{io, path, thread};

use crossbeam::channel::{Receiver, Sender, bounded};
use serde::Serialize;
use serde_json::{Value, json};
use whyslow_consultant::{Consultant, Decision, Event, ProbeNews};
use whyslow_report::names::safe_json;
use whyslow_store::{Run, RunInfo};

use super::steering::experiment_name;
use crate::console;

const FORMAT: u32 = 1;
const QUEUE_LENGTH: usize = 4096;
/// How long whyslow's exit waits for a stalled reader.
const PATIENCE: Duration = Duration::from_secs(5);

/// By default nobody is reading.
#[derive(Default)]
pub(super) struct Stream {
    /// The second disconnects when all has been written.
    writer: Option<(Sender<String>, Receiver<()>)>,
    lost: u64,
}

impl Stream {
    pub(super) fn open(mut file: File) -> io::Result<Self> {
        let ((sender, lines), (writing, written)) = (bounded::<String>(QUEUE_LENGTH), bounded(0));
        thread::Builder::new().name("events".into()).spawn(move || {
            whyslow_instrument::allow_background_writes();
            let _ = lines.iter().try_for_each(|line| console::write_patiently(&mut file, line.as_bytes()));
            drop(writing);
        })?;
        Ok(Self { writer: Some((sender, written)), lost: 0 })
    }

    /// Call it once the job has started.
    pub(super) fn start(&mut self, info: &RunInfo, run_file: &Path) {
        let run = path::absolute(run_file).unwrap_or_else(|_| run_file.into());
        self.tell(
            "start",
            0.0,
            || json!({ "format": FORMAT, "run": run.to_string_lossy(), "pid": info.pid, "command": info.command }),
        );
    }

    /// `fields` makes an object. Events that find no room are counted by a later one.
    pub(super) fn tell<T: Serialize>(&mut self, kind: &str, at_s: f64, fields: impl FnOnce() -> T) {
        let Some((sender, _)) = &self.writer else { return };
        if self.lost > 0 && sender.try_send(line("lost", at_s, json!({ "count": self.lost }))).is_ok() {
            self.lost = 0;
        }
        self.lost += u64::from(sender.try_send(line(kind, at_s, fields())).is_err());
    }

    pub(super) fn tell_decisions(&mut self, consultant: &mut Consultant) {
        let decisions = if self.writer.is_some() { consultant.poll_decisions() } else { Vec::new() };
        if decisions.is_empty() {
            return;
        }
        let (experiments, lanes) = consultant.experiments();
        for Decision { at_s, event, reason, .. } in decisions {
            match event {
                Event::Experiment { id, status } => {
                    let Some(it) = experiments.iter().find(|experiment| experiment.id == id) else { continue };
                    let name = experiment_name(it, lanes);
                    let fields =
                        json!({ "name": name, "hypothesis": it.hypothesis, "status": status, "reason": reason });
                    self.tell("experiment", at_s, || fields);
                }
                Event::Instrument { measurement, rate, .. } => {
                    let rate = rate.unwrap_or(0.0);
                    self.tell("measurement", at_s, || json!({ "name": measurement, "rate": rate, "reason": reason }));
                }
                Event::Phase { phase } => self.tell("phase", at_s, || json!({ "phase": phase, "reason": reason })),
                Event::Steer { .. } | Event::Folded => {}
            }
        }
    }

    pub(super) fn tell_probes(&mut self, news: &ProbeNews) {
        for (site, entry) in &news.entries {
            self.tell("probe", entry.at_s, || json!({ "name": site.name, "text": entry.text }));
        }
    }

    pub(super) fn end(&mut self, run: &Run) {
        let Some((sender, written)) = self.writer.take() else { return };
        let report: Value = serde_json::from_str(&whyslow_report::json(run)).unwrap_or_default();
        let last = line("end", run.view.summary.elapsed_s, json!({ "lost": self.lost, "report": report }));
        if sender.send_timeout(last, PATIENCE).is_ok() {
            drop(sender);
            let _ = written.recv_timeout(PATIENCE);
        }
    }
}

fn line(event: &str, at_s: f64, fields: impl Serialize) -> String {
    #[derive(Serialize)]
    struct Line<'a> {
        event: &'a str,
        at_s: f64,
        #[serde(flatten)]
        fields: Value,
    }
    let mut fields = serde_json::to_value(fields).unwrap_or_default();
    fields.as_object_mut().map(|fields| fields.remove("at_s"));
    safe_json(&serde_json::to_string(&Line { event, at_s: (at_s * 1e3).round() / 1e3, fields }).unwrap_or_default())
}
