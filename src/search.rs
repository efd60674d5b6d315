//! A search from start to report: batches go from the agent to the consultant, and requests come back.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};
use std::{fs, io, path};

use anyhow::ensure;
use crossbeam::channel::{Receiver, RecvTimeoutError, select};
use whyslow_consultant::{Consultant, Input};
use whyslow_hypotheses::Catalogue;
use whyslow_instrument::{Agent, Stopper, Target};
use whyslow_metrics::Limit;
use whyslow_store::{Ending, Run, RunInfo};

use crate::console;
use crate::destination::Destination;
use crate::options::SearchOptions;
use crate::recorder::Recorder;

/// How long the last batch may take, as when it needs the first reading of a large file's symbols.
const LAST_BATCH_PATIENCE: Duration = Duration::from_secs(10);

/// What can be checked before there is a process to search.
pub(crate) struct Plan<'a> {
    options: &'a SearchOptions,
    catalogue: Catalogue,
    json: Option<Destination>,
}

impl<'a> Plan<'a> {
    pub(crate) fn new(options: &'a SearchOptions) -> anyhow::Result<Self> {
        if let (Some(run_file), Some(json)) = (&options.output, &options.json) {
            ensure!(path::absolute(run_file)? != path::absolute(json)?, "-o and --json name the same file");
        }
        let catalogue = options.hypotheses.as_deref().map_or_else(|| Ok(Catalogue::built_in()), Catalogue::load)?;
        let existing = |path: &Option<PathBuf>| fs::canonicalize(path.as_ref()?).ok().filter(|path| path.is_file());
        if let Some(hypotheses) = existing(&options.hypotheses) {
            ensure!(existing(&options.json) != Some(hypotheses), "--hypotheses and --json name the same file");
        }
        Ok(Self { options, catalogue, json: options.json.as_deref().map(Destination::prepare).transpose()? })
    }

    /// On return the run file exists, and the agent has its first request.
    pub(crate) fn start(
        self,
        target: Target,
        command: Vec<String>,
        stopper: Option<Stopper>,
    ) -> anyhow::Result<Search> {
        let info = RunInfo {
            command,
            pid: Some(target.pid),
            attached: !target.launched,
            host: fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().to_owned(),
            started_unix_s: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            complete: false,
            ending: None,
        };
        // The agent's clock starts with it, so everything slow comes first.
        let recorder = Recorder::create(self.options.output.as_deref(), &info)?;
        let agent = match Agent::start(target, stopper) {
            Ok(agent) => agent,
            Err(error) => {
                recorder.discard();
                return Err(error.into());
            }
        };
        let consultant = Consultant::new(self.options.settings(), self.catalogue, agent.capabilities().clone());
        let mut search = Search { agent, consultant, recorder, info, json: self.json, quiet: self.options.quiet };
        search.pass_on_requests();
        Ok(search)
    }
}

/// Why [`Search::follow`] returned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Halt {
    AsAsked,
    /// The agent ended by itself: the job has gone, or something failed.
    AgentEnded,
    Failed,
}

pub(crate) struct Search {
    agent: Agent,
    consultant: Consultant,
    recorder: Recorder,
    info: RunInfo,
    json: Option<Destination>,
    quiet: bool,
}

impl Search {
    /// Searches until `end` gives a message or is closed, and then switches everything off.
    pub(crate) fn follow(&mut self, end: &Receiver<()>) -> Halt {
        let halt = catch_unwind(AssertUnwindSafe(|| self.take_batches(end))).unwrap_or(Halt::Failed);
        self.agent.finish();
        halt
    }

    fn take_batches(&mut self, end: &Receiver<()>) -> Halt {
        let batches = self.agent.batches().clone();
        loop {
            select! {
                recv(end) -> _ => break,
                recv(batches) -> batch => match batch {
                    Ok(batch) => self.consultant.handle(Input::Batch(batch)),
                    Err(_) => return Halt::AgentEnded,
                },
            }
            self.pass_on_requests();
            self.announce_findings();
            self.recorder.save_if_due(|| Run { info: self.info.clone(), view: self.consultant.view() });
        }
        self.agent.finish();
        let deadline = Instant::now() + LAST_BATCH_PATIENCE;
        loop {
            match batches.recv_deadline(deadline) {
                Ok(batch) => self.consultant.handle(Input::Batch(batch)),
                Err(RecvTimeoutError::Disconnected) => return Halt::AsAsked,
                Err(RecvTimeoutError::Timeout) => return Halt::Failed,
            }
        }
    }

    fn pass_on_requests(&mut self) {
        while let Some(request) = self.consultant.poll_command() {
            self.agent.request(request);
        }
    }

    fn announce_findings(&mut self) {
        while let Some(finding) = self.consultant.poll_finding() {
            self.recorder.hurry();
            if !self.quiet {
                console::print(whyslow_report::progress_line(&finding, console::has_colour(&io::stderr())));
            }
        }
    }

    /// Saves the run and writes the reports. Says whether every file was written.
    pub(crate) fn conclude(&mut self, complete: bool, ending: Option<Ending>) -> bool {
        let info = RunInfo { complete, ending, ..self.info.clone() };
        catch_unwind(AssertUnwindSafe(|| self.write_results(info))).unwrap_or_else(|_| {
            console::print(format!("whyslow: what was last saved is in {}", self.recorder.path().display()));
            false
        })
    }

    fn write_results(&mut self, info: RunInfo) -> bool {
        if !info.complete {
            let sentence = "The search failed before the job's end, so what came later was not seen.".into();
            self.consultant.handle(Input::Limit(Limit { topic: "cut short".into(), sentence }));
        }
        self.consultant.handle(Input::Finished);
        let mut run = Run { info, view: self.consultant.view() };
        let saved = self.recorder.save(&run).map_err(|error| run.view.limits.push(format!("whyslow {error}."))).is_ok();
        let json = self.json.take().map_or(Ok(()), |file| file.write(&whyslow_report::json(&run)));
        let layout = console::text_options(&io::stderr(), saved.then(|| self.recorder.path()));
        console::print(whyslow_report::text(&run, &layout));
        json.inspect_err(console::complain).is_ok() && saved
    }

    /// For a job that never started: it leaves no run file.
    pub(crate) fn abandon(self) {
        self.agent.finish();
        self.recorder.discard();
    }
}
