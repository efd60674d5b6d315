//! A search from start to report: batches go from the agent to the consultant, and requests come back.

mod actuators;
mod agents;
mod concluding;
mod enforcing;
mod news;
mod plan;
mod steering;
mod stream;

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, RecvTimeoutError, never, select, tick};
use whyslow_cluster::Folder;
use whyslow_cluster::wire::Event;
use whyslow_consultant::{Consultant, Input};
use whyslow_instrument::Agent;
use whyslow_metrics::Batch;
use whyslow_store::{Run, RunInfo};
use whyslow_tui::Control;

use self::agents::Agents;
pub(crate) use self::concluding::Coverage;
use self::enforcing::Enforcer;
use self::news::Newsreader;
pub(crate) use self::plan::Plan;
use self::steering::Helm;
use self::stream::Stream;
use crate::companion::JobOutput;
use crate::console;
use crate::destination::Destination;
use crate::recorder::Recorder;
use crate::sources::Sources;
use crate::splicer::Splicer;
use crate::steering::JobControl;
use crate::ui::Ui;
use crate::viewer::Viewer;

/// How long the last batch may take, as when it needs the first reading of a large file's symbols.
const LAST_BATCH_PATIENCE: Duration = Duration::from_secs(10);
/// The same for other hosts, which may have been cut off.
const OTHER_HOSTS_PATIENCE: Duration = Duration::from_secs(5);
/// A host that is late shows only by the passing of time.
const MERGING_INTERVAL: Duration = Duration::from_millis(250);

/// Why [`Search::follow`] returned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Halt {
    AsAsked,
    /// The user has quit the UI, and left the job running.
    Left,
    /// The agent ended by itself: the job has gone, or something failed.
    AgentEnded,
    Failed,
}

pub(crate) struct Search {
    agent: Agent,
    agents: Option<Agents>,
    consultant: Consultant,
    recorder: Recorder,
    info: RunInfo,
    sources: Sources,
    json: Option<Destination>,
    quiet: bool,
    newsreader: Newsreader,
    viewer: Viewer,
    splicer: Splicer,
    folder: Folder,
    output: Option<JobOutput>,
    job: Arc<JobControl>,
    helm: Helm,
    enforcer: Option<Enforcer>,
    stream: Stream,
}

impl Search {
    /// Makes the file for what the job would have written to the terminal.
    pub(crate) fn divert_output(&mut self) -> anyhow::Result<()> {
        self.info.output = Some(self.output.insert(JobOutput::create(self.recorder.path())?).path().to_owned());
        Ok(())
    }

    pub(crate) fn output(&self) -> Option<&Path> {
        self.info.output.as_deref()
    }

    /// If the UI cannot be opened, the search goes on unattended.
    pub(crate) fn show_in(&mut self, ui: &Arc<Ui>, source_dirs: &[PathBuf]) {
        let control = if self.info.attached { Control::Attached } else { Control::Launched };
        match ui.open(control, source_dirs, &self.info, self.recorder.path()) {
            Ok(session) => self.viewer = Viewer::new(session),
            Err(error) => console::complain(&error),
        }
    }

    /// For a search that has ended before its job.
    pub(crate) fn close_ui(&mut self) {
        self.viewer.close();
    }

    /// Searches until `end` gives a message or is closed, and then switches everything off.
    pub(crate) fn follow(&mut self, end: &Receiver<()>) -> Halt {
        let search = || {
            self.stream.start(&self.info, self.recorder.path());
            let halt = self.take_batches(end);
            self.await_other_hosts();
            halt
        };
        let halt = catch_unwind(AssertUnwindSafe(search)).unwrap_or(Halt::Failed);
        self.helm.is_over = true;
        self.stop_steering();
        self.agent.finish();
        self.agents = None;
        halt
    }

