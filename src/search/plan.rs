//! Checks a search's options before there is a job to harm, and then starts the search.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Instant, SystemTime};
use std::{fs, path};

use anyhow::{Context, anyhow, bail, ensure};
use whyslow_cluster::{FRONT_END_UNITS, Folder};
use whyslow_consultant::{Consultant, Input, Steer, Subject, View};
use whyslow_contract::{Action, Contract, Keeper};
use whyslow_hypotheses::Catalogue;
use whyslow_instrument::{Actuator, Agent, Event, Options, Selection, Stopper, Target};
use whyslow_pmpi::{Board, Environment};
use whyslow_store::RunInfo;

use super::actuators::Actuators;
use super::{Agents, Enforcer, Helm, Newsreader, Search, Stream};
use crate::destination::Destination;
use crate::options::SearchOptions;
use crate::recorder::Recorder;
use crate::sources::Sources;
use crate::splicer::Splicer;
use crate::steering::{JobControl, Script, socket};
use crate::viewer::Viewer;

/// What can be checked before there is a process to search.
pub(crate) struct Plan<'a> {
    options: &'a SearchOptions,
    catalogue: Catalogue,
    measuring: Options,
    /// Empty without `--history`.
    earlier: View,
    json: Option<Destination>,
    contract: Contract,
    script: Script,
    event_stream: Option<Destination>,
}

impl<'a> Plan<'a> {
    pub(crate) fn new(options: &'a SearchOptions) -> anyhow::Result<Self> {
        check_files_differ(options)?;
        let catalogue = options.hypotheses.as_deref().map_or_else(|| Ok(Catalogue::built_in()), Catalogue::load)?;
        let contract = contract(options, &catalogue)?;
        let has_probe =
            contract.gauges().any(|it| matches!(&it.subject, Subject::Probe(probe) if !probe.reads_variable()));
        let patchers =
            [("--probe", !options.probes.is_empty()), ("--patch", options.patch), ("the contract's probe", has_probe)];
        for (flag, is_given) in patchers {
            if is_given {
                whyslow_instrument::check_patching().map_err(|why| anyhow!("cannot use {flag}: {why}"))?;
            }
            ensure!(
                !(is_given && options.never_stop),
                "{flag} stops the job for a moment to change its code, which --never-stop forbids; leave one of them out"
            );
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
        let script = options.script.as_deref().map(Script::load).transpose()?.unwrap_or_default();
        let event_stream = options.event_stream.as_deref().map(Destination::prepare).transpose()?;
        let earlier = earlier.unwrap_or_default().view;
        Ok(Self { options, catalogue, measuring, earlier, json, contract, script, event_stream })
    }

    /// What a launched job gets beyond whyslow's own environment. Agents give it to their ranks themselves.
    pub(crate) fn job_variables(&self) -> anyhow::Result<Environment> {
        let board = self.measuring.messages.as_ref().filter(|_| self.options.agents.is_none());
        let variables = board.map(|board| whyslow_pmpi::environment(board.address())).transpose();
        Ok(variables.context("cannot use --messages")?.unwrap_or_default())
    }

    /// The `reaper` adopts the job's orphans. On return the run file exists, and the agent has its first request.
    pub(crate) fn start(
        self,
        target: Target,
        command: Vec<String>,
        stopper: Option<Stopper>,
        (job, reaper): (Arc<JobControl>, Option<u32>),
    ) -> anyhow::Result<Search> {
        let mut info = RunInfo {
            command,
            pid: Some(target.pid),
            attached: !target.launched,
            started_unix_s: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            tags: self.options.tags.iter().cloned().collect(),
            ..RunInfo::default()
        };
        let agents = self.options.agents.as_deref().map(|file| Agents::open(file, self.options)).transpose()?;
        let origin = agents.as_ref().map(Agents::origin);
        let measuring = Options { origin, has_other_agents: agents.is_some(), ..self.measuring };
        // The agent's clock starts with it, so everything slow comes first.
        let recorder = Recorder::create(self.options.output.as_deref(), &info)?;
        job.aim(target.pid, reaper);
        let gauges = Vec::from_iter(self.contract.gauges().cloned());
        let launch = || {
            let enforcer = enforcer(self.contract, self.options, (target.pid, reaper), recorder.path())?;
            let file = self.event_stream.map(Destination::into_stream).transpose()?;
            let stream = file.map(Stream::open).transpose()?.unwrap_or_default();
            anyhow::Ok((enforcer, stream, Instant::now(), Agent::start(target, stopper, measuring)?))
        };
        let calls = socket::listen(recorder.path()).ok();
        let (enforcer, stream, before_agent, agent) = match launch() {
            Ok(parts) => parts,
            Err(error) => {
                recorder.discard();
                return Err(error);
            }
        };
        let splicer = Splicer::new(origin.map_or(before_agent..Instant::now(), |origin| origin..origin));
        info.host.clone_from(&agent.capabilities().host_name);
        let (settings, capabilities) = (self.options.settings(), agent.capabilities().clone());
        let mut consultant = Consultant::with_history(settings, self.catalogue, capabilities, &self.earlier);
        self.options.probes.iter().for_each(|probe| consultant.handle(Input::Steer(Steer::AddProbe(probe.clone()))));
        gauges.into_iter().for_each(|gauge| consultant.add_gauge(gauge));
        let (script, never_stop) = (self.script, self.options.never_stop);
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
            job,
            helm: Helm {
                started: before_agent,
                script,
                waiting: Vec::new(),
                calls,
                never_stop,
                wants_to_leave: false,
                is_over: false,
            },
            enforcer,
            stream,
        };
        search.pass_on_requests();
        Ok(search)
    }
}

