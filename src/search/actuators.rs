//! Does a contract's deeds, on a thread of its own, since reading symbols or starting a command may be slow.

use std::path::PathBuf;
use std::process::Child;
use std::time::Duration;
use std::{io, thread};

use crossbeam::channel::{Receiver, RecvTimeoutError, Sender, unbounded};
use whyslow_contract::{Action, Deed, Outcome};
use whyslow_instrument::{Actuator, Rewriting, start_command};

const COMMAND_CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// A deed, with what came of it.
pub(super) type Ended = (Deed, Outcome);

pub(super) struct Actuators {
    pub(super) actuator: Actuator,
    pub(super) dry_run: bool,
    /// The UI has the terminal, so commands must not write there.
    pub(super) silent: bool,
    pub(super) pid: u32,
    pub(super) run_file: PathBuf,
}

impl Actuators {
    /// The outcomes end when the deeds have, and every command too.
    pub(super) fn start(self) -> io::Result<(Sender<Deed>, Receiver<Ended>)> {
        let ((sender, deeds), (outcomes, receiver)) = (unbounded(), unbounded());
        thread::Builder::new().name("actuators".into()).spawn(move || self.serve(&deeds, &outcomes))?;
        Ok((sender, receiver))
    }

    fn serve(mut self, deeds: &Receiver<Deed>, outcomes: &Sender<Ended>) {
        let mut commands: Vec<(Deed, Child)> = Vec::new();
        loop {
            match deeds.recv_timeout(if commands.is_empty() { Duration::MAX } else { COMMAND_CHECK_INTERVAL }) {
                Ok(deed) => {
                    let outcome = self.perform(&deed, &mut commands).unwrap_or_else(Outcome::Failed);
                    let _ = outcomes.send((deed, outcome));
                }
                Err(RecvTimeoutError::Disconnected) if commands.is_empty() => return,
                Err(RecvTimeoutError::Disconnected) => thread::sleep(COMMAND_CHECK_INTERVAL),
                Err(RecvTimeoutError::Timeout) => {}
            }
            commands.retain_mut(|(deed, child)| {
                let ending = child.try_wait();
                if let Ok(Some(status)) = ending.as_ref().map(|status| status.filter(|status| !status.success())) {
                    let _ = outcomes.send((deed.clone(), Outcome::Failed(format!("it ended with {status}"))));
                }
                matches!(ending, Ok(None))
            });
        }
    }

    fn perform(&mut self, deed: &Deed, commands: &mut Vec<(Deed, Child)>) -> Result<Outcome, String> {
        let process = deed.process.as_deref();
        Ok(Outcome::Done(match &deed.action {
            action if self.dry_run => format!("would {}", action.intent()),
            Action::Log(text) => text.clone(),
            Action::Fail(status) => format!("failed the run with status {status}"),
            Action::Run(_) if commands.iter().any(|(running, _)| running.record.rule == deed.record.rule) => {
                return Err("it is still running from the last time".into());
            }
            Action::Run(words) => {
                let child =
                    start_command(words, self.variables(deed), self.silent).map_err(|error| error.to_string())?;
                commands.push((deed.clone(), child));
                format!("ran {}", whyslow_contract::shown(words))
            }
            Action::Signal(signal) => self.actuator.signal(*signal, process)?,
            Action::Affinity(cpus) => self.actuator.set_affinity(cpus, process)?,
            Action::Nice(nice) => self.actuator.set_niceness(*nice, process)?,
            Action::Set(it) => {
                match self.actuator.change_variable((&it.variable, it.format), |old| it.change.apply(old), process)? {
                    Rewriting { is_change: true, what } => what,
                    Rewriting { is_change: false, what } => return Ok(Outcome::Needless(what)),
                }
            }
        }))
    }

    fn variables(&self, Deed { record, .. }: &Deed) -> Vec<(String, String)> {
        let own = [
            ("RULE", record.rule.clone()),
            ("DEGREE", format!("{:.2}", record.degree)),
            ("AT_S", format!("{:.3}", record.at_s)),
            ("PID", self.pid.to_string()),
            ("RUN", self.run_file.to_string_lossy().into_owned()),
        ];
        let sensors =
            record.sensors.iter().filter_map(|it| Some((format!("SENSOR_{}", it.name), it.before?.to_string())));
        let all = own.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(sensors);
        all.map(|(name, value)| (format!("WHYSLOW_{}", name.to_uppercase()), value)).collect()
    }
}