    fn take_batches(&mut self, end: &Receiver<()>) -> Halt {
        let (mut batches, wishes) = (self.agent.batches().clone(), self.viewer.wishes());
        let (events, ticks) =
            self.agents.as_ref().map_or((never(), never()), |all| (all.events(), tick(MERGING_INTERVAL)));
        let (calls, mut outcomes) = (self.helm.calls.clone().unwrap_or_else(never), self.outcomes());
        let halt = loop {
            self.viewer
                .show_if_due(|| annotated(&mut self.sources, &self.info, &self.consultant, self.enforcer.as_ref()));
            select! {
                recv(end) -> _ => break Halt::AsAsked,
                recv(wishes) -> wish => match wish {
                    Ok(wish) => self.grant(wish),
                    Err(_) => break Halt::Left,
                },
                recv(calls) -> call => call.into_iter().for_each(|call| self.answer(call)),
                recv(self.helm.alarm()) -> _ => {}
                recv(outcomes) -> outcome => match outcome {
                    Ok(outcome) => self.take_outcome(outcome),
                    Err(_) => outcomes = never(),
                },
                recv(batches) -> batch => match (batch, &mut self.agents) {
                    (Ok(batch), _) => self.take_own_batch(batch),
                    (Err(_), None) => return Halt::AgentEnded,
                    // All that it had may have gone to a collector.
                    (Err(_), Some(agents)) => {
                        agents.end_own();
                        batches = never();
                    }
                },
                recv(events) -> event => match event {
                    Ok(event) => self.take_event(event),
                    Err(_) => break Halt::Failed,
                },
                recv(ticks) -> _ => self.take_merged_batches(),
            }
            self.follow_script();
            if self.helm.wants_to_leave {
                break Halt::Left;
            }
            self.pass_on_requests();
            self.stream.tell_decisions(&mut self.consultant);
            self.announce_findings();
            self.announce_probes(false);
            self.recorder
                .save_if_due(|| annotated(&mut self.sources, &self.info, &self.consultant, self.enforcer.as_ref()));
        };
        self.helm.is_over = true;
        self.agent.finish();
        self.agents.iter_mut().for_each(Agents::finish);
        let (batches, deadline) = (self.agent.batches().clone(), Instant::now() + LAST_BATCH_PATIENCE);
        loop {
            match batches.recv_deadline(deadline) {
                Ok(batch) => self.take_own_batch(batch),
                Err(RecvTimeoutError::Timeout) if halt != Halt::Left => return Halt::Failed,
                Err(_) => return halt,
            }
        }
    }

    fn await_other_hosts(&mut self) {
        let Some(events) = self.agents.as_ref().map(Agents::events) else { return };
        let deadline = Instant::now() + OTHER_HOSTS_PATIENCE;
        while let Ok(event) = events.recv_deadline(deadline) {
            self.take_event(event);
        }
        self.agents.iter_mut().flat_map(Agents::conclude).for_each(|input| self.consultant.handle(input));
        self.take_merged_batches();
    }

    fn take_own_batch(&mut self, batch: Batch) {
        let Some(agents) = &mut self.agents else { return self.take_batch(batch) };
        agents.add_own(batch);
        self.take_merged_batches();
    }

    fn take_event(&mut self, event: Event) {
        if let Some(host) = self.agents.as_mut().and_then(|agents| agents.hear(event, &self.agent)) {
            self.consultant.handle(Input::Host(host));
        }
        self.take_merged_batches();
    }

    fn take_merged_batches(&mut self) {
        while let Some(batch) = self.agents.as_mut().and_then(|agents| agents.poll(&self.agent)) {
            self.take_batch(batch);
        }
    }

    fn take_batch(&mut self, batch: Batch) {
        for input in self.splicer.pass(batch, |span| self.job.was_paused_during(span)) {
            self.consultant.handle(match input {
                Input::Batch(batch) => Input::Batch(self.folder.fold(batch)),
                other => other,
            });
        }
        self.enforce();
    }

    /// At the end only the log is news, since the report is about to tell the problems.
    fn announce_probes(&mut self, is_at_end: bool) {
        let mut news = self.consultant.poll_probes();
        self.stream.tell_probes(&news);
        news.problems.retain(|_| !is_at_end);
        if self.viewer.is_watching() {
            if let Some((_, _, sentence)) = news.problems.into_iter().next() {
                self.viewer.say(sentence);
                self.viewer.hurry();
            }
        } else if !self.quiet {
            console::print_if_room(&self.newsreader.read(&news, Instant::now()));
        }
    }

    fn pass_on_requests(&mut self) {
        while let Some(mut request) = self.consultant.poll_command() {
            self.agents.iter_mut().for_each(|agents| agents.share(&mut request));
            self.agent.request(request);
        }
    }

    fn announce_findings(&mut self) {
        while let Some(finding) = self.consultant.poll_finding() {
            self.recorder.note_finding();
            self.viewer.hurry();
            self.stream.tell("finding", self.consultant.elapsed_s(), || {
                let mut run = annotated(&mut self.sources, &self.info, &self.consultant, None);
                // The index of a cause would be that of a list which the reader does not have.
                run.view.findings.clear();
                serde_json::json!({ "finding": whyslow_report::finding_json(&finding, &run) })
            });
            if !self.quiet && !self.viewer.is_watching() {
                console::print(whyslow_report::progress_line(&finding, console::has_colour(&io::stderr())));
            }
        }
    }

    fn run(&mut self) -> Run {
        annotated(&mut self.sources, &self.info, &self.consultant, self.enforcer.as_ref())
    }
}

/// The run as it now stands. It takes the search's parts, so that others of them can be in use.
fn annotated(sources: &mut Sources, info: &RunInfo, consultant: &Consultant, enforcer: Option<&Enforcer>) -> Run {
    let mut run = sources.annotate(info, consultant.view());
    run.info.contract = enforcer.map(|enforcer| enforcer.keeper.conduct().clone());
    run
}