/// No output may replace an input, or another output.
fn check_files_differ(options: &SearchOptions) -> anyhow::Result<()> {
    let resolved = |path: &Option<PathBuf>| {
        let path = path.as_ref().filter(|path| path.is_file() || !(path.exists() || *path == "-"))?;
        fs::canonicalize(path).or_else(|_| path::absolute(path)).ok()
    };
    let files = [
        ("--hypotheses", &options.hypotheses),
        ("--select", &options.select),
        ("--contract", &options.contract),
        ("--script", &options.script),
        ("-o", &options.output),
        ("--agents", &options.agents),
        ("--json", &options.json),
        ("--events", &options.event_stream),
    ];
    for (index, (flag, path)) in files.iter().enumerate().filter(|(_, (flag, _))| ["--json", "--events"].contains(flag))
    {
        for (other_flag, other) in &files[..index] {
            ensure!(
                resolved(path).is_none() || resolved(path) != resolved(other),
                "{other_flag} and {flag} name the same file"
            );
        }
    }
    Ok(())
}

fn contract(options: &SearchOptions, catalogue: &Catalogue) -> anyhow::Result<Contract> {
    let mut contract =
        options.contract.as_deref().map(|path| Contract::load(path, catalogue)).transpose()?.unwrap_or_default();
    for hypothesis in BTreeSet::from_iter(&options.fail_on) {
        contract.fail_on(hypothesis, catalogue).map_err(|why| anyhow!("cannot use --fail-on: {why}"))?;
    }
    let is_local = |action: &&Action| action.changes_job() && !matches!(action, Action::Signal(_));
    if let Some(action) = contract.actions().find(is_local).filter(|_| options.agents.is_some()) {
        bail!(
            "`{}` reaches only this host, so it cannot be used with --agents; `run` a command instead",
            action.actuator()
        );
    }
    Ok(contract)
}

fn enforcer(
    contract: Contract,
    options: &SearchOptions,
    (pid, reaper): (u32, Option<u32>),
    run_file: &Path,
) -> anyhow::Result<Option<Enforcer>> {
    if contract.is_empty() {
        return Ok(None);
    }
    let (actuator, run_file) = (Actuator::new(pid, reaper), path::absolute(run_file)?);
    let actuators = Actuators { actuator, dry_run: options.dry_run, silent: options.tui, pid, run_file };
    let (deeds, outcomes) = actuators.start().context("cannot start a thread for the contract")?;
    Ok(Some(Enforcer { keeper: Keeper::new(contract, options.dry_run), deeds: Some(deeds), outcomes }))
}
