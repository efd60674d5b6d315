//! Checks a search's options before there is a job to harm, and then starts the search.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Instant, SystemTime};
use std::{fs, path};

use anyhow::{Context, anyhow, ensure};
use whyslow_consultant::{Consultant, Input, Steer, View};
use whyslow_hypotheses::Catalogue;
use whyslow_instrument::{Agent, Event, Options, Selection, Stopper, Target};
use whyslow_store::RunInfo;

use super::{Newsreader, Search};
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
        let measuring = Options { may_patch: options.patch, events: Event::resolve_all(&options.events)?, selection };
        let earlier = options.history.as_ref().map(whyslow_store::load).transpose().context("cannot use --history")?;
        let json = options.json.as_deref().map(Destination::prepare).transpose()?;
        Ok(Self { options, catalogue, measuring, earlier: earlier.unwrap_or_default().view, json })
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
        // The agent's clock starts with it, so everything slow comes first.
        let recorder = Recorder::create(self.options.output.as_deref(), &info)?;
        let before_agent = Instant::now();
        let agent = match Agent::start(target, stopper, self.measuring) {
            Ok(agent) => agent,
            Err(error) => {
                recorder.discard();
                return Err(error.into());
            }
        };
        let splicer = Splicer::new(before_agent..Instant::now());
        info.host.clone_from(&agent.capabilities().host_name);
        let (settings, capabilities) = (self.options.settings(), agent.capabilities().clone());
        let mut consultant = Consultant::with_history(settings, self.catalogue, capabilities, &self.earlier);
        self.options.probes.iter().for_each(|probe| consultant.handle(Input::Steer(Steer::AddProbe(probe.clone()))));
        let mut search = Search {
            agent,
            consultant,
            recorder,
            info,
            sources: Sources::default(),
            json: self.json,
            quiet: self.options.quiet,
            newsreader: Newsreader::new(Instant::now()),
            viewer: Viewer::default(),
            splicer,
            output: None,
        };
        search.pass_on_requests();
        Ok(search)
    }
}
