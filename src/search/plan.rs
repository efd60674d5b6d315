//! Checks a search's options before there is a job to harm, and then starts the search.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Instant, SystemTime};
use std::{fs, path};

use anyhow::{Context, anyhow, ensure};
use whyslow_cluster::{FRONT_END_UNITS, Folder};
use whyslow_consultant::{Consultant, Input, Steer, View};
use whyslow_hypotheses::Catalogue;
use whyslow_instrument::{Agent, Event, Options, Selection, Stopper, Target};
use whyslow_pmpi::{Board, Environment};
use whyslow_store::RunInfo;

use super::{Agents, Newsreader, Search};
use crate::destination::Destination;
use crate::options::SearchOptions;
use crate::recorder::Recorder;
use crate::sources::Sources;
use crate::splicer::Splicer;
use crate::viewer::Viewer;

/// What can be checked before there is a process to search.
pub(crate) struct Plan<'a> {
    options: &'a SearchOptions,
    catalogue: Catalogue,
    measuring: Options,
    /// Empty without `--history`.
    earlier: View,
    json: Option<Destination>,
}

impl<'a> Plan<'a> {
    pub(crate) fn new(options: &'a SearchOptions) -> anyhow::Result<Self> {
        if let (Some(run_file), Some(json)) = (&options.output, &options.json) {
            ensure!(path::absolute(run_file)? != path::absolute(json)?, "-o and --json name the same file");
        }
        for (flag, is_given) in [("--probe", !options.probes.is_empty()), ("--patch", options.patch)] {
            if is_given {
                whyslow_instrument::check_patching().map_err(|why| anyhow!("cannot use {flag}: {why}"))?;
            }
            ensure!(
                !(is_given && options.never_stop),
                "{flag} stops the job for a moment to change its code, which --never-stop forbids; leave one of them out"
            );
        }
        let catalogue = options.hypotheses.as_deref().map_or_else(|| Ok(Catalogue::built_in()), Catalogue::load)?;
        let existing = |path: &Option<PathBuf>| fs::canonicalize(path.as_ref()?).ok().filter(|path| path.is_file());
        for (flag, input) in [("--hypotheses", existing(&options.hypotheses)), ("--select", existing(&options.select))]
        {
            ensure!(input.is_none() || existing(&options.json) != input, "{flag} and --json name the same file");
        }
        let selection = options.select.as_deref().map(Selection::load).transpose()?.map(Arc::new);
        let board = options.messages.map(Board::create).transpose().context("cannot use --messages")?;
        let measuring = Options {
            may_patch: options.patch,
            events: Event::resolve_all(&options.events)?,
            selection,
            messages: board.map(Arc::new),
            ..Options::default()
        };
        let earlier = options.history.as_ref().map(whyslow_store::load).transpose().context("cannot use --history")?;
        let json = options.json.as_deref().map(Destination::prepare).transpose()?;
        Ok(Self { options, catalogue, measuring, earlier: earlier.unwrap_or_default().view, json })
    }

    /// What a launched job gets beyond whyslow's own environment. Agents give it to their ranks themselves.
    pub(crate) fn job_variables(&self) -> anyhow::Result<Environment> {
        let board = self.measuring.messages.as_ref().filter(|_| self.options.agents.is_none());
        let variables = board.map(|board| whyslow_pmpi::environment(board.address())).transpose();
        Ok(variables.context("cannot use --messages")?.unwrap_or_default())
    }

    /// On return the run file exists, and the agent has its first request.
    pub(crate) fn start(
        self,
        target: Target,
        command: Vec<String>,
        stopper: Option<Stopper>,
    ) -> anyhow::Result<Search> {
        let mut info = RunInfo {
            command,
            pid: Some(target.pid),
            attached: !target.launched,
            started_unix_s: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            tags: self.options.tags.iter().cloned().collect(),
            ..RunInfo::default()
        };
        ensure!(
            target.launched || self.options.agents.is_none(),
            "--agents needs `whyslow run`, since agents start with their ranks"
        );
        ensure!(
            target.launched || self.options.messages.is_none(),
            "--messages needs `whyslow run`, since its library is loaded as the job starts"
        );
        let agents = self.options.agents.as_deref().map(|file| Agents::open(file, self.options)).transpose()?;
        let origin = agents.as_ref().map(Agents::origin);
        let measuring = Options { origin, has_other_agents: agents.is_some(), ..self.measuring };
        // The agent's clock starts with it, so everything slow comes first.
        let recorder = Recorder::create(self.options.output.as_deref(), &info)?;
        let before_agent = Instant::now();
        let agent = match Agent::start(target, stopper, measuring) {
            Ok(agent) => agent,
            Err(error) => {
                recorder.discard();
                return Err(error.into());
            }
        };
        let splicer = Splicer::new(origin.map_or(before_agent..Instant::now(), |origin| origin..origin));
        info.host.clone_from(&agent.capabilities().host_name);
        let (settings, capabilities) = (self.options.settings(), agent.capabilities().clone());
        let mut consultant = Consultant::with_history(settings, self.catalogue, capabilities, &self.earlier);
        self.options.probes.iter().for_each(|probe| consultant.handle(Input::Steer(Steer::AddProbe(probe.clone()))));
        let mut search = Search {
            agent,
            agents,
            consultant,
            recorder,
            info,
            sources: Sources::default(),
            json: self.json,
            quiet: self.options.quiet,
            newsreader: Newsreader::new(Instant::now()),
            viewer: Viewer::default(),
            splicer,
            folder: Folder::new(FRONT_END_UNITS, 0),
            output: None,
        };
        search.pass_on_requests();
        Ok(search)
    }
}
