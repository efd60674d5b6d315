//! Obeys and logs the user's commands, whether they come from the UI, a script or the socket.

use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, at, never};
use serde_json::json;
use whyslow_consultant::{ExperimentId, ExperimentView, Input, Status, Steer};
use whyslow_instrument::Pauser;
use whyslow_metrics::{Lane, Limit, ProbeId};
use whyslow_report::names::safe;
use whyslow_store::GivenCommand;
use whyslow_userfile::nearest;

use super::Search;
use crate::steering::socket::{Answer, Call};
use crate::steering::{Command, Script, transcript};
use crate::ui::Wish;
use crate::{companion, console};

const MOST_LOGGED: usize = 1024;
const MOST_WAITING: usize = 64;
const DELIVERY_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Helm {
    pub(super) started: Instant,
    pub(super) script: Script,
    /// The script's commands for experiments that the search has yet to open.
    pub(super) waiting: Vec<Command>,
    /// None if the socket could not be had, or the search is over.
    pub(super) calls: Option<Receiver<Call>>,
    pub(super) never_stop: bool,
    pub(super) wants_to_leave: bool,
    /// Only the last batches are still to come.
    pub(super) is_over: bool,
}

impl Helm {
    /// Goes off when the script's next command is due.
    pub(super) fn alarm(&self) -> Receiver<Instant> {
        self.script.0.front().map_or_else(never, |(time, _)| at(self.started + *time))
    }
}

pub(super) fn experiment_name(experiment: &ExperimentView, lanes: &[Lane]) -> String {
    let name = safe(&format!("{}{}", experiment.hypothesis, experiment.focus.qualifier(lanes)));
    Vec::from_iter(name.split_whitespace()).join(" ")
}

impl Search {
    pub(super) fn answer(&mut self, Call { command, answer, delivered }: Call) {
        let _ = answer.send(self.obey(&command));
        // whyslow may be about to exit.
        if matches!(command, Command::Leave | Command::EndJob) {
            let _ = delivered.recv_timeout(DELIVERY_PATIENCE);
        }
    }

    pub(super) fn follow_script(&mut self) {
        let (elapsed, mut due) = (self.helm.started.elapsed(), std::mem::take(&mut self.helm.waiting));
        due.extend(std::iter::from_fn(|| Some(self.helm.script.0.pop_front_if(|(time, _)| *time <= elapsed)?.1)));
        for command in due {
            let is_early =
                matches!(&command, Command::Refine(name) | Command::Prune(name) if self.find(name).is_none());
            if is_early && self.helm.waiting.len() < MOST_WAITING {
                self.helm.waiting.push(command);
                continue;
            }
            match self.obey(&command) {
                Ok(text) if command.is_question() && !text.is_empty() => console::print(text),
                Ok(_) => {}
                Err(why) => console::print(safe(&format!("whyslow: the script's `{command}` was refused: {why}"))),
            }
        }
    }

    /// Says what the script never got to do, and takes no more commands.
    pub(super) fn stop_steering(&mut self) {
        self.helm.calls = None;
        self.job.let_go();
        let unreached =
            self.helm.script.0.front().map(|(_, next)| format!("The search ended before the script's `{next}`."));
        let unmatched =
            self.helm.waiting.first().map(|it| format!("No experiment had the name in the script's `{it}`."));
        for (topic, sentence) in [("unreached", unreached), ("unmatched", unmatched)] {
            sentence
                .into_iter()
                .for_each(|sentence| self.consultant.handle(Input::Limit(Limit { topic: topic.into(), sentence })));
        }
    }

    pub(super) fn grant(&mut self, wish: Wish) {
        match wish {
            Wish::Steer(steer) => {
                self.command_for(&steer).iter().for_each(|command| self.log(command));
                self.steer(steer);
            }
            Wish::Save => {
                self.log(&Command::Save);
                let run = self.run();
                self.recorder.save(&run).err().into_iter().for_each(|error| self.viewer.say(error.to_string()));
            }
            Wish::Leave => _ = self.obey(&Command::Leave),
            Wish::Log(command) => self.log(&command),
        }
    }

    fn obey(&mut self, command: &Command) -> Answer {
        let refusal = |verb: &'static str| move |error| format!("the job cannot be {verb}: {error}");
        let mut said = String::new();
        match command {
            Command::Refine(name) => self.steer(Steer::Refine(self.experiment(name)?)),
            Command::Prune(name) => self.steer(Steer::Prune(self.experiment(name)?)),
            Command::Phase => self.steer(Steer::StartPhase),
            Command::Threshold(share) => self.steer(Steer::Threshold(*share)),
            Command::Budget(share) => self.steer(Steer::Budget(*share)),
            Command::Pause => self.steer(Steer::Pause),
            Command::Resume => self.steer(Steer::Resume),
            Command::Probe(probe) if self.helm.never_stop && !probe.reads_variable() => {
                return Err("a probe stops the job for a moment, which --never-stop forbids".into());
            }
            Command::Probe(probe) => self.steer(Steer::AddProbe(probe.clone())),
            Command::Unprobe(text) => self.steer(Steer::RemoveProbe(self.probe(text)?)),
            Command::PauseJob if self.job.is_paused() => {}
            Command::PauseJob => self.job.pause().map_err(refusal("paused"))?,
            Command::ResumeJob => self.job.resume().map_err(refusal("resumed"))?,
            Command::EndJob => {
                self.job.resume().and_then(|()| self.job.order(Pauser::terminate)).map_err(refusal("ended"))?
            }
            Command::Leave => self.helm.wants_to_leave = true,
            Command::Save => said = self.save_with_report().map_err(|error| format!("{error:#}"))?,
            Command::List => said = self.list(),
            Command::Report => said = whyslow_report::live_text(&self.run(), &console::plain_text_options()),
            Command::History => said = transcript(&self.info.commands),
        }
        if !command.is_question() {
            self.log(command);
        }
        Ok(said)
    }

    fn steer(&mut self, steer: Steer) {
        self.consultant.handle(Input::Steer(steer));
        self.viewer.hurry();
    }

    fn log(&mut self, command: &Command) {
        let given = GivenCommand { at_s: self.helm.started.elapsed().as_secs_f64(), command: command.to_string() };
        self.stream.tell("command", self.consultant.elapsed_s(), || json!({ "command": given.command }));
        self.recorder.hurry();
        self.viewer.hurry();
        if self.info.commands.len() < MOST_LOGGED {
            self.info.commands.push(given);
        } else {
            let sentence = format!("Only the first {MOST_LOGGED} steering commands were logged.");
            self.consultant.handle(Input::Limit(Limit { topic: "commands".into(), sentence }));
        }
    }

    /// None for an order that would change nothing.
    fn command_for(&self, steer: &Steer) -> Option<Command> {
        let view = self.consultant.view();
        let name =
            |id: &ExperimentId| Some(experiment_name(view.experiments.iter().find(|it| it.id == *id)?, &view.lanes));
        match steer {
            Steer::Refine(id) => name(id).map(Command::Refine),
            Steer::Prune(id) => name(id).map(Command::Prune),
            Steer::StartPhase => Some(Command::Phase),
            Steer::Threshold(share) => Some(Command::Threshold(*share)),
            Steer::Budget(share) => Some(Command::Budget(*share)),
            Steer::Pause => (!view.summary.paused).then_some(Command::Pause),
            Steer::Resume => view.summary.paused.then_some(Command::Resume),
            Steer::AddProbe(probe) => Some(Command::Probe(probe.clone())),
            Steer::RemoveProbe(id) => {
                Some(Command::Unprobe(view.probes.iter().find(|it| it.id == *id)?.probe.text.clone()))
            }
        }
    }

    fn named_experiments(&self) -> Vec<(String, ExperimentView)> {
        let (experiments, lanes) = self.consultant.experiments();
        experiments.into_iter().map(|experiment| (experiment_name(&experiment, lanes), experiment)).collect()
    }

    fn find(&self, wanted: &str) -> Option<ExperimentId> {
        let all = self.named_experiments();
        let alike = all.iter().filter(|(name, _)| name.eq_ignore_ascii_case(wanted));
        alike.min_by_key(|(name, _)| name != wanted).map(|(_, experiment)| experiment.id)
    }

    fn experiment(&self, wanted: &str) -> Result<ExperimentId, String> {
        self.find(wanted).ok_or_else(|| {
            let all = self.named_experiments();
            let names = Vec::from_iter(all.iter().map(|(name, _)| name.as_str()));
            let remedy =
                nearest(wanted, &names).map_or("`list` gives their names".into(), |it| format!("did you mean `{it}`?"));
            format!("no experiment is named `{}`; {remedy}", safe(wanted))
        })
    }

    fn probe(&self, text: &str) -> Result<ProbeId, String> {
        let mut in_place = self.consultant.view().probes.into_iter().filter(|probe| probe.removed_at_s.is_none());
        let found = in_place.find(|it| it.probe.text.split_whitespace().eq(text.split_whitespace()));
        found.map(|it| it.id).ok_or_else(|| format!("no probe `{}` is in place; write it as it was added", safe(text)))
    }

    fn list(&self) -> String {
        let line = |(name, experiment): (String, ExperimentView)| {
            let is_measured = !matches!(experiment.status, Status::Pruned | Status::Unmeasurable);
            let share = experiment.value.filter(|_| is_measured).map(|share| format!("{:.0}%", 100.0 * share));
            let status = format!("{:?}", experiment.status).to_lowercase();
            format!("{status:<12} {:>4}  {name}\n", share.unwrap_or_default())
        };
        let mut all = self.named_experiments();
        all.sort_by(|a, b| a.0.cmp(&b.0));
        all.into_iter().map(line).collect()
    }

    fn save_with_report(&mut self) -> anyhow::Result<String> {
        let run = self.run();
        self.recorder.save(&run)?;
        Ok(format!("{}\n", companion::write_report(&run, self.recorder.path())?.display()))
    }
}
